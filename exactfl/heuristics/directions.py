"""The trimmed mean of the block means along given directions: the paper's f and g."""

from __future__ import annotations

from typing import Any

import numpy as np

from exactfl.data.arrays import as_vectors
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
    vectors, offsets = _checked(problem, directions, about)
    rays, exponents = _rays(vectors)
    values = np.empty(len(rays))
    for batch in _batches(len(rays), problem.K):
        middle = _middle(np.sort(rays[batch] @ offsets.T), problem.trim)
        values[batch] = (middle / middle.shape[1]).sum(axis=1)
    with np.errstate(over="ignore"):
        return np.ldexp(values, exponents).reshape(vectors.shape[:-1])[()]


def trimmed_mean_gradient(problem: Problem, directions: Any, *, about: Any = None) -> np.ndarray:
    """The gradient in v of `trimmed_mean`: the mean of `Y_k − about` over the blocks that the trim keeps.

    Where projections tie there is no gradient, and the tied blocks are taken in the order of their numbers.
    The arguments are those of `trimmed_mean`.
    """
    vectors, offsets = _checked(problem, directions, about)
    rays = _rays(vectors)[0]
    gradients = np.empty(rays.shape)
    for batch in _batches(len(rays), problem.K):
        kept = _middle(np.argsort(rays[batch] @ offsets.T, kind="stable"), problem.trim)
        weights = np.zeros((len(kept), problem.K))
        np.put_along_axis(weights, kept, 1 / kept.shape[1], axis=1)
        gradients[batch] = weights @ offsets
    return gradients.reshape(vectors.shape)


def _checked(problem: Problem, directions: Any, about: Any) -> tuple[np.ndarray, np.ndarray]:
    """The directions, and the block means less `about`."""
    check_problem(problem)
    vectors = as_vectors(directions, "directions", problem.d, problem.columns)
    return vectors, problem.block_means if about is None else problem.block_means - problem.as_point(about, "about")


def _rays(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vectors as rows with entries under 1/d, so that no projection overflows, and the exponents that undo it."""
    d = vectors.shape[-1]
    rays, exponents = normalised(vectors.reshape(-1, d))
    return np.ldexp(rays, -d.bit_length()), exponents + d.bit_length()


def _batches(count: int, K: int) -> list[slice]:
    height = max(1, _PROJECTIONS_AT_ONCE // K)
    return [slice(first, first + height) for first in range(0, count, height)]


def _middle(ordered: np.ndarray, trim: int) -> np.ndarray:
    return ordered[:, trim : ordered.shape[1] - trim]
