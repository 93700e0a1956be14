"""Pruning for discrete data, where many blocks lie in one hyperplane and no simplex settles their sides.

If Y_a + Y_b = Y_c + Y_d, then a and b cannot be on one side of the threshold with c and d on the other.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.certificate.format.opcodes import DROPPED, FREE, KEPT, PARALLELOGRAM
from exactfl.certificate.rules.marks import Blocks, assign, is_parallelogram
from exactfl.numerics.compilation import kernel, step
from exactfl.numerics.simd import Pointer
from exactfl.search.writer import LENGTH, Writer, write

_MOST_POINTS, _MOST_PARALLELOGRAMS = 128, 1 << 18


class Lattice(NamedTuple):
    """A point is named by its first copy. `corners[starts[a]:starts[a + 1]]` are the (b, c, d) that go with a."""

    ends: np.ndarray  # (3, K): row KEPT has each block's first copy, and row DROPPED its last
    starts: np.ndarray
    corners: np.ndarray

    @property
    def points(self) -> int:
        return int(np.count_nonzero(np.diff(self.starts)))


@kernel
def _find_corners(
    means: np.ndarray, points: np.ndarray, keys: np.ndarray, starts: np.ndarray, corners: np.ndarray
) -> int:
    """`keys` are the points' ascending projections on a generic line, which propose each fourth corner."""
    count = 0
    for a in range(len(means)):
        starts[a] = count
        for i in range(len(points)):
            for j in range(len(points) if points[i] == a else 0):
                for k in range(len(points)):
                    wanted, low, high = keys[i] + keys[j] - keys[k] - 1e-11, 0, len(points) - 1
                    while low < high:
                        middle = (low + high) // 2
                        low = middle + 1 if keys[middle] < wanted else low
                        high = high if keys[middle] < wanted else middle
                    b, c, d = points[j], points[k], points[low]
                    if c != a and d != a and count < len(corners) and is_parallelogram(means, a, b, c, d):
                        corners[count, 0], corners[count, 1], corners[count, 2] = b, c, d
                        count += 1
    starts[len(means)] = count
    return count


def find_lattice(means: np.ndarray, trim: int) -> Lattice:
    K, d = means.shape
    ends, starts = np.zeros((3, K), np.int64), np.zeros(K + 1, np.int64)
    none = Lattice(ends, starts, np.zeros((0, 3), np.int32))
    if K - 2 * trim <= 2 or K < 16 or 2 * len(np.unique(means[:, d // 2])) > K:
        return none
    _, points, inverse = np.unique(means, axis=0, return_index=True, return_inverse=True)
    if len(points) > _MOST_POINTS:
        return none
    ends[KEPT], last = points[inverse], np.zeros(len(points), np.int64)
    np.maximum.at(last, inverse, np.arange(K))
    ends[DROPPED] = last[inverse]
    offsets = means[points] - np.median(means[points], axis=0)
    sizes = np.quantile(np.abs(offsets), 0.75, axis=0)
    keys = np.nan_to_num(offsets / np.where(sizes > 0, sizes, 1.0) @ np.cos(np.arange(1.0, d + 1) ** 2))
    order, corners = np.argsort(keys), np.empty((_MOST_PARALLELOGRAMS, 3), np.int32)
    count = _find_corners(np.array(means), points[order], keys[order], starts, corners)
    return Lattice(ends, starts, corners[:count].copy())


@step
def _conclude(lattice: Lattice, blocks: Blocks, out: Writer, side: int, a: int, b: int, c: int, d: int) -> bool:
    """If a and b have a copy on `side` and c on the other, put all of d on `side`. False if it cannot be."""
    own, other = lattice.ends[side], lattice.ends[KEPT + DROPPED - side]
    if blocks.status[other[d]] == side or blocks.status[other[c]] != KEPT + DROPPED - side:
        return True
    if blocks.status[own[a]] != side or blocks.status[own[b]] != side or out.tally[LENGTH] > out.limit:
        return True
    write(out, PARALLELOGRAM, other[d])
    at = out.tally[LENGTH]
    out.words[at], out.words[at + 1], out.words[at + 2] = own[a], own[b], other[c]
    out.tally[LENGTH] += 3
    if blocks.status[other[d]] != FREE:
        return False
    assign(blocks, other[d], side)
    return True


@step
def _follow(lattice: Lattice, blocks: Blocks, out: Writer, k: int, work: Pointer) -> bool:
    side, a = blocks.status[k], lattice.ends[KEPT, k]
    if side == FREE or lattice.ends[side, k] != k:
        return True
    work[0] += 3 * (lattice.starts[a + 1] - lattice.starts[a])
    for i in range(lattice.starts[a], lattice.starts[a + 1]):
        b, c, d = lattice.corners[i, 0], lattice.corners[i, 1], lattice.corners[i, 2]
        if blocks.status[lattice.ends[KEPT + DROPPED - side, c]] == KEPT + DROPPED - side:
            if not _conclude(lattice, blocks, out, side, a, b, c, d):
                return False
            if not _conclude(lattice, blocks, out, KEPT + DROPPED - side, c, d, a, b):
                return False
    return True


@step
def follow_lattice(lattice: Lattice, blocks: Blocks, out: Writer, since: int, work: Pointer) -> bool:
    """Write what the trail from `since` implies, or with -1 the whole case. False if that is a contradiction."""
    if not len(lattice.corners):
        return True
    for k in range(blocks.K if since < 0 else 0):
        if not _follow(lattice, blocks, out, k, work):
            return False
    position = max(since, 0)
    while position < blocks.counts[0]:
        if not _follow(lattice, blocks, out, blocks.trail[position], work):
            return False
        position += 1
    return True
