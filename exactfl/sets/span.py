"""Coordinates in the span of a matrix's rows."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from exactfl.data.arrays import is_diagonal
from exactfl.errors import InvalidArgument
from exactfl.sets.rank import column_units

_OFF_SPAN = 2.0**-44  # A few hundred roundings.


class RowSpan:
    """The rows of a p×d matrix M, among which the rows B = M[basis] are a well-conditioned basis.

    In B's coordinates every row has a moderate size, whatever the units of the columns and however thin the set, so
    tolerances mean something there. Nothing is factorised until it is needed.
    """

    def __init__(self, matrix: np.ndarray, basis: np.ndarray) -> None:
        self.matrix = matrix
        self.basis = basis

    def products(self, vectors: np.ndarray) -> np.ndarray:
        """M·x for each row x of `vectors`."""
        return vectors * self.matrix.diagonal() if self._diagonal else vectors @ self.matrix.T

    def combinations(self, weights: np.ndarray) -> np.ndarray:
        """Mᵀ·c for each row c of `weights`."""
        return weights * self.matrix.diagonal() if self._diagonal else weights @ self.matrix

    def coordinates(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row x, the c with Bᵀ·c = x, and whether there is one up to rounding."""
        unseen = np.count_nonzero(vectors[:, self._zero_columns], axis=1) > 0
        if self._diagonal:
            return vectors[:, self.basis] / self.matrix.diagonal()[self.basis], ~unseen
        from scipy.linalg import solve_triangular

        orthonormal, triangle = self._factors
        scaled = np.ldexp(vectors, -self._units)
        projected = scaled @ orthonormal
        coordinates = solve_triangular(triangle, projected.T, check_finite=False).T
        if len(self.basis) < len(self._units):
            residuals = np.abs(scaled - projected @ orthonormal.T).max(axis=1)
            unseen |= residuals > _OFF_SPAN * np.abs(coordinates).sum(axis=1)
        return coordinates, ~unseen

    def coordinates_inside(self, vectors: np.ndarray) -> np.ndarray:
        """The coordinates of vectors at which a subgradient is wanted. Any outside the span is refused."""
        coordinates, inside = self.coordinates(vectors)
        if not inside.all():
            raise InvalidArgument("v is outside the span of S, where the gauge is infinite and has no subgradient.")
        return coordinates

    def with_products(self, products: np.ndarray) -> np.ndarray:
        """For each row y of `products`, an x with B·x = y."""
        if self._diagonal:
            vectors = np.zeros((len(products), len(self.matrix)))
            vectors[:, self.basis] = products / self.matrix.diagonal()[self.basis]
            return vectors
        from scipy.linalg import solve_triangular

        orthonormal, triangle = self._factors
        scaled = solve_triangular(triangle, products.T, trans="T", check_finite=False).T @ orthonormal.T
        return np.ldexp(scaled, -self._units)

    @cached_property
    def other_rows(self) -> np.ndarray:
        """The coordinates of the rows that are not in the basis."""
        return self.coordinates(np.delete(self.matrix, self.basis, axis=0))[0]

    @cached_property
    def _diagonal(self) -> bool:
        return is_diagonal(self.matrix)

    @cached_property
    def _zero_columns(self) -> np.ndarray:
        return np.flatnonzero(~self.matrix.any(axis=0))

    @cached_property
    def _units(self) -> np.ndarray:
        return column_units(self.matrix)

    @cached_property
    def _factors(self) -> tuple[np.ndarray, np.ndarray]:
        orthonormal, triangle = np.linalg.qr(np.ldexp(self.matrix[self.basis], -self._units).T)
        orthonormal[self._zero_columns] = 0  # They have no units, so rounding errors must not land in them.
        return orthonormal, triangle


class WholeSpace(RowSpan):
    """The span of the identity's rows, which are not stored."""

    def __init__(self, d: int) -> None:
        self.basis, self.other_rows = np.arange(d), np.empty((0, d))

    def products(self, vectors: np.ndarray) -> np.ndarray:
        return vectors

    def combinations(self, weights: np.ndarray) -> np.ndarray:
        return weights

    def coordinates(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return vectors, np.ones(len(vectors), dtype=bool)

    def with_products(self, products: np.ndarray) -> np.ndarray:
        return products


def normalised(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row scaled by a power of two so that its largest entry is near 1, and the exponents that undo it."""
    exponents = column_units(vectors.T)
    return np.ldexp(vectors, -exponents[:, None]), exponents
