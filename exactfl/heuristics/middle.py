"""Compiled steps that find the blocks which a trimmed mean keeps, and average them."""

from __future__ import annotations

import numpy as np

from exactfl.numerics.compilation import step


@step
def average_middle(
    columns: np.ndarray,
    pulls: np.ndarray,
    direction: np.ndarray,
    trim: int,
    order: np.ndarray,
    projections: np.ndarray,
    average: np.ndarray,
) -> None:
    """Set `average` (d) to the mean of `pulls` (K×d) over the blocks that the trimmed mean keeps along `direction`.

    `columns` (d×K) holds the block means. `order` (K) is any permutation; the last call's makes this one faster.
    `projections` (K) is scratch.
    """
    d, K = columns.shape
    for k in range(K):
        projections[k] = 0.0
    for j in range(d):
        weight = direction[j]
        for k in range(K):
            projections[k] += weight * columns[j, k]

    last = K - 1 - trim
    _select(projections, order, 0, trim)
    if last > trim:
        _select(projections, order, trim + 1, last)

    for j in range(d):
        average[j] = 0.0
    for place in range(trim, last + 1):
        block = order[place]
        for j in range(d):
            average[j] += pulls[block, j]
    for j in range(d):
        average[j] /= K - 2 * trim


@step
def _select(values: np.ndarray, order: np.ndarray, low: int, rank: int) -> None:
    """Rearrange `order[low:]` so that no larger value comes before place `rank`, and no smaller one after it."""
    high = len(order) - 1
    while low < high:
        pivot = values[order[rank]]
        left, right = low, high
        while left <= right:
            while values[order[left]] < pivot:
                left += 1
            while values[order[right]] > pivot:
                right -= 1
            if left <= right:
                order[left], order[right] = order[right], order[left]
                left += 1
                right -= 1
        if right < rank:
            low = left
        if rank < left:
            high = right
