"""Coordinates for the cell search in which the data look round, and the anchors that go with them."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.format.opcodes import ANCHOR, OPCODE_BITS
from exactfl.certificate.geometry.base import EUCLIDEAN, MAX, SUM
from exactfl.certificate.geometry.view import View
from exactfl.certificate.tree.checker import Frame, TreeChecker, frame_coordinates
from exactfl.errors import InvalidCertificate
from exactfl.numerics.rationals import Rational, rational
from exactfl.numerics.simd import pad_rows
from exactfl.search.cells.kernel import Anchors, Policy
from exactfl.search.chart import Chart
from exactfl.search.scaled import Model

_INSIDE = 1 - 2.0**-44
_MOST_ANCHORS = 4096
_ROUND_ENOUGH = 4.0
_LARGEST_EXPONENT = 900


def choose_frame(view: View, model: Model, chart: Chart, radius: float, allowance: Rational, most: int) -> Frame | None:
    """A frame with at most `most` axes and a residual within the allowance, if there is one."""
    if np.linalg.matrix_rank(model.rows[: 4 * most + 8], rtol=1e-6) > most:
        return None
    points = model.to_native(model.rows) if chart.basis is None else model.to_native(model.rows) @ chart.basis
    lengths = np.linalg.norm(points, axis=1)
    typical = max(np.median(lengths), radius, 2.0**-40)
    _, spreads, axes = np.linalg.svd(points / np.maximum(lengths / (2 * typical), 1)[:, None], full_matrices=False)
    spreads /= np.sqrt(len(points))
    d, rank = len(view.mu), max(int((spreads > 1e-14 * spreads[0]).sum()), 1)
    reducible = rank < d and (model.order != SUM or rank == 1)  # A shadow of facets has no list of anchors.
    for count in ([rank] if reducible else []) + [d]:
        if count > min(most, len(axes)):
            continue
        scales, directions = spreads[:count] + max(radius, 2.0**-60), axes[:count]
        if count == points.shape[1] and scales[0] < _ROUND_ENOUGH * scales[-1]:
            scales, directions = np.full(count, scales.mean()), np.eye(count)
        exponent = model.unit + max(int(model.exponents.max()) - _LARGEST_EXPONENT, 0)
        rows = np.ldexp(scales[:, None] * directions @ chart.lift, exponent)
        projection = np.ldexp(chart.project @ directions.T / scales, -exponent)
        if not (np.isfinite(rows).all() and np.isfinite(projection).all()):
            continue
        try:
            coordinates, residual = frame_coordinates(view, rows, projection)
        except InvalidCertificate:
            continue
        usable = (np.abs(coordinates.high) + coordinates.error).max() < 2.0**990 and np.isfinite(residual)
        if usable and (stated := rational(1.01 * residual)) <= allowance:
            return Frame(rows, projection, stated)
    return None


def _hull_normals(points: np.ndarray) -> np.ndarray:
    """The vertices of {π : abs(<π, point>) ≤ 1}."""
    from scipy.spatial import ConvexHull

    scales = np.abs(points).max(axis=0)
    equations = ConvexHull(np.vstack([points, -points]) / scales, qhull_options="Qt Q12").equations
    normals = equations[:, :-1] / -equations[:, -1:]
    normals = normals[np.unique(normals.round(11), axis=0, return_index=True)[1]]
    return normals[:: -(-len(normals) // _MOST_ANCHORS)] / scales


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


def _mask(flags: np.ndarray) -> np.ndarray:
    return np.packbits(np.append(flags, np.zeros(-len(flags) % 32, bool)), bitorder="little").view(np.uint32)


def opposed_blocks(model: Model) -> np.ndarray:
    """Huge blocks that point almost opposite ways. They trade places in a slab too thin for cells to resolve."""
    huge, opposed = np.flatnonzero(model.exponents > 8), np.zeros(model.K, bool)
    if len(huge) > 1:
        units = model.rows[huge] / np.linalg.norm(model.rows[huge], axis=1, keepdims=True)
        opposed[huge] = (units @ units[:: len(huge) // 256 + 1].T).min(axis=1) < -1 + 1e-5
    return opposed


def policy_for(checker: TreeChecker, opposed: np.ndarray) -> Policy:
    K, axes = checker.view.K, checker.axes
    spread = float(np.median(np.abs(checker.coordinates[:axes, :K]).sum(axis=0)))
    doubt, width = (2 * axes, 2.0**-5) if checker.view.middle <= 2 else (axes, 2.0**-8)
    return Policy(doubt, width, spread, _mask((checker.twins[0] < 0) & ~opposed), _mask(checker.exponents > 0))
