"""The complete search over subsets of blocks.

With one or two middle blocks a core is small, so the search keeps blocks until they hold one. With more,
a core is most of the blocks, so the search finds one first and branches on which of its blocks is dropped.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.certificate.blocks import Blocks, apply_core, assign, begin_case, drops_left, impossible, open_blocks, undo
from exactfl.certificate.cores import Table, Terms, open_terms
from exactfl.certificate.geometry import EUCLIDEAN
from exactfl.certificate.jit import kernel, step
from exactfl.certificate.lanes import (
    LANES,
    Pointer,
    above,
    choose,
    equal,
    first_bit,
    larger,
    largest,
    load,
    pointer,
    shift,
    splat,
    write_single,
    zero_bytes,
)
from exactfl.certificate.stream import BASE, CLOSE, DEFER, DROPPED, EXACT, FREE, KEPT, SPLIT, STEP
from exactfl.search import nearest, oracle, simplex
from exactfl.search.model import OPEN, Arrays, Oracle, open_oracle
from exactfl.search.vectors import combine
from exactfl.search.writer import LENGTH, NODES, SUSPECTS, Writer, draft_narrow, exhausted, write, write_core

_ROUNDING_ROOM = 3e-4  # Aim this far inside the radius, so that most cores can be written narrow.
_PRUNE_FROM = 3  # Drops left at which a core with fewer free blocks repays the search for it.


class Stack(NamedTuple):
    """A state and a rank of the blocks per level, the open splits, and the leaves that floats could not close."""

    states: Pointer
    ranks: Pointer
    levels: int
    blocks: Pointer
    marks: Pointer
    owners: Pointer
    seen: Pointer
    most_suspects: int
    suspect_positions: Pointer
    suspect_status: Pointer
    suspect_directions: Pointer


@step
def _goal(o: Oracle, terms: Terms) -> float:
    return terms.radius * o.middle * (1 - _ROUNDING_ROOM)


@step
def _report(o: Oracle, out: Writer, stack: Stack, state: Pointer) -> None:
    """A full choice of blocks with no core in floats. Leave a gap for an exact core, and note the direction."""
    number = out.tally[SUSPECTS]
    if number == stack.most_suspects:
        write(out, DEFER, 0)
        return
    stack.suspect_positions[number] = out.tally[LENGTH]
    for k in range(o.K):
        stack.suspect_status[number * o.K + k] = o.status[k]
    oracle.direction(o, state, shift(stack.suspect_directions, number * o.row_stride))
    out.tally[SUSPECTS] += 1
    write(out, EXACT, 0)
    write(out, CLOSE, 0)


@step
def _split(out: Writer, blocks: Blocks, stack: Stack, depth: int, k: int) -> None:
    write(out, SPLIT, k)
    stack.blocks[depth], stack.marks[depth] = k, blocks.counts[0]
    assign(blocks, k, KEPT)


@step
def _take_other_branch(blocks: Blocks, stack: Stack, depth: int) -> None:
    undo(blocks, stack.marks[depth])
    assign(blocks, stack.blocks[depth], DROPPED)


@step
def _lowest_free(o: Oracle, rank: Pointer) -> int:
    best, fallback = splat(-np.inf), -1
    for i in range(0, o.block_stride, LANES):
        best = choose(zero_bytes(o.status, i), larger(splat(0.0) - load(rank, i), best), best)
    lowest = splat(-largest(best))
    for i in range(0, o.block_stride, LANES):
        free = zero_bytes(o.status, i)
        mask = equal(load(rank, i), lowest) & free
        if mask:
            return i + first_bit(mask)
        fallback = i + first_bit(free) if free else fallback
    return fallback


@step
def _drop_by_one_step(o: Oracle, out: Writer, terms: Terms, blocks: Blocks, state: Pointer, after: Pointer) -> None:
    """Drop each free block that would complete a core after one more step of the oracle."""
    lengths, goal, based = shift(o.scratch, 2 * o.scratch_stride), terms.radius * o.middle * (1 - 1e-6), 0
    if o.order == EUCLIDEAN:
        nearest.look_ahead(o, state, after, lengths)
        based = 1 + nearest.support(o, state, terms)
        goal -= np.inf if out.careful else draft_narrow(out, terms, based - 1, BASE)
    else:
        simplex.look_ahead(o, state, after, lengths)
    for i in range(0, o.block_stride, LANES):
        closing = above(splat(goal), load(after, i)) & zero_bytes(o.status, i)
        while closing and drops_left(blocks) >= 0:
            k, closing = i + first_bit(closing), closing & (closing - 1)
            if o.status[k] != FREE or not 1e-30 < lengths[k] < 1e30 or out.tally[LENGTH] > out.limit:
                continue
            if o.order == EUCLIDEAN:
                out.tally[LENGTH], based = out.tally[LENGTH] + based, 0
                write(out, STEP, k)
                write_single(out.words, out.tally[LENGTH], lengths[k])
                out.tally[LENGTH] += 1
            elif not write_core(out, terms, simplex.support(o, state, terms, k, lengths[k]), after[k] + 1e-8, o.middle):
                continue
            assign(blocks, k, DROPPED)
            o.work[0] += 20


@step
def _close_on_kept(o: Oracle, out: Writer, terms: Terms, state: Pointer, admit: bool) -> bool:
    value = oracle.improve(o, state, _goal(o, terms), admit)
    if value <= terms.radius * o.middle and write_core(out, terms, oracle.support(o, state, terms), value, o.middle):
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
def _keep_until_core(o: Oracle, out: Writer, terms: Terms, blocks: Blocks, stack: Stack) -> None:
    level, fresh, started_at = 0, True, stack.levels  # Levels from `started_at` on have an oracle state.
    while level >= 0:
        state, rank = shift(stack.states, level * o.state_size), shift(stack.ranks, level * o.block_stride)
        closed = False
        if fresh and not impossible(blocks):
            if level < started_at and _can_start(o):
                oracle.start(o, state, oracle.squared_lengths(o), False)
                started_at = level
            if level < started_at:
                for k in range(o.K):
                    rank[k] = oracle.squared_lengths(o)[k] + (o.mass[k] < 1) * 1e6
            elif _close_on_kept(o, out, terms, state, False):
                closed = True
            else:
                _drop_by_one_step(o, out, terms, blocks, state, rank)
        fresh = False
        if closed:
            pass
        elif impossible(blocks):
            write(out, CLOSE, 0)
        elif exhausted(out, o.work[0], stack.most_suspects) or level + 1 == stack.levels:
            write(out, DEFER, 0)
        elif drops_left(blocks) == 0 or blocks.counts[KEPT] >= o.K - o.trim:
            everything = drops_left(blocks) == 0
            if level < started_at:
                oracle.start(o, state, oracle.squared_lengths(o), everything)
            for k in range(o.K if everything else 0):
                if o.status[k] == FREE and level >= started_at:
                    state[o.gates_at + k] = OPEN
            if not _close_on_kept(o, out, terms, state, everything and level < started_at):
                _report(o, out, stack, state)
        else:
            _split(out, blocks, stack, level, _lowest_free(o, rank))
            if level >= started_at:
                oracle.clone(o, shift(state, o.state_size), state)
                for position in range(stack.marks[level], blocks.counts[0]):
                    state[o.state_size + o.gates_at + blocks.trail[position]] = OPEN
            out.tally[NODES] += 1
            level, fresh = level + 1, True
            continue
        out.tally[NODES] += 1
        started_at = stack.levels if started_at >= level else started_at
        level -= 1
        if level >= 0:
            _take_other_branch(blocks, stack, level)


@step
def _avoid(o: Oracle, terms: Terms, state: Pointer, k: int, admit: bool) -> float:
    """The value once a free block is out of the core."""
    o.status[k] = DROPPED
    value = oracle.improve(o, state, _goal(o, terms), admit) if oracle.follow_status(o, state) else np.nan
    o.status[k] = FREE
    return value


@step
def _count_free(o: Oracle, terms: Terms, count: int, found: Pointer) -> int:
    """List the core's free blocks, lightest first."""
    free = 0
    for i in range(count):
        if terms.indices[i] < o.K and o.status[terms.indices[i]] == FREE:
            key, at = terms.weights[i] * terms.mass[terms.indices[i]], free
            while at and found[2 * at - 1] > key:
                found[2 * at], found[2 * at + 1] = found[2 * at - 2], found[2 * at - 1]
                at -= 1
            found[2 * at], found[2 * at + 1], free = terms.indices[i], key, free + 1
    o.work[0] += 4 * count
    return free


