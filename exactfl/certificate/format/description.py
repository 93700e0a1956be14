"""The set S as raw arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

Kind = Literal["facets", "vertices", "factor", "metric", "finite", "ball"]


@dataclass(frozen=True, eq=False)
class SetDescription:
    """A symmetric set, each float read as the exact number it is.

    | `kind` | S | `matrix` | `basis` indexes |
    |---|---|---|---|
    | `"facets"` | `abs(Av) ≤ bounds` | A, p×d | d independent rows |
    | `"vertices"` | the hull of ±rows | V, p×d | rank-many independent rows |
    | `"finite"` | ±rows | V, p×d | rank-many independent rows |
    | `"factor"` | `L·B_2` | Lᵀ, p×d | rank-many independent rows |
    | `"metric"` | `‖x‖_S² = xᵀQx` | Q, d×d, symmetric | a definite principal block of Q's rank |
    | `"ball"` | `B_2` | 0×d | nothing |

    `bounds` is empty unless `kind` is `"facets"`.
    """

    kind: Kind
    matrix: np.ndarray
    bounds: np.ndarray
    basis: np.ndarray

    @property
    def is_identity(self) -> bool:
        p, d = self.matrix.shape
        return p == d == np.count_nonzero(self.matrix) and bool((self.matrix.diagonal() == 1).all())

    @property
    def is_ball(self) -> bool:
        """Version 1 has only the factor I for it."""
        return self.kind == "ball" or (self.kind == "factor" and self.is_identity)

    def same_as(self, other: SetDescription) -> bool:
        if self.is_ball and other.is_ball:
            return self.matrix.shape[1] == other.matrix.shape[1]
        return (
            self.kind == other.kind
            and np.array_equal(self.matrix, other.matrix)
            and np.array_equal(self.bounds, other.bounds)
        )
