"""What every kind of set can do."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from exactfl.certificate.format.description import Kind, SetDescription
from exactfl.data.arrays import as_vectors, read_only
from exactfl.data.labels import Labels, matching_order
from exactfl.data.limits import MAX_BLOCK_MEAN_ENTRIES, MAX_BLOCKS, MAX_DIMENSION, check_block_means, check_limit
from exactfl.data.scalars import as_integer
from exactfl.errors import InvalidArgument
from exactfl.sets.span import RowSpan


class Norm(ABC):
    """A norm of each row of an n×d array. For a flat S it may be zero on a subspace, or infinite off one."""

    def __init__(self, span: RowSpan) -> None:
        self.span = span

    @abstractmethod
    def values(self, vectors: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def subgradients(self, vectors: np.ndarray) -> np.ndarray: ...

    def rough_values(self, vectors: np.ndarray) -> np.ndarray:
        """The values to within a modest factor, with no linear program."""
        return self.values(vectors)


@dataclass(frozen=True)
class Form:
    """One way of giving a set. Each set's file defines its own, and `from_description` finds them by `kind`.

    Attributes:
        kind: Its name in a certificate.
        rebuild: From a description and an order of its coordinates to the set.
        standard: The constructor that gives the identity matrix.
        rows_are: What the matrix's rows are to a user.
        most_projections: The limit on K times their number.
        most_entries: The limit on K·d.
    """

    kind: Kind
    rebuild: Callable[[SetDescription, Any], SymmetricSet]
    standard: str
    rows_are: str = "rows of S"
    most_projections: int = sys.maxsize
    most_entries: int = MAX_BLOCK_MEAN_ENTRIES

    def __post_init__(self) -> None:
        _FORMS[self.kind] = self


_FORMS: dict[str, Form] = {}


@dataclass(frozen=True, init=False, eq=False, repr=False)
class SymmetricSet:
    """A bounded set with S = −S. Sets are immutable.

    Attributes:
        description: The set as read-only arrays, as a certificate stores it.
        labels: The names of the coordinates, if the set was built from a DataFrame.
        convex: False for a finite set.
    """

    description: SetDescription
    labels: Labels | None
    support: Norm  # The support function, which is the norm. Heuristics and theory choose formulas by its class.
    _form: Form
    _gauge: Norm
    convex: ClassVar[bool] = True

    @property
    def d(self) -> int:
        """The dimension of the space."""
        return self.description.matrix.shape[1]

    @property
    def rank(self) -> int:
        """The dimension of the span of S. It is less than d if S is flat."""
        return len(self.support.span.basis)

    def norm(self, x: Any) -> Any:
        """‖x‖_S, the largest <v, x> over v in S, along the last axis."""
        return self._apply(self.support.values, x, "x")

    def gauge(self, v: Any) -> Any:
        """The least s ≥ 0 with v in s times the convex hull of S, along the last axis.

        It is infinite where v leaves the span of a flat S by more than rounding explains.
        """
        return self._apply(self._gauge.values, v, "v")

    def norm_subgradient(self, x: Any) -> np.ndarray:
        """A v in S with <v, x> = ‖x‖_S, along the last axis. It is 0 where the norm is 0."""
        return self._apply(self.support.subgradients, x, "x")

    def gauge_subgradient(self, v: Any) -> np.ndarray:
        """An x with ‖x‖_S ≤ 1 and <v, x> = gauge(v), along the last axis. The gauge must be finite."""
        return self._apply(self._gauge.subgradients, v, "v")

    def aligned_to(self, columns: Labels | None) -> SymmetricSet:
        """This set with its coordinates in the order of `columns`. Labels that do not match are refused."""
        order = matching_order(self.labels, columns, "S")
        return self if order is None else from_description(self.description, columns, order)

    def rough_norm(self, vectors: np.ndarray) -> np.ndarray:
        """The norm of each row to within a modest factor, with no linear program. The rows are not checked."""
        return self.support.rough_values(vectors)

    @property
    def most_blocks(self) -> int:
        """The largest K that the limits allow with this set."""
        by_rows = self._form.most_projections // max(len(self.description.matrix), 1)
        return min(MAX_BLOCKS, self._form.most_entries // self.d, by_rows)

    def check_blocks(self, K: int) -> None:
        """Refuse a number of blocks that is past a limit for this kind of set."""
        check_block_means(K, self.d, self._form.most_entries)
        size = K * len(self.description.matrix)
        check_limit(f"K times the number of {self._form.rows_are}", size, self._form.most_projections)

    def __reduce__(self) -> tuple[Any, ...]:
        return from_description, (self.description, self.labels)

    def __repr__(self) -> str:
        name, matrix = type(self).__name__, self.description.matrix
        if self.description.is_ball or (self.description.is_identity and (self.description.bounds == 1).all()):
            return f"{name}.{self._form.standard}({self.d})"
        flat = f", rank {self.rank}" if self.rank < self.d else ""
        rows, columns = (self.d, len(matrix)) if self._form.kind == "factor" else (len(matrix), self.d)  # As given.
        return f"{name}({self._form.kind} {rows}×{columns}{flat})"

    def _define(
        self,
        form: Form,
        matrix: np.ndarray,
        basis: np.ndarray,
        labels: Labels | None,
        *,
        norm: Norm,
        gauge: Norm,
        bounds: np.ndarray | None = None,
    ) -> None:
        bounds = np.empty(0) if bounds is None else bounds
        description = SetDescription(form.kind, read_only(matrix), read_only(bounds), read_only(basis.astype(np.int64)))
        vars(self).update(description=description, labels=labels, _form=form, support=norm, _gauge=gauge)

    def _apply(self, function: Callable[[np.ndarray], np.ndarray], value: Any, name: str) -> Any:
        vectors = as_vectors(value, name, self.d, self.labels)
        answers = function(vectors.reshape(-1, self.d))
        return answers.reshape(vectors.shape[:-1] + answers.shape[1:])[()]


def from_description(
    description: SetDescription, labels: Labels | None = None, order: Any = slice(None)
) -> SymmetricSet:
    """The set that a certificate describes. It is validated again, and its basis is found again."""
    S = _FORMS[description.kind].rebuild(description, order)
    vars(S).update(labels=labels)
    return S


def check_set(S: Any) -> None:
    if not isinstance(S, SymmetricSet):
        raise InvalidArgument(f"S must be a Polytope, an Ellipsoid or a FiniteSet, not {type(S).__name__}.")


def own_copy(matrix: np.ndarray, rows_are: str, most_rows: int) -> np.ndarray:
    """A copy of a set's p×d matrix, if it is within the limits."""
    check_limit("d, the dimension of S,", matrix.shape[1], MAX_DIMENSION)
    check_limit(f"The number of {rows_are}", len(matrix), most_rows)
    return matrix.copy(order="C")


def identity(d: int) -> np.ndarray:
    return np.eye(as_integer(d, "d", 1, MAX_DIMENSION))
