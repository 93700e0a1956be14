"""How far a level set of H reaches along v, by cutting planes.

The linear program is solved in rationals, through its dual: min Σ λ_i·(level·γ_i − height_i) with Σ λ_i·u_i = v and
λ ≥ 0. Every basis that the simplex method visits is then a proof, so the work can stop at any time.
"""

from __future__ import annotations

import math
from functools import partial
from itertools import product

import numpy as np

from exactfl.analysis import pool
from exactfl.analysis.range import Range, Reach
from exactfl.analysis.sections import reaches_by_sections, suits_sections
from exactfl.certificate.audit import at_floats
from exactfl.certificate.bounds import LowerBound, Point
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.cuts import heights_and_gauges
from exactfl.certificate.rules.heights import direction_batches
from exactfl.certificate.rules.range import box_bounds, constrained_range_bound, range_bound
from exactfl.data.arrays import read_only
from exactfl.numerics.rationals import (
    ONE,
    ZERO,
    Budget,
    Rational,
    array_of,
    exactly,
    floats,
    matrix_of,
    modular_rank,
    rational,
    round_up,
)
from exactfl.runtime import tuning
from exactfl.runtime.deadline import Stop, attempt, deadline, present, tick
from exactfl.runtime.interrupts import keeping_interrupts
from exactfl.runtime.status import Status, gravest
from exactfl.search.oracles.exact_simplex import independent_columns, minimise, solve_columns
from exactfl.solver import scales
from exactfl.solver.api import bound_value
from exactfl.solver.incumbent import distance_bound
from exactfl.solver.options import Options
from exactfl.solver.run import Run
from exactfl.storage.certificate import Certificate

_MOST_NATIVE_ENTRIES = 1 << 20


def _step_seconds(view: View) -> float:
    """A rough cost of the steps that cannot be cut short: a pivot, and the proof of a bound."""
    rank = view.geometry.rank
    return tuning.PIVOT_SECONDS * rank**4 + tuning.PRODUCT_SECONDS * rank * view.block_means.size


