"""Ellipsoids, by a factor or by a metric."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from exactfl.data.arrays import as_matrix, as_numbers
from exactfl.data.labels import Labels, labels_of, matching_order
from exactfl.data.limits import (
    MAX_BALL_DIMENSION,
    MAX_BALL_ENTRIES,
    MAX_DIMENSION,
    MAX_FACTOR_COLUMNS,
    MAX_GENERATOR_PROJECTIONS,
)
from exactfl.data.scalars import as_integer
from exactfl.errors import InvalidArgument
from exactfl.sets.base import Form, Norm, SymmetricSet, own_copy
from exactfl.sets.flat import AS_GIVEN, NEAR, flat_factor, suggestion
from exactfl.sets.rank import semidefinite_factor
from exactfl.sets.span import RowSpan, WholeSpace, normalised


class Ellipsoid(SymmetricSet):
    """An ellipsoid centred at 0, which may be exactly flat. Give a factor or a metric.

    Args:
        factor: L, d×p, for the set {L·c : ‖c‖_2 ≤ 1}. In a DataFrame, the index names the coordinates.
        metric: Q, d×d, symmetric up to rounding and positive semidefinite, for the set with ‖x‖_S² = xᵀQx.
        rank: The rank of a set that is flat only up to rounding. S becomes an exactly flat set within 1e-7 of it.
    """

    def __init__(self, *, factor: Any = None, metric: Any = None, rank: int | None = None) -> None:
        if (factor is None) == (metric is None):
            raise InvalidArgument("Give exactly one of factor= and metric=.")
        if metric is None:
            rows = own_copy(as_matrix(factor, "factor").T, "columns of factor", MAX_FACTOR_COLUMNS)
            self._by_factor(RowSpan(*flat_factor(rows, rank, "factor")), labels_of(factor, axis=0))
        else:
            self._by_metric(_symmetrised(metric), rank, labels_of(metric))

    @classmethod
    def ball(cls, d: int) -> Ellipsoid:
        """The Euclidean unit ball. It has no matrix, so d may be in the millions."""
        S, length = cls.__new__(cls), Length(WholeSpace(d := as_integer(d, "d", 1, MAX_BALL_DIMENSION)))
        S._define(_BALL, np.empty((0, d)), np.empty(0), None, norm=length, gauge=length)
        return S

    def _by_factor(self, span: RowSpan, labels: Labels | None) -> None:
        norm, gauge = ProductLength(span), _ShortestCombination(span)
        self._define(_FACTOR, span.matrix, span.basis, labels, norm=norm, gauge=gauge)

    def _by_metric(self, Q: np.ndarray, rank: Any, labels: Labels | None) -> None:
        rank, proved = None if rank is None else as_integer(rank, "rank", 0, len(Q)), semidefinite_factor(Q)
        if proved is not None and rank in (None, len(proved[0])):
            basis, root = proved
            span = RowSpan(root, np.flatnonzero(root.any(axis=1)))
            self._define(_METRIC, Q, basis, labels, norm=ProductLength(span), gauge=_ShortestCombination(span))
        elif rank is None:
            advice = suggestion(_near_root(Q))
            raise InvalidArgument(f"metric is indefinite, or makes S flat only up to rounding. {advice}")
        else:
            self._by_factor(RowSpan(*flat_factor(_near_root(Q), rank, "metric")), labels)


_FACTOR = Form(
    "factor",
    lambda S, order: Ellipsoid(factor=S.matrix[:, order].T, rank=AS_GIVEN),
    "ball",
    "columns of the factor of S",
    MAX_GENERATOR_PROJECTIONS,
)
_BALL = Form("ball", lambda S, _: Ellipsoid.ball(S.matrix.shape[1]), "ball", most_entries=MAX_BALL_ENTRIES)
_METRIC = Form("metric", lambda S, order: Ellipsoid(metric=S.matrix[order][:, order]), "ball")


class ProductLength(Norm):
    """‖M·x‖_2."""

    def values(self, vectors: np.ndarray) -> np.ndarray:
        return _lengths(self.span.products(vectors))

    def subgradients(self, vectors: np.ndarray) -> np.ndarray:
        return self.span.combinations(_unit_vectors(self.span.products(vectors)))

    def semi_axes(self, root: np.ndarray) -> np.ndarray:
        """Those of the ellipsoid `rootᵀ·S`, largest first."""
        return np.linalg.svd(self.span.products(root.T), compute_uv=False)


class Length(ProductLength):
    """‖x‖_2."""


class _ShortestCombination(Norm):
    """min {‖c‖_2 : Mᵀc = v}.

    With the rows T of M and the vector a of v in the basis's coordinates, its square is aᵀ(TᵀT)⁻¹a.
    """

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
    # A computed inverse is symmetric only to its condition number times the rounding, so half the digits may differ.
    precision = np.float32 if as_numbers(metric, "metric").dtype == np.float32 else np.float64
    sizes = np.sqrt(np.abs(Q.diagonal()))
    uneven = np.abs(Q / 2 - Q.T / 2) > np.sqrt(np.finfo(precision).eps) / 2 * sizes * sizes[:, None]
    if uneven.any():
        row, column = np.argwhere(uneven)[0]
        raise InvalidArgument(
            f"metric must be symmetric, but has {Q[row, column]} at row {row}, column {column} and {Q[column, row]} "
            "opposite. If it is one triangle, mirror it. If it is a Cholesky factor, pass it as factor=."
        )
    return np.where(Q == Q.T, Q, Q / 2 + Q.T / 2)


def _near_root(Q: np.ndarray) -> np.ndarray:
    """F with FᵀF ≈ Q, without the axes that `rank=` may drop. The columns keep their own units if Q allows."""
    own = np.sqrt(np.abs(Q.diagonal()))
    for sizes in (own, np.full(len(Q), own.max())):
        units = np.where(sizes > 0, sizes, 1.0)
        with np.errstate(over="ignore"):
            scaled = Q / units / units[:, None]
        if np.abs(scaled).max() < 2:
            eigenvalues, axes = np.linalg.eigh(scaled)
            if eigenvalues[0] >= -(noise := NEAR**2 * eigenvalues[-1]):
                return (axes * np.sqrt(np.where(eigenvalues > noise, eigenvalues, 0))).T * sizes
    raise InvalidArgument("metric is indefinite: it must be positive semidefinite.")


def _lengths(vectors: np.ndarray) -> np.ndarray:
    scaled, exponents = normalised(vectors)
    return np.ldexp(np.sqrt(np.vecdot(scaled, scaled)), exponents)


def _unit_vectors(vectors: np.ndarray) -> np.ndarray:
    scaled = normalised(vectors)[0]
    lengths = np.linalg.norm(scaled, axis=1, keepdims=True)
    return scaled / np.where(lengths > 0, lengths, 1)
