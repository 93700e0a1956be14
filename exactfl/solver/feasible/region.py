"""The feasible set as the solver sees it: a *wall* for each finite side, with its outward normal."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from exactfl.certificate.bounds import LowerBound
from exactfl.certificate.format.constraints import Constraints
from exactfl.certificate.geometry.base import Geometry
from exactfl.certificate.rules.constraints import row_sum, row_values
from exactfl.data.labels import Labels
from exactfl.numerics.rationals import ONE, ZERO, Rational, array_of, exactly, floats, matrix_of
from exactfl.search.reduction import Reduction
from exactfl.solver.feasible.repair import repaired

_UNSEEN = 1e-12  # A null direction that changes no row faster than this is left to exact arithmetic.


class ExactWalls(NamedTuple):
    """`normals·x ≤ slacks` in rationals, and the walls that are likely to be met."""

    normals: np.ndarray
    slacks: np.ndarray
    likely: list[int]


def coefficients_for(geometry: Geometry, direction: np.ndarray) -> np.ndarray:
    """Exact coefficients of a direction in the span of a convex set."""
    basis = geometry.description.basis
    if geometry.has_bounds:
        return geometry.normals_exactly(basis).dot(direction)
    if geometry.exact_diagonal is not None and geometry.rank == geometry.d:
        return direction / geometry.exact_diagonal
    rows, right = matrix_of(geometry.description.matrix[basis]), matrix_of(direction[:, None])
    solved = (
        rows.transpose().solve(right) if len(basis) == geometry.d else (rows * rows.transpose()).solve(rows * right)
    )
    coefficients = np.full(geometry.coefficients, ZERO)
    coefficients[basis] = solved.entries()
    return coefficients


def unit_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows of length 1 or 0, and what each was divided by."""
    sizes = np.abs(rows).max(axis=1, initial=0.0)
    sizes = np.where(sizes > 0, sizes, 1.0)
    sizes *= np.maximum(np.linalg.norm(rows / sizes[:, None], axis=1), 1.0)
    return rows / sizes[:, None], sizes


