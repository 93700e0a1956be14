"""The regularised Fenchel–Legendre transforms F* and G*, with S's gauge as the regulariser.

Write ν = s·v with v on the boundary of S. The trimmed mean is homogeneous, so

    sup_ν TM(<μ − Y_k, ν>) − gauge(ν)²/4 = sup_{s ≥ 0} s·H(μ) − s²/4 = H(μ)²,  at s = 2·H(μ).
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from exactfl.data.arrays import read_only
from exactfl.errors import InvalidArgument
from exactfl.heuristics.estimate import check_problem
from exactfl.numerics.rationals import rational, round_down, round_up
from exactfl.problem import Problem

if TYPE_CHECKING:
    from exactfl.result import Evaluation


@dataclass(frozen=True, eq=False)
class Transform:
    """Proved bounds on a regularised transform at one point.

    Attributes:
        lower: At most the transform.
        upper: At least the transform.
        nu: The best ν that was found in the supremum.
        evaluation: The bounds on H whose squares these are, with their status and certificate.
    """

    lower: float
    upper: float
    nu: np.ndarray
    evaluation: Evaluation


def regularised_transform(
    problem: Problem, mu: Any, *, tol: float = 1e-9, time_limit: float | None = None, threads: int | None = None
) -> Transform:
    """The supremum over all ν of `<mu, ν> − TM(<Y_k, ν>) − gauge(ν)²/4`, for the problem's own objective.

    Args:
        problem: The problem. Its set must be convex.
        mu: The point.
        tol: The relative gap to reach on H. That of the transform is twice as large.
        time_limit: Seconds, after which the bounds proved so far stand.
        threads: How many to use.
    """
    check_problem(problem)
    if not problem.S.convex:
        raise InvalidArgument("problem.S must be convex: no regulariser turns a finite set's objective into H².")
    evaluation = problem.evaluate(mu, tol=tol, time_limit=time_limit, threads=threads)
    with np.errstate(over="ignore"):
        nu = read_only(2 * (evaluation.lower * np.asarray(evaluation.direction)))
    upper = round_up(rational(evaluation.upper) ** 2) if math.isfinite(evaluation.upper) else math.inf
    return Transform(round_down(rational(max(evaluation.lower, 0.0)) ** 2), upper, nu, evaluation)


def F_star(problem: Problem, mu: Any, **options: Any) -> Transform:
    """The paper's F*: `regularised_transform`, with its options, for the interquartile mean of the problem's blocks."""
    check_problem(problem)
    return regularised_transform(_with_objective(problem, "interquartile"), problem.as_point(mu), **options)


def G_star(problem: Problem, mu: Any, **options: Any) -> Transform:
    """The paper's G*: `regularised_transform`, with its options, for the median of the problem's blocks."""
    check_problem(problem)
    return regularised_transform(_with_objective(problem, "median"), problem.as_point(mu), **options)


def _with_objective(problem: Problem, objective: str) -> Problem:
    if problem.objective == objective:
        return problem
    return Problem(problem.block_means, problem.S, problem.K, objective=objective)
