"""Norms in the raw form that a kernel can differentiate, with the simplex method for those that are linear programs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from exactfl.numerics.compilation import kernel, step
from exactfl.runtime.interrupts import keeping_interrupts
from exactfl.sets.span import normalised

EUCLIDEAN, LARGEST, SUM, ATOMIC = range(4)

_OPTIMALITY_TOLERANCE = 1e-10
_GAP = 1e-9
_PIVOT_TOLERANCE = 1e-7
_ROWS_PER_FACTORISATION = 256
_BOLD_PIVOTS, _MOST_PIVOTS = 20, 100  # For each dimension. After the bold ones, a cycle is suspected.


class CompiledNorm(NamedTuple):
    """`‖Mx‖₂`, `‖Mx‖∞`, `‖Mx‖₁`, or the atomic norm `min {‖c‖₁ : Mᵀc = x}`, by `formula`.

    M is `matrix` (p×d), and the identity if that has no rows. The atomic norm is a linear program. It keeps its
    last `basis` (d rows of M), their `signs` and `inverse`, because successive arguments are a pivot or two apart.
    """

    formula: int
    matrix: np.ndarray
    basis: np.ndarray
    signs: np.ndarray
    inverse: np.ndarray
    coefficients: np.ndarray
    entering: np.ndarray


def compiled_norm(formula: int, d: int, matrix: np.ndarray | None = None) -> CompiledNorm:
    """Lay out a norm on R^d for `norm_and_subgradient`. An atomic norm's matrix must have rank d."""
    matrix = np.empty((0, d)) if matrix is None else np.array(matrix, dtype=np.float64, order="C")
    if formula != ATOMIC and matrix.shape == (d, d) and np.array_equal(matrix, np.eye(d)):
        matrix = np.empty((0, d))
    size = d if formula == ATOMIC else 0
    basis = np.zeros(size, dtype=np.int64)
    if formula == ATOMIC:
        basis[:] = qr((matrix / np.abs(matrix).max(axis=0)).T, mode="r", pivoting=True)[1][:d]
    norm = CompiledNorm(formula, matrix, basis, np.ones(size), np.empty((size, size)), np.empty(size), np.empty(size))
    refactor(norm)
    return norm


def refactor(norm: CompiledNorm) -> None:
    """Clear the rounding errors that pivots have left in the inverse."""
    if norm.formula == ATOMIC:
        norm.inverse[:] = np.linalg.inv(norm.matrix[norm.basis]).T


