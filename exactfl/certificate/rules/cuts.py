"""The cuts that directions give. A direction is a row of coefficients, as its geometry states it.

For a direction u and any mu, γ(u)·H(mu) ≥ TM(<z_k, u>) + <mu − (the view's point), u>.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.certificate.geometry.base import batches
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.heights import direction_batches, exact_trimmed_means, height_bounds, projection_bounds
from exactfl.certificate.rules.members import exact_member_values, member_values
from exactfl.numerics.enclosure import Enclosure
from exactfl.numerics.rationals import ZERO, enclose, exactly, floats
from exactfl.runtime.deadline import present

_MOST_EXACT_WORK = 20_000  # Of K·d²: the rational products for one basis of directions.
_FINE = 2.0**-40  # Of the largest trimmed mean: no wider than the smallest tolerance.
# Covers the roundings of a sum and a quotient, with enough to spare for `by_directions` to confirm it in floats.
_SHAVE = 1 - 2.0**-46
_SMALLEST = 2.0**-1000  # Below this a rounding error is no longer relative.


class EnclosedCuts(NamedTuple):
    slopes: Enclosure
    heights: np.ndarray  # at most each TM(<z_k, u>)
    gauges: np.ndarray  # at least each γ(u)

    @property
    def are_finite(self) -> bool:
        return bool(np.isfinite(self.heights).all() and np.isfinite(self.gauges).all())


def enclosed_cuts(view: View, directions: np.ndarray, *, whole: bool = True) -> EnclosedCuts:
    """The cuts of one or more directions. Unless `whole`, those that the deadline leaves no time for are left out."""
    parts: list[tuple[np.ndarray, ...]] = []
    for part in direction_batches(view, len(directions)):
        if parts and not whole and present().remaining <= 0:
            break
        slopes, gauges = view.geometry.enclosed_slopes(directions[part])
        parts.append((*slopes, height_bounds(view, slopes)[0], gauges))
    high, low, radius, heights, gauges = map(np.concatenate, zip(*parts, strict=True))
    return EnclosedCuts(Enclosure(high, low, radius), heights, gauges)


def heights_and_gauges(view: View, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rationals at most each TM(<z_k, u>) and at least each γ(u). Only a large problem's come from floats."""
    geometry, is_large = view.geometry, view.K * max(view.geometry.coefficients, len(view.mu)) ** 2 > _MOST_EXACT_WORK
    if not geometry.convex:
        multiples, members = exactly(directions[:, 0]), floats(directions[:, 1]).astype(np.int64)
        return _member_values(view, members, multiples > ZERO, is_large) * multiples, np.abs(multiples)
    if is_large and (cuts := enclosed_cuts(view, directions)).are_finite:
        return exactly(cuts.heights), exactly(cuts.gauges)
    gauges = np.array([geometry.gauge_exactly(row) for row in exactly(directions)], dtype=object)
    return np.array(exact_trimmed_means(view, directions), dtype=object), gauges


def _member_values(view: View, members: np.ndarray, below: np.ndarray, is_large: bool) -> np.ndarray:
    """Rationals just below, or else just above, each member's trimmed mean. They are exact where floats are coarse."""
    values, coarse = np.full(len(members), ZERO), np.ones(len(members), bool)
    if is_large:
        lowest, highest = member_values(view, members)
        coarse = ~(highest - lowest <= _FINE * np.maximum(lowest, -highest).max())
        values[~coarse] = exactly(np.where(below, lowest, highest)[~coarse])
    values[coarse] = exact_member_values(view, members[coarse])
    return values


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
