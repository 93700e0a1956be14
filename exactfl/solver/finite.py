"""The solve for a finite set, where the whole problem is one linear program."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from exactfl.backends import Backend
from exactfl.certificate import bounds
from exactfl.certificate.claim import LowerBound, UpperBound
from exactfl.certificate.geometry.base import exact_batches
from exactfl.certificate.geometry.view import View
from exactfl.numerics.rationals import (
    Budget,
    Rational,
    array_of,
    exactly,
    exponent_of,
    floats,
    matrix_of,
    power_of_two,
    rational,
)
from exactfl.result import Status
from exactfl.search.chart import Chart
from exactfl.solver import scales
from exactfl.solver.master.exact import exact_master
from exactfl.solver.session import Session, Stop
from exactfl.solver.start import coordinate_median

_MOST_ROUNDS = 200
# Work that is too short to cut: products in floats, and numbers in rationals.
_BRIEF_PASS, _BRIEF_RATIONALS = 1 << 21, 1 << 14


class Survey(NamedTuple):
    """Bounds on each member's trimmed mean at a point. If time ran out, they are only for the first members."""

    lowest: np.ndarray
    highest: np.ndarray

    @property
    def least_sizes(self) -> np.ndarray:
        return np.maximum(self.lowest, -self.highest)


def _survey(session: Session, view: View) -> Survey:
    return Survey(*bounds.member_values(view, late=lambda: session.remaining <= 0))


def _values(session: Session, view: View, found: Survey) -> np.ndarray:
    """Each member's trimmed mean, found exactly where cancellation has left its enclosure wide."""
    lowest, highest = found
    values = lowest / 2 + highest / 2
    wide = np.flatnonzero(~(highest - lowest <= 1e-12 * found.least_sizes.max(initial=0.0)))
    if 0 < len(wide) * view.K < 1e6:
        values[wide] = floats(np.array(bounds.exact_member_values(view, wide, session.tick), dtype=object))
    return np.nan_to_num(values, posinf=1e308, neginf=-1e308)


def _offer_upper(session: Session, view: View, value: Rational) -> None:
    session.offer_upper(view, UpperBound(session.stated(value, up=True), "members"))


def _first_survey(session: Session, view: View) -> Survey:
    """A pass over many members may be cut short, so a coarse bound comes before it."""
    members = session.geometry.description.matrix
    if view.K * (members.size + len(members)) <= _BRIEF_PASS or (coarse := bounds.coarse_members_bound(view)) is None:
        return Survey(*bounds.member_values(view))
    _offer_upper(session, view, coarse)
    session.tick()
    return _survey(session, view)


def _offer_members(session: Session, view: View, found: Survey) -> tuple[Rational, int]:
    """Offer H at the point. Returns the member that attains it, after its trimmed mean rounded towards 0.

    That is exact, unless rationals would take long and floats are well within the tolerance.
    """
    if len(found.lowest) < len(session.geometry.description.matrix):
        raise Stop(Status.TIME_LIMIT)
    members, (low, high, _) = bounds.contenders(view, *found), bounds.by_members(view, *found)
    brief = view.K * (len(view.mu) + len(members)) <= _BRIEF_RATIONALS
    if not brief and high is not None:
        _offer_upper(session, view, high)
        if not high or (not session.exact and high - low <= rational(session.tol / 8) * low):
            return _surest(found)
    values = bounds.exact_member_values(
        view, members, session.tick if session.best and not brief else bounds.never_stop
    )
    size, member, value = max(zip(map(abs, values), members.tolist(), values, strict=True))
    _offer_upper(session, view, size)
    return value, member


def _surest(found: Survey) -> tuple[Rational, int]:
    """The end nearer to 0 of the bounds that lie furthest from it, and their member."""
    member = int(found.least_sizes.argmax())
    return rational(float(np.clip(0.0, found.lowest[member], found.highest[member]))), member


def bound_value(session: Session, view: View) -> None:
    def offer_lower(value: Rational, member: int) -> None:
        sign = np.array([[1.0 if value > 0 else -1.0]])
        session.offer_lower(LowerBound(session.stated(abs(value), up=False), sign, np.array([member])))

    found = _first_survey(session, view)
    if session.best:
        offer_lower(*_surest(found))
    offer_lower(*_offer_members(session, view, found))


