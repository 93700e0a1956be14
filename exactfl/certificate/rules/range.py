"""The bound on <mu, v> over a level set of H."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.bounds import Late, Tick, never_stop
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.cuts import Directions, enclosed_cuts, enclosed_slopes, exact_slopes, heights_and_gauges
from exactfl.errors import InvalidCertificate
from exactfl.numerics.enclosure import Enclosure, inverse
from exactfl.numerics.rationals import ZERO, Rational, exactly


def range_bound(
    view: View, v: np.ndarray, level: Rational, directions: Directions, tick: Tick = never_stop
) -> Rational:
    """If Σ u_i = v, then H(mu) ≤ level implies <mu, v> ≤ Σ (level·γ(u_i) + TM(<Y_k, u_i>)).

    It is the sum of the cuts <mu, u_i> − TM(<Y_k, u_i>) ≤ γ(u_i)·H(mu), taken about the view's point.
    """
    summed, v = directions, exactly(v)
    if view.geometry.kind != "finite":  # The map is linear, and costly in rationals.
        summed = Directions(exactly(directions.coefficients).sum(axis=0)[None])
    if level < 0 or (exact_slopes(view.geometry, summed).sum(axis=0) != v).any():
        raise InvalidCertificate("a range needs a level of at least 0, and directions that sum to v")
    heights, gauges = heights_and_gauges(view, directions, tick)
    return exactly(view.mu).dot(v) + (gauges * level - heights).sum()


def box_bounds(
    view: View, v: np.ndarray, level: Rational, axes: Directions, onto: np.ndarray | None, late: Late
) -> tuple[Rational, Rational] | None:
    """`range_bound` for −v and for v, from the axes alone and without a rational solve. None if floats overflow.

    `axes` are a basis of a span that holds v, and then its negatives. `onto` projects that span faithfully, unless it
    is the whole space. H at the view's point must be at most the level, so that −TM(<z_k, u>) ≤ γ(u)·level, which
    stands in for the heights that are left out once `late`.
    """
    rank = len(axes.coefficients) // 2
    slopes, gauges = enclosed_slopes(view.geometry, axes.pick(slice(rank)))
    target, (exponent,) = Enclosure.of(v[None]).normalised()
    if onto is not None:
        slopes, target = slopes.times(Enclosure.of(onto)), target.times(Enclosure.of(onto))
    try:
        weights = target.times(inverse(slopes)).scaled(np.array([exponent]))
    except InvalidCertificate:
        return None
    if not np.isfinite([weights.error[0], gauges]).all():
        return None
    reaches = np.tile(exactly(gauges) * level, 2)
    costs = 2 * reaches
    if not late():
        heights = enclosed_cuts(view, axes, late).heights
        known = np.flatnonzero(np.isfinite(heights))
        costs[known] = reaches[known] - exactly(heights[known])
    # Each cost is at least 0, since the view's point is in the level set. So a weight may be overstated.
    centre, error = exactly(weights.high[0]), exactly(weights.error[0])
    along = np.maximum(np.concatenate([centre + error, error - centre]), ZERO)
    shift = exactly(view.mu).dot(exactly(v))
    return np.roll(along, rank).dot(costs) - shift, along.dot(costs) + shift
