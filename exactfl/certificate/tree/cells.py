"""The checker of chunks that split on directions."""

# ruff: noqa: SIM109  numba would compile `in` to a loop over a tuple.
from __future__ import annotations

import numpy as np

from exactfl.certificate.format.encodings import read_terms
from exactfl.certificate.format.opcodes import (
    ANCHOR,
    CHORD,
    CLOSE,
    CORNERS,
    DEFER,
    FIX,
    MAX_HALVINGS,
    OPCODE_BITS,
    OPCODE_MASK,
    PAIRS,
    REFER,
    SPLIT,
    WIDE,
)
from exactfl.certificate.rules import faults
from exactfl.certificate.rules.cell import closes_by_signs, enclose_cell, halve, mask_words, open_intervals, set_anchor
from exactfl.certificate.rules.pairs import check_pairs
from exactfl.certificate.rules.ranks import read_marks, settles
from exactfl.certificate.rules.secant import check_raised
from exactfl.certificate.rules.terms import TermTable, add_up, norm_after, open_terms, within_radius
from exactfl.certificate.tree.subsets import LEAVES, OPEN_CELLS, OPEN_SUBSETS, leave_undecided
from exactfl.numerics.compilation import kernel
from exactfl.numerics.simd import pointer, shift


@kernel
def check_cells(
    chunk: np.ndarray,
    nodes: np.ndarray,
    table: TermTable,
    core_terms: int,
    coordinates: np.ndarray,
    trim: int,
    term_workspace: tuple[np.ndarray, np.ndarray, np.ndarray],
    interval_workspace: np.ndarray,
    corner_workspace: np.ndarray,
    stack: np.ndarray,
    deferred: np.ndarray,
    fixed: np.ndarray,
    fixed_at: np.ndarray,
    undecided: np.ndarray,
    tally: np.ndarray,
) -> int:
    """Returns a fault. `stack` has a row for each halving that the axes allow, and one more."""
    words, end, position = pointer(chunk), len(chunk), 0
    terms, at = (
        open_terms(table, term_workspace),
        open_intervals(coordinates, fixed.shape[1], trim, 1.0, interval_workspace),
    )
    mask = mask_words(at.K)
    for node in nodes:
        for i in range(2 * at.axes):
            stack[0, i] = node[i]
        depth = 0
        while depth >= 0:
            if position >= end:
                return faults.TRUNCATED
            start, word, cell = position, int(np.int64(words[position])), shift(pointer(stack), depth * 2 * at.axes)
            opcode, argument = word & OPCODE_MASK, word >> OPCODE_BITS
            following, raises = shift(words, start + 1), opcode == CHORD or opcode == CORNERS
            position += 1 + raises * (2 + mask) + (opcode == FIX) * 2 * mask + (opcode == PAIRS) * argument
            if position > end:
                return faults.TRUNCATED
            if opcode == SPLIT:
                if argument >= at.axes or cell[at.axes + argument] <= 2.0**-MAX_HALVINGS:
                    return faults.AXIS
                halve(at.axes, cell, argument, shift(cell, 2 * at.axes))
                depth += 1
                continue
            if opcode == ANCHOR:
                position = read_terms(
                    terms.indices, terms.weights, words, position, end, WIDE, argument, len(table.rows)
                )
                if position < 0 or not set_anchor(at, terms, argument, core_terms):
                    return faults.TERMS
                extra = add_up(terms, argument)
                if argument and not within_radius(terms, norm_after(terms, 0, 0.0) + extra, 1.0):
                    leave_undecided(undecided, tally, start, -position)
                continue
            depth -= 1
            if opcode == DEFER or opcode == FIX:
                if tally[OPEN_CELLS] + tally[OPEN_SUBSETS] == len(fixed):
                    return faults.TOO_MANY
            elif not (opcode == CLOSE or raises or opcode == PAIRS or opcode == REFER):
                return faults.OPCODE
            if opcode == DEFER:
                for i in range(2 * at.axes):
                    deferred[tally[OPEN_CELLS], i] = cell[i]
                tally[OPEN_CELLS] += 1
                continue
            positive = enclose_cell(at, cell)
            if opcode == FIX:
                argument = tally[OPEN_SUBSETS]
                if not read_marks(following, shift(following, mask), fixed[argument]):
                    return faults.MASK
                fixed_at[argument], tally[OPEN_SUBSETS] = start + 1, argument + 1
            if opcode == FIX or opcode == REFER:
                if argument >= tally[OPEN_SUBSETS]:
                    return faults.REFERENCE
                kept = shift(words, fixed_at[argument])
                fault = faults.NONE if settles(at, kept, shift(kept, mask)) else faults.ORDER
            elif raises:
                fault = check_raised(at, cell, opcode, following, pointer(corner_workspace))
            elif opcode == PAIRS:
                fault = check_pairs(at, cell, following, argument, positive)
            else:
                fault = faults.NONE if closes_by_signs(at, positive) else faults.CELL
            if fault:
                return fault
            tally[LEAVES] += opcode != FIX
    return faults.NONE if position == end else faults.TRAILING
