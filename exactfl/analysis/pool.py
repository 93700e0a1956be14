"""Where the work that follows a solve gets its directions: from the solve, and from a search at a point."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.certificate import bounds
from exactfl.certificate.claim import LowerBound
from exactfl.certificate.geometry.base import Geometry
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.cuts import Directions
from exactfl.numerics.rationals import ZERO, Rational, exactly, exponent_of, floats, power_of_two
from exactfl.solver import value
from exactfl.solver.session import Session


class Found(NamedTuple):
    """Directions in S from the highest down, and their trimmed means in floats."""

    directions: Directions
    values: np.ndarray


def axes(geometry: Geometry) -> Directions:
    """A basis of the span of S, and then its negatives."""
    basis = geometry.description.basis
    if geometry.kind == "finite":
        return Directions(np.repeat([[1.0], [-1.0]], len(basis), axis=0), np.tile(basis, 2))
    rows = np.eye(geometry.coefficients)[slice(None) if geometry.kind == "facets" else basis]
    return Directions(np.vstack([rows, -rows]))


def directions_of(geometry: Geometry, lower: LowerBound, *, balance: bool = False) -> Directions:
    """The directions that prove a bound, each scaled to a size near 1."""
    if not len(lower.directions):
        return axes(geometry).pick([])
    if geometry.kind == "finite":
        return Directions(np.where(lower.directions > 0, 1.0, -1.0), lower.members)
    rows = exactly(lower.directions)
    rows = np.vstack([rows, -rows.sum(axis=0)]) if balance else rows
    sizes = np.abs(rows).max(axis=1)
    factors = [power_of_two(-exponent_of(size)) for size in sizes if size]
    return Directions(rows[sizes != ZERO] * np.array(factors, dtype=object)[:, None])


def _highest_members(view: View, late: bounds.Late) -> Found:
    lowest, highest = bounds.member_values(view, late=late)
    values = np.nan_to_num(lowest / 2 + highest / 2)
    members = np.argsort(-np.abs(values))[: 6 * len(view.mu) + 10]
    return Found(Directions(np.where(values[members, None] > 0, 1.0, -1.0), members), np.abs(values[members]))


def beyond_axes(view: View, minimum: LowerBound, cuts: np.ndarray, late: bounds.Late) -> tuple[Directions, Directions]:
    """The directions that prove the minimum, and in floats others that are high at the minimiser."""
    geometry = view.geometry
    proving = directions_of(geometry, minimum, balance=True)
    if geometry.kind == "finite":
        return proving, _highest_members(view, late).directions
    return proving, Directions(geometry.coefficients_of(cuts) if len(cuts) else np.zeros((0, geometry.coefficients)))


def left_by_solve(view: View, minimum: LowerBound, cuts: np.ndarray) -> Directions:
    """The axes, and the directions beyond them."""
    proving, high = beyond_axes(view, minimum, cuts, bounds.never_late)
    return axes(view.geometry).joined(proving).joined(high)


def rounded_from_solve(
    view: View, minimum: LowerBound, cuts: np.ndarray, late: bounds.Late = bounds.never_late
) -> Directions:
    """The same in floats, with the axes last, since they are the least likely to be high."""
    proving, high = beyond_axes(view, minimum, cuts, late)
    return Directions(floats(proving.coefficients), proving.members).joined(high).joined(axes(view.geometry))


def as_starts(geometry: Geometry, directions: Directions) -> np.ndarray:
    """Native directions for the local search. A finite set has no use for any."""
    if geometry.kind == "finite" or not len(directions.coefficients):
        return np.zeros((0, geometry.width))
    return geometry.native_of(directions.coefficients)


def search_at(session: Session, view: View, level: Rational, starts: np.ndarray, *, widely: bool) -> Found:
    """High directions at a point where H is about `level`. Nothing is proved."""
    if view.geometry.kind == "finite":
        found = _highest_members(view, lambda: session.remaining <= 0)
        session.tick()  # Some members may have been left out.
        return found
    model, directions, values = value.peaks(session, view, level, starts, value.first_effort(view) * widely)
    usable = np.isfinite(values)
    coefficients = view.geometry.coefficients_of(model.to_native(directions[usable]))
    return Found(Directions(coefficients), np.ldexp(values[usable], model.unit))
