"""The master problem in rationals."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.numerics.rationals import ONE, ZERO, Rational, identity
from exactfl.search.oracles.exact_simplex import Program, Vertex, independent_columns
from exactfl.solver.feasible.region import ExactWalls


class ExactOptimum(NamedTuple):
    x: np.ndarray
    value: Rational
    weights: dict[int, Rational]  # of the cuts
    pushes: np.ndarray  # the walls' weights, with which the cuts' slopes cancel exactly


def _vertex_of(program: Program, cuts: int, likely: list[int]) -> Vertex | None:
    """The likely cuts, completed by columns of the box. None if that is not feasible."""
    at = program.vertex(list(likely), set()) if len(likely) == program.size else None
    if at is None:
        candidates = [*likely, *range(cuts, len(program.scales), 2)]
        at = program.vertex([candidates[j] for j in independent_columns(program.entries[:, candidates])], set())
    assert at is not None
    negative = [value < 0 for value in at.values]
    if any(wrong and j < cuts for j, wrong in zip(at.basis, negative, strict=True)):
        return None
    # Each column of the box is followed by its negative.
    return (
        program.vertex([j + wrong for j, wrong in zip(at.basis, negative, strict=True)], set()) if any(negative) else at
    )


def exact_master(
    slopes: np.ndarray, heights: np.ndarray, reach: Rational, likely: list[int], walls: ExactWalls | None = None
) -> ExactOptimum:
    """Minimise max(0, heights + slopes·x) within the walls, which must hold 0, through its dual.

    x is held in a box, which grows while it binds, so that of many minimisers one near 0 is taken.
    """
    cuts = len(slopes)
    if walls:
        slopes, heights = np.vstack([slopes, walls.normals]), np.append(heights, -walls.slacks)
        likely = [*(cuts + wall for wall in walls.likely), *likely] if likely else []
    count, width = slopes.shape
    box = identity(width).repeat(2, axis=1) * np.tile([ONE, -ONE], width)
    body = np.hstack([slopes.T, np.full((width, 1), ZERO), box])
    matrix = np.vstack([body, [ONE] * cuts + [ZERO] * (count - cuts) + [ONE] + [ZERO] * (2 * width)])
    costs = np.concatenate([-heights, [ZERO], np.full(2 * width, reach)])
    program = Program(matrix, np.array([ZERO] * width + [ONE]), costs, 0)
    at = (likely and _vertex_of(program, count + 1, likely)) or _vertex_of(program, count + 1, [count])
    assert at is not None
    while True:
        program.minimise(at)
        if all(j <= count or not value for j, value in zip(at.basis, at.values, strict=True)):
            duals, weights = program.duals(at), program.solution(at)
            pushes = np.array([weights.get(j, ZERO) for j in range(cuts, count)], dtype=object)
            return ExactOptimum(
                duals[:-1], -duals[-1], {j: weight for j, weight in weights.items() if j < cuts}, pushes
            )
        program.costs[count + 1 :] *= 64
