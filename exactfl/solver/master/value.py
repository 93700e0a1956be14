"""The master for H at a given point of a convex set. It only climbs, and its highest cut is the lower bound."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from exactfl.certificate.bounds import LowerBound
from exactfl.certificate.geometry.view import View
from exactfl.numerics.rationals import Rational
from exactfl.runtime import tuning
from exactfl.runtime.deadline import tick
from exactfl.runtime.tuning import SLICE
from exactfl.search.local.iterated import local_maxima
from exactfl.search.oracles.exact import exact_oracle
from exactfl.search.scaled import ScaledProblem
from exactfl.search.wide import search_widely
from exactfl.solver import scales
from exactfl.solver.bound import Violated
from exactfl.solver.incumbent import Incumbent
from exactfl.solver.loop import Proposal
from exactfl.solver.run import Run


def first_effort(view: View) -> float:
    """The work of a wide local search, before any tree has shown that more would pay."""
    return min(60.0 * view.K * (min(view.geometry.width, view.K) + 4) ** 2, 2e7)


def peaks(
    run: Run, view: View, value: Rational, known: np.ndarray, effort: float
) -> tuple[ScaledProblem, np.ndarray, np.ndarray]:
    """Local maxima from the known normalised directions and from restarts, highest first, in scaled terms."""
    scaled = ScaledProblem(view, scales.choose_unit(view, value))
    directions, values = scaled.from_normalised(known), np.zeros(0)
    for round_ in range(1 + int(np.ceil(effort / SLICE))):
        tick()
        if round_:
            found = search_widely(scaled.arrays, directions, 0.0, round_ + run.searches * 1000, min(effort, SLICE))
        else:
            found = local_maxima(scaled.arrays, directions, budget=SLICE)
        run.spend(found.work)
        directions = np.vstack([directions[: len(values)], found.directions])
        values = np.concatenate([values, found.values])
        order = np.unique(-values.round(13), return_index=True)[1][: tuning.KEPT_DIRECTIONS]
        directions, values = directions[order], values[order]
    return scaled, directions, values


class ValueMaster:
    """`known` are normalised directions to start from."""

    def __init__(self, incumbent: Incumbent, known: np.ndarray) -> None:
        self.incumbent, self.run, self.view, self.known = incumbent, incumbent.run, incumbent.view, known
        self.level, self.effort = scales.first_guess(self.view), first_effort(self.view)

    def estimate(self) -> None:
        """With no branch and bound to follow, search for longer."""
        self._climb(min(tuning.LOCAL_VALUE_EFFORT * self.effort, tuning.MOST_LOCAL_VALUE_WORK))

    def propose(self) -> Proposal:
        self._climb(self.effort)
        return Proposal(self.view, self.incumbent.lower.value, self.known)

    def absorb(self, proposal: Proposal, violated: Violated) -> bool:
        geometry = self.view.geometry
        for direction in violated.exact:
            self._offer(direction, violated.value)
        found = [*violated.directions, *(geometry.normalised_of(direction[None])[0] for direction in violated.exact)]
        self.known, self.level = np.vstack([found, self.known]), violated.value
        self.effort = max(self.effort, 0.1 * violated.work)
        self._climb(0.0, violated.exact)
        return bool(self.incumbent.lower.value > proposal.level)

    def _offer(self, coefficients: np.ndarray, hoped: Rational) -> Rational:
        return self.incumbent.offer_lower(self.view, LowerBound(hoped, coefficients[None]))

    def _climb(self, effort: float, exact: Sequence[np.ndarray] = ()) -> None:
        """Offer the best direction near the known ones. The exact oracle finishes what floats cannot vouch for."""
        view, geometry = self.view, self.view.geometry
        scaled, directions, values = peaks(self.run, view, self.level, self.known, effort)
        starts: list[tuple] = [(scaled.from_normalised(geometry.normalised_of(row[None]))[0], row) for row in exact[:1]]
        if len(values) and 0 < values[0] < np.inf:
            self.level, self.known = scaled.value_of(float(values[0])), scaled.as_hints(directions)
            hoped = self.level - self.run.share(1 / 4, self.level) + scales.noise(view, self.level)
            proved = self._offer(geometry.coefficients_of(self.known[:1])[0], hoped)
            if proved < hoped and hoped > self.incumbent.zero_at(view, hoped):
                starts.append((directions[0], None))
        for start in starts:
            answer = exact_oracle(view, scaled).climb(*start)
            self._offer(answer.direction, answer.value - self.run.share(1 / 32, answer.value))
