"""Ellipsoids, by a factor or by a metric."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from exactfl.certificate.format.description import Kind
from exactfl.data.arrays import as_matrix
from exactfl.data.labels import labels_of, matching_order
from exactfl.data.limits import MAX_DIMENSION, MAX_FACTOR_COLUMNS
from exactfl.errors import InvalidArgument
from exactfl.sets.base import Norm, SymmetricSet, identity, own_copy
from exactfl.sets.rank import independent_rows, semidefinite_factor
from exactfl.sets.span import RowSpan, normalised


class Ellipsoid(SymmetricSet):
    """An ellipsoid centred at 0, which may be exactly flat. Give one of the two arguments.

    Args:
        factor: L, d×p, for the set {L·c : ‖c‖_2 ≤ 1}. In a DataFrame, the index names the coordinates.
        metric: Q, d×d and positive semidefinite, for the set with ‖x‖_S² = xᵀQx. It is replaced by (Q + Qᵀ)/2, rounded.
    """

    def __init__(self, *, factor: Any = None, metric: Any = None) -> None:
        if (factor is None) == (metric is None):
            raise InvalidArgument("Give exactly one of factor= and metric=.")
        kind: Kind
        if metric is None:
            kind, labels = "factor", labels_of(factor, axis=0)
            matrix = own_copy(as_matrix(factor, "factor").T, "columns of factor", MAX_FACTOR_COLUMNS)
            basis = independent_rows(matrix, matrix, "factor makes S flat only up to rounding.")
            span = RowSpan(matrix, basis)
        else:
            kind, labels = "metric", labels_of(metric)
            matrix = _symmetrised(metric)
            basis, root = semidefinite_factor(matrix)
            span = RowSpan(root, np.flatnonzero(root.any(axis=1)))
        self._define(kind, matrix, basis, labels, norm=_ProductLength(span), gauge=_ShortestCombination(span))

    @classmethod
    def ball(cls, d: int) -> Ellipsoid:
        """The Euclidean unit ball."""
        return cls(factor=identity(d).T)

    def _reordered(self, order: list[int]) -> np.ndarray:
        matrix = super()._reordered(order)
        return matrix[order] if self.description.kind == "metric" else matrix


class _ProductLength(Norm):
    """‖M·x‖_2."""

    def __init__(self, span: RowSpan) -> None:
        self.span = span

    def values(self, vectors: np.ndarray) -> np.ndarray:
        return _lengths(self.span.products(vectors))

    def subgradients(self, vectors: np.ndarray) -> np.ndarray:
        return self.span.combinations(_unit_vectors(self.span.products(vectors)))


class _ShortestCombination(Norm):
    """min {‖c‖_2 : Mᵀc = v}.

    With the rows T of M and the vector a of v in the basis's coordinates, its square is aᵀ(TᵀT)⁻¹a.
    """

    def __init__(self, span: RowSpan) -> None:
        self.span = span

    def values(self, vectors: np.ndarray) -> np.ndarray:
        coordinates, inside = self.span.coordinates(vectors)
        return np.where(inside, _lengths(self._whitened(coordinates)), np.inf)

    def subgradients(self, vectors: np.ndarray) -> np.ndarray:
        coordinates = self.span.coordinates_inside(vectors)
        return self.span.with_products(self._whitened(_unit_vectors(self._whitened(coordinates))))

    def _whitened(self, coordinates: np.ndarray) -> np.ndarray:
        return coordinates @ self._inverse_root if self.span.other_rows.any() else coordinates

    @cached_property
    def _inverse_root(self) -> np.ndarray:
        """(TᵀT)^(−1/2). The basis's own rows put the identity in TᵀT, so it is well conditioned."""
        eigenvalues, axes = np.linalg.eigh(self.span.other_rows.T @ self.span.other_rows)
        return axes / np.sqrt(1 + eigenvalues) @ axes.T


def _symmetrised(metric: Any) -> np.ndarray:
    Q = as_matrix(metric, "metric")
    if Q.shape[0] != Q.shape[1]:
        raise InvalidArgument(f"metric must be square, not of shape {Q.shape}.")
    Q = own_copy(Q, "rows of metric", MAX_DIMENSION)
    order = matching_order(labels_of(metric, axis=0), labels_of(metric), "The index of metric")
    Q = Q if order is None else Q[order]
    return np.where(Q == Q.T, Q, Q / 2 + Q.T / 2)


def _lengths(vectors: np.ndarray) -> np.ndarray:
    scaled, exponents = normalised(vectors)
    return np.ldexp(np.sqrt(np.vecdot(scaled, scaled)), exponents)


def _unit_vectors(vectors: np.ndarray) -> np.ndarray:
    scaled = normalised(vectors)[0]
    lengths = np.linalg.norm(scaled, axis=1, keepdims=True)
    return scaled / np.where(lengths > 0, lengths, 1)
