"""Linear constraints on mu as raw arrays."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

MAX_COLUMNS, MAX_ROWS, MAX_ENTRIES = 2_000, 10_000, 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Constraints:
    """`lower ≤ (mu, matrix·mu) ≤ upper`, each float read as the exact number it is.

    So the first d *rows* bound the coordinates, and the others are those of the m×d matrix. A side may be infinite.
    """

    matrix: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @property
    def is_within_limits(self) -> bool:
        m, d = self.matrix.shape
        return d <= MAX_COLUMNS and m <= MAX_ROWS and m * d <= MAX_ENTRIES

    @property
    def count(self) -> int:
        """How many rows have a finite side."""
        return int((np.isfinite(self.lower) | np.isfinite(self.upper)).sum())

    def reordered(self, order: list[int] | slice) -> Constraints:
        """The same constraints on `mu[order]`."""
        m, d = self.matrix.shape
        rows = np.concatenate([np.arange(d)[order], d + np.arange(m)])
        return Constraints(self.matrix[:, order], self.lower[rows], self.upper[rows])

    def __repr__(self) -> str:
        return f"Constraints(count={self.count})"


def same_constraints(first: Constraints | None, second: Constraints | None) -> bool:
    if first is None or second is None:
        return first is second
    return all(map(np.array_equal, vars(first).values(), vars(second).values()))
