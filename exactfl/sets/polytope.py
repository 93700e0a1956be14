"""Symmetric polytopes, by their facets or by their vertices."""

from __future__ import annotations

from typing import Any

import numpy as np

from exactfl.data.arrays import as_floats, as_matrix
from exactfl.data.labels import check_same_rows, labels_of
from exactfl.data.limits import MAX_GENERATOR_PROJECTIONS, MAX_POLYTOPE_ROWS
from exactfl.data.scalars import as_integer
from exactfl.errors import InvalidArgument
from exactfl.sets.base import Form, SymmetricSet, identity, own_copy
from exactfl.sets.flat import AS_GIVEN, flat_points
from exactfl.sets.polyhedral import LargestProduct, LeastCombination
from exactfl.sets.rank import independent_rows
from exactfl.sets.span import RowSpan

_FOR_DIRECTIONS = "If the rows are directions in which to measure error, use Polytope.from_vertices, which takes rank=."


class Polytope(SymmetricSet):
    """The polytope {v : abs(A·v) ≤ b}. It must be bounded.

    Args:
        A: p×d, one row for each pair of opposite facets. Zero, repeated and slack rows are allowed.
        b: A positive bound for all rows, or one for each.
        rank: Only d is accepted, since facets bound no flat set. For a flat one, use `from_vertices`.
    """

    def __init__(self, A: Any, b: Any = 1, *, rank: int | None = None) -> None:
        facets = own_copy(as_matrix(A, "A"), "rows of A", MAX_POLYTOPE_ROWS)
        bounds = _as_bounds(b, len(facets))
        check_same_rows(b, A, "b", "A")
        try:
            with np.errstate(over="raise", under="raise"):
                weighted = facets / bounds[:, None]
        except FloatingPointError:
            raise InvalidArgument("A divided by b leaves the range of float64. Rescale the polytope.") from None
        basis, d = independent_rows(facets, weighted), facets.shape[1]
        if rank is not None and as_integer(rank, "rank", 0, d) < d:
            raise InvalidArgument(f"Facets of rank {rank} would leave the polytope unbounded. {_FOR_DIRECTIONS}")
        if basis is None:
            raise InvalidArgument(f"A and b make S unbounded or flat only up to rounding. {_FOR_DIRECTIONS}")
        if len(basis) < d:
            raise InvalidArgument(
                f"The polytope is unbounded: A has rank {len(basis)}, and needs rank {d}. {_FOR_DIRECTIONS}"
            )
        span = RowSpan(weighted, basis)
        norm, gauge = LeastCombination(span), LargestProduct(span)
        self._define(_FACETS, facets, basis, labels_of(A), norm=norm, gauge=gauge, bounds=bounds)

    @classmethod
    def from_vertices(cls, V: Any, *, rank: int | None = None) -> Polytope:
        """The convex hull of the rows of V and their negatives. It may be exactly flat.

        Args:
            V: p×d, one row for each pair of opposite vertices. Rows inside the hull are allowed.
            rank: The rank of a set that is flat only up to rounding. S becomes an exactly flat set within 1e-7 of it.
        """
        span = RowSpan(*flat_points(own_copy(as_matrix(V, "V"), "rows of V", MAX_POLYTOPE_ROWS), rank, "V"))
        S, norm, gauge = cls.__new__(cls), LargestProduct(span), LeastCombination(span)
        S._define(_VERTICES, span.matrix, span.basis, labels_of(V), norm=norm, gauge=gauge)
        return S

    @classmethod
    def box(cls, d: int) -> Polytope:
        """The ℓ∞ ball, which measures error in the ℓ1 norm."""
        return cls(identity(d))

    @classmethod
    def cross(cls, d: int) -> Polytope:
        """The solid ℓ1 ball, which measures error in the ℓ∞ norm."""
        return cls.from_vertices(identity(d))


_FACETS = Form("facets", lambda S, order: Polytope(S.matrix[:, order], S.bounds), "box")
_VERTICES = Form(
    "vertices",
    lambda S, order: Polytope.from_vertices(S.matrix[:, order], rank=AS_GIVEN),
    "cross",
    "vertices of S",
    MAX_GENERATOR_PROJECTIONS,
)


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
