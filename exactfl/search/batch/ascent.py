"""The highest directions at a point, from rounds of climbs that share one pool."""

from __future__ import annotations

import numpy as np

from exactfl.runtime import tuning
from exactfl.runtime.tuning import SLICE
from exactfl.runtime.workers import Job, Workers
from exactfl.search.batch.climb import Climber
from exactfl.search.batch.swaps import swap_search
from exactfl.search.local.iterated import Maxima, local_maxima
from exactfl.search.oracles.base import Arrays
from exactfl.search.scaled import ScaledProblem
from exactfl.search.wide import swaps_win


def scored(arrays: Arrays, directions: np.ndarray) -> Maxima:
    """The directions scaled to the boundary of S, with their values. One that is 0 or not finite gets −∞."""
    return local_maxima(arrays, directions, ascend=False)


def _polished(arrays: Arrays, found: Maxima, budget: float) -> Maxima:
    """Let the oracle finish the highest directions, unless one solve would use up the budget."""
    if arrays.K * arrays.state_size > 8 * budget:
        return found
    order = np.argsort(-found.values)
    better = local_maxima(arrays, found.directions[order], budget=budget)
    gains = np.flatnonzero(better.values[: better.done] > found.values[order[: better.done]])
    found.directions[order[gains]], found.values[order[gains]] = better.directions[gains], better.values[gains]
    return found._replace(work=found.work + better.work)


def _annealed(
    climber: Climber, arrays: Arrays, starts: np.ndarray, shift: np.ndarray, steps: int, fresh: float
) -> Maxima:
    work = climber.step_work * steps * len(starts)
    found = _polished(
        arrays, scored(arrays, climber.anneal(starts, shift, steps, fresh)), tuning.BATCH_POLISH_SHARE * work
    )
    return found._replace(work=found.work + work)


class Pool:
    """Directions in S. At the point moved by some shift, each has the value `height + <direction, shift>`."""

    def __init__(self, width: int) -> None:
        self.directions, self.heights = np.zeros((0, width)), np.zeros(0)

    def values(self, shift: np.ndarray) -> np.ndarray:
        return self.heights + self.directions @ shift

    def level(self, shift: np.ndarray) -> float:
        """The highest value of H that the pool shows."""
        return float(self.values(shift).max(initial=0.0))

    def highest(self, shift: np.ndarray, count: int) -> np.ndarray:
        return np.argsort(-self.values(shift))[:count]

    def add(self, found: Maxima, shift: np.ndarray) -> None:
        """Add what was found at a shift. Repeats go, and so do the lowest there if the pool is too large."""
        usable = np.abs(found.values) < 1e100
        directions = np.vstack([self.directions, found.directions[usable]])
        values = np.append(self.values(shift), found.values[usable])
        order = np.argsort(-values)
        fingerprints = (directions @ np.cos(np.arange(1.0, len(shift) + 1) ** 2) + values)[order].round(8)
        kept = order[
            np.sort(np.unique(fingerprints, return_index=True)[1])[: tuning.POOL_ENTRIES // max(len(shift), 512)]
        ]
        self.directions, self.heights = directions[kept], (values - directions @ shift)[kept]


class Ascent:
    """Searches at shifts of the point, which should stay near `centre`. It moves the scaled problem."""

    def __init__(self, scaled: ScaledProblem, span: np.ndarray | None, centre: np.ndarray, workers: Workers) -> None:
        self.scaled, self.centre, self.workers = scaled, centre, workers
        self.climber, self.pool = Climber(scaled.moved(centre), span), Pool(scaled.width)
        self.batch = int(
            np.clip(tuning.BATCH_STEP_WORK / self.climber.step_work, tuning.NARROWEST_BATCH, tuning.WIDEST_BATCH)
        )
        self.work = 0.0

    def add(self, directions: np.ndarray, shift: np.ndarray) -> None:
        """Put some directions in the pool as they are."""
        self.pool.add(scored(self.scaled.moved(shift), directions), shift)

    def glance(self, shift: np.ndarray) -> None:
        self._search(shift, 0, 1, tuning.FIRST_CLIMB_STEPS // 2)

    def climb_round(self, shift: np.ndarray, number: int) -> None:
        """Later rounds have more batches, and anneal more slowly."""
        self._search(
            shift,
            number,
            2 if number < 3 else 4,
            min(tuning.FIRST_CLIMB_STEPS + tuning.MORE_CLIMB_STEPS * number, tuning.MOST_CLIMB_STEPS),
        )

    def _search(self, shift: np.ndarray, seed: int, batches: int, steps: int) -> None:
        """Climb some batches from random directions. Of several, one begins at the highest that are known instead."""
        arrays, rng = self.scaled.moved(shift), np.random.default_rng(seed)
        known = self.pool.directions[self.pool.highest(shift, self.batch)]
        jobs: list[Job[Maxima]] = []
        for number in range(batches):
            again = number == 1 and len(known)
            starts, fresh = (known, tuning.REHEATED) if again else (self.climber.random(self.batch, rng), 1.0)
            jobs.append(self.workers.submit(_annealed, self.climber, arrays, starts, shift - self.centre, steps, fresh))
        if swaps_win(arrays):
            floor, budget = 0.95 * self.pool.level(shift), min(self.climber.step_work * steps * self.batch, 2 * SLICE)
            for _ in range(batches // 2):
                jobs.append(self.workers.submit(swap_search, arrays, known, floor, int(rng.integers(1 << 30)), budget))
        for job in jobs:
            found = job.result()
            self.pool.add(found, shift)
            self.work += found.work
