"""Small vector steps on padded rows."""

from __future__ import annotations

import numpy as np

from exactfl.numerics.compilation import step
from exactfl.numerics.simd import (
    LANES,
    Pointer,
    above,
    count_bits,
    equal,
    first_bit,
    fma,
    live,
    load,
    splat,
    store,
    total,
)


@step
def copy(target: Pointer, source: Pointer, length: int) -> None:
    for i in range(0, length, LANES):
        store(target, i, load(source, i))


@step
def fill(target: Pointer, value: float, length: int) -> None:
    for i in range(0, length, LANES):
        store(target, i, splat(value))


@step
def scale(target: Pointer, factor: float, length: int) -> None:
    for i in range(0, length, LANES):
        store(target, i, splat(factor) * load(target, i))


@step
def add_multiple(target: Pointer, factor: float, source: Pointer, length: int) -> None:
    for i in range(0, length, LANES):
        store(target, i, fma(splat(factor), load(source, i), load(target, i)))


@step
def dot(first: Pointer, second: Pointer, length: int) -> float:
    sums = splat(0.0)
    for i in range(0, length, LANES):
        sums = fma(load(first, i), load(second, i), sums)
    return total(sums)


@step
def combine(target: Pointer, factors: Pointer, count: int, rows: Pointer, stride: int) -> None:
    """target = Σ factors[j]·rows[j]."""
    for i in range(0, stride, LANES):
        sums = splat(0.0)
        for j in range(count):
            sums = fma(splat(factors[j]), load(rows, j * stride + i), sums)
        store(target, i, sums)


@step
def find(values: Pointer, value: float, length: int) -> int:
    """The first position of a value, or -1."""
    for i in range(0, length, LANES):
        mask = equal(load(values, i), splat(value))
        if mask:
            return i + first_bit(mask)
    return -1


@step
def count_above(values: Pointer, level: float, length: int) -> int:
    count = 0
    for i in range(0, length, LANES):
        count += count_bits(above(load(values, i), splat(level)) & live(length, i))
    return count


@step
def scramble(seed: int) -> int:
    """The next of a sequence of pseudo-random integers below 2^31."""
    return (seed * 48271 + 11) % 2147483647


@step
def _any_between(values: Pointer, length: int, low: float, high: float, seed: int) -> float:
    """An entry strictly between two values, looking from a random place. NaN if there is none."""
    groups = (length + LANES - 1) // LANES
    i = (seed * groups >> 16) * LANES
    for _ in range(groups):
        entries = load(values, i)
        mask = above(entries, splat(low)) & above(splat(high), entries) & live(length, i)
        if mask:
            return values[i + first_bit(mask)]
        i = i + LANES if i + LANES < length else 0
    return np.nan


@step
def ranked(values: Pointer, length: int, rank: int) -> float:
    """The entry with `rank` entries ahead of it in descending order, by counting above random pivots."""
    low, high, seed = -np.inf, np.inf, length
    for _ in range(length):
        seed = (seed * 25173 + 13849) & 0xFFFF
        pivot = _any_between(values, length, low, high, seed)
        if np.isnan(pivot):
            break
        ahead = count_above(values, pivot, length)
        if ahead == rank:
            return pivot
        low = pivot if ahead > rank else low
        high = high if ahead > rank else pivot
    return high


@step
def trimmed_mean(values: Pointer, length: int, trim: int) -> float:
    top = ranked(values, length, trim)
    bottom = top if length - 2 * trim == 1 else ranked(values, length, length - trim - 1)
    if top == bottom:
        return top
    inside, tops, others = 0.0, -trim, 0
    for k in range(length):
        if values[k] >= top:
            tops += 1
        elif values[k] > bottom:
            inside, others = inside + values[k], others + 1
    return (inside + tops * top + (length - 2 * trim - tops - others) * bottom) / (length - 2 * trim)
