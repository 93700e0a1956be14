"""Directions as a certificate states them, and the cuts that they give.

For a direction u and any mu, γ(u)·H(mu) ≥ TM(<z_k, u>) + <mu − (the view's point), u>.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.certificate.bounds import exact_member_values, exact_trimmed_means
from exactfl.certificate.enclosure import Enclosure
from exactfl.certificate.geometry import Geometry, View
from exactfl.certificate.rationals import array_of, enclose, exactly, matrix_of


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


class ExactCuts(NamedTuple):
    """Each direction u in the data's coordinates, TM(<z_k, u>), and at least γ(u)."""

    slopes: np.ndarray
    heights: np.ndarray
    gauges: np.ndarray


def exact_cuts(view: View, directions: Directions) -> ExactCuts:
    geometry, coefficients = view.geometry, exactly(directions.coefficients)
    if geometry.kind == "finite":
        slopes = exactly(geometry.description.matrix[directions.members]) * coefficients
        heights = np.array(exact_member_values(view, directions.members), dtype=object) * coefficients[:, 0]
        return ExactCuts(slopes, heights, np.abs(coefficients[:, 0]))
    return ExactCuts(
        array_of(matrix_of(coefficients) * geometry.exact_map.transpose()),
        np.array(exact_trimmed_means(view, coefficients), dtype=object),
        np.array([geometry.gauge_exactly(row) for row in coefficients], dtype=object),
    )


def enclosed_slopes(geometry: Geometry, directions: Directions) -> tuple[Enclosure, np.ndarray]:
    """Each direction in the data's coordinates, and at least its gauge. A member's multiple must be ±1."""
    matrix = geometry.description.matrix
    if geometry.kind == "finite":
        return Enclosure.of(matrix[directions.members] * directions.coefficients), np.ones(len(directions.members))
    coefficients = enclose(directions.coefficients)
    generator = Enclosure.of(matrix) if geometry.kind == "metric" else geometry.map.transposed()
    return coefficients.times(generator), geometry.gauges_up(coefficients)