class Region:
    def __init__(
        self, constraints: Constraints, geometry: Geometry, reduction: Reduction, columns: Labels | None
    ) -> None:
        self.constraints, self.geometry, self.reduction, self.columns = constraints, geometry, reduction, columns
        sides = np.column_stack([constraints.lower, constraints.upper])
        self.rows, is_upper = np.nonzero(np.isfinite(sides))
        self.sides, self.signs = sides[self.rows, is_upper], 2.0 * is_upper - 1
        normals = np.vstack([np.eye(geometry.d), constraints.matrix])[self.rows] * self.signs[:, None]
        self._factors = np.ldexp(1.0, -np.clip(np.frexp(np.abs(normals).max(axis=1))[1], -1000, 1000))
        self.normals = normals * self._factors[:, None]
        self.scales = np.ldexp(1.0, np.frexp(self._sizes())[1])

    def _sizes(self) -> np.ndarray:
        """How far each coordinate goes in a step of norm 1. One that S cannot see is matched to its rows."""
        if self.geometry.rank == self.geometry.d:
            return np.abs(self.reduction.lift).max(axis=0)
        norms, entries = self.geometry.column_norms, np.abs(self.constraints.matrix)
        sizes = np.where(norms > 0, 1 / np.clip(norms, 1e-300, 1e300), 0.0)
        for j in np.flatnonzero(sizes == 0):
            ratios = (entries * sizes).max(axis=1) / entries[:, j]
            ratios = ratios[(ratios > 0) & np.isfinite(ratios)]
            sizes[j] = np.median(ratios) if len(ratios) else 1.0
        return sizes

    def slacks(self, mu: np.ndarray) -> np.ndarray:
        """In rationals, and in the units of `normals`."""
        return (exactly(self.sides) - row_values(self.constraints, mu)[self.rows]) * exactly(self.signs * self._factors)

    def feasible(self, mu: np.ndarray, touched: np.ndarray) -> np.ndarray:
        """An exactly feasible point near one that is so up to rounding. `touched` bounds are first met exactly."""
        mu, bounds = exactly(mu), np.flatnonzero(touched & (self.rows < len(mu)))
        mu[self.rows[bounds]] = exactly(self.sides[bounds])
        costs = np.where(self.reduction.lift.any(axis=0), 1.0, 1e-9) / self.scales
        return repaired(self.constraints, mu, costs, self.columns)

    def check_rows(self, mu: np.ndarray, rows: np.ndarray) -> None:
        """Raise if these rows alone are infeasible."""
        whole, kept = self.constraints, np.isin(np.arange(len(self.constraints.lower)), rows)
        lower, upper = np.where(kept, whole.lower, -np.inf), np.where(kept, whole.upper, np.inf)
        repaired(Constraints(whole.matrix * kept[len(mu) :, None], lower, upper), mu, 1 / self.scales, self.columns)

    @cached_property
    def _null_space(self) -> np.ndarray:
        """Rational rows that span what S cannot see."""
        description, d = self.geometry.description, self.geometry.d
        if self.geometry.rank == d:
            return np.zeros((0, d), object)
        scales = exactly(self.scales)
        vectors, nullity = (
            matrix_of(exactly(description.matrix[description.basis]) * scales).numer_denom()[0].nullspace()
        )
        rows = ONE * array_of(vectors).T[:nullity]
        return rows / np.abs(rows).max(axis=1, keepdims=True) * scales

    @cached_property
    def hidden(self) -> np.ndarray:
        """Steps that S cannot see and the walls can, in rows, scaled so that the walls see each about equally."""
        if not len(self._null_space):
            return np.zeros((0, self.geometry.d))
        null = floats(self._null_space)
        _, sizes, axes = np.linalg.svd(unit_rows(self.normals * self.scales)[0] @ (null / self.scales).T, False)
        return (axes[sizes > _UNSEEN] / sizes[sizes > _UNSEEN, None]) @ null

    @cached_property
    def to_hidden(self) -> np.ndarray:
        """Takes a sum of the `hidden` steps to its coefficients."""
        steps, sizes = unit_rows(self.hidden / self.scales)
        return np.linalg.pinv(steps) / sizes / self.scales[:, None]

    @cached_property
    def exact_normals(self) -> np.ndarray:
        rows = np.vstack([np.eye(self.geometry.d), self.constraints.matrix])[self.rows]
        return exactly(rows) * exactly(self.signs * self._factors)[:, None]

    def exact_walls(self, mu: np.ndarray, nearness: Rational) -> ExactWalls:
        """For steps from a feasible mu, in multiples of `scales`. Walls within `nearness` are likely to be met."""
        slacks, sizes = self.slacks(mu), exactly(unit_rows(self.normals * self.scales)[1])
        likely = np.flatnonzero(slacks <= sizes * nearness)
        likely = likely[np.unique(self.rows[likely], return_index=True)[1]]  # An equality has two walls.
        return ExactWalls(self.exact_normals * exactly(self.scales), slacks, likely.tolist())

    def multipliers(self, pushes: np.ndarray) -> np.ndarray:
        """Those of the constraints' rows, from weights of the `normals`. Empty if all are 0."""
        multipliers = np.full(len(self.constraints.lower), ZERO)
        np.subtract.at(multipliers, self.rows, exactly(pushes) * exactly(self.signs * self._factors))
        return multipliers if (multipliers != ZERO).any() else np.zeros(0)

    def _in_span(self, multipliers: np.ndarray) -> np.ndarray:
        """The largest multipliers are changed so that the rows' sum has no part that S cannot see."""
        d, used = self.geometry.d, np.flatnonzero(multipliers != ZERO)
        rows = np.vstack([np.eye(d), self.constraints.matrix])[used]
        order = np.argsort(-np.abs(floats(multipliers[used])) * unit_rows(rows * self.scales)[1])
        echelon, rank = (matrix_of(self._null_space) * matrix_of(rows[order].T)).rref()
        used, multipliers = used[order], multipliers.copy()
        for equation in array_of(echelon)[:rank]:
            multipliers[used[np.flatnonzero(equation != ZERO)[0]]] -= equation.dot(multipliers[used])
        return multipliers

    def balanced(self, witness: LowerBound, pushes: np.ndarray) -> LowerBound:
        """Directions that nearly cancel the walls' normals, with one more that makes them do so exactly."""
        geometry, constraints, multipliers = self.geometry, self.constraints, self.multipliers(pushes)
        if len(multipliers) and len(self._null_space):
            multipliers = self._in_span(multipliers)
        sides = np.where(multipliers > ZERO, constraints.lower, constraints.upper) if len(multipliers) else multipliers
        if not (multipliers != ZERO).any() or not np.isfinite(sides[multipliers != ZERO]).all():
            return witness
        directions, target = exactly(witness.directions), row_sum(constraints, multipliers)
        if geometry.has_bounds:
            last = coefficients_for(geometry, target) - directions.sum(axis=0)
        else:
            last = coefficients_for(
                geometry, target - geometry.sum_exactly(directions, exactly(np.ones(len(directions))))
            )
        return LowerBound(witness.value, np.vstack([directions, last]), multipliers=multipliers)
