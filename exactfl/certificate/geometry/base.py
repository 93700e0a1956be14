"""What the checker asks of a set. Each kind has *normalised coordinates*, in which its norm is a plain one.

A point x has the coordinates x·M. A direction u is stated by coefficients c, with <x, u> = <x·M, c> unless the kind
says otherwise.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from exactfl.certificate.format.description import SetDescription
from exactfl.numerics.enclosure import OUTWARD, ROUNDOFF, UNDERFLOW, Enclosure, Packed
from exactfl.numerics.rationals import (
    Budget,
    Rational,
    array_of,
    enclose,
    exactly,
    exponent_of,
    floats,
    matrix_of,
    power_of_two,
)

SUM, EUCLIDEAN, MAX = 1, 2, 3
BATCH_ENTRIES = 1 << 18
SMALL_DIMENSION = 16  # Up to here exact arithmetic is cheap whatever the entries, and a basis is simply inverted.
MAX_WIDTH = 2000
MAX_PRODUCT = 10**9
MAX_NORMALISED_ENTRIES = 10**7  # Where the normalised rows, which are held whole, are wider than the block means.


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


def is_diagonal(matrix: np.ndarray) -> bool:
    return len(matrix) == matrix.shape[1] and np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal())


class WithExactCaches:
    """Exact arithmetic is set up on first use, in attributes named `exact_…` that are not pickled. Nor are `spans`."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith(("exact_", "spans"))}


