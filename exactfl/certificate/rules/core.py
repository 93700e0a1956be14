"""Reading weighted terms, and bounding the norm of their sum in floats with a rigorous error."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.certificate.format.opcodes import EXACT, NARROW_ONE, WIDE
from exactfl.certificate.geometry.base import EUCLIDEAN, SUM
from exactfl.numerics.compilation import step
from exactfl.numerics.enclosure import ROUNDOFF
from exactfl.numerics.simd import (
    LANES,
    Pointer,
    fma,
    larger,
    largest,
    load,
    magnitude,
    pointer,
    read_double,
    splat,
    store,
    total,
)

_UNDERFLOW = 2.0**-480  # More than a sum of squares can lose, after its root.


class Table(NamedTuple):
    """What each term adds per unit of weight. Terms are the blocks, then ± each facet, then ± each frame row."""

    rows: np.ndarray  # (terms, padded width) native rows
    cost: np.ndarray  # 1 for a facet, plus the norm of the row's error
    size: np.ndarray  # at least the row's norm plus its cost
    mass: np.ndarray  # a block's weight per unit, and 0 for other terms
    order: int
    radius: float  # rounded down


class Terms(NamedTuple):
    """A table, and room for one list of terms and their sum."""

    rows: Pointer
    cost: Pointer
    size: Pointer
    mass: Pointer
    width: int
    order: int
    radius: float
    indices: Pointer
    weights: Pointer
    point: Pointer


def room_for_terms(table: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.zeros(len(table.rows) + 1, np.int64), np.zeros(len(table.rows) + 1), np.zeros(table.rows.shape[1])


@step
def open_terms(table: Table, room: tuple[np.ndarray, np.ndarray, np.ndarray]) -> Terms:
    return Terms(
        pointer(table.rows),
        pointer(table.cost),
        pointer(table.size),
        pointer(table.mass),
        table.rows.shape[1],
        table.order,
        table.radius,
        pointer(room[0]),
        pointer(room[1]),
        pointer(room[2]),
    )


@step
def read_terms(terms: Terms, words: Pointer, at: int, end: int, opcode: int, count: int, limit: int) -> int:
    """Read `count` terms with indices below `limit` and positive weights. Returns the next position, or -1."""
    if count > limit:
        return -1
    if opcode == EXACT:
        for i in range(count):
            if at + 2 > end:
                return -1
            index, limbs = np.int64(words[at]), np.int64(words[at + 1])
            at += 2 + int(limbs)
            if at > end or index >= limit or limbs == 0 or words[at - 1] == 0:
                return -1
            terms.indices[i], terms.weights[i] = index, np.nan  # Floats decide nothing about it.
        return at
    stride = 3 if opcode == WIDE else 1
    if at + stride * count > end:
        return -1
    for i in range(count):
        index = np.int64(words[at + stride * i])
        if opcode == WIDE:
            weight = read_double(words, at + 3 * i + 1)
        else:
            index, weight = index >> 16, (index & 0xFFFF) / NARROW_ONE
        if index >= limit or not 0 < weight < np.inf:
            return -1
        terms.indices[i], terms.weights[i] = index, weight
    return at + stride * count


@step
def add_up(terms: Terms, count: int) -> float:
    """Leave Σ weight·row in `point`. Returns what to add to its computed norm to bound the true cost.

    A sum of m products errs by at most m·u·Σ weight·size, and the norm of n numbers by n·u of itself.
    """
    for column in range(0, terms.width, LANES):
        part = splat(0.0)
        for i in range(count):
            part = fma(splat(terms.weights[i]), load(terms.rows, terms.indices[i] * terms.width + column), part)
        store(terms.point, column, part)
    cost = size = 0.0
    for i in range(count):
        cost += terms.weights[i] * terms.cost[terms.indices[i]]
        size += terms.weights[i] * terms.size[terms.indices[i]]
    return cost + (count + 2) * ROUNDOFF * (size + cost) + _UNDERFLOW


@step
def norm_after(terms: Terms, index: int, weight: float) -> float:
    """An upper bound on the norm of `point` plus one more term."""
    norm = splat(0.0)
    for column in range(0, terms.width, LANES):
        part = fma(splat(weight), load(terms.rows, index * terms.width + column), load(terms.point, column))
        if terms.order == EUCLIDEAN:
            norm = fma(part, part, norm)
        elif terms.order == SUM:
            norm = norm + magnitude(part)
        else:
            norm = larger(norm, magnitude(part))
    value = np.sqrt(total(norm)) if terms.order == EUCLIDEAN else total(norm) if terms.order == SUM else largest(norm)
    extra = weight * terms.cost[index] if weight else 0.0
    return (value + extra) * (1 + (terms.width // LANES + 12) * ROUNDOFF)


@step
def mass_within_caps(terms: Terms, count: int, middle: int) -> float:
    """A lower bound on the blocks' total weight, or NaN unless it is surely `middle` times each weight."""
    full, partial = 0, 0.0
    for i in range(count):
        weight = terms.weights[i] * terms.mass[terms.indices[i]]
        if middle > 1 and weight > 1:
            return np.nan
        full += weight == 1
        partial += 0.0 if weight == 1 else weight
    partial = max(partial * (1 - (count + 2) * ROUNDOFF) - _UNDERFLOW, 0.0)
    return full + partial if middle == 1 or partial >= middle - full else np.nan


@step
def within_radius(terms: Terms, cost: float, mass: float) -> bool:
    return cost * (1 + 8 * ROUNDOFF) <= terms.radius * mass < np.inf


@step
def is_core(terms: Terms, count: int, middle: int) -> bool:
    extra = add_up(terms, count)
    return within_radius(terms, norm_after(terms, 0, 0.0) + extra, mass_within_caps(terms, count, middle))
