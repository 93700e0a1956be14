"""Exact numbers: conversions, rounding in a chosen direction, square roots, and linear systems within a budget."""

from __future__ import annotations

import math
import numbers
import sys
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq, fmpq_mat, fmpz_mat, nmod_mat

from exactfl.errors import InvalidCertificate
from exactfl.numerics.enclosure import ROUNDOFF, UNDERFLOW, Enclosure

Rational = Any  # flint's fmpq
ZERO: Rational = fmpq(0)
ONE: Rational = fmpq(1)
_LARGEST = fmpq(int(sys.float_info.max))
PRIME = 2**61 - 1
_WORK_PER_WORD = 1 << 12


def rational(value: Any) -> Rational:
    return value if isinstance(value, fmpq) else fmpq(*value.as_integer_ratio())


@numbers.Rational.register
class _LowestTerms(NamedTuple):
    numerator: int
    denominator: int


def fraction(value: Rational) -> Fraction:
    """Given two integers, Fraction would reduce them again, in time that is quadratic in their length."""
    terms: Any = _LowestTerms(int(value.p), int(value.q))
    return Fraction(terms)


def matrix_of(array: np.ndarray) -> Any:
    """A float or rational array as flint's matrix. A vector becomes one row."""
    array = np.atleast_2d(array)
    return fmpq_mat(array.shape[0], array.shape[1], exactly(array).ravel().tolist())


def integer_matrix(array: np.ndarray) -> Any:
    return fmpz_mat(len(array), array.shape[1], array.ravel().tolist())


def array_of(matrix: Any) -> np.ndarray:
    return np.array(matrix.entries(), dtype=object).reshape(matrix.nrows(), matrix.ncols())


def exactly(array: np.ndarray) -> np.ndarray:
    """An array of rationals with the same shape and values."""
    return _converted(array, rational, np.full(array.shape, ZERO))


def _converted(array: np.ndarray, convert: Callable[[Any], Any], zeros: np.ndarray) -> np.ndarray:
    """Zeros are passed over, since a direction in the hull of many vertices has little else."""
    others = array.astype(bool)
    zeros[others] = [convert(entry) for entry in array[others].tolist()]
    return zeros


def nearest(value: Rational) -> float:
    if abs(value) > _LARGEST:
        return math.inf if value > 0 else -math.inf
    return int(value.p) / int(value.q)


def floats(array: np.ndarray) -> np.ndarray:
    """The nearest float to each entry of a float or rational array."""
    return _converted(array, nearest, np.zeros(array.shape)) if array.dtype == object else array


def round_up(value: Rational) -> float:
    result = max(nearest(value), -sys.float_info.max)
    return result if result == math.inf or rational(result) >= value else math.nextafter(result, math.inf)


def round_down(value: Rational) -> float:
    return 0.0 - round_up(-value)


def identity(size: int) -> np.ndarray:
    return np.eye(size, dtype=int).astype(object) * ONE


def power_of_two(exponent: int) -> Rational:
    return fmpq(1 << int(exponent)) if exponent >= 0 else fmpq(1, 1 << -int(exponent))


def exponent_of(value: Rational) -> int:
    """Within 1 of the binary logarithm of its size, and -1 for 0."""
    return int(value.p.bit_length() - value.q.bit_length())


def root_up(square: Rational) -> Rational:
    """At least the square root, within 2^-128 of it, and equal to it when that is rational."""
    scaled = square.p * square.q << 256
    root = scaled.isqrt()
    return fmpq(root + int(root * root != scaled), square.q << 128)


def trimmed_mean(values: Iterable[Rational], trim: int) -> Rational:
    ordered = sorted(values, key=lambda value: (nearest(value), value))  # Floats compare far faster.
    return sum(ordered[trim : len(ordered) - trim], ZERO) / (len(ordered) - 2 * trim)