@keeping_interrupts()
def checked_subgradients(norm: CompiledNorm, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A subgradient at each row of an n×d array, and whether it is optimal. Near copies in M can defeat pivots."""
    subgradients, optimal = np.empty(vectors.shape), np.empty(len(vectors), dtype=bool)
    for first in range(0, len(vectors), _ROWS_PER_FACTORISATION):
        batch = slice(first, first + _ROWS_PER_FACTORISATION)
        refactor(norm)
        _fill_subgradients(
            norm, normalised(np.ascontiguousarray(vectors[batch]))[0], subgradients[batch], optimal[batch]
        )
    return subgradients, optimal


def subgradients_of_rows(norm: CompiledNorm, vectors: np.ndarray) -> np.ndarray:
    return checked_subgradients(norm, vectors)[0]


def norms_of_rows(norm: CompiledNorm, vectors: np.ndarray) -> np.ndarray:
    """The norm of each row of an n×d array."""
    return np.vecdot(vectors, subgradients_of_rows(norm, vectors))


@kernel
def _fill_subgradients(norm: CompiledNorm, vectors: np.ndarray, subgradients: np.ndarray, optimal: np.ndarray) -> None:
    for row in range(len(vectors)):
        value = norm_and_subgradient(norm, vectors[row], subgradients[row])
        optimal[row] = norm.formula != ATOMIC or _primal_value(norm, vectors[row]) <= value * (1 + _GAP)


@step
def _primal_value(norm: CompiledNorm, x: np.ndarray) -> float:
    """‖c‖₁ for the basis's coefficients, plus what Mᵀc lacks of x."""
    total = 0.0
    for j in range(len(x)):
        rest = x[j]
        for place in range(len(x)):
            rest -= norm.coefficients[place] * norm.matrix[norm.basis[place], j]
        total += abs(norm.coefficients[j]) + abs(rest)
    return total


@step
def norm_and_subgradient(norm: CompiledNorm, x: np.ndarray, subgradient: np.ndarray) -> float:
    """Return the norm of x (d), and write a subgradient there."""
    if norm.formula == ATOMIC:
        return _atomic_norm(norm, x, subgradient)
    matrix = norm.matrix
    for j in range(len(x)):
        subgradient[j] = 0.0
    total, top_row, top_entry = 0.0, 0, 0.0
    for row in range(len(matrix) or len(x)):
        entry = _row_product(matrix, row, x) if len(matrix) else x[row]
        if norm.formula == EUCLIDEAN:
            total += entry * entry
            _add_row(matrix, row, entry, subgradient)
        elif norm.formula == SUM:
            total += abs(entry)
            _add_row(matrix, row, np.sign(entry), subgradient)
        elif abs(entry) > total:
            total, top_row, top_entry = abs(entry), row, entry
    if norm.formula == LARGEST:
        _add_row(matrix, top_row, np.sign(top_entry), subgradient)
    elif norm.formula == EUCLIDEAN and total > 0:
        total = np.sqrt(total)
        for j in range(len(x)):
            subgradient[j] /= total
    return total


@step
def _row_product(matrix: np.ndarray, row: int, x: np.ndarray) -> float:
    total = 0.0
    for j in range(len(x)):
        total += matrix[row, j] * x[j]
    return total


@step
def _add_row(matrix: np.ndarray, row: int, weight: float, target: np.ndarray) -> None:
    if len(matrix) == 0:
        target[row] += weight
    else:
        for j in range(len(target)):
            target[j] += weight * matrix[row, j]


@step
def _atomic_norm(norm: CompiledNorm, x: np.ndarray, dual: np.ndarray) -> float:
    """The simplex method. Every basis is feasible with the right signs, and optimal once `abs(M·dual) ≤ 1`."""
    d = len(x)
    for place in range(d):
        norm.coefficients[place] = _row_product(norm.inverse, place, x)
        if norm.coefficients[place] != 0:
            norm.signs[place] = np.sign(norm.coefficients[place])
    pivots, reach = 0, 1.0
    while True:
        for j in range(d):
            dual[j] = 0.0
        for place in range(d):
            _add_row(norm.inverse, place, norm.signs[place], dual)
        cautious = pivots > _BOLD_PIVOTS * d
        row, reach = _entering_row(norm.matrix, dual, cautious)
        if row < 0 or pivots > _MOST_PIVOTS * d + len(norm.matrix) or not _pivot(norm, row, reach, cautious):
            break
        pivots += 1
    if row >= 0:
        reach = _entering_row(norm.matrix, dual, False)[1]
    # Should rounding stop the pivots early, the scaled dual is still feasible.
    total = 0.0
    for j in range(d):
        dual[j] /= abs(reach)
        total += dual[j] * x[j]
    return total


@step
def _entering_row(matrix: np.ndarray, dual: np.ndarray, take_first: bool) -> tuple[int, float]:
    """The most violated row, or the first (Bland's rule, which cannot cycle), and its product. Else (−1, 1)."""
    best, reach = -1, 1.0
    for row in range(len(matrix)):
        product = _row_product(matrix, row, dual)
        if abs(product) > max(abs(reach), 1 + _OPTIMALITY_TOLERANCE):
            best, reach = row, product
            if take_first:
                break
    return best, reach


@step
def _first_to_vanish(norm: CompiledNorm, sign: float) -> tuple[int, float]:
    """The place of the basic coefficient that reaches 0 first as the entering one grows, and when. Else −1."""
    first, distance = -1, np.inf
    for place in range(len(norm.basis)):
        rate = sign * norm.signs[place] * norm.entering[place]
        if rate > _PIVOT_TOLERANCE:
            ratio = max(norm.signs[place] * norm.coefficients[place], 0.0) / rate
            if ratio < distance or (ratio == distance and norm.basis[place] < norm.basis[first]):
                first, distance = place, ratio
    return first, distance


@step
def _pivot(norm: CompiledNorm, row: int, reach: float, cautious: bool) -> bool:
    """Move weight onto ±M[row], and swap it for a basic row whose coefficient that brings to 0.

    Unless `cautious`, coefficients pass through 0 for as long as ‖c‖₁ still falls, as Barrodale and Roberts do.
    """
    d, sign, gain = len(norm.basis), np.sign(reach), abs(reach) - 1
    for place in range(d):
        norm.entering[place] = _row_product(norm.inverse, place, norm.matrix[row])
    while True:
        leaving, distance = _first_to_vanish(norm, sign)
        if leaving < 0:
            return False
        gain -= 2 * abs(norm.entering[leaving])
        if cautious or gain <= 0:
            break
        norm.signs[leaving] *= -1
    for j in range(d):
        norm.inverse[leaving, j] /= norm.entering[leaving]
    for place in range(d):
        if place != leaving:
            norm.coefficients[place] -= sign * distance * norm.entering[place]
            for j in range(d):
                norm.inverse[place, j] -= norm.entering[place] * norm.inverse[leaving, j]
    norm.basis[leaving], norm.signs[leaving], norm.coefficients[leaving] = row, sign, sign * distance
    return True
