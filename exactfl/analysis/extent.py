"""How far a level set of H reaches along v, by cutting planes.

The linear program is solved in rationals, through its dual: min Σ λ_i·(level·γ_i − height_i) with Σ λ_i·u_i = v and
λ ≥ 0. Every basis that the simplex method visits is then a proof, so the work can stop at any time.
"""

from __future__ import annotations

import math
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from exactfl.analysis import pool
from exactfl.certificate.bounds import direction_batches, distance_bound
from exactfl.certificate.claim import LowerBound, Point
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.cuts import Directions, exact_slopes, heights_and_gauges
from exactfl.certificate.rules.range import box_bounds, range_bound
from exactfl.numerics.rationals import (
    ZERO,
    Rational,
    array_of,
    exactly,
    floats,
    matrix_of,
    modular_rank,
    rational,
    round_up,
)
from exactfl.result import Status
from exactfl.search.chart import Chart
from exactfl.search.oracles.exact_simplex import minimise, solve_columns
from exactfl.solver import api, scales
from exactfl.solver.session import Session, Stop

if TYPE_CHECKING:
    from exactfl.result import Result

_BATCH = 128  # Cuts whose rationals are made between looks at the clock.
_PIVOT_SECONDS = 1.5e-9  # About the most that an exact pivot takes, over the fourth power of the rank.
_PRODUCT_SECONDS = 2e-9  # Likewise for one product of a block's entry with a direction's.
_BRIEF_SECONDS, _BRIEF_ENTRIES = 0.03, 1 << 13  # Within both, a bound is proved whatever the clock says.
_MOST_NATIVE_ENTRIES = 1 << 20


class Reach(NamedTuple):
    """The proved bound on <mu, v>, and a point that attains it with a proved bound on H there, or NaN."""

    bound: float
    point: np.ndarray
    value: float
    status: Status


def _step_seconds(view: View) -> float:
    """A rough cost of the steps that cannot be cut short: a pivot, and the proof of a bound."""
    rank = len(view.geometry.description.basis)
    return _PIVOT_SECONDS * rank**4 + _PRODUCT_SECONDS * rank * view.block_means.size


