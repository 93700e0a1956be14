"""The one way up from floats: redoing the master's last steps on exact cuts, at a rational point.

It serves `exact=True`, and problems in which H is too small beside the blocks for floats to reach `tol`.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from exactfl.certificate.bounds import LowerBound
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.constraints import violation
from exactfl.certificate.rules.heights import exact_trimmed_means
from exactfl.numerics.rationals import (
    ZERO,
    Budget,
    Rational,
    array_of,
    exactly,
    exponent_of,
    floats,
    matrix_of,
    nearest,
    power_of_two,
    rational,
)
from exactfl.runtime import tuning
from exactfl.runtime.deadline import tick
from exactfl.solver import scales
from exactfl.solver.feasible.region import ExactWalls, coefficients_for
from exactfl.solver.incumbent import Incumbent, distance_bound
from exactfl.solver.master.bundle import Bundle, distinct
from exactfl.solver.master.cuts import Cuts, cuts_at
from exactfl.solver.master.exact import ExactOptimum, exact_master
from exactfl.solver.run import Run


def refine(incumbent: Incumbent, cuts: Cuts, view: View, support: np.ndarray) -> tuple[View, Rational]:
    """A minimiser of the cuts near the view's point, and the model value there. It offers the lower bound."""
    # Only the exact master finds a point at which H is exactly 0, or where nearly parallel walls meet.
    if view.geometry.smooth and (incumbent.lower.value or not cuts.walls):
        view, level = _by_newton(incumbent, cuts, view, support)
        reached = max(level, cuts.level_at(view)) if cuts.walls else level
        if incumbent.is_close(view, reached) or (incumbent.lower.value and not cuts.walls):
            return view, level
    return _by_exact_master(incumbent, cuts, view, support)


def sharpen(cuts: Cuts, view: View, directions: np.ndarray, floor: Rational = ZERO) -> bool:
    """Solve the oracle exactly for the highest blocks along each direction. True if a cut is above the floor."""
    oracle = cuts.oracle_at(view)
    choices = {frozenset(np.argsort(cuts.scaled.heights(v))[view.trim :].tolist()): v for v in directions}
    answers = map(oracle.solve, choices.values())
    higher = [answer.direction for answer in answers if answer.value > floor]
    cuts.add_exact(higher)
    return bool(higher)


def balanced(run: Run, witness: LowerBound) -> LowerBound:
    """Dependent vertices' coefficients do not cancel when their directions do, so the last direction is stated."""
    geometry = run.geometry
    if (
        not geometry.has_dependent_coefficients
        or len(witness.multipliers)
        or tuning.BALANCE_SECONDS * geometry.d**3 > run.deadline.remaining + 0.1
    ):
        return witness
    directions = exactly(witness.directions)
    rest = geometry.slopes_exactly(directions.sum(axis=0)[None], Budget())[0]
    return replace(witness, directions=np.vstack([directions, coefficients_for(geometry, -rest)]))


def exact_steps(run: Run, view: View, reach: Rational) -> tuple[np.ndarray, ExactWalls | None]:
    """The steps in which an exact master counts x from a feasible view, in rows, and its walls."""
    if run.region is None:
        return run.reduction.short_lift, None
    return np.diag(run.region.scales), run.region.exact_walls(view.mu, reach / 64)


def multipliers_of(run: Run, optimum: ExactOptimum) -> np.ndarray:
    return run.region.multipliers(optimum.pushes) if run.region else np.zeros(0)


def rounded_if_harmless(run: Run, mu: np.ndarray, level: Rational) -> tuple[View, Rational]:
    """The view from a rational point or from its rounding, and at least the distance between the two."""
    view = run.view(floats(mu))
    if run.exact or not np.isfinite(view.mu).all() or violation(run.instance.constraints, view.mu):
        return run.view(mu), ZERO
    distance = distance_bound(run.geometry, mu, view.mu, exact=not level)
    return (view, distance) if distance <= run.share(tuning.ROUNDING_SHARE, level) else (run.view(mu), ZERO)


def _by_exact_master(incumbent: Incumbent, cuts: Cuts, view: View, support: np.ndarray) -> tuple[View, Rational]:
    run = incumbent.run
    mu, level, witness = _exact_optimum(run, cuts, view, support)
    if level:
        incumbent.offer_lower(view, witness)
    view, distance = rounded_if_harmless(run, mu, level)
    return view, level + distance


