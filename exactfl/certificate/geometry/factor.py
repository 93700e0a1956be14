"""The ellipsoid L·B_2. M is L, ‖x‖_S = ‖x·M‖₂, and u = Lc has γ_S(u) ≤ ‖c‖₂."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.geometry.base import (
    EUCLIDEAN,
    Geometry,
    norm_bounds,
)
from exactfl.numerics.enclosure import Enclosure
from exactfl.numerics.rationals import (
    Budget,
    Rational,
    root_up,
)


class FactorGeometry(Geometry):
    order, smooth = EUCLIDEAN, True

    def gauges(self, coefficients: Enclosure) -> tuple[np.ndarray, np.ndarray]:
        return norm_bounds(coefficients, EUCLIDEAN)

    def gauge_exactly(self, coefficients: np.ndarray, slope: np.ndarray | None = None) -> Rational:
        return root_up(coefficients.dot(coefficients))

    def norms_exactly(self, points: np.ndarray, budget: Budget) -> list[Rational]:
        return list(map(self.gauge_exactly, self.normalised_exactly(points, budget)))
