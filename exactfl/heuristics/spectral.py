"""The spectral filter: outliers that move the mean must inflate the variance in the direction that they move it."""

from __future__ import annotations

import numpy as np
from scipy.linalg import eigh

from exactfl.data.scalars import as_integer, as_positive
from exactfl.heuristics.classical import mean_of, median_of
from exactfl.heuristics.estimate import Estimate, Stop, check_problem
from exactfl.heuristics.normalisation import Normalisation
from exactfl.problem import Problem

_GAUSSIAN_MAD = 0.6744897501960817  # The median of |Z|.
_FAR = 3  # In standard deviations.


def spectral_filter(problem: Problem, *, threshold: float = 2.0, max_removed: int | None = None) -> Estimate:
    """Remove blocks along the top eigenvector of their Euclidean covariance, and average the rest.

    Each round projects the remaining block means on that eigenvector. If their variance is more than `threshold`
    times the σ² that their median absolute deviation implies for Gaussian data, it removes those farthest from
    the median: all that lie beyond 3σ, and at least one, or one in a hundred.

    Args:
        problem: The problem.
        threshold: The ratio of the two variances that passes. With 0 it removes `max_removed` blocks, unless tied.
        max_removed: The most blocks to remove. The default is `problem.trim`.
    """
    check_problem(problem)
    threshold = as_positive(threshold, "threshold", or_zero=True)
    budget = problem.trim if max_removed is None else as_integer(max_removed, "max_removed", 0, problem.K - 1)
    normalisation = Normalisation.euclidean(median_of(problem.block_means)).fitted(problem.block_means, budget)
    points, kept = normalisation.enter(problem.block_means), np.arange(problem.K)
    rounds, stop = 0, Stop.REMOVAL_LIMIT
    while budget > 0:
        projections = points[kept] @ _top_eigenvector(points[kept])
        deviations = np.abs(projections - median_of(projections))
        sigma = median_of(deviations) / _GAUSSIAN_MAD
        if deviations.max() == 0 or projections.var() <= threshold * sigma**2:
            stop = Stop.SMALL_VARIANCE
            break
        far, fewest = int(np.count_nonzero(deviations > _FAR * sigma)), 1 + len(kept) // 100
        removed = min(max(far, fewest), budget)
        kept = np.sort(kept[np.argsort(deviations, kind="stable")[:-removed]])
        budget, rounds = budget - removed, rounds + 1
    mu = mean_of(problem.block_means[kept], np.full(len(kept), 1 / len(kept)))
    return Estimate(mu, problem, "spectral_filter", stop, rounds)


def _top_eigenvector(points: np.ndarray) -> np.ndarray:
    """Of the covariance, through the smaller of the two Gram matrices. Its largest entry is 1 in size, or 0."""
    centred = points - points.mean(axis=0)
    centred /= np.abs(centred).max() or 1.0
    wide = len(points) < points.shape[1]
    gram = centred @ centred.T if wide else centred.T @ centred
    top = eigh(gram, subset_by_index=[len(gram) - 1] * 2, check_finite=False)[1][:, 0]
    top = top @ centred if wide else top
    return top / (np.abs(top).max() or 1.0)