def _in_set(view: View, directions: np.ndarray) -> np.ndarray:
    return np.array([direction / (view.geometry.gauge_exactly(direction) or 1) for direction in exactly(directions)])


def _unrounded(cuts: Cuts, view: View, numbers: list[int]) -> list[int]:
    """The cuts, each replaced by its exact vertex where that is worth finding.

    With more dimensions than blocks, many tied cuts share one choice of blocks, and the oracle would return only one.
    """
    if cuts.dimension <= view.K:
        return numbers
    oracle, found = cuts.oracle_at(view), []
    for number in numbers:
        tick()
        vertex = None if number in cuts.exact else oracle.unrounded(cuts.directions[number])
        found += [number] if vertex is None else cuts.add_exact(list(_in_set(view, vertex[None])))
    return list(dict.fromkeys(found))


def _shortened(run: Run, mu: np.ndarray, level: Rational) -> np.ndarray:
    """A feasible point beside mu, from a grid that is far finer than any tolerance."""
    exponents = exponent_of(level) - np.frexp(np.clip(run.geometry.column_norms, 1e-300, 1e300))[1] - 256
    grid = np.array([power_of_two(exponent) for exponent in exponents.tolist()])
    short = np.array([entry.floor() for entry in mu / grid]) * grid
    return exactly(run.region.feasible(short, np.zeros(len(run.region.rows), bool))) if run.region else short


def _exact_optimum(run: Run, cuts: Cuts, view: View, support: np.ndarray) -> tuple[np.ndarray, Rational, LowerBound]:
    """The minimiser of the pool near the view's point, its value, and directions that prove it."""
    geometry, unit, x = run.geometry, power_of_two(cuts.scaled.unit), cuts.locate(view.mu)
    reach = power_of_two(exponent_of(rational(1e-8 * cuts.level(x) + 2.0**-46) * unit + scales.rounding(view)))
    steps, walls = exact_steps(run, view, reach)
    axes, lift = _in_set(view, geometry.axes()), matrix_of(steps)
    onto = (lift * geometry.exact_map).transpose()
    room = max(cuts.dimension + 1 - (len(walls.likely) if walls else 0), 1)  # For cuts, in the likely basis.
    active = _unrounded(cuts, view, support.tolist())
    rounded, tried = [number for number in active if number not in cuts.exact], set(support.tolist())
    sharpen(cuts, view, cuts.directions[rounded])
    while True:
        numbers = [*cuts.exact, *rounded]
        directions = np.vstack([_in_set(view, cuts.coefficients(np.array(numbers))), axes] if numbers else [axes])
        heights = np.array(exact_trimmed_means(view, directions), dtype=object)
        highest = np.argsort(-heights[: len(cuts.exact)]).tolist()
        likely = [numbers.index(n) for n in active] if cuts.exact.keys() >= set(active) else highest[:room]
        optimum = exact_master(array_of(matrix_of(directions) * onto), heights, reach, likely, walls)
        mu = exactly(view.mu) + array_of(matrix_of(optimum.x) * lift)[0]
        values = cuts.values(cuts.locate(mu))
        near = [n for n in np.argsort(-values)[: 2 * cuts.dimension + 2].tolist() if n not in {*cuts.exact, *tried}]
        generous = values * (1 + 1e-11) if optimum.value else values - 2.0**-46
        missed = [number for number in near if rational(generous[number]) * unit > optimum.value]
        active = [numbers[i] for i in optimum.weights if i < len(numbers)]
        tried.update(missed)
        rounded += [number for number in _unrounded(cuts, view, missed) if number not in cuts.exact]
        starts = [number for number in active if number not in cuts.exact] + missed
        floor = optimum.value + (run.share(tuning.BUNDLE_SHARE, optimum.value) if geometry.smooth else ZERO)
        # A curved set's cut has several times the digits of its point, and would pass them on to the next point.
        if geometry.smooth and optimum.value:
            mu = _shortened(run, mu, optimum.value)
        higher = sharpen(cuts, run.view(mu), cuts.directions[starts], floor)
        if not higher and not missed:
            used = np.array([directions[i] * weight for i, weight in optimum.weights.items()])
            hoped = optimum.value * (1 - power_of_two(-50))
            return mu, optimum.value, LowerBound(hoped, used, multipliers=multipliers_of(run, optimum))