class _End:
    """The largest <mu, v> over H(mu) ≤ level, for a v in the span of S. `bound` is the least proved so far."""

    def __init__(
        self, session: Session, chart: Chart, solved: Point, view: View, v: np.ndarray, level: Rational, tol: float
    ) -> None:
        self.session, self.chart, self.solved, self.view = session, chart, solved, view
        self.v, self.level, self.tol = v, level, tol
        self.is_brief = _step_seconds(view) <= _BRIEF_SECONDS and view.block_means.size <= _BRIEF_ENTRIES
        self.basis: list[int] = []
        self.starts = np.zeros((0, session.geometry.width))
        self.candidate: np.ndarray | None = None  # The optimum, once the local search cannot cut it off.
        self.status: Status | None = None
        self.bound, self.point, self.value = math.inf, np.full(len(v), np.nan), math.nan

    def _tick(self) -> None:
        """Stop if the next step is long, and may not end in time."""
        if not self.is_brief:
            self.session.tick()
            if self.session.remaining < _step_seconds(self.view):
                raise Stop(Status.TIME_LIMIT)

    def _before_pivot(self) -> None:
        self.session.tick()
        self._tick()

    def begin(self) -> None:
        """Set up the program with the axes as its cuts, and a basis among them."""
        geometry, (rank, d) = self.session.geometry, self.chart.lift.shape
        self._tick()
        if geometry.kind == "facets":  # In these coordinates a direction is its coefficients, which are short numbers.
            self.lift = matrix_of(geometry.normals_exactly(geometry.description.basis))
        else:
            self.lift = matrix_of(np.eye(d) if rank == d else self.chart.lift)
        self.target = array_of(matrix_of(self.v) * self.lift.transpose())[0]
        self.directions = pool.axes(geometry)
        self.columns, self.costs = self._columns_of(self.directions)
        self.x, self.optimum = np.full(rank, ZERO), None
        weights = solve_columns(self.columns, list(range(rank)), self.target)
        self.basis = [number + rank * (weight < 0) for number, weight in enumerate(weights)]

    def _columns_of(self, directions: Directions) -> tuple[np.ndarray, np.ndarray]:
        geometry, columns, costs = self.view.geometry, [], []
        for part in direction_batches(self.view, len(directions.coefficients)):
            self._tick()
            some = directions.pick(part)
            heights, gauges = heights_and_gauges(self.view, some, self._tick)
            costs.append(gauges * self.level - heights)
            if geometry.kind == "facets":
                columns.append(exactly(some.coefficients).T)
            else:
                columns.append(array_of(self.lift * matrix_of(exact_slopes(geometry, some).T)))
        return np.hstack(columns), np.concatenate(costs)

    def add(self, directions: Directions) -> bool:
        """Add cuts. True if one of them cuts off the present point."""
        if not len(directions.coefficients):
            return False
        columns, costs = self._columns_of(directions)
        directions, all_columns = self.directions.joined(directions), np.hstack([self.columns, columns])
        # In one statement, so that Ctrl-C cannot leave them out of step.
        self.directions, self.columns, self.costs = directions, all_columns, np.append(self.costs, costs)
        return bool((self.x.dot(columns) > costs).any())

    def _forget_slack_cuts(self) -> None:
        room = 8 * len(self.basis) + 24
        if len(self.costs) > 2 * room:
            slacks = floats(self.costs - self.x.dot(self.columns))
            kept = list(dict.fromkeys([*self.basis, *np.argsort(slacks)[:room].tolist()]))
            smaller = self.directions.pick(kept), self.columns[:, kept], self.costs[kept], list(range(len(self.basis)))
            self.directions, self.columns, self.costs, self.basis = smaller

    def _solve(self) -> View:
        """The view from the program's optimum."""
        _, self.x = minimise(self.columns, self.target, self.costs, self.basis, self._before_pivot)
        optimum = self.x.dot(self.target)
        if optimum != self.optimum:  # Only after progress, so that it cannot cycle.
            self._forget_slack_cuts()
        self.optimum = optimum
        mu = floats(exactly(self.view.mu) + array_of(matrix_of(self.x) * self.lift)[0])
        if not np.isfinite(mu).all():
            raise Stop(Status.STALLED)
        return self.session.view(mu)

    def cut_locally(self) -> None:
        """One round of cutting planes, or else note that the local search finds no cut."""
        session, view = self.session, self._solve()
        session.rounds += 1
        if not self.is_brief:  # There will be no time for it at the end.
            self.secure()
        noise = scales.rounding(view) + _noise(view)
        threshold = round_up(self.level * (1 + rational(self.tol) / 2) + noise)
        starts = np.vstack([self.starts, pool.as_starts(session.geometry, self.directions.pick(self.basis))])
        for widely in (False, True):
            found = pool.search_at(session, view, self.level, starts, widely=widely)
            high = np.flatnonzero(found.values > threshold)[: len(self.basis) + 2]
            self.starts = pool.as_starts(session.geometry, found.directions)
            if self.add(found.directions.pick(high)):
                return
        self.candidate = view.mu

    def confirm(self) -> None:
        """A complete search proves the point to be in the level set, within the tolerance, or gives a cut."""
        session = self.session
        assert self.candidate is not None
        allowed = self.level * (1 + rational(self.tol))
        distance = distance_bound(session.geometry, self.candidate, self.solved.mu, exact=self.is_brief)
        nearby = self.solved.upper.value + distance
        if nearby <= allowed:
            self.point, self.value, self.status = self.candidate, round_up(nearby), Status.OPTIMAL
            return
        point, status = api.bound_point(session, self.chart, self.candidate, self.starts)
        if point.upper.value <= allowed + 2 * api.resolution(session):
            self.point, self.value, self.status = point.mu, round_up(point.upper.value), Status.OPTIMAL
        elif self.add(pool.directions_of(session.geometry, point.lower)):
            self.candidate = None
        else:
            self.status = Status.STALLED if status == Status.OPTIMAL else status
        if status in (Status.INTERRUPTED, Status.PROOF_LIMIT):
            self.status = status
            raise Stop(status)

    def secure(self) -> None:
        """Prove the bound that the present basis gives."""
        chosen, weights = self.directions.pick(self.basis), solve_columns(self.columns, self.basis, self.target)
        weighted = exactly(chosen.coefficients) * np.array(weights, dtype=object)[:, None]
        bound = range_bound(self.view, self.v, self.level, Directions(weighted, chosen.members), self._tick)
        self.bound = min(self.bound, round_up(bound))

    def reach(self, unfinished: Status) -> Reach:
        if self.is_brief and self.basis:
            self.secure()
        return Reach(self.bound, self.point, self.value, self.status or unfinished)


