"""Checking a covariance matrix, and taking its root."""

from __future__ import annotations

from typing import Any

import numpy as np

from exactfl.data.arrays import as_matrix, is_diagonal
from exactfl.data.labels import Labels, labels_of, matching_order
from exactfl.errors import InvalidArgument

_SLACK = 1e-9  # A computed covariance is symmetric and semidefinite only up to rounding.


def covariance_root(cov: Any, d: int | None = None, columns: Labels | None = None) -> np.ndarray:
    """A d×d matrix R with R·Rᵀ = cov, in the order of `columns`. It is accurate whatever the columns' units."""
    matrix = as_matrix(cov, "cov")
    d = len(matrix) if d is None else d
    if matrix.shape != (d, d):
        raise InvalidArgument(f"cov must have shape ({d}, {d}), not {matrix.shape}.")
    columns = columns or labels_of(cov)
    for axis in (0, 1):
        order = matching_order(labels_of(cov, axis), columns, "cov")
        matrix = matrix if order is None else matrix.take(order, axis)
    if (matrix.diagonal() < 0).any():
        raise _indefinite()
    deviations = np.sqrt(matrix.diagonal())
    if is_diagonal(matrix):
        return np.diag(deviations)

    units = np.where(deviations > 0, deviations, 1)
    with np.errstate(over="ignore"):
        correlations = matrix / units / units[:, None]
    if np.abs(correlations).max() > 1 + _SLACK or matrix[deviations == 0].any():
        raise _indefinite()
    if np.abs(correlations - correlations.T).max() > _SLACK:
        raise InvalidArgument("cov must be symmetric.")
    eigenvalues, axes = np.linalg.eigh(correlations)
    if eigenvalues[0] < -_SLACK * d:
        raise _indefinite()
    eigenvalues[eigenvalues < d * np.finfo(float).eps * eigenvalues[-1]] = 0  # The root would magnify this rounding.
    return deviations[:, None] * (axes * np.sqrt(eigenvalues) @ axes.T)


def _indefinite() -> InvalidArgument:
    return InvalidArgument("cov must be positive semidefinite.")