class _ExactBundle(Bundle):
    """Its cuts' values are exact before they are rounded, so they keep their digits however small H is."""

    def climb_at(self, x: np.ndarray) -> np.ndarray:
        return np.array(self.climb_exactly(x, distinct(self.support, self.cuts.highest(x, 3))))

    def converge_by_master(self, tolerance: float) -> None:
        """Plain cutting planes with an exact master. They are slow, but cross a valley too flat for proximal steps."""
        cuts, reach = self.cuts, rational(max(self.level * 2.0**-20, 2.0**-1074))
        numbers, warm = distinct(self.support, cuts.highest(self.x, 2 * cuts.dimension + 4)), 0
        for _ in range(tuning.MOST_MASTER_STEPS):
            slopes, values = exactly(cuts.slopes[numbers]), exactly(cuts.values(self.x)[numbers])
            walls = ExactWalls(exactly(self.normals), exactly(self.gaps(self.x)), np.flatnonzero(self.pushes).tolist())
            optimum = exact_master(slopes, values, reach, list(range(warm)), walls)
            used = np.array(numbers)[list(optimum.weights)]
            if optimum.value:
                self.support, self.weights = used, floats(np.array(list(optimum.weights.values())))
                self.pushes = floats(optimum.pushes)
            if self.level - nearest(optimum.value) <= tolerance * self.level + self.noise / 2:
                return
            fresh = []
            for trial in self.x + np.outer([1.0, 1 / 4, 1 / 32], floats(optimum.x)):  # The nearer points steady it.
                fresh.append(self.climb_at(trial))
                self.x = trial if cuts.level(trial) < self.level else self.x
            numbers, warm = distinct(used, *fresh, np.array(numbers))[: 40 * (cuts.dimension + 2)], len(used)
            self.run.rounds += 1


def _climbed(cuts: Cuts, view: View, numbers: list[int]) -> list[np.ndarray]:
    oracle = cuts.oracle_at(view)
    return [oracle.climb(cuts.directions[number], cuts.exact.get(number)).direction for number in numbers]


def _by_newton(incumbent: Incumbent, cuts: Cuts, view: View, support: np.ndarray) -> tuple[View, Rational]:
    """An ellipsoid's minimiser is irrational. The bundle method nears it, from ever better rational centres."""
    run, x = incumbent.run, cuts.locate(view.mu)
    numbers = distinct(support, cuts.highest(x, min(cuts.dimension, view.K) + 2))
    known, climbed = [*_climbed(cuts, view, numbers), *cuts.exact.values()], set(numbers)
    for _ in range(tuning.MOST_CENTRES):
        centred = cuts_at(run, view, cuts.scaled.unit, run.geometry.normalised_of(np.array(known)))
        centred.add_exact(
            [*known, *_in_set(view, run.geometry.coefficients_of(centred.scaled.to_normalised(centred.axes)))]
        )
        first = centred.level(np.zeros(centred.dimension))
        bundle = _ExactBundle(run, centred, first * 2.0**-48)
        for converge in (bundle.converge, bundle.converge_by_master):
            converge(0.1 * run.tol)
            view = run.view(centred.point_of(bundle.x, rounded=False))
            if len(bundle.support) and bundle.level > bundle.noise:
                incumbent.offer_lower(view, bundle.witness())
            active = distinct(bundle.support, centred.highest(bundle.x, 2 * centred.dimension + 4))
            known = [centred.exact[number] for number in active]
            # The cuts' slopes are floats, so away from the centre they can understate the level.
            level = max(
                centred.scaled.value_of(bundle.level + bundle.noise), *exact_trimmed_means(view, np.array(known))
            )
            if done := incumbent.is_close(view, level):
                break
        # Along a valley the point may have moved far enough for other cuts of the pool to matter.
        values = cuts.values(x := cuts.locate(view.mu))
        above = cuts.scaled.level_of(level + run.share(tuning.BUNDLE_SHARE, level) + scales.noise(view, level))
        if missed := [
            n for n in cuts.highest(x, cuts.dimension + 2).tolist() if values[n] > above and n not in climbed
        ]:
            climbed.update(missed)
            known += _climbed(cuts, view, missed)
        elif done or not bundle.level < first / 16:
            break
    cuts.add_exact(known)
    view, distance = rounded_if_harmless(run, view.mu, level)
    return view, level + distance
