"""Steps on a model of H that is the maximum of some cuts. `values` are the cuts' values at the present point."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.solver import tuning
from exactfl.solver.master.projection import Projection


class Step(NamedTuple):
    move: np.ndarray
    support: np.ndarray  # the cuts that are active after it
    weights: np.ndarray
    pushes: np.ndarray  # the weight of each wall


class ProximalSteps:
    """A step goes to the nearest point on or above the model from one that lies `size` levels below the present one.

    That minimises the model plus the squared move, measured by the Hessian plus the identity over about `size`.
    """

    def __init__(self, dimension: int) -> None:
        self.dimension, self.projection = dimension, Projection(dimension + 1)
        self._is_warm = False

    def forget(self) -> None:
        self._is_warm = False

    def take(
        self,
        planes: np.ndarray,
        values: np.ndarray,
        support: np.ndarray,
        hessian: np.ndarray | None,
        size: float,
        gaps: np.ndarray,
    ) -> Step:
        """`planes` are padded rows: (normal, 0) for walls at these `gaps`, and then the cuts' (slope, −1)."""
        level, dimension, whiten = values.max(), self.dimension, None
        if hessian is not None:
            bends, axes = np.linalg.eigh(hessian * level)
            whiten, planes = axes / np.sqrt(np.maximum(bends, 0.0) * size + 1), planes.copy()
            planes[:, :dimension] = planes[:, :dimension] @ whiten
        if hessian is not None or not self._is_warm:
            self.projection.restart(support)
        self._is_warm = hessian is None
        excesses = np.append(-np.minimum(gaps / level, 1e100), np.maximum(values / level - 1, -1e6) + size)
        point, support, weights = self.projection.solve(planes, excesses, 2.0**-50 * max(size, 16))
        move = point[:dimension] if whiten is None else whiten @ point[:dimension]
        pushes, is_wall = np.zeros(len(gaps)), support < len(gaps)
        total, used = weights[~is_wall].sum(), (weights > 0) & ~is_wall
        pushes[support[is_wall]] = weights[is_wall] / total
        return Step(move * level, support[used] - len(gaps), weights[used] / total, pushes)


def valley_move(
    slopes: np.ndarray,
    values: np.ndarray,
    step: Step,
    hessian: np.ndarray | None,
    level: float,
    normals: np.ndarray,
    gaps: np.ndarray,
) -> np.ndarray:
    """Go on along the active cuts' ridge while the model falls. Longer proximal steps would lose their digits."""
    active = slopes[step.support]
    _, sizes, axes = np.linalg.svd(np.vstack([active - active[0], normals[step.pushes > 0]]))
    ridge = axes[(sizes > 1e-6).sum() :]
    gradient, longest = ridge @ (step.weights @ active), np.inf
    if hessian is not None and len(ridge):  # Newton's step, along the axes that barely bend.
        bends, turns = np.linalg.eigh(ridge @ hessian @ ridge.T * level)
        gradient = turns @ (gradient @ turns * (bends < 1 / tuning.VALLEY_STEP) / np.maximum(bends, 1e-14))
        longest = level
    move = -gradient @ ridge
    if not move.any():
        return move
    rates = normals @ move
    blocking = rates > 1e-14 * np.abs(move).max()
    longest = (gaps[blocking] / rates[blocking]).min(initial=longest)
    lengths = min(4 * level / np.abs(move).max(), longest) * np.append(0.0, 0.5 ** np.arange(24.0))
    levels = (values[:, None] + np.outer(slopes @ move, lengths)).max(axis=0)
    best = np.argmin(levels)
    return move * (lengths[best] if levels[best] < levels[0] - 2.0**-48 * level else 0.0)
