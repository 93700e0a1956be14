"""Adapters for outside solvers. What they return is only ever a proposal."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from exactfl.backends.program import MasterProgram


class Backend(Protocol):
    has_oracle: bool

    def master(self, program: MasterProgram, seconds: float) -> tuple[np.ndarray, np.ndarray] | None:
        """Returns x and the rows' weights, or None on failure."""

    def directions(self, order: int, facets: np.ndarray, middle: int, choices: list[np.ndarray]) -> list[np.ndarray]:
        """The oracle's direction for each matrix of chosen blocks."""


def open_backend(solver: str | None) -> Backend:
    if solver is None:
        from exactfl.backends.highs import Highs

        return Highs()
    from exactfl.backends.cvxpy import Cvxpy

    return Cvxpy(solver)
