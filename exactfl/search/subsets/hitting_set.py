"""The subset search for many middle blocks. It finds a core first, and branches on which of its blocks is dropped."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.format.opcodes import CLOSE, DROPPED, FREE
from exactfl.certificate.rules.core import apply_core
from exactfl.certificate.rules.marks import Blocks, drops_left, impossible
from exactfl.certificate.rules.terms import Terms
from exactfl.numerics.compilation import step
from exactfl.numerics.simd import (
    Pointer,
    shift,
)
from exactfl.numerics.vectors import copy
from exactfl.runtime import tuning
from exactfl.search.oracles.base import WORK, Oracle, clone, squared_lengths, start
from exactfl.search.subsets.branching import Stack, defer, goal_of, lowest_free, report, split, take_other_branch
from exactfl.search.subsets.copies import follow_copies
from exactfl.search.subsets.lemmas import follow_lemmas
from exactfl.search.subsets.separation import separable, separating_heights
from exactfl.search.writer import LENGTH, NODES, Writer, exhausted, write, write_core


@step
def _avoid(o: Oracle, terms: Terms, state: Pointer, k: int, admit: bool) -> float:
    """The value once a free block is out of the core."""
    o.status[k] = DROPPED
    value = o.improve(state, goal_of(o, terms), admit) if o.follow_status(state) else np.nan
    o.status[k] = FREE
    return value


@step
def _count_free(o: Oracle, terms: Terms, count: int, found: Pointer) -> int:
    """List the core's free blocks, farthest first."""
    free = 0
    for i in range(count):
        if terms.indices[i] < o.K and o.status[terms.indices[i]] == FREE:
            key, at = -squared_lengths(o)[terms.indices[i]], free
            while at and found[2 * at - 1] > key:
                found[2 * at], found[2 * at + 1] = found[2 * at - 2], found[2 * at - 1]
                at -= 1
            found[2 * at], found[2 * at + 1], free = terms.indices[i], key, free + 1
    o.work[WORK] += 4 * count
    return free


@step
def _prune(o: Oracle, terms: Terms, state: Pointer, found: Pointer, value: float) -> float:
    """Try to do without each free block of the core, since each one is a branch."""
    trial, free = shift(state, o.state_size), _count_free(o, terms, o.support(state, terms), found)
    for i in range(free):
        clone(o, trial, state)
        reached = _avoid(o, terms, trial, int(found[2 * i]), False)
        if reached <= goal_of(o, terms):
            left = _count_free(o, terms, o.support(trial, terms), shift(found, 2 * o.block_stride))
            if left < free:
                clone(o, state, trial)
                value, free = reached, left
    return value


@step
def _sides(stack: Stack, depth: int) -> Pointer:
    return shift(stack.separations, depth * stack.separation.size)


@step
def _possible(o: Oracle, out: Writer, blocks: Blocks, stack: Stack, depth: int) -> bool:
    """Write what the marks imply. False if the node is then closed."""
    if impossible(blocks) or not follow_copies(blocks, out):
        return False
    if impossible(blocks) or not separable(stack.separation, _sides(stack, depth), blocks, out, o.scratch, o.work):
        return False
    return follow_lemmas(stack.lemmas, blocks, out, o.work) and not impossible(blocks)


@step
def _keep_first(out: Writer, blocks: Blocks, stack: Stack, level: int, depth: int, k: int) -> int:
    stack.owners[depth] = level
    split(out, blocks, stack, depth, k)
    copy(_sides(stack, depth + 1), _sides(stack, depth), stack.separation.size)
    return depth + 1


