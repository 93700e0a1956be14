"""The compiled steps of the iterative heuristics. Each call does a bounded amount of work."""

from __future__ import annotations

import numpy as np

from exactfl.heuristics.iteration import DIVERGED, RUNNING, SMALL_STEP
from exactfl.heuristics.middle import average_middle
from exactfl.numerics.compilation import kernel, step
from exactfl.sets.compiled import CompiledNorm, norm_and_subgradient

_SAME_POINT = 1e-13


@kernel
def algorithm1_steps(
    columns: np.ndarray,
    pulls: np.ndarray,
    trim: int,
    penalty: CompiledNorm,
    weight: float,
    nudge: float,
    norm: CompiledNorm,
    epsilon: float,
    bound: float,
    times: np.ndarray,
    ascent_sizes: np.ndarray,
    descent_sizes: np.ndarray,
    mu: np.ndarray,
    nu: np.ndarray,
    order: np.ndarray,
    iterates: np.ndarray,
) -> tuple[int, int]:
    """Ascend in ν and descend in μ on `<μ, ν> − TM(<Y_k, ν>) − weight·penalty(ν)²/4`, once per row of `iterates`.

    `columns` (n×d×K) and `pulls` (n×K×d) hold each step's blocks, or with n = 1 those of all steps.
    """
    d = len(mu)
    projections, middle, subgradient = np.empty(len(order)), np.empty(d), np.empty(d)
    for t in range(len(iterates)):
        draw = min(t, len(columns) - 1)
        average_middle(columns[draw], pulls[draw], nu, trim, order, projections, middle)
        _add_nudge(pulls[draw], times[t], nudge, middle)
        shrink = weight * norm_and_subgradient(penalty, nu, subgradient) / 2
        for j in range(d):
            nu[j] += ascent_sizes[t] * (mu[j] - middle[j] - shrink * subgradient[j])
            mu[j] -= descent_sizes[t] * nu[j]
            iterates[t, j] = mu[j]
        if not (_within(mu, bound) and _within(nu, bound)):
            return t, DIVERGED
        if epsilon > 0 and descent_sizes[t] * norm_and_subgradient(norm, nu, subgradient) < epsilon:
            return t + 1, SMALL_STEP
    return len(iterates), RUNNING


@kernel
def minmax_steps(
    columns: np.ndarray,
    pulls: np.ndarray,
    trim: int,
    nudge: float,
    bound: float,
    times: np.ndarray,
    descent_sizes: np.ndarray,
    ascent_sizes: np.ndarray,
    mu: np.ndarray,
    rival: np.ndarray,
    order: np.ndarray,
    iterates: np.ndarray,
) -> tuple[int, int]:
    """Let μ and its rival in turn step down their own squared loss, on the middle blocks of the loss difference.

    On block k that difference is `2<Y_k, rival − μ>` plus a constant, so `rival − μ` orders the blocks.
    """
    d = len(mu)
    projections, middle, direction = np.empty(len(order)), np.empty(d), np.empty(d)
    for t in range(len(iterates)):
        for player, size in ((mu, descent_sizes[t]), (rival, ascent_sizes[t])):
            for j in range(d):
                direction[j] = rival[j] - mu[j]
            average_middle(columns, pulls, direction, trim, order, projections, middle)
            _add_nudge(pulls, times[t], nudge, middle)
            for j in range(d):
                player[j] -= 2 * size * (player[j] - middle[j])
            if not _within(player, bound):
                return t, DIVERGED
        for j in range(d):
            iterates[t, j] = mu[j]
    return len(iterates), RUNNING


@step
def _add_nudge(pulls: np.ndarray, time: int, nudge: float, middle: np.ndarray) -> None:
    block = time % len(pulls)
    for j in range(len(middle)):
        middle[j] += nudge * pulls[block, j]


@step
def _within(vector: np.ndarray, bound: float) -> bool:
    inside = True
    for entry in vector:
        inside &= abs(entry) <= bound
    return inside


@kernel
def shuffled_means(rows: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The n×K×d block means of `rows` (N×d) under each of n labellings (n×N) with these block sizes (K)."""
    means = np.zeros((len(labels), len(sizes), rows.shape[1]))
    for draw in range(len(labels)):
        for row in range(len(rows)):
            block = labels[draw, row]
            for j in range(rows.shape[1]):
                means[draw, block, j] += rows[row, j]
        for block in range(len(sizes)):
            for j in range(rows.shape[1]):
                means[draw, block, j] /= sizes[block]
    return means


@kernel
def weiszfeld_step(points: np.ndarray, x: np.ndarray) -> float:
    """Move x (d) to lower its summed distance to `points` (K×d), and return the mean slope that drove the move.

    Weiszfeld bounds each distance by a parabola, which stalls next to a point. So the distance to the nearest
    point and its copies is kept as it is, and the minimiser is the parabolas' vertex, shrunk towards that point.
    """
    K, d = points.shape
    distances = np.empty(K)
    for k in range(K):
        distances[k] = _distance(points[k], x)
    nearest = points[np.argmin(distances)]
    least = distances.min()

    pull, curvature, copies = np.zeros(d), 0.0, 0
    for k in range(K):
        if distances[k] <= least + _SAME_POINT and _distance(points[k], nearest) <= _SAME_POINT:
            copies += 1
            continue
        closeness = 1 / distances[k]
        curvature += closeness
        for j in range(d):
            pull[j] += closeness * (points[k, j] - nearest[j])

    strength = np.sqrt(np.sum(pull * pull))
    reach = (1 - copies / strength) / curvature if strength > copies else 0.0
    moved = 0.0
    for j in range(d):
        target = nearest[j] + reach * pull[j]
        moved += (target - x[j]) ** 2
        x[j] = target
    return curvature * np.sqrt(moved) / K


@step
def _distance(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for j in range(len(a)):
        total += (a[j] - b[j]) ** 2
    return np.sqrt(total)