@step
def _prune(o: Oracle, terms: Terms, state: Pointer, found: Pointer, value: float) -> float:
    """Try to do without each free block of the core, since each one is a branch."""
    trial, free = shift(state, o.state_size), _count_free(o, terms, oracle.support(o, state, terms), found)
    for i in range(free):
        oracle.clone(o, trial, state)
        reached = _avoid(o, terms, trial, int(found[2 * i]), False)
        if reached <= _goal(o, terms):
            left = _count_free(o, terms, oracle.support(o, trial, terms), shift(found, 2 * o.block_stride))
            if left < free:
                oracle.clone(o, state, trial)
                value, free = reached, left
    return value


@step
def _branch_on_core(o: Oracle, out: Writer, terms: Terms, blocks: Blocks, stack: Stack, level: int, depth: int) -> int:
    """Work on a case until its last kept branch is closed or deferred. Returns the new number of open splits."""
    state, found, avoided = shift(stack.states, level * o.state_size), stack.ranks, -1
    while not impossible(blocks):
        if exhausted(out, o.work[0], stack.most_suspects) or level + 2 >= stack.levels:
            write(out, DEFER, 0)
            return depth
        out.tally[NODES] += 1
        value = _avoid(o, terms, state, avoided, True) if avoided >= 0 else np.nan
        if value != value:
            oracle.resume(o, state, True)
            value = oracle.improve(o, state, _goal(o, terms), True)
        if drops_left(blocks) >= _PRUNE_FROM and value <= _goal(o, terms):
            value = _prune(o, terms, state, found, value)
        count = oracle.support(o, state, terms)
        free, mark, length = _count_free(o, terms, count, found), blocks.counts[0], out.tally[LENGTH]
        if not write_core(out, terms, count, value, o.middle):
            if drops_left(blocks) == 0:
                _report(o, out, stack, state)
                return depth
            k = avoided if avoided >= 0 else _lowest_free(o, oracle.squared_lengths(o))
        elif free > 1 and drops_left(blocks) > 1:
            out.tally[LENGTH] = length  # The core closes the branch that keeps them all, so it goes last.
            for i in range(free):
                if o.status[int(found[2 * i])] == FREE:
                    stack.owners[depth] = level
                    _split(out, blocks, stack, depth, int(found[2 * i]))
                    depth += 1
            if write_core(out, terms, count, value, o.middle):
                break
            avoided = -1
            continue
        elif apply_core(blocks, terms.indices, count, stack.seen, out.tally[LENGTH]):
            break
        elif avoided < 0 or blocks.counts[0] > mark:
            avoided = int(found[0]) if free > 1 else -1
            continue
        else:
            k = avoided
        stack.owners[depth] = level
        _split(out, blocks, stack, depth, k)
        depth, avoided = depth + 1, -1
    write(out, CLOSE, 0)
    return depth


