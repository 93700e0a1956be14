"""The solver for a finite set, where the whole problem is one linear program."""

from __future__ import annotations

import math

import numpy as np

from exactfl.backends import Backend
from exactfl.backends.program import MasterProgram
from exactfl.certificate.bounds import LowerBound, UpperBound
from exactfl.certificate.geometry.base import exact_batches
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.members import by_members, contenders, exact_member_values, member_values
from exactfl.numerics.rationals import (
    ZERO,
    Rational,
    array_of,
    exactly,
    exponent_of,
    floats,
    matrix_of,
    power_of_two,
    rational,
)
from exactfl.runtime import tuning
from exactfl.runtime.deadline import Stop, deadline, present, tick
from exactfl.solver import scales
from exactfl.solver.feasible.walls import Walls
from exactfl.solver.incumbent import Incumbent
from exactfl.solver.master.exact import exact_master
from exactfl.solver.master.refinement import exact_steps, multipliers_of, rounded_if_harmless
from exactfl.solver.run import Run

_MEMBERS = UpperBound(ZERO, "members")


def _values(view: View) -> np.ndarray:
    """Each member's trimmed mean, found exactly where cancellation has left its enclosure wide."""
    lowest, highest = member_values(view)
    values = lowest / 2 + highest / 2
    wide = np.flatnonzero(~(highest - lowest <= 1e-12 * np.maximum(lowest, -highest).max(initial=0.0)))
    if 0 < len(wide) * view.K < 1e6:
        values[wide] = floats(np.array(exact_member_values(view, wide), dtype=object))
    return np.nan_to_num(values, posinf=1e308, neginf=-1e308)


def _offer_first(incumbent: Incumbent, view: View) -> None:
    """A pass over many members may be cut short, so a coarse bound comes before it."""
    members = view.geometry.description.matrix
    with deadline():
        if view.K * (members.size + len(members)) <= tuning.BRIEF_PASS:
            incumbent.offer_upper(view, _MEMBERS, exact=False)
            return
        incumbent.offer_upper(view, _MEMBERS, exact=False, coarse=True)
    tick()


def _offer_members(incumbent: Incumbent, view: View) -> tuple[Rational, int]:
    """Offer H at the point. Returns the member that attains it, after its trimmed mean rounded towards 0.

    That is exact, unless rationals would take long and floats are well within the tolerance.
    """
    members, bracket = contenders(view), by_members(view)
    if view.K * (len(view.mu) + len(members)) > tuning.BRIEF_RATIONALS and bracket.high is not None:
        incumbent.offer_upper(view, _MEMBERS, exact=False)
        if bracket.high - bracket.low <= incumbent.run.share(1 / 8, bracket.low):
            return _surest(*member_values(view))
        tick()
    values = exact_member_values(view, members)
    incumbent.offer_upper(view, _MEMBERS)
    return max(zip(values, members.tolist(), strict=True), key=lambda pair: abs(pair[0]))


def _surest(lowest: np.ndarray, highest: np.ndarray) -> tuple[Rational, int]:
    """The end nearer to 0 of the bounds that lie furthest from it, and their member."""
    member = int(np.maximum(lowest, -highest).argmax())
    return rational(float(np.clip(0.0, lowest[member], highest[member]))), member


def bound_value(incumbent: Incumbent, view: View) -> None:
    def offer_lower(value: Rational, member: int) -> None:
        sign = np.array([[1.0 if value > 0 else -1.0]])
        incumbent.offer_lower(view, LowerBound(abs(value) - run.share(1 / 8, abs(value)), sign, np.array([member])))

    run = incumbent.run
    _offer_first(incumbent, view)
    try:
        offer_lower(*_offer_members(incumbent, view))
    except Stop:
        offer_lower(*_surest(*map(np.concatenate, zip(*view.member_parts, strict=True))))
        raise


