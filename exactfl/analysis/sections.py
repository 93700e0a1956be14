"""How far a level set of H reaches along v, in the many dimensions in which cutting planes crawl.

Let φ(s) be the least H on the *section* <mu − minimiser, v> = s. It is convex, and the end is where it reaches the
level. The bundle method finds φ(s), and its weights combine the cuts into a multiple of v: the slope of φ, and a proof.
"""

from __future__ import annotations

import math

import numpy as np

from exactfl.analysis.range import Reach
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.range import balanced_range_bound
from exactfl.numerics.rationals import Budget, Rational, exactly, floats, matrix_of, nearest, rational, round_up
from exactfl.runtime import tuning
from exactfl.runtime.deadline import Stop, attempt, deadline, tick
from exactfl.runtime.status import Status
from exactfl.search.scaled import ScaledProblem
from exactfl.solver import scales
from exactfl.solver.api import bound_value
from exactfl.solver.master.bundle import Bundle
from exactfl.solver.master.cuts import Cuts
from exactfl.solver.master.value import first_effort
from exactfl.solver.run import Run

_SAME_DIRECTION = 1e-7
_AIM, _ACCEPTED, _ACCURACY = 1 / 4, 1 / 2, 1 / 16  # Shares of `tol`: of φ above the level, and of its error.


def suits_sections(view: View) -> bool:
    geometry = view.geometry
    fewest = tuning.FEWEST_SECTION_AXES if geometry.smooth else tuning.FEWEST_POLYTOPE_SECTION_AXES
    return (
        geometry.convex
        and geometry.rank >= fewest
        and (geometry.rank <= tuning.MOST_SECTION_AXES or not geometry.has_matrix)
    )


class _Section(Cuts):
    """Cuts on the hyperplane through `origin` that the columns of `basis` span, in the scaled problem's coordinates."""

    def __init__(self, whole: Cuts, basis: np.ndarray, origin: np.ndarray) -> None:
        super().__init__(whole.view, whole.scaled, whole.reduction, basis=basis)
        self.origin = origin

    def shift_of(self, x: np.ndarray) -> np.ndarray:
        return self.origin + super().shift_of(x)


def _normal(run: Run, v: np.ndarray) -> np.ndarray:
    """The shortest normalised direction that stands for v."""
    normal = run.reduction.lift @ v
    return (normal if run.reduction.basis is None else run.reduction.basis @ normal)[None]


def _coefficients(run: Run, v: np.ndarray, near: np.ndarray) -> np.ndarray:
    """Exact coefficients that stand for v. What those in the row `near` leave of it is made up on the basis."""
    geometry = run.geometry
    if not geometry.has_matrix:
        return v
    near, axes = exactly(near), exactly(geometry.axes()[: geometry.rank])
    onto, rest = matrix_of(run.reduction.short_lift), exactly(v) - geometry.slopes_exactly(near, Budget())
    weights = (onto * matrix_of(geometry.slopes_exactly(axes, Budget()).T)).solve(onto * matrix_of(rest.T))
    return near[0] + np.array(weights.entries()).dot(axes)


