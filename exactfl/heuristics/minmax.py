"""Descent-ascent on the minmax median-of-means estimator, the paper's equation 10."""

from __future__ import annotations

from typing import Any

import numpy as np

from exactfl.heuristics.classical import median_of
from exactfl.heuristics.estimate import Estimate, check_problem
from exactfl.heuristics.iteration import NUDGE, Iteration, StepSizes, limited_pulls, runaway_bound, schedule
from exactfl.heuristics.kernels import minmax_steps
from exactfl.heuristics.normalisation import Normalisation, all_but, lengths
from exactfl.problem import Problem

_DESCENT, _ASCENT = 0.125, 0.5


def minmax_mom(
    problem: Problem,
    *,
    steps: int = 4096,
    descent_size: StepSizes | None = None,
    ascent_size: StepSizes | None = None,
    start: Any = None,
    average: bool = True,
    trace: bool = False,
) -> Estimate:
    """Descent in μ and ascent in ν on the trimmed mean over blocks of `‖Y_k − μ‖² − ‖Y_k − ν‖²`.

    With the median objective this is the paper's equation 10. The loss is Euclidean whatever S is, so the game's
    solution is the problem's only if S is a Euclidean ball. In general the iterates do not reach it.

    Args:
        problem: The problem.
        steps: How many steps to take.
        descent_size: For μ: a constant, a sequence, or a function of the step number t = 1, 2, … Default 1/(8√t).
        ascent_size: For ν, in the same forms. Default 1/(2√t).
        start: The first μ and ν. The default is the coordinate-wise median of the block means.
        average: Return the mean of the last half of the iterates, not the last one.
        trace: Keep every iterate in `Estimate.trace`.

    Warns:
        ExactFLWarning: If the iterates diverge.
    """
    check_problem(problem)
    iteration = Iteration.checked(problem, steps, average, trace)
    descent = schedule(descent_size, "descent_size", iteration.steps, _DESCENT)
    ascent = schedule(ascent_size, "ascent_size", iteration.steps, _ASCENT)
    median = median_of(problem.block_means)
    start = median if start is None else problem.as_point(start, "start")

    normalisation = Normalisation.euclidean(median).within_span(problem.block_means, start[None])
    normalisation = normalisation.fitted(problem.block_means, problem.trim, start)
    points, mu = normalisation.enter(problem.block_means), normalisation.enter(start[None])[0]
    spread = all_but(lengths(points), problem.trim)
    game = (points.T.copy(), limited_pulls(points, spread), problem.trim, NUDGE, runaway_bound(spread, mu))
    rival, order = mu.copy(), np.arange(problem.K)

    def advance(times: np.ndarray, iterates: np.ndarray) -> tuple[int, int]:
        return minmax_steps(*game, times, descent(times), ascent(times), mu, rival, order, iterates)

    return iteration.run(problem, "minmax_mom", normalisation, mu, advance, points.size)
