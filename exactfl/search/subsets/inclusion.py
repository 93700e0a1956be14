"""The subset search for one or two middle blocks. A core is small, so blocks are kept until they hold one."""

from __future__ import annotations

from exactfl.certificate.format.opcodes import CLOSE, DROPPED, FREE, KEPT
from exactfl.certificate.rules.marks import Blocks, assign, drops_left, impossible
from exactfl.certificate.rules.terms import Terms
from exactfl.numerics.compilation import step
from exactfl.numerics.simd import (
    LANES,
    Pointer,
    above,
    bytes_equal,
    first_bit,
    load,
    shift,
    splat,
)
from exactfl.search.oracles.base import OPEN, WORK, Oracle, clone, scratch, squared_lengths, start
from exactfl.search.subsets.branching import Stack, defer, goal_of, lowest_free, report, split, take_other_branch
from exactfl.search.subsets.lemmas import follow_lemmas
from exactfl.search.writer import LENGTH, NODES, Writer, exhausted, write, write_core


@step
def _drop_by_one_step(o: Oracle, out: Writer, terms: Terms, blocks: Blocks, state: Pointer, after: Pointer) -> None:
    """Drop each free block that would complete a core after one more step of the oracle."""
    lengths, goal, first = scratch(o, 2), terms.radius * o.middle * (1 - 1e-6), True
    o.look_ahead(state, after, lengths)
    for i in range(0, o.block_stride, LANES):
        closing = above(splat(goal), load(after, i)) & bytes_equal(o.status, i, FREE)
        while closing and drops_left(blocks) >= 0:
            k, closing = i + first_bit(closing), closing & (closing - 1)
            if o.status[k] != FREE or not 1e-30 < lengths[k] < 1e30 or out.tally[LENGTH] > out.limit:
                continue
            if o.write_step(out, terms, state, k, lengths[k], after[k], first):
                assign(blocks, k, DROPPED)
                first = False
            o.work[WORK] += 20


@step
def _close_on_kept(o: Oracle, out: Writer, terms: Terms, state: Pointer, admit: bool) -> bool:
    value = o.improve(state, goal_of(o, terms), admit)
    if value <= terms.radius * o.middle and write_core(out, terms, o.support(state, terms), value, o.middle):
        write(out, CLOSE, 0)
        return True
    return False


@step
def _can_start(o: Oracle) -> bool:
    kept = 0
    for k in range(o.K):
        kept += (o.status[k] == KEPT) & (o.mass[k] == 1)
    return kept >= o.middle


@step
def keep_until_core(o: Oracle, out: Writer, terms: Terms, blocks: Blocks, stack: Stack) -> None:
    level, fresh, started_at = 0, True, stack.levels  # Levels from `started_at` on have an oracle state.
    while level >= 0:
        state, rank = shift(stack.states, level * o.state_size), shift(stack.ranks, level * o.block_stride)
        closed = False
        if fresh and not impossible(blocks):
            if level < started_at and _can_start(o):
                start(o, state, squared_lengths(o), False)
                started_at = level
            if level < started_at:
                for k in range(o.K):
                    rank[k] = squared_lengths(o)[k] + (o.mass[k] < 1) * 1e6
            elif _close_on_kept(o, out, terms, state, False):
                closed = True
            else:
                _drop_by_one_step(o, out, terms, blocks, state, rank)
        fresh = False
        if closed:
            pass
        elif not follow_lemmas(stack.lemmas, blocks, out, o.work) or impossible(blocks):
            write(out, CLOSE, 0)
        elif exhausted(out, o.work[WORK], stack.most_suspects) or level + 1 == stack.levels:
            defer(o, out, stack, -1)
        elif drops_left(blocks) == 0 or blocks.counts[KEPT] >= o.K - o.trim:
            everything = drops_left(blocks) == 0
            if level < started_at:
                start(o, state, squared_lengths(o), everything)
            for k in range(o.K if everything else 0):
                if o.status[k] == FREE and level >= started_at:
                    state[o.eligibility_at + k] = OPEN
            if not _close_on_kept(o, out, terms, state, everything and level < started_at):
                report(o, out, stack, state)
        else:
            split(out, blocks, stack, level, lowest_free(o, rank))
            if level >= started_at:
                clone(o, shift(state, o.state_size), state)
                for position in range(stack.marks[level], blocks.counts[0]):
                    state[o.state_size + o.eligibility_at + blocks.trail[position]] = OPEN
            out.tally[NODES] += 1
            level, fresh = level + 1, True
            continue
        out.tally[NODES] += 1
        started_at = stack.levels if started_at >= level else started_at
        level -= 1
        if level >= 0:
            take_other_branch(blocks, stack, level)
