"""The revised simplex method in rationals, for small programs that start near their optimum."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np
from flint import fmpq_mat

from exactfl.certificate.rationals import ONE, Rational


def solve_columns(matrix: np.ndarray, columns: list[int], target: Iterable[Rational]) -> list[Rational]:
    size = len(columns)
    return fmpq_mat(size, size, list(matrix[:, columns].flat)).solve(fmpq_mat(size, 1, list(target))).entries()


def minimise(
    matrix: np.ndarray,
    target: np.ndarray,
    costs: np.ndarray,
    capped: int,
    basis: list[int],
    full: set[int],
    tick: Callable[[], None],
) -> tuple[dict[int, Rational], np.ndarray]:
    """min costs·x with matrix·x = target, x ≥ 0, and the first `capped` variables at most 1.

    `basis`, with the variables in `full` at 1, must be feasible. Returns the positive variables and the duals.
    """
    size, whole = len(matrix), fmpq_mat(len(matrix), len(costs), list(matrix.flat))
    cost_row = fmpq_mat(1, len(costs), list(costs))
    values = solve_columns(matrix, basis, target - matrix[:, sorted(full)].sum(axis=1))
    idle = 0
    while True:
        tick()
        square = fmpq_mat(size, size, list(matrix[:, basis].flat))
        duals = square.transpose().solve(fmpq_mat(size, 1, list(costs[basis])))
        reduced = (cost_row - duals.transpose() * whole).entries()
        gains = [
            (-cost if j in full else cost, j) for j, cost in enumerate(reduced) if cost and (cost > 0) == (j in full)
        ]
        if not gains:
            solution = {j: value for j, value in zip(basis, values, strict=True) if value} | dict.fromkeys(full, ONE)
            return solution, np.array(duals.entries(), dtype=object)
        entering = (gains[0] if idle > 2 * size else min(gains))[1]  # Bland's rule ends a run of idle pivots.
        sign = -1 if entering in full else 1
        rates = [sign * rate for rate in square.solve(fmpq_mat(size, 1, list(matrix[:, entering]))).entries()]
        limits = [(ONE, entering, -1)] if entering < capped else []
        for row, (j, value, rate) in enumerate(zip(basis, values, rates, strict=True)):
            if rate > 0 or (rate < 0 and j < capped):
                limits.append(((value if rate > 0 else value - 1) / rate, j, row))
        length, leaving, row = min(limits)
        idle = 0 if length else idle + 1
        values = [value - length * rate for value, rate in zip(values, rates, strict=True)]
        if row < 0:
            full ^= {entering}
            continue
        values[row], basis[row] = 1 - length if entering in full else length, entering
        full.discard(entering)
        if rates[row] < 0:
            full.add(leaving)