def enclose(array: np.ndarray) -> Enclosure:
    """A float or rational array as an enclosure. A vector becomes one row."""
    array = np.atleast_2d(array)
    if array.dtype != object:
        return Enclosure.of(array)
    high = floats(array)
    if not np.isfinite(high).all():
        return Enclosure(high, np.zeros(high.shape), np.full(high.shape, np.inf))
    rest = array - exactly(high)
    low = floats(rest)
    return Enclosure(high, low, np.where(rest != ZERO, 2 * ROUNDOFF * np.abs(low) + UNDERFLOW, 0.0))


def is_longer(row: np.ndarray, bits: int) -> bool:
    """Whether a numerator or the common denominator, which products with the row carry, has more bits than this."""
    common = ONE.q
    for entry in map(rational, row[row.astype(bool)].tolist()):
        common = common.lcm(entry.q)
        if max(entry.p.bit_length(), common.bit_length()) > bits:
            return True
    return False


class TooMuchWork(InvalidCertificate):
    """Floats cannot decide a condition, and exact arithmetic would be out of proportion to the file."""

    def __init__(self, reason: str = "a bound is too close to decide within the limit on exact work") -> None:
        super().__init__(reason)


class Budget:
    """The work that exact linear systems may take: an allowance, and a multiple of the words in their right sides."""

    def __init__(self, allowance: float = math.inf) -> None:
        self._left = allowance

    def spend(self, work: int, words: int) -> None:
        self._left += _WORK_PER_WORD * words - work
        if self._left < 0:
            raise TooMuchWork


def _cleared(rows: np.ndarray) -> tuple[list[list[Any]], np.ndarray]:
    """Each row as integers, and the denominator that restores it."""
    pairs = [matrix_of(row).numer_denom() for row in rows]
    return [integers.entries() for integers, _ in pairs], np.array([fmpq(common) for _, common in pairs], dtype=object)


def modular_rank(matrix: np.ndarray) -> int:
    """At most the rank, and nearly always equal to it. No number on the way is longer than a word."""
    return nmod_mat(fmpz_mat(_cleared(matrix)[0]), PRIME).rank()


def _determinant_words(matrix: np.ndarray) -> int:
    """The length of Hadamard's bound on the determinant, once each row of floats is scaled to integers."""
    fractions, tops = np.frexp(matrix)
    mantissas = np.ldexp(fractions, 53).astype(np.int64)
    bottoms = tops - 54 + np.frexp(mantissas & -mantissas)[1]  # The exponent of the lowest bit that is set.
    used = matrix != 0
    bits = tops.max(axis=1, where=used, initial=-1074) - bottoms.min(axis=1, where=used, initial=1024)
    return math.ceil((bits.sum() + len(matrix) * math.log2(len(matrix)) / 2) / 64)


class LinearSystem:
    """An invertible matrix A of floats. Its solutions are about d times as long as its entries, so they are charged."""

    def __init__(self, matrix: np.ndarray) -> None:
        self._matrix, self._words = matrix, _determinant_words(matrix)

    @cached_property
    def _integers(self) -> tuple[Any, np.ndarray]:
        rows, denominators = _cleared(self._matrix)
        return fmpz_mat(rows), denominators

    def solve(self, rights: np.ndarray, budget: Budget, *, transposed: bool = False) -> np.ndarray:
        """A⁻¹r for each row r, or if transposed r·A⁻¹."""
        solutions, used = np.full(rights.shape, ZERO), np.flatnonzero((rights != ZERO).any(axis=1))
        if not len(used):
            return solutions
        self._charge(_cleared(rights[used])[0], budget)
        matrix, scales = self._integers
        rows, denominators = _cleared(rights[used] if transposed else rights[used] * scales)
        solved = (matrix.transpose() if transposed else matrix).solve(fmpz_mat(rows).transpose())
        solutions[used] = array_of(solved).T / denominators[:, None]
        return solutions * scales if transposed else solutions

    def _charge(self, rights: list[list[Any]], budget: Budget) -> None:
        """One elimination modulo a prime, and for each right side the lifting and reduction of d long fractions."""
        d = len(self._matrix)
        lengths = [1 + max(entry.bit_length() for entry in row) // 64 for row in rights]
        work = sum((self._words + length) * (self._words + length + d) for length in lengths)
        budget.spend(d**3 + d * work, d * sum(lengths))
