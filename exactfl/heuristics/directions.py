"""The trimmed mean of the block means along given directions: the paper's f and g."""

from __future__ import annotations

from typing import Any

import numpy as np

from exactfl.arrays import as_vectors
from exactfl.heuristics.estimate import check_problem
from exactfl.problem import Problem
from exactfl.sets.span import normalised

_PROJECTIONS_AT_ONCE = 2**20


def trimmed_mean(problem: Problem, directions: Any, *, about: Any = None) -> Any:
    """The trimmed mean over blocks of `<Y_k − about, v>`, for each v on the last axis of `directions`.

    Without `about` it is the paper's f(v) or g(v). With `about=mu`, its supremum over v in S is H(mu).

    Args:
        problem: The problem, which gives the block means Y_k and the trim.
        directions: One direction, or an array of them.
        about: A point to subtract from the block means first.
    """
    return _along(problem, directions, about)[0]


def trimmed_mean_gradient(problem: Problem, directions: Any, *, about: Any = None) -> np.ndarray:
    """The gradient in v of `trimmed_mean`: the mean of `Y_k − about` over the blocks that the trim keeps.

    Where projections tie there is no gradient, and the tied blocks are taken in the order of their numbers.
    The arguments are those of `trimmed_mean`.
    """
    return _along(problem, directions, about, gradient=True)[1]


def _along(problem: Problem, directions: Any, about: Any, gradient: bool = False) -> tuple[Any, np.ndarray]:
    check_problem(problem)
    vectors = as_vectors(directions, "directions", problem.d, problem.columns)
    offsets = problem.block_means if about is None else problem.block_means - problem.as_point(about, "about")
    # With entries under 1/d, no projection can overflow.
    headroom = problem.d.bit_length()
    rays, exponents = normalised(vectors.reshape(-1, problem.d))
    rays = np.ldexp(rays, -headroom)

    middle, kept = slice(problem.trim, problem.K - problem.trim), problem.K - 2 * problem.trim
    values, gradients = np.empty(len(rays)), np.zeros(rays.shape)
    height = max(1, _PROJECTIONS_AT_ONCE // problem.K)
    for first in range(0, len(rays), height):
        batch = slice(first, first + height)
        projections = rays[batch] @ offsets.T
        if gradient:
            weights = np.zeros(projections.shape)
            np.put_along_axis(weights, np.argsort(projections, kind="stable")[:, middle], 1 / kept, axis=1)
            gradients[batch] = weights @ offsets
        values[batch] = (np.sort(projections)[:, middle] / kept).sum(axis=1)
    with np.errstate(over="ignore"):
        values = np.ldexp(values, exponents + headroom)
    return values.reshape(vectors.shape[:-1])[()], gradients.reshape(vectors.shape)
