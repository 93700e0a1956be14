"""The blocks near a direction's thresholds, as a small problem of their own.

A climb changes the ranks of about √K blocks, so with many blocks it need not look at the rest. Leave out equally many
from above and from below, and some middle ones with the sum M. If n' middle blocks remain, then near the direction

    n·TM(<z_k, u>) = n'·TM'(<z_k + M/n', u>),

so the remaining blocks, moved by M/n', have the same local maxima.
"""

from __future__ import annotations

import numpy as np

from exactfl.runtime import tuning
from exactfl.search.oracles.base import Arrays


def band_size(arrays: Arrays) -> int:
    """How many blocks a band has on each side of a threshold. 0 if there are too few for that to pay."""
    size = int(max(tuning.BAND_PER_ROOT * np.sqrt(arrays.K), tuning.BAND_PER_COORDINATE * arrays.rank))
    return size if tuning.BLOCKS_PER_BAND * size <= arrays.K and size <= arrays.trim else 0


def trimmed_mean_along(arrays: Arrays, direction: np.ndarray) -> float:
    K, width, trim = arrays.K, arrays.width, arrays.trim
    heights = np.partition(direction @ arrays.columns[:width, :K] * arrays.columns[width + 2, :K], trim)[trim:]
    return float(np.partition(heights, K - 2 * trim - 1)[: K - 2 * trim].mean())


def _nearness(arrays: Arrays, direction: np.ndarray) -> np.ndarray:
    """Numbers on the same sides of the thresholds as the heights. A huge block's is near if its angle is."""
    K, width = arrays.K, arrays.width
    shrunk, mass = direction @ arrays.columns[:width, :K], arrays.columns[width, :K]
    if not arrays.shrunk:
        return shrunk
    heights = shrunk * arrays.columns[width + 2, :K]
    upper = np.partition(heights, arrays.trim)[arrays.trim :]
    low, high = upper[0], np.partition(upper, -1 - arrays.trim)[-1 - arrays.trim]
    return np.where(mass < 1, np.clip(heights, low, high) * (1 - mass) + shrunk, heights)


def band_around(arrays: Arrays, direction: np.ndarray) -> Arrays:
    K, width, size, keys = arrays.K, arrays.width, band_size(arrays), _nearness(arrays, direction)
    outside, inside = arrays.trim - size, min(arrays.trim + size, K // 2)
    order = np.argpartition(keys, outside)[outside:]
    order = order[np.argpartition(-keys[order], outside)[outside:]]
    ends = []
    for sign in (1, -1) if K - 2 * inside > 1 else ():
        order = order[np.argpartition(sign * keys[order], 2 * size)]
        ends.append(order[: 2 * size])
        order = order[2 * size :]
    band, weights = np.concatenate(ends) if ends else order, np.zeros(K)
    weights[order] = bool(ends)
    mass, caps = arrays.columns[width, :K], arrays.columns[width + 2, :K]
    shift = arrays.columns[:width, :K] @ (weights * caps) / (len(band) - 2 * size)
    return arrays.with_blocks(arrays.rows[band, :width] + np.outer(mass[band], shift), mass[band], caps[band], size)
