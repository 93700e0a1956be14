"""`rank=`: from a set that is flat up to rounding, to a nearby one that is exactly flat."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from exactfl.data.arrays import is_diagonal
from exactfl.data.scalars import as_integer
from exactfl.errors import InvalidArgument, warn
from exactfl.sets.rank import column_units, independent_rows

NEAR = 1e-7  # The farthest that `rank=` moves a set, as a share of its radius.
AS_GIVEN: Any = object()  # In place of a rank, for a set that was accepted before.
_WEIGHT_BITS = 26

# From a matrix and a rank: a matrix of exactly that rank, and how far each of the given rows has moved.
Flatten = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]


def flat_factor(matrix: np.ndarray, rank: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The rows whose image of the ball is the ellipsoid, and a basis among them."""
    return _with_rank(matrix, rank, name, _fewer_rows, lambda rows: float(np.linalg.norm(rows, 2)))


def flat_points(matrix: np.ndarray, rank: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The points of a finite set or of a hull, and a basis among them."""
    return _with_rank(matrix, rank, name, _dependent_columns, lambda rows: float(np.linalg.norm(rows, axis=1).max()))


def apparent_rank(matrix: np.ndarray) -> int:
    """The rank that is left when axes shorter than `NEAR` of the longest are dropped."""
    lengths = np.linalg.svd(matrix, compute_uv=False)
    return int(np.count_nonzero(lengths > NEAR * lengths[0]))


def suggestion(matrix: np.ndarray) -> str:
    return f"If S is meant to be flat, pass rank={_rank_in_own_units(matrix)}."


def _rank_in_own_units(matrix: np.ndarray) -> int:
    return apparent_rank(np.ldexp(matrix, -column_units(matrix)))


def _with_rank(
    matrix: np.ndarray, rank: Any, name: str, flatten: Flatten, radius: Callable[[np.ndarray], float]
) -> tuple[np.ndarray, np.ndarray]:
    declared = rank is not None and rank is not AS_GIVEN
    rank = as_integer(rank, "rank", 0, matrix.shape[1]) if declared else rank
    basis = independent_rows(matrix, matrix)
    if basis is not None and (not declared or rank == len(basis)):
        if rank is None and not is_diagonal(matrix) and _rank_in_own_units(matrix) < len(basis):
            warn(
                f"{name} makes S nearly flat, as numbers saved with few digits do, and mu may lie far out along "
                f"its thin axes. {suggestion(matrix)} To keep S as it is, pass rank={len(basis)}."
            )
        return matrix, basis
    if not declared:
        raise InvalidArgument(f"{name} makes S flat only up to rounding. {suggestion(matrix)}")
    # A column in small units of its own keeps its accuracy, if the rank allows. Otherwise it is taken for rounding.
    own = column_units(matrix)
    common = np.frexp(np.abs(matrix).max())[1]
    for units in (own, common):
        scaled = np.ldexp(matrix, -units)
        if rank == 0 or rank != apparent_rank(scaled):
            continue
        flat, moves = flatten(scaled, rank)
        flat = np.ascontiguousarray(np.ldexp(flat, units))
        if radius(np.ldexp(moves, units - common)) <= NEAR * radius(np.ldexp(matrix, -common)):
            basis = independent_rows(flat, flat)
            if basis is not None and len(basis) == rank:
                return flat, basis
    apparent = _rank_in_own_units(matrix)
    advice = "Round it so that it is exactly flat." if apparent == rank else f"To that accuracy it has rank={apparent}."
    raise InvalidArgument(f"{name} does not make S a set of rank {rank} to within {NEAR:g} of its radius. {advice}")


def _fewer_rows(matrix: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """The longest principal axes."""
    rotation = np.linalg.svd(matrix, full_matrices=False)[0][:, :rank]
    axes = rotation.T @ matrix
    return axes, rotation @ axes - matrix


def _dependent_columns(matrix: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Keep `rank` columns, and make the others combinations of them, with so few bits that no product is rounded.

    Simple weights, such as the −1 of contrasts, are recovered exactly, and leave more bits for the kept columns.
    """
    from scipy.linalg import qr, solve_triangular

    triangle, order = qr(matrix, mode="raw", pivoting=True)[1:]
    weights = np.c_[np.eye(rank), solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:])]
    whole_weights = np.rint(np.ldexp(weights, _WEIGHT_BITS)).astype(np.int64)
    used = int(np.bitwise_or.reduce(whole_weights, axis=None))
    spare = (used & -used).bit_length() - 1
    bits = _WEIGHT_BITS - spare
    grid = column_units(matrix.T)[:, None] - (52 - bits)
    whole_rows = np.rint(np.ldexp(matrix[:, order[:rank]], -grid)).astype(np.int64)
    flat = np.ldexp((whole_rows @ (whole_weights >> spare)).astype(np.float64), grid - bits)[:, np.argsort(order)]
    return flat, flat - matrix
