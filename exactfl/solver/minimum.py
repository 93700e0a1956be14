"""The solve for a convex set: descend, prove the lower bound, search for a proof of the upper one, and repeat."""

from __future__ import annotations

import numpy as np

from exactfl.backends import Backend
from exactfl.certificate.bounds import directions_bound, distance_bound, projection_bounds
from exactfl.certificate.claim import LowerBound
from exactfl.certificate.enclosure import Enclosure
from exactfl.certificate.geometry import EUCLIDEAN, View
from exactfl.certificate.rationals import (
    ZERO,
    Rational,
    exactly,
    floats,
    matrix_of,
    nearest,
    power_of_two,
    rational,
)
from exactfl.result import Status
from exactfl.search.chart import Chart
from exactfl.search.model import Model
from exactfl.search.pieces import Violation
from exactfl.solver import scales
from exactfl.solver.cuts import Cuts
from exactfl.solver.descent import Descent
from exactfl.solver.proving import Proofs, offer_norms
from exactfl.solver.refinement import exact_optimum, sharpen
from exactfl.solver.session import Session, Stop

_LOCAL_WORK = 1.1e9
_ROUGH = 1e-2
_CALM_SEARCHES = 6
_MOST_REFINEMENTS = 4
_BALANCE_SECONDS = 1e-7  # Times d³, what an exact solve takes.


