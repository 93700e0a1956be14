"""Steps on a model of H that is the maximum of some cuts. `values` are the cuts' values at the present point."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from exactfl.solver import tuning


class Step(NamedTuple):
    move: np.ndarray
    support: np.ndarray  # the cuts that are active after it
    weights: np.ndarray


def proximal_step(
    slopes: np.ndarray, values: np.ndarray, support: np.ndarray, hessian: np.ndarray | None, size: float
) -> Step:
    """min ‖move‖² + (the model after it)², in units of the level: a least-distance problem, so one NNLS.

    The move is measured by the Hessian plus the identity over `size`.
    """
    level, dimension = values.max(), slopes.shape[1]
    values = values / level
    priority = values.copy()
    priority[support] = np.inf
    chosen = np.argsort(-priority)[: 3 * dimension + 30]
    if hessian is None:
        whiten = np.sqrt(size) * np.eye(dimension)
    else:
        bends, axes = np.linalg.eigh(hessian * level)
        whiten = axes / np.sqrt(np.maximum(bends, 0.0) + 1 / size)
    target = np.append(np.zeros(dimension + 1), 1.0)
    for _ in range(4):  # Bring in the other cuts that the move would break.
        whitened = slopes[chosen] @ whiten
        matrix = np.vstack([whitened.T, np.ones(len(chosen)), np.maximum(values[chosen], -1e6)])
        weights = nnls(matrix, target, maxiter=30 * len(chosen))[0]
        move = whiten @ (weights @ whitened) / (matrix[-1] @ weights - 1)
        after, support, weights = values + slopes @ move, chosen[weights > 0], weights[weights > 0]
        broken = np.flatnonzero(after > after[chosen].max() + 1e-13)
        if not len(broken):
            break
        chosen = np.concatenate([chosen, broken[np.argsort(-after[broken])[: dimension + 10]]])
    return Step(move * level, support, weights / weights.sum())


def valley_move(
    slopes: np.ndarray, values: np.ndarray, step: Step, hessian: np.ndarray | None, level: float
) -> np.ndarray:
    """Go on along the active cuts' ridge while the model falls. Longer proximal steps would lose their digits."""
    active = slopes[step.support]
    _, sizes, axes = np.linalg.svd(active - active[0])
    ridge = axes[(sizes > 1e-6).sum() :]
    gradient, longest = ridge @ (step.weights @ active), np.inf
    if hessian is not None and len(ridge):  # Newton's step, along the axes that barely bend.
        bends, turns = np.linalg.eigh(ridge @ hessian @ ridge.T * level)
        gradient = turns @ (gradient @ turns * (bends < 1 / tuning.VALLEY_STEP) / np.maximum(bends, 1e-14))
        longest = level
    move = -gradient @ ridge
    if not move.any():
        return move
    lengths = min(4 * level / np.abs(move).max(), longest) * np.append(0.0, 0.5 ** np.arange(24.0))
    levels = (values[:, None] + np.outer(slopes @ move, lengths)).max(axis=0)
    best = np.argmin(levels)
    return move * (lengths[best] if levels[best] < levels[0] - 2.0**-48 * level else 0.0)
