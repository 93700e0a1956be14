"""± the rows of V. It has the norm of its hull, but its only directions are multiples of its members.

So a direction is stated by two numbers: the multiple λ, whose size is its gauge, and the number of the member.
"""

from __future__ import annotations

import numpy as np

from exactfl.certificate.geometry.base import (
    MAX_PRODUCT,
    MAX_WIDTH,
    Geometry,
    Norms,
    batches,
)
from exactfl.certificate.geometry.vertices import VertexGeometry
from exactfl.numerics.enclosure import Enclosure
from exactfl.numerics.rationals import (
    Budget,
    Rational,
    exactly,
    floats,
)


class FiniteGeometry(VertexGeometry):
    convex, has_exact_map = False, False

    @classmethod
    def is_within_limits(cls, K: int, p: int, d: int) -> bool:
        return d <= MAX_WIDTH and K * p <= MAX_PRODUCT

    @property
    def coefficients(self) -> int:
        return 2

    def norms(self, points: Enclosure) -> Norms:
        """In batches, since the products with all the members may be too many to hold."""
        parts = [Geometry.norms(self, points.pick(part)) for part in batches(len(points.high), self.width)]
        return Norms(*map(np.concatenate, zip(*parts, strict=True)))

    def axes(self) -> np.ndarray:
        return np.column_stack([np.repeat([1.0, -1.0], self.rank), np.tile(self.description.basis, 2)])

    def _members(self, coefficients: np.ndarray) -> np.ndarray:
        return self.description.matrix[floats(coefficients[:, 1]).astype(np.int64)]

    def enclosed_slopes(self, coefficients: np.ndarray) -> tuple[Enclosure, np.ndarray]:
        """The multiples must be ±1."""
        return Enclosure.of(self._members(coefficients) * floats(coefficients[:, :1])), np.ones(len(coefficients))

    def gauge_exactly(self, coefficients: np.ndarray, slope: np.ndarray | None = None) -> Rational:
        return abs(coefficients[0])

    def slopes_exactly(self, coefficients: np.ndarray, budget: Budget) -> np.ndarray:
        return exactly(self._members(coefficients)) * coefficients[:, :1]

    def sum_exactly(self, coefficients: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return weights.dot(self.slopes_exactly(exactly(coefficients), Budget()))