@step
def _find_core(o: Oracle, terms: Terms, stack: Stack, state: Pointer, avoided: int, left: int) -> float:
    if avoided >= 0 and o.status[avoided] == FREE:
        value = _avoid(o, terms, state, avoided, True)
    else:
        value = o.improve(state, goal_of(o, terms), True) if o.follow_status(state) else np.nan
    if np.isnan(value) or (left == 0 and value > terms.radius * o.middle):  # A long-used state may have drifted.
        start(o, state, squared_lengths(o), True)
        value = o.improve(state, goal_of(o, terms), True)
    return (
        _prune(o, terms, state, stack.ranks, value)
        if left >= tuning.PRUNE_FROM and value <= goal_of(o, terms)
        else value
    )


@step
def _branch_on_core(o: Oracle, out: Writer, terms: Terms, blocks: Blocks, stack: Stack, level: int, depth: int) -> int:
    """Work on a node until its last kept branch is closed or deferred. Returns the new number of open splits."""
    state, found, avoided = shift(stack.states, level * o.state_size), stack.ranks, -1
    inherits, alive = level > 0, _possible(o, out, blocks, stack, depth)
    if alive and not inherits:
        if not separating_heights(stack.separation, stack.separations, stack.first_separation, o.K, found):
            _heights_between(o, found)
        start(o, state, found, True)
    while alive:
        if exhausted(out, o.work[WORK], stack.most_suspects) or level + 2 >= stack.levels:
            defer(o, out, stack, -1)
            return depth
        if inherits:
            clone(o, state, shift(state, -o.state_size))
        out.tally[NODES] += 1
        value, inherits = _find_core(o, terms, stack, state, avoided, drops_left(blocks)), False
        count = o.support(state, terms)
        free, mark, length = _count_free(o, terms, count, found), blocks.counts[0], out.tally[LENGTH]
        if not write_core(out, terms, count, value, o.middle):
            if drops_left(blocks) == 0:
                report(o, out, stack, state)
                return depth
            k = avoided if avoided >= 0 and o.status[avoided] == FREE else lowest_free(o, squared_lengths(o))
            depth, avoided = _keep_first(out, blocks, stack, level, depth, k), -1
        elif free > 1 and drops_left(blocks) > 1:
            out.tally[LENGTH], left = length, drops_left(blocks)  # It closes the branch that keeps them all.
            for i in range(free):
                if alive and drops_left(blocks) == left and o.status[int(found[2 * i])] == FREE:
                    depth = _keep_first(out, blocks, stack, level, depth, int(found[2 * i]))
                    alive = _possible(o, out, blocks, stack, depth)
            if not alive or (drops_left(blocks) == left and write_core(out, terms, count, value, o.middle)):
                break
        elif apply_core(blocks, terms.indices, count, stack.seen, out.tally[LENGTH]):
            break
        elif avoided < 0 or blocks.counts[0] > mark or o.status[avoided] != FREE:
            avoided = int(found[0]) if free > 1 else -1  # With one drop left, each core keeps all blocks outside it.
        else:
            depth, avoided = _keep_first(out, blocks, stack, level, depth, avoided), -1
        alive = _possible(o, out, blocks, stack, depth)
    write(out, CLOSE, 0)
    return depth


@step
def _heights_between(o: Oracle, heights: Pointer) -> None:
    """Along the direction from the dropped blocks to the kept ones, where the lowest kept blocks make a good start."""
    direction = o.scratch
    for j in range(o.width):
        direction[j] = 0.0
        for k in range(o.K):
            if o.status[k] == DROPPED:
                direction[j] -= o.rows[k * o.row_stride + j] / np.sqrt(squared_lengths(o)[k] + 1e-300)
    o.project(direction, heights)


@step
def hit_cores(o: Oracle, out: Writer, terms: Terms, blocks: Blocks, stack: Stack) -> None:
    copy(stack.separations, stack.first_separation, stack.separation.size)
    depth = _branch_on_core(o, out, terms, blocks, stack, 0, 0)
    while depth:
        depth -= 1
        take_other_branch(blocks, stack, depth)
        depth = _branch_on_core(o, out, terms, blocks, stack, stack.owners[depth] + 1, depth)
