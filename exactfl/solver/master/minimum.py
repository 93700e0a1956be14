"""The master for the minimum of H over a convex set: the bundle method, with wide local searches between."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from exactfl.backends import Backend
from exactfl.certificate.geometry.view import View
from exactfl.numerics.rationals import ZERO, Rational, floats
from exactfl.runtime import tuning
from exactfl.search.wide import reflections_win
from exactfl.solver import scales
from exactfl.solver.bound import Violated
from exactfl.solver.incumbent import Incumbent
from exactfl.solver.loop import Proposal
from exactfl.solver.master.bundle import Bundle
from exactfl.solver.master.cuts import cuts_at
from exactfl.solver.master.pricing import consult
from exactfl.solver.master.refinement import balanced, refine, sharpen


class MinimumMaster:
    def __init__(self, incumbent: Incumbent, backend: Backend, view: View) -> None:
        self.incumbent, self.run, self.backend = incumbent, incumbent.run, backend
        self._began, self._mark, self._longest_descent = self.run.work, tuning.FIRST_OFFER, 0.0
        self.bundle = self._bundle_at(view, scales.first_guess(view))
        scaled = self.bundle.scaled
        # The work of one wide search. It grows when branch and bound finds what such searches missed.
        is_local = self.run.options.search == "local"
        is_narrow = scaled.width <= tuning.NARROW_DIMENSIONS and not is_local
        most = tuning.MOST_NARROW_EFFORT if is_narrow else tuning.MOST_FIRST_EFFORT
        rate = tuning.REFLECTED_EFFORT if reflections_win(scaled.arrays) else tuning.FIRST_EFFORT
        self.effort = min((tuning.LOCAL_EFFORT if is_local else rate) * scaled.K * (scaled.width + 4) ** 2, most)

    def _bundle_at(self, view: View, value: Rational) -> Bundle:
        """In units that suit this value of H."""
        cuts = cuts_at(self.run, view, scales.choose_unit(view, value))
        noise = cuts.scaled.level_of(scales.noise(view, scales.spread(view)))
        return Bundle(self.run, cuts, noise, self._offer_if_due)

    def _rescale(self, view: View, value: Rational) -> bool:
        """Begin again if H is far above the unit, as the blocks that matter are then shrunk, or far below it."""
        old, value = self.bundle.cuts, max(value, self.incumbent.lower.value)
        too_small = value * view.middle > old.scaled.value_of(8.0)
        too_large = self.incumbent.lower.value > 0 and scales.choose_unit(view, value) < old.scaled.unit - 16
        if too_small or too_large:
            bundle = self.bundle = self._bundle_at(view, value)
            known = bundle.scaled.from_model(old.scaled, old.directions)
            bundle.climb(bundle.x, np.vstack([bundle.cuts.axes, known]), ascend=False)
            bundle.cuts.add_exact(list(old.exact.values()))
        return too_small or too_large

    def highest_directions(self) -> np.ndarray:
        """In normalised coordinates, from the highest at the present point down."""
        return self.bundle.scaled.as_hints(self.bundle.highest_directions())

    def centre(self) -> np.ndarray:
        return floats(self.bundle.cuts.point_of(self.bundle.x, rounded=True))

    def _add_first_cuts(self, known: np.ndarray | None = None) -> None:
        """Known normalised directions take the place of a first search."""
        bundle = self.bundle
        bundle.climb(bundle.x, bundle.cuts.axes, ascend=False)
        if known is not None and len(known):
            bundle.climb(bundle.x, bundle.scaled.from_normalised(known), ascend=False)
        else:
            bundle.explore(self.effort / 4)
        self._rescale(bundle.cuts.view, bundle.scaled.value_of(bundle.level))

    def begin_near(self, mu: np.ndarray, known: np.ndarray) -> None:
        """Move to mu, unless the cuts show it to be worse than the present point."""
        self._add_first_cuts(known)
        bundle, cuts = self.bundle, self.bundle.cuts
        if np.isfinite(x := cuts.locate(mu)).all() and cuts.walls:
            x = cuts.walls.nearest(x)
        if np.abs(x).max(initial=0.0) < 1e6 and cuts.level(x) <= 2 * bundle.level:
            for point in (x, bundle.x):
                bundle.climb(point, cuts.directions[cuts.highest(point, tuning.FIRST_CLIMBS)])
            if cuts.level(x) <= bundle.level:
                bundle.x = x

    def _settle(self, effort: float, budget: float) -> bool:
        """Alternate descent and wide search until the search finds nothing higher. False if the budget ends first."""
        if not self.bundle.cuts.count:
            self._add_first_cuts()
        run, bundle = self.run, self.bundle
        end, tolerance = run.work + budget, tuning.BUNDLE_SHARE * run.tol
        while run.work < end:
            self._converge(max(tuning.ROUGH_TOLERANCE, tolerance), end)
            effort = max(effort, tuning.DESCENT_SHARE * self._longest_descent)
            if not bundle.explore(min(effort, max(end - run.work, 0.0))):
                self._converge(tolerance, end)
                break
        return run.work < end

    def _converge(self, tolerance: float, end: float) -> None:
        began = self.run.work
        self.bundle.converge(tolerance, end - began)
        self._longest_descent = max(self._longest_descent, self.run.work - began)

    def _offer_if_due(self) -> None:
        """A descent that is cut short keeps the bounds of the last mark, which do not depend on when it stopped."""
        if (spent := self.run.work - self._began) >= self._mark:
            self._mark = tuning.OFFER_GROWTH * spent
            self._offer(is_final=False)

    def estimate(self) -> View:
        """With no branch and bound to follow, go on until several longer searches in a row find nothing."""
        run, calm, end = self.run, 0, self.run.work + tuning.LOCAL_WORK
        self._settle(self.effort / 2, tuning.LOCAL_WORK / 2)
        while calm < tuning.CALM_SEARCHES and run.work < end:
            self.bundle.converge(tuning.BUNDLE_SHARE * run.tol, end - run.work)
            calm = 0 if self.bundle.explore(min(10 * self.effort, tuning.LOCAL_WORK / 25)) else calm + 1
        consult(self.backend, self.bundle)
        return self._offer()

    def propose(self) -> Proposal:
        while True:
            # A point that is still moving gets an upper bound too, before it moves on.
            settled = self._settle(self.effort, max(tuning.LOCAL_WORK, self.run.work - self._began))
            if settled:
                consult(self.backend, self.bundle)
            view, cuts = self._offer(is_final=settled), self.bundle.cuts
            level = cuts.level_at(view)
            if self._rescale(view, level):
                continue
            if settled and (self.run.exact or not self.incumbent.is_close(view, level + scales.noise(view, level))):
                view, level = refine(self.incumbent, cuts, view, self.bundle.support)
                self.incumbent.offer_norms(view, exact=not level)
            return Proposal(view, level, self.highest_directions(), settled)

    def absorb(self, proposal: Proposal, violated: Violated) -> bool:
        view, level = proposal.view, proposal.level
        self._rescale(view, violated.value)
        cuts, before = self.bundle.cuts, self.bundle.cuts.count
        cuts.add_exact(violated.exact)
        is_new = cuts.count > before
        if not violated.directions:  # More search in floats would be no help.
            return is_new
        self.effort = max(self.effort, min(3 * self.effort, violated.work), tuning.EFFORT_SHARE * violated.work)
        directions = cuts.scaled.from_normalised(np.array(violated.directions))
        self.bundle.climb(cuts.locate(view.mu), directions, ascend=False)
        is_clear = cuts.level_at(view) > level + scales.noise(view, level)  # Rounding beside huge blocks may hide it.
        return is_clear or sharpen(cuts, view, directions[:4], level) or is_new

    def _offer(self, *, is_final: bool = True) -> View:
        """Prove the lower bound of the bundle's weights, and a first upper one at its point."""
        run, bundle, cuts = self.run, self.bundle, self.bundle.cuts
        view, level = cuts.view, cuts.scaled.value_of(bundle.level)
        if bundle.x.any():
            harmless = scales.rounding(view) <= run.share(tuning.ROUNDING_SHARE, level) or run.exact
            view = run.view(cuts.point_of(bundle.x, rounded=harmless and view.mu.dtype != object))
        self.incumbent.offer_norms(view)
        if len(bundle.support) and bundle.level > bundle.noise:
            witness = bundle.witness()  # One that hopes for nothing is never settled in rationals.
            self.incumbent.offer_lower(view, balanced(run, witness if is_final else replace(witness, value=ZERO)))
        return view
