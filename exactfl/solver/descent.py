"""Minimising the pool's model of H while the local search keeps adding to it.

Plain cutting planes jump about, so each step is a proximal one. For an ellipsoid its metric includes the
curvature of the active cuts, which makes it Newton's step. The master linear program then prices the cuts.
"""

from __future__ import annotations

import numpy as np
from scipy.optimize import nnls

from exactfl.backends import Backend
from exactfl.certificate.geometry import EUCLIDEAN
from exactfl.search.curvature import curvature
from exactfl.search.local import Maxima, local_maxima, restarts
from exactfl.solver.cuts import Cuts
from exactfl.solver.session import Session

_SLICE = 2e7  # Units of work between looks at the clock.
_LONGEST_STEP = 64.0
_NEAR = 0.9  # A direction this close to the level may matter later.
_MOST_STEPS = 3000
KICKS = 10


class Descent:
    def __init__(self, session: Session, cuts: Cuts, backend: Backend, noise: float) -> None:
        self.session, self.cuts, self.model, self.backend, self.noise = session, cuts, cuts.model, backend, noise
        self.x = np.zeros(cuts.dimension)
        self.support, self.weights = np.zeros(0, np.int64), np.zeros(0)
        self.work = 0.0
        self._rng = np.random.default_rng(0)
        self._step_size = 1.0
        self._hessian: np.ndarray | None = None
        self._in_master = np.zeros(0, np.int64)
        backend.reset()

    @property
    def level(self) -> float:
        return self.cuts.level(self.x)

    def climb(
        self, x: np.ndarray, starts: np.ndarray, *, ascend: bool = True, kicks: int = 0, budget: float = np.inf
    ) -> Maxima:
        """Add the cuts that the starts lead to at x. Returns the last batch of them."""
        arrays, end = self.model.moved(self.cuts.shift_of(x)), self.work + budget
        floor = _NEAR * self.cuts.level(x) if kicks else -np.inf
        while True:
            self.session.tick()
            seed, share = int(self._rng.integers(1, 2**30)) if kicks else 1, min(_SLICE, end - self.work)
            found = local_maxima(arrays, starts, ascend=ascend, kicks=kicks, floor=floor, seed=seed, budget=share)
            useful = found.values > floor
            self.cuts.add(found.directions[useful], found.values[useful], x)
            self.work += found.work
            starts = starts[found.done :]
            if not len(starts) or self.work >= end:
                return found

    def explore(self, budget: float) -> bool:
        """Search widely at the present point. True if that raises the level."""
        cuts, before = self.cuts, self.level
        known = cuts.directions[cuts.highest(self.x, 6 * cuts.dimension + 10)]
        count = int(min(budget / (KICKS * 20 * self.model.K) + 4, 4000))
        self.climb(self.x, restarts(self.model.arrays, known, count, self._rng), kicks=KICKS, budget=budget)
        return self.level > before * (1 + 0.1 * self.session.tol) + self.noise

    def _proximal_step(self, level: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """min ‖step‖²_metric + (model at x + step)², in units of the level: a least-distance problem, so one NNLS."""
        cuts = self.cuts
        values = cuts.values(self.x) / level
        values_first = values.copy()
        values_first[self.support] = np.inf
        chosen = np.argsort(-values_first)[: 3 * cuts.dimension + 30]
        if self._hessian is None:
            whiten = np.sqrt(self._step_size) * np.eye(cuts.dimension)
        else:
            bends, axes = np.linalg.eigh(self._hessian * level)
            whiten = axes / np.sqrt(np.maximum(bends, 0.0) + 1 / self._step_size)
        target = np.zeros(cuts.dimension + 2)
        target[-1] = 1.0
        for _ in range(4):  # Bring in the other cuts that the step would break.
            slopes = cuts.slopes[chosen] @ whiten
            matrix = np.vstack([slopes.T, np.ones(len(chosen)), np.maximum(values[chosen], -1e6)])
            weights = nnls(matrix, target, maxiter=30 * len(chosen))[0]
            scale = 1 / (1 - matrix[-1] @ weights)
            step = whiten @ (weights @ slopes) * -scale
            after, used = values + cuts.slopes @ step, weights > 0
            support, weights = chosen[used], weights[used]
            broken = np.flatnonzero(after > after[chosen].max() + 1e-13)
            if not len(broken):
                break
            chosen = np.concatenate([chosen, broken[np.argsort(-after[broken])[: cuts.dimension + 10]]])
        return step * level, support, weights / weights.sum()

    def shortfall(self, support: np.ndarray, weights: np.ndarray) -> float:
        """About how far below the level is the lower bound that these weights prove."""
        values = self.cuts.values(self.x)
        imbalance = np.abs(weights @ self.cuts.slopes[support]).sum() * np.sqrt(self.model.width / self.cuts.dimension)
        level = values.max(initial=0.0)
        return float(min(level - weights @ values[support] + 2 * level * imbalance, level))

    def converge(self, tolerance: float, budget: float = np.inf) -> None:
        """Step until the level is within the relative tolerance of a lower bound."""
        cuts, end, idle, least = self.cuts, self.work + budget, 0, np.inf
        for _ in range(_MOST_STEPS):
            level = self.level
            if level <= self.noise or self.work > end:
                return
            try:
                step, self.support, self.weights = self._proximal_step(level)
            except (RuntimeError, ValueError, np.linalg.LinAlgError):
                return
            self.session.rounds += 1
            self.work += 1e5 + 4 * cuts.dimension**3
            shortfall = self.shortfall(self.support, self.weights)
            idle, least = (0, shortfall) if shortfall < 0.9 * least else (idle + 1, least)
            if not shortfall > tolerance * level + self.noise / 2 or (
                idle > 25 and least < 1e-6 * level + 64 * self.noise
            ):
                return
            trial = self.x + step
            predicted = cuts.level(trial)
            others = np.setdiff1d(cuts.highest(trial, cuts.dimension + 6), self.support, assume_unique=True)
            found = self.climb(trial, cuts.directions[np.concatenate([self.support, others])])
            level, reached = self.level, cuts.level(trial)
            blur = 2.0**-49 * level + self.noise / 4
            if reached <= level - 0.05 * (level - predicted) + blur:
                self.x = trial
                if reached <= level - 0.6 * (level - predicted) + blur:
                    self._step_size = min(3 * self._step_size, _LONGEST_STEP)
                self._bend(found)
            else:
                self._step_size = max(0.6 * self._step_size, 1e-3)

    def _bend(self, found: Maxima) -> None:
        count = len(self.support)
        if self.model.order == EUCLIDEAN and found.done >= count and (found.values[:count] > 0).all():
            directions = np.ascontiguousarray(found.directions[:count])
            hessian, basis = (
                curvature(self.model.arrays, directions, found.values[:count], self.weights),
                self.cuts.basis,
            )
            self._hessian = hessian if basis is None else basis.T @ hessian @ basis

    def consult_backend(self) -> None:
        """Have the outside solver do the oracle for the active choices of blocks, and price the cuts."""
        cuts, model, level = self.cuts, self.model, self.level
        if level <= self.noise or not len(self.support):
            return
        if self.backend.has_oracle:
            rows = model.moved(cuts.shift_of(self.x)).rows[:, : model.width]
            chosen = [np.argsort(model.heights(direction))[model.trim :] for direction in cuts.directions[self.support]]
            choices = [rows[blocks] / model.mass[blocks, None] for blocks in chosen if model.mass[blocks].min() > 1e-6]
            if found := self.backend.directions(model.order, model.facets, model.K - 2 * model.trim, choices):
                self.climb(self.x, np.array(found), ascend=False)
        near = np.concatenate([self.support, cuts.highest(self.x, 2 * cuts.dimension + 4)])
        self._in_master = rows = np.concatenate([self._in_master, np.setdiff1d(near, self._in_master)])
        heights = (
            np.maximum(cuts.values(self.x)[rows] / level - 1, -1e3) * 1e3
        )  # Magnified past the solver's tolerance.
        answer = self.backend.master(cuts.slopes[rows], heights, 1e4, max(self.session.remaining, 0.0) / 2)
        if answer is not None and (used := np.asarray(answer[1]) > 1e-14).any():
            weights = answer[1][used] / answer[1][used].sum()
            if self.shortfall(rows[used], weights) <= self.shortfall(self.support, self.weights):
                self.support, self.weights = rows[used], weights
