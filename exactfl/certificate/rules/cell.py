"""A cell of directions, and the sign rule that closes it.

An anchor is a dual point: its norm is at most the radius, so <anchor, u> ≤ radius·γ_S(u). A trimmed mean follows a
shift. So with a_k(u) = <C_k − anchor, u>, no direction of a cell is above the radius if TM(a(u)) ≤ 0 throughout.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.certificate.rules.terms import ExactTerms, Terms
from exactfl.errors import InvalidCertificate
from exactfl.numerics.compilation import step
from exactfl.numerics.enclosure import ROUNDOFF, UNDERFLOW
from exactfl.numerics.rationals import ONE, Rational
from exactfl.numerics.simd import (
    LANES,
    Pointer,
    above,
    aligned,
    choose,
    count_bits,
    fma,
    larger,
    largest,
    live,
    load,
    magnitude,
    pointer,
    smaller,
    splat,
    store,
)

LARGEST_COORDINATE = 2.0**1000  # Sums over the axes cannot overflow.


class Intervals(NamedTuple):
    K: int
    trim: int
    axes: int
    stride: int
    caution: float  # multiplies every allowance for rounding: 1 in the checker, more in the search
    coordinates: Pointer  # C by axis, then a row of allowances for C's error and for rounding
    anchor: Pointer
    centre: Pointer  # a_k at the cell's centre
    reach: Pointer  # how far the true a_k strays from that
    slopes: Pointer


def intervals_workspace(coordinates: np.ndarray) -> np.ndarray:
    return aligned(4, max(coordinates.shape[1], 2 * LANES))


@step
def open_intervals(coordinates: np.ndarray, K: int, trim: int, caution: float, workspace: np.ndarray) -> Intervals:
    anchor, centre, reach, slopes = (
        pointer(workspace[0]),
        pointer(workspace[1]),
        pointer(workspace[2]),
        pointer(workspace[3]),
    )
    axes, stride = len(coordinates) - 1, coordinates.shape[1]
    return Intervals(K, trim, axes, stride, caution, pointer(coordinates), anchor, centre, reach, slopes)


@step
def set_anchor(at: Intervals, terms: Terms, count: int, core_terms: int) -> bool:
    for axis in range(at.axes):
        at.anchor[axis] = 0.0
    for i in range(count):
        index = terms.indices[i] - core_terms
        if index >= 0:
            if at.anchor[index >> 1] != 0 or terms.weights[i] > LARGEST_COORDINATE:
                return False
            at.anchor[index >> 1] = -terms.weights[i] if index & 1 else terms.weights[i]
        elif terms.indices[i] < at.K:
            return False
    return True


def check_anchor(exact: ExactTerms, terms: list[tuple[int, Rational]]) -> None:
    """Decide in rationals what floats could not confirm."""
    if not exact.within_radius(terms, ONE):
        raise InvalidCertificate("an anchor's norm exceeds the radius")


@step
def mask_words(K: int) -> int:
    return (K + 31) // 32


@step
def mask_size(mask: Pointer, K: int) -> int:
    """The number of bits set, or -1 if one is past the last block."""
    count = 0
    for word in range(mask_words(K)):
        count += count_bits(np.int64(mask[word]))
    return -1 if K % 32 and np.int64(mask[K // 32]) >> K % 32 else count


@step
def mask_at(mask: Pointer, start: int) -> int:
    return int(np.int64(mask[start >> 5]) >> (start & 31) & 255)


@step
def anchor_allowance(at: Intervals) -> float:
    size = 0.0
    for axis in range(at.axes):
        size += abs(at.anchor[axis])
    return (2 * at.axes + 8) * ROUNDOFF * size + UNDERFLOW


@step
def enclose_cell(at: Intervals, cell: Pointer) -> int:
    """Fill `centre` and `reach` for a cell (its centre, then its half-widths). Counts the a_k that may be positive."""
    allowance, caution, positive = splat(anchor_allowance(at)), splat(at.caution), 0
    for start in range(0, at.K, LANES):
        centre, reach = splat(0.0), (load(at.coordinates, at.axes * at.stride + start) + allowance) * caution
        for axis in range(at.axes):
            entry = load(at.coordinates, axis * at.stride + start) - splat(at.anchor[axis])
            centre = fma(entry, splat(cell[axis]), centre)
            reach = fma(magnitude(entry), splat(cell[at.axes + axis]), reach)
        store(at.centre, start, centre)
        store(at.reach, start, reach)
        positive += count_bits(above(centre + reach, splat(0.0)) & live(at.K, start))
    return positive


@step
def closes_by_signs(at: Intervals, positive: int) -> bool:
    """The trimmed mean is monotone, so it is at most that of the upper ends."""
    if positive <= at.trim:
        return True
    if at.K - 2 * at.trim != 2 or positive > at.trim + 1:
        return False
    lowest_positive, highest_other = splat(np.inf), splat(-np.inf)
    for start in range(0, at.K, LANES):
        high = load(at.centre, start) + load(at.reach, start)
        signs, blocks = above(high, splat(0.0)), live(at.K, start)
        lowest_positive = choose(signs & blocks, smaller(high, lowest_positive), lowest_positive)
        highest_other = choose(~signs & blocks, larger(high, highest_other), highest_other)
    return largest(highest_other) <= largest(splat(0.0) - lowest_positive)


@step
def halve(axes: int, cell: Pointer, axis: int, lower: Pointer) -> None:
    """Make `cell` its own upper half, and write its lower half."""
    cell[axes + axis] /= 2
    for i in range(2 * axes):
        lower[i] = cell[i]
    lower[axis] -= cell[axes + axis]
    cell[axis] += cell[axes + axis]
