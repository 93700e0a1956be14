"""What both subset searches share: the stack of splits, and the leaves that floats cannot close."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.certificate.format.opcodes import DEFER, DROPPED, FREE, KEPT, SPLIT
from exactfl.certificate.rules.marks import Blocks, assign, undo
from exactfl.certificate.rules.terms import Terms
from exactfl.numerics.compilation import step
from exactfl.numerics.simd import (
    LANES,
    Pointer,
    bytes_equal,
    choose,
    equal,
    first_bit,
    larger,
    largest,
    load,
    shift,
    splat,
)
from exactfl.runtime import tuning
from exactfl.search.oracles.base import Oracle
from exactfl.search.subsets.lemmas import Lemmas
from exactfl.search.subsets.separation import Separation
from exactfl.search.writer import GAPS, LENGTH, SUSPECTS, Writer, write


class Stack(NamedTuple):
    """A state and a rank of the blocks per level, the open splits, and a record of the nodes left open."""

    states: Pointer
    ranks: Pointer
    levels: int
    blocks: Pointer
    marks: Pointer
    owners: Pointer
    seen: Pointer
    separations: Pointer
    first_separation: Pointer
    separation: Separation
    most_suspects: int
    suspect_directions: Pointer
    most_gaps: int
    gaps: Pointer  # each DEFER's position, and the number of its suspect or -1
    gap_status: Pointer
    lemmas: Lemmas


@step
def goal_of(o: Oracle, terms: Terms) -> float:
    return terms.radius * o.middle * (1 - tuning.ROUNDING_MARGIN)


@step
def defer(o: Oracle, out: Writer, stack: Stack, suspect: int) -> None:
    number = out.tally[GAPS]
    if number < stack.most_gaps:
        stack.gaps[2 * number], stack.gaps[2 * number + 1] = out.tally[LENGTH], suspect
        for k in range(o.K):
            stack.gap_status[number * o.K + k] = o.status[k]
        out.tally[GAPS] += 1
    write(out, DEFER, 0)


@step
def report(o: Oracle, out: Writer, stack: Stack, state: Pointer) -> None:
    """Defer a full choice of blocks that has no core in floats, and note its direction as a suspect."""
    number = out.tally[SUSPECTS] if out.tally[SUSPECTS] < stack.most_suspects else -1
    if number >= 0:
        o.direction(state, shift(stack.suspect_directions, number * o.row_stride))
        out.tally[SUSPECTS] += 1
    defer(o, out, stack, number)


@step
def split(out: Writer, blocks: Blocks, stack: Stack, depth: int, k: int) -> None:
    write(out, SPLIT, k)
    stack.blocks[depth], stack.marks[depth] = k, blocks.counts[0]
    assign(blocks, k, KEPT)


@step
def take_other_branch(blocks: Blocks, stack: Stack, depth: int) -> None:
    undo(blocks, stack.marks[depth])
    assign(blocks, stack.blocks[depth], DROPPED)


@step
def lowest_free(o: Oracle, rank: Pointer) -> int:
    best, fallback = splat(-np.inf), -1
    for i in range(0, o.block_stride, LANES):
        best = choose(bytes_equal(o.status, i, FREE), larger(splat(0.0) - load(rank, i), best), best)
    lowest = splat(-largest(best))
    for i in range(0, o.block_stride, LANES):
        free = bytes_equal(o.status, i, FREE)
        mask = equal(load(rank, i), lowest) & free
        if mask:
            return i + first_bit(mask)
        fallback = i + first_bit(free) if free else fallback
    return fallback
