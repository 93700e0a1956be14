"""The loop that the descent-ascent methods share: step sizes, batches of compiled steps, averaging and the trace."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from exactfl.data.arrays import as_floats
from exactfl.data.scalars import MAX_COUNT, as_flag, as_integer, as_positive
from exactfl.errors import InvalidArgument, warn
from exactfl.heuristics.estimate import Estimate, Stop
from exactfl.heuristics.normalisation import Normalisation, lengths
from exactfl.problem import Problem
from exactfl.runtime.interrupts import keeping_interrupts

StepSizes = float | Sequence[float] | np.ndarray | Callable[[int], float]
Schedule = Callable[[np.ndarray], np.ndarray]
Advance = Callable[[np.ndarray, np.ndarray], tuple[int, int]]

# While the middle blocks stay the same, an iteration can spiral into a point that is no solution, and rounding
# errors then decide how it leaves. So each step is also pulled, by this much, towards one block after another.
NUDGE = 1e-4

RUNNING, SMALL_STEP, DIVERGED = range(3)
_STOPS = {RUNNING: Stop.STEP_LIMIT, SMALL_STEP: Stop.SMALL_STEP, DIVERGED: Stop.DIVERGED}

_RUNAWAY = 1e8  # Times the size of the data and the start.
_PULL_LIMIT = 4.0  # Times the spread of the block means.
_WORK_PER_BATCH = 2**21  # Ctrl-C acts only between batches.
_LONGEST_BATCH = 1024
_LARGEST_TRACE = 2**28


def schedule(sizes: StepSizes | None, name: str, steps: int, default: float, factor: float = 1.0) -> Schedule:
    """A function from step numbers t = 1, 2, … to `factor` times the given sizes, or else to `default/√t`."""
    if sizes is None:
        return lambda times: default / np.sqrt(times)
    if callable(sizes):
        return lambda times: np.array([factor * as_positive(sizes(t), f"{name}({t})") for t in times.tolist()])
    if np.isscalar(sizes):
        constant = factor * as_positive(sizes, name)
        return lambda times: np.full(len(times), constant)
    listed = as_floats(sizes, name)
    if listed.ndim != 1 or len(listed) < steps or (listed <= 0).any():
        raise InvalidArgument(f"{name} must hold a positive size for each of the {steps} steps.")
    return lambda times: factor * listed[times - 1]


def limited_pulls(points: np.ndarray, spread: float) -> np.ndarray:
    """The points, with those far outside the bulk moved in along their rays.

    An outlier is in the middle only along directions nearly orthogonal to it, but one step of its full size
    would throw the iterate farther than all later steps could bring it back.
    """
    distances = lengths(points)[..., None]
    limit = _PULL_LIMIT * spread
    return points * np.divide(limit, distances, out=np.ones_like(distances), where=distances > limit)


def runaway_bound(spread: float, start: np.ndarray) -> float:
    """The size of coordinate past which an iteration has diverged."""
    return _RUNAWAY * max(1.0, spread, float(lengths(start)))


@dataclass(frozen=True)
class Iteration:
    """How long to iterate, and what to keep."""

    steps: int
    average: bool
    trace: bool

    @classmethod
    def checked(cls, problem: Problem, steps: int, average: bool, trace: bool) -> Iteration:
        iteration = cls(as_integer(steps, "steps", 0, MAX_COUNT), as_flag(average, "average"), as_flag(trace, "trace"))
        if iteration.trace and iteration.steps * problem.d > _LARGEST_TRACE:
            raise InvalidArgument(f"trace would hold over {_LARGEST_TRACE:,} numbers. Take fewer steps.")
        return iteration

    @keeping_interrupts()
    def run(
        self,
        problem: Problem,
        method: str,
        normalisation: Normalisation,
        start: np.ndarray,
        advance: Advance,
        work_per_step: int,
    ) -> Estimate:
        """Call `advance(times, iterates)`, which fills in iterates and returns their number and an outcome."""
        batch = int(np.clip(_WORK_PER_BATCH // max(work_per_step, 1), 1, _LONGEST_BATCH))
        last = start.copy()
        path, total, averaged = [last[None]], np.zeros_like(last), 0
        taken, outcome = 0, RUNNING
        while taken < self.steps and outcome == RUNNING:
            times = np.arange(taken + 1, min(taken + batch, self.steps) + 1)
            iterates = np.empty((len(times), len(last)))
            count, outcome = advance(times, iterates)
            late = iterates[max(self.steps // 2 - taken, 0) : count]
            total += late.sum(axis=0)
            averaged += len(late)
            taken += count
            if count:
                last = iterates[count - 1]
            if self.trace:
                path.append(iterates[:count])
        if outcome == DIVERGED:
            warn(f"{method} diverged at step {taken + 1}. Try smaller steps.")
        mu = total / averaged if self.average and averaged and outcome == RUNNING else last
        trace = normalisation.leave(np.concatenate(path)) if self.trace else None
        return Estimate(normalisation.leave(mu), problem, method, _STOPS[outcome], taken, trace)
