"""Directions as a certificate states them, and the cuts that they give.

For a direction u and any mu, γ(u)·H(mu) ≥ TM(<z_k, u>) + <mu − (the view's point), u>.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.certificate.bounds import (
    Late,
    Tick,
    direction_batches,
    exact_member_values,
    exact_trimmed_means,
    height_bounds,
    member_values,
    never_late,
    never_stop,
)
from exactfl.certificate.geometry.base import Geometry
from exactfl.certificate.geometry.view import View
from exactfl.numerics.enclosure import Enclosure
from exactfl.numerics.rationals import ZERO, Budget, enclose, exactly

_MOST_EXACT_WORK = 20_000  # Of K·d²: the rational products for one basis of directions.
_FINE = 2.0**-40  # Of the largest trimmed mean: no wider than the smallest tolerance.


class Directions(NamedTuple):
    """Rows of coefficients. For a finite set each row is one number, the multiple of its member."""

    coefficients: np.ndarray
    members: np.ndarray = np.zeros(0, np.int64)

    def pick(self, rows: np.ndarray | list[int] | slice) -> Directions:
        return Directions(self.coefficients[rows], self.members[rows] if len(self.members) else self.members)

    def joined(self, other: Directions) -> Directions:
        parts = self.coefficients, other.coefficients
        rows = np.vstack(parts if parts[0].dtype == parts[1].dtype else list(map(exactly, parts)))
        return Directions(rows, np.concatenate([self.members, other.members]))


def exact_slopes(geometry: Geometry, directions: Directions) -> np.ndarray:
    """Each direction u in the data's coordinates, in rationals."""
    if geometry.kind == "finite":
        return exactly(geometry.description.matrix[directions.members]) * exactly(directions.coefficients)
    return geometry.slopes_exactly(exactly(directions.coefficients), Budget())


def heights_and_gauges(view: View, directions: Directions, tick: Tick = never_stop) -> tuple[np.ndarray, np.ndarray]:
    """Rationals at most each TM(<z_k, u>) and at least each γ(u). Only a large problem's come from floats."""
    geometry = view.geometry
    if geometry.kind == "finite":
        multiples = exactly(directions.coefficients[:, 0])
        return _member_values(view, directions.members, multiples > ZERO, tick) * multiples, np.abs(multiples)
    if view.K * geometry.coefficients**2 > _MOST_EXACT_WORK and (cuts := enclosed_cuts(view, directions)).are_finite:
        return exactly(cuts.heights), exactly(cuts.gauges)
    coefficients = exactly(directions.coefficients)
    gauges = np.array([geometry.gauge_exactly(row) for row in coefficients], dtype=object)
    return np.array(exact_trimmed_means(view, coefficients), dtype=object), gauges


def _member_values(view: View, members: np.ndarray, below: np.ndarray, tick: Tick) -> np.ndarray:
    """Rationals just below, or else just above, each member's trimmed mean. They are exact where floats are coarse."""
    values, coarse = np.full(len(members), ZERO), np.ones(len(members), bool)
    if view.K * len(view.mu) ** 2 > _MOST_EXACT_WORK:
        lowest, highest = member_values(view, members)
        coarse = ~(highest - lowest <= _FINE * np.maximum(lowest, -highest).max())
        values[~coarse] = exactly(np.where(below, lowest, highest)[~coarse])
    values[coarse] = exact_member_values(view, members[coarse], tick)
    return values


def enclosed_slopes(geometry: Geometry, directions: Directions) -> tuple[Enclosure, np.ndarray]:
    """Each direction in the data's coordinates, and at least its gauge. A member's multiple must be ±1."""
    if geometry.kind == "finite":
        slopes = geometry.description.matrix[directions.members] * directions.coefficients
        return Enclosure.of(slopes), np.ones(len(slopes))
    coefficients = enclose(directions.coefficients)
    return coefficients.times(geometry.to_slopes), geometry.gauges(coefficients)[1]


class EnclosedCuts(NamedTuple):
    slopes: Enclosure
    heights: np.ndarray  # at most each TM(<z_k, u>)
    gauges: np.ndarray  # at least each γ(u)

    @property
    def are_finite(self) -> bool:
        return bool(np.isfinite(self.heights).all() and np.isfinite(self.gauges).all())


def enclosed_cuts(view: View, directions: Directions, late: Late = never_late) -> EnclosedCuts:
    """The cuts of one or more directions. Once `late`, the rest are left out."""
    parts = []
    for part in direction_batches(view, len(directions.coefficients), late):
        slopes, gauges = enclosed_slopes(view.geometry, directions.pick(part))
        parts.append((*slopes, height_bounds(view, slopes)[0], gauges))
    high, low, radius, heights, gauges = map(np.concatenate, zip(*parts, strict=True))
    return EnclosedCuts(Enclosure(high, low, radius), heights, gauges)