class _End:
    """The largest <mu, v> over H(mu) ≤ level, and within any constraints. `bound` is the least proved so far.

    The constraints' walls are the first columns of the program. Their directions are 0.
    """

    def __init__(self, run: Run, solved: Point, view: View, v: np.ndarray, level: Rational) -> None:
        self.run, self.reduction, self.solved, self.view = run, run.reduction, solved, view
        self.v, self.level, self.tol = v, level, run.options.tol
        self.is_brief = _step_seconds(view) <= tuning.BRIEF_SECONDS and view.block_means.size <= tuning.BRIEF_ENTRIES
        self.basis: list[int] = []
        self.walls = len(run.region.rows) if run.region else 0
        self.starts = np.zeros((0, run.geometry.width))
        self.candidate: np.ndarray | None = None  # The optimum, once the local search cannot cut it off.
        self.status: Status | None = None
        self.bound, self.point, self.value = math.inf, np.full(len(v), np.nan), math.nan

    def _tick(self) -> None:
        """Stop if the next step is long, and may not end in time."""
        if not self.is_brief:
            tick()
            if present().remaining < _step_seconds(self.view):
                raise Stop(Status.TIME_LIMIT)

    def begin(self) -> None:
        """Set up the program with the axes as its cuts, and a basis among them."""
        geometry, region, (rank, d) = self.run.geometry, self.run.region, self.reduction.lift.shape
        self._tick()
        if geometry.has_bounds:  # In these coordinates a direction is its coefficients, which are short numbers.
            self.lift = matrix_of(geometry.normals_exactly(geometry.description.basis))
        elif region and rank < d:
            rows = np.vstack([exactly(geometry.description.matrix[geometry.description.basis]), region.exact_normals])
            self.lift = matrix_of(rows[_independent(rows.T)])
        else:
            self.lift = matrix_of(np.eye(d) if rank == d else self.reduction.lift)
        self.target = array_of(matrix_of(self.v) * self.lift.transpose())[0]
        self.directions = geometry.axes()
        self.columns, self.costs = self._columns_of(self.directions)
        self.x, self.optimum = np.full(self.lift.nrows(), ZERO), None
        if region:
            self.directions = np.vstack([np.zeros((self.walls, geometry.coefficients)), self.directions])
            self.columns = np.hstack([array_of(self.lift * matrix_of(region.exact_normals.T)), self.columns])
            self.costs = np.append(region.slacks(self.view.mu), self.costs)
        if len(self.x) == rank and _is_visible(self.view, self.v):
            weights = solve_columns(self.columns, list(range(self.walls, self.walls + rank)), self.target)
            self.basis = [self.walls + number + rank * (weight < 0) for number, weight in enumerate(weights)]
        elif matrix_of(np.vstack([array_of(self.lift), exactly(self.v)])).rank() == len(self.x):
            self.basis = _feasible_basis(self.columns, self.target)
        self.status = None if self.basis else Status.OPTIMAL  # Nothing stops mu from going on along v.

    def _columns_of(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        geometry, columns, costs = self.view.geometry, [np.zeros((self.lift.nrows(), 0), object)], [np.zeros(0, object)]
        for part in direction_batches(self.view, len(directions)):
            self._tick()
            some = directions[part]
            heights, gauges = heights_and_gauges(self.view, some)
            costs.append(gauges * self.level - heights)
            if geometry.has_bounds:
                columns.append(exactly(some).T)
            else:
                columns.append(array_of(self.lift * matrix_of(geometry.slopes_exactly(exactly(some), Budget()).T)))
        return np.hstack(columns), np.concatenate(costs)

    def add(self, directions: np.ndarray) -> bool:
        """Add cuts. True if one of them cuts off the present point."""
        if not len(directions) or not self.basis:
            return False
        columns, costs = self._columns_of(directions)
        directions, all_columns = pool.joined(self.directions, directions), np.hstack([self.columns, columns])
        # In one statement, so that Ctrl-C cannot leave them out of step.
        self.directions, self.columns, self.costs = directions, all_columns, np.append(self.costs, costs)
        return bool((self.x.dot(columns) > costs).any())

    def _forget_slack_cuts(self) -> None:
        room = 8 * len(self.basis) + 24
        if len(self.costs) > self.walls + 2 * room:
            slacks = floats(self.costs - self.x.dot(self.columns))
            kept = list(dict.fromkeys([*range(self.walls), *self.basis, *np.argsort(slacks)[:room].tolist()]))
            smaller = self.directions[kept], self.columns[:, kept], self.costs[kept], list(map(kept.index, self.basis))
            self.directions, self.columns, self.costs, self.basis = smaller

    def _solve(self) -> View:
        """The view from the program's optimum."""
        self._tick()
        _, self.x = minimise(self.columns, self.target, self.costs, self.basis)
        optimum = self.x.dot(self.target)
        if optimum != self.optimum:  # Only after progress, so that it cannot cycle.
            self._forget_slack_cuts()
        self.optimum = optimum
        mu = floats(exactly(self.view.mu) + array_of(matrix_of(self.x) * self.lift)[0])
        if not np.isfinite(mu).all():
            raise Stop(Status.STALLED)
        return self.run.view(mu)

    def cut_locally(self) -> None:
        """One round of cutting planes, or else note that the local search finds no cut."""
        run, view = self.run, self._solve()
        run.rounds += 1
        if not self.is_brief:  # There will be no time for it at the end.
            self.secure()
        noise = scales.rounding(view) + _noise(view)
        threshold = round_up(self.level * (1 + rational(self.tol) / 2) + noise)
        starts = np.vstack(
            [self.starts, pool.as_starts(run.geometry, self.directions[[j for j in self.basis if j >= self.walls]])]
        )
        for widely in (False, True):
            found = pool.search_at(run, view, self.level, starts, widely=widely)
            high = np.flatnonzero(found.values > threshold)[: len(self.basis) + 2]
            self.starts = pool.as_starts(run.geometry, found.directions)
            if self.add(found.directions[high]):
                return
        self.candidate = view.mu

    def confirm(self) -> None:
        """Branch and bound proves the point to be in the level set, within the tolerance, or gives a cut."""
        run = self.run
        assert self.candidate is not None
        allowed = self.level * (1 + rational(self.tol))
        distance = distance_bound(run.geometry, self.candidate, self.solved.mu, exact=self.is_brief)
        nearby = self.solved.upper.value + distance
        if nearby <= allowed:
            self.point, self.value, self.status = self.candidate, round_up(nearby), Status.OPTIMAL
            return
        incumbent, status, _ = bound_value(run, self.candidate, self.starts)
        point = incumbent.point
        if point.upper.value <= allowed + 2 * scales.rounding(incumbent.view) + 8 * _noise(incumbent.view):
            self.point, self.value, self.status = point.mu, round_up(point.upper.value), Status.OPTIMAL
        elif self.add(pool.directions_of(run.geometry, point.lower)):
            self.candidate = None
        else:
            self.status = Status.STALLED if status == Status.OPTIMAL else status
        if status in (Status.INTERRUPTED, Status.PROOF_LIMIT):
            self.status = status
            raise Stop(status)

    def secure(self) -> None:
        """Prove the bound that the present basis gives."""
        weights = np.array(solve_columns(self.columns, self.basis, self.target), dtype=object)
        basis, pushes = np.array(self.basis), np.full(self.walls, ZERO)
        pushes[basis[basis < self.walls]] = weights[basis < self.walls]
        cuts = self.directions[basis], np.where(basis < self.walls, ZERO, weights)
        if (region := self.run.region) and len(multipliers := region.multipliers(pushes)):
            bound = constrained_range_bound(self.view, self.v, self.level, cuts, region.constraints, multipliers)
        else:
            bound = range_bound(self.view, self.v, self.level, *cuts)
        self.bound = min(self.bound, round_up(bound))

    def reach(self, unfinished: Status) -> Reach:
        if self.is_brief and self.basis:
            self.secure()
        return Reach(self.bound, self.point, self.value, self.status or unfinished)


def _independent(columns: np.ndarray) -> list[int]:
    return independent_columns(array_of(matrix_of(columns).numer_denom()[0]))


def _feasible_basis(columns: np.ndarray, target: np.ndarray) -> list[int]:
    """A basis whose weights for the target are at least 0, by the simplex method's first phase. Empty if none is."""
    basis, count = _independent(columns), columns.shape[1]
    widened = np.hstack([columns, -columns[:, basis]])
    start = [count + i if weight < 0 else basis[i] for i, weight in enumerate(solve_columns(columns, basis, target))]
    used = list(minimise(widened, target, np.array([ZERO] * count + [ONE] * len(basis)), start)[0])
    if max(used) >= count:
        return []
    return [[*used, *basis][j] for j in _independent(columns[:, [*used, *basis]])]


def _noise(view: View) -> Rational:
    """What floats cannot tell in a trimmed mean. A large finite set's normalised rows are too many to hold."""
    if not view.geometry.convex and view.K * view.geometry.width > _MOST_NATIVE_ENTRIES:
        return ZERO
    return scales.noise(view, scales.spread(view))


def _start(ends: list[_End], minimum: LowerBound, cuts: np.ndarray) -> None:
    """Give both ends a first bound, and then the cuts that the solve found."""
    view, reduction = ends[1].view, ends[1].reduction
    if not ends[1].is_brief and _is_visible(view, ends[1].v):
        onto = None if len(reduction.lift) == len(view.mu) else reduction.lift.T
        if found := box_bounds(view, ends[1].v, ends[1].level, onto):
            ends[0].bound, ends[1].bound = map(round_up, found)
    for end in ends:
        end.begin()
    for known in pool.beyond_axes(view, minimum, cuts):
        for start, end in product(range(0, len(known), tuning.RANGE_BATCH), ends):
            tick()
            end.add(known[start : start + tuning.RANGE_BATCH])


def _work(ends: list[_End], minimum: LowerBound, cuts: np.ndarray) -> None:
    """The ends take turns, and the costly branch and bound comes last, so a time limit leaves both with good bounds."""
    _start(ends, minimum, cuts)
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
    if view.geometry.rank == len(v):
        return True
    joined = np.vstack([spanning, v])
    return modular_rank(joined) <= len(spanning) and matrix_of(joined).rank() == len(spanning)


def _reaches(run: Run, solved: Certificate, cuts: np.ndarray, v: np.ndarray, level: Rational) -> list[Reach]:
    """Along −v and along v."""
    first, view = solved.points[0], run.view(solved.points[0].mu)
    assert solved.minimum is not None
    if not v.any():
        mu, _, upper = at_floats(run.geometry, first)
        return 2 * [Reach(0.0, mu, math.inf if upper is None else round_up(upper), Status.OPTIMAL)]
    if not run.region and not _is_visible(view, v):
        return 2 * [Reach(math.inf, np.full(len(v), np.nan), math.nan, Status.OPTIMAL)]
    if suits_sections(view) and not run.region:
        return reaches_by_sections(run, view, cuts, v, level, solved.minimum.value)
    ends = [_End(run, first, view, sign * v, level) for sign in (-1, 1)]
    unfinished = attempt(partial(_work, ends, solved.minimum, cuts)) or Status.STALLED
    with deadline():
        return [end.reach(unfinished) for end in ends]


@keeping_interrupts()
@np.errstate(all="ignore")
def minimizer_range(solved: Certificate, cuts: np.ndarray, v: np.ndarray, excess: float, options: Options) -> Range:
    assert solved.minimum is not None
    upper = solved.points[0].upper.value
    level = upper + rational(excess)
    with Run(solved, options) as run:
        run.tol = options.tol / 4  # That of the trees, which may be below what a caller can ask for.
        low, high = _reaches(run, solved, cuts, v, level)
    loose = upper - solved.minimum.value > rational(options.tol) * level
    loose = loose and upper > scales.zero(run.view(solved.points[0].mu), upper)
    return Range(
        lower=0.0 - low.bound,
        upper=high.bound,
        level=round_up(level),
        status=gravest([low.status, high.status, Status.LOOSE_MINIMUM if loose else Status.OPTIMAL]),
        ends=read_only(np.array([low.point, high.point])),
        ends_upper=read_only(np.array([low.value, high.value])),
    )
