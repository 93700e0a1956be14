"""Upper bounds that are looser than the one that closes the gap, for a solve that is stopped before that."""

from __future__ import annotations

import math

from exactfl.certificate.bounds import UpperBound
from exactfl.certificate.geometry.view import View
from exactfl.numerics.rationals import Rational, nearest, rational
from exactfl.runtime import tuning
from exactfl.search.queue import BranchAndBound, ProofTooLarge
from exactfl.search.relaxation.tree import SpectralSearch
from exactfl.search.tasks import Violation
from exactfl.solver.incumbent import Incumbent
from exactfl.solver.trees import Trees


class SpectralBounds:
    """Spectral proofs at a succession of points. Each search begins where the root of the last one ended."""

    def __init__(self, incumbent: Incumbent) -> None:
        self.incumbent, self.work = incumbent, 0.0
        self._search: SpectralSearch | None = None

    def is_exhausted_at(self, view: View) -> bool:
        return self._search is not None and self._search.view is view and self._search.is_exhausted

    def _search_at(self, view: View) -> SpectralSearch:
        if self._search is None or self._search.view is not view:
            self._search = SpectralSearch(view, self._search)
        return self._search

    def tighten(self, view: View, budget: float, headroom: float = 0.0) -> None:
        """Take at least one step, and go on while the budget lasts."""
        search, end = self._search_at(view), self.work + budget
        while True:
            before = search.work
            search.advance(min(end - self.work, search.work * tuning.SPECTRAL_SLICE))
            self.work += search.work - before
            if (proof := search.proof()) and proof[0] < self.incumbent.upper.value:
                witness = UpperBound(proof[0], "spectral", spectral=proof[1])
                self.incumbent.offer_upper(view, witness, headroom=headroom)
            self.incumbent.run.spend(search.work - before)
            if self.work >= end or search.is_exhausted:
                return

    def conclude(self, view: View, spent: float) -> None:
        """End a local search, which has spent that much work, with the best bound at its last point."""
        self.incumbent.end_at(view)
        self.tighten(view, min(max(spent / 3, tuning.LEAST_SPECTRAL_WORK), tuning.MOST_SPECTRAL_WORK))

    def finish_root(self, view: View, most: float) -> None:
        search, end = self._search_at(view), self.work + most
        while search.is_at_root and self.work < end:
            self.tighten(view, 0.0)


class Ladder:
    """Trees at ever smaller radii. A tree's cost is near a power of its radius, so the steps adapt to keep it growing
    at a steady rate. A rung that overruns is given up for one that is half as far down.
    """

    def __init__(self) -> None:
        self.work, self._last_work, self._step = 0.0, tuning.FIRST_RUNG_WORK, math.inf
        self._rung: tuple[Trees, BranchAndBound] | None = None
        self._is_too_large = False

    def _excess(self, trees: Trees, radius: Rational) -> float:
        return math.log(min(nearest(trees.incumbent.upper.value / radius), 1e9)) if radius else 0.0

    def is_exhausted(self, trees: Trees, radius: Rational) -> bool:
        return self._is_too_large or self._excess(trees, radius) < tuning.LEAST_EXCESS

    def climb(self, trees: Trees, radius: Rational, budget: float) -> list[Violation]:
        """Work on one rung above the radius. One that was begun at an earlier point is finished there."""
        if self._rung is None:
            excess = min(self._excess(trees, radius), tuning.MOST_EXCESS)
            self._step = max(min(self._step, excess * (0.5 if self.work else 0.3)), tuning.LEAST_EXCESS / 2)
            self.work += tuning.PLANTING_WORK
            self._rung = trees, trees.plant(rational(math.exp(excess - self._step)) * radius)
        (grower, search), most = self._rung, tuning.MOST_RUNG_GROWTH * self._last_work
        before = search.work
        try:
            finished = grower.grow(search, min(before + budget, most))
        except ProofTooLarge:
            finished, self._is_too_large = False, True
        self.work += search.work - before
        if finished and not search.violations:
            growth = max(search.work / self._last_work, 1.1)
            self._step *= min(math.log(tuning.RUNG_GROWTH) / math.log(growth), 2.0)
            self._last_work = max(search.work, tuning.FIRST_RUNG_WORK)
        elif search.work >= most and not finished:
            self._step, self._last_work = self._step / 2, self._last_work * tuning.RUNG_GROWTH
        if finished or self._is_too_large or search.work >= most:
            self._rung = None
        return search.violations if grower is trees else []


class LooseBounds:
    """Both kinds. The one that has the best bound gets most of the work."""

    def __init__(self, incumbent: Incumbent) -> None:
        self.incumbent, self.spectral, self.ladder = incumbent, SpectralBounds(incumbent), Ladder()

    @property
    def work(self) -> float:
        return self.spectral.work + self.ladder.work

    def tighten(self, trees: Trees, radius: Rational, budget: float) -> list[Violation]:
        """Returns any directions that a tree finds above its radius, which is above this one."""
        spectral, ladder, view, end = self.spectral, self.ladder, trees.view, self.work + budget
        if self.incumbent.upper.rule != "tree":
            spectral.finish_root(view, budget)
        while self.work < end:
            can_relax, can_climb = not spectral.is_exhausted_at(view), not ladder.is_exhausted(trees, radius)
            part = min(end - self.work, max(self.work / 8, tuning.FIRST_RUNG_WORK))
            share = tuning.LOSER_SHARE ** (1 if self.incumbent.upper.rule == "tree" else -1)
            if can_climb and not (can_relax and spectral.work < share * ladder.work):
                if violations := ladder.climb(trees, radius, part):
                    return violations
            elif can_relax and (can_climb or self.incumbent.upper.rule != "tree"):
                spectral.tighten(view, part)
            else:
                break
        return []
