"""Both bounds for a finite set, where H(mu) is the largest abs(TM(<z_k, v>)) over its members v."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.geometry.base import Geometry, batches, exact_batches
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.bracket import Bracket, distinct_rows, finite_rational, positive_ratio, trimmed_means_up
from exactfl.certificate.rules.heights import direction_batches, height_bounds, heights_exactly
from exactfl.errors import InvalidCertificate
from exactfl.numerics.enclosure import OUTWARD, UNDERFLOW, Enclosure
from exactfl.numerics.rationals import ZERO, Budget, Rational, exactly, matrix_of, rational
from exactfl.runtime.deadline import tick


def exact_member_values(view: View, members: np.ndarray) -> list[Rational]:
    """TM(<z_k, v>) for some members v."""
    matrix, known = view.geometry.description.matrix, view.exact_members
    new = [member for member in dict.fromkeys(members.tolist()) if member not in known]
    for part in exact_batches(len(new), matrix.shape[1]):
        if part.start:
            tick()
        known.update(zip(new[part], heights_exactly(view, matrix[new[part]]), strict=True))
    return [known[member] for member in members.tolist()]


def member_values(view: View, members: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on TM(<z_k, v>) for some members v, or for all."""
    matrix = view.geometry.description.matrix
    matrix, parts = (matrix, view.member_parts) if members is None else (matrix[members], [])
    for part in direction_batches(view, len(matrix))[len(parts) :]:
        if parts:
            tick()
        parts.append(height_bounds(view, Enclosure.of(matrix[part])))
    lowest, highest = map(np.concatenate, zip(*parts, strict=True))
    return lowest, highest


def by_multiples(
    view: View, members: np.ndarray, multiples: np.ndarray, *, balance: bool, extra: Rational = ZERO
) -> Bracket:
    """`by_directions` for a finite set, where u_i = λ_i·(a member) and γ_i = abs(λ_i). The λ must balance as given."""
    multiples = exactly(multiples)
    if balance and any((matrix_of(multiples) * matrix_of(view.geometry.description.matrix[members])).entries()):
        raise InvalidCertificate("the members of the lower bound do not sum to zero")
    gauges = sum(map(abs, multiples), ZERO)

    def ratio(heights: np.ndarray) -> Rational:
        return positive_ratio(multiples.dot(exactly(heights)) + extra, gauges)

    def settle(_: Budget) -> Rational:
        return ratio(np.array(exact_member_values(view, members), dtype=object))

    lowest, highest = member_values(view, members)
    if not np.isfinite([lowest, highest]).all():
        return Bracket(ZERO, None, settle)
    positive = multiples > ZERO
    return Bracket(ratio(np.where(positive, lowest, highest)), ratio(np.where(positive, highest, lowest)), settle)


def contenders(view: View) -> np.ndarray:
    """The distinct members that may attain H(mu) up to sign. One if all their values are 0."""
    lowest, highest = member_values(view)
    members = np.flatnonzero(np.maximum(highest, -lowest) >= np.maximum(lowest, -highest).max())
    if len(members) == 1 or not (highest[members].any() or lowest[members].any()):
        return members[:1]
    return members[distinct_rows(view.geometry.description.matrix[members])[0]]


def by_members(view: View) -> Bracket:
    """H(mu) itself."""
    lowest, highest = member_values(view)
    low, high = np.maximum(lowest, -highest).max(initial=0.0), np.maximum(highest, -lowest).max()
    return Bracket(
        rational(float(low)),
        finite_rational(high),
        lambda _: max(map(abs, exact_member_values(view, contenders(view)))),
    )


def coarse_norms(geometry: Geometry, points: np.ndarray, source: np.ndarray) -> np.ndarray:
    """‖x‖_S ≤ Σ_j abs(x_j)·max abs(v_j) at each x = point − source. It needs no product with V."""
    members = geometry.description.matrix
    reach = np.maximum(members.max(axis=0), -members.min(axis=0))
    sizes = np.concatenate([np.abs(points[part] - source) @ reach for part in batches(*points.shape)])
    return np.where(np.isnan(sizes), np.inf, (sizes + UNDERFLOW) * OUTWARD)


def by_coarse_members(view: View) -> Bracket:
    """H(mu) with no pass over the members, since abs(TM(<z_k, v>)) ≤ TM(‖z_k‖_S). The view's point must be floats."""
    high = trimmed_means_up(coarse_norms(view.geometry, view.block_means, view.mu)[None], view.trim)[0]
    return Bracket(ZERO, finite_rational(high), lambda budget: by_members(view).settle(budget))
