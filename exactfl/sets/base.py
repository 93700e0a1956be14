"""What every kind of set can do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from exactfl.certificate.format.description import Kind, SetDescription
from exactfl.data.arrays import as_vectors, read_only
from exactfl.data.labels import Labels, matching_order
from exactfl.data.limits import (
    MAX_BLOCK_MEAN_ENTRIES,
    MAX_BLOCKS,
    MAX_DIMENSION,
    MAX_FINITE_PROJECTIONS,
    MAX_GENERATOR_PROJECTIONS,
    check_limit,
)
from exactfl.data.scalars import as_integer
from exactfl.errors import InvalidArgument

_GENERATORS = {"vertices": "vertices of S", "factor": "columns of the factor of S"}


class Norm(ABC):
    """A norm of each row of an n×d array. For a flat S it may be zero on a subspace, or infinite off one."""

    @abstractmethod
    def values(self, vectors: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def subgradients(self, vectors: np.ndarray) -> np.ndarray: ...

    def rough_values(self, vectors: np.ndarray) -> np.ndarray:
        return self.values(vectors)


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
    _norm: Norm
    _gauge: Norm
    convex: ClassVar[bool] = True

    @property
    def d(self) -> int:
        """The dimension of the space."""
        return self.description.matrix.shape[1]

    @property
    def rank(self) -> int:
        """The dimension of the span of S. It is less than d if S is flat."""
        return len(self.description.basis)

    def norm(self, x: Any) -> Any:
        """‖x‖_S, the largest <v, x> over v in S, along the last axis."""
        return self._apply(self._norm.values, x, "x")

    def gauge(self, v: Any) -> Any:
        """The least s ≥ 0 with v in s times the convex hull of S, along the last axis.

        It is infinite where v leaves the span of a flat S by more than rounding explains.
        """
        return self._apply(self._gauge.values, v, "v")

    def norm_subgradient(self, x: Any) -> np.ndarray:
        """A v in S with <v, x> = ‖x‖_S, along the last axis. It is 0 where the norm is 0."""
        return self._apply(self._norm.subgradients, x, "x")

    def gauge_subgradient(self, v: Any) -> np.ndarray:
        """An x with ‖x‖_S ≤ 1 and <v, x> = gauge(v), along the last axis. The gauge must be finite."""
        return self._apply(self._gauge.subgradients, v, "v")

    def aligned_to(self, columns: Labels | None) -> SymmetricSet:
        """This set with its coordinates in the order of `columns`. Labels that do not match are refused."""
        from exactfl.sets.rebuild import from_description

        order = matching_order(self.labels, columns, "S")
        if order is None:
            return self
        return from_description(replace(self.description, matrix=self._reordered(order)), columns)

    def rough_norm(self, vectors: np.ndarray) -> np.ndarray:
        """The norm of each row to within a modest factor, with no linear program. The rows are not checked."""
        return self._norm.rough_values(vectors)

    @property
    def most_blocks(self) -> int:
        """The largest K that the limits allow with this set."""
        most = min(MAX_BLOCKS, MAX_BLOCK_MEAN_ENTRIES // self.d)
        if self.description.kind in _GENERATORS:
            return min(most, MAX_GENERATOR_PROJECTIONS // len(self.description.matrix))
        return most if self.convex else min(most, MAX_FINITE_PROJECTIONS // len(self.description.matrix))

    def check_blocks(self, K: int) -> None:
        """Refuse a number of blocks that is past a limit for this kind of set."""
        if generators := _GENERATORS.get(self.description.kind):
            size = K * len(self.description.matrix)
            check_limit(f"K times the number of {generators}", size, MAX_GENERATOR_PROJECTIONS)

    def __reduce__(self) -> tuple[Any, ...]:
        from exactfl.sets.rebuild import from_description

        return from_description, (self.description, self.labels)

    def __repr__(self) -> str:
        rows, rank = len(self.description.matrix), len(self.description.basis)
        flat = f", rank {rank}" if rank < self.d else ""
        return f"{type(self).__name__}({self.description.kind} {rows}×{self.d}{flat})"

    def _define(
        self,
        kind: Kind,
        matrix: np.ndarray,
        basis: np.ndarray,
        labels: Labels | None,
        *,
        norm: Norm,
        gauge: Norm,
        bounds: np.ndarray | None = None,
    ) -> None:
        bounds = np.empty(0) if bounds is None else bounds
        description = SetDescription(kind, read_only(matrix), read_only(bounds), read_only(basis.astype(np.int64)))
        vars(self).update(description=description, labels=labels, _norm=norm, _gauge=gauge)

    def _reordered(self, order: list[int]) -> np.ndarray:
        return self.description.matrix[:, order]

    def _apply(self, function: Callable[[np.ndarray], np.ndarray], value: Any, name: str) -> Any:
        vectors = as_vectors(value, name, self.d, self.labels)
        answers = function(vectors.reshape(-1, self.d))
        return answers.reshape(vectors.shape[:-1] + answers.shape[1:])[()]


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
