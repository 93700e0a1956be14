"""Bounds on H at a given point, for a convex set."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.claim import LowerBound
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.cuts import Directions, enclosed_slopes
from exactfl.numerics.rationals import ZERO, Rational, floats, rational
from exactfl.search.chart import Chart
from exactfl.search.local.iterated import SLICE, local_maxima, wander
from exactfl.search.oracles.exact import ExactOracle
from exactfl.search.scaled import Model
from exactfl.search.tasks import Violation
from exactfl.solver import scales
from exactfl.solver.lower import proved_lower
from exactfl.solver.proving import Proofs, offer_norms
from exactfl.solver.session import Session

_KEPT_DIRECTIONS = 64


def first_effort(view: View) -> float:
    """The work of a wide local search, before any complete search has shown that more would pay."""
    return min(60.0 * view.K * (min(view.geometry.width, view.K) + 4) ** 2, 2e7)


def peaks(
    session: Session, view: View, value: Rational, known: np.ndarray, effort: float
) -> tuple[Model, np.ndarray, np.ndarray]:
    """Local maxima from the known native directions and from restarts, highest first, in a model's terms."""
    model = Model(view, scales.choose_unit(view, value))
    directions, values = model.from_native(known), np.zeros(0)
    for round_ in range(1 + int(np.ceil(effort / SLICE))):
        session.tick()
        if round_:
            found = wander(model.arrays, directions, 0.0, round_ + session.searches * 1000, min(effort, SLICE))
        else:
            found = local_maxima(model.arrays, directions, budget=SLICE)
        directions = np.vstack([directions[: len(values)], found.directions])
        values = np.concatenate([values, found.values])
        order = np.unique(-values.round(13), return_index=True)[1][:_KEPT_DIRECTIONS]
        directions, values = directions[order], values[order]
    return model, directions, values


def _climb(
    session: Session, view: View, value: Rational, known: np.ndarray, effort: float
) -> tuple[np.ndarray, Rational]:
    """Offer the best direction near the known ones. Returns the highest native directions and their value."""
    model, directions, values = peaks(session, view, value, known, effort)
    if not len(values) or not 0 < values[0] < np.inf:
        return known, ZERO
    level, native = model.value_of(float(values[0])), model.to_native(directions)
    hoped = level * (1 - rational(session.tol) / 8) - scales.noise(view, level)
    lower = proved_lower(session, view, view.geometry.coefficients_of(native[:1]), hoped, balance=False)
    if lower.value < hoped:
        answer = ExactOracle(view, model, session.tick).solve(directions[0])
        lower = proved_lower(session, view, answer.direction[None], hoped, balance=False)
    session.offer_lower(lower)
    return native, level


def _offer_violations(session: Session, view: View, violations: list[Violation], radius: Rational) -> list[np.ndarray]:
    """Offer the lower bounds that a complete search has come upon. Returns all their native directions."""
    found = [direction for violation in violations for direction in violation.directions]
    for violation in violations:
        if violation.directions:
            highest = view.geometry.coefficients_of(violation.directions[0][None])
            session.offer_lower(proved_lower(session, view, highest, radius, balance=False))
        for direction in violation.exact:
            session.offer_lower(proved_lower(session, view, direction[None], violation.value, balance=False))
            found.append(view.geometry.native_of(direction[None])[0])
    return found


def bound_value(session: Session, chart: Chart, view: View, known: np.ndarray) -> None:
    """Close the gap on H at the view's point. `known` are native directions to start from."""
    offer_norms(session, view, exact=not scales.ranked_norm(view, view.trim))
    if not session.upper:
        return
    session.tick()
    level = scales.first_guess(view)
    effort, margin = first_effort(view), 1
    while True:
        known, level = _climb(session, view, level, known, effort)
        lower = session.lower
        room, noise = rational(session.tol) * lower, scales.noise(view, lower)
        radius = session.stated(lower + margin * (room * 7 / 8 + 2 * noise), up=True)
        session.tick()
        proofs = Proofs(session, chart, view, lower, known)
        violations = proofs.prove(radius, room / 32 + noise)
        if not violations:
            return
        found = _offer_violations(session, view, violations, radius)
        known, effort = np.vstack([found, known]), max(effort, 0.1 * proofs.work)
        known, level = _climb(session, view, max(violation.value for violation in violations), known, 0.0)
        if session.lower <= lower:  # Floats are too coarse to see the violation, so leave it more room.
            margin *= 2


def worst_direction(view: View, lower: LowerBound) -> np.ndarray:
    """The direction in S that a lower bound on H at a point comes from, in the data's coordinates."""
    return directions_in_space(view, lower)[0] if len(lower.directions) else np.zeros(len(view.mu))


def directions_in_space(view: View, lower: LowerBound) -> np.ndarray:
    """A bound's directions, each scaled to the boundary of S."""
    geometry, matrix = view.geometry, view.geometry.description.matrix
    if not len(lower.directions):
        return np.zeros((0, len(view.mu)))
    if geometry.kind == "finite":
        return matrix[lower.members] * np.sign(floats(lower.directions))
    slopes, gauges = enclosed_slopes(geometry, Directions(lower.directions))
    return (slopes.high / gauges[:, None])[gauges > 1e-9 * gauges.max()]
