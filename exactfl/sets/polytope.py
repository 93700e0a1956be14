"""Symmetric polytopes, by their facets or by their vertices."""

from __future__ import annotations

from typing import Any

import numpy as np

from exactfl.data.arrays import as_floats, as_matrix
from exactfl.data.labels import check_same_rows, labels_of
from exactfl.data.limits import MAX_POLYTOPE_ROWS
from exactfl.errors import InvalidArgument
from exactfl.sets.base import SymmetricSet, identity, own_copy
from exactfl.sets.polyhedral import LargestProduct, LeastCombination
from exactfl.sets.rank import independent_rows
from exactfl.sets.span import RowSpan


class Polytope(SymmetricSet):
    """The polytope {v : abs(A·v) ≤ b}. It must be bounded.

    Args:
        A: p×d, one row for each pair of opposite facets. Zero, repeated and slack rows are allowed.
        b: A positive bound for all rows, or one for each.
    """

    def __init__(self, A: Any, b: Any = 1) -> None:
        facets = own_copy(as_matrix(A, "A"), "rows of A", MAX_POLYTOPE_ROWS)
        bounds = _as_bounds(b, len(facets))
        check_same_rows(b, A, "b", "A")
        try:
            with np.errstate(over="raise", under="raise"):
                weighted = facets / bounds[:, None]
        except FloatingPointError:
            raise InvalidArgument("A divided by b leaves the range of float64. Rescale the polytope.") from None
        basis = independent_rows(facets, weighted, "A and b make S unbounded or flat only up to rounding.")
        if len(basis) < facets.shape[1]:
            raise InvalidArgument(
                f"The polytope is unbounded: A has rank {len(basis)}, and needs rank {facets.shape[1]}."
            )
        span = RowSpan(weighted, basis)
        norm, gauge = LeastCombination(span), LargestProduct(span)
        self._define("facets", facets, basis, labels_of(A), norm=norm, gauge=gauge, bounds=bounds)

    @classmethod
    def from_vertices(cls, V: Any) -> Polytope:
        """The convex hull of the rows of V and their negatives. It may be exactly flat."""
        vertices = own_copy(as_matrix(V, "V"), "rows of V", MAX_POLYTOPE_ROWS)
        span = RowSpan(vertices, independent_rows(vertices, vertices, "V makes S flat only up to rounding."))
        S = cls.__new__(cls)
        S._define(
            "vertices", vertices, span.basis, labels_of(V), norm=LargestProduct(span), gauge=LeastCombination(span)
        )
        return S

    @classmethod
    def box(cls, d: int) -> Polytope:
        """The ℓ∞ ball, which measures error in the ℓ1 norm."""
        return cls(identity(d))

    @classmethod
    def cross(cls, d: int) -> Polytope:
        """The solid ℓ1 ball, which measures error in the ℓ∞ norm."""
        return cls.from_vertices(identity(d))


def _as_bounds(b: Any, rows: int) -> np.ndarray:
    bounds = as_floats(b, "b")
    if bounds.shape not in ((), (rows,)):
        raise InvalidArgument(
            f"b must be one number, or one for each of the {rows} rows of A, not shape {bounds.shape}."
        )
    if bounds.min() <= 0:
        place = f" at index {bounds.argmin()}" if bounds.ndim else ""
        raise InvalidArgument(f"b must be positive, but is {bounds.min()}{place}.")
    return np.full(rows, bounds)