def _decoded(cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The members and signs of some cuts. Cut i is member i, and ~i its negative."""
    return np.maximum(cuts, ~cuts), np.where(cuts < 0, -1.0, 1.0)


def _highest_cuts(values: np.ndarray, count: int) -> np.ndarray:
    members = np.argsort(-np.abs(values))[:count]
    return np.where(values[members] > 0, members, ~members)


def _solve_in_floats(
    session: Session, backend: Backend, slopes: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, list[int], list[int]]:
    """The step to a minimiser, and the nearly active and the priced cuts."""
    unit, width = np.abs(values).max() or 1.0, slopes.shape[1]
    x, values = np.zeros(width), values / unit
    cuts = priced = np.zeros(0, np.int64)
    backend.reset()
    for _ in range(_MOST_ROUNDS):
        session.tick()
        session.rounds += 1
        now = values + slopes @ x
        fresh = np.setdiff1d(_highest_cuts(now, 2 * width + 10), cuts)
        members, signs = _decoded(cuts)
        if not len(fresh) or np.abs(now).max() <= (signs * now[members]).max(initial=-np.inf) + 1e-12:
            break
        cuts = np.concatenate([cuts, fresh, np.setdiff1d(~fresh, cuts)])
        members, signs = _decoded(cuts)
        answer = backend.master(slopes[members] * signs[:, None], values[members] * signs, 2.0, session.remaining / 2)
        if answer is None:
            break
        x, prices = answer
        priced = cuts[np.argsort(-prices)[: min(int((prices > 1e-7).sum()), width + 1)]]
    return x * unit, _highest_cuts(values + slopes @ x, 2 * width + 2).tolist(), priced.tolist()


def _solve_exactly(
    session: Session, view: View, lift: np.ndarray, cuts: list[int], priced: list[int], size: Rational
) -> tuple[np.ndarray, Rational]:
    """Minimise some cuts near the view's point, where H is about `size`. Offers the minimum, and says where it is."""
    (members, signs), matrix = _decoded(np.array(cuts)), session.geometry.description.matrix
    signs = exactly(signs)
    heights = np.array(bounds.exact_member_values(view, members, session.tick), dtype=object) * signs
    exact_lift, slopes = matrix_of(lift.T), []
    for part in exact_batches(len(members), len(view.mu)):
        session.tick()
        slopes.append(array_of(matrix_of(matrix[members[part]]) * exact_lift) * signs[part, None])
    reach = power_of_two(exponent_of(rational(1e-9) * size + scales.rounding(view)))
    optimum = exact_master(np.vstack(slopes), heights, reach, list(map(cuts.index, priced)), session.tick)
    if optimum.value:
        used = list(optimum.weights)
        multiples = np.array(list(optimum.weights.values()), dtype=object) * signs[used]
        proved = bounds.by_multiples(view, members[used], multiples, balance=True, tick=session.tick).settle(Budget())
        session.offer_lower(LowerBound(session.stated(proved, up=False), multiples[:, None], members[used]))
    return exactly(view.mu) + array_of(exact_lift * matrix_of(optimum.x[:, None]))[:, 0], optimum.value


def minimise(session: Session, backend: Backend) -> None:
    view = session.view(coordinate_median(session.problem.block_means))
    found = _first_survey(session, view)
    value, _ = _offer_members(session, view, found)
    assert session.best
    chart, description = Chart(session.geometry), session.geometry.description
    slopes = description.matrix @ chart.lift.T
    cuts = dict.fromkeys(cut for member in description.basis.tolist() for cut in (member, ~member))
    while session.upper - session.lower > session.allowed_gap(scales.rounding(session.best.view)):
        step, near, priced = _solve_in_floats(session, backend, slopes, _values(session, view, found))
        known, base = len(cuts), session.view(np.nan_to_num(floats(view.mu) + step @ chart.lift))
        cuts |= dict.fromkeys([*priced, *near])
        if math.isfinite(session.time_limit):  # Exact arithmetic may not finish, so secure this point first.
            _offer_members(session, base, _survey(session, base))
        mu, minimum = _solve_exactly(session, base, chart.short_lift, list(cuts), priced, abs(value))
        session.tick()
        view = session.view(mu if session.exact else floats(mu))
        found = _survey(session, view)
        value, worst = _offer_members(session, view, found)
        cuts |= dict.fromkeys([worst, ~worst])
        if len(cuts) == known and not session.exact and abs(value) - minimum <= scales.rounding(view):
            return
