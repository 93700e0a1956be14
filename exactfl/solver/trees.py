"""Branch and bound at one point: choosing the kind of tree, growing it, and offering what it proves."""

from __future__ import annotations

import math

import numpy as np

from exactfl.certificate.bounds import UpperBound
from exactfl.certificate.format.opcodes import CELLS, SUBSETS
from exactfl.certificate.geometry.view import View
from exactfl.certificate.tree.checker import TreeChecker
from exactfl.numerics.rationals import ZERO, Rational
from exactfl.runtime.deadline import Deadline, present, tick
from exactfl.search.cells.frames import choose_frame, opposed_blocks
from exactfl.search.method import can_relax, most_cell_axes, most_separation_axes, relaxation_wins
from exactfl.search.queue import BranchAndBound
from exactfl.search.race import RacedSearch
from exactfl.search.scaled import ScaledProblem
from exactfl.search.tasks import Prover
from exactfl.solver.incumbent import Incumbent


class Trees:
    """Trees at one point, for any radius. `known` are the highest normalised directions there."""

    def __init__(
        self, incumbent: Incumbent, view: View, scaled: ScaledProblem, allowance: Rational, known: np.ndarray
    ) -> None:
        self.incumbent, self.run, self.view, self.scaled, self.allowance = (
            incumbent,
            incumbent.run,
            view,
            scaled,
            allowance,
        )
        self.known = scaled.from_normalised(known)
        self.work = 0.0
        self.finish_at: float | None = None  # a forecast, for the progress bar

    def _most_cell_axes(self) -> int:
        """Cells pile up where floats cannot tell directions apart, so subsets then win for longer."""
        K = self.view.K
        most = most_cell_axes(K * 3 // 4 if self.run.exact else K, self.view.middle, self.scaled.order)
        crowded = K < 64 and opposed_blocks(self.scaled).any()
        return min(most, 2) if crowded else most

    def plant(self, radius: Rational) -> BranchAndBound:
        view, scaled, run = self.view, self.scaled, self.run
        for_cells = self._most_cell_axes()
        most = max(for_cells, most_separation_axes(view.K, view.middle))
        frame = (
            choose_frame(view, scaled, run.reduction, scaled.level_of(radius), self.allowance / 2, most)
            if most
            else None
        )
        root = CELLS if frame and len(frame.rows) <= for_cells else SUBSETS
        return self.search(TreeChecker(view, radius, scaled.unit, scaled.exponents, frame), root)

    def search(self, checker: TreeChecker, root: int) -> BranchAndBound:
        view, scaled, run, radius, frame = self.view, self.scaled, self.run, checker.radius, checker.frame
        run.searches += 1

        def make_prover(relaxed: bool) -> Prover:
            return Prover(checker, scaled, SUBSETS if relaxed else root, relaxed=relaxed)

        width, relaxed = len(frame.rows) if frame else scaled.width, run.relaxed
        if not (radius and can_relax(view.K, scaled.order, width)):
            return BranchAndBound(make_prover(False), run.workers, self.known)
        if relaxed is None:
            relaxed = root == SUBSETS and relaxation_wins(view.K, view.middle, width)
        return RacedSearch(make_prover, relaxed, run.workers, self.known)

    def grow(self, search: BranchAndBound, until: float = math.inf) -> bool:
        """Work on a tree until it ends (True), or until its work reaches `until`."""
        clock = present()
        try:
            while not search.finished and search.work < until:
                tick()
                self._advance(search, clock)
        finally:
            search.pause()
        if search.finished and not search.violations:
            self.incumbent.offer_upper(self.view, UpperBound(ZERO, "tree", search.tree()), nodes=search.open_nodes)
            self.run.last_proof_seconds = search.seconds
        return search.finished

    def _advance(self, search: BranchAndBound, clock: Deadline) -> None:
        run, began, nodes, work = self.run, clock.elapsed, search.nodes, search.work
        prover = search.prover
        search.advance()
        if search.prover is not prover:  # The rival has taken over, so later trees begin with it.
            run.relaxed = search.prover.semidefinite is not None
        now = clock.elapsed
        search.seconds += now - began
        run.proof_seconds += now - began
        run.nodes += search.nodes - nodes
        self.work += search.work - work
        if not search.finished:
            run.spend(search.work - work)
        if run.reporter.due(run.deadline.elapsed):
            run.reporter.update(self.incumbent.snapshot(self.finish_at and max(self.finish_at - now, 0.0)))
