"""Finding pairs of blocks that are never positive together in a cell, by a greedy matching.

Divide each block by its reach, so that it is c_k + <q_k, δ> for δ in the unit cube, with ‖q_k‖₁ = 1. Two are a pair if

    c_j + c_k + ‖q_j + q_k‖₁ ≤ 0,   where   ‖q_j + q_k‖₁ = Σ_i 2·max(−q_ji, q_ki) + q_ji − q_ki.
"""

from __future__ import annotations

import numpy as np

from exactfl.certificate.rules.cell import Intervals
from exactfl.certificate.rules.pairs import are_exclusive
from exactfl.numerics.compilation import step
from exactfl.numerics.simd import (
    LANES,
    Pointer,
    above,
    aligned,
    count_bits,
    first_bit,
    larger,
    live,
    load,
    shift,
    splat,
    store,
)
from exactfl.runtime import tuning

_STRIDE = 64  # A batch's blocks are the bits of a word.
_HEIGHTS, _BLOCKS, _OWN, _OTHER, _SLOPES = range(5)  # The rows of a batch.


def pairs_workspace(K: int, axes: int) -> tuple[np.ndarray, np.ndarray]:
    return aligned(_SLOPES + axes, _STRIDE), np.zeros(2 * K + LANES, np.int64)


@step
def _candidates(at: Intervals, found: Pointer) -> int:
    count = 0
    for start in range(0, at.K, LANES):
        centre, reach = load(at.centre, start), load(at.reach, start)
        straddles = above(centre + reach, splat(0.0)) & above(splat(tuning.PAIRED_HEIGHT) * reach, centre)
        straddles &= live(at.K, start)
        for i in range(LANES):
            found[count] = start + i
            count += straddles >> i & 1
    return count


@step
def _load_batch(at: Intervals, cell: Pointer, blocks: Pointer, count: int, batch: Pointer) -> int:
    """Lay the blocks out from the highest down. Returns the number of axes along which the cell has width."""
    heights, order = shift(batch, _OWN * _STRIDE), shift(batch, _BLOCKS * _STRIDE)
    store(heights, (count - 1) // LANES * LANES, splat(-np.inf))
    for i in range(count):
        heights[i] = at.centre[blocks[i]] / at.reach[blocks[i]] + 1e-14 * i  # No two tie.
        order[i] = blocks[i]
    for i in range(count):
        rank = 0
        for start in range(0, count, LANES):
            rank += count_bits(above(load(heights, start), splat(heights[i])))
        order[rank] = blocks[i]
    rows, scales = 0, shift(batch, _HEIGHTS * _STRIDE)
    for i in range(count):
        scales[i], heights[i] = 1 / at.reach[int(order[i])], at.centre[int(order[i])]
    for axis in range(at.axes):
        if cell[at.axes + axis]:
            slopes, entries = shift(batch, (_SLOPES + rows) * _STRIDE), shift(at.coordinates, axis * at.stride)
            for i in range(count):
                slopes[i] = entries[int(order[i])] - at.anchor[axis]
            for start in range(0, count, LANES):
                store(slopes, start, load(slopes, start) * load(scales, start) * splat(cell[at.axes + axis]))
            rows += 1
    for start in range(0, count, LANES):
        height, sums = load(heights, start) * load(scales, start), splat(0.0)
        for row in range(rows):
            sums = sums + load(batch, (_SLOPES + row) * _STRIDE + start)
        store(batch, _OWN * _STRIDE + start, splat(0.5) * (height + sums))
        store(batch, _OTHER * _STRIDE + start, splat(0.5) * (height - sums))
    return rows


@step
def _partner(batch: Pointer, rows: int, count: int, i: int, unused: int) -> int:
    """The highest unused block that makes a pair with block i of the batch, or -1."""
    limit = splat(-batch[_OWN * _STRIDE + i])
    for start in range(i // LANES * LANES, count, 2 * LANES):
        first, second = load(batch, _OTHER * _STRIDE + start), load(batch, _OTHER * _STRIDE + start + LANES)
        for at in range(_SLOPES * _STRIDE, (_SLOPES + rows) * _STRIDE, _STRIDE):
            slope = splat(-batch[at + i])
            first = first + larger(load(batch, at + start), slope)
            second = second + larger(load(batch, at + start + LANES), slope)
        fitting = (above(limit, first) | above(limit, second) << LANES) & unused >> start
        if fitting:
            return start + first_bit(fitting)
    return -1


@step
def find_pairs(at: Intervals, cell: Pointer, wanted: int, batch: Pointer, paired: Pointer) -> tuple[bool, float]:
    """List the two blocks of each of `wanted` pairs. Returns whether there are so many, and the work done."""
    blocks, order = shift(paired, at.K), shift(batch, _BLOCKS * _STRIDE)
    left = total = _candidates(at, blocks)
    if wanted > tuning.PAIRED_SHARE * total / 2:
        return False, at.K / 2
    found, batches = 0, (total + tuning.PAIR_BATCH - 1) // tuning.PAIR_BATCH
    for number in range(batches):
        count = left // (batches - number)
        rows, unused = _load_batch(at, cell, shift(blocks, total - left), count, batch), (1 << count) - 1
        left -= count
        while unused and found < wanted and count_bits(unused) + left >= 2 * (wanted - found):
            i, unused = first_bit(unused), unused & (unused - 1)
            j = _partner(batch, rows, count, i, unused)
            if j >= 0:
                paired[2 * found], paired[2 * found + 1] = int(order[i]), int(order[j])
                found, unused = found + 1, unused & ~(1 << j)
    closed = found == wanted
    for i in range(wanted if closed else 0):
        closed &= are_exclusive(at, cell, paired[2 * i], paired[2 * i + 1])
    return closed, at.K / 2 + total * (4.0 + at.axes)
