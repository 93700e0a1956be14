"""Adapters for outside solvers. What they return is only ever a proposal."""

from __future__ import annotations

from typing import Protocol

import numpy as np


class Backend(Protocol):
    has_oracle: bool

    def master(
        self, slopes: np.ndarray, heights: np.ndarray, reach: float, seconds: float, walls: int = 0
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Minimise max(heights + slopes·x) over abs(x) ≤ reach. Returns x and the cuts' weights, or None on failure.

        The first `walls` rows are not in the maximum, but must be at most 0.
        Rows that the last call had too come first, in the same order, so the solve can start warm.
        """

    def reset(self) -> None:
        """Forget the cuts."""

    def directions(self, order: int, facets: np.ndarray, middle: int, choices: list[np.ndarray]) -> list[np.ndarray]:
        """The oracle's direction for each matrix of chosen blocks."""


def open_backend(solver: str | None) -> Backend:
    if solver is None:
        from exactfl.backends.highs import Highs

        return Highs()
    from exactfl.backends.cvxpy import Cvxpy

    return Cvxpy(solver)
