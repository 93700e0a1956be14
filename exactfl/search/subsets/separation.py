"""Pruning by hyperplanes: a real direction has the kept blocks on one side of one and the dropped on the other.

A state is a dual-simplex tableau for an affine function that is at least 1 on kept blocks and at most -1 on
dropped ones. Row i holds each block's rate as corner i's margin grows, with the row's cost in column K.
Then come the function's values, the corners (-1 in a row that no block holds yet), and each block's margin.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.certificate.format.opcodes import DROPPED, FREE, KEPT
from exactfl.certificate.rules.marks import Blocks, assign
from exactfl.certificate.rules.sides import encode_corners, encode_side
from exactfl.numerics.compilation import step
from exactfl.numerics.simd import (
    LANES,
    Pointer,
    above,
    aligned,
    bytes_equal,
    choose,
    first_bit,
    larger,
    largest,
    live,
    load,
    padded,
    shift,
    smaller,
    splat,
    store,
)
from exactfl.numerics.vectors import add_multiple, find, scale
from exactfl.search.writer import LENGTH, Writer

_CLEAR = 1e-7  # A smaller weight may have the wrong sign.


class Separation(NamedTuple):
    rows: int  # 0 when there is no such pruning
    stride: int
    size: int


def first_state(points: np.ndarray, axes: int) -> np.ndarray:
    K = len(points)
    state = aligned(axes + 4, max(padded(K + 1), padded(axes + 1)))
    state[: axes + 1, :K], state[-2], state[-1] = points[:, : axes + 1].T, -1.0, 1.0
    return state


@step
def _worst(shape: Separation, state: Pointer, blocks: Blocks, scratch: Pointer) -> int:
    """The block furthest on the wrong side, or -1."""
    values, worst = shift(state, shape.rows * shape.stride), splat(_CLEAR)
    for i in range(0, blocks.K, LANES):
        value = load(values, i)
        error = load(values, 2 * shape.stride + i) - choose(
            bytes_equal(blocks.status, i, KEPT), value, splat(0.0) - value
        )
        error = choose(~bytes_equal(blocks.status, i, FREE) & live(blocks.K, i), error, splat(0.0))
        store(scratch, i, error)
        worst = larger(error, worst)
    return find(scratch, largest(worst), blocks.K) if largest(worst) > _CLEAR else -1


@step
def _write_block(shape: Separation, state: Pointer, out: Writer, start: int, k: int) -> None:
    """Add a block to the instruction at `start`, which begins there if nothing is written yet."""
    at = out.tally[LENGTH]
    if at == start:
        at = encode_corners(out.words, at, shift(state, (shape.rows + 1) * shape.stride), shape.rows)
    out.tally[LENGTH] = encode_side(out.words, at, start, k)


@step
def _assign_implied(shape: Separation, state: Pointer, blocks: Blocks, out: Writer) -> None:
    start = out.tally[LENGTH]
    for i in range(0, blocks.K, LANES):
        low, high = splat(np.inf), splat(-np.inf)
        for row in range(shape.rows):
            rate = load(state, row * shape.stride + i)
            low, high = smaller(rate, low), larger(rate, high)
        kept = above(low, splat(_CLEAR))
        settled = (kept | above(splat(-_CLEAR), high)) & bytes_equal(blocks.status, i, FREE)
        while settled:
            lane, settled = first_bit(settled), settled & (settled - 1)
            if blocks.status[i + lane] == FREE:
                _write_block(shape, state, out, start, i + lane)
                assign(blocks, i + lane, KEPT if kept >> lane & 1 else DROPPED)


@step
def separable(shape: Separation, state: Pointer, blocks: Blocks, out: Writer, scratch: Pointer, work: Pointer) -> bool:
    """Write what the sides of the assigned blocks imply. False if that is a contradiction."""
    values, corners = shift(state, shape.rows * shape.stride), shift(state, (shape.rows + 1) * shape.stride)
    if not shape.rows or out.tally[LENGTH] > out.limit:
        return True
    for _ in range(10 * shape.rows + 20):
        work[0] += 40 + shape.rows * (4 + shape.stride / 12)
        k, pivot, best, unheld, opposed = _worst(shape, state, blocks, scratch), -1, 0.0, 0, 0
        sign = 1.0 if k < 0 or blocks.status[k] == KEPT else -1.0
        for row in range(shape.rows):
            rate = sign * state[row * shape.stride + max(k, 0)]
            unheld, opposed = unheld + (corners[row] < 0), opposed + (rate < -_CLEAR)
            merit = rate / (state[row * shape.stride + blocks.K] + 1e-12) if rate > _CLEAR else 0.0
            merit = 1e30 * abs(rate) if corners[row] < 0 and abs(rate) > _CLEAR else merit
            pivot = row if merit > best else pivot
            best = max(best, merit)
        if k < 0:
            if not unheld:
                _assign_implied(shape, state, blocks, out)
            return True
        if pivot < 0:
            if unheld or opposed < shape.rows:
                values[2 * shape.stride + k] = -np.inf  # Ties: it may lie in the hyperplane, so leave it out.
                continue
            _write_block(shape, state, out, out.tally[LENGTH], k)
            return False
        entries = shift(state, pivot * shape.stride)
        entries[blocks.K] = 0.0 if corners[pivot] < 0 else entries[blocks.K]
        scale(entries, sign / entries[k], shape.stride)
        add_multiple(values, 1 - sign * values[k], entries, shape.stride)
        for row in range(shape.rows):
            if row != pivot:
                other = shift(state, row * shape.stride)
                add_multiple(other, -sign * other[k], entries, shape.stride)
                other[blocks.K] = max(other[blocks.K], 0.0)
        entries[blocks.K] = 1.0 if corners[pivot] < 0 else entries[blocks.K]
        corners[pivot] = k
    return True


@step
def separating_heights(shape: Separation, state: Pointer, first: Pointer, K: int, heights: Pointer) -> bool:
    """The blocks' heights above the present hyperplane. False if too few blocks hold it."""
    values, corners = shift(state, shape.rows * shape.stride), shift(state, (shape.rows + 1) * shape.stride)
    for row in range(shape.rows):
        if corners[row] < 0:
            return False
    for k in range(K if shape.rows else 0):
        heights[k] = values[k] / first[(shape.rows - 1) * shape.stride + k]  # Each block was scaled by its own factor.
    return shape.rows > 0
