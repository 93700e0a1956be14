"""Exact numbers: conversions, rounding in a chosen direction, and square roots."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np
from flint import fmpq, fmpq_mat

from exactfl.certificate.enclosure import ROUNDOFF, UNDERFLOW, Enclosure

Rational = Any  # flint's fmpq
ZERO: Rational = fmpq(0)
ONE: Rational = fmpq(1)
_LARGEST = fmpq(int(sys.float_info.max))


def rational(value: Any) -> Rational:
    return value if isinstance(value, fmpq) else fmpq(*value.as_integer_ratio())


def fraction(value: Rational) -> Fraction:
    return Fraction(int(value.p), int(value.q))


def matrix_of(array: np.ndarray) -> Any:
    """A float or rational array as flint's matrix. A vector becomes one row."""
    array = np.atleast_2d(array)
    return fmpq_mat(array.shape[0], array.shape[1], [rational(entry) for entry in array.ravel().tolist()])


def array_of(matrix: Any) -> np.ndarray:
    return np.array(matrix.entries(), dtype=object).reshape(matrix.nrows(), matrix.ncols())


def exactly(array: np.ndarray) -> np.ndarray:
    """An array of rationals with the same shape and values."""
    return np.array([rational(entry) for entry in array.ravel().tolist()], dtype=object).reshape(array.shape)


def nearest(value: Rational) -> float:
    if abs(value) > _LARGEST:
        return math.inf if value > 0 else -math.inf
    return int(value.p) / int(value.q)


def floats(array: np.ndarray) -> np.ndarray:
    """The nearest float to each entry of a float or rational array."""
    if array.dtype != object:
        return array
    return np.array([nearest(entry) for entry in array.ravel()]).reshape(array.shape)


def round_up(value: Rational) -> float:
    result = max(nearest(value), -sys.float_info.max)
    return result if result == math.inf or rational(result) >= value else math.nextafter(result, math.inf)


def round_down(value: Rational) -> float:
    return 0.0 - round_up(-value)


def identity(size: int) -> np.ndarray:
    return np.eye(size, dtype=int).astype(object) * ONE


def power_of_two(exponent: int) -> Rational:
    return fmpq(1 << int(exponent)) if exponent >= 0 else fmpq(1, 1 << -int(exponent))


def root_up(square: Rational) -> Rational:
    """At least the square root, within 2^-128 of it, and equal to it when that is rational."""
    scaled = square.p * square.q << 256
    root = scaled.isqrt()
    return fmpq(root + int(root * root != scaled), square.q << 128)


def trimmed_mean(values: Iterable[Rational], trim: int) -> Rational:
    ordered = sorted(values)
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
