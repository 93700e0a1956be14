"""Small problems of every kind of set, each with the raw description that brute force takes."""

from functools import cache
from itertools import combinations
from typing import NamedTuple

import brute_force
import numpy as np
from scipy.optimize import nnls

from exactfl import Ellipsoid, FiniteSet, Polytope, Problem, Result

KINDS = ("facets", "vertices", "factor", "metric", "finite")
FLAT_KINDS = KINDS[1:]
OBJECTIVES = ("median", "interquartile")


def euclidean_value(offsets, trim):
    """H for the ball, one choice of blocks at a time. Near a minimiser one cone program over all of them is too coarse.

    A choice's capped weights are the hull of its plain averages, and the nearest point of a hull is one NNLS.
    """
    K, distances = len(offsets), []
    for choice in combinations(offsets, K - trim):
        corners = np.mean(list(combinations(choice, K - 2 * trim)), axis=1).T
        system = np.vstack([corners / np.abs(corners).max(), np.ones(corners.shape[1])])
        weights = nnls(system, np.eye(len(system))[-1])[0]
        distances.append(np.linalg.norm(corners @ weights) / weights.sum())
    return max(distances)


class Solved(NamedTuple):
    result: Result
    kind: str
    matrix: np.ndarray

    def H(self, mu):
        problem = self.result.problem
        if self.kind == "factor":
            return euclidean_value((mu - problem.block_means) @ self.matrix, problem.trim)
        return brute_force.value(problem.block_means, self.kind, self.matrix, problem.trim, mu)

    def minimum(self):
        problem = self.result.problem
        return brute_force.minimum(problem.block_means, self.kind, self.matrix, problem.trim)


@cache
def solved(kind, objective="median", K=7, flat=False):
    """In three dimensions. A flat set spans the plane x + y = z."""
    rng = np.random.default_rng([KINDS.index(kind), K])
    rows = rng.integers(-4, 5, (5, 3)).astype(float) + 5 * np.eye(5, 3)
    if flat:
        rows[:, 2] = rows[:, 0] + rows[:, 1]
    S, described, matrix = {
        "facets": lambda: (Polytope(rows), "facets", rows),
        "vertices": lambda: (Polytope.from_vertices(rows), "vertices", rows),
        "factor": lambda: (Ellipsoid(factor=rows.T), "factor", rows.T),
        "metric": lambda: (Ellipsoid(metric=rows.T @ rows), "factor", rows.T),
        "finite": lambda: (FiniteSet(rows), "finite", rows),
    }[kind]()
    problem = Problem(3 + rng.standard_t(3, (K, 3)), S, K, objective=objective)
    return Solved(problem.solve(threads=1), described, matrix)
