"""The best bounds so far. It takes witnesses, and keeps only what the checker makes of them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from exactfl.certificate.bounds import LowerBound, Point, UpperBound, proved_lower, proved_upper
from exactfl.certificate.geometry.base import Geometry
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.bracket import Bracket
from exactfl.certificate.rules.constraints import check_feasible
from exactfl.certificate.rules.nearby import by_distance
from exactfl.certificate.tree.nodes import OpenNodes
from exactfl.numerics.rationals import ZERO, Rational, TooMuchWork, rational, round_down, round_up
from exactfl.runtime import tuning
from exactfl.runtime.deadline import Stop, attempt, deadline, present
from exactfl.runtime.status import Snapshot, Status
from exactfl.solver import scales
from exactfl.solver.run import Run


def claimable(geometry: Geometry, bracket: Bracket, *, up: bool, exact: bool) -> Rational:
    """A bound that every checker will confirm: the exact one if that is asked for, and the work and time allow.

    A float inverse differs a little between machines. Where rationals may be refused, the bound leaves room for that.
    """
    if up and bracket.high is None:
        with deadline():
            return bracket.settle()
    if exact:
        with suppress(TooMuchWork, Stop):
            return bracket.settle()
    low, high = bracket.low, bracket.high
    if not geometry.needs_systems:
        return high if up else low
    return low / 2 if high is None else 2 * high - low if up else max(2 * low - high, low / 2)


def distance_bound(geometry: Geometry, first: np.ndarray, second: np.ndarray, *, exact: bool = True) -> Rational:
    return claimable(geometry, by_distance(geometry, first, second), up=True, exact=exact)


class Incumbent:
    """`upper` bounds H at the point of `view`. `lower` bounds min H if `is_minimum`, and else H at that point."""

    view: View
    upper: UpperBound

    def __init__(self, run: Run, *, is_minimum: bool, start: Point | None = None) -> None:
        """`start` must be what the checker has already proved."""
        self.run, self.is_minimum, self.lower, self.exists = run, is_minimum, LowerBound(), start is not None
        self.inherited: Rational | None = None  # An earlier solve's upper bound, which no later point may pass.
        if start:
            self.view, self.lower, self.upper = run.view(start.mu), start.lower, start.upper

    def inherit(self, point: Point | None, minimum: LowerBound | None) -> None:
        """Take an earlier solve's bounds, which the checker must have proved."""
        self.lower = minimum or self.lower
        if point:
            vars(self).update(view=self.run.view(point.mu), upper=point.upper, inherited=point.upper.value, exists=True)
        self._record()

    @property
    def point(self) -> Point:
        return Point(self.view.mu, LowerBound() if self.is_minimum else self.lower, self.upper)

    def zero_at(self, view: View, value: Rational) -> Rational:
        """The size below which H counts as 0, if this value may be below it. Otherwise 0."""
        return ZERO if self.run.exact else scales.zero(view, value)

    @property
    def is_within_tolerance(self) -> bool:
        return bool(self.upper.value - self.lower.value <= self.run.share(1, self.upper.value))

    @property
    def is_optimal(self) -> bool:
        return self.is_within_tolerance or bool(self.upper.value <= self.zero_at(self.view, self.upper.value))

    def is_close(self, view: View, level: Rational) -> bool:
        """Would a proof that H is at most about `level` at this point close the gap?"""
        near_lower = level - self.lower.value <= self.run.share(tuning.MODEL_SHARE, level)
        return bool(near_lower or level <= self.zero_at(view, level) * rational(tuning.ZERO_RADIUS_SHARE))

    def offer_upper(
        self,
        view: View,
        witness: UpperBound,
        *,
        exact: bool = True,
        nodes: OpenNodes | None = None,
        coarse: bool = False,
        headroom: float = 0.0,
    ) -> None:
        """The bound never rises, so a point that is still moving claims a little more than it could.

        That `headroom` lets a later and better point take its place, though its own proof may be a little weaker.
        """

        def choose(bracket: Bracket) -> Rational:
            value = self._claim(bracket, exact=exact)
            padded = self.run.stated(value * rational(1 + headroom), up=True) if headroom else value
            return max(value, min(padded, self.upper.value)) if self.exists else padded

        upper = proved_upper(view, witness, choose, nodes=nodes, coarse=coarse)
        if not self.exists or upper.value <= self.upper.value:
            self._take(view, upper)

    def _claim(self, bracket: Bracket, *, exact: bool) -> Rational:
        return self.run.stated(claimable(self.run.geometry, bracket, up=True, exact=exact), up=True)

    def _take(self, view: View, upper: UpperBound) -> None:
        if self.is_minimum:
            check_feasible(self.run.instance.constraints, view.mu)
        vars(self).update(view=view, upper=upper, exists=True)  # At once, so that Ctrl-C cannot come between.
        self._record()

    def offer_norms(self, view: View, *, exact: bool = False) -> None:
        headroom = tuning.NORMS_HEADROOM if self.is_minimum and not exact else 0.0
        self.offer_upper(view, UpperBound(ZERO, "norms"), exact=exact, headroom=headroom)

    def end_at(self, view: View) -> None:
        """A local search is asked for its point, so its last one replaces any that has only the bound of norms."""
        upper = proved_upper(view, UpperBound(ZERO, "norms"), lambda bracket: self._claim(bracket, exact=False))
        if upper.value <= self.upper.value or (self.upper.rule == "norms" and self.inherited is None):
            self._take(view, upper)

    def offer_lower(self, view: View, witness: LowerBound) -> Rational:
        """Returns what the directions prove. Rationals are tried if floats fall short of the witness's value."""
        affordable = not view.geometry.convex or witness.directions.size * view.K < tuning.MOST_EXACT_PRODUCTS

        def choose(bracket: Bracket) -> Rational:
            value = claimable(view.geometry, bracket, up=False, exact=self.run.exact)
            if value < witness.value and affordable:
                value = claimable(view.geometry, bracket, up=False, exact=True)
            return self.run.stated(value, up=False)

        assert self.is_minimum or view is self.view
        lower = proved_lower(view, witness, choose, balance=self.is_minimum, constraints=self.run.instance.constraints)
        if lower.value > self.lower.value:
            self.lower = lower
            self._record()
        return lower.value

    def snapshot(self, seconds_left: float | None = None) -> Snapshot:
        lower, upper = round_down(self.lower.value), round_up(self.upper.value)
        return Snapshot(self.run.deadline.elapsed, lower, upper, self.run.nodes, seconds_left)

    def _record(self) -> None:
        self.run.history.append(self.snapshot())
        self.run.reporter.update(self.run.history[-1], changed=True)

    def improve(self, work: Callable[[], None]) -> Status:
        """Do the work, and say how it ended. Only the proved gap makes it optimal."""
        status = attempt(work)
        if status == Status.INTERRUPTED:
            if not self.exists:
                raise KeyboardInterrupt
            return status
        if self.is_optimal:
            return Status.OPTIMAL
        return status or (Status.TIME_LIMIT if present().remaining <= 0 else Status.STALLED)
