"""Bounds over one cell of directions, for a_k(u) = <C_k − anchor, u>."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.numerics.compilation import step
from exactfl.numerics.enclosure import ROUNDOFF, UNDERFLOW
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
    total,
)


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


def room_for_intervals(coordinates: np.ndarray) -> np.ndarray:
    return aligned(4, max(coordinates.shape[1], 2 * LANES))


@step
def open_intervals(coordinates: np.ndarray, K: int, trim: int, caution: float, room: np.ndarray) -> Intervals:
    anchor, centre, reach, slopes = pointer(room[0]), pointer(room[1]), pointer(room[2]), pointer(room[3])
    axes, stride = len(coordinates) - 1, coordinates.shape[1]
    return Intervals(K, trim, axes, stride, caution, pointer(coordinates), anchor, centre, reach, slopes)


@step
def mask_at(mask: Pointer, start: int) -> int:
    return int(np.int64(mask[start >> 5]) >> (start & 31) & 255)


@step
def _anchor_allowance(at: Intervals) -> float:
    size = 0.0
    for axis in range(at.axes):
        size += abs(at.anchor[axis])
    return (2 * at.axes + 8) * ROUNDOFF * size + UNDERFLOW


@step
def enclose_cell(at: Intervals, cell: Pointer) -> int:
    """Fill `centre` and `reach` for a cell (its centre, then its half-widths). Counts the a_k that may be positive."""
    allowance, caution, positive = splat(_anchor_allowance(at)), splat(at.caution), 0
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
def chord_bound(at: Intervals, cell: Pointer, floor: float, raised: Pointer) -> float:
    """An upper bound on (K − 2t)·TM(a) over the cell, for any t `raised` blocks and any `floor`.

    Raising blocks to +∞ gives (K − 2t)·TM(a) ≤ Σ_others max(a_k, floor) − t·floor. For a in [low, high]
    and any s in [0, 1], max(a, floor) ≤ s·a + max(floor − s·low, (1 − s)·high).
    """
    zero, one, level, allowance = splat(0.0), splat(1.0), splat(floor), splat(_anchor_allowance(at))
    value, size, error = zero, zero, zero
    for start in range(0, at.K, LANES):
        counted = ~mask_at(raised, start) & live(at.K, start)
        centre, reach = load(at.centre, start), load(at.reach, start)
        low, high = centre - reach, centre + reach
        slope = choose(counted, smaller(larger((high - level) / (reach + reach), zero), one), zero)
        constant = choose(counted, larger(level - slope * low, (one - slope) * high), zero)
        store(at.slopes, start, slope)
        value = value + fma(slope, centre, constant)
        size = size + magnitude(constant)
        error = fma(slope, load(at.coordinates, at.axes * at.stride + start) + allowance, error)
    bound = total(value) - at.trim * floor
    for axis in range(at.axes):
        if cell[at.axes + axis]:
            gradient = zero
            for start in range(0, at.K, LANES):
                entry = load(at.coordinates, axis * at.stride + start) - splat(at.anchor[axis])
                gradient = fma(load(at.slopes, start), entry, gradient)
            bound += abs(total(gradient)) * cell[at.axes + axis]
    additions = at.K // LANES + at.axes + 12
    rounding = additions * (ROUNDOFF * (total(size) + at.K * abs(floor)) + total(error) / 2)
    return bound + at.caution * (rounding + UNDERFLOW)


@step
def count_beyond(at: Intervals, sign: float, level: float) -> int:
    """How many sign·a_k exceed `level` throughout the cell."""
    count = 0
    for start in range(0, at.K, LANES):
        nearest = splat(sign) * load(at.centre, start) - load(at.reach, start)
        count += count_bits(above(nearest, splat(level)) & live(at.K, start))
    return count


@step
def halve(axes: int, cell: Pointer, axis: int, lower: Pointer) -> None:
    """Make `cell` its own upper half, and write its lower half."""
    cell[axes + axis] /= 2
    for i in range(2 * axes):
        lower[i] = cell[i]
    lower[axis] -= cell[axes + axis]
    cell[axis] += cell[axes + axis]
