"""The checker of chunks that split on blocks."""

# ruff: noqa: SIM109  numba would compile `in` to a loop over a tuple.
from __future__ import annotations

import numpy as np

from exactfl.certificate.format.opcodes import (
    BASE,
    CLOSE,
    DEFER,
    DROPPED,
    EXACT,
    FREE,
    HULL,
    KEPT,
    NARROW,
    OPCODE_BITS,
    OPCODE_MASK,
    PARALLELOGRAM,
    SEMIDEFINITE,
    SIDES,
    SPLIT,
    STEP,
    WIDE,
)
from exactfl.certificate.rules.core import (
    Table,
    add_up,
    is_core,
    mass_within_caps,
    norm_after,
    open_terms,
    read_terms,
    within_radius,
)
from exactfl.certificate.rules.marks import (
    Blocks,
    apply_core,
    assign,
    begin_case,
    impossible,
    is_parallelogram,
    open_blocks,
    undo,
)
from exactfl.certificate.rules.sides import Lifted, set_corners, side_of
from exactfl.certificate.tree import faults
from exactfl.numerics.compilation import kernel, step
from exactfl.numerics.enclosure import UNDERFLOW
from exactfl.numerics.simd import Pointer, pointer, read_single, shift

OPEN_SUBSETS, OPEN_CELLS, UNDECIDED, LEAVES, WITNESSES = range(5)


@step
def _all_kept(blocks: Blocks, indices: Pointer, count: int, seen: Pointer, stamp: int) -> bool:
    for i in range(count):
        k = indices[i]
        if k < blocks.K:
            if blocks.status[k] != KEPT or seen[k] == stamp:
                return False
            seen[k] = stamp
    return True


@step
def _put_on_side(blocks: Blocks, k: int, side: int) -> bool:
    """False if the block is already on the other side."""
    if blocks.status[k] == FREE:
        assign(blocks, k, side)
    return blocks.status[k] == side


@step
def _apply_sides(blocks: Blocks, lifted: Lifted, room: Pointer, corners: Pointer, words: Pointer, count: int) -> int:
    """The corners, then `count` blocks. Returns a fault, or -1 if a block is already on the other side."""
    points, stride, size, refuted = pointer(lifted.points), lifted.points.shape[1], lifted.corners, False
    for i in range(size + count):
        if not size or words[i] >= blocks.K or (i < size and blocks.status[words[i]] == FREE):
            return faults.CORNERS
    for i in range(size):
        corners[i] = words[i]
    errors = set_corners(points, stride, lifted.error, corners, size, room)
    for i in range(size, size + count):
        k = int(np.int64(words[i]))
        side = side_of(shift(points, k * stride), stride, blocks.status, corners, size, room, errors)
        if side == FREE:
            return faults.SIDE
        refuted |= not _put_on_side(blocks, k, side)
    return -1 if refuted else faults.NONE


@step
def _apply_hull(blocks: Blocks, words: Pointer, corners: int, count: int) -> int:
    """Take the stated sides on trust, until hulls.py confirms them. Returns a fault, or -1 for a contradiction."""
    refuted = False
    for i in range(corners + count):
        k, side = int(np.int64(words[i]) >> 1), DROPPED if words[i] & 1 else KEPT
        if corners == 0 or k >= blocks.K or (i < corners and blocks.status[k] != side):
            return faults.HULL_MARKS
        refuted |= not _put_on_side(blocks, k, side)
    return -1 if refuted else faults.NONE


@step
def leave_undecided(undecided: np.ndarray, tally: np.ndarray, start: int, other: int) -> None:
    undecided[tally[UNDECIDED], 0], undecided[tally[UNDECIDED], 1] = start, other
    tally[UNDECIDED] += 1


@step
def _apply_parallelogram(blocks: Blocks, means: np.ndarray, words: Pointer, d: int) -> int:
    """Sums respect the order of heights and of ties, so d is strictly on the side of a and b. -1 if it is not."""
    a, b, c = int(words[0]), int(words[1]), int(words[2])
    if max(a, b, c, d) >= blocks.K or blocks.middle == 1 or not is_parallelogram(means, a, b, c, d):
        return faults.SKEW
    side = blocks.status[a]
    if side == FREE or blocks.status[b] != side or blocks.status[c] != KEPT + DROPPED - side:
        return faults.SKEW
    return faults.NONE if _put_on_side(blocks, d, side) else -1


