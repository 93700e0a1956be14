"""The secant relaxation of a trimmed mean over a cell. Raising any t blocks to +∞ gives, for any floor,

    (K − 2t)·TM(a) ≤ Σ_others max(a_k, floor) − t·floor.

For a in [low, high] and any s in [0, 1], max(a, floor) ≤ s·a + max(floor − s·low, (1 − s)·high). That is linear in the
direction, so its largest value is at a corner of the cell.
"""

from __future__ import annotations

import numpy as np

from exactfl.certificate.format.opcodes import (
    CHORD,
    instruction,
)
from exactfl.certificate.rules import faults
from exactfl.certificate.rules.cell import (
    LARGEST_COORDINATE,
    Intervals,
    anchor_allowance,
    mask_at,
    mask_size,
    mask_words,
)
from exactfl.certificate.rules.corners import corner_bound
from exactfl.numerics.compilation import step
from exactfl.numerics.enclosure import ROUNDOFF, UNDERFLOW
from exactfl.numerics.simd import (
    LANES,
    Pointer,
    choose,
    fma,
    larger,
    live,
    load,
    magnitude,
    read_double,
    shift,
    smaller,
    splat,
    store,
    total,
    write_double,
)


@step
def secant_bound(at: Intervals, cell: Pointer, floor: float, raised: Pointer) -> float:
    """An upper bound on (K − 2t)·TM(a) over the cell."""
    zero, one, level, allowance = splat(0.0), splat(1.0), splat(floor), splat(anchor_allowance(at))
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
def check_raised(at: Intervals, cell: Pointer, opcode: int, words: Pointer, sums: Pointer) -> int:
    """For this rule or the corner rule. `words` has the floor, then a mask of the raised blocks."""
    floor, raised = read_double(words, 0), shift(words, 2)
    if mask_size(raised, at.K) != at.trim:
        return faults.MASK
    bound = secant_bound(at, cell, floor, raised) if opcode == CHORD else corner_bound(at, cell, floor, raised, sums)
    closed = abs(floor) <= LARGEST_COORDINATE and -np.inf < bound <= 0
    return faults.NONE if closed else faults.CELL


@step
def encode_raised(words: Pointer, at: int, opcode: int, floor: float, raised: Pointer, K: int) -> int:
    words[at] = instruction(opcode, 0)
    write_double(words, at + 1, floor)
    for i in range(mask_words(K)):
        words[at + 3 + i] = raised[i]
    return at + 3 + mask_words(K)
