"""The point and the lower bound for a large problem: a proximal bundle method whose cuts come in batches.

Weights on the cuts that nearly cancel move the point. They do not give a lower bound by themselves, since in many
dimensions what is left over is far from 0. So the weighted directions climb together once more, held to a sum of 0.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from exactfl.runtime import tuning
from exactfl.runtime.workers import Workers
from exactfl.search.batch.ascent import Ascent, scored
from exactfl.search.batch.centres import centres
from exactfl.search.scaled import ScaledProblem

_FARTHEST_START = 4.0  # Times the length that t blocks exceed. No minimiser is farther.


def _price(slopes: np.ndarray, values: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
    """The move x that minimises level² + ‖x‖²/size above the cuts, and their weights.

    It is a least-distance program, which non-negative least squares solves.
    """
    scaled = np.sqrt(size) * slopes.T
    if len(scaled) > len(values):
        scaled = np.linalg.qr(scaled, mode="r")
    matrix = np.vstack([scaled, np.ones(len(values)), values / values.max()])
    weights = nnls(matrix, np.append(np.zeros(len(matrix) - 1), 1.0), maxiter=30 * len(values))[0]
    return -size * values.max() / (1 - weights @ matrix[-1]) * (weights @ slopes), weights


class BatchDescent:
    """Each `advance` is one round. If it is cut short by an exception, what the attributes hold is still good.

    Attributes:
        shift: Of the points that were searched, the one with the lowest level, as a shift of the view's point.
        balanced: Weighted directions that cancel, in the scaled problem's coordinates.
        lower_estimate: The lower bound that they should prove, in the scaled problem's units.
    """

    def __init__(
        self, scaled: ScaledProblem, span: np.ndarray | None, workers: Workers, starts: Sequence[np.ndarray] = ()
    ) -> None:
        """The columns of `span` are an orthonormal basis of the possible shifts, unless all are possible."""
        self.scaled, self._span = scaled, span
        self._points = [*centres(scaled), np.zeros(scaled.width)]
        reach = _FARTHEST_START * np.sort(np.abs(scaled.rows).sum(axis=1))[-1 - scaled.trim]
        self._points += [start for start in starts if np.abs(start).sum() <= reach]
        self.first_guess = self._points[0]
        self.ascent = Ascent(scaled, span, self._points[0], workers)
        self.balanced, self.lower_estimate, self.rounds = np.zeros((0, scaled.width)), 0.0, 0
        self._most_directions = 4 * (scaled.width if span is None else span.shape[1]) + 14
        self._trial: np.ndarray | None = None

    @property
    def shift(self) -> np.ndarray:
        return min(self._points, key=self.ascent.pool.level)

    @property
    def level(self) -> float:
        return self.ascent.pool.level(self.shift)

    def highest_directions(self, count: int) -> np.ndarray:
        return self.ascent.pool.directions[self.ascent.pool.highest(self.shift, count)]

    def advance(self) -> None:
        ascent = self.ascent
        if not self.rounds:
            for point in self._points:
                ascent.glance(point)
        point = self.shift if self._trial is None else self._trial
        self.rounds += 1
        ascent.climb_round(point, self.rounds)
        if point is self._trial:
            self._points.append(point)
        if ascent.pool.level(point) > 0:
            self._step(point)

    def _step(self, point: np.ndarray) -> None:
        pool, climber = self.ascent.pool, self.ascent.climber
        cuts = pool.highest(point, min(8 * self._most_directions, tuning.MOST_DESCENT_CUTS))
        directions, values = pool.directions[cuts], pool.values(point)[cuts]
        slopes = directions if climber.axes is None else directions @ climber.axes
        size = tuning.BATCH_STEP_SIZE / (np.mean(np.sum(slopes**2, axis=1)) + 1e-300)
        move, weights = _price(slopes, values, size)
        self._trial = point + (move if climber.axes is None else climber.axes @ move)
        self.ascent.work += slopes.size * np.count_nonzero(weights) / 2

        support = np.argsort(-weights)[
            : min(np.count_nonzero(weights), self._most_directions, tuning.MOST_DESCENT_SUPPORT)
        ]
        shares = weights[support] / weights[support].sum()
        self._offer(shares[:, None] * directions[support])
        together = climber.balance(
            directions[support], self._trial - self.ascent.centre, tuning.BALANCING_STEPS, shares
        )
        self.ascent.work += tuning.BALANCING_STEPS * len(support) * climber.step_work
        self._offer(shares[:, None] * together)
        self.ascent.add(together, point)

    def _offer(self, directions: np.ndarray) -> None:
        """Add a direction that cancels the rest, and keep them if they beat the lower bound."""
        rest = -directions.sum(axis=0)
        directions = np.vstack([directions, rest if self._span is None else self._span @ (rest @ self._span)])
        found = scored(self.scaled.moved(self.shift), directions)
        usable = np.isfinite(found.values)
        gauges = np.abs(directions[usable]).max(axis=1) / np.abs(found.directions[usable]).max(axis=1)
        if usable.any() and (bound := gauges @ found.values[usable] / gauges.sum()) > self.lower_estimate:
            self.balanced, self.lower_estimate = directions[usable], float(bound)
