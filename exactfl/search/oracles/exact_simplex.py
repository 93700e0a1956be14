"""The revised simplex method in exact arithmetic, for small programs that start near their optimum.

It works in integers over a common denominator, since reducing fractions would take most of its time.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from flint import fmpq, fmpq_mat, fmpz, fmpz_mat, nmod_mat

from exactfl.numerics.rationals import ONE, PRIME, Rational, integer_matrix
from exactfl.runtime import tuning
from exactfl.runtime.deadline import tick


def solve_columns(matrix: np.ndarray, columns: list[int], target: Iterable[Rational]) -> list[Rational]:
    size = len(columns)
    return fmpq_mat(size, size, list(matrix[:, columns].flat)).solve(fmpq_mat(size, 1, list(target))).entries()


def as_column(entries: Iterable[fmpz | int]) -> fmpz_mat:
    entries = list(entries)
    return fmpz_mat(len(entries), 1, entries)


def independent_columns(integers: np.ndarray) -> list[int]:
    """The columns that are not in the span of earlier ones, modulo a large prime. They are surely independent."""
    echelon, rank = nmod_mat(integer_matrix(integers), PRIME).rref()
    return [next(j for j, entry in enumerate(row) if entry) for row in echelon.tolist()[:rank]]


class Inverse(NamedTuple):
    """The inverse of a square integer matrix is `adjugate / determinant`. The determinant is made positive."""

    adjugate: fmpz_mat
    determinant: fmpz

    @staticmethod
    def of(square: np.ndarray) -> Inverse | None:
        """None if it is singular. Later pivots divide by the determinant, and rref's denominator need not be that."""
        size, determinant = len(square), abs(integer_matrix(square).det())
        if not determinant:
            return None
        echelon, denominator, _ = integer_matrix(np.hstack([square, np.eye(size, dtype=int).astype(object)])).rref()
        return Inverse(fmpz_mat([row[size:] for row in echelon.tolist()]) * determinant / denominator, determinant)

    def times(self, column: fmpz_mat) -> fmpz_mat:
        return self.adjugate * column

    def after(self, row: fmpz_mat) -> fmpz_mat:
        return row * self.adjugate

    def replacing(self, place: int, weights: list[fmpz]) -> Inverse:
        """After a column takes that place. `weights` is the adjugate times the column."""
        (adjugate, determinant), pivot = self, weights[place]
        change = as_column(weight - determinant * (i == place) for i, weight in enumerate(weights))
        row = fmpz_mat([[adjugate[place, j] for j in range(len(weights))]])
        return Inverse((adjugate * pivot - change * row) / (determinant if pivot > 0 else -determinant), abs(pivot))


class _LongInverse:
    """The same for a matrix of long numbers, whose whole inverse would cost as much as hundreds of systems."""

    def __init__(self, square: np.ndarray) -> None:
        self.square, self.matrix = square, integer_matrix(square)
        self.determinant = abs(self.matrix.det())

    def times(self, column: fmpz_mat) -> fmpz_mat:
        return (self.matrix.solve(column) * self.determinant).numer_denom()[0]

    def after(self, row: fmpz_mat) -> fmpz_mat:
        return (self.matrix.transpose().solve(row.transpose()) * self.determinant).numer_denom()[0].transpose()

    def with_column(self, place: int, column: np.ndarray) -> _LongInverse:
        square = self.square.copy()
        square[:, place] = column
        return _LongInverse(square)


class Vertex:
    """A basis, and the capped variables that are at their cap."""

    def __init__(self, basis: list[int], full: set[int], inverse: Inverse | _LongInverse, rest: fmpz_mat) -> None:
        self.basis, self.full, self.inverse = basis, full, inverse
        self.rest = rest  # the target less the full variables' columns
        self.priced: tuple[list[int], fmpz_mat, fmpz_mat] | None = None  # a basis, its costs and their prices

    @cached_property
    def values(self) -> list[fmpz]:
        """The basic variables, in the program's units, times the determinant."""
        return self.inverse.times(self.rest).entries()


