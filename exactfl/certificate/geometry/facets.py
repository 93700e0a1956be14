"""The polytope abs(Av) ≤ b. M inverts the basis rows of A/b, and h_i = A_i·M/b_i is facet i in those coordinates.

For any y, ‖x‖_S ≤ ‖x·M − Σ y_i·h_i‖₁ + Σ abs(y_i). The direction u = Mc has γ_S(u) = max abs(<h_i, c>).
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from exactfl.certificate.geometry.base import (
    MAX,
    MAX_PRODUCT,
    MAX_WIDTH,
    SMALL_DIMENSION,
    SUM,
    Geometry,
    is_diagonal,
    norm_bounds,
)
from exactfl.errors import InvalidCertificate
from exactfl.numerics.enclosure import Enclosure, Packed, inverse
from exactfl.numerics.rationals import (
    Budget,
    LinearSystem,
    Rational,
    enclose,
    exactly,
    matrix_of,
)


class FacetGeometry(Geometry):
    order, has_bounds = SUM, True

    @classmethod
    def is_within_limits(cls, K: int, p: int, d: int) -> bool:
        return max(p, d) <= MAX_WIDTH and K * p <= MAX_PRODUCT

    def _coordinates(self) -> Enclosure:
        matrix, bounds, basis = self.description.matrix, self.description.bounds, self.description.basis
        if len(basis) != self.d or not (bounds > 0).all():
            raise InvalidCertificate("a polytope needs positive bounds and a basis of d facets")
        self._normals = Enclosure.of(matrix)
        if (bounds != 1).any():
            reciprocals = enclose(1 / exactly(bounds))
            self._normals = Enclosure(*(np.diag(part[0]) for part in reciprocals)).times(self._normals)
        self._square = self._normals.pick(basis)
        self.needs_systems = self.d > SMALL_DIMENSION and not is_diagonal(matrix[basis])
        return inverse(self._square)

    @cached_property
    def facets(self) -> Enclosure:
        matrix, basis = self.description.matrix, self.description.basis
        facets, others = Enclosure.of(np.zeros(matrix.shape)), np.delete(np.arange(len(matrix)), basis)
        facets.high[basis, np.arange(self.d)] = 1.0
        if len(others):
            for whole, part in zip(facets, self._times_map(self._normals.pick(others)), strict=True):
                whole[others] = part
        return facets

    def _times_map(self, points: Enclosure) -> Enclosure:
        """A thin set's inverse has large errors, which h + (x − h·A)·A⁻¹ multiplies only by a small rest."""
        first = points.times(self._packed_map)
        if (first.radius.max(axis=1) <= 2.0**-60 * np.abs(first.high).max(axis=1)).all():
            return first
        second = first.centre().plus(points.plus(first.centre().times(self._square), -1.0).times(self._packed_map))
        better = second.radius < first.radius
        return Enclosure(*(np.where(better, new, old) for new, old in zip(second, first, strict=True)))

    def axes(self) -> np.ndarray:
        return np.vstack([np.eye(self.d), -np.eye(self.d)])

    @cached_property
    def to_slopes(self) -> Packed:
        return self.map.transposed().packed()

    @cached_property
    def _to_facets(self) -> Packed:
        return self.facets.transposed().packed()

    def gauges(self, coefficients: Enclosure) -> tuple[np.ndarray, np.ndarray]:
        return norm_bounds(coefficients.times(self._to_facets), MAX)

    def gauge_exactly(self, coefficients: np.ndarray, slope: np.ndarray | None = None) -> Rational:
        if len(self.description.matrix) == self.d:  # The coefficients are the products with the basis.
            return max(map(abs, coefficients))
        slope = self.slopes_exactly(coefficients[None], Budget())[0] if slope is None else slope
        return max(map(abs, (self.exact_normals * matrix_of(slope[:, None])).entries()))

    def norms_exactly(self, points: np.ndarray, budget: Budget) -> list[Rational]:
        return list(np.abs(self.normalised_exactly(points, budget)).sum(axis=1))

    def normals_exactly(self, rows: np.ndarray | list[int] | slice) -> np.ndarray:
        """Some rows of A/b."""
        return exactly(self.description.matrix[rows]) / exactly(self.description.bounds[rows])[:, None]

    @cached_property
    def exact_normals(self) -> Any:
        return matrix_of(self.normals_exactly(slice(None)))

    @cached_property
    def exact_map(self) -> Any:
        return matrix_of(self.normals_exactly(self.description.basis)).inv()

    @cached_property
    def exact_bounds(self) -> np.ndarray:
        return exactly(self.description.bounds[self.description.basis])

    @cached_property
    def exact_diagonal(self) -> np.ndarray | None:
        square = self.description.matrix[self.description.basis]
        return self.exact_bounds / exactly(square.diagonal()) if is_diagonal(square) else None

    @cached_property
    def exact_system(self) -> LinearSystem:
        return LinearSystem(self.description.matrix[self.description.basis])

    def normalised_exactly(self, points: np.ndarray, budget: Budget) -> np.ndarray:
        if self.needs_systems:
            return self.exact_system.solve(points, budget, transposed=True) * self.exact_bounds
        return super().normalised_exactly(points, budget)

    def slopes_exactly(self, coefficients: np.ndarray, budget: Budget) -> np.ndarray:
        if self.needs_systems:
            return self.exact_system.solve(coefficients * self.exact_bounds, budget)
        return super().slopes_exactly(coefficients, budget)
