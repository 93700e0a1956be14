"""Coordinates for the cell search in which the data look round, and when a cell is handed over."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.format.opcodes import MAX_CORNER_AXES
from exactfl.certificate.geometry.base import SUM
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.pairs import PAIR_BLOCKS
from exactfl.certificate.tree.checker import Frame, TreeChecker, frame_coordinates
from exactfl.errors import InvalidCertificate
from exactfl.numerics.rationals import Rational, rational
from exactfl.runtime import tuning
from exactfl.search.cells.kernel import Policy
from exactfl.search.reduction import Reduction
from exactfl.search.scaled import ScaledProblem

_LARGEST_EXPONENT = 900


def choose_frame(
    view: View, scaled: ScaledProblem, reduction: Reduction, radius: float, allowance: Rational, most: int
) -> Frame | None:
    """A frame with at most `most` axes and a residual within the allowance, if there is one."""
    if np.linalg.matrix_rank(scaled.rows[: 4 * most + 8], rtol=1e-6) > most:
        return None
    points = (
        scaled.to_normalised(scaled.rows)
        if reduction.basis is None
        else scaled.to_normalised(scaled.rows) @ reduction.basis
    )
    lengths = np.linalg.norm(points, axis=1)
    typical = max(np.median(lengths), radius, 2.0**-40)
    _, spreads, axes = np.linalg.svd(points / np.maximum(lengths / (2 * typical), 1)[:, None], full_matrices=False)
    spreads /= np.sqrt(len(points))
    d, rank = len(view.mu), max(int((spreads > 1e-14 * spreads[0]).sum()), 1)
    reducible = rank < d and (scaled.order != SUM or rank == 1)  # A shadow of facets has no list of anchors.
    for count in ([rank] if reducible else []) + [d]:
        if count > min(most, len(axes)):
            continue
        scales, directions = spreads[:count] + max(radius, 2.0**-60), axes[:count]
        if count == points.shape[1] and scales[0] < tuning.ROUND_ENOUGH * scales[-1]:
            scales, directions = np.full(count, scales.mean()), np.eye(count)
        exponent = scaled.unit + max(int(scaled.exponents.max()) - _LARGEST_EXPONENT, 0)
        rows = np.ldexp(scales[:, None] * directions @ reduction.lift, exponent)
        projection = np.ldexp(reduction.project @ directions.T / scales, -exponent)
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


def _mask(flags: np.ndarray) -> np.ndarray:
    return np.packbits(np.append(flags, np.zeros(-len(flags) % 32, bool)), bitorder="little").view(np.uint32)


def opposed_blocks(scaled: ScaledProblem) -> np.ndarray:
    """Huge blocks that point almost opposite ways. They trade places in a slab too thin for cells to resolve."""
    huge, opposed = np.flatnonzero(scaled.exponents > 8), np.zeros(scaled.K, bool)
    if len(huge) > 1:
        units = scaled.rows[huge] / np.linalg.norm(scaled.rows[huge], axis=1, keepdims=True)
        opposed[huge] = (units @ units[:: len(huge) // 256 + 1].T).min(axis=1) < -1 + 1e-5
    return opposed


def policy_for(checker: TreeChecker, opposed: np.ndarray) -> Policy:
    K, axes = checker.view.K, checker.axes
    spread = float(np.median(np.abs(checker.coordinates[:axes, :K]).sum(axis=0)))
    masks = _mask((checker.twins[0] < 0) & ~opposed), _mask(checker.exponents > 0)
    return Policy(
        int(tuning.HANDOVER_DOUBT * axes),
        tuning.HANDOVER_WIDTH,
        spread,
        *masks,
        tuning.DOUBT_GROWTH * axes,
        tuning.CORNERS_FROM_AXES <= axes <= MAX_CORNER_AXES + 1,
        axes >= tuning.PAIRS_FROM_AXES and K <= PAIR_BLOCKS,
    )
