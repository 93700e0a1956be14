"""The master linear program, in HiGHS or cvxpy. Its dual weights on the cuts become the lower bound."""

from __future__ import annotations

import numpy as np

from exactfl.backends import Backend
from exactfl.runtime.deadline import present
from exactfl.solver.master.bundle import Bundle


def consult(backend: Backend, bundle: Bundle) -> None:
    """Have the outside solver do the oracle for the active choices of blocks, and weigh the cuts."""
    cuts, model, level = bundle.cuts, bundle.model, bundle.level
    if level <= bundle.noise or not len(bundle.support):
        return
    if backend.has_oracle:
        blocks = model.moved(cuts.shift_of(bundle.x)).rows[:, : model.width]
        chosen = [np.argsort(model.heights(direction))[model.trim :] for direction in cuts.directions[bundle.support]]
        choices = [blocks[kept] / model.mass[kept, None] for kept in chosen if model.mass[kept].min() > 1e-6]
        if found := backend.directions(model.order, model.facets, model.K - 2 * model.trim, choices):
            bundle.climb(bundle.x, np.array(found), ascend=False)
    rows = np.union1d(bundle.support, cuts.highest(bundle.x, 2 * cuts.dimension + 4))
    heights = 1e3 * np.maximum(cuts.values(bundle.x)[rows] / level - 1, -1e3)  # Magnified past a solver's tolerance.
    backend.reset()
    answer = backend.master(cuts.slopes[rows], heights, 1e4, max(present().remaining, 0.0) / 2)
    if answer is not None and (used := np.asarray(answer[1]) > 1e-14).any():
        weights = answer[1][used] / answer[1][used].sum()
        if bundle.shortfall(rows[used], weights) <= bundle.shortfall(bundle.support, bundle.weights):
            bundle.support, bundle.weights = rows[used], weights
