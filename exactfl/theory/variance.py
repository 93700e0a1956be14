"""The weak variance: the largest standard deviation of `<X, v>` over v in S."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve, eigh

from exactfl.heuristics.normalisation import lengths
from exactfl.heuristics.regulariser import rounded
from exactfl.sets import SymmetricSet
from exactfl.sets.base import Norm
from exactfl.sets.compiled import CompiledNorm, subgradients_of_rows
from exactfl.sets.ellipsoid import ProductLength
from exactfl.sets.polyhedral import LeastCombination
from exactfl.theory.width import root_for

_LARGEST_CUBE = 22  # The dimension up to which all of a cube's corners are tried.
_MOST_VERTICES = 100_000
# A budget of work counts multiplications, so that a large set gets fewer starts or steps.
_STARTS, _ASCENT_STEPS, _ASCENT_WORK = 32, 50, 10**8
_WEIGHT_STEPS, _WEIGHT_WORK = 500, 2 * 10**9
_LEAST_WEIGHT = 1e-7  # Relative to the largest. It keeps the enclosing ellipsoid bounded.
_ROUNDING = 1e-10


@dataclass(frozen=True)
class Interval:
    """Bounds on a number, computed in floating point.

    Attributes:
        lower: At most the number.
        upper: At least the number.
    """

    lower: float
    upper: float

    @property
    def exact(self) -> bool:
        """Whether the bounds meet."""
        return self.lower == self.upper


def weak_variance(S: SymmetricSet, cov: Any) -> Interval:
    """The largest `‖cov^(1/2)·v‖₂` over v in S. The paper calls it a variance, but it has the units of the data.

    It is exact for ellipsoids, vertex polytopes and finite sets. Given facets, it is NP-hard: it is exact for a
    linear image of a box up to d = 22 and wherever the vertices are few enough to list, and an interval otherwise.

    Args:
        S: The set.
        cov: The d×d covariance, which may be singular.
    """
    root = root_for(S, cov)
    return largest_deviation(S.support, root)


@singledispatch
def largest_deviation(norm: Norm, root: np.ndarray) -> Interval:
    """The largest `‖rootᵀ·v‖₂` over v in the set with this norm."""
    value = float(np.hypot.reduce(norm.span.matrix @ root, axis=1, initial=0).max())
    return Interval(value, value)


@largest_deviation.register
def _(norm: ProductLength, root: np.ndarray) -> Interval:
    value = float(norm.semi_axes(root)[0])
    return Interval(value, value)


@largest_deviation.register
def _(norm: LeastCombination, root: np.ndarray) -> Interval:
    """Work where S is round: there it is `abs(facets·v) ≤ 1`, or the cube."""
    regulariser = rounded(norm, np.zeros(len(root)))
    normalisation = regulariser.normalisation.fitted(root.T, 0)
    image, facets = normalisation.enter(root.T), regulariser.penalty.matrix
    if not image.any():
        return Interval(0.0, 0.0)
    value = _over_vertices(image, facets) if len(facets) else _over_cube(image)
    if value is None and np.linalg.matrix_rank(image) == 1:
        value = _local_ascent(image, regulariser.norm)  # The function is linear, so the first step ends at its maximum.
    if value is None:
        lower, upper = (
            _local_ascent(image, regulariser.norm),
            _enclose(image, facets if len(facets) else np.eye(len(root))),
        )
        upper = lower if upper <= lower * (1 + _ROUNDING) else upper
    else:
        lower = upper = value
    return Interval(float(np.ldexp(lower, normalisation.exponent)), float(np.ldexp(upper, normalisation.exponent)))


def _over_cube(image: np.ndarray) -> float | None:
    """The largest `‖image·v‖` over vectors of signs, by pairing the sign patterns of two halves."""
    d = image.shape[1]
    if d > _LARGEST_CUBE:
        return None
    left, right = (_signs(half.shape[1]) @ half.T for half in np.array_split(image, 2, axis=1))
    left = left[: len(left) // 2]  # The others are their negatives.
    return math.sqrt((np.vecdot(left, left)[:, None] + 2 * left @ right.T + np.vecdot(right, right)).max())


def _signs(count: int) -> np.ndarray:
    """Every vector of `count` signs, one in each row."""
    return 1 - 2 * (np.arange(2**count)[:, None] >> np.arange(count) & 1)


def _over_vertices(image: np.ndarray, facets: np.ndarray) -> float | None:
    """The largest `‖image·v‖` over the vertices, which are the facets of the hull of ±rows."""
    from scipy.spatial import ConvexHull, QhullError

    points, d = 2 * len(facets), facets.shape[1]
    if d == 1:
        return float(np.linalg.norm(image) / np.abs(facets).max())
    # McMullen's upper bound theorem.
    most = math.comb(points - (d + 1) // 2, d // 2) + math.comb(points - d // 2 - 1, (d - 1) // 2)
    if most > _MOST_VERTICES:
        return None
    try:
        planes = ConvexHull(np.vstack([facets, -facets])).equations
    except QhullError:
        return None
    return float(lengths(planes[:, :-1] / planes[:, -1:] @ image.T).max())


def _local_ascent(image: np.ndarray, norm: CompiledNorm) -> float:
    """A value that some vertex attains. A convex function lies above its tangent, so each step gains."""
    d = len(image)
    count = np.clip(_ASCENT_WORK // max(norm.matrix.size * d, 1), 2, _STARTS)
    starts = np.random.default_rng(0).standard_normal((count, d))
    starts[0] = np.linalg.svd(image)[0][:, 0]
    best = 0.0
    for point in starts[:, None]:
        height = 0.0
        for _ in range(_ASCENT_STEPS):
            point = subgradients_of_rows(norm, point @ image) @ image.T
            previous, height = height, float(lengths(point[0]))
            if height <= previous * (1 + _ROUNDING):
                break
        best = max(best, height)
    return best


def _enclose(image: np.ndarray, facets: np.ndarray) -> float:
    """The least bound that a search over enclosing ellipsoids finds.

    For weights w ≥ 0 that sum to 1, S lies in `Σ w_i·<a_i, v>² ≤ 1`, where the maximum is an eigenvalue.
    The updates are a power iteration on the semidefinite relaxation, whose dual solution is the best w.
    """
    gram = image.T @ image
    weights, pulls, best = np.full(len(facets), 1 / len(facets)), gram, math.inf
    d = len(gram)
    for _ in range(int(np.clip(_WEIGHT_WORK // (facets.size * d), 3, _WEIGHT_STEPS))):
        metric = facets.T * weights @ facets
        top = eigh(gram, metric, eigvals_only=True, subset_by_index=[d - 1, d - 1])[0]
        best = min(best, top * (1 + _eigenvalue_error(metric)))
        factor = cho_factor(metric)
        pulls = gram @ cho_solve(factor, pulls / np.abs(pulls).max())
        weights = weights * lengths(facets @ cho_solve(factor, pulls))
        weights = np.maximum(weights, _LEAST_WEIGHT * weights.max())
        weights /= weights.sum()
    return math.sqrt(best)


def _eigenvalue_error(metric: np.ndarray) -> float:
    """A generous allowance for the relative error that factorising `metric` leaves in an eigenvalue."""
    units = np.sqrt(metric.diagonal())
    eigenvalues = np.linalg.eigvalsh(metric / units / units[:, None])
    return float(len(metric) * np.finfo(float).eps * eigenvalues[-1] / eigenvalues[0])
