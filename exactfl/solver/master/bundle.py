"""Minimising the pool's model of H while the local search keeps adding to it.

Plain cutting planes jump about, so each step is a proximal one. For an ellipsoid its metric includes the
curvature of the active cuts, which makes it Newton's step. The master linear program then prices the cuts.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from exactfl.backends import Backend
from exactfl.certificate.geometry.base import EUCLIDEAN
from exactfl.numerics.rationals import exactly, floats, nearest, rational
from exactfl.search.local.curvature import curvature
from exactfl.search.local.iterated import SLICE, local_maxima, wander
from exactfl.solver.master.cuts import Cuts
from exactfl.solver.master.exact import exact_master
from exactfl.solver.master.steps import VALLEY_STEP, proximal_step, valley_move
from exactfl.solver.session import Session

_SHORTEST_STEP, _LONGEST_STEP = 1e-3, 64.0
_NEAR = 0.9  # A direction this close to the level may matter later.
_MOST_STEPS, _MOST_MASTER_STEPS = 3000, 300
_EXACT_WORK = 1e6
_JOBS_AT_ONCE = 8
_CLEARLY_HIGHER = 1.01  # The point must move anyway, so more search there would be wasted.


def _distinct(*numbers: np.ndarray) -> list[int]:
    return list(dict.fromkeys(np.concatenate(numbers).tolist()))


class _Progress:
    """Counts the steps since the shortfall last fell."""

    idle, least_shortfall, _lowest_level = 0, np.inf, np.inf

    def note(self, level: float, shortfall: float) -> None:
        if shortfall < 0.9 * self.least_shortfall:
            self.idle, self.least_shortfall = 0, shortfall
        elif level < self._lowest_level - shortfall / 1e3:  # Along a flat valley only the level falls.
            self.idle = min(self.idle + 1, 2)
        else:
            self.idle += 1
        self._lowest_level = min(self._lowest_level, level)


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

    def highest_directions(self) -> np.ndarray:
        return self.cuts.directions[self.cuts.highest(self.x, 6 * self.cuts.dimension + 10)]

    def climb(self, x: np.ndarray, starts: np.ndarray, *, ascend: bool = True) -> list[int]:
        """Add the cuts that the starts lead to at x, and return their numbers in the same order."""
        arrays, numbers = self.model.moved(self.cuts.shift_of(x)), []
        while len(starts):
            self.session.tick()
            found = local_maxima(arrays, starts, ascend=ascend, budget=SLICE)
            numbers += self.cuts.add(found.directions[: found.done], found.values[: found.done], x)
            starts, self.work = starts[found.done :], self.work + found.work
        return numbers

    def explore(self, budget: float) -> bool:
        """Search widely at the present point. True if that raises the level."""
        cuts, workers, before = self.cuts, self.session.workers, self.level
        arrays = self.model.moved(cuts.shift_of(self.x))
        known = self.highest_directions()
        count = 1 if budget < 1e6 else 2 * int(np.ceil(budget / SLICE))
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

    def _climb_at(self, x: np.ndarray) -> np.ndarray:
        """Climb at x from the active cuts, and then from the highest there. Returns the cuts reached, in that order."""
        cuts = self.cuts
        most = min(cuts.dimension, self.model.K) + 6  # With few blocks, more starts would repeat a choice.
        starts = _distinct(self.support[:most], cuts.highest(x, most))
        reached = np.array(self.climb(x, cuts.directions[starts]))
        if cuts.exact:  # An exact cut that floats cannot even match must climb exactly, which is slow.
            values, leading = cuts.values(x), starts[: len(self.support) + 2]
            unmatched = values[reached[: len(leading)]] <= values[leading] + self.noise
            if len(places := np.flatnonzero(np.isin(leading, list(cuts.exact)) & unmatched)):
                reached[places] = self._climb_exactly(x, [starts[place] for place in places])
        return reached

    def distrust_floats(self) -> None:
        """Replace the active cuts by exact ones."""
        if rounded := [number for number in self.support.tolist() if number not in self.cuts.exact]:
            self._climb_exactly(self.x, rounded)
            self.cuts.retire(np.array(rounded))

    def shortfall(self, support: np.ndarray, weights: np.ndarray) -> float:
        """About how far below the level is the lower bound that these weights prove."""
        values = self.cuts.values(self.x)
        imbalance = np.abs(weights @ self.cuts.slopes[support]).sum() * np.sqrt(self.model.width / self.cuts.dimension)
        level = values.max(initial=0.0)
        return float(min(level - weights @ values[support] + 2 * level * imbalance, level))

    def converge(self, tolerance: float, budget: float = np.inf) -> None:
        """Step until the level is within the relative tolerance of a lower bound."""
        cuts, end, progress, misses = self.cuts, self.work + budget, _Progress(), 0
        for _ in range(_MOST_STEPS):
            level = self.level
            if level <= self.noise or self.work > end:
                return
            if cuts.compact():
                self.support, self._in_master = self.support[:0], self._in_master[:0]
                self.backend.reset()
            try:
                step = proximal_step(cuts.slopes, cuts.values(self.x), self.support, self._hessian, self._step_size)
            except (RuntimeError, ValueError, np.linalg.LinAlgError):
                return
            self.support, self.weights = step.support, step.weights
            self.session.rounds += 1
            self.work += 1e5 + 4 * cuts.dimension**3
            shortfall = self.shortfall(self.support, self.weights)
            progress.note(level, shortfall)
            patience = 15 if progress.least_shortfall < 1e-5 * level + 64 * self.noise else 100
            if not shortfall > tolerance * level + self.noise / 2 or progress.idle > patience:
                return
            trial = self.x + step.move
            if self._step_size > VALLEY_STEP and progress.idle > 1:
                trial = trial + valley_move(cuts.slopes, cuts.values(trial), step, self._hessian, level)
            misses = 0 if self._try(trial) else misses + 1
            if misses > 1:  # One miss is normal: its cuts correct the next step.
                self._step_size = max(self._step_size / 2, _SHORTEST_STEP)

    def _try(self, trial: np.ndarray) -> bool:
        """Climb at a point, and move there if the level falls by enough of what the model predicted."""
        cuts = self.cuts
        predicted, fresh = cuts.level(trial), self._climb_at(trial)
        level = self.level
        fall = level - cuts.level(trial) + 2.0**-49 * level + self.noise / 4
        if fall < 0.05 * (level - predicted):
            return False
        self.x = trial
        if self._hessian is not None or fall >= 0.6 * (level - predicted):
            self._step_size = min(3 * self._step_size, _LONGEST_STEP)
        if self.model.order == EUCLIDEAN:
            cuts.retire_stale(fresh.tolist(), trial, self.noise)
            self._bend(fresh[: len(self.support)])
        return True

    def _bend(self, active: np.ndarray) -> None:
        values, self._hessian = self.cuts.values(self.x)[active], None
        if (values > self.level / 2).all():  # Far below the level, a face's curvature misleads.
            hessian = curvature(self.model.arrays, self.cuts.directions[active], values, self.weights)
            basis = self.cuts.basis
            self._hessian = hessian if basis is None else basis.T @ hessian @ basis

    def converge_by_master(self, tolerance: float) -> None:
        """Plain cutting planes with an exact master. They are slow, but cross a valley too flat for proximal steps."""
        cuts, reach = self.cuts, rational(self.level * 2.0**-20)
        numbers, warm = _distinct(self.support, cuts.highest(self.x, 2 * cuts.dimension + 4)), 0
        for _ in range(_MOST_MASTER_STEPS):
            slopes, values = exactly(cuts.slopes[numbers]), exactly(cuts.values(self.x)[numbers])
            optimum = exact_master(slopes, values, reach, list(range(warm)), self.session.tick)
            used = np.array(numbers)[list(optimum.weights)]
            if optimum.value:
                self.support, self.weights = used, floats(np.array(list(optimum.weights.values())))
            if self.level - nearest(optimum.value) <= tolerance * self.level + self.noise / 2:
                return
            fresh = []
            for trial in self.x + np.outer([1.0, 1 / 4, 1 / 32], floats(optimum.x)):  # The nearer points steady it.
                fresh.append(self._climb_at(trial))
                self.x = trial if cuts.level(trial) < self.level else self.x
            numbers, warm = _distinct(used, *fresh, np.array(numbers))[: 40 * (cuts.dimension + 2)], len(used)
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
        heights = 1e3 * np.maximum(cuts.values(self.x)[rows] / level - 1, -1e3)  # Magnified past a solver's tolerance.
        answer = self.backend.master(cuts.slopes[rows], heights, 1e4, max(self.session.remaining, 0.0) / 2)
        if answer is not None and (used := np.asarray(answer[1]) > 1e-14).any():
            weights = answer[1][used] / answer[1][used].sum()
            if self.shortfall(rows[used], weights) <= self.shortfall(self.support, self.weights):
                self.support, self.weights = rows[used], weights
