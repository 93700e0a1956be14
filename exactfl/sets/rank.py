"""The exact rank of a set's matrix, and a well-conditioned basis.

The optimum jumps when S turns flat, so floats only propose a rank. An error bound or integer arithmetic proves it, and
a set whose true rank floats cannot see is refused.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from exactfl.errors import InvalidArgument

_ROUNDING = 2.0**-53
_NEGLIGIBLE_PIVOT = 2.0**-46  # Rounding leaves relative pivots of a few 1e-16, and a thin set has them at 1e-12.
_PRIME = 2**61 - 1
_LARGEST_CHARPOLY = 64  # Past this size the exact test is too slow to be worth a sharper message.
_ABOVE_ALL_EXPONENTS = 2000
_ADVICE = "If S is meant to be flat, pass a factor with fewer columns, or vertices that are exactly dependent."


def column_units(matrix: np.ndarray) -> np.ndarray:
    """The exponent of two that brings the largest entry of each column into [1/2, 1)."""
    return np.frexp(np.maximum(matrix.max(axis=0, initial=0), -matrix.min(axis=0, initial=0)))[1]


def is_diagonal(matrix: np.ndarray) -> bool:
    return matrix.shape[0] == matrix.shape[1] and np.count_nonzero(matrix != 0) == np.count_nonzero(matrix.diagonal())


def independent_rows(matrix: np.ndarray, weighted: np.ndarray, refusal: str) -> np.ndarray:
    """As many independent rows as `matrix` has rank, chosen to be well conditioned in `weighted`.

    `weighted` is `matrix` with each row divided by a positive number and rounded, with no underflow.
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
    if not independent or _rank_exceeds(matrix, rank):
        raise InvalidArgument(f"{refusal} {_ADVICE}")
    return basis


def semidefinite_factor(Q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Prove a symmetric Q semidefinite. Return a definite principal block of its rank, and F with FᵀF ≈ Q."""
    diagonal = Q.diagonal()
    if (diagonal < 0).any() or Q[diagonal == 0].any():
        raise _indefinite()
    if is_diagonal(Q):
        return np.flatnonzero(diagonal), np.diag(np.sqrt(diagonal))
    from scipy.linalg.lapack import dpstrf

    units = np.frexp(np.sqrt(diagonal))[1]
    with np.errstate(over="ignore"):
        scaled = np.ldexp(Q, -np.add.outer(units, units))
    if np.abs(scaled).max() > 1:  # No entry of a semidefinite matrix exceeds the largest on its diagonal.
        raise _indefinite()
    triangle, order, rank, _ = dpstrf(scaled, tol=_NEGLIGIBLE_PIVOT)
    basis = np.sort(order[:rank] - 1)
    # With a definite block of its own rank, Q has a zero Schur complement, and so is semidefinite.
    if not _floats_prove_definite(scaled[np.ix_(basis, basis)]) or _rank_exceeds(Q, rank):
        raise _metric_refusal(Q, scaled)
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


def _integers(matrix: np.ndarray, axis: int | None = 0) -> Any:
    """The matrix in flint's integers, with each column (for `axis=None`, the whole) scaled by a power of two."""
    from flint import fmpz_mat

    fractions, exponents = np.frexp(matrix)
    mantissas = np.ldexp(fractions, 53).astype(np.int64)
    spare = np.bitwise_count((mantissas & -mantissas) - 1) * (mantissas != 0)  # Trailing zero bits.
    exponents = np.where(mantissas == 0, _ABOVE_ALL_EXPONENTS, exponents + spare)  # A zero must not set the scale.
    shifts = exponents - exponents.min(axis=axis)
    return fmpz_mat(((mantissas >> spare).astype(object) << shifts.astype(object)).tolist())


def _metric_refusal(Q: np.ndarray, scaled: np.ndarray) -> InvalidArgument:
    """Say which of the two causes keeps Q from being proved semidefinite of a visible rank."""
    if np.linalg.eigvalsh(scaled)[0] < -(len(Q) ** 2) * _NEGLIGIBLE_PIVOT:
        return _indefinite()
    advice = "If S is meant to be flat, pass a factor with fewer columns: Ellipsoid(factor=L) for the metric L·Lᵀ."
    if len(Q) > _LARGEST_CHARPOLY:
        return InvalidArgument(f"metric is singular up to rounding, so it is indefinite or S is nearly flat. {advice}")
    # No eigenvalue of Q is negative exactly when no coefficient of det(x·I + Q) is.
    if min((-_integers(Q, axis=None)).charpoly().coeffs()) < 0:
        return InvalidArgument(f"metric is indefinite, though only by rounding: it must be semidefinite. {advice}")
    return InvalidArgument(f"metric makes S flat only up to rounding. {advice}")


def _indefinite() -> InvalidArgument:
    return InvalidArgument("metric is indefinite: it must be positive semidefinite.")
