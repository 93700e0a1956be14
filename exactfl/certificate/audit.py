"""What follows from a checked proof for the floats that a user sees: bounds on H, and on the excess over min H."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from exactfl.certificate.bounds import Point
from exactfl.certificate.claim import Proof
from exactfl.certificate.geometry import geometry_of
from exactfl.certificate.geometry.base import Geometry
from exactfl.certificate.rules.constraints import violation
from exactfl.certificate.rules.nearby import norm_of
from exactfl.numerics.rationals import ZERO, Rational, exactly, floats, round_down, round_up


class FloatPoint(NamedTuple):
    """`lower ≤ H(mu) ≤ upper`, where None is infinite."""

    mu: np.ndarray
    lower: Rational
    upper: Rational | None


class Figures(NamedTuple):
    """Rounded outwards. The first three are about the first point, and the last ones about an audit's later points."""

    mu: np.ndarray
    lower: float
    upper: float
    minimum_upper: float
    audited: np.ndarray
    violation: np.ndarray
    excess_lower: np.ndarray
    excess_upper: np.ndarray
    relative_lower: np.ndarray
    relative_upper: np.ndarray
    value_lower: np.ndarray
    value_upper: np.ndarray


@np.errstate(all="ignore")
def at_floats(geometry: Geometry | None, point: Point) -> FloatPoint:
    """The nearest float point m, for which abs(H(m) − H(mu)) ≤ ‖m − mu‖_S. Only a rational mu needs the geometry."""
    mu, distance = np.clip(floats(point.mu), -sys.float_info.max, sys.float_info.max), ZERO
    if point.mu.dtype == object and any(step := exactly(mu) - point.mu):
        assert geometry is not None
        if (distance := norm_of(geometry, step).high) is None:
            return FloatPoint(mu, ZERO, None)
    return FloatPoint(mu, max(point.lower.value - distance, ZERO), point.upper.value + distance)


def _rounded(value: Rational | None, divisor: Rational, rounding: Callable[[Rational], float]) -> float:
    """0/0 is 0, and any other x/0 is infinite."""
    if value is None or (value and not divisor):
        return math.inf
    return rounding(value / divisor) if value else 0.0


def figures_of(proof: Proof) -> Figures:
    """With floor ≤ min H ≤ ceiling, the excess at a point lies from its lower − ceiling to its upper − floor.

    Only a feasible point gives a ceiling, and only there is the excess sure to be at least 0.
    """
    geometry = geometry_of(proof.description) if any(point.mu.dtype == object for point in proof.points) else None
    first, *others = (at_floats(geometry, point) for point in proof.points[: None if proof.minimum else 1])
    floor = proof.minimum.value if proof.minimum else first.lower
    feasible = [point for point in proof.points if not violation(proof.constraints, point.mu)]
    ceiling = min((point.upper.value for point in feasible), default=None)
    misses = [violation(proof.constraints, point.mu) for point in others]
    lowest = [
        point.lower - ceiling if miss else max(point.lower - ceiling, ZERO)
        for point, miss in zip(others, misses, strict=True)
    ]
    highest = [None if point.upper is None else point.upper - floor for point in others]

    def down(values: list[Rational], divisor: Rational = 1) -> np.ndarray:
        return np.array([_rounded(value, divisor, round_down) for value in values])

    def up(values: list[Rational | None], divisor: Rational = 1) -> np.ndarray:
        return np.array([_rounded(value, divisor, round_up) for value in values])

    return Figures(
        mu=first.mu,
        lower=round_down(floor),
        upper=_rounded(first.upper, 1, round_up),
        minimum_upper=_rounded(ceiling, 1, round_up),
        violation=up(misses),
        audited=np.array([point.mu for point in others]).reshape(len(others), len(first.mu)),
        excess_lower=down(lowest),
        excess_upper=up(highest),
        relative_lower=down(lowest, ceiling),
        relative_upper=up(highest, floor),
        value_lower=down([point.lower for point in others]),
        value_upper=up([point.upper for point in others]),
    )
