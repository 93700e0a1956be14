"""Steps on a model of H that is the maximum of some cuts. `values` are the cuts' values at the present point."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.runtime import tuning
from exactfl.solver.master.projection import Projection


class Step(NamedTuple):
    move: np.ndarray
    support: np.ndarray  # the cuts that are active after it
    weights: np.ndarray
    pushes: np.ndarray  # the weight of each wall


class ProximalSteps:
    """A step goes to the nearest point on or above the model from one that lies `size` levels below the present one.

    That minimises the model plus the squared move, measured by the Hessian plus the identity over about `size`.
    A deep target would round the cuts' values away, so a longer step stretches the coordinates instead.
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
        level, dimension, depth, whiten = values.max(), self.dimension, min(size, tuning.DEEPEST_TARGET), None
        if hessian is not None or depth < size:
            bends, axes = (0.0, np.eye(dimension)) if hessian is None else np.linalg.eigh(hessian * level)
            whiten, planes = axes / np.sqrt(depth * (np.maximum(bends, 0.0) + 1 / size)), planes.copy()
            planes[:, :dimension] = planes[:, :dimension] @ whiten
        if whiten is not None or not self._is_warm:
            self.projection.restart(support)
        self._is_warm = whiten is None
        excesses = np.append(-np.minimum(gaps / level, 1e100), np.maximum(values / level - 1, -1e6) + depth)
        point, support, weights = self.projection.solve(planes, excesses, 2.0**-50 * max(depth, 16))
        move = point[:dimension] if whiten is None else whiten @ point[:dimension]
        pushes, is_wall = np.zeros(len(gaps)), support < len(gaps)
        total, used = weights[~is_wall].sum(), (weights > 0) & ~is_wall
        pushes[support[is_wall]] = weights[is_wall] / total
        return Step(move * level, support[used] - len(gaps), weights[used] / total, pushes)
