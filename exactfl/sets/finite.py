"""Finite sets of directions."""

from __future__ import annotations

from typing import Any

from exactfl.data.arrays import as_matrix
from exactfl.data.labels import labels_of
from exactfl.data.limits import MAX_FINITE_PROJECTIONS, MAX_FINITE_ROWS, check_limit
from exactfl.sets.base import SymmetricSet, identity, own_copy
from exactfl.sets.polyhedral import LargestProduct, LeastCombination
from exactfl.sets.rank import independent_rows
from exactfl.sets.span import RowSpan


class FiniteSet(SymmetricSet):
    """The rows of V and their negatives, without their hull. The norm and gauge are the hull's, but H is not.

    Args:
        V: p×d, one direction in each row.
    """

    convex = False

    def __init__(self, V: Any) -> None:
        members = own_copy(as_matrix(V, "V"), "rows of V", MAX_FINITE_ROWS)
        span = RowSpan(members, independent_rows(members, members, "V makes S flat only up to rounding."))
        self._define(
            "finite", members, span.basis, labels_of(V), norm=LargestProduct(span), gauge=LeastCombination(span)
        )

    @classmethod
    def axes(cls, d: int) -> FiniteSet:
        """{±e_j}, for which the median objective gives the coordinate-wise median of means."""
        return cls(identity(d))

    def check_blocks(self, K: int) -> None:
        check_limit("K times the number of rows of S", K * len(self.description.matrix), MAX_FINITE_PROJECTIONS)
