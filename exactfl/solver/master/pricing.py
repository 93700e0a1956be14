"""The master linear program, in HiGHS or cvxpy. Its dual weights on the cuts become the lower bound."""

from __future__ import annotations

import numpy as np

from exactfl.backends import Backend
from exactfl.backends.program import MasterProgram
from exactfl.runtime.deadline import present
from exactfl.solver.master.bundle import Bundle


def consult(backend: Backend, bundle: Bundle) -> None:
    """Have the outside solver do the oracle for the active choices of blocks, and weigh the cuts."""
    cuts, scaled, level = bundle.cuts, bundle.scaled, bundle.level
    if level <= bundle.noise or not len(bundle.support):
        return
    if backend.has_oracle:
        blocks = scaled.moved(cuts.shift_of(bundle.x)).rows[:, : scaled.width]
        chosen = [np.argsort(scaled.heights(direction))[scaled.trim :] for direction in cuts.directions[bundle.support]]
        choices = [blocks[kept] / scaled.mass[kept, None] for kept in chosen if scaled.mass[kept].min() > 1e-6]
        if found := backend.directions(scaled.order, scaled.facets, scaled.K - 2 * scaled.trim, choices):
            bundle.climb(bundle.x, np.array(found), ascend=False)
    rows = np.union1d(bundle.support, cuts.highest(bundle.x, 2 * cuts.dimension + 4))
    heights = 1e3 * np.maximum(cuts.values(bundle.x)[rows] / level - 1, -1e3)  # Magnified past a solver's tolerance.
    near = np.flatnonzero((gaps := bundle.gaps(bundle.x)) < 1e3 * level)
    slopes, heights = (
        np.vstack([bundle.normals[near], cuts.slopes[rows]]),
        np.append(-1e3 * gaps[near] / level, heights),
    )
    likely = np.append(np.flatnonzero(bundle.pushes[near]), len(near) + np.searchsorted(rows, bundle.support))
    answer = backend.master(MasterProgram(slopes, heights, 1e4, len(near), likely), max(present().remaining, 0.0) / 2)
    if answer is None:
        return
    pushes, prices = np.zeros(len(gaps)), np.where(np.asarray(answer[1]) > 1e-14, answer[1], 0.0)
    pushes[near], weights = np.split(prices, [len(near)])
    if total := weights.sum():
        priced = rows[weights > 0], weights[weights > 0] / total, pushes / total
        if bundle.shortfall(*priced) <= bundle.shortfall(bundle.support, bundle.weights, bundle.pushes):
            bundle.support, bundle.weights, bundle.pushes = priced
