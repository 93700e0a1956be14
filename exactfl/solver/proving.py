"""Proving H(mu) ≤ radius at one point: by a short rule where one applies, and otherwise by a complete search."""

from __future__ import annotations

import contextlib
import math
from typing import NamedTuple

import numpy as np

from exactfl.certificate import bounds
from exactfl.certificate.claim import UpperBound
from exactfl.certificate.format.opcodes import CELLS, SUBSETS
from exactfl.certificate.geometry.view import View
from exactfl.certificate.tree.checker import TreeChecker
from exactfl.errors import warn
from exactfl.numerics.rationals import ZERO, Rational, nearest, rational
from exactfl.result import Status
from exactfl.search.cells.frames import choose_frame, opposed_blocks
from exactfl.search.chart import Chart
from exactfl.search.forecast import work_left
from exactfl.search.method import most_cell_axes, most_separation_axes
from exactfl.search.queue import CompleteSearch, ProofTooLarge
from exactfl.search.scaled import NUMPY_ORDERS, Model
from exactfl.search.subsets.lattice import find_lattice
from exactfl.search.tasks import Prover, Violation
from exactfl.solver.scales import choose_unit
from exactfl.solver.session import Session, Stop

_FIRST_ESTIMATE_SECONDS = 2.5
_FORECAST_FROM_SECONDS = 2.0  # A shorter time limit has no room for a forecast.
_LONG_SECONDS = 3600.0
_FEW_POINTS = 48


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


def offer_norms(session: Session, view: View, *, exact: bool = False) -> None:
    bound = None if exact else bounds.norms_bound(view, exact=False)
    bound = bounds.norms_bound(view, exact=True) if bound is None else bound
    session.offer_upper(view, UpperBound(session.stated(bound, up=True), "norms"))


def _mirror(view: View, model: Model, radius: float) -> np.ndarray | None:
    """Partners that seem to make the blocks symmetric about the point."""
    order = np.argsort(model.heights(np.cos(np.arange(1.0, model.width + 1) ** 2)))
    partners = np.empty(view.K, np.int64)
    partners[order] = order[::-1]
    rows = model.rows * model.arrays.columns[model.width + 2, : view.K, None]
    asymmetry = np.linalg.norm(rows + rows[partners], NUMPY_ORDERS[model.order], axis=1).max()
    return partners if asymmetry <= 2 * radius + 2.0**-48 else None


