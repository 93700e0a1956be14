"""The solve for a convex set: descend, prove the lower bound, search for a proof of the upper one, and repeat."""

from __future__ import annotations

import numpy as np

from exactfl.backends import Backend
from exactfl.certificate.bounds import distance_bound
from exactfl.certificate.geometry.base import EUCLIDEAN
from exactfl.certificate.geometry.view import View
from exactfl.numerics.rationals import ZERO, Rational, exactly, floats, power_of_two, rational
from exactfl.result import Status
from exactfl.search.chart import Chart
from exactfl.search.scaled import Model
from exactfl.search.tasks import Violation
from exactfl.solver import scales
from exactfl.solver.lower import balanced, proved_lower
from exactfl.solver.master.bundle import Descent
from exactfl.solver.master.cuts import Cuts
from exactfl.solver.proving import Proofs, offer_norms
from exactfl.solver.refinement import exact_optimum, sharpen
from exactfl.solver.session import Session, Stop
from exactfl.solver.start import starting_view

_LOCAL_WORK = 1.1e9  # All that search="local" spends, in units of about a nanosecond.
_ROUGH = 1e-2  # The tolerance until a wide search has found nothing higher.
_CALM_SEARCHES = 6
_PROXIMAL_REFINEMENTS, _MOST_REFINEMENTS = 2, 4


