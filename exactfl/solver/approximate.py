"""Good bounds first, for a large problem. Stages of growing work alternate the batch search and spectral proofs."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from itertools import count

import numpy as np

from exactfl.certificate.bounds import LowerBound
from exactfl.certificate.geometry.view import View
from exactfl.numerics.rationals import ZERO, floats
from exactfl.runtime import tuning
from exactfl.search.batch.ascent import Ascent
from exactfl.search.batch.descent import BatchDescent
from exactfl.search.scaled import ScaledProblem
from exactfl.search.wide import swaps_suit
from exactfl.solver import scales
from exactfl.solver.incumbent import Incumbent
from exactfl.solver.master.cuts import Cuts
from exactfl.solver.master.refinement import balanced
from exactfl.solver.schedule import Schedule, warn_if_long
from exactfl.storage.hints import Hints


def _bits(view: View) -> float:
    """About the logarithm of a tree's size: of the choices of blocks, or of the cells, whichever are fewer."""
    K, trim = view.K, view.trim
    choices = (math.lgamma(K + 1) - math.lgamma(trim + 1) - math.lgamma(K - trim + 1)) / math.log(2)
    return min(choices, tuning.BITS_PER_AXIS * view.geometry.rank * math.log2(K))


def is_large(view: View, is_local: bool) -> bool:
    """Do batches find good directions sooner than the oracle does, one linear program at a time?

    They pay on smaller problems where no tree follows to find what the oracle's searches miss.
    """
    geometry, K, bits = view.geometry, view.K, _bits(view)
    tableau = 0 if geometry.smooth else K * geometry.width * min(K, geometry.rank)
    has_swaps = geometry.smooth and swaps_suit(K, geometry.rank)
    if is_local and (tableau >= tuning.LOCAL_TABLEAU or (bits >= tuning.LOCAL_BITS and not has_swaps)):
        return bits >= tuning.LOCAL_POLYTOPE_BITS
    return bits >= (tuning.LARGE_POLYTOPE_BITS if tableau >= tuning.LARGE_TABLEAU else tuning.FRONTIER_BITS)


class _Stages(ABC):
    """They end once the search stops gaining, or early on if a tree may well be in reach."""

    ascent: Ascent
    needs_longer = False  # Should a local search take one more stage?

    def __init__(self, incumbent: Incumbent, schedule: Schedule, view: View) -> None:
        self.incumbent, self.run, self.view = incumbent, incumbent.run, view
        self.spectral = schedule.loose.spectral
        self.scaled = ScaledProblem(view, scales.choose_unit(view, scales.first_guess(view)))
        self.cuts = Cuts(view, self.scaled, self.run.reduction)
        self.is_far, self.has_converged = _bits(view) >= tuning.FRONTIER_BITS, False

    @abstractmethod
    def _round(self) -> None: ...

    @abstractmethod
    def _offer(self, budget: float, headroom: float) -> float:
        """Offer both bounds. Returns the lower one as floats see it."""

    def improve(self, is_local: bool) -> None:
        lowers = []
        share = tuning.LOCAL_SPECTRAL_SHARE if is_local else tuning.SPECTRAL_SHARE
        last = tuning.LAST_BRIEF_STAGE if is_local and not self.needs_longer else tuning.LAST_NEAR_STAGE
        for stage in count():
            work = tuning.FIRST_STAGE_WORK * tuning.STAGE_GROWTH**stage
            while self.ascent.work < work and not self.has_converged:
                before = self.ascent.work
                self._round()
                self.run.spend(self.ascent.work - before)
            headroom = tuning.FIRST_HEADROOM / 2**stage
            lowers.append(self._offer(share * self.ascent.work, headroom))
            has_stalled = stage >= tuning.LAST_NEAR_STAGE and lowers[-1] <= lowers[-3] * (1 + tuning.LEAST_GAIN)
            if self.has_converged or has_stalled or (stage == last and (is_local or not self.is_far)):
                return
            if stage > last:
                warn_if_long(self.run, math.inf)


class ApproximateMinimum(_Stages):
    def __init__(self, incumbent: Incumbent, schedule: Schedule, view: View, given: Hints) -> None:
        super().__init__(incumbent, schedule, view)
        starts = [self.cuts.shift_of(self.cuts.locate(given.centre))] if len(given.centre) else []
        self.descent = BatchDescent(self.scaled, self.cuts.basis, self.run.workers, starts)
        self.ascent, self._given, self.needs_longer = self.descent.ascent, given, self.is_far
        self._shift, self._offered, self.point = np.zeros(self.scaled.width), 0.0, view

    def improve(self, is_local: bool) -> None:
        self.spectral.tighten(self._view_at(self.descent.first_guess), 0.0, tuning.FIRST_HEADROOM)
        self.ascent.add(self.scaled.from_normalised(self._given.cuts), self.ascent.centre)
        super().improve(is_local)

    def _round(self) -> None:
        descent = self.descent
        descent.advance()
        self.has_converged = descent.rounds > 2 and descent.lower_estimate >= descent.level * (1 - tuning.LEAST_GAIN)

    def _view_at(self, shift: np.ndarray) -> View:
        if not np.array_equal(shift, self._shift):
            x = shift if self.cuts.basis is None else shift @ self.cuts.basis
            self._shift, self.point = shift, self.run.view(self.cuts.point_of(x, rounded=True))
        return self.point

    def _offer(self, budget: float, headroom: float) -> float:
        descent, view = self.descent, self._view_at(self.descent.shift)
        if descent.lower_estimate > self._offered:
            directions = view.geometry.coefficients_of(self.scaled.to_normalised(descent.balanced))
            self.incumbent.offer_lower(view, balanced(self.run, LowerBound(ZERO, directions)))
            self._offered = descent.lower_estimate
        self.incumbent.offer_norms(view)
        self.spectral.tighten(view, budget, headroom)
        return descent.lower_estimate

    def hints(self) -> Hints:
        """The descent's best point and its highest cuts there."""
        most = min(6 * self.cuts.dimension + 10, tuning.MOST_BATCH_CUTS)
        return Hints(floats(self.point.mu), self.scaled.as_hints(self.descent.highest_directions(most)))


class ApproximateValue(_Stages):
    """`known` are normalised directions to start from."""

    def __init__(self, incumbent: Incumbent, schedule: Schedule, known: np.ndarray) -> None:
        super().__init__(incumbent, schedule, incumbent.view)
        self._here, self._rounds = np.zeros(self.scaled.width), 0
        self.ascent = Ascent(self.scaled, self.cuts.basis, self._here, self.run.workers)
        self.ascent.add(self.scaled.from_normalised(known), self._here)

    def _round(self) -> None:
        self._rounds += 1
        self.ascent.climb_round(self._here, self._rounds)

    def highest_directions(self) -> np.ndarray:
        pool = self.ascent.pool
        return self.scaled.as_hints(pool.directions[pool.highest(self._here, tuning.KEPT_DIRECTIONS)])

    def _offer(self, budget: float, headroom: float) -> float:
        if (level := self.ascent.pool.level(self._here)) > 0:
            highest = self.view.geometry.coefficients_of(self.highest_directions()[:1])
            self.incumbent.offer_lower(self.view, LowerBound(ZERO, highest))
        self.spectral.tighten(self.view, budget)
        return level
