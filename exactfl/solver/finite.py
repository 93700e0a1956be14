"""The solve for a finite set, where the whole problem is one linear program."""

from __future__ import annotations

import math

import numpy as np

from exactfl.backends import Backend
from exactfl.certificate import bounds
from exactfl.certificate.claim import LowerBound, UpperBound
from exactfl.certificate.geometry import View
from exactfl.certificate.rationals import Rational, array_of, exactly, floats, matrix_of, power_of_two, rational
from exactfl.search.chart import Chart
from exactfl.solver import scales
from exactfl.solver.exact_master import exact_master
from exactfl.solver.minimum import coordinate_median
from exactfl.solver.session import Session

_MOST_ROUNDS = 200


def _values(view: View, lowest: np.ndarray, highest: np.ndarray) -> np.ndarray:
    """Each member's trimmed mean, found exactly where cancellation has left its enclosure wide."""
    values = lowest / 2 + highest / 2
    wide = np.flatnonzero(~(highest - lowest <= 1e-12 * np.maximum(lowest, -highest).max(initial=0.0)))
    if 0 < len(wide) * view.K < 1e6:
        values[wide] = floats(np.array(bounds.exact_member_values(view, wide), dtype=object))
    return np.nan_to_num(values, posinf=1e308, neginf=-1e308)


def offer_members(session: Session, view: View, enclosures: tuple[np.ndarray, np.ndarray]) -> tuple[Rational, int]:
    value, member = bounds.finite_objective(view, enclosures)
    session.offer_upper(view, UpperBound(session.stated(value, up=True), "members"))
    return value, member


def bound_value(session: Session, view: View) -> None:
    session.best = None
    value, member = offer_members(session, view, bounds.member_values(view))
    members = np.array([member])
    sign = np.array([[1.0 if bounds.exact_member_values(view, members)[0] > 0 else -1.0]])
    session.offer_lower(LowerBound(session.stated(value, up=False), sign, members))


def _solve_in_floats(
    session: Session, backend: Backend, slopes: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, list[int], list[int]]:
    """The step to a minimiser, and the nearly active and the priced cuts. Cut i is member i, and ~i its negative."""
    unit, width = np.abs(values).max() or 1.0, slopes.shape[1]
    x, cuts, priced, values = np.zeros(width), np.zeros(0, np.int64), np.zeros(0, np.int64), values / unit
    backend.reset()
    for _ in range(_MOST_ROUNDS):
        session.tick()
        session.rounds += 1
        now = values + slopes @ x
        worst = np.argsort(-np.abs(now))[: 2 * width + 10]
        fresh = np.setdiff1d(np.where(now[worst] > 0, worst, ~worst), cuts)
        members = np.maximum(cuts, ~cuts)
        if not len(fresh) or (len(cuts) and np.abs(now).max() <= (np.sign(cuts + 0.5) * now[members]).max() + 1e-12):
            break
        cuts = np.concatenate([cuts, fresh, np.setdiff1d(~fresh, cuts)])
        members, signs = np.maximum(cuts, ~cuts), np.sign(cuts + 0.5)
        answer = backend.master(slopes[members] * signs[:, None], values[members] * signs, 2.0, session.remaining / 2)
        if answer is None:
            break
        x, priced = answer[0], cuts[np.argsort(-answer[1])[: min(int((answer[1] > 1e-7).sum()), width + 1)]]
    now = values + slopes @ x
    worst = np.argsort(-np.abs(now))[: 2 * width + 2]
    return x * unit, np.where(now[worst] > 0, worst, ~worst).tolist(), priced.tolist()


def minimise(session: Session, backend: Backend) -> None:
    members, chart = session.geometry.description.matrix, Chart(session.geometry)
    view = session.view(coordinate_median(session.problem.block_means))
    enclosures = bounds.member_values(view)
    value, _ = offer_members(session, view, enclosures)
    assert session.best
    slopes, lift = members @ chart.lift.T, matrix_of(chart.short_lift)
    cuts: dict[int, None] = {}
    for number in session.geometry.description.basis.tolist():
        cuts |= dict.fromkeys([number, ~number])
    while session.best.upper.value - session.best.lower.value > session.allowed_gap(scales.rounding(session.best.view)):
        step, near, priced = _solve_in_floats(session, backend, slopes, _values(view, *enclosures))
        moved = np.nan_to_num(floats(view.mu) + step @ chart.lift)
        known, base = len(cuts), session.view(moved)
        cuts |= dict.fromkeys([*priced, *near])
        if math.isfinite(session.time_limit):  # Exact arithmetic may not finish, so secure this point first.
            offer_members(session, base, bounds.member_values(base))
        session.tick()
        numbers = np.array(list(cuts))
        indices, signs = np.maximum(numbers, ~numbers), exactly(np.sign(numbers + 0.5))
        heights = np.array(bounds.exact_member_values(base, indices), dtype=object) * signs
        session.tick()
        exact_slopes = array_of(matrix_of(members[indices]) * lift.transpose()) * signs[:, None]
        reach = power_of_two(scales.exponent_of(rational(1e-9) * value + scales.rounding(base)))
        optimum = exact_master(exact_slopes, heights, reach, [list(cuts).index(cut) for cut in priced], session.tick)
        if optimum.value:
            used = list(optimum.weights)
            multiples = np.array(list(optimum.weights.values()), dtype=object) * signs[used]
            proved = bounds.members_bound(base, indices[used], multiples, balance=True)
            session.offer_lower(LowerBound(session.stated(proved, up=False), multiples[:, None], indices[used]))
        mu = exactly(moved) + array_of(matrix_of(optimum.x) * lift)[0]
        session.tick()
        view = session.view(mu if session.exact else floats(mu))
        enclosures = bounds.member_values(view)
        value, worst = offer_members(session, view, enclosures)
        cuts |= dict.fromkeys([worst, ~worst])
        if len(cuts) == known and not session.exact and value - optimum.value <= scales.rounding(view):
            return
