"""Matrices known to about 30 digits, with a rigorous bound on each entry's error.

Overflow gives an infinite or NaN radius, which fails every later comparison.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from exactfl.errors import InvalidCertificate
from exactfl.numerics.compilation import kernel, step
from exactfl.numerics.simd import LANES, Pointer, fma, load, magnitude, pointer, shift, splat, store

ROUNDOFF = 2.0**-53
UNDERFLOW = 2.0**-1000  # More than all the underflows in one entry's computation can lose.
OUTWARD = 1 + 2.0**-30  # Covers the rounding of a sum of up to 2^22 non-negative terms.
_GROUP = 8  # Rows of a product that share one pass over the right factor, which may not fit in a cache.


class Packed(NamedTuple):
    """An enclosure laid out as the right factor of products. That is worth keeping if there are several."""

    factors: np.ndarray
    spans: np.ndarray
    columns: int


class Enclosure(NamedTuple):
    """The true entries lie within `radius` of `high + low`, and `abs(low) ≤ ROUNDOFF·abs(high)`."""

    high: np.ndarray
    low: np.ndarray
    radius: np.ndarray

    @staticmethod
    def of(matrix: np.ndarray) -> Enclosure:
        matrix = np.array(matrix, dtype=np.float64, order="C")
        return Enclosure(matrix, np.zeros(matrix.shape), np.zeros(matrix.shape))

    @property
    def error(self) -> np.ndarray:
        """How far `high` alone may be from the truth."""
        return (np.abs(self.low) + self.radius) * OUTWARD

    def pick(self, rows: np.ndarray | slice) -> Enclosure:
        return Enclosure(*(part[rows] for part in self))

    def transposed(self) -> Enclosure:
        return Enclosure(*(np.ascontiguousarray(part.T) for part in self))

    def centre(self) -> Enclosure:
        return Enclosure(self.high, self.low, np.zeros(self.high.shape))

    def plus(self, other: Enclosure, sign: float = 1.0) -> Enclosure:
        """`self + sign·other`, for a sign of ±1. `other` may be a single row."""
        return Enclosure(*_add(*self, *other, sign))

    def packed(self) -> Packed:
        factors, spans = _pack(*self)
        return Packed(factors, spans, self.high.shape[1])

    def times(self, other: Enclosure | Packed) -> Enclosure:
        return Enclosure(*_multiply(*self, *(other if isinstance(other, Packed) else other.packed())))

    def scaled(self, exponents: np.ndarray) -> Enclosure:
        """Row k times `2**exponents[k]`."""
        return Enclosure(*_scale(*self, exponents.astype(np.int64, copy=False)))

    def normalised(self) -> tuple[Enclosure, np.ndarray]:
        """Rows whose largest entry is near 1, and the exponents that restore them."""
        exponents = _row_exponents(self.high, self.radius)
        return self.scaled(-exponents), exponents


@step
def two_sum(a: float, b: float) -> tuple[float, float]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@kernel
def _add(
    a: np.ndarray,
    a_low: np.ndarray,
    a_radius: np.ndarray,
    b: np.ndarray,
    b_low: np.ndarray,
    b_radius: np.ndarray,
    sign: float,
) -> np.ndarray:
    result = np.empty((3, a.shape[0], a.shape[1]))
    for i in range(a.shape[0]):
        k = min(i, len(b) - 1)
        for j in range(a.shape[1]):
            high, lost = two_sum(a[i, j], sign * b[k, j])
            lows = abs(a_low[i, j]) + abs(b_low[k, j])
            radius = (a_radius[i, j] + b_radius[k, j]) * OUTWARD
            if lows:
                radius += 4 * ROUNDOFF * (lows + abs(lost)) + UNDERFLOW
            result[0, i, j], result[1, i, j] = two_sum(high, lost + (a_low[i, j] + sign * b_low[k, j]))
            result[2, i, j] = radius * OUTWARD
    return result


@step
def _add_multiple(
    running: Pointer, right: Pointer, width: int, span: np.ndarray, x: float, low: float, doubt: float
) -> None:
    """Add (x + low ± doubt) times a packed row to the running sums, what they have lost, and their radii."""
    x_high, x_low, x_doubt = splat(x), splat(low), splat(doubt)
    for j in range(span[0], span[1], LANES):
        y, before = load(right, j), load(running, j)
        product = x_high * y
        after = before + product
        taken = after - before
        lost = (before - (after - taken)) + (product - taken) + fma(x_high, y, splat(0.0) - product)
        lost = fma(x_low, y, fma(x_high, load(right, width + j), lost))
        radius = fma(magnitude(x_high), load(right, 2 * width + j), load(running, 2 * width + j))
        store(running, j, after)
        store(running, width + j, load(running, width + j) + lost)
        store(running, 2 * width + j, fma(x_doubt, load(right, 3 * width + j), radius))


@kernel
def _pack(high: np.ndarray, low: np.ndarray, radius: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's three parts and its sizes, padded to whole lanes, and the span of columns where it is not 0."""
    rows, columns = high.shape
    factors, spans = np.zeros((rows, 4, (columns + LANES - 1) // LANES * LANES)), np.zeros((rows, 2), np.int64)
    for k in range(rows):
        for j in range(columns):
            if high[k, j] != 0 or radius[k, j] != 0:
                factors[k, 0, j], factors[k, 1, j], factors[k, 2, j] = high[k, j], low[k, j], radius[k, j]
                factors[k, 3, j] = abs(high[k, j]) + radius[k, j]
                spans[k, 0], spans[k, 1] = spans[k, 0] if spans[k, 1] else j - j % LANES, j + 1
    return factors, spans


@kernel
def _multiply(
    a: np.ndarray, a_low: np.ndarray, a_radius: np.ndarray, factors: np.ndarray, spans: np.ndarray, columns: int
) -> np.ndarray:
    """Compensated dot products. The parts lost by each product and sum are found exactly and added up apart.

    Those 4n terms total at most (n + 3)·u·Σ|a||b|, so adding them errs by under 5·(n + 3)²·u²·Σ|a||b|.
    """
    inner, _, width = factors.shape
    result, sums = np.empty((3, len(a), columns)), np.empty((min(len(a), _GROUP), 3, width))
    floors, relative = np.empty(_GROUP), 5 * ((inner + 3) * ROUNDOFF) ** 2
    right, running = pointer(factors), pointer(sums)
    for first in range(0, len(a), _GROUP):
        count = min(len(a) - first, _GROUP)
        sums[:] = floors[:] = 0.0
        for k in range(inner):
            for place in range(count):
                x, low, radius = a[first + place, k], a_low[first + place, k], a_radius[first + place, k]
                if x != 0 or radius != 0:
                    floors[place] = UNDERFLOW
                    doubt = radius + relative * abs(x) + UNDERFLOW * 2.0**-20
                    row, total = shift(right, 4 * width * k), shift(running, 3 * width * place)
                    _add_multiple(total, row, width, spans[k], x, low, doubt)
        for place in range(count):
            i = first + place
            for j in range(columns):
                result[0, i, j], result[1, i, j] = two_sum(sums[place, 0, j], sums[place, 1, j])
                result[2, i, j] = (sums[place, 2, j] + floors[place]) * OUTWARD + 0 * result[1, i, j]
    _keep_alive(factors, sums)
    return result


@step
def _keep_alive(first: np.ndarray, second: np.ndarray) -> None:
    """numba frees an array after its last mention, and a pointer to it is no mention."""


@kernel
def _row_exponents(high: np.ndarray, radius: np.ndarray) -> np.ndarray:
    exponents = np.zeros(len(high), np.int64)
    for i in range(len(high)):
        size = 0.0
        for j in range(high.shape[1]):
            size = max(size, abs(high[i, j]) + radius[i, j])
        if 0 < size < np.inf:
            exponents[i] = int(np.floor(np.log2(size))) + 1
    return exponents


@kernel
def _scale(high: np.ndarray, low: np.ndarray, radius: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    result = np.empty((3, high.shape[0], high.shape[1]))
    for i in range(len(high)):
        # Three exact factors span any exponent that leaves a float finite and not zero.
        exponent = min(max(exponents[i], -2400), 2400)
        third, rest = 2.0 ** float(exponent // 3), 2.0 ** float(exponent - 2 * (exponent // 3))
        for j in range(high.shape[1]):
            value = high[i, j] * third * third * rest
            floor = UNDERFLOW if high[i, j] != 0 or radius[i, j] != 0 else 0.0
            result[0, i, j] = value
            result[1, i, j] = low[i, j] * third * third * rest if abs(value) > UNDERFLOW else 0.0
            result[2, i, j] = (radius[i, j] * third * third * rest + floor) * OUTWARD + 0 * value
    return result


def row_sum_norm(matrix: Enclosure) -> float:
    """An upper bound on the ∞-norm."""
    return float((np.abs(matrix.high) + matrix.error).sum(axis=1).max(initial=0.0)) * OUTWARD


def refine(guess: np.ndarray, defect_of: Callable[[Enclosure], Enclosure], gain: int) -> tuple[Enclosure, float]:
    """Newton's steps `R ← R + 2**gain·R·defect(R)`. Returns R, exact as it stands, and a bound on its defect."""
    current = Enclosure.of(guess)
    for steps_left in reversed(range(7)):
        defect = defect_of(current)
        size = row_sum_norm(defect)
        # No step shrinks the part of the bound that is rounding.
        if not (steps_left and size > 2.0**-66 and row_sum_norm(defect.centre()) > size / 8):
            break
        current = current.plus(current.times(defect).scaled(np.full(len(guess), gain))).centre()
    if not size < 2.0**-20:
        raise InvalidCertificate("a basis is singular, or too close to singular to check")
    return current, size


def inverse(matrix: Enclosure) -> Enclosure:
    """With E = I − AR, A⁻¹ = R + RE(I − E)⁻¹, and row i of that term is at most 2‖R_i‖₁‖E‖∞."""
    by_columns, column_exponents = matrix.transposed().normalised()
    balanced, row_exponents = by_columns.transposed().normalised()
    identity = Enclosure.of(np.eye(len(balanced.high)))
    try:
        guess = np.linalg.inv(balanced.high)
    except np.linalg.LinAlgError:
        raise InvalidCertificate("a basis is singular") from None
    result, defect = refine(guess, lambda current: identity.plus(balanced.times(current), -1.0), 0)
    radius = 2 * OUTWARD * defect * np.abs(result.high).sum(axis=1, keepdims=True) + UNDERFLOW + result.radius
    result = Enclosure(result.high, result.low, radius)
    return result.scaled(-column_exponents).transposed().scaled(-row_exponents).transposed()