def coordinate_median(block_means: np.ndarray) -> np.ndarray:
    ordered, K = np.sort(block_means, axis=0), len(block_means)
    return (ordered[(K - 1) // 2] + ordered[K // 2]) / 2


def _starting_view(session: Session, chart: Chart) -> View:
    """The trimmed mean of each coordinate of the chart. It is within H of any minimiser, and is one if H is 0."""
    view = session.view(coordinate_median(session.problem.block_means))
    offer_norms(session, view)
    if not len(chart.lift) or not scales.ranked_norm(view, view.trim):
        return view
    (rows, exponents), unit = view.native, scales.choose_unit(view, scales.first_guess(view))
    axes = Enclosure.of(np.eye(rows.high.shape[1]) if chart.basis is None else chart.basis.T)
    lowest, highest = projection_bounds(rows, exponents - unit, axes, view.trim)
    sure = (lowest > 0) | (highest < 0)
    mu = view.mu - np.ldexp(np.where(sure, (lowest + highest) / 2, 0.0) @ chart.lift, unit)
    return session.view(mu) if sure.any() and np.abs(mu).max() < 1e307 else view


def balanced(view: View, directions: np.ndarray) -> np.ndarray:
    """Dependent vertices' coefficients do not cancel when their directions do, so the last direction is stated."""
    description = view.geometry.description
    if description.kind != "vertices" or len(description.basis) == len(description.matrix):
        return directions
    directions, independent = exactly(directions), matrix_of(description.matrix[description.basis])
    rest = (matrix_of(directions.sum(axis=0)) * matrix_of(description.matrix)).transpose()
    square = independent.nrows() == independent.ncols()
    solved = (
        independent.transpose().solve(rest)
        if square
        else (independent * independent.transpose()).solve(independent * rest)
    )
    last = np.full(directions.shape[1], ZERO)
    last[description.basis] = (-solved).entries()
    return np.vstack([directions, last])


def proved_lower(session: Session, view: View, directions: np.ndarray, hoped: Rational, *, balance: bool) -> LowerBound:
    """What the checker makes of some directions. Exact arithmetic is tried if floats fall short of `hoped`."""
    value = ZERO if session.exact else directions_bound(view, directions, balance=balance, exact=False)
    if value < hoped and (session.exact or directions.size * view.K < 1e6):
        value = directions_bound(view, directions, balance=balance, exact=True)
    return LowerBound(session.stated(value, up=False), directions)


class Minimiser:
    def __init__(self, session: Session, backend: Backend) -> None:
        self.session, self.backend = session, backend
        self.chart = Chart(session.geometry)
        self.descent: Descent | None = None
        self._offered = False

    def _restart(self, view: View, value: Rational) -> Descent:
        """Begin a descent around a point, in units that suit `value`, keeping the directions found so far."""
        model, old = Model(view, scales.choose_unit(view, value)), self.descent
        cuts = Cuts(view, model, self.chart)
        noise = nearest(scales.noise(view, scales.spread(view)) * power_of_two(-model.unit))
        descent = self.descent = Descent(self.session, cuts, self.backend, noise)
        axes = np.eye(model.width) if cuts.basis is None else cuts.basis.T
        descent.climb(descent.x, np.vstack([axes, -axes]), ascend=False)
        if old and old.cuts.count:
            descent.climb(descent.x, model.from_native(old.model.to_native(old.cuts.directions)), ascend=False)
            cuts.add_exact(list(old.cuts.exact.values()))
        return descent

    def _rescaled(self, descent: Descent, view: View, value: Rational) -> Descent:
        """Begin again if H is far above the unit, as the blocks that matter are then shrunk, or far below it."""
        assert self.session.best
        too_small = value * view.middle > self._value(8.0)
        too_large = self.session.best.lower.value and scales.choose_unit(view, value) < descent.model.unit - 16
        if not (too_small or too_large):
            return descent
        return self._restart(self.session.view(floats(view.mu)), value)

    def _value(self, level: float) -> Rational:
        assert self.descent
        return rational(level) * power_of_two(self.descent.model.unit)

    def _settle(self, descent: Descent, effort: float, budget: float) -> bool:
        """Alternate descent and wide search until the search finds nothing higher. False if the budget ends first."""
        end, tolerance = descent.work + budget, 0.2 * self.session.tol
        while descent.work < end:
            descent.converge(max(_ROUGH, tolerance), end - descent.work)
            if not descent.explore(min(effort, max(end - descent.work, 0.0))):
                descent.converge(tolerance, end - descent.work)
                break
        return descent.work < end

    def _estimate(self, descent: Descent, effort: float) -> None:
        """With no complete search to follow, go on until several longer searches in a row find nothing."""
        calm, longest = 0, min(10 * effort, _LOCAL_WORK / 25)
        self._settle(descent, effort / 2, _LOCAL_WORK / 2)
        while calm < _CALM_SEARCHES and descent.work < _LOCAL_WORK:
            descent.converge(0.2 * self.session.tol, _LOCAL_WORK - descent.work)
            calm = 0 if descent.explore(longest) else calm + 1
        descent.consult_backend()

    def _offer(self, descent: Descent) -> View:
        """Round the descent's point, and prove its lower bound and a first upper one."""
        session, cuts = self.session, descent.cuts
        mu = cuts.point_of(descent.x)
        view = session.view(mu) if descent.x.any() and np.isfinite(mu).all() else cuts.view
        offer_norms(session, view)
        if len(descent.support) and descent.level > descent.noise:
            directions = cuts.coefficients(descent.support)
            directions = (
                directions * (descent.weights if directions.dtype != object else exactly(descent.weights))[:, None]
            )
            shortfall = descent.shortfall(descent.support, descent.weights)
            hoped = self._value(max(descent.level * (1 - 0.1 * session.tol) - shortfall - descent.noise, 0.0))
            if session.remaining + 0.1 > _BALANCE_SECONDS * len(view.mu) ** 3:
                directions = balanced(view, directions)
            session.offer_lower(proved_lower(session, view, directions, hoped, balance=True))
        return view

    def _propose_exactly(self, descent: Descent, view: View) -> tuple[View, Rational]:
        session = self.session
        mu, level, directions = exact_optimum(session, descent.cuts, view, descent.support)
        if level:
            session.offer_lower(proved_lower(session, view, directions, level * (1 - power_of_two(-50)), balance=True))
        view = session.view(mu if session.exact else floats(mu))
        offer_norms(session, view)
        return view, level + distance_bound(session.geometry, mu, view.mu)

    def _level_at(self, descent: Descent, view: View) -> Rational:
        return self._value(descent.cuts.level(descent.cuts.locate(view.mu)))

    def _propose(self, descent: Descent, *, refine: bool) -> tuple[View, Rational]:
        """A point and the highest value known there, as close to the proved lower bound as the goal needs."""
        session = self.session
        assert session.best
        for attempt in range(_MOST_REFINEMENTS + 1):
            descent.consult_backend()
            view = self._offer(descent)
            level = self._level_at(descent, view)
            room = rational(0.7 * session.tol) * level + scales.rounding(view) + scales.noise(view, level) * 3 / 2
            close = level - session.best.lower.value <= room or attempt == _MOST_REFINEMENTS
            if not refine or (close and not session.exact):
                break
            if descent.model.order != EUCLIDEAN:
                return self._propose_exactly(descent, view)
            descent.distrust_floats()
            (descent.converge if attempt < 2 else descent.converge_by_master)(0.1 * session.tol)
        return view, level

    def _absorb(self, descent: Descent, view: View, level: Rational, violations: list[Violation]) -> Descent:
        descent = self._rescaled(descent, view, max(violation.value for violation in violations))
        descent.cuts.add_exact([direction for violation in violations for direction in violation.exact])
        if found := [direction for violation in violations for direction in violation.directions]:
            directions = descent.model.from_native(np.array(found))
            descent.climb(descent.cuts.locate(view.mu), directions, ascend=False)
            if self._level_at(descent, view) <= level:  # Rounding beside huge blocks has hidden it.
                sharpen(descent.cuts, view, directions[:4], self.session.tick)
        return descent

    def highest_directions(self) -> np.ndarray:
        """Native directions, from the highest at the present point down."""
        if self.descent is None:
            return np.zeros((0, self.session.geometry.width))
        cuts = self.descent.cuts
        return cuts.model.to_native(cuts.directions[cuts.highest(self.descent.x, 6 * cuts.dimension + 10)])

    def run(self, *, complete: bool) -> None:
        session = self.session
        view = _starting_view(session, self.chart)
        offer_norms(session, view, exact=not scales.ranked_norm(view, view.trim))
        assert session.best
        if not session.best.upper.value:
            return
        descent = self._restart(view, scales.first_guess(view))
        try:
            self._iterate(descent, complete)
        except (Stop, KeyboardInterrupt):
            if self.descent and not self._offered:
                self._offer(self.descent)
            raise

    def _iterate(self, descent: Descent, complete: bool) -> None:
        session, model = self.session, descent.model
        assert session.best
        self._offered = False
        effort = first_effort = min(900.0 * model.K * (model.width + 4) ** 2, _LOCAL_WORK / 50)
        descent.explore(effort / 4)
        descent = self._rescaled(descent, descent.cuts.view, self._value(descent.level))
        if not complete:
            self._estimate(descent, effort)
            self._offer(descent)
            raise Stop(Status.LOCAL)
        margin = 1
        while True:
            self._offered = False
            # Under a time limit, a point that is still moving gets an upper bound too, before it moves on.
            settled = self._settle(descent, effort, max(_LOCAL_WORK, session.time_limit * 2e8))
            view, level = self._propose(descent, refine=settled)
            self._offered = True
            before, descent = descent, self._rescaled(descent, view, level)
            if descent is not before:
                continue
            lower, noise = session.best.lower.value, scales.noise(view, level)
            room = rational(session.tol) * lower
            exact = session.exact and settled
            radius = (
                level
                if exact
                else max(
                    lower + room * 7 / 8 + scales.noise(view, level + 4 * noise) * 11 / 4,
                    level + margin * (room / 16 + noise),
                )
            )
            proofs = Proofs(
                session, self.chart, view, max(level, self._value(2.0**-8) / view.middle), self.highest_directions()
            )
            violations = proofs.prove(session.stated(radius, up=True), ZERO if exact else room / 32 + noise)
            if not violations:
                if settled:
                    return
                continue
            descent = self._absorb(descent, view, level, violations)
            # Floats may be too coarse to see a true violation. A wider margin then ends the loop.
            margin = 2 * margin if self._level_at(descent, view) <= level else 1
            if any(violation.directions for violation in violations):  # Otherwise more search in floats is no help.
                effort = max(min(3 * effort, 4 * first_effort + proofs.work), effort, 0.3 * proofs.work)
