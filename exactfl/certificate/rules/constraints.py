"""The minimum of H over the points that meet some linear constraints.

Let multipliers y of the constraints' rows A_j have Σ u_i = Σ y_j·A_j exactly. Give a row its lower side if y_j > 0, and
its upper side if y_j < 0. Then y_j·<A_j, x> ≥ y_j·side_j at every feasible x, so the directions' cuts sum to

    Σ γ(u_i)·H(x)  ≥  Σ TM(<z_k, u_i>) + Σ y_j·(side_j − <A_j, mu>)

H(mu) bounds that minimum from above only if mu is feasible, exactly.
"""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from exactfl.certificate.format.constraints import Constraints
from exactfl.certificate.format.container import demand
from exactfl.certificate.geometry.base import Geometry
from exactfl.numerics.rationals import ZERO, Budget, Rational, array_of, exactly, matrix_of, rational

_MATRICES: WeakKeyDictionary[Constraints, Any] = WeakKeyDictionary()


def check_constraints(constraints: Constraints, d: int) -> None:
    matrix, lower, upper = constraints.matrix, constraints.lower, constraints.upper
    fits = matrix.ndim == 2 and matrix.shape[1] == d and lower.shape == upper.shape == (d + len(matrix),)
    fits = fits and matrix.dtype == lower.dtype == upper.dtype == np.float64
    finite = fits and np.isfinite(matrix).all() and (lower < np.inf).all() and (upper > -np.inf).all()
    demand(finite, "the constraints are malformed")
    demand(constraints.is_within_limits, "the constraints are past the limits on size")


def _matrix(constraints: Constraints) -> Any:
    if constraints not in _MATRICES:
        _MATRICES[constraints] = matrix_of(constraints.matrix)
    return _MATRICES[constraints]


def row_values(constraints: Constraints, mu: np.ndarray) -> np.ndarray:
    return np.concatenate([exactly(mu), array_of(_matrix(constraints) * matrix_of(mu[:, None]))[:, 0]])


def row_sum(constraints: Constraints, multipliers: np.ndarray) -> np.ndarray:
    d = constraints.matrix.shape[1]
    return exactly(multipliers[:d]) + array_of(matrix_of(multipliers[d:]) * _matrix(constraints))[0]


def violations(constraints: Constraints, values: np.ndarray) -> np.ndarray:
    """For each row, how far its value is above its upper side, or below its lower one as a negative number, or 0."""
    found = np.full(len(values), ZERO)
    for sides, beyond in ((constraints.lower, np.less), (constraints.upper, np.greater)):
        rows = np.flatnonzero(np.isfinite(sides))
        differences = values[rows] - exactly(sides[rows])
        found[rows] = np.where(beyond(differences, ZERO), differences, found[rows])
    return found


def violation(constraints: Constraints | None, mu: np.ndarray) -> Rational:
    """The most by which mu misses a side. It is 0 exactly when mu is feasible."""
    return ZERO if constraints is None else np.abs(violations(constraints, row_values(constraints, mu))).max()


def check_feasible(constraints: Constraints | None, mu: np.ndarray) -> None:
    demand(not violation(constraints, mu), "the point that bounds the minimum is not feasible")


def pressure(constraints: Constraints, multipliers: np.ndarray, mu: np.ndarray) -> Rational:
    """Σ y_j·(side_j − <A_j, mu>), which is at most <x − mu, Σ y_j·A_j> at every feasible x."""
    found = ZERO
    for row, (y, value) in enumerate(zip(exactly(multipliers), row_values(constraints, mu), strict=True)):
        if y:
            side = float((constraints.lower if y > 0 else constraints.upper)[row])
            demand(np.isfinite(side), "a multiplier presses on a side that its constraint does not have")
            found += y * (rational(side) - value)
    return found


def check_balance(geometry: Geometry, directions: np.ndarray, members: np.ndarray, target: np.ndarray) -> None:
    """The directions, or a finite set's multiples of its members, must sum to the target."""
    description = geometry.description
    if not geometry.convex:
        total = array_of(matrix_of(directions.T) * matrix_of(description.matrix[members]))[0]
    elif geometry.has_bounds:  # A direction's coefficients are its products with the basis, which need no inverse.
        total, target = exactly(directions).sum(axis=0), geometry.normals_exactly(description.basis).dot(target)
    else:
        total = geometry.slopes_exactly(exactly(directions).sum(axis=0)[None], Budget())[0]
    demand((total == target).all(), "the directions do not sum to the multiples of the constraints")
