"""The checker of chunks that split on blocks."""

# ruff: noqa: SIM109  numba would compile `in` to a loop over a tuple.
from __future__ import annotations

import numpy as np

from exactfl.certificate.format.encodings import read_terms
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
from exactfl.certificate.rules import faults
from exactfl.certificate.rules.core import all_kept, apply_core, is_core, is_core_with, mass_within_caps
from exactfl.certificate.rules.hull import apply_hull
from exactfl.certificate.rules.marks import assign, begin_node, impossible, open_blocks, undo
from exactfl.certificate.rules.parallelogram import apply_parallelogram
from exactfl.certificate.rules.sides import Lifted, apply_sides
from exactfl.certificate.rules.terms import TermTable, add_up, open_terms
from exactfl.numerics.compilation import kernel, step
from exactfl.numerics.simd import pointer, read_single, shift

OPEN_SUBSETS, OPEN_CELLS, UNDECIDED, LEAVES, WITNESSES = range(5)


@step
def leave_undecided(undecided: np.ndarray, tally: np.ndarray, start: int, other: int) -> None:
    undecided[tally[UNDECIDED], 0], undecided[tally[UNDECIDED], 1] = start, other
    tally[UNDECIDED] += 1


@kernel
def check_subsets(
    chunk: np.ndarray,
    nodes: np.ndarray,
    table: TermTable,
    core_terms: int,
    means: np.ndarray,
    twins: np.ndarray,
    trim: int,
    lifted: Lifted,
    side_workspace: np.ndarray,
    term_workspace: tuple[np.ndarray, np.ndarray, np.ndarray],
    block_workspace: tuple[np.ndarray, np.ndarray, np.ndarray],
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
    terms, blocks = open_terms(table, term_workspace), open_blocks(twins, trim, block_workspace)
    seen, split_blocks, split_marks = pointer(scratch[0]), pointer(scratch[1]), pointer(scratch[2])
    base_extra = base_mass = 0.0
    for node in nodes:
        begin_node(blocks, node)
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
                if not is_core_with(terms, base_extra, base_mass, argument, weight, blocks.middle):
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
                at = read_terms(terms.indices, terms.weights, words, at, end, opcode, argument, core_terms)
                if at < 0 or argument == 0:
                    return faults.TERMS
                if opcode == BASE:
                    if not all_kept(blocks, terms.indices, argument, seen, at):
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
                    fault = apply_sides(blocks, lifted, pointer(side_workspace), terms.indices, following, argument)
                elif opcode == HULL:
                    fault = apply_hull(blocks, shift(following, 1), corners, argument)
                    leave_undecided(undecided, tally, start, -at)
                else:
                    fault = apply_parallelogram(blocks, means, following, argument)
                if fault > 0:
                    return fault
                refuted |= fault == faults.REFUTED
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
