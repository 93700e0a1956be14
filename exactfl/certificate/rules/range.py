"""The bound on <mu, v> over a level set of H."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.format.constraints import Constraints
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.constraints import pressure, row_sum
from exactfl.certificate.rules.cuts import enclosed_cuts, heights_and_gauges
from exactfl.certificate.rules.heights import height_bounds
from exactfl.errors import InvalidCertificate
from exactfl.numerics.enclosure import Enclosure, inverse
from exactfl.numerics.rationals import ZERO, Budget, Rational, enclose, exactly
from exactfl.runtime.deadline import present


def range_bound(view: View, v: np.ndarray, level: Rational, directions: np.ndarray, weights: np.ndarray) -> Rational:
    """If Σ λ_i·u_i = v with λ ≥ 0, then H(mu) ≤ level implies <mu, v> ≤ Σ λ_i·(level·γ(u_i) + TM(<Y_k, u_i>)).

    It is a sum of the cuts <mu, u_i> − TM(<Y_k, u_i>) ≤ γ(u_i)·H(mu), taken about the view's point.
    """
    v = exactly(v)
    if level < 0 or (weights < ZERO).any() or (view.geometry.sum_exactly(directions, weights) != v).any():
        raise InvalidCertificate("a range needs a level and weights of at least 0, and directions that sum to v")
    heights, gauges = heights_and_gauges(view, directions)
    return exactly(view.mu).dot(v) + weights.dot(gauges * level - heights)


def constrained_range_bound(
    view: View,
    v: np.ndarray,
    level: Rational,
    cuts: tuple[np.ndarray, np.ndarray],
    constraints: Constraints,
    multipliers: np.ndarray,
) -> Rational:
    """At a feasible x, <x, v> = <x, v + Σ y_j·A_j> − <x, Σ y_j·A_j>, and `pressure` bounds the last term."""
    pull = row_sum(constraints, multipliers)
    least = pressure(constraints, multipliers, view.mu) + exactly(view.mu).dot(pull)
    return range_bound(view, exactly(v) + pull, level, *cuts) - least


def balanced_range_bound(
    view: View, v: np.ndarray, level: Rational, target: np.ndarray, directions: np.ndarray
) -> Rational | None:
    """`range_bound` for some directions and one more, which brings their sum to the `target` that states v.

    It is None if floats overflow.
    """
    geometry = view.geometry
    is_v = not geometry.has_matrix and np.array_equal(target, v)
    if level < 0 or not (is_v or (geometry.slopes_exactly(exactly(target)[None], Budget())[0] == exactly(v)).all()):
        raise InvalidCertificate("a range needs a level of at least 0, and directions that sum to v")
    rows = enclose(target)
    if len(directions):
        others = enclose(directions)
        last = rows.plus(Enclosure.of(np.ones((1, len(directions)))).times(others), -1.0)
        rows = Enclosure(*(np.concatenate(parts) for parts in zip(others, last, strict=True)))
    heights, gauges = height_bounds(view, geometry.slopes_of(rows))[0], geometry.gauges(rows)[1]
    if not np.isfinite([heights, gauges]).all():
        return None
    return exactly(view.mu).dot(exactly(v)) + (exactly(gauges) * level - exactly(heights)).sum()


def box_bounds(view: View, v: np.ndarray, level: Rational, onto: np.ndarray | None) -> tuple[Rational, Rational] | None:
    """`range_bound` for −v and for v, from the axes alone and without a rational solve. None if floats overflow.

    The span of S must hold v. `onto` projects that span faithfully, unless it is the whole space.
    H at the view's point must be at most the level, so that −TM(<z_k, u>) ≤ γ(u)·level, which
    stands in for the heights that the deadline leaves out.
    """
    axes, rank = view.geometry.axes(), view.geometry.rank
    slopes, gauges = view.geometry.enclosed_slopes(axes[:rank])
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
    if present().remaining > 0:
        heights = enclosed_cuts(view, axes, whole=False).heights
        known = np.flatnonzero(np.isfinite(heights))
        costs[known] = reaches[known] - exactly(heights[known])
    # Each cost is at least 0, since the view's point is in the level set. So a weight may be overstated.
    centre, error = exactly(weights.high[0]), exactly(weights.error[0])
    along = np.maximum(np.concatenate([centre + error, error - centre]), ZERO)
    shift = exactly(view.mu).dot(exactly(v))
    return np.roll(along, rank).dot(costs) - shift, along.dot(costs) + shift
