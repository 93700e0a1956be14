"""What a heuristic returns."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from exactfl.data.arrays import KeepsReadOnly
from exactfl.errors import InvalidArgument
from exactfl.problem import Problem


class Stop(StrEnum):
    """Why a heuristic stopped. None of these says that its estimate minimises the problem's objective.

    Attributes:
        CLOSED_FORM: The estimate is a formula, with nothing to iterate.
        STEP_LIMIT: It took all the steps that it was allowed.
        SMALL_STEP: A step was shorter than the tolerance.
        DIVERGED: The iterates left the data far behind.
        SMALL_VARIANCE: The filter found no inflated variance along the top eigenvector.
        REMOVAL_LIMIT: The filter removed all the blocks that it was allowed to.
    """

    CLOSED_FORM = "closed_form"
    STEP_LIMIT = "step_limit"
    SMALL_STEP = "small_step"
    DIVERGED = "diverged"
    SMALL_VARIANCE = "small_variance"
    REMOVAL_LIMIT = "removal_limit"


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(KeepsReadOnly):
    """A heuristic's answer. It carries no proof: `exactfl.audit` bounds how far it is from optimal.

    Attributes:
        mu: The estimate, read-only, in the order of `problem.columns`.
        problem: The problem that it answers.
        method: The heuristic's name.
        stop: Why it stopped.
        steps: How many steps it took.
        trace: If asked for, the start and the iterate after each step, as a read-only (steps + 1)×d array.
    """

    mu: np.ndarray
    problem: Problem
    method: str = "custom"
    stop: Stop = Stop.CLOSED_FORM
    steps: int = 0
    trace: np.ndarray | None = None

    def __post_init__(self) -> None:
        check_problem(self.problem)
        trace = None if self.trace is None else self.problem.as_point(self.trace, "trace", stack=True)
        vars(self).update(mu=self.problem.as_point(self.mu), trace=trace)

    @property
    def diverged(self) -> bool:
        """Whether the iterates ran away. `mu` is then the last one before they did, and is of no use."""
        return self.stop == Stop.DIVERGED

    def __repr__(self) -> str:
        mu = np.array2string(self.mu, precision=6, separator=", ", threshold=8)
        return f"Estimate(method={self.method!r}, mu={mu}, stop='{self.stop}', steps={self.steps})"


def check_problem(problem: Any) -> None:
    if not isinstance(problem, Problem):
        raise InvalidArgument(f"problem must be a Problem, such as Problem(X, S, K), not {type(problem).__name__}.")
