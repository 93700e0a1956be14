"""The master problem and the oracle through any cvxpy solver."""

from __future__ import annotations

import logging
import warnings
from typing import Any

import numpy as np

from exactfl.backends.program import MasterProgram
from exactfl.certificate.geometry.base import EUCLIDEAN, SUM
from exactfl.errors import InvalidArgument, SolverError, require

logger = logging.getLogger("exactfl")


class Cvxpy:
    has_oracle = True

    def __init__(self, solver: str) -> None:
        if not isinstance(solver, str):
            raise InvalidArgument(f"solver must be the name of a cvxpy solver, such as 'CLARABEL', not {solver!r}")
        self.cp, self.solver = require("cvxpy", "cvxpy"), solver.upper()
        if self.solver == "MOSEK":
            require("mosek", "mosek")
        if self.solver not in (installed := self.cp.installed_solvers()):
            raise InvalidArgument(
                f"solver {solver!r} is not one of the installed cvxpy solvers: {', '.join(installed)}"
            )
        self._tried: set[bool] = set()
        self._try(conic=False)

    def _try(self, conic: bool) -> None:
        """A solver that fails on a trivial program is unusable, and that is an error and not a bad step."""
        if conic in self._tried:
            return
        x = self.cp.Variable(2)
        ball = self.cp.norm(x, 2 if conic else 1) <= 1
        try:
            self.cp.Problem(self.cp.Maximize(self.cp.sum(x)), [ball]).solve(self.solver)
        except Exception as error:  # Each solver raises its own kind.
            advice = (
                " MOSEK needs a licence file, which MOSEKLM_LICENSE_FILE may name." if self.solver == "MOSEK" else ""
            )
            kind = "an ellipsoid's cone program" if conic else "a linear program"
            raise SolverError(f"solver {self.solver} cannot solve {kind} here.{advice} It said: {error}") from error
        if not conic and ball.dual_value is None:
            raise SolverError(
                f"solver {self.solver} returns no dual values, which the master problem needs. "
                "Use a solver of continuous programs, such as 'CLARABEL', 'HIGHS' or 'GLPK'."
            )
        self._tried.add(conic)

    def _solved(self, program: Any) -> bool:
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Solution may be inaccurate")
                program.solve(self.solver)
        except Exception as error:
            logger.info("%s failed, and the step is left to the compiled code: %s", self.solver, error)
            return False
        return program.status in (self.cp.OPTIMAL, self.cp.OPTIMAL_INACCURATE)

    def master(self, program: MasterProgram, seconds: float) -> tuple[np.ndarray, np.ndarray] | None:
        slopes, heights, reach, walls, _ = program
        x, level = self.cp.Variable(slopes.shape[1], bounds=[-reach, reach]), self.cp.Variable()
        cuts = slopes @ x + heights <= level * (1.0 * (np.arange(len(slopes)) >= walls))
        solved = self._solved(self.cp.Problem(self.cp.Minimize(level), [cuts]))
        return (x.value, cuts.dual_value) if solved and cuts.dual_value is not None else None

    def directions(self, order: int, facets: np.ndarray, middle: int, choices: list[np.ndarray]) -> list[np.ndarray]:
        """Maximise the mean of the `middle` lowest heights over S."""
        if not choices:
            return []
        self._try(conic=order == EUCLIDEAN)
        cp, found = self.cp, []
        rows, v = cp.Parameter(choices[0].shape), cp.Variable(choices[0].shape[1])
        gauge = cp.norm(facets @ v, "inf") if order == SUM else cp.norm(v, 2 if order == EUCLIDEAN else 1)
        program = cp.Problem(cp.Maximize(cp.sum_smallest(rows @ v, middle)), [gauge <= 1])
        for choice in choices:
            rows.value = choice
            if self._solved(program):
                found.append(v.value)
        return found
