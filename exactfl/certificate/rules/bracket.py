"""What the rules that need no tree share. Enclosed floats bracket a bound, and rationals settle what falls inside."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from exactfl.numerics.enclosure import ROUNDOFF
from exactfl.numerics.rationals import ZERO, Budget, Rational, power_of_two, rational

BOUND_ALLOWANCE = 1 << 25


class Bracket:
    """What a rule gives lies from `low` to `high`, which is None if floats overflow. `find` finds it exactly."""

    def __init__(self, low: Rational, high: Rational | None, find: Callable[[Budget], Rational]) -> None:
        self.low, self.high, self._find = low, high, find

    def settle(self, budget: Budget | None = None) -> Rational:
        """Close the bracket. It raises TooMuchWork if the budget does not allow that."""
        if self.low != self.high:
            self.low = self.high = self._find(budget or Budget(BOUND_ALLOWANCE))
        return self.low

    def plus(self, value: Rational) -> Bracket:
        high = None if self.high is None else self.high + value
        return Bracket(self.low + value, high, lambda budget: self.settle(budget) + value)

    def is_at_most(self, value: Rational, budget: Budget | None = None) -> bool:
        if self.high is not None and self.high <= value:
            return True
        return self.low <= value and self.settle(budget) <= value

    def is_at_least(self, value: Rational) -> bool:
        if self.low >= value:
            return True
        return (self.high is None or self.high >= value) and self.settle() >= value


def trimmed_means_up(values: np.ndarray, trim: int) -> np.ndarray:
    """Upper bounds on each row's trimmed mean. NaN counts as +∞."""
    middle = np.sort(values, axis=1)[:, trim : values.shape[1] - trim]
    count = middle.shape[1]
    if count == 1:
        means = middle[:, 0]
    else:
        size = np.abs(middle).sum(axis=1)
        means = middle.sum(axis=1) / count + (size * (3 * ROUNDOFF) + np.where(size > 0, 5e-323, 0.0))
    return np.where(np.isfinite(means), means, np.inf)


def positive_ratio(numerator: Rational, denominator: Rational) -> Rational:
    return numerator / denominator if numerator > 0 and denominator > 0 else ZERO


def finite_rational(value: float, unit: int = 0) -> Rational | None:
    return rational(float(value)) * power_of_two(unit) if np.isfinite(value) else None


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One of each kind of row, and for each row its place among those."""
    whole = np.ascontiguousarray(rows).view(np.dtype((np.void, rows.itemsize * rows.shape[1])))
    return np.unique(whole.ravel(), return_index=True, return_inverse=True)[1:]
