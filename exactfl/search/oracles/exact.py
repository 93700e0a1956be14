"""The oracle in exact arithmetic, for a choice of blocks on which floats cannot decide."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from flint import fmpz, fmpz_mat

from exactfl.certificate.geometry.base import EUCLIDEAN, MAX, SUM
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.terms import signed
from exactfl.numerics.rationals import ONE, ZERO, Rational, array_of, exactly, floats, identity, matrix_of, root_up
from exactfl.search.oracles.exact_nearest import NearestPoint
from exactfl.search.oracles.exact_simplex import Program, Vertex
from exactfl.search.scaled import ScaledProblem

_TIED = 1e-9  # A block this near the threshold in floats probably has a partial weight.


class ExactAnswer(NamedTuple):
    """A norm of capped weights, rounded up if irrational. If it is the least, `direction` is in S and shows it."""

    value: Rational
    terms: dict[int, Rational]  # weights that sum to the number of middle blocks, and the facets' multipliers
    direction: np.ndarray  # empty if the goal was met


class ExactOracle(ABC):
    """The scaled problem's arrays must be at the view's point."""

    def __init__(self, view: View, scaled: ScaledProblem) -> None:
        self.view, self.scaled = view, scaled
        self.description = view.geometry.description

    def solve(self, direction: np.ndarray, kept: np.ndarray | None = None, goal: Rational = ZERO) -> ExactAnswer:
        """Start from a direction, with the kept blocks or else the highest along it. Stop early at a positive goal."""
        return self._solve(*self._ranked(direction, kept), direction, goal)

    def _ranked(self, direction: np.ndarray, kept: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        view, heights = self.view, self.scaled.heights(direction)
        order = np.argsort(heights)
        order = order[view.trim :] if kept is None else order[kept[order]]
        threshold = heights[order[view.middle - 1]]
        return order, (heights[order] - threshold) * self.scaled.mass[order] / (abs(threshold) + 1e-3)

    def unrounded(self, direction: np.ndarray) -> np.ndarray | None:
        """The exact vertex that a direction in floats is the rounding of, optimal here or not. None if unknown."""
        return None

    @abstractmethod
    def _solve(self, order: np.ndarray, excess: np.ndarray, direction: np.ndarray, goal: Rational) -> ExactAnswer:
        """For the blocks in `order`, lowest first, which floats put at `excess` above the last middle one."""

    def climb(self, direction: np.ndarray, coefficients: np.ndarray | None = None) -> ExactAnswer:
        """Solve for the highest blocks until they stay the same. Exact `coefficients` give the first ones' order."""
        kept = None if coefficients is None else self._highest(coefficients)
        best = self.solve(direction, kept)
        while best.value:
            before, kept = kept, self._highest(best.direction)
            if before is not None and (kept == before).all():
                break
            direction = self.scaled.from_normalised(self.view.geometry.normalised_of(best.direction[None]))[0]
            if (higher := self.solve(direction, kept)).value <= best.value:
                break
            best = higher
        return best

    def _highest(self, coefficients: np.ndarray) -> np.ndarray:
        heights = array_of(self._normalised_rows[0] * matrix_of(coefficients[:, None]).numer_denom()[0])[:, 0]
        kept = np.ones(self.view.K, bool)
        kept[np.argsort(heights)[: self.view.trim]] = False
        return kept

    @cached_property
    def _normalised_rows(self) -> tuple[fmpz_mat, fmpz]:
        """Over a common denominator, since integers sort far faster than fractions."""
        return self.view.exact_rows.numer_denom()


