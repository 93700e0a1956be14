"""Seeded constraints for the hard problems, and the constrained minimum by one program over all choices of blocks."""

from itertools import combinations

import cvxpy as cp
import numpy as np
from scipy.optimize import Bounds, LinearConstraint

SHAPES = ("positive", "shares", "box", "rows", "equalities", "ordered", "degenerate", "pinned", "idle")


def constraints_for(shape, X, rng):
    """They can all be met exactly, since the sides come from a point on a coarse grid."""
    d, sizes = X.shape[1], 2.0 ** np.frexp(np.median(np.abs(X - np.median(X, axis=0)), axis=0))[1]
    centre = np.round(np.median(X, axis=0) / sizes * 4 + rng.integers(-8, 9, d)) * sizes / 4
    A = rng.integers(-3, 4, (d + 2, d)) / sizes
    if shape == "positive":
        return [Bounds(centre, np.inf)]
    if shape == "shares":
        return [Bounds(centre - sizes, np.inf), LinearConstraint(1 / sizes, *[(centre / sizes).sum()] * 2)]
    if shape == "box":
        return [Bounds(centre - sizes * rng.random(d), centre + sizes * rng.random(d))]
    if shape == "rows":
        A = rng.normal(size=A.shape) / sizes
        return [LinearConstraint(A, -np.inf, A @ centre + rng.random(len(A)) + 1e-12 * np.abs(A) @ np.abs(centre))]
    if shape == "equalities":
        A = np.vstack([A[: max(d - 1, 1)], A[0]])
        return [LinearConstraint(A, A @ centre, A @ centre)]
    if shape == "ordered":
        steps = np.vstack([np.diff(np.eye(d), axis=0), np.zeros(d)]) / sizes
        return [LinearConstraint(steps, steps @ centre, np.inf)]
    if shape == "degenerate":
        return [LinearConstraint(A, A @ centre, np.inf), Bounds(-np.inf, centre)]
    return [Bounds(centre, centre) if shape == "pinned" else Bounds(centre - 1e6 * sizes, np.inf)]


def conditions(Y, kind, matrix, trim, constraints, mu, radius):
    """H(mu) ≤ radius, as in brute_force.py, and the constraints."""
    K, found = len(Y), []
    for part in constraints:
        values = part.A @ mu if hasattr(part, "A") else mu
        lower, upper = np.broadcast_to(part.lb, values.shape), np.broadcast_to(part.ub, values.shape)
        found += [values[j] == lower[j] for j in np.flatnonzero(lower == upper)]
        found += [values[j] >= lower[j] for j in np.flatnonzero(np.isfinite(lower) & (lower < upper))]
        found += [values[j] <= upper[j] for j in np.flatnonzero(np.isfinite(upper) & (lower < upper))]
    if kind == "finite":
        return [*found, cp.abs(matrix @ mu - np.sort(Y @ matrix.T, axis=0)[trim : K - trim].mean(axis=0)) <= radius]
    allowed = np.array([np.isin(range(K), kept) for kept in combinations(range(K), K - trim)])
    weights = cp.Variable(allowed.shape, nonneg=True)
    offsets = cp.outer(np.ones(len(allowed)), mu) - weights @ Y
    found += [weights <= allowed / (K - 2 * trim), cp.sum(weights, axis=1) == 1]
    if kind == "facets":
        shares = cp.Variable((len(allowed), len(matrix)))
        return [*found, shares @ matrix == offsets, cp.sum(cp.abs(shares), axis=1) <= radius]
    return [*found, (cp.abs(offsets @ matrix.T) if kind == "vertices" else cp.norm(offsets @ matrix, axis=1)) <= radius]


def _optimum(objective, found):
    problem = cp.Problem(objective, found)
    problem.solve("CLARABEL", canon_backend="SCIPY")
    return problem.value


def minimum(Y, kind, matrix, trim, constraints):
    mu, radius = cp.Variable(Y.shape[1]), cp.Variable()
    return _optimum(cp.Minimize(radius), conditions(Y, kind, matrix, trim, constraints, mu, radius))


def extent(Y, kind, matrix, trim, constraints, v, level):
    mu = cp.Variable(Y.shape[1])
    return _optimum(cp.Maximize(v @ mu), conditions(Y, kind, matrix, trim, constraints, mu, level))
