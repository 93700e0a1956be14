"""Proving H(mu) ≤ radius at one point: by a short rule where one applies, and otherwise by branch and bound."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.certificate.bounds import UpperBound
from exactfl.certificate.geometry.view import View
from exactfl.numerics.rationals import ZERO, Rational
from exactfl.runtime.deadline import tick
from exactfl.search.scaled import NUMPY_ORDERS, ScaledProblem
from exactfl.search.tasks import Violation
from exactfl.solver import scales
from exactfl.solver.incumbent import Incumbent
from exactfl.solver.resume import replant, saved_for
from exactfl.solver.schedule import Schedule
from exactfl.solver.trees import Trees


class Goal(NamedTuple):
    radius: Rational
    allowance: Rational  # what a subspace basis may add to it


class Proved(NamedTuple):
    """The incumbent has been offered the bound."""


class Violated(NamedTuple):
    violations: list[Violation]
    work: float  # that it took to find them

    @property
    def value(self) -> Rational:
        return max(violation.value for violation in self.violations)

    @property
    def directions(self) -> list[np.ndarray]:
        return [direction for violation in self.violations for direction in violation.directions]

    @property
    def exact(self) -> list[np.ndarray]:
        return [direction for violation in self.violations for direction in violation.exact]


def bound_at(incumbent: Incumbent, view: View, goal: Goal, known: np.ndarray, schedule: Schedule) -> Proved | Violated:
    """`known` are the highest normalised directions at the point."""
    saved = saved_for(incumbent, view, goal.radius)
    scaled = ScaledProblem(view, saved.tree.unit if saved else scales.choose_unit(view, goal.radius))
    if _by_short_rule(incumbent, view, scaled, goal.radius + goal.allowance):
        return Proved()
    tick()
    trees = Trees(incumbent, view, scaled, goal.allowance, known)
    violations = schedule.prove(trees, goal.radius, saved and replant(trees, saved))
    return Violated(violations, trees.work) if violations else Proved()


def _by_short_rule(incumbent: Incumbent, view: View, scaled: ScaledProblem, radius: Rational) -> bool:
    level, norms = scaled.level_of(radius), np.linalg.norm(scaled.rows, NUMPY_ORDERS[scaled.order], axis=1)
    if np.sort(norms)[view.trim : view.K - view.trim].mean() <= level + 2.0**-60:
        incumbent.offer_norms(view, exact=True)
    if (partners := _mirror(view, scaled, level)) is not None:
        incumbent.offer_upper(view, UpperBound(ZERO, "mirror", partners=partners))
    return incumbent.view is view and bool(incumbent.upper.value <= radius)


def _mirror(view: View, scaled: ScaledProblem, radius: float) -> np.ndarray | None:
    """Partners that seem to make the blocks symmetric about the point."""
    order = np.argsort(scaled.heights(np.cos(np.arange(1.0, scaled.width + 1) ** 2)))
    partners = np.empty(view.K, np.int64)
    partners[order] = order[::-1]
    rows = scaled.rows * scaled.arrays.columns[scaled.width + 2, : view.K, None]
    asymmetry = np.linalg.norm(rows + rows[partners], NUMPY_ORDERS[scaled.order], axis=1).max()
    return partners if asymmetry <= 2 * radius + 2.0**-48 else None
