"""The master problem in rationals."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from exactfl.certificate.rationals import ONE, ZERO, Rational, identity, matrix_of
from exactfl.search.exact_simplex import minimise, solve_columns


class ExactOptimum(NamedTuple):
    x: np.ndarray
    value: Rational
    weights: dict[int, Rational]  # of the cuts; their slopes cancel exactly


def _warm_basis(matrix: np.ndarray, target: np.ndarray, cuts: int, likely: list[int]) -> list[int] | None:
    """The likely cuts, completed by columns of the box. None if that is not feasible."""
    candidates = [*likely, *range(cuts, matrix.shape[1], 2)]
    basis = candidates[: len(matrix)]
    if len(likely) != len(matrix) or matrix_of(matrix[:, basis]).rank() < len(matrix):
        echelon = matrix_of(matrix[:, candidates]).rref()[0].tolist()
        basis = [candidates[next(j for j, entry in enumerate(row) if entry)] for row in echelon]
    values = solve_columns(matrix, basis, target)
    if any(value < 0 and j < cuts for j, value in zip(basis, values, strict=True)):
        return None
    return [j + (value < 0) for j, value in zip(basis, values, strict=True)]


def exact_master(
    slopes: np.ndarray, heights: np.ndarray, reach: Rational, likely: list[int], tick: Callable[[], None]
) -> ExactOptimum:
    """Minimise max(0, heights + slopes·x), through its dual.

    x is held in a box, which grows while it binds, so that of many minimisers one near 0 is taken.
    """
    count, width = slopes.shape
    box = identity(width).repeat(2, axis=1) * np.tile([ONE, -ONE], width)
    body = np.hstack([slopes.T, np.full((width, 1), ZERO), box])
    matrix = np.vstack([body, [ONE] * (count + 1) + [ZERO] * (2 * width)])
    target = np.array([ZERO] * width + [ONE])
    basis = (_warm_basis(matrix, target, count + 1, likely) if likely else None) or _warm_basis(
        matrix, target, count + 1, [count]
    )
    assert basis is not None
    while True:
        costs = np.concatenate([-heights, [ZERO], np.full(2 * width, reach)])
        solution, duals = minimise(matrix, target, costs, basis, tick)
        if max(solution) <= count:
            return ExactOptimum(duals[:-1], -duals[-1], {j: weight for j, weight in solution.items() if j < count})
        reach *= 64
