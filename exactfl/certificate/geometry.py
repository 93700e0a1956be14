"""Native coordinates, in which each kind of set has a plain norm.

A point x has native coordinates g = x·M, and a direction u has native coefficients c with <x, u> = <g, c>.

| kind | M | ‖x‖_S ≤ | γ_S(u) ≤ |
|---|---|---|---|
| facets | inverse of the basis rows of A/b | ‖g − Σ y_i h_i‖₁ + Σ abs(y_i), h_i = A_i·M/b_i | max abs(<h_i, c>) |
| vertices, finite | Vᵀ | ‖g‖∞ | ‖c‖₁ |
| factor | L | ‖g‖₂ | ‖c‖₂ |

A metric Q has no exact factor. Its directions are u = Qc, with γ_S(u) = ‖c‖_S, and floats use a
near factor whose error is part of the enclosure.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from exactfl.certificate.description import SetDescription
from exactfl.certificate.enclosure import OUTWARD, ROUNDOFF, UNDERFLOW, Enclosure, inverse, refine
from exactfl.certificate.rationals import ZERO, Rational, enclose, exactly, matrix_of, root_up
from exactfl.errors import InvalidCertificate

SUM, EUCLIDEAN, MAX = 1, 2, 3
_ORDERS = {"facets": SUM, "factor": EUCLIDEAN, "metric": EUCLIDEAN, "vertices": MAX, "finite": MAX}
BATCH_ENTRIES = 1 << 18


def batches(rows: int, width: int) -> list[slice]:
    """Parts of a matrix that may be too large to hold whole, such as a finite set's members by the blocks."""
    size = max(BATCH_ENTRIES // width, 1)
    return [slice(start, start + size) for start in range(0, rows, size)]


def norms_up(sizes: np.ndarray, order: int) -> np.ndarray:
    """Upper bounds on the norms of non-negative rows."""
    top = sizes.max(axis=1, initial=0.0)
    if order == MAX:
        return top
    if order == SUM:
        norms = sizes.sum(axis=1)
    else:
        norms = top * np.sqrt(np.square(sizes / np.where(top > 0, top, 1.0)[:, None]).sum(axis=1))
    return norms * (1 + (sizes.shape[1] + 8) * ROUNDOFF * OUTWARD) + np.where(top > 0, UNDERFLOW, 0.0)


def sizes_up(rows: Enclosure) -> np.ndarray:
    return (np.abs(rows.high) + rows.error) * (1 + 4 * ROUNDOFF)


class WithExactCaches:
    """Exact arithmetic is set up on first use, in attributes named `exact_…` that are not pickled."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("exact_")}


class Geometry(WithExactCaches):
    """Proves that the set is well formed, and maps points to native coordinates."""

    def __init__(self, description: SetDescription) -> None:
        self.description, self.kind = description, description.kind
        self.order = _ORDERS[self.kind]
        matrix, basis = description.matrix, description.basis
        if self.kind == "facets":
            self.map, self.facets = _facet_coordinates(matrix, description.bounds, basis)
        elif self.kind == "metric":
            self.whitener, self.map = _metric_coordinates(matrix, basis)
        else:
            self.map = Enclosure.of(matrix.T)
        self.width = self.map.high.shape[1]
        if self.kind != "facets":
            self.facets = Enclosure.of(np.empty((0, self.width)))
        self.coefficients = len(matrix) if self.kind == "metric" else self.width

    def embed(self, points: Enclosure, by: Enclosure | None = None) -> tuple[Enclosure, np.ndarray]:
        """Native rows of size near 1, and their exponents."""
        points, before = points.normalised()
        rows, after = points.times(self.map if by is None else by).normalised()
        return rows, before + after

    def gauges_up(self, coefficients: Enclosure) -> np.ndarray:
        if self.kind == "metric":
            return norms_up(sizes_up(coefficients.times(self.map)), EUCLIDEAN)
        if self.kind == "facets":
            return norms_up(sizes_up(coefficients.times(self.facets.transposed())), MAX)
        return norms_up(sizes_up(coefficients), EUCLIDEAN if self.kind == "factor" else SUM)

    @cached_property
    def exact_normals(self) -> np.ndarray:
        """The rows of A/b."""
        return exactly(self.description.matrix) / exactly(self.description.bounds)[:, None]

    @cached_property
    def exact_map(self) -> Any:
        """M, or Q for a metric: `x·exact_map` pairs with a direction's coefficients."""
        if self.kind == "facets":
            return matrix_of(self.exact_normals[self.description.basis]).inv()
        return matrix_of(self.description.matrix.T)

    @cached_property
    def exact_facets(self) -> Any:
        return matrix_of(self.exact_normals) * self.exact_map

    def norm_exactly(self, point: np.ndarray) -> Rational:
        """The native norm of a rational point, rounded up if it is irrational."""
        native = (matrix_of(point) * self.exact_map).entries()
        if self.order == EUCLIDEAN:
            return root_up(sum(map(lambda a, b: a * b, native, point if self.kind == "metric" else native), ZERO))
        return sum(map(abs, native), ZERO) if self.order == SUM else max(map(abs, native))

    def gauge_exactly(self, coefficients: np.ndarray) -> Rational:
        if self.kind == "metric":
            return self.norm_exactly(coefficients)
        if self.kind == "facets":
            return max(map(abs, (self.exact_facets * matrix_of(coefficients).transpose()).entries()))
        if self.kind == "factor":
            return root_up(coefficients.dot(coefficients))
        return sum(map(abs, coefficients), ZERO)


def _facet_coordinates(matrix: np.ndarray, bounds: np.ndarray, basis: np.ndarray) -> tuple[Enclosure, Enclosure]:
    if len(basis) != matrix.shape[1] or not (bounds > 0).all():
        raise InvalidCertificate("a polytope needs positive bounds and a basis of d facets")
    normals = Enclosure.of(matrix)
    if (bounds != 1).any():
        reciprocals = enclose(1 / exactly(bounds))
        normals = Enclosure(*(np.diag(part[0]) for part in reciprocals)).times(normals)
    native = inverse(normals.pick(basis))
    return native, normals.times(native)


def _metric_coordinates(metric: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, Enclosure]:
    """With ‖WᵀQ_BB·W − I‖ ≤ ε < 1 and rank Q = |B|, Q is semidefinite and ‖x‖_S ≤ (1 + ε)·‖x·Q_B·W‖₂."""
    if metric.shape[0] != metric.shape[1] or (metric != metric.T).any():
        raise InvalidCertificate("the metric is not symmetric")
    if len(basis) < len(metric) and matrix_of(metric).rank() != len(basis):
        raise InvalidCertificate("the metric's rank is not the size of its basis")
    if not len(basis):
        return np.zeros((0, 1)), Enclosure.of(np.zeros((len(metric), 1)))
    halves = -(np.frexp(np.diag(metric)[basis])[1] // 2)
    rows = Enclosure.of(metric[basis]).scaled(halves)
    block = rows.transposed().pick(basis).scaled(halves)
    try:
        guess = np.linalg.inv(np.linalg.cholesky(block.high)).T
    except np.linalg.LinAlgError:
        raise InvalidCertificate("the metric is not semidefinite") from None
    identity = Enclosure.of(np.eye(len(basis)))
    whitener, defect = refine(guess, lambda w: identity.plus(w.transposed().times(block.times(w)), -1.0), -1)
    native = rows.transposed().times(whitener)
    radius = (native.radius + defect * (np.abs(native.high) + native.radius)) * OUTWARD
    return whitener.scaled(halves).high, Enclosure(native.high, native.low, radius)


class View(WithExactCaches):
    """The block means as seen from one point: z_k = mu − Y_k, natively `rows[k]·2**exponents[k]`."""

    def __init__(self, geometry: Geometry, block_means: np.ndarray, trim: int, mu: np.ndarray) -> None:
        self.geometry, self.block_means, self.trim, self.mu = geometry, block_means, trim, mu
        self.K, self.middle = len(block_means), len(block_means) - 2 * trim
        self.offsets = Enclosure.of(-block_means).plus(enclose(mu))

    @cached_property
    def native(self) -> tuple[Enclosure, np.ndarray]:
        return self.geometry.embed(self.offsets)

    @cached_property
    def norms(self) -> np.ndarray:
        """Upper bounds on each ‖z_k‖_S."""
        if self.geometry.kind != "finite":
            return self._norms_of(*self.native)
        parts = (self.geometry.embed(self.offsets.pick(rows)) for rows in batches(self.K, self.geometry.width))
        return np.concatenate([self._norms_of(*part) for part in parts])

    def _norms_of(self, rows: Enclosure, exponents: np.ndarray) -> np.ndarray:
        sizes = norms_up(sizes_up(rows), self.geometry.order)
        return np.ldexp(sizes, exponents) + np.where(sizes > 0, 5e-324, 0.0)

    @cached_property
    def exact_offsets(self) -> np.ndarray:
        return exactly(self.mu) - exactly(self.block_means)

    @cached_property
    def exact_rows(self) -> Any:
        """Row k, dotted with a direction's coefficients, is <z_k, u>."""
        return matrix_of(self.exact_offsets) * self.geometry.exact_map
