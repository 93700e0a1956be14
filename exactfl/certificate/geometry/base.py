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
from typing import Any, NamedTuple

import numpy as np

from exactfl.certificate.format.description import SetDescription
from exactfl.errors import InvalidCertificate
from exactfl.numerics.enclosure import OUTWARD, ROUNDOFF, UNDERFLOW, Enclosure, Packed, inverse, refine
from exactfl.numerics.rationals import (
    ZERO,
    Budget,
    LinearSystem,
    Rational,
    TooMuchWork,
    array_of,
    enclose,
    exactly,
    exponent_of,
    matrix_of,
    modular_rank,
    power_of_two,
    root_up,
)

SUM, EUCLIDEAN, MAX = 1, 2, 3
_ORDERS = {"facets": SUM, "factor": EUCLIDEAN, "metric": EUCLIDEAN, "vertices": MAX, "finite": MAX}
BATCH_ENTRIES = 1 << 18
SMALL_DIMENSION = 16  # Up to here exact arithmetic is cheap whatever the entries, and a basis is simply inverted.
_RANK_ALLOWANCE = 1 << 15  # For each entry of the metric. It is spent once for a whole file, so it can be generous.


def batches(rows: int, width: int) -> list[slice]:
    """Parts of a matrix that may be too large to hold whole, such as a finite set's members by the blocks."""
    size = max(BATCH_ENTRIES // width, 1)
    return [slice(start, start + size) for start in range(0, rows, size)]


def exact_batches(rows: int, width: int) -> list[slice]:
    """Smaller parts, for rationals. They may be long, and a caller looks at its clock between parts."""
    return batches(rows, 16 * width)


def _norms(sizes: np.ndarray, order: int, side: int) -> np.ndarray:
    """The norms of non-negative rows, moved past their rounding: up for a side of 1, and down for −1."""
    top = sizes.max(axis=1, initial=0.0)
    if order == MAX:
        return top
    if order == SUM:
        norms = sizes.sum(axis=1)
    else:
        norms = top * np.sqrt(np.square(sizes / np.where(top > 0, top, 1.0)[:, None]).sum(axis=1))
    return norms * (1 + side * (sizes.shape[1] + 8) * ROUNDOFF * OUTWARD) + np.where(top > 0, side * UNDERFLOW, 0.0)


def norms_up(sizes: np.ndarray, order: int) -> np.ndarray:
    """Upper bounds on the norms of non-negative rows."""
    return _norms(sizes, order, 1)


def norm_bounds(rows: Enclosure, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Lower and upper bounds on the norms of enclosed rows. Where floats overflow they are 0 and ∞."""
    sizes, error = np.abs(rows.high), rows.error
    low = _norms(np.maximum(sizes - error, 0.0) * (1 - 4 * ROUNDOFF), order, -1)
    high = norms_up((sizes + error) * (1 + 4 * ROUNDOFF), order)
    known = np.isfinite(high)
    return np.where(known, np.maximum(low, 0.0), 0.0), np.where(known, high, np.inf)


class Norms(NamedTuple):
    """Norm k lies between `low[k]·2**exponents[k]` and `high[k]·2**exponents[k]`."""

    low: np.ndarray
    high: np.ndarray
    exponents: np.ndarray

    def in_unit(self, unit: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The bounds as multiples of `2**unit`."""
        low, high = np.ldexp(self.low, self.exponents - unit), np.ldexp(self.high, self.exponents - unit)
        return np.clip(low - 5e-324, 0.0, 1e308), high + np.where(self.high > 0, 5e-324, 0.0)


def _is_diagonal(matrix: np.ndarray) -> bool:
    return len(matrix) == matrix.shape[1] and np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal())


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
            self._square, self.map, self.facets = _facet_coordinates(matrix, description.bounds, basis)
        elif self.kind == "metric":
            self.whitener, self.map = _metric_coordinates(matrix, basis)
        else:
            self.map = Enclosure.of(matrix.T)
        self.width = self.map.high.shape[1]
        if self.kind != "facets":
            self.facets = Enclosure.of(np.empty((0, self.width)))
        self.coefficients = len(matrix) if self.kind == "metric" else self.width

    @cached_property
    def _to_native(self) -> Packed:
        return self.map.packed()

    @cached_property
    def _to_facets(self) -> Packed:
        return self.facets.transposed().packed()

    def embed(self, points: Enclosure) -> tuple[Enclosure, np.ndarray]:
        """Native rows of size near 1, and their exponents."""
        points, before = points.normalised()
        rows = (
            _in_basis(points, self._square, self._to_native) if self.kind == "facets" else points.times(self._to_native)
        )
        rows, after = rows.normalised()
        return rows, before + after

    def on_basis(self, point: np.ndarray) -> np.ndarray:
        """For a metric, the row of rationals with the same product with Q that is 0 off the basis."""
        basis, result = self.description.basis, np.full(point.shape, ZERO)
        if len(basis) == point.shape[1]:
            return point
        block = matrix_of(self.description.matrix[np.ix_(basis, basis)])
        result[0, basis] = block.solve(matrix_of(self.natives_exactly(point, Budget())[:, basis].T)).entries()
        return result

    def embed_exactly(self, point: np.ndarray) -> tuple[Enclosure, int]:
        """`embed` for one row of rationals, with no loss where it cancels. Not for facets."""
        image = self.on_basis(point) if self.kind == "metric" else self.natives_exactly(point, Budget())
        exponent = exponent_of(np.abs(image).max())
        enclosed = enclose(image * power_of_two(-exponent))
        row, more = self.embed(enclosed) if self.kind == "metric" else enclosed.normalised()
        return row, exponent + int(more[0])

    def norms(self, points: Enclosure) -> Norms:
        parts = []
        for part in batches(len(points.high), self.width) if self.kind == "finite" else [slice(None)]:
            rows, exponents = self.embed(points.pick(part))
            parts.append((*norm_bounds(rows, self.order), exponents))
        return Norms(*map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def to_slopes(self) -> Packed:
        """Takes a direction's coefficients to the data's coordinates."""
        return (self.map.transposed() if self.kind == "facets" else Enclosure.of(self.description.matrix)).packed()

    def gauges(self, coefficients: Enclosure) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds on the gauge that each row of coefficients proves."""
        if self.kind == "metric":
            return norm_bounds(coefficients.times(self._to_native), EUCLIDEAN)
        if self.kind == "facets":
            return norm_bounds(coefficients.times(self._to_facets), MAX)
        return norm_bounds(coefficients, EUCLIDEAN if self.kind == "factor" else SUM)

    @cached_property
    def _generator(self) -> np.ndarray:
        """The rows of the matrix that M is made of."""
        matrix = self.description.matrix
        return matrix[self.description.basis] if self.kind == "facets" else matrix

    @cached_property
    def needs_systems(self) -> bool:
        """Whether exact products with M are found by solving linear systems, which a budget may refuse."""
        return self.kind == "facets" and self.width > SMALL_DIMENSION and not _is_diagonal(self._generator)

    def normals_exactly(self, rows: np.ndarray | list[int] | slice) -> np.ndarray:
        """Some rows of A/b."""
        return exactly(self.description.matrix[rows]) / exactly(self.description.bounds[rows])[:, None]

    @cached_property
    def exact_normals(self) -> Any:
        return matrix_of(self.normals_exactly(slice(None)))

    @cached_property
    def exact_map(self) -> Any:
        """M, or Q for a metric, which is slow to find for many facets. `x·exact_map` pairs with coefficients."""
        if self.kind == "facets":
            return matrix_of(self.normals_exactly(self.description.basis)).inv()
        return matrix_of(self.description.matrix.T)

    @cached_property
    def exact_diagonal(self) -> np.ndarray | None:
        """The diagonal of `exact_map`, if it has no other entries."""
        if not _is_diagonal(self._generator):
            return None
        diagonal = exactly(self._generator.diagonal())
        return self._basis_bounds() / diagonal if self.kind == "facets" else diagonal

    @cached_property
    def exact_system(self) -> LinearSystem:
        return LinearSystem(self._generator)

    def _basis_bounds(self) -> np.ndarray:
        return exactly(self.description.bounds[self.description.basis])

    def natives_exactly(self, points: np.ndarray, budget: Budget) -> np.ndarray:
        """Rows of rationals times `exact_map`."""
        if self.exact_diagonal is not None:
            return points * self.exact_diagonal
        if self.needs_systems:
            return self.exact_system.solve(points, budget, transposed=True) * self._basis_bounds()
        return array_of(matrix_of(points) * self.exact_map)

    def slopes_exactly(self, coefficients: np.ndarray, budget: Budget) -> np.ndarray:
        """The directions that rows of rational coefficients stand for, in the data's coordinates."""
        if self.exact_diagonal is not None:
            return coefficients * self.exact_diagonal
        if self.needs_systems:
            return self.exact_system.solve(coefficients * self._basis_bounds(), budget)
        return array_of(self.exact_map * matrix_of(coefficients.T)).T

    def norms_exactly(self, points: np.ndarray, budget: Budget) -> list[Rational]:
        """The native norms of rows of rationals, rounded up where they are irrational."""
        natives = self.natives_exactly(points, budget)
        if self.order == EUCLIDEAN:
            return list(map(root_up, (natives * (points if self.kind == "metric" else natives)).sum(axis=1)))
        return list(np.abs(natives).sum(axis=1) if self.order == SUM else np.abs(natives).max(axis=1))

    def gauge_exactly(self, coefficients: np.ndarray, slope: np.ndarray | None = None) -> Rational:
        """The gauge that one row of rational coefficients proves. Its `slope`, if known, saves solving for it."""
        if self.kind == "metric":
            return self.norms_exactly(coefficients[None], Budget())[0]
        if self.kind == "factor":
            return root_up(coefficients.dot(coefficients))
        if self.kind != "facets":
            return sum(map(abs, coefficients), ZERO)
        if len(self.description.matrix) == self.width:  # The coefficients are the products with the basis.
            return max(map(abs, coefficients))
        slope = self.slopes_exactly(coefficients[None], Budget())[0] if slope is None else slope
        return max(map(abs, (self.exact_normals * matrix_of(slope[:, None])).entries()))


def _facet_coordinates(matrix: np.ndarray, bounds: np.ndarray, basis: np.ndarray) -> tuple[Enclosure, ...]:
    """The basis rows of A/b, their inverse, and every row in their coordinates."""
    if len(basis) != matrix.shape[1] or not (bounds > 0).all():
        raise InvalidCertificate("a polytope needs positive bounds and a basis of d facets")
    normals = Enclosure.of(matrix)
    if (bounds != 1).any():
        reciprocals = enclose(1 / exactly(bounds))
        normals = Enclosure(*(np.diag(part[0]) for part in reciprocals)).times(normals)
    square, others = normals.pick(basis), np.setdiff1d(np.arange(len(matrix)), basis)
    native, facets = inverse(square), Enclosure.of(np.zeros(matrix.shape))
    facets.high[basis, np.arange(len(basis))] = 1.0
    if len(others):
        for whole, part in zip(facets, _in_basis(normals.pick(others), square, native.packed()), strict=True):
            whole[others] = part
    return square, native, facets


def _in_basis(rows: Enclosure, square: Enclosure, inverted: Packed) -> Enclosure:
    """rows·A⁻¹. A thin set's inverse has large errors, which h + (rows − h·A)·A⁻¹ multiplies only by a small rest."""
    first = rows.times(inverted)
    if (first.radius.max(axis=1) <= 2.0**-60 * np.abs(first.high).max(axis=1)).all():
        return first
    second = first.centre().plus(rows.plus(first.centre().times(square), -1.0).times(inverted))
    better = second.radius < first.radius
    return Enclosure(*(np.where(better, new, old) for new, old in zip(second, first, strict=True)))


def _metric_coordinates(metric: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, Enclosure]:
    """With ‖WᵀQ_BB·W − I‖ ≤ ε < 1 and rank Q = |B|, Q is semidefinite and ‖x‖_S ≤ (1 + ε)·‖x·Q_B·W‖₂."""
    if metric.shape[0] != metric.shape[1] or (metric != metric.T).any():
        raise InvalidCertificate("the metric is not symmetric")
    if not len(basis):
        _check_rank(metric, basis)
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
    _check_rank(metric, basis)
    native = rows.transposed().times(whitener)
    radius = (native.radius + defect * (np.abs(native.high) + native.radius)) * OUTWARD
    return whitener.scaled(halves).high, Enclosure(native.high, native.low, radius)


def _check_rank(metric: np.ndarray, basis: np.ndarray) -> None:
    """With Q_BB invertible, rank Q = |B| exactly when Q_NN = Q_NB·Q_BB⁻¹·Q_BN for the other rows N."""
    copies = {row.tobytes() for row in metric[basis]}
    distinct = {row.tobytes(): i for i, row in enumerate(metric) if row.any()}
    # A zero or repeated row adds no rank.
    others = np.array([i for row, i in distinct.items() if row not in copies], np.int64)
    if not len(others):
        return
    fault = InvalidCertificate("the metric's rank is not the size of its basis")
    if not len(basis) or modular_rank(metric) > len(basis):
        raise fault
    across, budget = exactly(metric[np.ix_(others, basis)]), Budget(_RANK_ALLOWANCE * max(len(metric), 100) ** 2)
    try:
        solved = LinearSystem(metric[np.ix_(basis, basis)]).solve(across, budget)
    except TooMuchWork:
        raise TooMuchWork("the metric's rank is past the limit on exact work: give S by a factor instead") from None
    if matrix_of(across) * matrix_of(solved.T) != matrix_of(metric[np.ix_(others, others)]):
        raise fault