class Program:
    """min costs·x with matrix·x = target, x ≥ 0, and the first `capped` variables at most 1. Those cost nothing."""

    def __init__(self, matrix: np.ndarray, target: np.ndarray, costs: np.ndarray, capped: int) -> None:
        self.size, self.capped = len(matrix), capped
        scaled = [fmpq_mat([column]).numer_denom() for column in np.vstack([matrix, costs]).T.tolist()]
        table = np.array([column.entries() for column, _ in scaled], dtype=object).T
        self.entries, self.costs = table[:-1], table[-1]
        self.matrix = fmpz_mat(self.entries.tolist())
        self.lengths = [max(entry.bit_length() for entry in column) for column in self.entries.T.tolist()]
        # Variable j is counted in units of scales[j] / denominator, so that the target and the caps are integers.
        self.scales = [scale for _, scale in scaled]
        numerators, denominator = fmpq_mat([list(target)]).numer_denom()
        self.denominator = denominator
        for scale in self.scales[:capped]:
            self.denominator = self.denominator.lcm(scale)
        self.target = numerators.transpose() * (self.denominator // denominator)
        self.caps = [self.denominator // scale for scale in self.scales[:capped]]

    def _column(self, j: int) -> fmpz_mat:
        return as_column(self.entries[:, j])

    def vertex(self, basis: list[int], full: set[int]) -> Vertex | None:
        """None if the basis is singular."""
        square = self.entries[:, basis]
        bits = np.count_nonzero(square, axis=0) @ [self.lengths[j] for j in basis]
        inverse = (_LongInverse if bits > tuning.LONG_INVERSE_BITS else Inverse.of)(square)
        if not (inverse and inverse.determinant):
            return None
        amounts = as_column(self.caps[j] if j in full else 0 for j in range(len(self.scales)))
        return Vertex(basis, full, inverse, self.target - self.matrix * amounts)

    def is_feasible(self, at: Vertex) -> bool:
        return all(
            value >= 0 and (j >= self.capped or value <= self.caps[j] * at.inverse.determinant)
            for j, value in zip(at.basis, at.values, strict=True)
        )

    def _prices(self, at: Vertex) -> fmpz_mat:
        costs = fmpz_mat([self.costs[at.basis].tolist()])
        if at.priced is None or at.priced[:2] != (at.basis, costs):
            at.priced = list(at.basis), costs, at.inverse.after(costs)
        return at.priced[2]

    def duals(self, at: Vertex) -> np.ndarray:
        return np.array([fmpq(price, at.inverse.determinant) for price in self._prices(at).entries()], dtype=object)

    def value(self, at: Vertex) -> Rational:
        return fmpq((self._prices(at) * at.rest)[0, 0], at.inverse.determinant * self.denominator)

    def solution(self, at: Vertex) -> dict[int, Rational]:
        """The positive variables."""
        common = at.inverse.determinant * self.denominator
        basic = {j: fmpq(value * self.scales[j], common) for j, value in zip(at.basis, at.values, strict=True) if value}
        return basic | dict.fromkeys(at.full, ONE)

    def minimise(self, at: Vertex, allowed: Iterable[int] | None = None, goal: Rational | None = None) -> None:
        """Move a feasible vertex to the optimum over the allowed variables, or until its value meets the goal."""
        allowed, idle = range(len(self.scales)) if allowed is None else sorted(allowed), 0
        cost_row = fmpz_mat([self.costs.tolist()])
        while True:
            tick()
            prices, determinant = self._prices(at), at.inverse.determinant
            if goal is not None and (prices * at.rest)[0, 0] * goal.q <= goal.p * determinant * self.denominator:
                return
            reduced = (cost_row * determinant - prices * self.matrix).entries()
            gaining = [j for j in allowed if reduced[j] and (reduced[j] > 0) == (j in at.full)]
            if not gaining:
                return
            steepest = max(gaining, key=lambda j: reduced[j].bit_length() - self.lengths[j])
            moved = self._enter(at, gaining[0] if idle > 2 * self.size else steepest)  # Bland's rule ends a cycle.
            idle = 0 if moved else idle + 1

    def _enter(self, at: Vertex, entering: int) -> bool:
        """Move a variable off its bound until something blocks. False if that is at once."""
        weights, sign = at.inverse.times(self._column(entering)).entries(), -1 if entering in at.full else 1
        # The step is room / speed, and a speed of 0 stands for no limit.
        room, speed = (self.caps[entering], fmpz(1)) if entering < self.capped else (fmpz(1), fmpz(0))
        leaving, place, fills = entering, -1, sign > 0
        for row, (j, value, weight) in enumerate(zip(at.basis, at.values, weights, strict=True)):
            rises = sign * weight < 0
            if weight and (not rises or j < self.capped):
                left = self.caps[j] * at.inverse.determinant - value if rises else value
                if (left * speed, j) < (room * abs(weight), leaving):
                    room, speed, leaving, place, fills = left, abs(weight), j, row, rises
        if not speed:
            raise ValueError("the program is unbounded")
        del at.values
        if entering in at.full:
            at.full.remove(entering)
            at.rest += self._column(entering) * self.caps[entering]
        if fills:
            at.full.add(leaving)
            at.rest -= self._column(leaving) * self.caps[leaving]
        if place >= 0:
            old, column = at.inverse, self.entries[:, entering]
            inverse = old.replacing(place, weights) if isinstance(old, Inverse) else old.with_column(place, column)
            at.basis[place], at.inverse = entering, inverse
        return room != 0


def minimise(
    matrix: np.ndarray, target: np.ndarray, costs: np.ndarray, basis: list[int]
) -> tuple[dict[int, Rational], np.ndarray]:
    """The positive variables and the duals of a program with no caps. `basis` must be feasible, and is updated."""
    program = Program(matrix, target, costs, 0)
    at = program.vertex(basis, set())
    assert at is not None
    program.minimise(at)
    return program.solution(at), program.duals(at)
