"""The complete search over cells of directions. A small cell that will not close is handed to the subset search."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.certificate.format.opcodes import ANCHOR, CHORD, CLOSE, DEFER, FIX, MAX_HALVINGS, SPLIT
from exactfl.certificate.rules.cell import (
    Intervals,
    chord_bound,
    closes_by_signs,
    enclose_cell,
    halve,
    mask_at,
    open_intervals,
    room_for_intervals,
)
from exactfl.certificate.tree.checker import TreeChecker
from exactfl.numerics.compilation import kernel, step
from exactfl.numerics.simd import (
    LANES,
    Pointer,
    above,
    aligned,
    choose,
    count_bits,
    equal,
    larger,
    largest,
    live,
    load,
    magnitude,
    padded,
    pointer,
    shift,
    splat,
    store,
    write_double,
)
from exactfl.numerics.vectors import combine, count_above, find, ranked, trimmed_mean
from exactfl.search.writer import LENGTH, NODES, OPENED, SUSPECTS, Page, Writer, exhausted, write

_CAUTION = 2.0
_SMALLEST_CELL = 2.0**-44
_ANCHOR_REUSE = 0.02  # The share of a cell's own uncertainty that an old anchor may add.


class Anchors(NamedTuple):
    """Points of norm at most the radius, in the frame. A polytope has a list, and an ellipsoid a formula."""

    points: np.ndarray  # (axes, padded(count)), or no columns for an ellipsoid
    offsets: np.ndarray  # where each point's instruction starts in `words`
    words: np.ndarray
    shape: np.ndarray  # the best anchor for u is size·shape·u / sqrt(u·shape·u)
    size: float
    first_term: int


class Policy(NamedTuple):
    """When to hand a cell over: at most `doubt` distinct blocks straddle the threshold, and it is at most `width`."""

    doubt: int
    width: float
    spread: float  # a typical coordinate
    distinct: np.ndarray  # a mask of the first copy of each block
    shrunk: np.ndarray  # a mask of the huge blocks


@step
def _choose_anchor(at: Intervals, anchors: Anchors, cell: Pointer, written: Pointer, reuse: float) -> tuple[int, float]:
    """Set the anchor for a cell. Returns its number (-1 if it is the one last written) and its loss at the centre."""
    best, number, count = 0.0, 0, anchors.points.shape[1]
    if count:
        scores, top = shift(written, 2 * LANES), splat(-np.inf)
        combine(scores, cell, at.axes, pointer(anchors.points), count)
        for i in range(0, count, LANES):
            top = larger(load(scores, i), top)
        best = largest(top)
        number = max(find(scores, best, count), 0)
        for axis in range(at.axes):
            at.anchor[axis] = anchors.points[axis, number]
    else:
        for axis in range(at.axes):
            at.anchor[axis] = 0.0
            for other in range(at.axes):
                at.anchor[axis] += anchors.shape[axis, other] * cell[other]
            best += at.anchor[axis] * cell[axis]
        factor = anchors.size / np.sqrt(best)
        best *= factor
        for axis in range(at.axes):
            at.anchor[axis] *= factor
    loss = best
    for axis in range(at.axes):
        loss -= written[axis] * cell[axis]
    if loss > (1e-15 * best if count else reuse):
        return number, 0.0
    for axis in range(at.axes):
        at.anchor[axis] = written[axis]
    return -1, loss


@step
def _write_anchor(out: Writer, at: Intervals, anchors: Anchors, number: int, written: Pointer) -> None:
    position = out.tally[LENGTH]
    if anchors.points.shape[1]:
        for i in range(anchors.offsets[number], anchors.offsets[number + 1]):
            out.words[out.tally[LENGTH]] = anchors.words[i]
            out.tally[LENGTH] += 1
    else:
        count = 0
        for axis in range(at.axes):
            if at.anchor[axis]:
                out.words[position + 1 + 3 * count] = anchors.first_term + 2 * axis + (at.anchor[axis] < 0)
                write_double(out.words, position + 2 + 3 * count, abs(at.anchor[axis]))
                count += 1
        write(out, ANCHOR, count)
        out.tally[LENGTH] += 3 * count
    for axis in range(at.axes):
        written[axis] = at.anchor[axis]


@step
def _mask_above(values: Pointer, K: int, level: float, ties: int, mask: Pointer) -> None:
    """The blocks above a level, and the first `ties` that are at it."""
    for start in range(0, K, LANES):
        entries = load(values, start)
        bits, tied = above(entries, splat(level)) & live(K, start), equal(entries, splat(level)) & live(K, start)
        while tied and ties:
            bits, tied, ties = bits | (tied & -tied), tied & (tied - 1), ties - 1
        mask[start >> 5] = bits << (start & 31) | (np.int64(mask[start >> 5]) if start & 31 else 0)


@step
def _raise_highest(at: Intervals, shrunk: Pointer, mask: Pointer) -> float:
    """Mask the t highest blocks, and return the floor that the t lowest are under.

    A huge block counts by its upper end, since one that straddles the floor would ruin the chords.
    """
    keys = at.slopes
    for start in range(0, at.K, LANES):
        centre = load(at.centre, start)
        store(keys, start, choose(mask_at(shrunk, start), centre + load(at.reach, start), centre))
    level = ranked(keys, at.K, at.trim)
    _mask_above(keys, at.K, level, at.trim - count_above(keys, level, at.K), mask)
    return ranked(keys, at.K, at.K - at.trim - 1)


@step
def _doubt(at: Intervals, level: float, distinct: Pointer) -> int:
    count = 0
    for start in range(0, at.K, LANES):
        straddles = above(load(at.reach, start), magnitude(load(at.centre, start) - splat(level)))
        count += count_bits(straddles & mask_at(distinct, start))
    return count


@step
def _write_fix(out: Writer, at: Intervals, ends: Pointer) -> None:
    mask_words, lows, highs = (at.K + 31) // 32, at.slopes, ends
    write(out, FIX, 0)
    for start in range(0, at.K, LANES):
        store(lows, start, load(at.centre, start) - load(at.reach, start))
        store(highs, start, splat(0.0) - (load(at.centre, start) + load(at.reach, start)))
    keep_above = -ranked(highs, at.K, at.trim - 1) if at.trim else -np.inf
    drop_below = ranked(lows, at.K, at.K - at.trim - 1)
    _mask_above(lows, at.K, keep_above, 0, shift(out.words, out.tally[LENGTH]))
    _mask_above(highs, at.K, -drop_below, 0, shift(out.words, out.tally[LENGTH] + mask_words))
    out.tally[LENGTH] += 2 * mask_words
    out.tally[OPENED] += 1


@kernel
def _search_cells(
    cases: np.ndarray,
    coordinates: np.ndarray,
    K: int,
    trim: int,
    anchors: Anchors,
    policy: Policy,
    rooms: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    stack: np.ndarray,
    suspects: np.ndarray,
    words: np.ndarray,
    tally: np.ndarray,
    settings: tuple[int, float, int, bool],
) -> float:
    """Write a chunk that proves, hands over or defers each cell. Centres that look violated go to `suspects`."""
    at, out = (
        open_intervals(coordinates, K, trim, _CAUTION, rooms[0]),
        Writer(pointer(words), pointer(tally), *settings),
    )
    written, ends, raised, axes = pointer(rooms[1]), pointer(rooms[2]), pointer(rooms[3]), at.axes
    smooth, mask_words, work = K - 2 * trim > 2, (K + 31) // 32, 0.0
    for case in cases:
        for i in range(2 * axes):
            stack[0, i] = case[i]
        depth, skip_to = 0, len(stack)
        while depth >= 0:
            cell, widest = shift(pointer(stack), depth * 2 * axes), 0
            depth -= 1
            if depth >= skip_to or exhausted(out, work, max(len(suspects), 1)):
                write(out, DEFER, 0)
                continue
            skip_to = len(stack)
            tally[NODES] += 1
            work += 30 + K * (axes + 1) / 20 + smooth * (100 + K * 1.5) + anchors.points.size / 16
            for axis in range(axes):
                widest = axis if cell[axes + axis] > cell[axes + widest] else widest
            width = cell[axes + widest]
            reuse = _ANCHOR_REUSE * policy.spread * width * (width if smooth else 1.0)
            number, loss = _choose_anchor(at, anchors, cell, written, reuse)
            positive, level, verdict = enclose_cell(at, cell), 0.0, SPLIT
            if closes_by_signs(at, positive):
                verdict = CLOSE
            elif smooth:
                level = _raise_highest(at, pointer(policy.shrunk), raised)
                verdict = CHORD if chord_bound(at, cell, level, raised) <= 0 else SPLIT
            if verdict == SPLIT and width <= policy.width:
                if width <= _SMALLEST_CELL or _doubt(at, level, pointer(policy.distinct)) <= policy.doubt:
                    verdict = FIX
                elif (
                    len(suspects) and count_above(at.centre, loss, K) > trim and trimmed_mean(at.centre, K, trim) > loss
                ):
                    for axis in range(axes):
                        suspects[tally[SUSPECTS], axis] = cell[axis]
                    tally[SUSPECTS] += 1
                    skip_to = depth // 2  # Look for the next one elsewhere.
            if verdict == SPLIT:
                write(out, SPLIT, widest)
                halve(axes, cell, widest, shift(cell, 2 * axes))
                depth += 2
                continue
            if number >= 0:
                _write_anchor(out, at, anchors, number, written)
            if verdict == FIX:
                _write_fix(out, at, ends)
                continue
            write(out, verdict, 0)
            if verdict == CHORD:
                write_double(out.words, tally[LENGTH], level)
                for i in range(mask_words):
                    words[tally[LENGTH] + 2 + i] = raised[i]
                tally[LENGTH] += 2 + mask_words
    return work


def search_cells(
    checker: TreeChecker, anchors: Anchors, policy: Policy, cases: np.ndarray, page: Page, budget: float, suspects: int
) -> tuple[float, np.ndarray]:
    """Fill a page. Returns the work done, and up to `suspects` centres that look violated."""
    K, axes, coordinates = checker.view.K, checker.axes, checker.coordinates
    scores, mask = aligned(2 * LANES + anchors.points.shape[1]), np.zeros(K // 32 + 1, np.uint32)
    rooms = room_for_intervals(coordinates), scores, aligned(padded(K)), mask
    stack, centres = np.empty((axes * MAX_HALVINGS + 2, 2 * axes)), np.zeros((suspects, axes))
    problem = coordinates, K, checker.view.trim, anchors, policy
    work = _search_cells(cases, *problem, rooms, stack, centres, *page.cleared(budget))
    return work, centres[: page.tally[SUSPECTS]]
