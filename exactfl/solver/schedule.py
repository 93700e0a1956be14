"""How work is shared between the proof that closes the gap, and looser proofs that a stopped solve can return.

No choice here looks at the clock. So a limit only cuts one fixed course short, and more time is never worse.
"""

from __future__ import annotations

from contextlib import suppress

from exactfl.errors import warn
from exactfl.numerics.rationals import Rational
from exactfl.runtime import tuning
from exactfl.runtime.deadline import Stop, present
from exactfl.runtime.status import Status
from exactfl.search.forecast import work_left
from exactfl.search.queue import BranchAndBound, ProofTooLarge
from exactfl.search.tasks import Violation
from exactfl.solver.incumbent import Incumbent
from exactfl.solver.loose import LooseBounds
from exactfl.solver.run import Run
from exactfl.solver.trees import Trees


def warn_if_long(run: Run, seconds: float) -> None:
    """Once, if the work would take that long and no limit ends it sooner."""
    if min(seconds, present().remaining, run.options.work_limit / 1e9) > tuning.LONG_SECONDS and not run.has_warned:
        run.has_warned = True
        warn(
            "This proof looks like taking over an hour, and may pass the limit on its size. For proved bounds "
            'sooner, pass time_limit= or a larger tol=. For a fast estimate, pass search="local". '
            "A smaller K or fewer columns make the proof far smaller."
        )


class Schedule:
    """It lasts for all the trees of one incumbent."""

    def __init__(self, incumbent: Incumbent) -> None:
        self.run, self.loose, self._began = incumbent.run, LooseBounds(incumbent), incumbent.run.work

    def prove(self, trees: Trees, radius: Rational, resumed: BranchAndBound | None = None) -> list[Violation]:
        """Offer the incumbent a proof of the radius, or return what violates it."""
        run = self.run
        if violations := self._loosen(trees, radius, 0.0):
            return violations
        search = run.growing = resumed or trees.plant(radius)
        with suppress(ProofTooLarge):
            violations = self._finish(trees, radius, search)
            run.growing = None
            return violations
        run.growing = None
        self.loose.tighten(trees, radius, max(search.work / 2, tuning.FIRST_MARK))
        raise Stop(Status.PROOF_LIMIT)

    def _finish(self, trees: Trees, radius: Rational, search: BranchAndBound) -> list[Violation]:
        """Each time the tree's work doubles, looser proofs catch up with their share of what it will have cost."""
        mark = tuning.FIRST_MARK
        while not trees.grow(search, mark):
            if not search.violations:
                left = self._forecast(trees, search)
                ahead = min(tuning.FIRST_AHEAD * (mark / tuning.FIRST_MARK) ** 2, tuning.MOST_AHEAD)
                search.expected_work = search.work + min(left, ahead * search.work)
                ahead = 0.0 if self.run.may_go_on and left < tuning.MOST_SLICED_WORK else ahead
                if violations := self._loosen(trees, radius, min(left, ahead * search.work)):
                    return violations
            mark = 2 * max(mark, search.work)
        return search.violations

    def _loosen(self, trees: Trees, radius: Rational, expected: float) -> list[Violation]:
        """`expected` is work that is still to come."""
        total = self.run.work - self._began - self.loose.work + expected
        budget = tuning.LOOSE_SHARE * total - self.loose.work
        return self.loose.tighten(trees, radius, budget) if budget >= tuning.LEAST_LOOSE_WORK else []

    def _forecast(self, trees: Trees, search: BranchAndBound) -> float:
        """The work that a tree has left. Its seconds are only for the progress bar and the warning."""
        left = min(work_left(search, tuning.FORECAST_SHARE * search.work), search.most_work_left)
        seconds = left * search.seconds / max(search.work, 1.0)
        trees.finish_at = present().elapsed + seconds
        if search.work >= tuning.WARNING_MARK:
            warn_if_long(self.run, seconds)
        return left
