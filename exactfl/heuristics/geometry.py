"""The set S as Algorithm 1 needs it: as given, or in coordinates that make it nearly a ball."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from exactfl.data.arrays import is_diagonal
from exactfl.heuristics.frame import Frame, lengths
from exactfl.heuristics.norms import ATOMIC, EUCLIDEAN, LARGEST, SUM, RawNorm, raw_norm
from exactfl.sets import SymmetricSet
from exactfl.sets.rank import column_units

_ROUNDING_STEPS = 30
_ROUNDING_WORK = 10**9  # In multiplications. A large set takes fewer steps.
_WIDEST_UNITS = 16  # In powers of two.


@dataclass(frozen=True, eq=False)
class Geometry:
    """A frame, the norm of S in it, and the regulariser `weight·penalty(ν)²/4`."""

    frame: Frame
    norm: RawNorm
    penalty: RawNorm
    weight: float = 1.0


def defining_rows(S: SymmetricSet) -> tuple[np.ndarray, np.ndarray]:
    """A matrix M, and the indices of a basis among its rows.

    By S's kind, S is `abs(Mv) ≤ 1`, or ±rows and perhaps their hull, or `Mᵀ·B_2`.
    """
    return S._norm.span.matrix, S._norm.span.basis


def is_ellipsoid(S: SymmetricSet) -> bool:
    return S.description.kind in ("factor", "metric")


def norm_within_ball(S: SymmetricSet) -> tuple[RawNorm, float]:
    """The norm of S/R, and R, which is S's circumradius or, for facets, at most √d times that."""
    rows = defining_rows(S)[0]
    if S.description.kind == "facets":
        radius = float(np.hypot.reduce(S.norm(np.eye(S.d))))
        if len(rows) > S.d:
            return raw_norm(ATOMIC, S.d, rows * radius), radius
        return raw_norm(SUM, S.d, np.linalg.inv(rows).T / radius), radius
    if is_ellipsoid(S) and not is_diagonal(rows):
        radius = float(np.linalg.norm(rows, 2))
    else:
        radius = float(np.hypot.reduce(rows, axis=1, initial=0).max())
    radius = radius or 1.0
    return raw_norm(EUCLIDEAN if is_ellipsoid(S) else LARGEST, S.d, rows / radius), radius


def rounded(S: SymmetricSet, centre: np.ndarray) -> Geometry:
    """Coordinates on the span of S in which the penalty, S's gauge, has a unit ball of inradius about 1."""
    rows, basis = defining_rows(S)
    seen = np.flatnonzero(rows.any(axis=0))
    units = column_units(rows)[seen]
    shape, axes = _round_factors(np.ldexp(rows[:, seen], -units), basis, is_ellipsoid(S))
    rank = len(basis)
    if is_diagonal(axes):  # A frame takes a diagonal matrix as a vector.
        axes = axes.diagonal()
        inverse = 1 / axes
    else:
        inverse = _right_inverse(axes, units)

    # With M = shape·axes, a direction's coordinates are axes·v for facets, and a point's are axes·x otherwise.
    largest, least = raw_norm(LARGEST, rank, shape), raw_norm(SUM if shape is None else ATOMIC, rank, shape)
    if S.description.kind == "facets":
        return Geometry(Frame(centre, seen, -units, inverse, axes), least, largest)
    frame = Frame(centre, seen, units, axes.T, inverse.T)
    if is_ellipsoid(S):
        return Geometry(frame, raw_norm(EUCLIDEAN, rank), raw_norm(EUCLIDEAN, rank))
    # By John's theorem the hull now holds the ball of radius 1/√rank.
    return Geometry(frame, largest, least, weight=1 / max(rank, 1))


def _round_factors(rows: np.ndarray, basis: np.ndarray, smooth: bool) -> tuple[np.ndarray | None, np.ndarray]:
    """`rows = shape·axes`, where `shape` describes a round set. It is None for the identity or the Euclidean ball."""
    axes, present = rows[basis], rows[rows.any(axis=1)]
    if len(present) == len(basis):
        return None, axes
    coordinates = present @ np.linalg.pinv(axes, rcond=0)
    steps = 1 if smooth else np.clip(_ROUNDING_WORK // (coordinates.size * len(basis)), 1, _ROUNDING_STEPS)
    # Titterington's updates: the weights tend to those of the smallest ellipsoid around ±rows.
    weights = np.ones(len(present))
    for _ in range(steps):
        root = np.linalg.cholesky(coordinates.T * weights @ coordinates)
        shape = solve_triangular(root, coordinates.T, lower=True).T
        weights *= np.vecdot(shape, shape)
    if smooth:
        return None, root.T @ axes
    longest = lengths(shape).max()
    return shape / longest, longest * root.T @ axes


def _right_inverse(axes: np.ndarray, units: np.ndarray) -> np.ndarray:
    """For a flat S, the one that moves along S's span, unless units far apart would cost it its accuracy."""
    if len(axes) == len(units):
        return np.linalg.inv(axes)
    sizes = np.ldexp(1.0, np.maximum(units - units.max(), -_WIDEST_UNITS))
    return sizes[:, None] * np.linalg.pinv(axes * sizes, rcond=0)