class _Ellipsoid(ExactOracle):
    @cached_property
    def _points(self) -> tuple[NearestPoint, Rational, Rational]:
        """The blocks in integers, and what the rows and the duals were multiplied by."""
        rows, row_scale = duals, dual_scale = self._normalised_rows
        if self.description.kind == "metric":
            duals, dual_scale = matrix_of(self.view.exact_offsets).numer_denom()
        return NearestPoint(rows, duals), row_scale * ONE, dual_scale * ONE

    def _solve(self, order: np.ndarray, excess: np.ndarray, direction: np.ndarray, goal: Rational) -> ExactAnswer:
        (points, row_scale, dual_scale), middle = self._points, self.view.middle
        nearest_first = np.argsort(np.abs(excess))[: min((np.abs(excess) < _TIED).sum(), self.scaled.width + 1)]
        active = points.independent(order[nearest_first].tolist())
        full = set(order[excess < 0].tolist()).difference(active)
        if not 0 <= middle - len(full) <= len(active):
            active, full = order[:1].tolist(), set(order[1:middle].tolist())
        scale = row_scale * dual_scale
        found = points.solve(order.tolist(), full, active, middle - len(full), (goal * middle) ** 2 * scale)
        length = root_up(found.square / scale)
        if goal and length <= goal * middle:
            return ExactAnswer(length / middle, found.weights, np.zeros(0))
        shrink = 1 / (length * found.denominator * dual_scale) if length else ZERO
        # A part that S cannot see may be too large for floats to cancel.
        best = self.view.geometry.on_basis(found.point[None] * shrink)[0]
        return ExactAnswer(length / middle, found.weights, best)


class _Polytope(ExactOracle):
    """A linear program. The weights sum to n, so mu can stand in the target, and its digits stay out of the matrix."""

    @abstractmethod
    def _equations(self, means: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[Rational]]:
        """The matrix and the target but for the weights' sum, and the costs of the variables after the weights."""

    @abstractmethod
    def _reduced_costs(self, direction: np.ndarray) -> np.ndarray:
        """Those of the variables after the weights, in floats."""

    @abstractmethod
    def _balancing(self, solve: Callable[[list[int]], list[fmpz]]) -> list[int]:
        """Variables after the weights that are feasible for some weights. `solve` gives the values of any."""

    @abstractmethod
    def _direction(self, duals: np.ndarray) -> np.ndarray: ...

    @cached_property
    def _program(self) -> Program:
        view = self.view
        body, centre, costs = self._equations(exactly(view.block_means), exactly(view.mu) * view.middle)
        matrix = np.vstack([body, [ONE] * view.K + [ZERO] * len(costs)])
        return Program(matrix, np.append(centre, ONE * view.middle), np.array([ZERO] * view.K + costs), view.K)

    def _warm_vertex(self, order: np.ndarray, excess: np.ndarray, direction: np.ndarray) -> Vertex | None:
        """The vertex that floats' reduced costs point to."""
        slacks = self._reduced_costs(direction)
        variables = np.append(order, self.view.K + np.arange(len(slacks)))
        basis = variables[np.argsort(np.abs(np.append(excess, slacks)))[: self._program.size]].tolist()
        return self._program.vertex(basis, set(order[excess < 0].tolist()).difference(basis))

    def _cold_vertex(self, blocks: list[int]) -> Vertex:
        """Full weight on some blocks."""

        def vertex(others: list[int]) -> Vertex:
            at = self._program.vertex([*(self.view.K + j for j in others), blocks[0]], set(blocks[1:]))
            assert at is not None
            return at

        return vertex(self._balancing(lambda others: vertex(others).values[:-1]))

    def _solve(self, order: np.ndarray, excess: np.ndarray, direction: np.ndarray, goal: Rational) -> ExactAnswer:
        program, K, middle = self._program, self.view.K, self.view.middle
        at = self._warm_vertex(order, excess, direction)
        at = at if at and program.is_feasible(at) else self._cold_vertex(order[:middle].tolist())
        program.minimise(at, [*order.tolist(), *range(K, len(program.scales))], goal * middle or None)
        value = program.value(at) / middle
        terms = {j: weight for j, weight in program.solution(at).items() if j < K + 2 * len(self.scaled.facets)}
        return ExactAnswer(
            value, terms, np.zeros(0) if goal and value <= goal else self._direction(program.duals(at)[:-1])
        )


