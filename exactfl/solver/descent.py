"""Minimising the pool's model of H while the local search keeps adding to it.

Plain cutting planes jump about, so each step is a proximal one. For an ellipsoid its metric includes the
curvature of the active cuts, which makes it Newton's step. The master linear program then prices the cuts.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.optimize import nnls

from exactfl.backends import Backend
from exactfl.certificate.geometry import EUCLIDEAN
from exactfl.certificate.rationals import exactly, floats, nearest, rational
from exactfl.search.curvature import curvature
from exactfl.search.local import local_maxima, wander
from exactfl.solver.cuts import Cuts
from exactfl.solver.exact_master import exact_master
from exactfl.solver.session import Session

_SLICE = 2e7  # Units of work between looks at the clock.
_VALLEY_STEP, _LONGEST_STEP = 16.0, 64.0
_NEAR = 0.9  # A direction this close to the level may matter later.
_MOST_STEPS, _MOST_MASTER_STEPS = 3000, 300
_EXACT_WORK = 1e6
_JOBS_AT_ONCE = 8
_CLEARLY_HIGHER = 1.01  # The point must move anyway, so more search there would be wasted.


class Descent:
    def __init__(self, session: Session, cuts: Cuts, backend: Backend, noise: float) -> None:
        self.session, self.cuts, self.model, self.backend, self.noise = session, cuts, cuts.model, backend, noise
        self.x = np.zeros(cuts.dimension)
        self.support, self.weights = np.zeros(0, np.int64), np.zeros(0)
        self.work = 0.0
        self._seed = 0
        self._step_size = 1.0
        self._hessian: np.ndarray | None = None
        self._in_master = np.zeros(0, np.int64)
        backend.reset()

    @property
    def level(self) -> float:
        return self.cuts.level(self.x)

    def climb(self, x: np.ndarray, starts: np.ndarray, *, ascend: bool = True) -> list[int]:
        """Add the cuts that the starts lead to at x, and return their numbers in the same order."""
        arrays, numbers = self.model.moved(self.cuts.shift_of(x)), []
        while len(starts):
            self.session.tick()
            found = local_maxima(arrays, starts, ascend=ascend, budget=_SLICE)
            numbers += self.cuts.add(found.directions[: found.done], found.values[: found.done], x)
            starts, self.work = starts[found.done :], self.work + found.work
        return numbers

    def explore(self, budget: float) -> bool:
        """Search widely at the present point. True if that raises the level."""
        cuts, workers, before = self.cuts, self.session.workers, self.level
        arrays = self.model.moved(cuts.shift_of(self.x))
        known = cuts.directions[cuts.highest(self.x, 6 * cuts.dimension + 10)]
        count = 1 if budget < 1e6 else 2 * int(np.ceil(budget / _SLICE))
        for first in range(0, count, _JOBS_AT_ONCE):
            seeds = range(self._seed + first + 1, self._seed + min(first + _JOBS_AT_ONCE, count) + 1)
            inline = budget < workers.worthwhile
            start = partial(workers.submit, wander, arrays, known, _NEAR * before, inline=inline)
            for job in [start(seed, budget / count) for seed in seeds]:
                self.session.tick()
                found = job.result()
                cuts.add(found.directions, found.values, self.x)
                self.work += found.work
            if self.level > before * _CLEARLY_HIGHER:
                break
        self._seed += count
        return self.level > before * (1 + 0.1 * self.session.tol) + self.noise

    def _climb_exactly(self, x: np.ndarray, numbers: list[int]) -> list[int]:
        """Add the exact cuts that some cuts lead to at x, and return their numbers."""
        cuts, first = self.cuts, self.cuts.count
        oracle = cuts.oracle_at(self.session.view(cuts.point_of(x)), self.session.tick)
        cuts.add_exact([oracle.climb(cuts.directions[number], cuts.exact.get(number)).direction for number in numbers])
        self.work += len(numbers) * _EXACT_WORK
        return list(range(first, cuts.count))

    def _climb_from_cuts(self, x: np.ndarray, numbers: list[int]) -> np.ndarray:
        """The cuts that some cuts lead to at x. An exact one climbs exactly, if floats cannot even match it."""
        cuts = self.cuts
        reached = np.array(self.climb(x, cuts.directions[numbers]))
        if cuts.exact:
            values = cuts.values(x)
            places = [
                i
                for i, number in enumerate(numbers)
                if number in cuts.exact and values[reached[i]] <= values[number] + self.noise
            ]
            if places:
                reached[places] = self._climb_exactly(x, [numbers[i] for i in places])
        return reached

    def distrust_floats(self) -> None:
        """Replace the active cuts by exact ones."""
        if rounded := [number for number in self.support.tolist() if number not in self.cuts.exact]:
            self._climb_exactly(self.x, rounded)
            self.cuts.retire(np.array(rounded))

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

    def _follow_valley(self, x: np.ndarray, level: float) -> np.ndarray:
        """Go on along the active cuts' ridge while the model falls. Longer proximal steps would lose their digits."""
        slopes = self.cuts.slopes[self.support]
        _, sizes, axes = np.linalg.svd(slopes - slopes[0])
        ridge = axes[(sizes > 1e-6).sum() :]
        gradient, longest = ridge @ (self.weights @ slopes), np.inf
        if self._hessian is not None and len(ridge):
            bends, turns = np.linalg.eigh(ridge @ self._hessian @ ridge.T * level)
            gradient = turns @ (gradient @ turns * (bends < 1 / _VALLEY_STEP) / np.maximum(bends, 1e-14))
            longest = level
        step = -gradient @ ridge
        if not step.any():
            return x
        lengths = min(4 * level / np.abs(step).max(), longest) * np.append(0.0, 0.5 ** np.arange(24.0))
        levels = (self.cuts.values(x)[:, None] + np.outer(self.cuts.slopes @ step, lengths)).max(axis=0)
        best = np.argmin(levels)
        return x + lengths[best] * step if levels[best] < levels[0] - 2.0**-48 * level else x

    def shortfall(self, support: np.ndarray, weights: np.ndarray) -> float:
        """About how far below the level is the lower bound that these weights prove."""
        values = self.cuts.values(self.x)
        imbalance = np.abs(weights @ self.cuts.slopes[support]).sum() * np.sqrt(self.model.width / self.cuts.dimension)
        level = values.max(initial=0.0)
        return float(min(level - weights @ values[support] + 2 * level * imbalance, level))

    def converge(self, tolerance: float, budget: float = np.inf) -> None:
        """Step until the level is within the relative tolerance of a lower bound."""
        cuts, end = self.cuts, self.work + budget
        idle, misses, least, lowest = 0, 0, np.inf, np.inf
        most = min(cuts.dimension, self.model.K) + 6  # Starts per step. With few blocks, more would repeat a choice.
        for _ in range(_MOST_STEPS):
            level = self.level
            if level <= self.noise or self.work > end:
                return
            if cuts.compact():
                self.support, self._in_master = self.support[:0], self._in_master[:0]
                self.backend.reset()
            try:
                step, self.support, self.weights = self._proximal_step(level)
            except (RuntimeError, ValueError, np.linalg.LinAlgError):
                return
            self.session.rounds += 1
            self.work += 1e5 + 4 * cuts.dimension**3
            shortfall = self.shortfall(self.support, self.weights)
            # Along a nearly flat valley the level falls for many steps while the shortfall stays.
            idle = 0 if shortfall < 0.9 * least else min(idle + 1, 2) if level < lowest - shortfall / 1e3 else idle + 1
            least, lowest = least if idle else shortfall, min(lowest, level)
            patience = 15 if least < 1e-5 * level + 64 * self.noise else 100
            if not shortfall > tolerance * level + self.noise / 2 or idle > patience:
                return
            trial = self.x + step
            if self._step_size > _VALLEY_STEP and idle > 1:
                trial = self._follow_valley(trial, level)
            predicted = cuts.level(trial)
            starts = dict.fromkeys([*self.support[:most].tolist(), *cuts.highest(trial, most).tolist()])
            fresh = self._climb_from_cuts(trial, list(starts))
            level, reached = self.level, cuts.level(trial)
            blur = 2.0**-49 * level + self.noise / 4
            if reached <= level - 0.05 * (level - predicted) + blur:
                good = self._hessian is not None or reached <= level - 0.6 * (level - predicted) + blur
                self.x, self._step_size, misses = trial, min(self._step_size * (3 if good else 1), _LONGEST_STEP), 0
                if self.model.order == EUCLIDEAN:
                    cuts.retire_stale(fresh.tolist(), trial, self.noise)
                    self._bend(fresh[: len(self.support)])
            else:  # One miss is normal: its cuts correct the next step.
                self._step_size, misses = max(self._step_size * (0.5 if misses else 1), 1e-3), misses + 1

    def _bend(self, active: np.ndarray) -> None:
        values, self._hessian = self.cuts.values(self.x)[active], None
        if (values > self.level / 2).all():  # Far below the level, a face's curvature misleads.
            hessian = curvature(self.model.arrays, self.cuts.directions[active], values, self.weights)
            basis = self.cuts.basis
            self._hessian = hessian if basis is None else basis.T @ hessian @ basis

    def converge_by_master(self, tolerance: float) -> None:
        """Plain cutting planes with an exact master. They are slow, but cross a valley too flat for proximal steps."""
        cuts, most = self.cuts, self.cuts.dimension + 2
        numbers = list(dict.fromkeys([*self.support.tolist(), *cuts.highest(self.x, 2 * most).tolist()]))
        likely: list[int] = []
        reach, tick = rational(self.level * 2.0**-20), self.session.tick
        for _ in range(_MOST_MASTER_STEPS):
            optimum = exact_master(
                exactly(cuts.slopes[numbers]), exactly(cuts.values(self.x)[numbers]), reach, likely, tick
            )
            used, step = [numbers[i] for i in optimum.weights], floats(optimum.x)
            if optimum.value:
                self.support, self.weights = np.array(used), floats(np.array(list(optimum.weights.values())))
            if self.level - nearest(optimum.value) <= tolerance * self.level + self.noise / 2:
                return
            fresh = []
            for trial in self.x + np.outer([1.0, 0.25, 1 / 32], step):  # The nearer points steady it.
                fresh += self._climb_from_cuts(
                    trial, list(dict.fromkeys([*used, *cuts.highest(trial, most).tolist()]))
                ).tolist()
                self.x = trial if cuts.level(trial) < self.level else self.x
            numbers, likely = list(dict.fromkeys([*used, *fresh, *numbers]))[: 40 * most], list(range(len(used)))
            self.session.rounds += 1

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
