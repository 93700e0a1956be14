"""The proximal bundle method: minimising the cuts' model of H while local search adds to it.

Plain cutting planes jump about, so each step is a proximal one. For an ellipsoid its metric includes the
curvature of the active cuts, which makes it Newton's step.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from exactfl.certificate.bounds import LowerBound
from exactfl.numerics.rationals import exactly
from exactfl.runtime import tuning
from exactfl.runtime.deadline import tick
from exactfl.runtime.tuning import SLICE
from exactfl.search.local.curvature import curvature
from exactfl.search.local.iterated import local_maxima
from exactfl.search.wide import search_widely
from exactfl.solver.master.cuts import Cuts
from exactfl.solver.master.steps import ProximalSteps, Step
from exactfl.solver.run import Run


def distinct(*numbers: np.ndarray) -> list[int]:
    return list(dict.fromkeys(np.concatenate(numbers).tolist()))


class _Progress:
    """Counts the steps since the shortfall last fell."""

    idle, least_shortfall, _lowest_level = 0, np.inf, np.inf

    def note(self, level: float, shortfall: float, noise: float) -> None:
        if level > self._lowest_level + self.least_shortfall + 64 * noise:  # A new cut has made the records void.
            self.least_shortfall = self._lowest_level = np.inf
        if shortfall < 0.9 * self.least_shortfall:
            self.idle, self.least_shortfall = 0, shortfall
        elif level < self._lowest_level - shortfall / 1e3:  # Along a flat valley only the level falls.
            self.idle = min(self.idle + 1, 2)
        else:
            self.idle += 1
        self._lowest_level = min(self._lowest_level, level)


class Bundle:
    def __init__(self, run: Run, cuts: Cuts, noise: float, after_step: Callable[[], None] = lambda: None) -> None:
        self._after_step = after_step
        self.run, self.cuts, self.scaled, self.noise = run, cuts, cuts.scaled, noise
        self.x = np.zeros(cuts.dimension)
        self.support, self.weights = np.zeros(0, np.int64), np.zeros(0)
        self.normals = cuts.walls.normals if cuts.walls else np.zeros((0, cuts.dimension))
        self.pushes = np.zeros(len(self.normals))  # The walls' weights, which go with the cuts'.
        self._seed = 0
        self._steps, self._step_size = ProximalSteps(cuts.dimension), 1.0
        self._hessian: np.ndarray | None = None

    @property
    def level(self) -> float:
        return self.cuts.level(self.x)

    def gaps(self, x: np.ndarray) -> np.ndarray:
        return self.cuts.walls.gaps(x) if self.cuts.walls else self.pushes

    def highest_directions(self) -> np.ndarray:
        return self.cuts.directions[self.cuts.highest(self.x, 6 * self.cuts.dimension + 10)]

    def climb(self, x: np.ndarray, starts: np.ndarray, *, ascend: bool = True) -> list[int]:
        """Add the cuts that the starts lead to at x, and return their numbers in the same order."""
        arrays, workers = self.scaled.moved(self.cuts.shift_of(x)), self.run.workers
        numbers, waiting = np.zeros(len(starts), np.int64), np.arange(len(starts))
        call = partial(local_maxima, arrays, ascend=ascend, budget=SLICE)
        each = ascend * max(arrays.equations * arrays.state_size / 8, 20 * arrays.K)  # About the work of one climb.
        while len(waiting):
            tick()
            count = 2 if each * (len(waiting) - 1) > tuning.LEAST_SHARED_SEARCH else 1
            parts, inline = [waiting[first::count] for first in range(count)], count == 1 or workers.worthwhile > SLICE
            jobs, waiting = [workers.submit(call, starts[part], inline=inline) for part in parts], waiting[:0]
            for part, (directions, values, done, work) in zip(parts, [job.result() for job in jobs], strict=True):
                numbers[part[:done]] = self.cuts.add(directions[:done], values[:done], x)
                waiting = np.append(waiting, part[done:])
                self.run.spend(work)
        return numbers.tolist()

    def explore(self, budget: float) -> bool:
        """Search widely at the present point. True if that raises the level."""
        cuts, workers, before = self.cuts, self.run.workers, self.level
        arrays = self.scaled.moved(cuts.shift_of(self.x))
        known = self.highest_directions()
        count = 1 if budget < tuning.LEAST_SHARED_SEARCH else 2 * int(np.ceil(budget / SLICE))
        for first in range(0, count, tuning.JOBS_AT_ONCE):
            seeds = range(self._seed + first + 1, self._seed + min(first + tuning.JOBS_AT_ONCE, count) + 1)
            inline = count == 1 or budget < workers.worthwhile
            start = partial(workers.submit, search_widely, arrays, known, tuning.NEAR_LEVEL * before, inline=inline)
            for job in [start(seed, budget / count) for seed in seeds]:
                tick()
                found = job.result()
                cuts.add(found.directions, found.values, self.x)
                self.run.spend(found.work)
            if self.level > before * tuning.CLEARLY_HIGHER:
                break
        self._seed += count
        return self.level > before * (1 + 0.1 * self.run.tol) + self.noise

    def climb_exactly(self, x: np.ndarray, numbers: list[int]) -> list[int]:
        """Add the exact cuts that some cuts lead to at x, and return their numbers."""
        cuts = self.cuts
        self.run.spend(len(numbers) * tuning.EXACT_CLIMB_WORK)
        oracle = cuts.oracle_at(self.run.view(cuts.point_of(x, rounded=False)))
        return cuts.add_exact([oracle.climb(cuts.directions[n], cuts.exact.get(n)).direction for n in numbers])

    def climb_at(self, x: np.ndarray) -> np.ndarray:
        """Climb at x from the active cuts, and then from the highest there. Returns the cuts reached, in that order."""
        cuts = self.cuts
        starts = distinct(self.support, cuts.highest(x, cuts.dimension + 6))
        if cuts.dimension > self.scaled.K and not cuts.exact:
            starts = cuts.one_for_each_choice(starts, x)
        reached = np.array(self.climb(x, cuts.directions[starts]))
        if cuts.exact:  # An exact cut that floats cannot even match must climb exactly, which is slow.
            values, leading = cuts.values(x), starts[: len(self.support) + 2]
            unmatched = values[reached[: len(leading)]] <= values[leading] + self.noise
            if len(places := np.flatnonzero(np.isin(leading, list(cuts.exact)) & unmatched)):
                reached[places] = self.climb_exactly(x, [starts[place] for place in places])
        return reached

    def shortfall(self, support: np.ndarray, weights: np.ndarray, pushes: np.ndarray) -> float:
        """About how far below the level is the lower bound that these weights prove."""
        values = self.cuts.values(self.x)
        slope = weights @ self.cuts.slopes[support] + pushes @ self.normals
        imbalance = np.abs(slope).sum() * np.sqrt(self.scaled.width / self.cuts.dimension)
        level = values.max(initial=0.0)
        return float(min(level - weights @ values[support] + pushes @ self.gaps(self.x) + 2 * level * imbalance, level))

    def converge(self, tolerance: float, budget: float = np.inf) -> None:
        """Step until the level is within the relative tolerance of a lower bound."""
        cuts, end, progress, miss = self.cuts, self.run.work + budget, _Progress(), 0.0
        for _ in range(tuning.MOST_STEPS):
            level = self.level
            if level <= self.noise or self.run.work > end:
                return
            if cuts.compact():
                self.support, self.weights = self.support[:0], self.weights[:0]
                self._steps.forget()
            step = self._next_step()
            if not (len(step.support) and np.isfinite(step.move).all()):
                return
            _, self.support, self.weights, self.pushes = step
            self.run.rounds += 1
            self.run.spend(1e5 + self._steps.projection.work + 4 * cuts.dimension**3 * (self._hessian is not None))
            self._after_step()
            shortfall = self.shortfall(self.support, self.weights, self.pushes)
            progress.note(level, shortfall, self.noise)
            patience = 15 if progress.least_shortfall < 1e-5 * level + 64 * self.noise else 100
            if not shortfall > tolerance * level + self.noise / 2 or progress.idle > patience:
                return
            in_valley = shortfall > tuning.VALLEY * (level - self.weights @ cuts.values(self.x)[self.support])
            last_miss, miss = miss, self._try(self.x + step.move)
            if in_valley and not miss:
                self._step_size = min(10 * self._step_size, tuning.LONGEST_STEP)
            elif not in_valley and self._hessian is None:
                self._step_size = min(self._step_size, tuning.USUAL_STEP)
            if miss and last_miss > 4 * miss:  # The cuts of each miss are bringing the step back to a curved wall.
                progress.idle -= 1
            elif miss and last_miss:
                self._step_size = max(self._step_size / 2, tuning.SHORTEST_STEP)

    def _next_step(self) -> Step:
        planes, support, values = self.cuts.planes, self.support, self.cuts.values(self.x)
        if walls := self.cuts.walls:
            planes, support = (
                np.vstack([walls.planes, planes]),
                np.append(np.flatnonzero(self.pushes), support + len(self.pushes)),
            )
        return self._steps.take(planes, values, support, self._hessian, self._step_size, self.gaps(self.x))

    def _try(self, trial: np.ndarray) -> float:
        """Climb at a point, and move there if the level falls by enough of what the model predicted.

        Returns 0 after a move, and otherwise the miss: how far the point is above the prediction.
        """
        cuts = self.cuts
        predicted, fresh = cuts.level(trial), self.climb_at(trial)
        level = self.level
        fall = level - cuts.level(trial) + 2.0**-49 * level + self.noise / 4
        if fall < 0.05 * (level - predicted):
            return max(cuts.level(trial) - predicted, 1e-300)
        self.x = trial
        if self._hessian is not None or fall >= 0.6 * (level - predicted):
            self._step_size = min(3 * self._step_size, tuning.LONGEST_STEP)
        if cuts.view.geometry.smooth:
            cuts.retire_stale(fresh.tolist(), trial, self.noise)
            self._bend(fresh[: len(self.support)])
        return 0.0

    def _bend(self, active: np.ndarray) -> None:
        values, self._hessian = self.cuts.values(self.x)[active], None
        if (values > self.level / 2).all():  # Far below the level, a face's curvature misleads.
            hessian = curvature(self.scaled.arrays, self.cuts.directions[active], values, self.weights)
            basis = self.cuts.basis
            if np.isfinite(hessian).all():
                self._hessian = hessian if basis is None else basis.T @ hessian @ basis

    def witness(self) -> LowerBound:
        """The active cuts with their weights, and about what they should prove."""
        directions = self.cuts.coefficients(self.support)
        weights = exactly(self.weights) if directions.dtype == object else self.weights
        hoped = self.level * (1 - 0.1 * self.run.tol) - self.shortfall(self.support, self.weights, self.pushes)
        witness, walls = (
            LowerBound(self.scaled.value_of(max(hoped, 0.0)), directions * weights[:, None]),
            self.cuts.walls,
        )
        return walls.region.balanced(witness, self.pushes / walls.lengths) if walls else witness