class _Facets(_Polytope):
    """Σ w·Y + Σ y·facet = n·mu, at the cost Σ y. Each facet has a column per sign."""

    @cached_property
    def _normals(self) -> np.ndarray:
        return self.view.geometry.normals_exactly(slice(None))

    def _equations(self, means: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[Rational]]:
        return np.vstack([means, signed(self._normals)]).T, centre, [ONE] * (2 * len(self._normals))

    def _reduced_costs(self, direction: np.ndarray) -> np.ndarray:
        return 1 - np.outer(self.scaled.facets @ direction, [1, -1]).ravel()

    def _balancing(self, solve: Callable[[list[int]], list[fmpz]]) -> list[int]:
        basis = (2 * self.description.basis).tolist()
        return [j + (value < 0) for j, value in zip(basis, solve(basis), strict=True)]

    def _direction(self, duals: np.ndarray) -> np.ndarray:
        return self._normals[self.description.basis].dot(duals)

    def unrounded(self, direction: np.ndarray) -> np.ndarray | None:
        if (at := self._warm_vertex(*self._ranked(direction), direction)) is None:
            return None
        exact = self._direction(self._program.duals(at)[:-1])
        return exact if np.allclose(floats(exact), direction, rtol=0, atol=1e-9) else None


class _Vertices(_Polytope):
    """±V·Σ w·Y − slack + s = ±V·n·mu, at the cost s. Of many vertices, only those that matter get equations."""

    def __init__(self, view: View, scaled: ScaledProblem) -> None:
        super().__init__(view, scaled)
        self._used = np.arange(scaled.width)

    def _solve(self, order: np.ndarray, excess: np.ndarray, direction: np.ndarray, goal: Rational) -> ExactAnswer:
        if self.scaled.arrays.equations > 2 * self.scaled.width:
            return super()._solve(order, excess, direction, goal)
        most = min(self.scaled.arrays.rank, self.view.K) + 1
        self._used = np.argsort(-np.abs(direction))[:most]
        while True:
            vars(self).pop("_program", None)
            answer = super()._solve(order, excess, direction, goal)
            weights = matrix_of(np.array([[answer.terms.get(k, ZERO) for k in range(self.view.K)]]))
            sizes = np.abs(array_of(weights * self.view.exact_rows)[0]) / self.view.middle
            if not len(broken := np.flatnonzero(sizes > max(answer.value, goal * (not len(answer.direction))))):
                return answer._replace(value=sizes.max())
            self._used = np.append(self._used, broken[np.argsort(-sizes[broken])[:most]])

    def _equations(self, means: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[Rational]]:
        products = array_of(matrix_of(self.description.matrix[self._used]) * matrix_of(np.vstack([means, centre]).T))
        products = np.vstack([products, -products])
        body = np.column_stack([products[:, :-1], -identity(len(products)), [ONE] * len(products)])
        return body, products[:, -1], [ZERO] * len(products) + [ONE]

    def _reduced_costs(self, direction: np.ndarray) -> np.ndarray:
        return np.concatenate([direction[self._used], -direction[self._used], [0.0]]).clip(0)

    def _balancing(self, solve: Callable[[list[int]], list[fmpz]]) -> list[int]:
        basis = list(range(2 * len(self._used)))
        values = solve(basis)
        basis[values.index(min(values))] = len(basis)
        return basis

    def _direction(self, duals: np.ndarray) -> np.ndarray:
        direction = np.full(self.scaled.width, ZERO)
        direction[self._used] = duals[: len(self._used)] - duals[len(self._used) :]
        return direction


def exact_oracle(view: View, scaled: ScaledProblem) -> ExactOracle:
    kinds: dict[int, Callable[[View, ScaledProblem], ExactOracle]] = {
        EUCLIDEAN: _Ellipsoid,
        SUM: _Facets,
        MAX: _Vertices,
    }
    return kinds[scaled.order](view, scaled)
