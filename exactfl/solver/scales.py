"""The sizes that everything else is measured against. They come from medians, so outliers do not move them."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.geometry.view import View
from exactfl.numerics.rationals import ZERO, Rational, exponent_of, floats, power_of_two, rational
from exactfl.search.local.iterated import iterated_search
from exactfl.search.scaled import NUMPY_ORDERS, ScaledProblem

_NOISE, _NEAR_ZERO = power_of_two(-48), power_of_two(-30)
_ZERO, _UNITS_APART = power_of_two(-46), 256
_SURELY_POSITIVE, _GUESS_WORK = 2.0**-40, 3e5


def coordinate_median(block_means: np.ndarray) -> np.ndarray:
    ordered, K = np.sort(block_means, axis=0), len(block_means)
    return (ordered[(K - 1) // 2] + ordered[K // 2]) / 2


def ranked_norm(view: View, rank: int) -> Rational:
    """About the norm that `rank` blocks exceed, even where it overflows a float."""
    if view.is_wide:
        _, sizes, exponents = view.norms
    else:
        rows, exponents = view.normalised
        sizes = np.linalg.norm(rows.high, NUMPY_ORDERS[view.geometry.order], axis=1)
    k = np.argpartition(-(exponents + np.log2(sizes)), rank)[rank]
    return rational(float(sizes[k])) * power_of_two(exponents[k]) if np.isfinite(sizes[k]) else ZERO


def spread(view: View) -> Rational:
    """The median distance of the block means from the point."""
    return ranked_norm(view, view.K // 2)


def noise(view: View, value: Rational) -> Rational:
    """What float arithmetic cannot tell from a value of H. A value near 0 is all that is left of a long sum."""
    size = max(spread(view), value)
    return _NOISE * size * (1 + view.middle // 4 if value < _NEAR_ZERO * size else 1)


def zero(view: View, value: Rational) -> Rational:
    """The size below which H counts as 0, if this value may be below it. Otherwise 0.

    It is the noise of the block means, but no column's noise may hide a column in far smaller units.
    """
    factor = _ZERO * (1 + view.middle // 4)
    if not view.geometry.convex or value > factor * (largest := ranked_norm(view, 0)):
        return ZERO
    deviations = np.sort(np.abs(view.block_means - coordinate_median(view.block_means)), axis=0)
    typical = deviations[np.clip((deviations == 0).sum(axis=0), view.K // 2, view.K - 1), np.arange(len(view.mu))]
    sizes, norms = np.minimum(typical, 1e308), np.minimum(view.geometry.column_norms, 1e308)
    j = np.argmin(np.where((sizes > 0) & (norms > 0), np.log(sizes) + np.log(norms), np.inf))
    finest = rational(float(sizes[j])) * rational(float(norms[j]))
    return factor * min(max(spread(view), finest), _UNITS_APART * finest, largest)


def rounding(view: View) -> Rational:
    """At least the S-norm of one unit in the last place of each coordinate of the point."""
    mu = np.abs(floats(view.mu))
    return rational(min(view.geometry.box_norm(np.where(mu > 0, np.spacing(mu), 0.0)), 1e308))


def first_guess(view: View) -> Rational:
    """A rough lower estimate of H, where more blocks are huge than the trim removes. Otherwise 0."""
    trimmed = ranked_norm(view, view.trim)
    if trimmed <= 16 * spread(view):
        return ZERO
    scaled = ScaledProblem(view, exponent_of(trimmed) + 1)
    found = iterated_search(scaled.arrays, np.zeros((0, scaled.width)), _SURELY_POSITIVE, 1, _GUESS_WORK)
    return scaled.value_of(min(float(found.values.max(initial=0.0)), 16.0))


def choose_unit(view: View, value: Rational) -> int:
    """The exponent of the unit in which the blocks that matter, and the oracle's value, are near 1."""
    size = max(spread(view), view.middle * value) or ranked_norm(view, view.trim) or ranked_norm(view, 0)
    return exponent_of(size) + 1 if size else 0
