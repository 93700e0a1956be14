"""The exact rank of a set's matrix, and a well-conditioned basis.

The optimum jumps when S turns flat, so floats only propose a rank. An error bound or integer arithmetic proves it, and
a set whose true rank floats cannot see is refused.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from exactfl.data.arrays import is_diagonal

_ROUNDING = 2.0**-53
_NEGLIGIBLE_PIVOT = 2.0**-46  # Rounding leaves relative pivots of a few 1e-16, and a thin set has them at 1e-12.
_PRIME = 2**61 - 1
_ABOVE_ALL_EXPONENTS = 2000


def column_units(matrix: np.ndarray) -> np.ndarray:
    """The exponent of two that brings the largest entry of each column into [1/2, 1)."""
    return np.frexp(np.maximum(matrix.max(axis=0, initial=0), -matrix.min(axis=0, initial=0)))[1]


def independent_rows(matrix: np.ndarray, weighted: np.ndarray) -> np.ndarray | None:
    """As many independent rows as `matrix` has rank, chosen to be well conditioned in `weighted`.

    `weighted` is `matrix` with each row divided by a positive number and rounded, with no underflow.
    The answer is None if floats cannot see the rank.
    """
    if is_diagonal(matrix):
        return np.flatnonzero(matrix.diagonal())
    from scipy.linalg import qr

    scaled = np.ldexp(weighted, -column_units(weighted))
    triangle, order = qr(scaled.T, mode="r", pivoting=True, check_finite=False)
    pivots = np.abs(triangle.diagonal())
    rank = int(np.count_nonzero(pivots > _NEGLIGIBLE_PIVOT * pivots[0]))
    basis = np.sort(order[:rank])
    independent = _floats_prove_independent(scaled[basis]) or _integers(matrix[basis]).rank() == rank
    return basis if independent and not _rank_exceeds(matrix, rank) else None


def semidefinite_factor(Q: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """A definite principal block of Q's rank, and F with FᵀF ≈ Q, if the symmetric Q can be proved semidefinite."""
    diagonal = Q.diagonal()
    if (diagonal < 0).any() or Q[diagonal == 0].any():
        return None
    if is_diagonal(Q):
        return np.flatnonzero(diagonal), np.diag(np.sqrt(diagonal))
    from scipy.linalg.lapack import dpstrf

    units = np.frexp(np.sqrt(diagonal))[1]
    with np.errstate(over="ignore"):
        scaled = np.ldexp(Q, -np.add.outer(units, units))
    if np.abs(scaled).max() > 1:  # No entry of a semidefinite matrix exceeds the largest on its diagonal.
        return None
    triangle, order, rank, _ = dpstrf(scaled, tol=_NEGLIGIBLE_PIVOT)
    basis = np.sort(order[:rank] - 1)
    # With a definite block of its own rank, Q has a zero Schur complement, and so is semidefinite.
    if not _floats_prove_definite(scaled[np.ix_(basis, basis)]) or _rank_exceeds(Q, rank):
        return None
    return basis, np.ldexp(np.triu(triangle)[:rank, np.argsort(order)], units)


def _floats_prove_independent(rows: np.ndarray) -> bool:
    """The rows of B are independent if ‖B·R − I‖ < 1 for some R. The bound also covers one rounding of B itself."""
    count, d = rows.shape
    if count == 0:
        return True
    try:
        inverse = np.linalg.inv(rows) if count == d else np.linalg.pinv(rows, rcond=0)
    except np.linalg.LinAlgError:
        return False
    residual = np.abs(rows @ inverse - np.eye(count)).sum(axis=1)
    rounding = 2 * (d + 2) * _ROUNDING * (np.abs(rows) @ np.abs(inverse).sum(axis=1))
    return bool((residual + rounding).max() < 0.5)


def _floats_prove_definite(Q: np.ndarray) -> bool:
    """A Cholesky factorisation that runs to its end is exact for a matrix within γ_{n+1}·trace of the one given.

    So Q is definite if it runs to its end on Q less a larger multiple of the identity.
    """
    margin = 2 * (len(Q) + 2) * _ROUNDING * Q.trace()
    try:
        np.linalg.cholesky(Q - margin * np.eye(len(Q)))
    except np.linalg.LinAlgError:
        return False
    return True


def _rank_exceeds(matrix: np.ndarray, rank: int) -> bool:
    if rank == min(matrix.shape):
        return False
    matrix = matrix[np.ix_(matrix.any(axis=1), matrix.any(axis=0))]  # Zero rows and columns may explain it all.
    if rank == min(matrix.shape):
        return False
    from flint import nmod_mat

    integers = _integers(matrix)
    # The rank modulo a prime is never larger, and is far quicker to find.
    return nmod_mat(integers, _PRIME).rank() > rank or integers.rank() > rank


def _integers(matrix: np.ndarray) -> Any:
    """The matrix in flint's integers, with each column scaled by a power of two."""
    from flint import fmpz_mat

    fractions, exponents = np.frexp(matrix)
    mantissas = np.ldexp(fractions, 53).astype(np.int64)
    spare = np.bitwise_count((mantissas & -mantissas) - 1) * (mantissas != 0)  # Trailing zero bits.
    exponents = np.where(mantissas == 0, _ABOVE_ALL_EXPONENTS, exponents + spare)  # A zero must not set the scale.
    shifts = exponents - exponents.min(axis=0)
    return fmpz_mat(((mantissas >> spare).astype(object) << shifts.astype(object)).tolist())
