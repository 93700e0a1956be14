"""The subset search for many middle blocks. It finds a core first, and branches on which of its blocks is dropped."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.format.opcodes import CLOSE, DROPPED, FREE
from exactfl.certificate.rules.core import Terms
from exactfl.certificate.rules.marks import Blocks, apply_core, drops_left, impossible
from exactfl.numerics.compilation import step
from exactfl.numerics.simd import (
    Pointer,
    shift,
)
from exactfl.numerics.vectors import combine, copy
from exactfl.search.oracles import floats as oracle
from exactfl.search.scaled import WORK, Oracle
from exactfl.search.subsets.branching import Stack, defer, goal_of, lowest_free, report, split, take_other_branch
from exactfl.search.subsets.lattice import Lattice, follow_lattice
from exactfl.search.subsets.lemmas import follow_lemmas
from exactfl.search.subsets.separation import separable
from exactfl.search.writer import LENGTH, NODES, Writer, exhausted, write, write_core

_PRUNE_FROM = 4  # Drops left at which a core with fewer free blocks repays the search for it.


@step
def _avoid(o: Oracle, terms: Terms, state: Pointer, k: int, admit: bool) -> float:
    """The value once a free block is out of the core."""
    o.status[k] = DROPPED
    value = oracle.improve(o, state, goal_of(o, terms), admit) if oracle.follow_status(o, state) else np.nan
    o.status[k] = FREE
    return value


@step
def _count_free(o: Oracle, terms: Terms, count: int, found: Pointer) -> int:
    """List the core's free blocks, farthest first."""
    free = 0
    for i in range(count):
        if terms.indices[i] < o.K and o.status[terms.indices[i]] == FREE:
            key, at = -oracle.squared_lengths(o)[terms.indices[i]], free
            while at and found[2 * at - 1] > key:
                found[2 * at], found[2 * at + 1] = found[2 * at - 2], found[2 * at - 1]
                at -= 1
            found[2 * at], found[2 * at + 1], free = terms.indices[i], key, free + 1
    o.work[WORK] += 4 * count
    return free


@step
def _prune(o: Oracle, terms: Terms, state: Pointer, found: Pointer, value: float) -> float:
    """Try to do without each free block of the core, since each one is a branch."""
    trial, free = shift(state, o.state_size), _count_free(o, terms, oracle.support(o, state, terms), found)
    for i in range(free):
        oracle.clone(o, trial, state)
        reached = _avoid(o, terms, trial, int(found[2 * i]), False)
        if reached <= goal_of(o, terms):
            left = _count_free(o, terms, oracle.support(o, trial, terms), shift(found, 2 * o.block_stride))
            if left < free:
                oracle.clone(o, state, trial)
                value, free = reached, left
    return value


@step
def _sides(stack: Stack, depth: int) -> Pointer:
    return shift(stack.separations, depth * stack.separation.size)


@step
def _possible(o: Oracle, out: Writer, blocks: Blocks, stack: Stack, lattice: Lattice, depth: int, since: int) -> bool:
    """Write what the assignments from `since` on imply. False if the case is then closed."""
    if impossible(blocks) or not follow_lattice(lattice, blocks, out, since, o.work):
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
        value = oracle.improve(o, state, goal_of(o, terms), True) if oracle.follow_status(o, state) else np.nan
    if np.isnan(value) or (left == 0 and value > terms.radius * o.middle):  # A long-used state may have drifted.
        oracle.start(o, state, oracle.squared_lengths(o), True)
        value = oracle.improve(o, state, goal_of(o, terms), True)
    return _prune(o, terms, state, stack.ranks, value) if left >= _PRUNE_FROM and value <= goal_of(o, terms) else value


@step
def _branch_on_core(
    o: Oracle, out: Writer, terms: Terms, blocks: Blocks, stack: Stack, lattice: Lattice, level: int, depth: int
) -> int:
    """Work on a case until its last kept branch is closed or deferred. Returns the new number of open splits."""
    state, found, avoided = shift(stack.states, level * o.state_size), stack.ranks, -1
    inherits, alive = level > 0, _possible(o, out, blocks, stack, lattice, depth, stack.marks[depth] if level else -1)
    while alive:
        if exhausted(out, o.work[WORK], stack.most_suspects) or level + 2 >= stack.levels:
            defer(o, out, stack, -1)
            return depth
        if inherits:
            oracle.clone(o, state, shift(state, -o.state_size))
        out.tally[NODES] += 1
        value, inherits = _find_core(o, terms, stack, state, avoided, drops_left(blocks)), False
        count = oracle.support(o, state, terms)
        free, mark, length = _count_free(o, terms, count, found), blocks.counts[0], out.tally[LENGTH]
        if not write_core(out, terms, count, value, o.middle):
            if drops_left(blocks) == 0:
                report(o, out, stack, state)
                return depth
            k = avoided if avoided >= 0 and o.status[avoided] == FREE else lowest_free(o, oracle.squared_lengths(o))
            depth, avoided = _keep_first(out, blocks, stack, level, depth, k), -1
        elif free > 1 and drops_left(blocks) > 1:
            out.tally[LENGTH], left = length, drops_left(blocks)  # It closes the branch that keeps them all.
            for i in range(free):
                if alive and drops_left(blocks) == left and o.status[int(found[2 * i])] == FREE:
                    depth = _keep_first(out, blocks, stack, level, depth, int(found[2 * i]))
                    alive = _possible(o, out, blocks, stack, lattice, depth, stack.marks[depth - 1])
            if not alive or (drops_left(blocks) == left and write_core(out, terms, count, value, o.middle)):
                break
        elif apply_core(blocks, terms.indices, count, stack.seen, out.tally[LENGTH]):
            break
        elif avoided < 0 or blocks.counts[0] > mark or o.status[avoided] != FREE:
            avoided = int(found[0]) if free > 1 else -1  # With one drop left, each core keeps all blocks outside it.
        else:
            depth, avoided = _keep_first(out, blocks, stack, level, depth, avoided), -1
        alive = _possible(o, out, blocks, stack, lattice, depth, mark)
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
                direction[j] -= o.rows[k * o.row_stride + j] / np.sqrt(oracle.squared_lengths(o)[k] + 1e-300)
    combine(heights, direction, o.width, o.columns, o.block_stride)


@step
def hit_cores(
    o: Oracle, out: Writer, terms: Terms, blocks: Blocks, stack: Stack, lattice: Lattice, first_sides: Pointer
) -> None:
    copy(stack.separations, first_sides, stack.separation.size)
    if not impossible(blocks):
        _heights_between(o, stack.ranks)
        oracle.start(o, stack.states, stack.ranks, True)
    depth = _branch_on_core(o, out, terms, blocks, stack, lattice, 0, 0)
    while depth:
        depth -= 1
        take_other_branch(blocks, stack, depth)
        depth = _branch_on_core(o, out, terms, blocks, stack, lattice, stack.owners[depth] + 1, depth)
