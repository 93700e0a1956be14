"""The checker of chunks that split on directions."""

# ruff: noqa: SIM109  numba would compile `in` to a loop over a tuple.
from __future__ import annotations

import numpy as np

from exactfl.certificate.format.opcodes import (
    ANCHOR,
    CHORD,
    CLOSE,
    DEFER,
    DROPPED,
    FIX,
    FREE,
    KEPT,
    MAX_HALVINGS,
    OPCODE_BITS,
    OPCODE_MASK,
    SPLIT,
    WIDE,
)
from exactfl.certificate.rules.cell import (
    Intervals,
    chord_bound,
    closes_by_signs,
    count_beyond,
    enclose_cell,
    halve,
    open_intervals,
)
from exactfl.certificate.rules.core import Table, Terms, add_up, norm_after, open_terms, read_terms, within_radius
from exactfl.certificate.tree import faults
from exactfl.certificate.tree.subsets import LEAVES, OPEN_CELLS, OPEN_SUBSETS, leave_undecided
from exactfl.numerics.compilation import kernel, step
from exactfl.numerics.simd import Pointer, count_bits, pointer, read_double, shift

LARGEST_COORDINATE = 2.0**1000  # Sums over the axes cannot overflow.


@step
def _set_anchor(at: Intervals, terms: Terms, count: int, core_terms: int) -> bool:
    for axis in range(at.axes):
        at.anchor[axis] = 0.0
    for i in range(count):
        index = terms.indices[i] - core_terms
        if index >= 0:
            if at.anchor[index >> 1] != 0 or terms.weights[i] > LARGEST_COORDINATE:
                return False
            at.anchor[index >> 1] = -terms.weights[i] if index & 1 else terms.weights[i]
        elif terms.indices[i] < at.K:
            return False
    return True


@step
def _mask_size(mask: Pointer, K: int) -> int:
    """The number of bits set, or -1 if one is past the last block."""
    count = 0
    for word in range((K + 31) // 32):
        count += count_bits(np.int64(mask[word]))
    return -1 if K % 32 and np.int64(mask[K // 32]) >> K % 32 else count


@step
def _fix_blocks(at: Intervals, kept: Pointer, dropped: Pointer, status: np.ndarray) -> int:
    """A block is dropped if K − t others are always above it, and kept if t others are always below it."""
    highest_dropped, lowest_kept = -np.inf, np.inf
    if _mask_size(kept, at.K) < 0 or _mask_size(dropped, at.K) < 0:
        return faults.MASK
    for k in range(at.K):
        keep, drop = np.int64(kept[k >> 5]) >> (k & 31) & 1, np.int64(dropped[k >> 5]) >> (k & 31) & 1
        if keep and drop:
            return faults.MASK
        status[k] = KEPT if keep else DROPPED if drop else FREE
        if keep:
            lowest_kept = min(lowest_kept, at.centre[k] - at.reach[k])
        if drop:
            highest_dropped = max(highest_dropped, at.centre[k] + at.reach[k])
    if count_beyond(at, 1.0, highest_dropped) < at.K - at.trim or count_beyond(at, -1.0, -lowest_kept) < at.trim:
        return faults.ORDER
    return faults.NONE


@kernel
def check_cells(
    chunk: np.ndarray,
    cases: np.ndarray,
    table: Table,
    core_terms: int,
    coordinates: np.ndarray,
    trim: int,
    term_room: tuple[np.ndarray, np.ndarray, np.ndarray],
    interval_room: np.ndarray,
    stack: np.ndarray,
    deferred: np.ndarray,
    fixed: np.ndarray,
    undecided: np.ndarray,
    tally: np.ndarray,
) -> int:
    """Returns a fault. `stack` has a row for each halving that the axes allow, and one more."""
    words, end, position = pointer(chunk), len(chunk), 0
    terms, at = open_terms(table, term_room), open_intervals(coordinates, fixed.shape[1], trim, 1.0, interval_room)
    mask_words = (at.K + 31) // 32
    for case in cases:
        for i in range(2 * at.axes):
            stack[0, i] = case[i]
        depth = 0
        while depth >= 0:
            if position >= end:
                return faults.TRUNCATED
            start, word, cell = position, int(np.int64(words[position])), shift(pointer(stack), depth * 2 * at.axes)
            opcode, argument = word & OPCODE_MASK, word >> OPCODE_BITS
            position += 1 + (2 + mask_words if opcode == CHORD else 2 * mask_words if opcode == FIX else 0)
            if position > end:
                return faults.TRUNCATED
            if opcode == SPLIT:
                if argument >= at.axes or cell[at.axes + argument] <= 2.0**-MAX_HALVINGS:
                    return faults.AXIS
                halve(at.axes, cell, argument, shift(cell, 2 * at.axes))
                depth += 1
                continue
            if opcode == ANCHOR:
                position = read_terms(terms, words, position, end, WIDE, argument, len(table.rows))
                if position < 0 or not _set_anchor(at, terms, argument, core_terms):
                    return faults.TERMS
                extra = add_up(terms, argument)
                if argument and not within_radius(terms, norm_after(terms, 0, 0.0) + extra, 1.0):
                    leave_undecided(undecided, tally, start, -position)
                continue
            depth -= 1
            if opcode == DEFER or opcode == FIX:
                if tally[OPEN_CELLS] + tally[OPEN_SUBSETS] == len(fixed):
                    return faults.TOO_MANY
            elif opcode != CLOSE and opcode != CHORD:
                return faults.OPCODE
            if opcode == DEFER:
                for i in range(2 * at.axes):
                    deferred[tally[OPEN_CELLS], i] = cell[i]
                tally[OPEN_CELLS] += 1
                continue
            positive = enclose_cell(at, cell)
            if opcode == FIX:
                kept = shift(words, start + 1)
                fault = _fix_blocks(at, kept, shift(kept, mask_words), fixed[tally[OPEN_SUBSETS]])
                if fault:
                    return fault
                tally[OPEN_SUBSETS] += 1
                continue
            if opcode == CHORD:
                floor, raised = read_double(words, start + 1), shift(words, start + 3)
                if _mask_size(raised, at.K) != trim:
                    return faults.MASK
                if not (abs(floor) <= LARGEST_COORDINATE and -np.inf < chord_bound(at, cell, floor, raised) <= 0):
                    return faults.CELL
            elif not closes_by_signs(at, positive):
                return faults.CELL
            tally[LEAVES] += 1
    return faults.NONE if position == end else faults.TRAILING