def _noise(view: View) -> Rational:
    """What floats cannot tell in a trimmed mean. A large finite set's native rows are too many to hold."""
    if view.geometry.kind == "finite" and view.K * view.geometry.width > _MOST_NATIVE_ENTRIES:
        return ZERO
    return scales.noise(view, scales.spread(view))


def _start(ends: list[_End], minimum: LowerBound, cuts: np.ndarray) -> None:
    """Give both ends a first bound, and then the cuts that the solve found."""
    session, view, chart = ends[1].session, ends[1].view, ends[1].chart

    def late() -> bool:
        return session.remaining <= 0

    if not ends[1].is_brief:
        onto = None if len(chart.lift) == len(view.mu) else chart.lift.T
        if found := box_bounds(view, ends[1].v, ends[1].level, pool.axes(view.geometry), onto, late):
            ends[0].bound, ends[1].bound = map(round_up, found)
    for end in ends:
        end.begin()
    for known in pool.beyond_axes(view, minimum, cuts, late):
        for start, end in product(range(0, len(known.coefficients), _BATCH), ends):
            session.tick()
            end.add(known.pick(slice(start, start + _BATCH)))


def _work(ends: list[_End]) -> None:
    """The ends take turns, and the costly complete search comes last, so a time limit leaves both with good bounds."""
    while waiting := [end for end in ends if end.status is None]:
        unsettled = [end for end in waiting if end.candidate is None]
        for end in unsettled:
            end.cut_locally()
        if not unsettled:
            waiting[0].confirm()


def _is_visible(view: View, v: np.ndarray) -> bool:
    """Whether v is in the span of S, exactly."""
    description = view.geometry.description
    spanning = description.matrix[description.basis]
    if len(spanning) == len(v):
        return True
    joined = np.vstack([spanning, v])
    return modular_rank(joined) <= len(spanning) and matrix_of(joined).rank() == len(spanning)


@np.errstate(all="ignore")
def extent(result: Result, v: np.ndarray, excess: float, *, tol: float, **options: Any) -> tuple[float, Reach, Reach]:
    """The level, and the reach along −v and along v."""
    first, minimum = result.certificate.points[0], result.certificate.minimum
    assert minimum is not None
    level = first.upper.value + rational(excess)
    with Session(result.problem, tol=tol, progress=False, **options) as session:
        session.tol = tol / 4  # That of the complete searches.
        view = session.view(first.mu)
        if not v.any() or not _is_visible(view, v):
            unbounded = Reach(math.inf, np.full(len(v), np.nan), math.nan, Status.OPTIMAL)
            reach = unbounded if v.any() else Reach(0.0, result.mu, result.upper, Status.OPTIMAL)
            return round_up(level), reach, reach
        chart, unfinished = Chart(session.geometry), Status.STALLED
        ends = [_End(session, chart, first, view, sign * v, level, tol) for sign in (-1, 1)]
        try:
            _start(ends, minimum, result.cuts)
            _work(ends)
        except Stop as stop:
            unfinished = stop.status
        except KeyboardInterrupt:
            unfinished = Status.INTERRUPTED
    return round_up(level), ends[0].reach(unfinished), ends[1].reach(unfinished)
