"""Finite sets of directions."""

from __future__ import annotations

from typing import Any

from exactfl.data.arrays import as_matrix
from exactfl.data.labels import labels_of
from exactfl.data.limits import MAX_FINITE_PROJECTIONS, MAX_FINITE_ROWS
from exactfl.sets.base import Form, SymmetricSet, identity, own_copy
from exactfl.sets.flat import AS_GIVEN, flat_points
from exactfl.sets.polyhedral import LargestProduct, LeastCombination
from exactfl.sets.span import RowSpan


class FiniteSet(SymmetricSet):
    """The rows of V and their negatives, without their hull. The norm and gauge are the hull's, but H is not.

    Args:
        V: p×d, one direction in each row.
        rank: The rank of a set that is flat only up to rounding. S becomes an exactly flat set within 1e-7 of it.
    """

    convex = False

    def __init__(self, V: Any, *, rank: int | None = None) -> None:
        span = RowSpan(*flat_points(own_copy(as_matrix(V, "V"), "rows of V", MAX_FINITE_ROWS), rank, "V"))
        norm, gauge = LargestProduct(span), LeastCombination(span)
        self._define(_MEMBERS, span.matrix, span.basis, labels_of(V), norm=norm, gauge=gauge)

    @classmethod
    def axes(cls, d: int) -> FiniteSet:
        """{±e_j}, for which the median objective gives the coordinate-wise median of means."""
        return cls(identity(d))


_MEMBERS = Form(
    "finite", lambda S, order: FiniteSet(S.matrix[:, order], rank=AS_GIVEN), "axes", "rows of S", MAX_FINITE_PROJECTIONS
)
