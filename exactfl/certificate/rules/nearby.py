"""H is 1-Lipschitz, so H(mu) ≤ H(source) + ‖mu − source‖_S."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from exactfl.certificate.geometry.base import Geometry
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.bracket import Bracket, finite_rational
from exactfl.certificate.rules.members import coarse_norms
from exactfl.numerics.enclosure import OUTWARD, UNDERFLOW, Enclosure
from exactfl.numerics.rationals import enclose, exactly, power_of_two

_MOST_MEMBER_PRODUCTS = 1 << 26


def _one_norm(geometry: Geometry, enclosed: Enclosure, unit: int, point: Callable[[], np.ndarray]) -> Bracket:
    """The norm of a point that is `enclosed·2**unit`."""
    (low,), (high,), (exponent,) = geometry.norms(enclosed)
    low, high = finite_rational(low, unit + exponent), finite_rational(high, unit + exponent)
    return Bracket(low, high, lambda budget: geometry.norms_exactly(point()[None], budget)[0])


def norm_of(geometry: Geometry, point: np.ndarray) -> Bracket:
    """The norm of a rational point of any size."""
    unit = max((x.p.bit_length() - x.q.bit_length() for x in point if x), default=0)
    return _one_norm(geometry, enclose(point * power_of_two(-unit)), unit, lambda: point)


def by_distance(geometry: Geometry, first: np.ndarray, second: np.ndarray) -> Bracket:
    return _one_norm(geometry, enclose(-first).plus(enclose(second)), 0, lambda: exactly(first) - exactly(second))


def largest_norm(geometry: Geometry, points: Enclosure) -> float:
    norms = geometry.norms(points)
    return float(np.ldexp(norms.high, norms.exponents).max() + UNDERFLOW) * OUTWARD


def distances_up(geometry: Geometry, points: np.ndarray, source: np.ndarray) -> np.ndarray:
    """At least each point's distance to the source, all at once. It is infinite where floats overflow."""
    products = (len(points) + 8) * geometry.description.matrix.size  # Laying V out costs as much as a few points.
    if not geometry.convex and products > _MOST_MEMBER_PRODUCTS and source.dtype != object:
        return coarse_norms(geometry, points, source)
    low, high = View(geometry, points, 0, source).norms.in_unit()
    return 2 * high - low if geometry.needs_systems else high  # Float inverses differ a little between machines.
