"""The set S as raw arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

Kind = Literal["facets", "vertices", "factor", "metric", "finite"]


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

    `bounds` is empty unless `kind` is `"facets"`.
    """

    kind: Kind
    matrix: np.ndarray
    bounds: np.ndarray
    basis: np.ndarray

    def same_as(self, other: SetDescription) -> bool:
        return (
            self.kind == other.kind
            and np.array_equal(self.matrix, other.matrix)
            and np.array_equal(self.bounds, other.bounds)
        )
