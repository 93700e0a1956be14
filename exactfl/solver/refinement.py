"""Redoing the last step in rationals, for `exact=True` and for problems that floats cannot finish."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from exactfl.certificate.bounds import exact_trimmed_means
from exactfl.certificate.geometry.view import View
from exactfl.numerics.rationals import (
    ZERO,
    Rational,
    array_of,
    exactly,
    exponent_of,
    matrix_of,
    power_of_two,
    rational,
)
from exactfl.solver import scales
from exactfl.solver.master.cuts import Cuts
from exactfl.solver.master.exact import exact_master
from exactfl.solver.session import Session


def sharpen(cuts: Cuts, view: View, directions: np.ndarray, tick: Callable[[], None], floor: Rational = ZERO) -> bool:
    """Solve the oracle exactly for the highest blocks along each direction. True if a cut is above the floor."""
    oracle = cuts.oracle_at(view, tick)
    choices = {frozenset(np.argsort(cuts.model.heights(v))[view.trim :].tolist()): v for v in directions}
    answers = map(oracle.solve, choices.values())
    higher = [answer.direction for answer in answers if answer.value > floor]
    cuts.add_exact(higher)
    return bool(higher)


def _in_set(view: View, directions: np.ndarray) -> np.ndarray:
    return np.array([direction / (view.geometry.gauge_exactly(direction) or 1) for direction in exactly(directions)])


def exact_optimum(
    session: Session, cuts: Cuts, view: View, support: np.ndarray
) -> tuple[np.ndarray, Rational, np.ndarray]:
    """For a polytope, the minimiser of the pool near the view's point, its value, and directions that prove it."""
    geometry, unit, lift = session.geometry, power_of_two(cuts.model.unit), matrix_of(cuts.chart.short_lift)
    axes = _in_set(
        view, np.eye(geometry.width)[geometry.description.basis if geometry.kind == "vertices" else slice(None)]
    )
    onto = (lift * geometry.exact_map).transpose()
    x = cuts.locate(view.mu)
    reach = power_of_two(exponent_of(rational(1e-8 * cuts.level(x) + 2.0**-46) * unit + scales.rounding(view)))
    rounded = [number for number in support.tolist() if number not in cuts.exact]
    sharpen(cuts, view, cuts.directions[rounded], session.tick)
    while True:
        numbers = [*cuts.exact, *rounded]
        directions = np.vstack(
            [_in_set(view, cuts.coefficients(np.array(numbers))), axes, -axes] if numbers else [axes, -axes]
        )
        heights = np.array(exact_trimmed_means(view, directions), dtype=object)
        likely = np.argsort(-heights[: len(cuts.exact)])[: cuts.dimension + 1].tolist()
        optimum = exact_master(array_of(matrix_of(directions) * onto), heights, reach, likely, session.tick)
        mu = exactly(view.mu) + array_of(matrix_of(optimum.x) * lift)[0]
        values = cuts.values(cuts.locate(mu))
        near = [n for n in np.argsort(-values)[: 2 * cuts.dimension + 2].tolist() if n not in {*cuts.exact, *rounded}]
        generous = values * (1 + 1e-11) if optimum.value else values - 2.0**-46
        missed = [number for number in near if rational(generous[number]) * unit > optimum.value]
        rounded += missed
        active = [numbers[i] for i in optimum.weights if len(cuts.exact) <= i < len(numbers)]
        higher = sharpen(cuts, session.view(mu), cuts.directions[active + missed], session.tick, optimum.value)
        if not higher and not missed:
            return mu, optimum.value, np.array([directions[i] * weight for i, weight in optimum.weights.items()])
