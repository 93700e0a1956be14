"""Which side of the threshold a block must be on, given the sides of some others.

A block's height less the threshold is an affine function of its frame coordinates. It is at least 0 on kept
blocks and at most 0 on dropped ones. Write a block as an affine combination of axes + 1 such corners. If the
weights are positive on the kept corners and negative on the dropped ones, then the block is strictly above
the threshold, or else the function is 0 and so is the trimmed mean. Reversed signs put it strictly below.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.certificate.format.opcodes import (
    DROPPED,
    FREE,
    KEPT,
    MAX_CELL_DIMENSION,
    OPCODE_BITS,
    SIDES,
    instruction,
)
from exactfl.certificate.rules import faults
from exactfl.certificate.rules.marks import Blocks, put_on_side
from exactfl.numerics.compilation import step
from exactfl.numerics.enclosure import OUTWARD, ROUNDOFF, Enclosure
from exactfl.numerics.simd import (
    LANES,
    Lanes,
    Pointer,
    choose,
    fma,
    larger,
    largest,
    load,
    magnitude,
    pad_rows,
    pointer,
    shift,
    splat,
    store,
    total,
)

_MOST = MAX_CELL_DIMENSION + LANES
WORKSPACE = 2 * _MOST * _MOST + _MOST


class Lifted(NamedTuple):
    """Rows (C_k, h), each scaled below 1 by its own positive factor, and a bound on any entry's error."""

    points: np.ndarray
    error: float
    corners: int  # 0 without a frame


def lift(coordinates: Enclosure) -> Lifted:
    sizes = np.abs(coordinates.high).max(axis=1)
    column = Enclosure.of(np.full((len(sizes), 1), np.median(sizes) or sizes.max() or 1.0))
    points = Enclosure(*map(np.hstack, zip(coordinates, column, strict=True))).normalised()[0]
    return Lifted(pad_rows(points.high), float(points.error.max()), points.high.shape[1])


@step
def _times_inverse(point: Pointer, inverse: Pointer, count: int, stride: int, column: int) -> Lanes:
    sums = splat(0.0)
    for j in range(count):
        sums = fma(splat(point[j]), load(inverse, j * stride + column), sums)
    return sums


@step
def _invert(points: Pointer, stride: int, corners: Pointer, count: int, workspace: Pointer) -> None:
    """Leave a near inverse of the corners' matrix in the second part of `workspace`. Nothing trusts it."""
    left, right, used = shift(workspace, count * stride), workspace, 0
    order = shift(workspace, 2 * count * stride)
    for i in range(count):
        for column in range(0, stride, LANES):
            store(left, i * stride + column, load(points, corners[i] * stride + column))
            store(right, i * stride + column, choose(1 << i >> column, splat(1.0), splat(0.0)))
    for j in range(count):
        row, best = 0, -1.0
        for i in range(count):
            size = -2.0 if used >> i & 1 else abs(left[i * stride + j])
            row = i if size > best else row
            best = max(best, size)
        used, order[j], inverse = used | 1 << row, row, 1 / left[row * stride + j]
        for i in range(count):
            factor = splat(0.0 if i == row else -left[i * stride + j] * inverse)
            for column in range(0, stride, LANES):
                at = i * stride + column
                store(left, at, fma(factor, load(left, row * stride + column), load(left, at)))
                store(right, at, fma(factor, load(right, row * stride + column), load(right, at)))
        for column in range(row * stride, (row + 1) * stride, LANES):
            store(left, column, splat(inverse) * load(left, column))
            store(right, column, splat(inverse) * load(right, column))
    for j in range(count):
        for column in range(0, stride, LANES):
            store(left, j * stride + column, load(right, int(order[j]) * stride + column))


@step
def _set_corners(
    points: Pointer, stride: int, error: float, corners: Pointer, count: int, workspace: Pointer
) -> tuple[float, float]:
    """Returns bounds on the rounding of a point times the near inverse R, and on the entries of (corners)·R − I."""
    _invert(points, stride, corners, count, workspace)
    inverse, size, defect = shift(workspace, count * stride), splat(0.0), splat(0.0)
    for column in range(0, stride, LANES):
        sums = splat(0.0)
        for i in range(count):
            sums = sums + magnitude(load(inverse, i * stride + column))
            product = _times_inverse(shift(points, corners[i] * stride), inverse, count, stride, column)
            defect = larger(magnitude(product - choose(1 << i >> column, splat(1.0), splat(0.0))), defect)
        size = size + sums  # A sum, so that no NaN is lost.
    rounding = (error + 2 * (count + 1) * ROUNDOFF) * total(size) * OUTWARD
    return rounding, (largest(defect) + rounding) * OUTWARD


@step
def _side_of(
    point: Pointer,
    stride: int,
    status: Pointer,
    corners: Pointer,
    count: int,
    workspace: Pointer,
    errors: tuple[float, float],
) -> int:
    """KEPT or DROPPED, or FREE if the signs do not settle it.

    The true weights λ satisfy λ(I + E) = point·R, so with n·max|E| ≤ 1/2 they are within 2n·max|E|·‖point·R‖∞ of it.
    """
    weights, size = shift(workspace, 2 * count * stride), splat(0.0)
    for column in range(0, stride, LANES):
        product = _times_inverse(point, shift(workspace, count * stride), count, stride, column)
        store(weights, column, product)
        size = larger(magnitude(product), size)
    margin = (errors[0] + 2 * count * errors[1] * (largest(size) + errors[0])) * OUTWARD
    above = below = 0
    for i in range(count):
        weight = weights[i] if status[corners[i]] == KEPT else -weights[i]
        above, below = above + (weight > margin), below + (weight < -margin)
    if not count * errors[1] <= 0.49:
        return FREE
    return KEPT if above == count else DROPPED if below == count else FREE


@step
def apply_sides(
    blocks: Blocks, lifted: Lifted, workspace: Pointer, corners: Pointer, words: Pointer, count: int
) -> int:
    """The corners, then `count` blocks."""
    points, stride, size, refuted = pointer(lifted.points), lifted.points.shape[1], lifted.corners, False
    for i in range(size + count):
        if not size or words[i] >= blocks.K or (i < size and blocks.status[words[i]] == FREE):
            return faults.CORNERS
    for i in range(size):
        corners[i] = words[i]
    errors = _set_corners(points, stride, lifted.error, corners, size, workspace)
    for i in range(size, size + count):
        k = int(np.int64(words[i]))
        side = _side_of(shift(points, k * stride), stride, blocks.status, corners, size, workspace, errors)
        if side == FREE:
            return faults.SIDE
        refuted |= not put_on_side(blocks, k, side)
    return faults.REFUTED if refuted else faults.NONE


@step
def encode_corners(words: Pointer, at: int, corners: Pointer, count: int) -> int:
    """Begin an instruction, with no blocks yet."""
    words[at] = instruction(SIDES, 0)
    for i in range(count):
        words[at + 1 + i] = int(corners[i])
    return at + 1 + count


@step
def encode_side(words: Pointer, at: int, start: int, block: int) -> int:
    """Add a block to the instruction at `start`."""
    words[start] += 1 << OPCODE_BITS
    words[at] = block
    return at + 1
