"""How time is shared between the proof that closes the gap, and looser proofs that a stopped solve can return."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import NamedTuple

from exactfl.errors import warn
from exactfl.numerics.rationals import Rational, nearest, rational
from exactfl.runtime.deadline import Stop, present
from exactfl.runtime.status import Status
from exactfl.search.forecast import work_left
from exactfl.search.queue import CompleteSearch, ProofTooLarge
from exactfl.search.tasks import Violation
from exactfl.solver import tuning
from exactfl.solver.trees import Trees


class _Rung(NamedTuple):
    """A proof at `exp(excess)` times the radius, and how steeply the cost was rising there."""

    excess: float
    work: float
    seconds: float
    power: float

    def next_excess(self, seconds: float) -> float:
        """Where a proof should fit in that time, or 0 if none is worth it. A forecast far ahead is not trusted."""
        growth = 0.8 * seconds / self.seconds
        if growth >= 20:
            growth = 6.0 if self.seconds > 0.01 else 20.0
        return self.excess - math.log(growth) / self.power if growth > 1.2 else 0.0


class Schedule:
    def __init__(self, trees: Trees, radius: Rational) -> None:
        self.trees, self.radius, self.clock = trees, radius, present()
        now = self.clock.elapsed
        self._forecast_at = max(now + 0.5, 1.5 * now, tuning.FIRST_FORECAST_SECONDS)
        self._rung: _Rung | None = None
        self._first_rung = 0.6

    def prove(self, resumed: CompleteSearch | None = None) -> list[Violation]:
        """Offer the incumbent a proof of the radius, or return what violates it."""
        clock, began, run = self.clock, self.clock.elapsed, self.trees.run
        with suppress(ProofTooLarge):
            run.growing = resumed or self.trees.plant(self.radius)
            violations = (self._as_one_slice if run.may_go_on else self._within_time_limit)(run.growing)
            run.growing = None
            return violations
        run.growing = None
        with suppress(ProofTooLarge):
            self._loosen(min((clock.elapsed - began) / 2, clock.remaining))
        raise Stop(Status.PROOF_LIMIT)

    def _within_time_limit(self, search: CompleteSearch) -> list[Violation]:
        """Go for the final proof while it seems in reach, but first secure a looser one."""
        clock, can_forecast = self.clock, self.clock.seconds >= tuning.FORECAST_FROM_SECONDS
        share = 0.05 if can_forecast else 0.3
        while not self._grow_final(search, max(share * clock.seconds, clock.elapsed + 0.01)):
            promising = can_forecast and self._forecast(search, 0.03 * clock.seconds) < 0.8 * clock.remaining
            if violations := self._loosen(min(search.seconds, clock.remaining) / 4 if promising else clock.remaining):
                return violations
            share = 2 * clock.elapsed / clock.seconds if promising else math.inf
        return search.violations

    def _as_one_slice(self, search: CompleteSearch) -> list[Violation]:
        """A later run can finish the final proof, so looser ones get little time unless it is far out of reach."""
        clock, brief = self.clock, tuning.LOOSE_SHARE * self.clock.seconds
        if not self._grow_final(search, clock.elapsed + 4 * brief):
            can_forecast = clock.seconds >= tuning.FORECAST_FROM_SECONDS
            is_far = can_forecast and self._forecast(search, brief / 2) > tuning.MOST_SLICES * clock.seconds
            if violations := self._loosen(clock.remaining / 2 if is_far else min(brief, clock.remaining)):
                return violations
            self._grow_final(search, math.inf)
        return search.violations

    def _grow_final(self, search: CompleteSearch, until: float) -> bool:
        while not self.trees.grow(search, until if search.violations else min(until, self._forecast_at)):
            if self.clock.elapsed >= until:
                return False
            self._forecast(search, 0.3 + search.seconds / 30)
        return True

    def _forecast(self, search: CompleteSearch, seconds: float) -> float:
        """The seconds that a search has left, from a sample of at most `seconds`."""
        clock, run, end = self.clock, self.trees.run, self.clock.elapsed + seconds
        work = min(work_left(search, lambda: clock.elapsed > end), search.most_work_left)
        left = work * search.seconds / max(search.work, 1.0)
        self.trees.finish_at, self._forecast_at = (
            clock.elapsed + left,
            2 * clock.elapsed + tuning.FIRST_FORECAST_SECONDS,
        )
        if min(left, clock.remaining, run.options.work_limit / 1e9) > tuning.LONG_SECONDS and not run.has_warned:
            run.has_warned = True
            warn(
                "This proof looks like taking over an hour, and may pass the limit on its size. For proved bounds "
                'sooner, pass time_limit= or a larger tol=. For a fast estimate, pass search="local". '
                "A smaller K or fewer columns make the proof far smaller."
            )
        return left

    def _loosen(self, seconds: float) -> list[Violation]:
        """Prove ever smaller multiples of the radius for some seconds. A proof's cost is near a power of its radius."""
        clock, radius, end = self.clock, self.radius, self.clock.elapsed + seconds
        ceiling = math.log(min(nearest(self.trees.incumbent.upper.value / radius), 16.0)) if radius else 0.0
        while ceiling > 0.01:
            last, left = self._rung, end - clock.elapsed
            if last is None:  # The first rung is a guess, so it gets only a share of the time.
                excess, left = ceiling * self._first_rung, left / 4
            elif (excess := last.next_excess(left)) <= 0:
                break
            search = self.trees.plant(rational(math.exp(excess)) * radius)
            if not self.trees.grow(search, clock.elapsed + left):
                if last or self._first_rung > 0.9:
                    break
                self._first_rung = (1 + self._first_rung) / 2
            elif search.violations:
                return search.violations
            else:
                power = 1.15 * math.log(max(search.work / last.work, 1.0)) / (last.excess - excess) if last else 0.0
                self._rung = _Rung(excess, max(search.work, 1.0), max(search.seconds, 1e-4), max(power, 8.0))
        return []
