"""How far a level set of H reaches along v, by cutting planes.

The linear program is solved in rationals, through its dual: min Σ λ_i·(level·γ_i − height_i) with Σ λ_i·u_i = v and
λ ≥ 0. Every basis that the simplex method visits is then a proof, so the work can stop at any time.
"""

from __future__ import annotations

import math
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from exactfl.certificate.bounds import distance_bound
from exactfl.certificate.claim import Point
from exactfl.certificate.directions import Directions, exact_slopes, heights_and_gauges
from exactfl.certificate.geometry import View
from exactfl.certificate.ranges import range_bound
from exactfl.certificate.rationals import ZERO, Rational, array_of, exactly, floats, matrix_of, rational, round_up
from exactfl.result import Status
from exactfl.search.chart import Chart
from exactfl.search.exact_simplex import minimise, solve_columns
from exactfl.solver import api, pool, scales
from exactfl.solver.session import Session, Stop

if TYPE_CHECKING:
    from exactfl.result import Result

_BATCH = 128  # Cuts between looks at the clock.


class Reach(NamedTuple):
    """The proved bound on <mu, v>, and a point that attains it with a proved bound on H there, or NaN."""

    bound: float
    point: np.ndarray
    value: float
    status: Status


class _End:
    """The largest <mu, v> over H(mu) ≤ level, for a v in the span of S."""

    def __init__(
        self, session: Session, chart: Chart, solved: Point, v: np.ndarray, level: Rational, tol: float
    ) -> None:
        self.session, self.chart, self.solved, self.view = session, chart, solved, session.view(solved.mu)
        self.v, self.level, self.tol = v, level, tol
        rank, d = chart.lift.shape
        # In the coordinates of its basis of facets a direction is its coefficients, which are short numbers.
        geometry = session.geometry
        self.lift = matrix_of(np.eye(d) if rank == d else chart.lift)
        if geometry.kind == "facets":
            self.lift = matrix_of(geometry.normals_exactly(geometry.description.basis))
        self.target = array_of(matrix_of(v) * self.lift.transpose())[0]
        self.directions = pool.axes(session.geometry)
        self.columns, self.costs = self._columns_of(self.directions)
        weights = solve_columns(self.columns, list(range(rank)), self.target)
        self.basis = [number + rank * (weight < 0) for number, weight in enumerate(weights)]
        self.x, self.optimum = np.full(rank, ZERO), None
        self.starts = np.zeros((0, session.geometry.width))
        self.candidate: np.ndarray | None = None  # The optimum, once the local search cannot cut it off.
        self.status: Status | None = None
        self.point, self.value = np.full(d, np.nan), math.nan

    def _columns_of(self, directions: Directions) -> tuple[np.ndarray, np.ndarray]:
        geometry, (heights, gauges) = self.view.geometry, heights_and_gauges(self.view, directions)
        if geometry.kind == "facets":
            return exactly(directions.coefficients).T, gauges * self.level - heights
        slopes = matrix_of(exact_slopes(geometry, directions))
        return array_of(self.lift * slopes.transpose()), gauges * self.level - heights

    def add(self, directions: Directions) -> bool:
        """Add cuts. True if one of them cuts off the present point."""
        if not len(directions.coefficients):
            return False
        columns, costs = self._columns_of(directions)
        joined = self.directions.joined(directions), np.hstack([self.columns, columns]), np.append(self.costs, costs)
        self.directions, self.columns, self.costs = joined
        return bool((self.x.dot(columns) > costs).any())

    def _solve(self) -> View:
        """The view from the program's optimum."""
        _, self.x = minimise(self.columns, self.target, self.costs, 0, self.basis, set(), self.session.tick)
        optimum, room = self.x.dot(self.target), 8 * len(self.basis) + 24
        if optimum != self.optimum and len(self.costs) > 2 * room:  # Only after progress, so that it cannot cycle.
            slacks = floats(self.costs - self.x.dot(self.columns))
            kept = list(dict.fromkeys([*self.basis, *np.argsort(slacks)[:room].tolist()]))
            smaller = self.directions.pick(kept), self.columns[:, kept], self.costs[kept], list(range(len(self.basis)))
            self.directions, self.columns, self.costs, self.basis = smaller
        self.optimum = optimum
        mu = floats(exactly(self.view.mu) + array_of(matrix_of(self.x) * self.lift)[0])
        if not np.isfinite(mu).all():
            raise Stop(Status.STALLED)
        return self.session.view(mu)

    def cut_locally(self) -> None:
        """One round of cutting planes, or else note that the local search finds no cut."""
        session, view = self.session, self._solve()
        session.rounds += 1
        noise = scales.rounding(view) + scales.noise(view, scales.spread(view))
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
        nearby = self.solved.upper.value + distance_bound(session.geometry, self.candidate, self.solved.mu)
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

    def reach(self, unfinished: Status) -> Reach:
        chosen, weights = self.directions.pick(self.basis), solve_columns(self.columns, self.basis, self.target)
        weighted = exactly(chosen.coefficients) * np.array(weights, dtype=object)[:, None]
        bound = range_bound(self.view, self.v, self.level, Directions(weighted, chosen.members))
        return Reach(round_up(bound), self.point, self.value, self.status or unfinished)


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
    return len(spanning) == len(v) or matrix_of(np.vstack([spanning, v])).rank() == len(spanning)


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
        chart, known = Chart(session.geometry), pool.left_by_solve(view, minimum, result.cuts)
        ends, unfinished = [_End(session, chart, first, sign * v, level, tol) for sign in (-1, 1)], Status.STALLED
        try:
            rows = np.arange(len(ends[0].costs), len(known.coefficients))  # The axes come first, and are in already.
            for start, end in product(range(0, len(rows), _BATCH), ends):
                session.tick()
                end.add(known.pick(rows[start : start + _BATCH]))
            _work(ends)
        except Stop as stop:
            unfinished = stop.status
        except KeyboardInterrupt:
            unfinished = Status.INTERRUPTED
    return round_up(level), ends[0].reach(unfinished), ends[1].reach(unfinished)