class Geometry(WithExactCaches, ABC):
    """Building one proves that the set is well formed. By default M is the transpose of the set's matrix."""

    order: ClassVar[int]  # of the norm in normalised coordinates
    convex: ClassVar[bool] = True
    smooth: ClassVar[bool] = False  # An ellipsoid, whose optimum is irrational in general.
    has_matrix: ClassVar[bool] = True  # Does its description hold any rows?
    has_bounds: ClassVar[bool] = False  # Does its description hold a bound for each row?
    has_exact_map: ClassVar[bool] = True  # Are a direction's coefficients its normalised coordinates?
    needs_systems = False  # Are exact products with M found by linear systems, which a budget may refuse?

    def __init__(self, description: SetDescription) -> None:
        self.description, self.kind = description, description.kind
        self.d, self.rank = description.matrix.shape[1], len(description.basis)
        self.map = self._coordinates()
        self.width = self.map.high.shape[1]

    @classmethod
    def is_within_limits(cls, K: int, p: int, d: int) -> bool:
        """For K blocks and a p×d matrix."""
        return max(p, d) <= MAX_WIDTH and K * p <= (MAX_NORMALISED_ENTRIES if p > d else MAX_PRODUCT)

    def _coordinates(self) -> Enclosure:
        return Enclosure.of(self.description.matrix.T)

    @cached_property
    def spans(self) -> dict[int, Any]:
        """What the views of some block means share."""
        return {}

    @property
    def float_map(self) -> Any:
        """M in floats, to multiply by."""
        return self.map.high

    @cached_property
    def facets(self) -> Enclosure:
        """Normalised rows of norm at most 1, which a core may use beside the blocks."""
        return Enclosure.of(np.empty((0, self.width)))

    def normals_exactly(self, rows: np.ndarray | list[int] | slice) -> np.ndarray:
        """Some of the `facets` in the data's coordinates, in rationals."""
        return np.empty((0, self.d), object)[rows]

    @property
    def coefficients(self) -> int:
        """How many numbers state a direction."""
        return self.width

    @cached_property
    def _packed_map(self) -> Packed:
        return self.map.packed()

    def _times_map(self, points: Enclosure) -> Enclosure:
        return points.times(self._packed_map)

    def embed(self, points: Enclosure) -> tuple[Enclosure, np.ndarray]:
        """Normalised rows of size near 1, and their exponents."""
        points, before = points.normalised()
        rows, after = self._times_map(points).normalised()
        return rows, before + after

    def embed_exactly(self, point: np.ndarray) -> tuple[Enclosure, int]:
        """`embed` for one row of rationals, with no loss where a flat set makes it cancel."""
        return enclosed_row(self.normalised_exactly(point, Budget()))

    def norms(self, points: Enclosure) -> Norms:
        rows, exponents = self.embed(points)
        return Norms(*norm_bounds(rows, self.order), exponents)

    @cached_property
    def column_norms(self) -> np.ndarray:
        """About the norm of each of the data's unit vectors."""
        return norms_up(np.abs(self.map.high), self.order)

    def box_norm(self, sizes: np.ndarray) -> float:
        """About the largest norm of a point whose coordinates are no larger than these, erring high."""
        return float(norms_up((sizes @ np.abs(self.map.high))[None], self.order)[0])

    def axes(self) -> np.ndarray:
        """The coefficients of a basis of the span of S, and then of its negatives."""
        rows = np.zeros((self.rank, self.coefficients))
        rows[np.arange(self.rank), self.description.basis] = 1.0
        return np.vstack([rows, -rows])

    def coefficients_of(self, directions: np.ndarray) -> np.ndarray:
        """How a certificate states some normalised directions."""
        return directions

    def normalised_of(self, coefficients: np.ndarray) -> np.ndarray:
        """The reverse of `coefficients_of`, in floats."""
        return floats(coefficients)

    def on_basis(self, coefficients: np.ndarray) -> np.ndarray:
        """One row of rationals for the same direction, with no part that floats would have to cancel."""
        return coefficients

    @cached_property
    def to_slopes(self) -> Packed:
        """Takes a direction's coefficients to the data's coordinates."""
        return Enclosure.of(self.description.matrix).packed()

    def slopes_of(self, coefficients: Enclosure) -> Enclosure:
        return coefficients.times(self.to_slopes)

    def enclosed_slopes(self, coefficients: np.ndarray) -> tuple[Enclosure, np.ndarray]:
        """Each direction in the data's coordinates, and at least its gauge."""
        enclosed = enclose(coefficients)
        return self.slopes_of(enclosed), self.gauges(enclosed)[1]

    @property
    def has_dependent_coefficients(self) -> bool:
        """Can a polytope's direction be stated in many ways, which prove different gauges?"""
        return self.coefficients > self.rank and not self.smooth

    def needs_balancing(self, coefficients: np.ndarray) -> bool:
        """Does a bound on the minimum append the negative of these directions' sum?"""
        return True

    @abstractmethod
    def gauges(self, coefficients: Enclosure) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds on the gauge that each row of coefficients proves."""

    @abstractmethod
    def gauge_exactly(self, coefficients: np.ndarray, slope: np.ndarray | None = None) -> Rational:
        """The gauge that one row of rational coefficients proves. Its `slope`, if known, saves solving for it."""

    @abstractmethod
    def norms_exactly(self, points: np.ndarray, budget: Budget) -> list[Rational]:
        """The norms of the normalised rows of rationals, rounded up where they are irrational."""

    @cached_property
    def exact_map(self) -> Any:
        """`x·exact_map` pairs with coefficients."""
        return matrix_of(self.description.matrix.T)

    @cached_property
    def exact_diagonal(self) -> np.ndarray | None:
        """The diagonal of `exact_map`, if it has no other entries."""
        return exactly(self.description.matrix.diagonal()) if is_diagonal(self.description.matrix) else None

    def normalised_exactly(self, points: np.ndarray, budget: Budget) -> np.ndarray:
        """Rows of rationals times `exact_map`."""
        if self.exact_diagonal is not None:
            return points * self.exact_diagonal
        return array_of(matrix_of(points) * self.exact_map)

    def slopes_exactly(self, coefficients: np.ndarray, budget: Budget) -> np.ndarray:
        """The directions that rows of rational coefficients stand for, in the data's coordinates."""
        if self.exact_diagonal is not None:
            return coefficients * self.exact_diagonal
        return array_of(self.exact_map * matrix_of(coefficients.T)).T

    def sum_exactly(self, coefficients: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """A weighted sum of directions, in the data's coordinates."""
        return self.slopes_exactly(weights.dot(exactly(coefficients))[None], Budget())[0]


def enclosed_row(row: np.ndarray) -> tuple[Enclosure, int]:
    """One row of rationals of any size, as an enclosure of size near 1 and its exponent."""
    exponent = exponent_of(np.abs(row).max())
    enclosed, more = enclose(row * power_of_two(-exponent)).normalised()
    return enclosed, exponent + int(more[0])