class Proofs:
    """Upper bounds at one point. `known` are the highest native directions there."""

    def __init__(self, session: Session, chart: Chart, view: View, value: Rational, known: np.ndarray) -> None:
        self.session, self.chart, self.view = session, chart, view
        self.model = Model(view, choose_unit(view, value))
        self.lattice = find_lattice(view.block_means, view.trim)
        self.known = self.model.from_native(known)
        self._estimate_at = max(session.elapsed + 0.5, 1.5 * session.elapsed, _FIRST_ESTIMATE_SECONDS)
        self._finish_at: float | None = None
        self._rung: _Rung | None = None
        self._first_rung = 0.6
        self.work = 0.0

    def _by_rule(self, radius: Rational) -> bool:
        session, view, scaled = self.session, self.view, self.model.level_of(radius)
        norms = np.linalg.norm(self.model.rows, NUMPY_ORDERS[self.model.order], axis=1)
        if np.sort(norms)[view.trim : view.K - view.trim].mean() <= scaled + 2.0**-60:
            offer_norms(session, view, exact=True)
        if (partners := _mirror(view, self.model, scaled)) is not None:
            bound = session.stated(bounds.mirror_bound(view, partners), up=True)
            session.offer_upper(view, UpperBound(bound, "mirror", partners=partners))
        return session.best is not None and session.best.view is view and session.upper <= radius

    def _most_cell_axes(self) -> int:
        """Cells pile up where floats or ties cannot tell directions apart, so subsets then win for longer."""
        K = self.view.K
        most = most_cell_axes(K * 3 // 4 if self.session.exact else K, self.view.middle, self.model.order)
        crowded = (K < 64 and opposed_blocks(self.model).any()) or 0 < self.lattice.points <= _FEW_POINTS
        return min(most, 2) if crowded else most

    def _search(self, radius: Rational, allowance: Rational) -> CompleteSearch:
        view, model = self.view, self.model
        for_cells = self._most_cell_axes()
        most = max(for_cells, most_separation_axes(view.K, view.middle))
        frame = choose_frame(view, model, self.chart, model.level_of(radius), allowance / 2, most) if most else None
        root = CELLS if frame and len(frame.rows) <= for_cells else SUBSETS
        prover = Prover(TreeChecker(view, radius, model.unit, model.exponents, frame), model, self.lattice, root)
        self.session.searches += 1
        return CompleteSearch(prover, self.session.workers, self.known, self.session.tick)

    def _run(self, search: CompleteSearch, until: float = math.inf, *, final: bool) -> bool:
        """Work on a search until it ends (True) or the session's clock reads `until`."""
        session = self.session
        try:
            while not search.finished and session.elapsed < until:
                session.tick()
                began, nodes, work = session.elapsed, search.nodes, search.work
                search.advance()
                search.seconds += session.elapsed - began
                session.proof_seconds += session.elapsed - began
                session.nodes += search.nodes - nodes
                self.work += search.work - work
                if final and session.elapsed > self._estimate_at and not search.violations:
                    self._forecast(search, 0.3 + search.seconds / 30)
                if session.reporter.due(session.elapsed):
                    left = None if self._finish_at is None else max(self._finish_at - session.elapsed, 0.0)
                    session.reporter.update(session.snapshot(left))
        finally:
            search.pause()
        if search.finished and not search.violations:
            tree = search.tree()
            session.offer_upper(self.view, UpperBound(session.stated(tree.bound, up=True), "tree", tree))
            session.last_proof_seconds = search.seconds
        return search.finished

    def _forecast(self, search: CompleteSearch, seconds: float) -> float:
        """The seconds that a search has left, from a sample of at most `seconds`."""
        session, end = self.session, self.session.elapsed + seconds
        work = min(work_left(search, lambda: session.elapsed > end), search.most_work_left)
        left = work * search.seconds / max(search.work, 1.0)
        self._finish_at, self._estimate_at = session.elapsed + left, 2 * session.elapsed + _FIRST_ESTIMATE_SECONDS
        if left > _LONG_SECONDS and session.remaining > _LONG_SECONDS and not session.warned:
            session.warned = True
            warn(
                "This proof looks like taking over an hour, and may pass the limit on its size. For proved bounds "
                'sooner, pass time_limit= or a larger tol=. For a fast estimate, pass search="local". '
                "A smaller K or fewer columns make the proof far smaller."
            )
        return left

    def _loosen(self, radius: Rational, allowance: Rational, seconds: float) -> list[Violation]:
        """Prove ever smaller multiples of the radius for some seconds. A proof's cost is near a power of its radius."""
        session, end = self.session, self.session.elapsed + seconds
        ceiling = math.log(min(nearest(session.upper / radius), 16.0)) if radius else 0.0
        while ceiling > 0.01:
            last, left = self._rung, end - session.elapsed
            if last is None:  # The first rung is a guess, so it gets only a share of the time.
                excess, left = ceiling * self._first_rung, left / 4
            elif (excess := last.next_excess(left)) <= 0:
                break
            search = self._search(rational(math.exp(excess)) * radius, allowance)
            if not self._run(search, session.elapsed + left, final=False):
                if last or self._first_rung > 0.9:
                    break
                self._first_rung = (1 + self._first_rung) / 2
            elif search.violations:
                return search.violations
            else:
                power = 1.15 * math.log(max(search.work / last.work, 1.0)) / (last.excess - excess) if last else 0.0
                self._rung = _Rung(excess, max(search.work, 1.0), max(search.seconds, 1e-4), max(power, 8.0))
        return []

    def _within_time_limit(self, search: CompleteSearch, radius: Rational, allowance: Rational) -> list[Violation]:
        """Go for the final proof while it seems in reach, but first secure a looser one."""
        session = self.session
        share = 0.3 if session.time_limit < _FORECAST_FROM_SECONDS else 0.05
        while not self._run(search, max(share * session.time_limit, session.elapsed + 0.01), final=True):
            promising = (
                session.time_limit >= _FORECAST_FROM_SECONDS
                and self._forecast(search, 0.03 * session.time_limit) < 0.8 * session.remaining
            )
            secure = min(search.seconds, session.remaining) / 4 if promising else session.remaining
            if violations := self._loosen(radius, allowance, secure):
                return violations
            share = 2 * session.elapsed / session.time_limit if promising else math.inf
        return search.violations

    def prove(self, radius: Rational, allowance: Rational = ZERO) -> list[Violation]:
        """Offer the session a bound of at most `radius + allowance`, or return what violates the radius."""
        if self._by_rule(radius + allowance):
            return []
        began = self.session.elapsed
        with contextlib.suppress(ProofTooLarge):
            return self._within_time_limit(self._search(radius, allowance), radius, allowance)
        with contextlib.suppress(ProofTooLarge):
            self._loosen(radius, allowance, min((self.session.elapsed - began) / 2, self.session.remaining))
        raise Stop(Status.PROOF_LIMIT)
