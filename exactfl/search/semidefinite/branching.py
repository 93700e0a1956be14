"""Which block to split on."""

from __future__ import annotations

import numpy as np

from exactfl.numerics.compilation import step
from exactfl.numerics.singles import LANES, fma, larger, root, splat
from exactfl.search.semidefinite.node import (
    MEAN_SQUARED_WEIGHT,
    MEAN_STIFFNESS,
    RANK,
    SPARE,
    STIFFNESS,
    VECTOR,
    WEIGHT,
    WEIGHT_STEP,
    Node,
)


@step
def _ties(node: Node) -> None:
    """For each vector, the sum of its squared inner products with the others, off the first axis."""
    for j in range(0, node.free, LANES):
        node.put(SPARE, j, splat(node.fitted.ties_offset))
    for c in range(VECTOR + 1, VECTOR + RANK):
        for other in range(VECTOR + 1, c + 1):
            moment = splat(node.sum_over_free(c, other) * np.float32(1 if c == other else 2))
            for j in range(0, node.free, LANES):
                node.put(SPARE, j, fma(moment * node.get(c, j), node.get(other, j), node.get(SPARE, j)))


@step
def block_to_split(node: Node) -> int:
    """The best is tied to many others, stiff for its weight, leaning to be dropped, and in a crowd."""
    _ties(node)
    zero, one, fitted = splat(0.0), splat(1.0), node.fitted
    per_stiffness = one / splat(node.scalars[MEAN_STIFFNESS] + 1e-20)
    least_multiplier = splat(fitted.multiplier_offset * node.scalars[MEAN_SQUARED_WEIGHT] + 1e-20)
    for j in range(0, node.free, LANES):
        stiffness, weight, ease = larger(node.get(STIFFNESS, j), zero), node.get(WEIGHT, j), node.get(WEIGHT_STEP, j)
        relative = fma(stiffness, per_stiffness, splat(fitted.stiffness_offset))
        leaning = (one - splat(fitted.tilt) * node.get(VECTOR, j)) * relative / ease
        multiplier = fma(weight, weight, stiffness + least_multiplier)
        node.put(SPARE, j, node.get(SPARE, j) * leaning * leaning * relative * root(relative) / multiplier)
    best, scores = 0, node.row(SPARE)
    for i in range(node.free):
        best = i if scores[i] > scores[best] else best
    return node.blocks[best]
