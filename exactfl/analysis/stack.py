"""Bounds on H at each of a stack of points, after a solve.

First every point gets loose bounds, from the solve's cuts and from its distance to the minimiser. Then each is
tightened in turn, starting from what the points before it found. If the solve left a gap, its point
is searched in the same way, so that the others can be compared with it.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from exactfl.analysis import pool
from exactfl.certificate.bounds import LowerBound, Point, UpperBound, proved_lower
from exactfl.certificate.geometry.base import norms_up
from exactfl.certificate.rules.constraints import violation
from exactfl.certificate.rules.cuts import enclosed_cuts, highest_cuts
from exactfl.certificate.rules.nearby import distances_up
from exactfl.numerics.rationals import floats, rational, round_down, round_up
from exactfl.runtime import tuning
from exactfl.runtime.deadline import deadline
from exactfl.runtime.status import Statistics, Status
from exactfl.solver import scales
from exactfl.solver.api import bound_value
from exactfl.solver.incumbent import distance_bound
from exactfl.solver.options import Options
from exactfl.solver.outcome import worst_direction
from exactfl.solver.run import Run
from exactfl.storage.certificate import Certificate
from exactfl.storage.spool import Shelf


class Outcome(NamedTuple):
    certificate: Certificate
    statuses: tuple[Status, ...]
    interrupted: bool
    directions: np.ndarray
    statistics: Statistics
    reference: float  # the highest value of H that was found at the solve's point


class _Stack:
    """`points[0]` is the minimiser. A point has no status until it has had its turn."""

    def __init__(self, run: Run, solved: Certificate, cuts: np.ndarray, mus: np.ndarray) -> None:
        assert solved.minimum is not None
        self.run, self.minimum, geometry = run, solved.minimum, run.geometry
        self.view = run.view(solved.points[0].mu)
        with deadline(run.options.seconds / 2):
            known = pool.rounded_from_solve(self.view, self.minimum, cuts)
            reference, *lowers = self._lower_bounds(known, np.vstack([floats(self.view.mu), mus]))
        self.reference = max(reference.value, self.minimum.value)
        self.known = pool.as_starts(geometry, known)
        self.recent = self.known[:0]
        self.points = [solved.points[0]]
        distances = distances_up(geometry, mus, self.view.mu)
        for mu, lower, distance in zip(mus, lowers, distances, strict=True):
            self.points.append(Point(mu, lower, self._nearby(mu, 0, distance)))
        self._is_solved = self.is_closed(replace(self.points[0], lower=self.minimum))
        self.statuses: dict[int, Status] = {}
        self._shelf = Shelf()
        self._uppers = np.array([round_up(point.upper.value) for point in self.points])
        # Only for choosing a neighbour, so a finite set's basis can stand in for its many members.
        to_normalised = geometry.float_map if geometry.convex else run.reduction.project
        self._shifts = (np.vstack([floats(self.view.mu), mus]) - floats(self.view.mu)) @ to_normalised

    def _lower_bounds(self, known: np.ndarray, mus: np.ndarray) -> list[LowerBound]:
        if not len(known):
            return [LowerBound()] * len(mus)
        values, numbers = highest_cuts(self.view, enclosed_cuts(self.view, known, whole=False), mus)
        proofs = {number: pool.witness_of(self.run.geometry, known[number]) for number in set(numbers.tolist())}
        return [
            LowerBound(rational(bound), *proofs[number]) if bound else LowerBound()
            for bound, number in zip(values.tolist(), numbers.tolist(), strict=True)
        ]

    def _nearby(self, mu: np.ndarray, source: int, distance: float) -> UpperBound:
        earlier, geometry = self.points[source], self.run.geometry
        reach = rational(distance) if math.isfinite(distance) else distance_bound(geometry, mu, earlier.mu)
        return UpperBound(self.run.stated(earlier.upper.value + reach, up=True), "nearby", source=source)

    def _with_neighbour(self, number: int) -> Point:
        """The point, with the upper bound that the best of the earlier ones lends it."""
        point, geometry = self.points[number], self.run.geometry
        gaps = norms_up(np.abs(self._shifts[:number] - self._shifts[number]), geometry.order)
        source = int(np.argmin(self._uppers[:number] + gaps))
        if not source:
            return point
        distance = distances_up(geometry, point.mu[None], self.points[source].mu)[0]
        upper = self._nearby(point.mu, source, distance)
        return replace(point, upper=upper) if upper.value < point.upper.value else point

    def is_closed(self, point: Point) -> bool:
        return bool(point.upper.value - point.lower.value <= self.run.share(1, point.upper.value))

    def _remember(self, point: Point) -> None:
        if self.run.geometry.convex and len(point.lower.directions):
            self.recent = np.vstack([self.run.geometry.normalised_of(point.lower.directions), self.recent])[
                : tuning.RECENT_DIRECTIONS
            ]

    def _search_reference(self) -> None:
        """The solve's own claim stays as it is."""
        first = self.points[0]
        if not self._is_solved and self.run.deadline.remaining > 0:
            with deadline(self.run.deadline.remaining / len(self.points)):
                incumbent, status, _ = bound_value(self.run, first.mu, self.known, first, local=True)
            self.reference = max(self.reference, incumbent.lower.value)
            self._remember(incumbent.point)
            if status == Status.INTERRUPTED:
                raise KeyboardInterrupt

    def _lend_to_reference(self, point: Point) -> None:
        """A direction that was found at another point may be the highest at the solve's too."""
        if self.run.geometry.convex and len(point.lower.directions) and not self._is_solved:
            found = proved_lower(self.view, point.lower, lambda bracket: bracket.low, balance=False)
            self.reference = max(self.reference, found.value)

    def _tighten(self, number: int) -> Status:
        run, start = self.run, self._with_neighbour(number)
        point, status = start, Status.OPTIMAL
        if not self.is_closed(start):
            starts = np.vstack([self.recent, self.known])
            incumbent, status, _ = bound_value(run, start.mu, starts, start)
            point = incumbent.point
            self._remember(point)
            self._lend_to_reference(point)
        if (tree := point.upper.tree) and point.upper is not start.upper and len(self.points) > 2:
            tree = replace(tree, chunks=self._shelf.store(tree.chunks))
            point = replace(point, upper=replace(point.upper, tree=tree))
        self.points[number], self._uppers[number] = point, round_up(point.upper.value)
        return status

    def tighten(self) -> None:
        """Points share the time, so that a hard one starves no other. What is left goes to those that ran out."""
        clock, least = self.run.deadline, tuning.FIRST_SHARE_SECONDS
        self._search_reference()
        waiting = list(range(1, len(self.points)))
        while waiting:
            for done, number in enumerate(waiting):
                if (left := clock.remaining) <= 0:
                    return
                with deadline(min(max(left / (len(waiting) - done), least), left)):
                    self.statuses[number] = self._tighten(number)
                if self.statuses[number] == Status.INTERRUPTED:
                    raise KeyboardInterrupt
            waiting, least = [number for number in waiting if self.statuses[number] == Status.TIME_LIMIT], 4 * least

    def final_statuses(self, unfinished: Status) -> tuple[Status, ...]:
        first = self.points[0]
        feasible = (point for point in self.points if not violation(self.run.instance.constraints, point.mu))
        gap = min(point.upper.value for point in feasible) - self.minimum.value

        is_zero = cache(lambda: first.upper.value <= scales.zero(self.view, first.upper.value))

        def status_of(number: int, point: Point) -> Status:
            status = self.statuses.get(number, Status.OPTIMAL if self.is_closed(point) else unfinished)
            beyond = gap - self.run.share(1, max(point.upper.value, first.upper.value))
            loose = status == Status.OPTIMAL and beyond > 0 and not is_zero()
            return Status.LOOSE_MINIMUM if loose else status

        return tuple(status_of(number, point) for number, point in enumerate(self.points[1:], 1))

    def worst_directions(self) -> np.ndarray:
        lowers = {id(point.lower.directions): point.lower for point in self.points[1:]}  # Many share one.
        found = {key: worst_direction(self.view, lower) for key, lower in lowers.items()}
        return np.array([found[id(point.lower.directions)] for point in self.points[1:]])


@np.errstate(all="ignore")
def bound_stack(solved: Certificate, cuts: np.ndarray, mus: np.ndarray, options: Options) -> Outcome:
    """The solve's certificate with one more point for each row of `mus`. Ctrl-C becomes a status."""
    with Run(solved, options) as run:
        stack, unfinished = _Stack(run, solved, cuts, mus), Status.TIME_LIMIT
        try:
            stack.tighten()
        except KeyboardInterrupt:
            unfinished = Status.INTERRUPTED
    return Outcome(
        replace(solved, points=tuple(stack.points), hints=replace(solved.hints, unfinished=run.unfinished)),
        stack.final_statuses(unfinished),
        unfinished == Status.INTERRUPTED,
        stack.worst_directions(),
        run.statistics,
        round_down(stack.reference),
    )
