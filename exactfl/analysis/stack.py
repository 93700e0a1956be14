"""Bounds on H at each of a stack of points, after a solve.

First every point gets loose bounds, from the solve's cuts and from its distance to the minimiser. Then each is
tightened in turn, starting from what the points before it found.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from exactfl.analysis import pool
from exactfl.certificate import bounds
from exactfl.certificate.claim import LowerBound, Point, UpperBound
from exactfl.certificate.geometry import geometry_of
from exactfl.certificate.geometry.base import norms_up
from exactfl.certificate.rules.cuts import Directions, enclosed_cuts
from exactfl.certificate.stacks import distances_up, highest_cuts
from exactfl.numerics.rationals import Rational, floats, rational, round_up
from exactfl.problem import Problem
from exactfl.result import Statistics, Status
from exactfl.search.chart import Chart
from exactfl.solver import api, value
from exactfl.solver.session import Bounds, Session
from exactfl.storage.certificate import Certificate
from exactfl.storage.spool import Shelf

_RECENT = 12  # How many of the latest worst directions the next search starts from.
_FIRST_SHARE_SECONDS = 0.05


class Outcome(NamedTuple):
    certificate: Certificate
    statuses: tuple[Status, ...]
    interrupted: bool
    directions: np.ndarray
    statistics: Statistics


class _Stack:
    """`points[0]` is the minimiser. A point has no status until it has had its turn."""

    def __init__(self, session: Session, solved: Certificate, cuts: np.ndarray, mus: np.ndarray) -> None:
        assert solved.minimum is not None
        self.session, self.minimum, geometry = session, solved.minimum, session.geometry
        self.chart, self.view = Chart(geometry), session.view(solved.points[0].mu)
        known = pool.rounded_from_solve(self.view, self.minimum, cuts, self._is_half_time)
        self.known = pool.as_starts(geometry, known)
        self.recent = self.known[:0]
        self.points = [solved.points[0]]
        distances = distances_up(geometry, mus, self.view.mu)
        for mu, lower, distance in zip(mus, self._lower_bounds(known, mus), distances, strict=True):
            self.points.append(Point(mu, lower, self._nearby(mu, 0, distance)))
        self.statuses: dict[int, Status] = {}
        self._shelf = Shelf()
        self._uppers = np.array([round_up(point.upper.value) for point in self.points])
        # Only for choosing a neighbour, so a finite set's basis can stand in for its many members.
        to_native = self.chart.project if geometry.kind == "finite" else geometry.map.high
        self._shifts = (np.vstack([floats(self.view.mu), mus]) - floats(self.view.mu)) @ to_native

    def _is_half_time(self) -> bool:
        return self.session.elapsed >= self.session.time_limit / 2

    def _lower_bounds(self, known: Directions, mus: np.ndarray) -> list[LowerBound]:
        if not len(known.coefficients):
            return [LowerBound()] * len(mus)
        values, numbers = highest_cuts(self.view, enclosed_cuts(self.view, known, self._is_half_time), mus)
        proofs = {number: known.pick([number]) for number in set(numbers.tolist())}
        return [
            LowerBound(rational(bound), *proofs[number]) if bound else LowerBound()
            for bound, number in zip(values.tolist(), numbers.tolist(), strict=True)
        ]

    def _nearby(self, mu: np.ndarray, source: int, distance: float) -> UpperBound:
        earlier, geometry = self.points[source], self.session.geometry
        reach = rational(distance) if math.isfinite(distance) else bounds.distance_bound(geometry, mu, earlier.mu)
        return UpperBound(self.session.stated(earlier.upper.value + reach, up=True), "nearby", source=source)

    def _with_neighbour(self, number: int) -> Point:
        """The point, with the upper bound that the best of the earlier ones lends it."""
        point, geometry = self.points[number], self.session.geometry
        gaps = norms_up(np.abs(self._shifts[:number] - self._shifts[number]), geometry.order)
        source = int(np.argmin(self._uppers[:number] + gaps))
        if not source:
            return point
        distance = distances_up(geometry, point.mu[None], self.points[source].mu)[0]
        upper = self._nearby(point.mu, source, distance)
        return replace(point, upper=upper) if upper.value < point.upper.value else point

    def is_closed(self, point: Point) -> bool:
        return bool(point.upper.value - point.lower.value <= rational(self.session.tol) * point.upper.value)

    def _tighten(self, number: int) -> Status:
        session, start = self.session, self._with_neighbour(number)
        point, status = start, Status.OPTIMAL
        if not self.is_closed(start):
            starts = np.vstack([self.recent, self.known])
            point, status = api.bound_point(session, self.chart, start.mu, starts, start=start)
            if session.problem.S.convex and len(point.lower.directions):
                self.recent = np.vstack([session.geometry.native_of(point.lower.directions), self.recent])[:_RECENT]
        if (tree := point.upper.tree) and point.upper is not start.upper and len(self.points) > 2:
            tree = replace(tree, chunks=self._shelf.store(tree.chunks))
            point = replace(point, upper=replace(point.upper, tree=tree))
        self.points[number], self._uppers[number] = point, round_up(point.upper.value)
        return status

    def run(self) -> None:
        """Points share the time, so that a hard one starves no other. What is left goes to those that ran out."""
        session, limit, least = self.session, self.session.time_limit, _FIRST_SHARE_SECONDS
        waiting = list(range(1, len(self.points)))
        while waiting:
            for done, number in enumerate(waiting):
                now = session.elapsed
                if now >= limit:
                    return
                session.time_limit = min(now + max((limit - now) / (len(waiting) - done), least), limit)
                self.statuses[number] = self._tighten(number)
                if self.statuses[number] == Status.INTERRUPTED:
                    raise KeyboardInterrupt
            waiting, least = [number for number in waiting if self.statuses[number] == Status.TIME_LIMIT], 4 * least

    def final_statuses(self, unfinished: Status) -> tuple[Status, ...]:
        tol, resolution = rational(self.session.tol), cache(self._resolution)
        gap = min(point.upper.value for point in self.points) - self.minimum.value

        def status_of(number: int, point: Point) -> Status:
            status = self.statuses.get(number, Status.OPTIMAL if self.is_closed(point) else unfinished)
            beyond = gap - tol * max(point.upper.value, self.points[0].upper.value)
            loose = status == Status.OPTIMAL and beyond > 0 and beyond > resolution()
            return Status.LOOSE_MINIMUM if loose else status

        return tuple(status_of(number, point) for number, point in enumerate(self.points[1:], 1))

    def _resolution(self) -> Rational:
        self.session.best = Bounds(self.view, self.points[0].upper, self.minimum)
        return api.resolution(self.session)

    def worst_directions(self) -> np.ndarray:
        lowers = {id(point.lower.directions): point.lower for point in self.points[1:]}  # Many share one.
        found = {key: value.worst_direction(self.view, lower) for key, lower in lowers.items()}
        return np.array([found[id(point.lower.directions)] for point in self.points[1:]])


@np.errstate(all="ignore")
def bound_stack(problem: Problem, solved: Certificate, cuts: np.ndarray, mus: np.ndarray, **options: Any) -> Outcome:
    """The solve's certificate with one more point for each row of `mus`. Ctrl-C becomes a status."""
    with Session(problem, progress=None if len(mus) == 1 else False, **options) as session:
        # Directions are stated in the certificate's basis, and a set rebuilt from a file may have chosen another.
        if not np.array_equal(solved.description.basis, problem.S.description.basis):
            session.geometry = geometry_of(solved.description)
        stack, unfinished = _Stack(session, solved, cuts, mus), Status.TIME_LIMIT
        try:
            stack.run()
        except KeyboardInterrupt:
            unfinished = Status.INTERRUPTED
    return Outcome(
        replace(solved, points=tuple(stack.points)),
        stack.final_statuses(unfinished),
        unfinished == Status.INTERRUPTED,
        stack.worst_directions(),
        api.statistics(session),
    )
