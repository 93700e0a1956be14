"""Passing a node's point to its children. A saved state is the scalars, and then each block's vector and weight."""

from __future__ import annotations

import numpy as np

from exactfl.numerics.compilation import step
from exactfl.numerics.simd import Pointer
from exactfl.numerics.singles import LANES, fma, load, splat, total
from exactfl.runtime import tuning
from exactfl.search.semidefinite.node import (
    CAP,
    IS_FREE,
    IS_LISTED,
    LAST_MOVE,
    LIGHT,
    MASS,
    PACE,
    RANK,
    SAVED,
    SCALARS,
    VECTOR,
    WEIGHT,
    Node,
)


@step
def save(node: Node, state: Pointer) -> None:
    for i in range(SCALARS):
        state[i] = node.scalars[i]
    for i in range(node.listed):
        for row in range(SAVED):
            state[SCALARS + node.blocks[i] * SAVED + row] = node.row(row)[i]
    state[PACE] = min(state[PACE] * node.fitted.recovery, 1.0)


@step
def forget(state: Pointer, K: int, pace: float) -> None:
    """Make a state from which the vectors start at random, and the weights in proportion to their masses."""
    for i in range(SCALARS + K * SAVED):
        state[i] = 0.0
    state[CAP], state[PACE] = np.inf, pace


@step
def _rescale_weights(node: Node) -> None:
    squares = sums = splat(0.0)
    for j in range(0, node.listed, LANES):
        squares = fma(node.get(MASS, j) * node.get(IS_LISTED, j), node.get(MASS, j), squares)
    least = splat(tuning.SPRINKLE / total(squares))
    for j in range(0, node.listed, LANES):
        node.put(WEIGHT, j, fma(least, node.get(MASS, j), node.get(WEIGHT, j)) * node.get(IS_LISTED, j))
        sums = fma(node.get(WEIGHT, j) * node.get(MASS, j), node.get(VECTOR, j) + splat(1.0), sums)
    factor = splat(2 / total(sums))
    for j in range(0, node.listed, LANES):
        node.put(WEIGHT, j, node.get(WEIGHT, j) * factor)


@step
def resume(node: Node, state: Pointer, noise: Pointer) -> None:
    """Start at rest from a saved point. Noise lets the vectors use an axis that the parent had no need of."""
    zero = splat(0.0)
    for i in range(SCALARS):
        node.scalars[i] = state[i]
    for j in range(0, node.listed, LANES):  # The columns beyond the listed blocks may hold anything.
        for row in range(SAVED):
            node.put(row, j, zero)
    for i in range(node.listed):
        for row in range(0 if i < node.free else WEIGHT, SAVED):
            node.row(row)[i] = state[SCALARS + node.blocks[i] * SAVED + row]
    for j in range(0, node.listed, LANES):
        free = node.get(IS_FREE, j)
        for c in range(RANK):
            shaken = fma(splat(node.fitted.noise) * free, load(noise, c * node.stride + j), node.get(VECTOR + c, j))
            node.put(VECTOR + c, j, shaken + (splat(1.0) - free if c == 0 else zero))
            node.put(LAST_MOVE + c, j, zero)
        node.normalise(j)
        node.put(LIGHT, j, splat(-1.0))
    _rescale_weights(node)
