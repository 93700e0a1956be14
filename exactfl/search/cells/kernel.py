"""Branch and bound over cells of directions. A small cell that will not close is handed to the subset search."""

# ruff: noqa: SIM109  numba would compile `in` to a loop over a tuple.
from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.certificate.format.opcodes import CHORD, CLOSE, CORNERS, DEFER, FIX, MAX_HALVINGS, PAIRS, REFER, SPLIT
from exactfl.certificate.rules.cell import (
    Intervals,
    closes_by_signs,
    enclose_cell,
    halve,
    intervals_workspace,
    mask_at,
    mask_words,
    open_intervals,
)
from exactfl.certificate.rules.corners import corner_bound, corners_workspace
from exactfl.certificate.rules.pairs import encode_pairs
from exactfl.certificate.rules.ranks import encode_marks
from exactfl.certificate.rules.secant import encode_raised, secant_bound
from exactfl.certificate.tree.checker import TreeChecker
from exactfl.numerics.compilation import kernel, step
from exactfl.numerics.simd import (
    LANES,
    Pointer,
    aligned,
    choose,
    larger,
    largest,
    load,
    padded,
    pointer,
    shift,
    splat,
    store,
)
from exactfl.numerics.vectors import count_above, find, ranked, trimmed_mean
from exactfl.runtime import tuning
from exactfl.search.cells.anchors import Anchors, choose_anchor, write_anchor
from exactfl.search.cells.handover import doubt, earlier_marks, mask_above, settle_marks
from exactfl.search.cells.pairing import find_pairs, pairs_workspace
from exactfl.search.writer import LENGTH, NODES, OPENED, SUSPECTS, Page, Writer, exhausted, write

_CAUTION = 2.0
_SMALLEST_CELL = 2.0**-44


class Policy(NamedTuple):
    """When to hand a cell over: at most `doubt` distinct blocks straddle the threshold, and it is at most `width`."""

    doubt: int
    width: float
    spread: float  # a typical coordinate
    distinct: np.ndarray  # a mask of the first copy of each block
    shrunk: np.ndarray  # a mask of the huge blocks
    growth: float  # more doubt is allowed in narrower cells, by this times the root of the halvings
    corners: bool  # Is the corner rule worth its cost?
    pairs: bool  # Is the pair rule worth its search?


@step
def _raise_highest(at: Intervals, shrunk: Pointer, mask: Pointer) -> float:
    """Mask the t highest blocks, and return the floor that the t lowest are under.

    A huge block counts by its upper end, since one that straddles the floor would ruin the secants.
    """
    keys = at.slopes
    for start in range(0, at.K, LANES):
        centre = load(at.centre, start)
        store(keys, start, choose(mask_at(shrunk, start), centre + load(at.reach, start), centre))
    level = ranked(keys, at.K, at.trim)
    mask_above(keys, at.K, level, at.trim - count_above(keys, level, at.K), mask)
    return ranked(keys, at.K, at.K - at.trim - 1)


@step
def _steepest_axis(axes: int, cell: Pointer, sums: Pointer, widest: int) -> int:
    """The axis along which the corners' sums fall most from their highest, with wider axes preferred."""
    corners, top = 1, splat(-np.inf)
    for axis in range(axes):
        corners <<= cell[axes + axis] > 0
    for i in range(0, corners, LANES):
        top = larger(load(sums, i), top)
    highest, bit, best, most = max(find(sums, largest(top), corners), 0), 1, widest, 0.0
    for axis in range(axes):
        width = cell[axes + axis]
        fall = width * (sums[highest] - sums[highest ^ bit]) if width else 0.0
        if fall > most and width * tuning.MOST_ASPECT > cell[axes + widest] and width > _SMALLEST_CELL:
            best, most = axis, fall
        bit <<= width > 0
    return best


