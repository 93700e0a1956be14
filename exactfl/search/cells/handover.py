"""The marks that a cell settles. Along a ridge, and where blocks tie, thousands of cells settle the same ones."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.rules.cell import Intervals, mask_at, mask_words
from exactfl.numerics.compilation import step
from exactfl.numerics.simd import (
    LANES,
    Pointer,
    above,
    count_bits,
    equal,
    live,
    load,
    magnitude,
    shift,
    splat,
    store,
)
from exactfl.numerics.vectors import ranked
from exactfl.runtime import tuning


@step
def mask_above(values: Pointer, K: int, level: float, ties: int, mask: Pointer) -> None:
    """The blocks above a level, and the first `ties` that are at it."""
    for start in range(0, K, LANES):
        entries = load(values, start)
        bits, tied = above(entries, splat(level)) & live(K, start), equal(entries, splat(level)) & live(K, start)
        while tied and ties:
            bits, tied, ties = bits | (tied & -tied), tied & (tied - 1), ties - 1
        mask[start >> 5] = bits << (start & 31) | (np.int64(mask[start >> 5]) if start & 31 else 0)


@step
def doubt(at: Intervals, level: float, distinct: Pointer) -> int:
    count = 0
    for start in range(0, at.K, LANES):
        straddles = above(load(at.reach, start), magnitude(load(at.centre, start) - splat(level)))
        count += count_bits(straddles & mask_at(distinct, start))
    return count


@step
def settle_marks(at: Intervals, ends: Pointer, masks: Pointer) -> None:
    """Write a mask of the blocks that the cell keeps, then one of those that it drops."""
    lows, highs = at.slopes, ends
    for start in range(0, at.K, LANES):
        store(lows, start, load(at.centre, start) - load(at.reach, start))
        store(highs, start, splat(0.0) - (load(at.centre, start) + load(at.reach, start)))
    mask_above(lows, at.K, -ranked(highs, at.K, at.trim - 1) if at.trim else -np.inf, 0, masks)
    mask_above(highs, at.K, -ranked(lows, at.K, at.K - at.trim - 1), 0, shift(masks, mask_words(at.K)))


@step
def earlier_marks(ring: Pointer, number: int, K: int) -> int:
    """The number of an earlier handover whose marks are all among this one's, or -1."""
    size = 2 * mask_words(K)
    latest = shift(ring, number % tuning.REMEMBERED_MARKS * size)
    for earlier in range(number - 1, max(number - tuning.REMEMBERED_MARKS, -1), -1):
        masks, i = shift(ring, earlier % tuning.REMEMBERED_MARKS * size), 0
        while i < size and masks[i] & latest[i] == masks[i]:
            i += 1
        if i == size:
            return earlier
    return -1
