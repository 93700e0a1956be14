"""The pair rule. If for some λ in [0, 1]

    λ·a_j(u) + (1 − λ)·a_k(u) ≤ 0   throughout a cell,

then a_j and a_k are never positive together, and count as one. If that leaves at most t positive, TM(a) ≤ 0.
The sign rule lets each block take its own best corner of the cell, so this closes cells about twice as wide.
"""

from __future__ import annotations

import numpy as np

from exactfl.certificate.format.opcodes import (
    PAIRS,
    instruction,
)
from exactfl.certificate.rules import faults
from exactfl.certificate.rules.cell import (
    Intervals,
    anchor_allowance,
)
from exactfl.numerics.compilation import step
from exactfl.numerics.simd import (
    Pointer,
    shift,
)

PAIR_BLOCKS = 1 << 16  # A pair is the word `j·PAIR_BLOCKS + k`.


@step
def are_exclusive(at: Intervals, cell: Pointer, j: int, k: int) -> bool:
    """For the λ that gives both the same reach.

    A block's allowance covers its entries, centre and reach. A second one covers the few more roundings here.
    """
    first = at.reach[k] / (at.reach[j] + at.reach[k])
    second, allowances = 1 - first, shift(at.coordinates, at.axes * at.stride)
    bound = first * at.centre[j] + second * at.centre[k]
    for axis in range(at.axes):
        entries, anchor = shift(at.coordinates, axis * at.stride), at.anchor[axis]
        bound += abs(first * (entries[j] - anchor) + second * (entries[k] - anchor)) * cell[at.axes + axis]
    allowance = first * allowances[j] + second * allowances[k] + anchor_allowance(at)
    return bound + 2 * at.caution * allowance <= 0


@step
def check_pairs(at: Intervals, cell: Pointer, words: Pointer, count: int, positive: int) -> int:
    """`positive` blocks may be positive. It spoils the intervals."""
    for i in range(count):
        j, k = int(np.int64(words[i]) // PAIR_BLOCKS), int(np.int64(words[i]) % PAIR_BLOCKS)
        if max(j, k) >= at.K or not are_exclusive(at, cell, j, k):
            return faults.PAIR
    for i in range(2 * count):
        word = int(np.int64(words[i >> 1]))
        k = word // PAIR_BLOCKS if i & 1 else word % PAIR_BLOCKS
        positive -= at.centre[k] + at.reach[k] > 0
        at.centre[k] = -np.inf  # It is taken off only once.
    return faults.NONE if positive + count <= at.trim else faults.CELL


@step
def encode_pairs(words: Pointer, at: int, blocks: Pointer, count: int) -> int:
    """`blocks` has the two of each pair in turn."""
    words[at] = instruction(PAIRS, count)
    for i in range(count):
        words[at + 1 + i] = blocks[2 * i] * PAIR_BLOCKS + blocks[2 * i + 1]
    return at + 1 + count