@kernel
def check_subsets(
    chunk: np.ndarray,
    cases: np.ndarray,
    table: Table,
    core_terms: int,
    means: np.ndarray,
    twins: np.ndarray,
    trim: int,
    lifted: Lifted,
    side_room: np.ndarray,
    term_room: tuple[np.ndarray, np.ndarray, np.ndarray],
    block_room: tuple[np.ndarray, np.ndarray, np.ndarray],
    scratch: np.ndarray,
    witnessed: tuple[np.ndarray, np.ndarray],
    deferred: np.ndarray,
    undecided: np.ndarray,
    tally: np.ndarray,
) -> int:
    """Returns a fault.

    A hull, or a core that floats cannot confirm, goes to `undecided`: its position, then its step's or minus its end.
    A semidefinite witness is taken on trust, and its position and its node's marks go to `witnessed`.
    """
    words, end, at = pointer(chunk), len(chunk), 0
    terms, blocks = open_terms(table, term_room), open_blocks(twins, trim, block_room)
    seen, split_blocks, split_marks = pointer(scratch[0]), pointer(scratch[1]), pointer(scratch[2])
    base_extra = base_mass = 0.0
    for case in cases:
        begin_case(blocks, case)
        depth, refuted, base = 0, False, -1
        while depth >= 0:
            if at >= end:
                return faults.TRUNCATED
            start, word = at, int(np.int64(words[at]))
            opcode, argument = word & OPCODE_MASK, word >> OPCODE_BITS
            at += 1
            if (opcode == STEP or opcode == SPLIT) and (argument >= blocks.K or blocks.status[argument] != FREE):
                return faults.NOT_FREE
            if opcode == STEP:
                if base < 0:
                    return faults.NO_BASE
                weight = np.float64(read_single(words, at)) if at < end else 0.0
                if not 0 < weight < np.inf:
                    return faults.TERMS
                at += 1
                mass = weight * terms.mass[argument]
                capped = blocks.middle == 1 or mass <= 1
                cost = norm_after(terms, argument, weight) + base_extra
                if not (within_radius(terms, cost, base_mass + mass - UNDERFLOW) and capped):
                    leave_undecided(undecided, tally, base, start)
                assign(blocks, argument, DROPPED)
                continue
            base = -1
            if opcode == SPLIT:
                split_blocks[depth], split_marks[depth] = argument, blocks.counts[0]
                depth, refuted = depth + 1, False
                assign(blocks, argument, KEPT)
            elif opcode == CLOSE or opcode == DEFER:
                if opcode == DEFER:
                    if tally[OPEN_SUBSETS] == len(deferred):
                        return faults.TOO_MANY
                    for k in range(blocks.K):
                        deferred[tally[OPEN_SUBSETS], k] = blocks.status[k]
                    tally[OPEN_SUBSETS] += 1
                elif refuted or impossible(blocks):
                    tally[LEAVES] += 1
                else:
                    return faults.OPEN
                depth, refuted = depth - 1, False
                if depth >= 0:
                    undo(blocks, split_marks[depth])
                    assign(blocks, split_blocks[depth], DROPPED)
            elif opcode == NARROW or opcode == WIDE or opcode == EXACT or opcode == BASE:
                at = read_terms(terms, words, at, end, opcode, argument, core_terms)
                if at < 0 or argument == 0:
                    return faults.TERMS
                if opcode == BASE:
                    if not _all_kept(blocks, terms.indices, argument, seen, at):
                        return faults.BAD_BASE
                    base, base_extra = start, add_up(terms, argument)
                    base_mass = mass_within_caps(terms, argument, blocks.middle)
                    continue
                if not is_core(terms, argument, blocks.middle):
                    leave_undecided(undecided, tally, start, -at)
                outcome = apply_core(blocks, terms.indices, argument, seen, at)
                if outcome < 0:
                    return faults.BAD_CORE
                refuted |= outcome == 1
            elif opcode == SIDES or opcode == HULL or opcode == PARALLELOGRAM:
                following, corners = shift(words, at), int(np.int64(words[min(at, end - 1)]))
                at += 3 if opcode == PARALLELOGRAM else argument + (lifted.corners if opcode == SIDES else 1 + corners)
                if at > end or (argument == 0 and opcode != PARALLELOGRAM):
                    return faults.TRUNCATED
                if opcode == SIDES:
                    fault = _apply_sides(blocks, lifted, pointer(side_room), terms.indices, following, argument)
                elif opcode == HULL:
                    fault = _apply_hull(blocks, shift(following, 1), corners, argument)
                    leave_undecided(undecided, tally, start, -at)
                else:
                    fault = _apply_parallelogram(blocks, means, following, argument)
                if fault > 0:
                    return fault
                refuted |= fault < 0
            elif opcode == SEMIDEFINITE:
                (starts, marks), at = witnessed, at + argument
                if at > end:
                    return faults.TRUNCATED
                if tally[WITNESSES] == len(starts):
                    return faults.TOO_MANY
                starts[tally[WITNESSES]] = start
                for k in range(blocks.K):
                    marks[tally[WITNESSES], k] = blocks.status[k]
                tally[WITNESSES] += 1
                refuted = True
            else:
                return faults.OPCODE
    return faults.NONE if at == end else faults.TRAILING
