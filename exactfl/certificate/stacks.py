"""Bounds on H at many points at once, in enclosed floats. Each is one that the checker confirms point by point."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.bounds import coarse_norms, projection_bounds
from exactfl.certificate.geometry.base import Geometry, batches
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.cuts import EnclosedCuts
from exactfl.numerics.enclosure import Enclosure
from exactfl.numerics.rationals import enclose

_MOST_MEMBER_PRODUCTS = 1 << 26
# Covers the roundings of a sum and a quotient, with enough to spare for the checker to confirm it in floats.
_SHAVE = 1 - 2.0**-46
_SMALLEST = 2.0**-1000  # Below this a rounding error is no longer relative.


def distances_up(geometry: Geometry, points: np.ndarray, source: np.ndarray) -> np.ndarray:
    """At least each point's `distance_bound` to the source. It is infinite where floats overflow."""
    products = (len(points) + 8) * geometry.description.matrix.size  # Laying V out costs as much as a few points.
    if geometry.kind == "finite" and products > _MOST_MEMBER_PRODUCTS and source.dtype != object:
        return coarse_norms(geometry, points, source)
    low, high = View(geometry, points, 0, source).norms.in_unit()
    return 2 * high - low if geometry.needs_systems else high  # With the room that `distance_bound` leaves.


def highest_cuts(view: View, cuts: EnclosedCuts, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each point, a lower bound on H there, and the number of the direction that proves it.

    A trimmed mean follows a shift, so TM(<point − Y_k, u>) = TM(<z_k, u>) + <point − (the view's point), u>.
    """
    slopes, heights, gauges = cuts
    shifts = Enclosure.of(points).plus(enclose(view.mu), -1.0)
    numbers = []
    for part in batches(len(points), len(gauges)):
        guesses = (heights + shifts.high[part] @ slopes.high.T) / gauges
        numbers.append(np.where(np.isfinite(guesses), guesses, -np.inf).argmax(axis=1))
    best, values = np.concatenate(numbers), np.zeros(len(points))
    for number in np.unique(best):
        rows = np.flatnonzero(best == number)
        rises = projection_bounds(slopes.pick(np.array([number])), np.zeros(1, np.int64), shifts.pick(rows), 0)[0]
        values[rows] = (heights[number] + rises) / gauges[number] * _SHAVE
    return np.where(np.isfinite(values) & (values > _SMALLEST), values, 0.0), best