@kernel
def _search_cells(
    nodes: np.ndarray,
    coordinates: np.ndarray,
    K: int,
    trim: int,
    anchors: Anchors,
    policy: Policy,
    workspaces: tuple,
    stack: np.ndarray,
    suspects: np.ndarray,
    words: np.ndarray,
    tally: np.ndarray,
    settings: tuple[int, float, int, bool],
) -> float:
    """Write a chunk that proves, hands over or defers each cell. Centres that look violated go to `suspects`."""
    at, out = (
        open_intervals(coordinates, K, trim, _CAUTION, workspaces[0]),
        Writer(pointer(words), pointer(tally), *settings),
    )
    written, ends, raised, axes = pointer(workspaces[1]), pointer(workspaces[2]), pointer(workspaces[3]), at.axes
    smooth, work = K - 2 * trim > 2, 0.0
    marks, pairing, paired = pointer(workspaces[4]), pointer(workspaces[5]), pointer(workspaces[6])
    sums = pointer(workspaces[7])
    for node in nodes:
        for i in range(2 * axes):
            stack[0, i] = node[i]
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
            reuse = tuning.ANCHOR_REUSE * policy.spread * width * (width if smooth else 1.0)
            number, loss = choose_anchor(at, anchors, cell, written, reuse)
            positive, level, verdict = enclose_cell(at, cell), 0.0, SPLIT
            if closes_by_signs(at, positive):
                verdict = CLOSE
            elif smooth:
                level = _raise_highest(at, pointer(policy.shrunk), raised)
                if not policy.corners:
                    verdict = CHORD if secant_bound(at, cell, level, raised) <= 0 else SPLIT
                elif corner_bound(at, cell, level, raised, sums) <= 0:
                    verdict = CORNERS
                else:
                    widest = _steepest_axis(axes, cell, sums, widest)
                work += policy.corners * (2.0**axes + 20 * axes)
            elif policy.pairs:
                found, effort = find_pairs(at, cell, positive - trim, pairing, paired)
                verdict, work = PAIRS if found else SPLIT, work + effort
            if verdict == SPLIT and width <= policy.width:
                if width <= _SMALLEST_CELL or doubt(
                    at, level, pointer(policy.distinct)
                ) <= policy.doubt + policy.growth * np.sqrt(np.log2(policy.width / width)):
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
                write_anchor(out, at, anchors, number, written)
            if verdict == FIX:
                latest = shift(marks, tally[OPENED] % tuning.REMEMBERED_MARKS * 2 * mask_words(K))
                settle_marks(at, ends, latest)
                earlier = earlier_marks(marks, tally[OPENED], K)
                if earlier < 0:
                    tally[LENGTH], tally[OPENED] = encode_marks(out.words, tally[LENGTH], latest, K), tally[OPENED] + 1
                else:
                    write(out, REFER, earlier)
                work += 100 + 4 * K
            elif verdict == CHORD or verdict == CORNERS:
                tally[LENGTH] = encode_raised(out.words, tally[LENGTH], verdict, level, raised, K)
            elif verdict == PAIRS:
                tally[LENGTH] = encode_pairs(out.words, tally[LENGTH], paired, positive - trim)
            else:
                write(out, CLOSE, 0)
    return work


def search_cells(
    checker: TreeChecker, anchors: Anchors, policy: Policy, nodes: np.ndarray, page: Page, budget: float, suspects: int
) -> tuple[float, np.ndarray]:
    """Fill a page. Returns the work done, and up to `suspects` centres that look violated."""
    K, axes, coordinates = checker.view.K, checker.axes, checker.coordinates
    scores, mask = aligned(2 * LANES + anchors.points.shape[1]), np.zeros(K // 32 + 1, np.uint32)
    marks = np.zeros((tuning.REMEMBERED_MARKS, 2 * mask_words(K)), np.uint32)
    workspaces = (
        intervals_workspace(coordinates),
        scores,
        aligned(padded(K)),
        mask,
        marks,
        *pairs_workspace(K, axes),
        corners_workspace(),
    )
    stack, centres = np.empty((axes * MAX_HALVINGS + 2, 2 * axes)), np.zeros((suspects, axes))
    problem = coordinates, K, checker.view.trim, anchors, policy
    work = _search_cells(nodes, *problem, workspaces, stack, centres, *page.cleared(budget))
    return work, centres[: page.tally[SUSPECTS]]
