"""Between native directions and the coefficients that a certificate states. They differ only for a metric."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.geometry.base import Geometry
from exactfl.numerics.rationals import enclose, floats


def coefficients_of(geometry: Geometry, native: np.ndarray) -> np.ndarray:
    if geometry.kind != "metric":
        return native
    coefficients = np.zeros((len(native), geometry.coefficients))
    coefficients[:, geometry.description.basis] = native @ geometry.whitener.T
    return coefficients


def native_of(geometry: Geometry, coefficients: np.ndarray) -> np.ndarray:
    if geometry.kind != "metric":
        return floats(coefficients)
    return enclose(coefficients).times(geometry.map).high
