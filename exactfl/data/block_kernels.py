"""Compiled loops over the rows of X. They use IEEE operations in a fixed order, so every machine gets the same bits."""

from __future__ import annotations

import math

import numpy as np

from exactfl.data.limits import MAX_MAGNITUDE
from exactfl.numerics.compilation import kernel, step
from exactfl.numerics.enclosure import two_sum

# Every float64 is an integer multiple of 2^-1074. An exact sum holds that integer as digits in base 2^24, each in
# an int64, which leaves room for 2^39 terms without carrying.
SUBNORMAL_BITS = 1074
DIGIT_BITS = 24
DIGITS = (SUBNORMAL_BITS + 1024) // DIGIT_BITS + 1


@step
def _uniform(seed: np.uint64, count: int) -> float:
    """Number `count` in the stream of Steele, Lea and Flood's SplitMix64, in [0, 1)."""
    bits = seed + np.uint64(count) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@kernel
def deal(blocks: np.ndarray, K: int, seed: int) -> None:
    """Fill `blocks` with a Fisher–Yates shuffle of 0, 1, …, K − 1, 0, 1, …"""
    block = 0
    for row in range(len(blocks)):
        other = np.uint64(np.int64(_uniform(np.uint64(seed), row) * (row + 1)))
        blocks[row] = blocks[other]
        blocks[other] = block
        block = block + 1 if block + 1 < K else 0


@kernel
def add_rows(chunk: np.ndarray, blocks: np.ndarray, sums: np.ndarray, sizes: np.ndarray) -> bool:
    """Add each row to its block's sum, and say whether every entry was within the limit.

    `sums[k]` is 3×d: a sum, its compensation, and a bound on what the two together have lost.
    """
    valid = True
    for row in range(len(chunk)):
        block = np.uint64(blocks[row])
        sizes[block] += 1
        for column in range(chunk.shape[1]):
            entry = chunk[row, column]
            valid &= abs(entry) <= MAX_MAGNITUDE
            sums[block, 0, column], error = two_sum(sums[block, 0, column], entry)
            sums[block, 1, column], lost = two_sum(sums[block, 1, column], error)
            sums[block, 2, column] += abs(lost)
    return valid


@step
def _halves(a: float) -> tuple[float, float]:
    """Two floats of 26 bits that add up to `a`, so that products of halves are exact."""
    spread = a * (2.0**27 + 1)
    high = spread - (spread - a)
    return high, a - high


@step
def _quotient(high: float, low: float, size: float) -> float:
    """(high + low) / size, corrected by the remainder so that a quotient that is a float comes out exactly."""
    quotient = high / size
    product = quotient * size
    (a, b), (c, d) = _halves(quotient), _halves(size)
    product_error = ((a * c - product) + a * d + b * c) + b * d
    return quotient + (((high - product) - product_error) + low) / size


@kernel
def divide(sums: np.ndarray, sizes: np.ndarray, means: np.ndarray) -> None:
    """The means of `add_rows`'s sums. One that overflowed, or lost too much to cancellation, is not finite."""
    for block in range(len(means)):
        for column in range(means.shape[1]):
            high, low = two_sum(sums[block, 0, column], sums[block, 1, column])
            accurate = sums[block, 2, column] <= 2.0**-60 * abs(high)
            means[block, column] = _quotient(high, low, float(sizes[block])) if accurate else np.nan


@kernel
def add_exactly(chunk: np.ndarray, blocks: np.ndarray, slots: np.ndarray, digits: np.ndarray) -> None:
    """Add each entry to the exact sum `digits[slots[block, column]]`, unless that slot is negative."""
    for row in range(len(chunk)):
        for column in range(chunk.shape[1]):
            slot, rest = slots[blocks[row], column], chunk[row, column]
            while slot >= 0 and 0 < abs(rest) <= MAX_MAGNITUDE:
                place = (math.frexp(rest)[1] - 1 + SUBNORMAL_BITS) // DIGIT_BITS
                exponent = place * DIGIT_BITS - SUBNORMAL_BITS
                digit = int(math.ldexp(rest, -exponent))
                digits[slot, place] += digit
                rest -= math.ldexp(float(digit), exponent)
