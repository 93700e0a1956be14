"""The dual points that bound the gauge over a cell: which there are, and which one a cell takes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.certificate.format.encodings import encode_wide_term
from exactfl.certificate.format.opcodes import ANCHOR, OPCODE_BITS
from exactfl.certificate.geometry.base import EUCLIDEAN, MAX
from exactfl.certificate.rules.cell import Intervals
from exactfl.certificate.tree.checker import TreeChecker
from exactfl.numerics.compilation import step
from exactfl.numerics.simd import (
    LANES,
    Pointer,
    larger,
    largest,
    load,
    pad_rows,
    pointer,
    shift,
    splat,
)
from exactfl.numerics.vectors import combine, find
from exactfl.runtime import tuning
from exactfl.search.writer import LENGTH, Writer, write

_INSIDE = 1 - 2.0**-44


class Anchors(NamedTuple):
    """Points of norm at most the radius, in the frame. A polytope has a list, and an ellipsoid a formula."""

    points: np.ndarray  # (axes, padded(count)), or no columns for an ellipsoid
    offsets: np.ndarray  # where each point's instruction starts in `words`
    words: np.ndarray
    shape: np.ndarray  # the best anchor for u is size·shape·u / sqrt(u·shape·u)
    size: float
    first_term: int


@step
def choose_anchor(at: Intervals, anchors: Anchors, cell: Pointer, written: Pointer, reuse: float) -> tuple[int, float]:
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
def write_anchor(out: Writer, at: Intervals, anchors: Anchors, number: int, written: Pointer) -> None:
    position = out.tally[LENGTH]
    if anchors.points.shape[1]:
        for i in range(anchors.offsets[number], anchors.offsets[number + 1]):
            out.words[out.tally[LENGTH]] = anchors.words[i]
            out.tally[LENGTH] += 1
    else:
        count = 0
        for axis in range(at.axes):
            if at.anchor[axis]:
                index = anchors.first_term + 2 * axis + (at.anchor[axis] < 0)
                encode_wide_term(out.words, position + 1 + 3 * count, index, abs(at.anchor[axis]))
                count += 1
        write(out, ANCHOR, count)
        out.tally[LENGTH] += 3 * count
    for axis in range(at.axes):
        written[axis] = at.anchor[axis]


def _hull_normals(points: np.ndarray) -> np.ndarray:
    """The vertices of {π : abs(<π, point>) ≤ 1}."""
    from scipy.spatial import ConvexHull

    scales = np.abs(points).max(axis=0)
    equations = ConvexHull(np.vstack([points, -points]) / scales, qhull_options="Qt Q12").equations
    normals = equations[:, :-1] / -equations[:, -1:]
    normals = normals[np.unique(normals.round(11), axis=0, return_index=True)[1]]
    return normals[:: -(-len(normals) // tuning.MOST_ANCHORS)] / scales


def _listed_anchors(checker: TreeChecker, rows: np.ndarray) -> Anchors:
    table, K, axes = checker.table, checker.view.K, len(rows)
    facets = np.zeros(0, np.int64)
    if axes == 1:
        points = np.array([[1.0], [-1.0]]) / np.abs(rows).max()
    elif table.order == MAX:
        points = _hull_normals(rows.T)
    else:
        facets = np.arange(K, checker.core_terms)
        points = np.linalg.solve(rows.T, -table.rows[facets, :axes].T).T
    sums = points @ rows + (table.rows[facets, :axes] if len(facets) else 0.0)
    errors = np.abs(points) @ (table.cost + 2.0**-48 * table.size)[checker.core_terms :: 2]
    costs = np.linalg.norm(sums, np.inf if table.order == MAX else 1, axis=1) + errors
    factors = (
        table.radius * _INSIDE / (costs + (table.cost[facets] + 2.0**-48 * table.size[facets] if len(facets) else 0))
    )
    points *= factors[:, None]
    indices, weights = checker.core_terms + 2 * np.arange(axes) + (points < 0), np.abs(points)
    if len(facets):
        indices, weights = np.column_stack([indices, facets]), np.column_stack([weights, factors])
    used = weights > 0
    terms = np.column_stack([indices[used].astype(np.uint32), weights[used].view(np.uint32).reshape(-1, 2)])
    counts = used.sum(axis=1)
    words = np.insert(terms.ravel(), 3 * (np.cumsum(counts) - counts), ANCHOR | counts << OPCODE_BITS)
    listed = pad_rows(points.T)
    listed[:, len(points) :] = points[:1].T
    return Anchors(listed, np.append(0, np.cumsum(1 + 3 * counts)), words, np.zeros((0, 0)), 0.0, 0)


def anchors_for(checker: TreeChecker) -> Anchors:
    table, first = checker.table, checker.core_terms
    rows = np.ascontiguousarray(table.rows[first::2, : checker.view.geometry.width])
    if table.order != EUCLIDEAN:
        return _listed_anchors(checker, rows)
    lengths = table.size[first::2]
    shrunk = rows / lengths[:, None]
    shape = np.linalg.inv(shrunk @ shrunk.T) / np.outer(lengths, lengths) * lengths.min() ** 2
    size = table.radius * _INSIDE * (1 - 4 * (table.cost[first::2] / lengths).sum()) / lengths.min()
    return Anchors(np.zeros((len(rows), 0)), np.zeros(1, np.int64), np.zeros(0, np.uint32), shape, float(size), first)
