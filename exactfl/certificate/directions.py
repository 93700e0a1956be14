"""Directions as a certificate states them, and the cuts that they give.

For a direction u and any mu, γ(u)·H(mu) ≥ TM(<z_k, u>) + <mu − (the view's point), u>.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.certificate.bounds import exact_member_values, exact_trimmed_means, projection_bounds
from exactfl.certificate.enclosure import Enclosure
from exactfl.certificate.geometry import Geometry, View
from exactfl.certificate.rationals import Budget, enclose, exactly

_MOST_EXACT_WORK = 20_000  # Of K·d²: the rational products for one basis of directions.


class Directions(NamedTuple):
    """Rows of coefficients. For a finite set each row is one number, the multiple of its member."""

    coefficients: np.ndarray
    members: np.ndarray = np.zeros(0, np.int64)

    def pick(self, rows: np.ndarray | list[int]) -> Directions:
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


def heights_and_gauges(view: View, directions: Directions) -> tuple[np.ndarray, np.ndarray]:
    """Rationals at most each TM(<z_k, u>) and at least each γ(u). Only a large problem's come from floats."""
    geometry = view.geometry
    if geometry.kind == "finite":
        multiples = exactly(directions.coefficients[:, 0])
        return np.array(exact_member_values(view, directions.members), dtype=object) * multiples, np.abs(multiples)
    if view.K * geometry.coefficients**2 > _MOST_EXACT_WORK:
        heights, gauges = enclosed_cuts(view, directions)[1:]
        if np.isfinite(heights).all() and np.isfinite(gauges).all():
            return exactly(heights), exactly(gauges)
    coefficients = exactly(directions.coefficients)
    gauges = np.array([geometry.gauge_exactly(row) for row in coefficients], dtype=object)
    return np.array(exact_trimmed_means(view, coefficients), dtype=object), gauges


def enclosed_slopes(geometry: Geometry, directions: Directions) -> tuple[Enclosure, np.ndarray]:
    """Each direction in the data's coordinates, and at least its gauge. A member's multiple must be ±1."""
    matrix = geometry.description.matrix
    if geometry.kind == "finite":
        return Enclosure.of(matrix[directions.members] * directions.coefficients), np.ones(len(directions.members))
    coefficients = enclose(directions.coefficients)
    generator = Enclosure.of(matrix) if geometry.kind == "metric" else geometry.map.transposed()
    return coefficients.times(generator), geometry.gauges(coefficients)[1]


def enclosed_cuts(view: View, directions: Directions) -> tuple[Enclosure, np.ndarray, np.ndarray]:
    """The slopes, at most each TM(<z_k, u>), and at least each γ(u)."""
    slopes, gauges = enclosed_slopes(view.geometry, directions)
    return slopes, projection_bounds(*view.offsets.normalised(), slopes, view.trim)[0], gauges