@step
def _hit_cores(o: Oracle, out: Writer, terms: Terms, blocks: Blocks, stack: Stack, keys: Pointer) -> None:
    if not impossible(blocks):
        oracle.start(o, stack.states, keys, True)
    depth = _branch_on_core(o, out, terms, blocks, stack, 0, 0)
    while depth:
        depth -= 1
        _take_other_branch(blocks, stack, depth)
        level = stack.owners[depth]
        parent = shift(stack.states, level * o.state_size)
        oracle.clone(o, shift(parent, o.state_size), parent)
        depth = _branch_on_core(o, out, terms, blocks, stack, level + 1, depth)


@step
def _heights_between(o: Oracle, heights: Pointer) -> None:
    """Along the direction from the dropped blocks to the kept ones, where the lowest kept blocks make a good start."""
    direction = o.scratch
    for j in range(o.width):
        direction[j] = 0.0
        for k in range(o.K):
            if o.status[k] == DROPPED:
                direction[j] -= o.rows[k * o.row_stride + j] / np.sqrt(oracle.squared_lengths(o)[k] + 1e-300)
    combine(heights, direction, o.width, o.columns, o.block_stride)


@kernel
def search_subsets(
    cases: np.ndarray,
    arrays: Arrays,
    table: Table,
    twins: np.ndarray,
    settings: tuple[int, float, int, bool],
    rooms: tuple,
    states: np.ndarray,
    ranks: np.ndarray,
    splits: np.ndarray,
    suspects: tuple[np.ndarray, np.ndarray, np.ndarray],
    words: np.ndarray,
    tally: np.ndarray,
) -> float:
    """Write a chunk that proves or defers each case. Returns the work done."""
    terms, blocks = open_terms(table, rooms[0]), open_blocks(twins, arrays.trim, rooms[1])
    o, out = open_oracle(arrays, blocks.status, rooms[2]), Writer(pointer(words), pointer(tally), *settings)
    stack = Stack(
        pointer(states),
        pointer(ranks),
        len(states),
        pointer(splits[0]),
        pointer(splits[1]),
        pointer(splits[2]),
        pointer(splits[3]),
        len(suspects[0]),
        pointer(suspects[0]),
        pointer(suspects[1]),
        pointer(suspects[2]),
    )
    for case in cases:
        if exhausted(out, o.work[0], stack.most_suspects):
            write(out, DEFER, 0)
            continue
        begin_case(blocks, case)
        if o.middle <= 2:
            _keep_until_core(o, out, terms, blocks, stack)
        else:
            _heights_between(o, stack.ranks)
            _hit_cores(o, out, terms, blocks, stack, stack.ranks)
    return o.work[0]
