"""Second derivatives of H for an ellipsoid, which turn cutting planes into Newton's method."""

from __future__ import annotations

import numpy as np

from exactfl.numerics.compilation import kernel, step
from exactfl.numerics.simd import pointer
from exactfl.numerics.vectors import ranked
from exactfl.search.oracles.base import Arrays


@step
def _inner(first: np.ndarray, second: np.ndarray) -> float:
    result = 0.0
    for j in range(len(first)):
        result += first[j] * second[j]
    return result


@step
def _extend(flat: np.ndarray, rank: int) -> int:
    """Make row `rank` orthonormal to those before it. Returns the new rank."""
    edge = flat[rank]
    before = _inner(edge, edge)
    for i in range(rank):
        overlap = _inner(edge, flat[i])
        for j in range(len(edge)):
            edge[j] -= overlap * flat[i, j]
    after = _inner(edge, edge)
    for j in range(len(edge)):
        edge[j] /= np.sqrt(after)
    return rank + (after > 1e-16 * before)


@kernel
def curvature(arrays: Arrays, directions: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σ weight·Hessian over local maxima. The distance to a face is flat along the face and along its normal."""
    K, width, mass = arrays.K, arrays.width, arrays.columns[arrays.width]
    hessian, flat, shrunk, heights = (
        np.zeros((width, width)),
        np.empty((width + 1, width)),
        np.empty(K),
        np.zeros(len(mass)),
    )
    for number in range(len(directions)):
        for k in range(K):
            shrunk[k] = _inner(directions[number], arrays.rows[k])
            heights[k] = (shrunk[k] + 1e-12 * (mass[k] < 1)) * arrays.columns[width + 2, k]
        level, first, rank = ranked(pointer(heights), K, arrays.trim), 0, 1
        for k in range(K):
            first = k if heights[k] == level else first
        for j in range(width):
            flat[0, j] = directions[number, j]
        for k in range(K):  # The face's corners tie with the highest middle block.
            if k != first and rank < width and abs(shrunk[k] - level * mass[k]) < 1e-9 * values[number] + 1e-14:
                for j in range(width):
                    flat[rank, j] = arrays.rows[k, j] - mass[k] * arrays.rows[first, j]
                rank = _extend(flat, rank)
        factor = weights[number] / values[number]
        for j in range(width):
            hessian[j, j] += factor
            for i in range(rank):
                for other in range(width):
                    hessian[j, other] -= factor * flat[i, j] * flat[i, other]
    return hessian