class _End:
    """The largest <mu, v> over H(mu) ≤ level. Distances s and values of φ are in the scaled problem's units."""

    def __init__(self, run: Run, view: View, v: np.ndarray, level: Rational, least: Rational) -> None:
        self.run, self.view, self.v, self.level, self.least = run, view, v, level, least
        self.point, self.value = np.full(len(v), np.nan), math.nan
        self.status: Status | None = None
        self.target = _coefficients(run, v, run.geometry.coefficients_of(_normal(run, v)))
        self.bound = balanced_range_bound(view, v, level, self.target, np.zeros((0, run.geometry.coefficients)))

    def begin(self, whole: Cuts, known: np.ndarray) -> None:
        """`known` are directions in the scaled problem's coordinates."""
        scaled, basis = whole.scaled, np.eye(whole.dimension) if whole.basis is None else whole.basis
        normal = scaled.from_normalised(_normal(self.run, self.v))[0] @ basis
        self.whole, self.known, self.length = whole, known, float(np.hypot.reduce(normal))
        self.along = normal / self.length
        self.across = np.linalg.qr(self.along[:, None], mode="complete")[0][:, 1:]
        self.normal, self.basis = basis @ self.along, basis @ self.across
        self.floor, self.goal = scaled.level_of(self.least), scaled.level_of(self.level)
        self.aim = self.goal * (1 + _AIM * self.run.options.tol)
        self.s, self.x = math.sqrt(self.aim**2 - self.floor**2), np.zeros(whole.dimension - 1)

    def _minimise(self) -> Bundle:
        """On the present section."""
        view, scaled, tol = self.view, self.whole.scaled, self.run.options.tol
        noise = scaled.level_of(scales.noise(view, scales.spread(view)))
        bundle = Bundle(self.run, _Section(self.whole, self.basis, self.s * self.normal), noise)
        bundle.x = self.x
        bundle.climb(bundle.x, np.vstack([self.known, self.normal, self.basis.T, -self.basis.T]))
        bundle.converge(_ACCURACY * tol)
        while bundle.explore(first_effort(view)):
            bundle.converge(_ACCURACY * tol)
        self.x, self.known = bundle.x, bundle.highest_directions()
        return bundle

    def _prove(self, bundle: Bundle, slope: float) -> Rational | None:
        weights = bundle.weights * (self.length / slope)
        directions = bundle.cuts.coefficients(bundle.support) * weights[:, None]
        # Where many coefficients give one direction, only those near the directions' own sum leave a small rest.
        is_free = self.run.geometry.has_dependent_coefficients and np.isfinite(total := directions.sum(axis=0)).all()
        target = _coefficients(self.run, self.v, total[None]) if is_free else self.target
        return balanced_range_bound(self.view, self.v, self.level, target, directions)

    def locate(self) -> np.ndarray | None:
        """A point that attains the bound, and at which the local search finds H within the tolerance of the level."""
        centre, inside, newton = exactly(self.view.mu).dot(exactly(self.v)), 0.0, math.inf
        for _ in range(tuning.MOST_SECTIONS):
            tick()
            bundle, s = self._minimise(), self.s
            value, slope = bundle.level, float(bundle.weights @ bundle.cuts.directions[bundle.support] @ self.normal)
            is_within = value <= self.goal * (1 + _ACCEPTED * self.run.options.tol) + bundle.noise
            if slope > 0 and value > self.floor:
                if (bound := self._prove(bundle, slope)) is not None:
                    self.bound = bound if self.bound is None else min(self.bound, bound)
                newton = min(newton, s + (self.aim - value) / slope)  # A tangent never falls short of the end.
            if is_within and self.bound is not None:
                share = nearest((self.bound - centre) / (self.whole.scaled.value_of(s) * rational(self.length)))
                if share <= 1 + 2.0**-44:  # By convexity, the way back to the minimiser stays within the level.
                    return self.whole.point_of(share * (s * self.along + self.across @ self.x), rounded=True)
            inside = s if is_within else inside if inside < newton else 0.0  # A later cut may put it outside.
            self.s = min(newton, 8 * s)
            if not is_within and slope > 0:  # Tangents only halve the distance along a parabola, so try that shape.
                rise = value - self.floor
                guess = s - 2 * (rise - math.sqrt(rise * (self.aim - self.floor))) / slope
                self.s = guess if inside < guess < self.s else self.s
            if not self.s > 0:
                break
            self.x = self.x * (self.s / s)
        return None

    def confirm(self, point: np.ndarray) -> None:
        """Branch and bound proves the point to be in the level set, within the tolerance, or gives a cut."""
        run, scaled = self.run, self.whole.scaled
        incumbent, status, _ = bound_value(run, point, scaled.as_hints(self.known))
        view, upper, lower = incumbent.view, incumbent.upper.value, incumbent.lower
        noise = 2 * scales.rounding(view) + 8 * scales.noise(view, scales.spread(view))
        if upper <= self.level * (1 + rational(run.options.tol)) + noise:
            self.point, self.value, self.status = floats(point), round_up(upper), Status.OPTIMAL
        elif status != Status.OPTIMAL:
            self.status = status
        else:
            direction = scaled.from_normalised(run.geometry.normalised_of(lower.directions))
            is_new = np.abs(self.known - direction).max(axis=1).min(initial=1.0) > _SAME_DIRECTION
            self.known, self.status = np.vstack([direction, self.known]), None if is_new else Status.STALLED
        if status in (Status.INTERRUPTED, Status.PROOF_LIMIT):
            raise Stop(status)


def _work(ends: list[_End], cuts: np.ndarray) -> None:
    """Both ends get a tight bound before either gets the costly proof that it is attained."""
    run, view, level = ends[1].run, ends[1].view, ends[1].level
    tick()
    scaled = ScaledProblem(view, scales.choose_unit(view, level), _normal(run, ends[1].v))
    whole = Cuts(view, scaled, run.reduction)
    for end in ends:
        end.begin(whole, scaled.from_normalised(cuts.reshape(-1, run.geometry.width)))
    is_point = level <= scales.zero(view, level)  # Where H is 0 the minimiser is unique, and the first bound is tight.
    while waiting := [end for end in ends if end.status is None]:
        for end, point in [(end, floats(view.mu) if is_point else end.locate()) for end in waiting]:
            if point is None:
                end.status = Status.STALLED
            else:
                end.confirm(point)


def reaches_by_sections(
    run: Run, view: View, cuts: np.ndarray, v: np.ndarray, level: Rational, least: Rational
) -> list[Reach]:
    """Along −v and along v, which is in the span of S. H is at least `least`, and within the level at the view."""
    with deadline():
        ends = [_End(run, view, sign * v, level, least) for sign in (-1, 1)]
    unfinished = attempt(lambda: _work(ends, cuts)) or Status.STALLED
    return [
        Reach(math.inf if end.bound is None else round_up(end.bound), end.point, end.value, end.status or unfinished)
        for end in ends
    ]
