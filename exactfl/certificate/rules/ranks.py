"""The rank rule, which hands a cell over to a node of subsets.

Throughout a cell, a block is dropped if K − t others are always above it, and kept if t others are always below it.
So a proof for the node with those marks covers the cell, and every other cell that settles the same marks.
"""

from __future__ import annotations

import numpy as np

from exactfl.certificate.format.opcodes import (
    DROPPED,
    FIX,
    FREE,
    KEPT,
    instruction,
)
from exactfl.certificate.rules.cell import (
    Intervals,
    mask_at,
    mask_size,
    mask_words,
)
from exactfl.numerics.compilation import step
from exactfl.numerics.simd import (
    LANES,
    Pointer,
    above,
    choose,
    count_bits,
    larger,
    largest,
    live,
    load,
    smaller,
    splat,
)


@step
def _count_beyond(at: Intervals, sign: float, level: float) -> int:
    """How many sign·a_k exceed `level` throughout the cell."""
    count = 0
    for start in range(0, at.K, LANES):
        nearest = splat(sign) * load(at.centre, start) - load(at.reach, start)
        count += count_bits(above(nearest, splat(level)) & live(at.K, start))
    return count


@step
def settles(at: Intervals, kept: Pointer, dropped: Pointer) -> bool:
    """Do the cell's intervals settle the marks of two masks?"""
    highest_dropped, lowest_kept = splat(-np.inf), splat(np.inf)
    for start in range(0, at.K, LANES):
        centre, reach = load(at.centre, start), load(at.reach, start)
        lowest_kept = choose(mask_at(kept, start), smaller(centre - reach, lowest_kept), lowest_kept)
        highest_dropped = choose(mask_at(dropped, start), larger(centre + reach, highest_dropped), highest_dropped)
    over, under = largest(highest_dropped), largest(splat(0.0) - lowest_kept)
    return _count_beyond(at, 1.0, over) >= at.K - at.trim and _count_beyond(at, -1.0, under) >= at.trim


@step
def read_marks(kept: Pointer, dropped: Pointer, status: np.ndarray) -> bool:
    """False if the masks overlap, or name a block that does not exist."""
    for k in range(len(status)):
        keep, drop = mask_at(kept, k) & 1, mask_at(dropped, k) & 1
        if keep and drop:
            return False
        status[k] = KEPT if keep else DROPPED if drop else FREE
    return mask_size(kept, len(status)) >= 0 and mask_size(dropped, len(status)) >= 0


@step
def encode_marks(words: Pointer, at: int, masks: Pointer, K: int) -> int:
    """`masks` has the kept blocks, then the dropped ones."""
    words[at] = instruction(FIX, 0)
    for i in range(2 * mask_words(K)):
        words[at + 1 + i] = masks[i]
    return at + 1 + 2 * mask_words(K)