def _decoded(cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The members and signs of some cuts. Cut i is member i, and ~i its negative."""
    return np.maximum(cuts, ~cuts), np.where(cuts < 0, -1.0, 1.0)


def _highest_cuts(values: np.ndarray, count: int) -> np.ndarray:
    members = np.argsort(-np.abs(values))[:count]
    return np.where(values[members] > 0, members, ~members)


def _steps(run: Run) -> np.ndarray:
    return np.vstack([run.reduction.lift, run.region.hidden]) if run.region else run.reduction.lift


def _solve_in_floats(
    run: Run, backend: Backend, view: View, slopes: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, list[int], list[int]]:
    """The step to a minimiser, and the nearly active and the priced cuts."""
    unit, width = np.abs(values).max() or 1.0, slopes.shape[1]
    x, values = np.zeros(width), values / unit
    cuts = priced = active = np.zeros(0, np.int64)
    normals, slacks = np.zeros((0, width)), np.zeros(0)
    if run.region:
        walls = Walls(run.region, view.mu, _steps(run), 0)
        near = walls.slacks < 4 * width * unit
        normals, slacks = walls.normals[near], walls.slacks[near] / unit
    for _ in range(tuning.MOST_MEMBER_ROUNDS):
        tick()
        run.rounds += 1
        now = values + slopes @ x
        fresh = np.setdiff1d(_highest_cuts(now, 2 * width + 10), cuts)
        members, signs = _decoded(cuts)
        if not len(fresh) or np.abs(now).max() <= (signs * now[members]).max(initial=-np.inf) + 1e-12:
            break
        cuts = np.concatenate([cuts, fresh, np.setdiff1d(~fresh, cuts)])
        members, signs = _decoded(cuts)
        rows, heights = (
            np.vstack([normals, slopes[members] * signs[:, None]]),
            np.append(-slacks, values[members] * signs),
        )
        answer = backend.master(
            MasterProgram(rows, heights, 2.0, len(slacks), active), max(present().remaining, 0.0) / 2
        )
        if answer is None:
            break
        x, prices, active = answer[0], answer[1][len(slacks) :], np.flatnonzero(answer[1])
        priced = cuts[np.argsort(-prices)[: min(int((prices > 1e-7).sum()), width + 1)]]
    return x * unit, _highest_cuts(values + slopes @ x, 2 * width + 2).tolist(), priced.tolist()


def _solve_exactly(
    incumbent: Incumbent, view: View, cuts: list[int], priced: list[int], size: Rational
) -> tuple[np.ndarray, Rational]:
    """Minimise some cuts near the view's point, where H is about `size`. Offers the minimum, and says where it is."""
    (members, signs), matrix = _decoded(np.array(cuts)), view.geometry.description.matrix
    signs = exactly(signs)
    heights = np.array(exact_member_values(view, members), dtype=object) * signs
    reach = power_of_two(exponent_of(rational(1e-9) * size + scales.rounding(view)))
    steps, walls = exact_steps(incumbent.run, view, reach)
    exact_lift, slopes = matrix_of(steps.T), []
    for part in exact_batches(len(members), len(view.mu)):
        tick()
        slopes.append(array_of(matrix_of(matrix[members[part]]) * exact_lift) * signs[part, None])
    optimum = exact_master(np.vstack(slopes), heights, reach, list(map(cuts.index, priced)), walls)
    if optimum.value:
        used = list(optimum.weights)
        multiples = np.array(list(optimum.weights.values()), dtype=object) * signs[used]
        multipliers = multipliers_of(incumbent.run, optimum)
        incumbent.offer_lower(view, LowerBound(optimum.value, multiples[:, None], members[used], multipliers))
    return exactly(view.mu) + array_of(exact_lift * matrix_of(optimum.x[:, None]))[:, 0], optimum.value


def minimise(incumbent: Incumbent, backend: Backend) -> None:
    run = incumbent.run
    view = run.feasible_view(scales.coordinate_median(run.instance.block_means))
    _offer_first(incumbent, view)
    if value := by_members(view).low:  # H is not 0, so the first point needs no rationals.
        incumbent.offer_upper(view, _MEMBERS, exact=False)
    else:
        value, _ = _offer_members(incumbent, view)
    steps, description = _steps(run), run.geometry.description
    slopes = description.matrix @ steps.T
    cuts = dict.fromkeys(cut for member in description.basis.tolist() for cut in (member, ~member))
    while not incumbent.is_optimal:
        step, near, priced = _solve_in_floats(run, backend, view, slopes, _values(view))
        known, base = len(cuts), run.feasible_view(np.nan_to_num(floats(view.mu) + step @ steps))
        cuts |= dict.fromkeys([*priced, *near])
        if math.isfinite(present().seconds):  # Exact arithmetic may not finish, so secure this point first.
            _offer_members(incumbent, base)
        mu, minimum = _solve_exactly(incumbent, base, list(cuts), priced, abs(value))
        tick()
        view, distance = rounded_if_harmless(run, mu, minimum)
        value, worst = _offer_members(incumbent, view)
        cuts |= dict.fromkeys([worst, ~worst])
        if len(cuts) == known and abs(value) <= minimum + distance:
            return
