"""A solution in the user's terms: floats, in the data's coordinates."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from exactfl.certificate.audit import at_floats
from exactfl.certificate.bounds import LowerBound
from exactfl.certificate.geometry.view import View
from exactfl.data.arrays import read_only
from exactfl.numerics.rationals import ZERO, exactly, floats, fraction, rational, round_down, round_up
from exactfl.runtime.status import Status
from exactfl.solver.api import Solution, certificate_of
from exactfl.solver.incumbent import Incumbent


def _frozen(array: np.ndarray) -> np.ndarray:
    return read_only(np.array(floats(array), dtype=np.float64))


def directions_in_space(view: View, lower: LowerBound) -> np.ndarray:
    """A bound's directions, each scaled to the boundary of S."""
    if not len(lower.directions):
        return np.zeros((0, len(view.mu)))
    if len(lower.members):
        return view.geometry.description.matrix[lower.members] * np.sign(floats(lower.directions))
    slopes, gauges = view.geometry.enclosed_slopes(lower.directions)
    return (slopes.high / gauges[:, None])[gauges > 1e-9 * gauges.max()]


def worst_direction(view: View, lower: LowerBound) -> np.ndarray:
    """The direction in S that a lower bound on H at a point comes from, in the data's coordinates."""
    return directions_in_space(view, lower)[0] if len(lower.directions) else np.zeros(len(view.mu))


def resolution(incumbent: Incumbent, lower: float, upper: float) -> float:
    """How much of the gap between these floats is owed to rounding: of the point, of the bounds, or of H to 0."""
    if math.isinf(upper):
        return math.inf
    least, most = incumbent.lower.value, incumbent.upper.value
    is_zero = not incumbent.is_within_tolerance and incumbent.is_optimal
    return round_up(rational(upper) - rational(lower) - (ZERO if is_zero else most - least))


def _bounded(solution: Solution) -> dict[str, Any]:
    """The bounds hold at the rounded point, unless the solve is exact."""
    incumbent, run, mu = solution.incumbent, solution.incumbent.run, solution.incumbent.view.mu
    most = incumbent.upper.value if run.exact else at_floats(run.geometry, incumbent.point).upper
    lower, upper = round_down(incumbent.lower.value), math.inf if most is None else round_up(most)
    return {
        "mu": _frozen(mu),
        "lower": lower,
        "upper": upper,
        "status": solution.status,
        "resolution": resolution(incumbent, lower, upper),
        "statistics": run.statistics,
    }


@np.errstate(all="ignore")
def result_fields(solution: Solution) -> dict[str, Any]:
    incumbent, run = solution.incumbent, solution.incumbent.run
    is_exact = run.exact and solution.status == Status.OPTIMAL
    return _bounded(solution) | {
        "certificate": certificate_of(incumbent, solution.hints),
        "active_directions": _frozen(directions_in_space(incumbent.view, incumbent.lower)),
        "history": tuple(run.history),
        "exact_mu": tuple(map(fraction, exactly(incumbent.view.mu))) if is_exact else None,
        "exact_value": fraction(incumbent.upper.value) if is_exact else None,
    }


@np.errstate(all="ignore")
def evaluation_fields(solution: Solution) -> dict[str, Any]:
    incumbent = solution.incumbent
    return _bounded(solution) | {
        "certificate": certificate_of(incumbent, solution.hints),
        "direction": _frozen(worst_direction(incumbent.view, incumbent.lower)),
    }