class Minimiser:
    """The *level* is the highest value of H that the cuts show at a point."""

    descent: Descent

    def __init__(self, session: Session, backend: Backend) -> None:
        self.session, self.backend = session, backend
        self.chart = Chart(session.geometry)
        self._begun = self._offered = False

    def run(self, *, complete: bool) -> None:
        session = self.session
        view = starting_view(session, self.chart)
        offer_norms(session, view, exact=not scales.ranked_norm(view, view.trim))
        if not session.upper:
            return
        self._begin(view, scales.first_guess(view))
        try:
            model = self.descent.model
            effort = min(900.0 * model.K * (model.width + 4) ** 2, _LOCAL_WORK / 50)  # Of one wide search.
            self.descent.explore(effort / 4)
            self._rescale(view, model.value_of(self.descent.level))
            (self._prove_optimal if complete else self._estimate)(effort)
        except (Stop, KeyboardInterrupt):
            if not self._offered:
                self._offer()
            raise

    def highest_directions(self) -> np.ndarray:
        """Native directions, from the highest at the present point down."""
        if not self._begun:
            return np.zeros((0, self.session.geometry.width))
        return self.descent.model.to_native(self.descent.highest_directions())

    def _begin(self, view: View, value: Rational) -> None:
        """Begin a descent around a point, in units that suit `value`, keeping the directions found so far."""
        model, old = Model(view, scales.choose_unit(view, value)), self.descent.cuts if self._begun else None
        cuts = Cuts(view, model, self.chart)
        noise = model.level_of(scales.noise(view, scales.spread(view)))
        self.descent, self._begun = Descent(self.session, cuts, self.backend, noise), True
        axes = np.eye(model.width) if cuts.basis is None else cuts.basis.T
        self.descent.climb(self.descent.x, np.vstack([axes, -axes]), ascend=False)
        if old and old.count:
            self.descent.climb(self.descent.x, model.from_native(old.model.to_native(old.directions)), ascend=False)
            cuts.add_exact(list(old.exact.values()))

    def _rescale(self, view: View, value: Rational) -> bool:
        """Begin again if H is far above the unit, as the blocks that matter are then shrunk, or far below it."""
        model = self.descent.model
        too_small = value * view.middle > model.value_of(8.0)
        too_large = self.session.lower > 0 and scales.choose_unit(view, value) < model.unit - 16
        if too_small or too_large:
            self._begin(self.session.view(floats(view.mu)), value)
        return too_small or too_large

    def _level_at(self, view: View) -> Rational:
        cuts = self.descent.cuts
        return cuts.model.value_of(cuts.level(cuts.locate(view.mu)))

    def _settle(self, effort: float, budget: float) -> bool:
        """Alternate descent and wide search until the search finds nothing higher. False if the budget ends first."""
        descent = self.descent
        end, tolerance = descent.work + budget, 0.2 * self.session.tol
        while descent.work < end:
            descent.converge(max(_ROUGH, tolerance), end - descent.work)
            if not descent.explore(min(effort, max(end - descent.work, 0.0))):
                descent.converge(tolerance, end - descent.work)
                break
        return descent.work < end

    def _estimate(self, effort: float) -> None:
        """With no complete search to follow, go on until several longer searches in a row find nothing."""
        descent, calm, longest = self.descent, 0, min(10 * effort, _LOCAL_WORK / 25)
        self._settle(effort / 2, _LOCAL_WORK / 2)
        while calm < _CALM_SEARCHES and descent.work < _LOCAL_WORK:
            descent.converge(0.2 * self.session.tol, _LOCAL_WORK - descent.work)
            calm = 0 if descent.explore(longest) else calm + 1
        descent.consult_backend()
        self._offer()
        self._offered = True
        raise Stop(Status.LOCAL)

    def _prove_optimal(self, first_effort: float) -> None:
        session, effort, margin = self.session, first_effort, 1
        while True:
            self._offered = False
            # Under a time limit, a point that is still moving gets an upper bound too, before it moves on.
            settled = self._settle(effort, max(_LOCAL_WORK, session.time_limit * 2e8))
            view, level = self._propose(refine=settled)
            self._offered = True
            if self._rescale(view, level):
                continue
            size = max(level, self.descent.model.value_of(2.0**-8) / view.middle)
            proofs = Proofs(session, self.chart, view, size, self.highest_directions())
            radius, allowance = (level, ZERO) if session.exact and settled else self._goal(view, level, margin)
            violations = proofs.prove(radius, allowance)
            if not violations:
                if settled:
                    return
                continue
            self._absorb(view, level, violations)
            # Floats may be too coarse to see a true violation. A wider margin then ends the loop.
            margin = 2 * margin if self._level_at(view) <= level else 1
            if any(violation.directions for violation in violations):  # Otherwise more search in floats is no help.
                effort = max(min(3 * effort, 4 * first_effort + proofs.work), effort, 0.3 * proofs.work)

    def _goal(self, view: View, level: Rational, margin: int) -> tuple[Rational, Rational]:
        """The radius to prove, and what a frame may add. They use up most of the gap allowed, which eases the proof."""
        room, noise = rational(self.session.tol) * self.session.lower, scales.noise(view, level)
        widest = self.session.lower + room * 7 / 8 + scales.noise(view, level + 4 * noise) * 11 / 4
        return self.session.stated(max(widest, level + margin * (room / 16 + noise)), up=True), room / 32 + noise

    def _absorb(self, view: View, level: Rational, violations: list[Violation]) -> None:
        self._rescale(view, max(violation.value for violation in violations))
        cuts = self.descent.cuts
        cuts.add_exact([direction for violation in violations for direction in violation.exact])
        if found := [direction for violation in violations for direction in violation.directions]:
            directions = cuts.model.from_native(np.array(found))
            self.descent.climb(cuts.locate(view.mu), directions, ascend=False)
            if self._level_at(view) <= level:  # Rounding beside huge blocks has hidden it.
                sharpen(cuts, view, directions[:4], self.session.tick)

    def _propose(self, *, refine: bool) -> tuple[View, Rational]:
        """A point and its level, as close to the proved lower bound as the goal needs."""
        session, descent = self.session, self.descent
        for attempt in range(_MOST_REFINEMENTS + 1):
            descent.consult_backend()
            view = self._offer()
            level = self._level_at(view)
            room = rational(0.7 * session.tol) * level + scales.rounding(view) + scales.noise(view, level) * 3 / 2
            close = level - session.lower <= room or attempt == _MOST_REFINEMENTS
            if not refine or (close and not session.exact):
                break
            if descent.model.order != EUCLIDEAN:
                return self._propose_exactly(view)
            descent.distrust_floats()
            (descent.converge if attempt < _PROXIMAL_REFINEMENTS else descent.converge_by_master)(0.1 * session.tol)
        return view, level

    def _propose_exactly(self, view: View) -> tuple[View, Rational]:
        session = self.session
        mu, level, directions = exact_optimum(session, self.descent.cuts, view, self.descent.support)
        if level:
            session.offer_lower(proved_lower(session, view, directions, level * (1 - power_of_two(-50)), balance=True))
        view = session.view(mu if session.exact else floats(mu))
        offer_norms(session, view)
        return view, level + distance_bound(session.geometry, mu, view.mu)

    def _offer(self) -> View:
        """Round the descent's point, and prove its lower bound and a first upper one."""
        session, descent, cuts = self.session, self.descent, self.descent.cuts
        mu = cuts.point_of(descent.x)
        view = session.view(mu) if descent.x.any() and np.isfinite(mu).all() else cuts.view
        offer_norms(session, view)
        if len(descent.support) and descent.level > descent.noise:
            directions = cuts.coefficients(descent.support)
            weights = exactly(descent.weights) if directions.dtype == object else descent.weights
            directions = balanced(session, view, directions * weights[:, None])
            shortfall = descent.shortfall(descent.support, descent.weights)
            hoped = max(descent.level * (1 - 0.1 * session.tol) - shortfall - descent.noise, 0.0)
            session.offer_lower(proved_lower(session, view, directions, cuts.model.value_of(hoped), balance=True))
        return view
