"""Where the work that follows a solve gets its directions: from the solve, and from a search at a point.

Directions are rows of coefficients, in floats or in rationals.
"""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from exactfl.certificate.bounds import LowerBound
from exactfl.certificate.geometry.base import Geometry
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.members import member_values
from exactfl.numerics.rationals import ZERO, Rational, exactly, exponent_of, floats, power_of_two
from exactfl.runtime.deadline import Stop, tick
from exactfl.solver.master.value import first_effort, peaks
from exactfl.solver.run import Run


class Found(NamedTuple):
    """Directions in S from the highest down, and their trimmed means in floats."""

    directions: np.ndarray
    values: np.ndarray


def joined(*parts: np.ndarray) -> np.ndarray:
    return np.vstack(parts if len({part.dtype for part in parts}) == 1 else list(map(exactly, parts)))


def directions_of(geometry: Geometry, lower: LowerBound, *, balance: bool = False) -> np.ndarray:
    """The directions that prove a bound, each scaled to a size near 1."""
    if not len(lower.directions):
        return np.zeros((0, geometry.coefficients))
    if len(lower.members):
        return np.column_stack([np.where(lower.directions[:, 0] > 0, 1.0, -1.0), lower.members])
    if geometry.smooth and lower.directions.dtype != object:  # Its directions need not cancel exactly.
        rows = np.vstack([lower.directions, -lower.directions.sum(axis=0)]) if balance else lower.directions
        sizes = np.abs(rows).max(axis=1, keepdims=True)
        return np.ldexp(rows, -np.frexp(sizes)[1])[sizes[:, 0] > 0]
    rows = exactly(lower.directions)
    rows = np.vstack([rows, -rows.sum(axis=0)]) if balance else rows
    sizes = np.abs(rows).max(axis=1)
    factors = [power_of_two(-exponent_of(size)) for size in sizes if size]
    return rows[sizes != ZERO] * np.array(factors, dtype=object)[:, None]


def witness_of(geometry: Geometry, direction: np.ndarray) -> tuple[np.ndarray, ...]:
    """What a `LowerBound` holds of one direction in floats."""
    return (direction[None],) if geometry.convex else (direction[None, :1], direction[1:].astype(np.int64))


def _highest_members(view: View) -> Found:
    """Of as many members as the deadline leaves time for."""
    with suppress(Stop):
        member_values(view)
    lowest, highest = map(np.concatenate, zip(*view.member_parts, strict=True))
    values = np.nan_to_num(lowest / 2 + highest / 2)
    members = np.argsort(-np.abs(values))[: 6 * len(view.mu) + 10]
    return Found(np.column_stack([np.where(values[members] > 0, 1.0, -1.0), members]), np.abs(values[members]))


def beyond_axes(view: View, minimum: LowerBound, cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The directions that prove the minimum, and in floats others that are high at the minimiser."""
    geometry = view.geometry
    proving = directions_of(geometry, minimum, balance=True)
    if not geometry.convex:
        return proving, _highest_members(view).directions
    return proving, geometry.coefficients_of(cuts) if len(cuts) else np.zeros((0, geometry.coefficients))


def rounded_from_solve(view: View, minimum: LowerBound, cuts: np.ndarray) -> np.ndarray:
    """The same in floats, and then the axes, which are the least likely to be high."""
    proving, high = beyond_axes(view, minimum, cuts)
    is_wide = view.geometry.smooth and view.geometry.rank > view.K  # Then most axes miss the span of the blocks.
    return np.vstack([floats(proving), high, *([] if is_wide else [view.geometry.axes()])])


def as_starts(geometry: Geometry, directions: np.ndarray) -> np.ndarray:
    """Normalised directions for the local search. A finite set has no use for any."""
    return geometry.normalised_of(directions) if geometry.convex and len(directions) else np.zeros((0, geometry.width))


def search_at(run: Run, view: View, level: Rational, starts: np.ndarray, *, widely: bool) -> Found:
    """High directions at a point where H is about `level`. Nothing is proved."""
    if not view.geometry.convex:
        found = _highest_members(view)
        tick()  # Some members may have been left out.
        return found
    scaled, directions, values = peaks(run, view, level, starts, first_effort(view) * widely)
    usable = np.isfinite(values)
    coefficients = view.geometry.coefficients_of(scaled.to_normalised(directions[usable]))
    return Found(coefficients, np.ldexp(values[usable], scaled.unit))
