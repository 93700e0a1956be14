"""Algorithm 1's regulariser: from S as it is given, or in coordinates that make S nearly a ball."""

from __future__ import annotations

from dataclasses import dataclass
from functools import singledispatch

import numpy as np
from scipy.linalg import solve_triangular

from exactfl.data.arrays import is_diagonal
from exactfl.heuristics.normalisation import Normalisation, lengths
from exactfl.sets.base import Norm
from exactfl.sets.compiled import ATOMIC, EUCLIDEAN, LARGEST, SUM, CompiledNorm, compiled_norm
from exactfl.sets.ellipsoid import Length, ProductLength
from exactfl.sets.polyhedral import LeastCombination
from exactfl.sets.rank import column_units
from exactfl.sets.span import RowSpan

_ROUNDING_STEPS = 30
_ROUNDING_WORK = 10**9  # In multiplications. A large set takes fewer steps.
_WIDEST_UNITS = 16  # In powers of two.


@dataclass(frozen=True, eq=False)
class Regulariser:
    """A normalisation, the norm of S in it, and the regulariser `weight·penalty(ν)²/4`."""

    normalisation: Normalisation
    norm: CompiledNorm
    penalty: CompiledNorm
    weight: float = 1.0


@singledispatch
def norm_within_ball(norm: Norm) -> tuple[CompiledNorm, float]:
    """From the norm of S: that of S/R, and R, which is S's circumradius or, for facets, at most √d times that."""
    rows = norm.span.matrix
    radius = float(np.hypot.reduce(rows, axis=1, initial=0).max()) or 1.0
    return compiled_norm(LARGEST, rows.shape[1], rows / radius), radius


@norm_within_ball.register
def _(norm: LeastCombination) -> tuple[CompiledNorm, float]:
    rows, d = norm.span.matrix, len(norm.span.basis)
    radius = float(np.hypot.reduce(norm.values(np.eye(d))))
    if len(rows) > d:
        return compiled_norm(ATOMIC, d, rows * radius), radius
    return compiled_norm(SUM, d, np.linalg.inv(rows).T / radius), radius


@norm_within_ball.register
def _(norm: ProductLength) -> tuple[CompiledNorm, float]:
    rows = norm.span.matrix
    radius = float(np.abs(rows).max() if is_diagonal(rows) else np.linalg.norm(rows, 2)) or 1.0
    return compiled_norm(EUCLIDEAN, rows.shape[1], rows / radius), radius


@norm_within_ball.register
def _(norm: Length) -> tuple[CompiledNorm, float]:
    return compiled_norm(EUCLIDEAN, len(norm.span.basis)), 1.0


@singledispatch
def rounded(norm: Norm, centre: np.ndarray) -> Regulariser:
    """From the norm of S: coordinates on its span in which the penalty, S's gauge, has a ball of inradius about 1."""
    shape, normalisation = _round_span(norm.span, centre, smooth=False)
    rank = len(norm.span.basis)
    # By John's theorem the hull now holds the ball of radius 1/√rank.
    return Regulariser(normalisation, *_dual_norms(shape, rank), weight=1 / max(rank, 1))


@rounded.register
def _(norm: LeastCombination, centre: np.ndarray) -> Regulariser:
    # Facets act on directions, so points take the dual map.
    shape, primal = _round_span(norm.span, centre, smooth=False)
    dual = Normalisation(centre, primal.seen, -primal.units, primal.backward.T, primal.forward.T)
    return Regulariser(dual, *_dual_norms(shape, len(norm.span.basis))[::-1])


@rounded.register
def _(norm: ProductLength, centre: np.ndarray) -> Regulariser:
    length = compiled_norm(EUCLIDEAN, len(norm.span.basis))
    return Regulariser(_round_span(norm.span, centre, smooth=True)[1], length, length)


@rounded.register
def _(norm: Length, centre: np.ndarray) -> Regulariser:
    length = compiled_norm(EUCLIDEAN, len(centre))
    return Regulariser(Normalisation.euclidean(centre), length, length)


def _dual_norms(shape: np.ndarray | None, rank: int) -> tuple[CompiledNorm, CompiledNorm]:
    """`‖shape·x‖∞` and its dual."""
    return compiled_norm(LARGEST, rank, shape), compiled_norm(SUM if shape is None else ATOMIC, rank, shape)


def _round_span(span: RowSpan, centre: np.ndarray, *, smooth: bool) -> tuple[np.ndarray | None, Normalisation]:
    """The round `shape` in `M = shape·axes`, and the map x ↦ axes·x."""
    seen = np.flatnonzero(span.matrix.any(axis=0))
    units = column_units(span.matrix)[seen]
    shape, axes = _round_factors(np.ldexp(span.matrix[:, seen], -units), span.basis, smooth)
    if is_diagonal(axes):  # A normalisation takes a diagonal matrix as a vector.
        return shape, Normalisation(centre, seen, units, axes.diagonal(), 1 / axes.diagonal())
    return shape, Normalisation(centre, seen, units, axes.T, _right_inverse(axes, units).T)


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
