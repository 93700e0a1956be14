"""Choosing between the semidefinite search and the others by measurement, where their crossovers depend on the data.

A tree begins with the search that its size suggests. Each time its work doubles, a sample estimates what the other
search would need for the whole tree. If that is well below what has been spent already, the other one takes over.
So a wrong first choice costs a small multiple of the right one.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from exactfl.certificate.tree.nodes import OpenNodes
from exactfl.runtime import tuning
from exactfl.runtime.workers import Workers
from exactfl.search.forecast import whole_work
from exactfl.search.queue import BranchAndBound
from exactfl.search.tasks import Prover
from exactfl.storage.hints import Unfinished


class RacedSearch(BranchAndBound):
    """`make_prover` is told whether to relax. Both provers must share one checker."""

    def __init__(
        self, make_prover: Callable[[bool], Prover], relaxed: bool, workers: Workers, known: np.ndarray
    ) -> None:
        super().__init__(make_prover(relaxed), workers, known)
        self.relaxed, self._make_prover = relaxed, make_prover
        self._began, self._trial_after = 0.0, tuning.FIRST_TRIAL / (tuning.SOONER_TRIAL if relaxed else 1)

    def resume(self, saved: Unfinished, nodes: OpenNodes) -> None:
        super().resume(saved, nodes)
        self._began = -saved.float_work
        while self._trial_after < saved.float_work:
            self._trial_after *= 2

    def advance(self) -> None:
        spent = self.work - self._began
        if spent > self._trial_after and not (self.violations or self.exact_only):
            self._trial_after, rival = 2 * spent, self._make_prover(not self.relaxed)
            if whole_work(rival, spent / tuning.TRIAL_DOUBT) < spent / tuning.TRIAL_DOUBT:
                self.pause()
                self.prover, self.relaxed, self._began = rival, not self.relaxed, self.work
                self._begin(rival.root)
        super().advance()
