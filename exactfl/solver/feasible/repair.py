"""Making a point exactly feasible, or showing that none is, by the simplex method for feasibility alone.

This is the form that SMT solvers use: it starts from any point, and each pivot moves it just far enough to meet one
violated row. So a point that is feasible up to rounding moves by about that much.
"""

from __future__ import annotations

from itertools import count

import numpy as np

from exactfl.certificate.format.constraints import Constraints
from exactfl.certificate.rules.constraints import row_values, violations
from exactfl.data.labels import Labels
from exactfl.errors import InvalidArgument
from exactfl.numerics.rationals import ONE, ZERO, Rational, exactly, floats, nearest, rational
from exactfl.sets.constraints import row_name

_RELUCTANCE = 1e-3  # To move a row off a side that it lies on.
_MOST_NAMED = 6


class _Tableau:
    """The values of d `free` rows fix the point. `held` gives each coordinate that is not among them in their terms."""

    def __init__(self, constraints: Constraints) -> None:
        self.matrix, self.d = constraints.matrix, constraints.matrix.shape[1]
        self.free, self.held = np.arange(self.d), dict[int, np.ndarray]()

    def express(self, row: int) -> np.ndarray:
        if row < self.d:
            return self.held[row]
        entries = exactly(self.matrix[row - self.d])
        own = np.where(self.free < self.d, entries[np.minimum(self.free, self.d - 1)], ZERO)
        return sum((terms * entries[j] for j, terms in self.held.items() if entries[j]), own)

    def move(self, mu: np.ndarray, place: int, step: Rational) -> None:
        if self.free[place] < self.d:
            mu[self.free[place]] += step
        for j, terms in self.held.items():
            mu[j] += terms[place] * step

    def pivot(self, row: int, terms: np.ndarray, place: int) -> None:
        """The row, which has these terms, becomes free in that place."""
        solved = -terms / terms[place]
        solved[place] = ONE / terms[place]
        self.held.pop(row, None)
        for old in self.held.values():
            if factor := old[place]:
                old[place] = ZERO
                old += solved * factor
        if self.free[place] < self.d:
            self.held[int(self.free[place])] = solved
        self.free[place] = row


def _infeasible(rows: list[int], miss: Rational, d: int, columns: Labels | None) -> InvalidArgument:
    names = "; ".join(row_name(row, d, columns) for row in rows[:_MOST_NAMED])
    more = f"; and {len(rows) - _MOST_NAMED} more" if len(rows) > _MOST_NAMED else ""
    return InvalidArgument(
        f"The constraints are infeasible. These cannot all hold, and the first misses by {abs(nearest(miss)):.3g}: "
        f"{names}{more}. Each float counts as the exact number that it is, so if that is only rounding, "
        "widen a side or leave out a row that the others imply."
    )


def repaired(constraints: Constraints, mu: np.ndarray, costs: np.ndarray, columns: Labels | None) -> np.ndarray:
    """A feasible point near mu, in floats if they hold it. `costs` are the sizes of a step along each coordinate."""
    tableau, lower, upper, d = _Tableau(constraints), constraints.lower, constraints.upper, len(mu)
    mu, costs = exactly(mu), costs.copy()
    mu = mu - violations(constraints, row_values(constraints, mu))[:d]
    for pivots in count():
        values = row_values(constraints, mu)
        misses = violations(constraints, values)
        if not len(missed := np.flatnonzero(misses != ZERO)):
            break
        terms, miss = tableau.express(row := int(missed[0])), misses[missed[0]]
        used, scores = np.flatnonzero(terms != ZERO).tolist(), {}
        for place in used:
            free = tableau.free[place]
            on_lower, on_upper = (
                np.isfinite(side) and values[free] == rational(side) for side in (lower[free], upper[free])
            )
            if not (on_lower if (terms[place] > 0) == (miss > 0) else on_upper):
                scores[place] = abs(nearest(terms[place])) / costs[place] * (_RELUCTANCE if on_lower or on_upper else 1)
        if not scores:
            raise _infeasible([row, *sorted(tableau.free[used].tolist())], miss, d, columns)
        is_late = pivots > 2 * min(d, len(constraints.matrix)) + 8  # Then Bland's rule ends any cycle.
        place = min(scores, key=lambda place: tableau.free[place] if is_late else -scores[place])
        tableau.move(mu, place, -miss / terms[place])
        tableau.pivot(row, terms, place)
        costs[place] = max(costs[place] / max(abs(nearest(terms[place])), 1e-300), 1e-300)
    rounded = floats(mu)
    if not np.abs(rounded).max() < 1e307:
        raise InvalidArgument("The constraints force mu past 1e307 in size.")
    return rounded if (exactly(rounded) == mu).all() else mu
