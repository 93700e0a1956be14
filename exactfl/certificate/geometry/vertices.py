"""The hull of ± the rows of V. M is Vᵀ, ‖x‖_S = ‖x·M‖∞, and u = Vᵀc has γ_S(u) ≤ ‖c‖₁."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.geometry.base import (
    MAX,
    SUM,
    Geometry,
    norm_bounds,
)
from exactfl.numerics.enclosure import Enclosure
from exactfl.numerics.rationals import (
    ZERO,
    Budget,
    Rational,
    exactly,
)


class VertexGeometry(Geometry):
    order = MAX

    def needs_balancing(self, coefficients: np.ndarray) -> bool:
        """Coefficients need not cancel for the directions to."""
        return any(self.slopes_exactly(exactly(coefficients).sum(axis=0)[None], Budget())[0])

    def gauges(self, coefficients: Enclosure) -> tuple[np.ndarray, np.ndarray]:
        return norm_bounds(coefficients, SUM)

    def gauge_exactly(self, coefficients: np.ndarray, slope: np.ndarray | None = None) -> Rational:
        return sum(map(abs, coefficients), ZERO)

    def norms_exactly(self, points: np.ndarray, budget: Budget) -> list[Rational]:
        return list(np.abs(self.normalised_exactly(points, budget)).max(axis=1))
