"""The mean and two medians of the block means. None of them depends on S or on the objective."""

from __future__ import annotations

import numpy as np

from exactfl.data.blocks import block_sizes
from exactfl.data.scalars import MAX_COUNT, as_integer, as_positive
from exactfl.heuristics.estimate import Estimate, Stop, check_problem
from exactfl.heuristics.kernels import weiszfeld_step
from exactfl.heuristics.normalisation import Normalisation
from exactfl.problem import Problem
from exactfl.runtime.interrupts import keeping_interrupts


def mean(problem: Problem) -> Estimate:
    """The mean of all rows, which is not robust."""
    check_problem(problem)
    shares = block_sizes(problem.blocks, problem.K) / problem.N
    return Estimate(mean_of(problem.block_means, shares), problem, "mean")


def coordinate_median(problem: Problem) -> Estimate:
    """The median of the block means in each coordinate."""
    check_problem(problem)
    return Estimate(median_of(problem.block_means), problem, "coordinate_median")


@keeping_interrupts()
def geometric_median(problem: Problem, *, tol: float = 1e-10, steps: int = 10_000) -> Estimate:
    """The point with the least sum of Euclidean distances to the block means, by a Weiszfeld iteration.

    Args:
        problem: The problem.
        tol: Stop when the slope of the mean distance is at most this.
        steps: The most steps to take.
    """
    check_problem(problem)
    tol, steps = as_positive(tol, "tol", or_zero=True), as_integer(steps, "steps", 0, MAX_COUNT)
    normalisation = Normalisation.euclidean(median_of(problem.block_means)).within_span(problem.block_means)
    normalisation = normalisation.fitted(problem.block_means, (problem.K - 1) // 2)
    points = normalisation.enter(problem.block_means)
    x = np.zeros(points.shape[1])
    taken, converged = 0, False
    while taken < steps and not converged:
        converged = weiszfeld_step(points, x) <= tol
        taken += 1
    stop = Stop.SMALL_STEP if converged else Stop.STEP_LIMIT
    return Estimate(normalisation.leave(x), problem, "geometric_median", stop, taken)


def median_of(points: np.ndarray) -> np.ndarray:
    ordered = np.sort(points, axis=0)
    return (ordered[(len(points) - 1) // 2] + ordered[len(points) // 2]) / 2


def mean_of(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A weighted mean, taken about the median so that a constant column keeps its value exactly."""
    centre = median_of(points)
    return centre + weights @ (points - centre)
