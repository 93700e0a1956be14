"""Proving H(mu) ≤ radius at one point: by a short rule where one applies, and otherwise by a complete search."""

from __future__ import annotations

import math
import warnings

import numpy as np

from exactfl.certificate import bounds
from exactfl.certificate.claim import UpperBound
from exactfl.certificate.geometry import View
from exactfl.certificate.rationals import ZERO, Rational, nearest, power_of_two, rational
from exactfl.certificate.stream import CELLS, SUBSETS
from exactfl.certificate.tree import TreeChecker
from exactfl.errors import ExactFLWarning
from exactfl.result import Status
from exactfl.search.chart import Chart
from exactfl.search.complete import CompleteSearch, ProofTooLarge
from exactfl.search.frames import choose_frame
from exactfl.search.method import most_cell_axes, most_separation_axes
from exactfl.search.model import Model
from exactfl.search.pieces import Prover, Violation
from exactfl.solver.scales import choose_unit
from exactfl.solver.session import Session, Stop

_FIRST_ESTIMATE_SECONDS = 4.0
_LONG_SECONDS = 3600.0
_FIRST_TRY_SHARE = 0.08  # Of a time limit, before looser proofs are secured.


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
    return partners if np.abs(rows + rows[partners]).max() <= 2 * radius + 2.0**-48 else None


class Proofs:
    """Upper bounds at one point. `known` are the highest native directions there."""

    def __init__(self, session: Session, chart: Chart, view: View, value: Rational, known: np.ndarray) -> None:
        self.session, self.chart, self.view = session, chart, view
        self.model = Model(view, choose_unit(view, value))
        self.known = self.model.from_native(known)
        self._estimate_at = session.elapsed + _FIRST_ESTIMATE_SECONDS
        self._finish_at: float | None = None
        self.work = 0.0

    def _in_units(self, value: Rational) -> float:
        return nearest(value * power_of_two(-self.model.unit))

    def _by_rule(self, radius: Rational) -> bool:
        session, view, scaled = self.session, self.view, self._in_units(radius)
        norms = np.abs(self.model.rows).max(axis=1)
        if np.sort(norms)[view.trim : view.K - view.trim].mean() <= scaled + 2.0**-60:
            offer_norms(session, view, exact=True)
        if (partners := _mirror(view, self.model, scaled)) is not None:
            bound = session.stated(bounds.mirror_bound(view, partners), up=True)
            session.offer_upper(view, UpperBound(bound, "mirror", partners=partners))
        return session.best is not None and session.best.view is view and session.best.upper.value <= radius

    def _search(self, radius: Rational, allowance: Rational) -> CompleteSearch:
        view, model = self.view, self.model
        frame, for_cells = None, most_cell_axes(view.K, view.middle, model.order)
        if most := max(for_cells, most_separation_axes(view.K, view.middle)):
            frame = choose_frame(view, model, self.chart, self._in_units(radius), allowance / 2, most)
        root = CELLS if frame and len(frame.rows) <= for_cells else SUBSETS
        prover = Prover(TreeChecker(view, radius, model.unit, model.exponents, frame), model, root)
        self.session.searches += 1
        return CompleteSearch(prover, self.session.workers, self.known, self.session.tick)

    def _run(self, search: CompleteSearch, until: float = math.inf, *, final: bool) -> bool:
        """Work on a search until it ends (True) or the session's clock reads `until`."""
        session, began, work_before = self.session, self.session.elapsed, search.work
        try:
            while not search.finished and session.elapsed < until:
                session.tick()
                nodes = search.nodes
                search.advance()
                session.nodes += search.nodes - nodes
                if final and session.elapsed > self._estimate_at:
                    self._forecast(search, (search.work - work_before) / (session.elapsed - began))
                if session.reporter.due(session.elapsed):
                    left = None if self._finish_at is None else max(self._finish_at - session.elapsed, 0.0)
                    session.reporter.update(session.snapshot(left))
        finally:
            search.pause()
            self.work += search.work - work_before
            search.seconds += session.elapsed - began
            session.proof_seconds += session.elapsed - began
        if search.finished and not search.violations:
            tree = search.tree()
            session.offer_upper(self.view, UpperBound(session.stated(tree.bound, up=True), "tree", tree))
            session.last_proof_seconds = search.seconds
        return search.finished

    def _forecast(self, search: CompleteSearch, rate: float) -> None:
        from exactfl.search.estimate import work_left

        session = self.session
        left = work_left(search) / max(rate, 1.0)
        self._finish_at, self._estimate_at = session.elapsed + left, 1.5 * session.elapsed + _FIRST_ESTIMATE_SECONDS
        if left > _LONG_SECONDS and session.remaining > _LONG_SECONDS and not session.warned:
            session.warned = True
            warnings.warn(
                "This proof looks like taking over an hour, and may pass the limit on its size. For proved bounds "
                'sooner, pass time_limit= or a larger tol=. For a fast estimate, pass search="local". '
                "A smaller K or fewer columns make the proof far smaller.",
                ExactFLWarning,
                stacklevel=2,
            )

    def _loosen(self, radius: Rational, allowance: Rational, budget: float) -> list[Violation]:
        """Prove shrinking radii until `radius` itself seems in reach. A proof's cost is near a power of its radius."""
        session, best = self.session, self.session.best
        assert best is not None
        end = session.elapsed + budget
        ceiling = nearest(best.upper.value / radius) if radius else math.inf
        excess, power, last = math.log(min(ceiling, 8.0)) / 2, 8.0, None  # log(rung / radius)
        while excess > 1e-3 and radius:
            search = self._search(rational(math.exp(excess)) * radius, allowance)
            # A first rung is a guess, so it gets only a share of the time.
            deadline = end if last else session.elapsed + (end - session.elapsed) / 4
            if not self._run(search, deadline, final=False):
                if last or 1.5 * excess > math.log(ceiling):
                    break
                excess *= 1.5
                continue
            if search.violations:
                return search.violations
            seconds = max(search.seconds, 1e-4)
            if last and seconds > 0.01:
                power = min(max(1.1 * math.log(search.work / last[1]) / (last[0] - excess), 4.0), 200.0)
            room = 0.75 * (end - session.elapsed) / seconds
            if room < 1.2:
                break
            last = excess, max(search.work, 1.0)
            excess -= math.log(room if room < 12 else 4.0) / power
            if -power * excess < 0 < excess < 0.3 * last[0]:
                excess = 0.3 * last[0] if room >= 12 else excess
        return []

    def prove(self, radius: Rational, allowance: Rational = ZERO) -> list[Violation]:
        """Offer the session a bound of at most `radius + allowance`, or return what violates the radius."""
        if self._by_rule(radius + allowance):
            return []
        session, search = self.session, self._search(radius, allowance)
        try:
            if not self._run(search, max(_FIRST_TRY_SHARE * session.time_limit, session.elapsed + 0.01), final=True):
                if violations := self._loosen(radius, allowance, session.remaining):
                    return violations
                self._run(search, final=True)
        except ProofTooLarge:
            spent = session.elapsed
            del search
            try:
                if math.isinf(session.time_limit):
                    self._loosen(radius, allowance, spent / 2)
            except ProofTooLarge:
                pass
            raise Stop(Status.PROOF_LIMIT) from None
        return search.violations
