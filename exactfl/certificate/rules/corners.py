"""The corner rule. As in the secant rule, raising any t blocks to +∞ gives, for any floor,

    (K − 2t)·TM(a) ≤ Σ_others max(a_k − floor, 0) + (K − 2t)·floor.

The right side is convex in the direction, so it is at most its largest value at the corners of a cell.
Secants let each block take its own worst corner, so this closes wider cells.
"""

from __future__ import annotations

import numpy as np

from exactfl.certificate.format.opcodes import MAX_CELL_DIMENSION, MAX_CORNER_AXES
from exactfl.certificate.rules.cell import Intervals, anchor_allowance, mask_at
from exactfl.numerics.compilation import step
from exactfl.numerics.enclosure import ROUNDOFF, UNDERFLOW
from exactfl.numerics.simd import (
    LANES,
    Lanes,
    Pointer,
    above,
    aligned,
    choose,
    first_bit,
    fma,
    larger,
    largest,
    live,
    load,
    magnitude,
    shift,
    splat,
    store,
    total,
)

_MOST = 1 << MAX_CORNER_AXES
_LANE_AXES = 3  # The first axes with width vary within a vector.


def corners_workspace() -> np.ndarray:
    """The sum at each corner, one block's value at each, and its rise along each axis."""
    return aligned(2 * _MOST + MAX_CELL_DIMENSION)


@step
def _add_at_corners(sums: Pointer, centre: float, rises: Pointer, axes: int, floor: Lanes) -> None:
    """Add max(centre + Σ ±rises, floor). Bit j of a corner's number is set where the sign of rise j is +."""
    values, lowest = shift(sums, _MOST), centre
    for j in range(_LANE_AXES, axes):
        lowest -= rises[j]
    first = splat(lowest) + choose(0b10101010, splat(rises[0]), splat(-rises[0]))
    first = first + choose(0b11001100, splat(rises[1]), splat(-rises[1]))
    first = first + choose(0b11110000, splat(rises[2]), splat(-rises[2]))
    store(values, 0, first)
    store(sums, 0, load(sums, 0) + larger(first, floor))
    for j in range(_LANE_AXES, axes):
        rise, half = splat(2 * rises[j]), 1 << j
        for i in range(0, half, LANES):
            value = load(values, i) + rise
            store(values, half + i, value)
            store(sums, half + i, load(sums, half + i) + larger(value, floor))


@step
def corner_bound(at: Intervals, cell: Pointer, floor: float, raised: Pointer, sums: Pointer) -> float:
    """An upper bound on (K − 2t)·TM(a) over the cell. It leaves the corners' sums, less a constant, in `sums`.

    Blocks that are above the floor throughout are added up first, since their sum is linear.
    """
    zero, level, rises, axes, wide = splat(0.0), splat(floor), shift(sums, 2 * _MOST), 0, 0
    for axis in range(at.axes):
        axes, wide = axes + (cell[at.axes + axis] > 0), wide | (cell[at.axes + axis] > 0) << axis
    if axes > MAX_CORNER_AXES:
        return np.inf
    for i in range(0, 1 << axes, LANES):
        store(sums, i, zero)
    store(rises, 0, zero)
    linear, size, error, allowance = zero, zero, zero, splat(anchor_allowance(at))
    for start in range(0, at.K, LANES):
        centre, reach = load(at.centre, start), load(at.reach, start)
        counted = ~mask_at(raised, start) & live(at.K, start) & above(centre + reach, level)
        higher = counted & above(centre - reach, level)
        store(at.slopes, start, choose(higher, splat(1.0), zero))
        linear = linear + choose(higher, centre - level, zero)
        size = size + choose(counted, magnitude(centre) + reach, zero)
        error = error + choose(counted, load(at.coordinates, at.axes * at.stride + start) + allowance, zero)
        straddling = counted & ~higher
        while straddling:
            k, straddling, left = start + first_bit(straddling), straddling & (straddling - 1), wide
            for j in range(axes):
                axis, left = first_bit(left), left & (left - 1)
                rises[j] = (at.coordinates[axis * at.stride + k] - at.anchor[axis]) * cell[at.axes + axis]
            _add_at_corners(sums, at.centre[k] - floor, rises, axes, zero)
    for j in range(axes):
        axis, wide, gradient = first_bit(wide), wide & (wide - 1), zero
        for start in range(0, at.K, LANES):
            entry = load(at.coordinates, axis * at.stride + start) - splat(at.anchor[axis])
            gradient = fma(load(at.slopes, start), entry, gradient)
        rises[j] = total(gradient) * cell[at.axes + axis]
    _add_at_corners(sums, total(linear), rises, axes, splat(-np.inf))
    highest = load(sums, 0)
    for i in range(LANES, 1 << axes, LANES):
        highest = larger(load(sums, i), highest)
    rounding = (at.K + 2 * at.axes + 12) * ROUNDOFF * (total(size) + 2 * at.K * abs(floor)) + 2 * total(error)
    return largest(highest) + (at.K - 2 * at.trim) * floor + at.caution * (rounding + at.K * UNDERFLOW)
