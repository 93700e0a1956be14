"""The saddle point of a node's relaxation, by projected gradient steps on all blocks at once.

A free block's mark b_k becomes the vector B_k = (e + U_k)/2, where U_k has length 1 and e is the first axis. With the
table's matrix C, which is the rule's form with the other sign and less the identity, the value is

    F = − Σ α_k²·b_k − Σ α_k·α_j·C_kj·<B_k, B_j>,    where b_k = <B_k, e>

The weights α ≥ 0 raise it, subject to Σ α_k·mass_k·b_k = 1, and the vectors lower it, subject to the count
Σ_free B_k = missing·e. If F stays above 0, then the multipliers of the vectors' lengths complete a witness.

C is steep along the count. So it meets vectors that are shifted to satisfy the count, which leaves F the same
wherever the count holds.
"""

from __future__ import annotations

import numpy as np

from exactfl.numerics.compilation import step
from exactfl.numerics.singles import LANES, fma, larger, root, splat, total
from exactfl.search.semidefinite.caps import project_on_caps
from exactfl.search.semidefinite.node import (
    COUNT_DUAL,
    COUNT_EXCESS,
    DEFICIT,
    FORCE,
    GRADIENT,
    IS_FREE,
    IS_LISTED,
    LAST_MOVE,
    MASS,
    MATRIX,
    MEAN_SQUARED_WEIGHT,
    MEAN_STIFFNESS,
    PACE,
    PUSH,
    RANK,
    SLOPE,
    SPARE,
    STIFFNESS,
    TARGET,
    TOTAL,
    VALUE,
    VECTOR,
    WEIGHT,
    WEIGHT_STEP,
    WEIGHTED,
    Node,
)


@step
def _weigh(node: Node) -> None:
    """Find by how much the vectors miss the count, and fill in α·B for vectors that are shifted to meet it."""
    for c in range(RANK):
        wanted = np.float32(2 * node.missing - node.free if c == 0 else 0)
        node.scalars[COUNT_EXCESS + c] = node.sum_over_free(VECTOR + c, IS_FREE) - wanted
    for j in range(0, node.listed, LANES):
        half, share = splat(0.5) * node.get(WEIGHT, j), node.get(IS_FREE, j) * splat(1 / node.free)
        for c in range(RANK):
            vector = node.get(VECTOR + c, j) - share * splat(node.scalars[COUNT_EXCESS + c])
            node.put(WEIGHTED + c, j, fma(half, vector, half) if c == 0 else half * vector)


@step
def _multiply(node: Node) -> None:
    """Put C·(α·B) in the gradient's rows, with the sums in registers. Only the first axis involves the kept blocks."""
    weighted, stride = node.row(WEIGHTED), node.stride
    for j in range(0, node.listed, LANES):
        p0 = p1 = p2 = p3 = p4 = p5 = p6 = p7 = q1 = q2 = q3 = splat(0.0)
        done = (node.free + 3) // 4 * 4 if j < node.free else 0
        for i in range(done):
            entries = node.get(MATRIX + i, j)
            p0 = fma(entries, splat(weighted[i]), p0)
            p1 = fma(entries, splat(weighted[stride + i]), p1)
            p2 = fma(entries, splat(weighted[2 * stride + i]), p2)
            p3 = fma(entries, splat(weighted[3 * stride + i]), p3)
            p4 = fma(entries, splat(weighted[4 * stride + i]), p4)
            p5 = fma(entries, splat(weighted[5 * stride + i]), p5)
            p6 = fma(entries, splat(weighted[6 * stride + i]), p6)
            p7 = fma(entries, splat(weighted[7 * stride + i]), p7)
        for i in range(done, node.listed, 4):
            p0 = fma(node.get(MATRIX + i, j), splat(weighted[i]), p0)
            q1 = fma(node.get(MATRIX + i + 1, j), splat(weighted[i + 1]), q1)
            q2 = fma(node.get(MATRIX + i + 2, j), splat(weighted[i + 2]), q2)
            q3 = fma(node.get(MATRIX + i + 3, j), splat(weighted[i + 3]), q3)
        node.put(GRADIENT, j, (p0 + q1) + (q2 + q3))
        node.put(GRADIENT + 1, j, p1)
        node.put(GRADIENT + 2, j, p2)
        node.put(GRADIENT + 3, j, p3)
        node.put(GRADIENT + 4, j, p4)
        node.put(GRADIENT + 5, j, p5)
        node.put(GRADIENT + 6, j, p6)
        node.put(GRADIENT + 7, j, p7)


@step
def _price_count(node: Node) -> float:
    """Find what the count and the shift add to every vector's gradient. Returns what they add to the value."""
    each, term = np.float32(1 / node.free), np.float32(0)
    node.scalars[MEAN_SQUARED_WEIGHT] = node.sum_over_free(WEIGHT, WEIGHT) * each
    for c in range(RANK):
        mean = node.sum_over_free(WEIGHT, GRADIENT + c) * each
        dual = node.scalars[COUNT_DUAL + c] + (node.scalars[MEAN_SQUARED_WEIGHT] if c == 0 else np.float32(0))
        node.scalars[PUSH + c] = dual + mean + mean
        term += node.scalars[COUNT_EXCESS + c] * (dual + mean)
    return float(term) / 2


@step
def differentiate(node: Node) -> float:
    """Fill in the value and the gradients. Returns the doubt, which is about how far a witness would fall short.

    A vector's gradient loses its part along the vector. That part, negated, is the block's *stiffness*, and the
    stiffness plus α² is its multiplier.
    """
    _weigh(node)
    _multiply(node)
    count_term, half, zero = _price_count(node), splat(0.5), splat(0.0)
    value = squares = stiffness = sums = zero
    for j in range(0, node.listed, LANES):
        weight, first = node.get(WEIGHT, j), node.get(VECTOR, j)
        along = fma(node.get(GRADIENT, j), first, node.get(GRADIENT, j))
        if j < node.free:
            twice, free, radial = weight + weight, node.get(IS_FREE, j), zero
            for c in range(RANK):
                product, vector = node.get(GRADIENT + c, j), node.get(VECTOR + c, j)
                gradient = splat(node.scalars[PUSH + c]) - twice * product
                if c == 0:
                    gradient = gradient - weight * weight
                else:
                    along = fma(vector, product, along)
                radial = fma(vector, gradient, radial)
                node.put(GRADIENT + c, j, gradient)
            across = zero
            for c in range(RANK):
                tangent = free * (node.get(GRADIENT + c, j) - radial * node.get(VECTOR + c, j))
                across = fma(tangent, tangent, across)
                node.put(GRADIENT + c, j, tangent)
            node.put(STIFFNESS, j, zero - radial)
            force = root(fma(radial, radial, across)) + weight * weight * node.get(DEFICIT, j)
            node.put(FORCE, j, force)
            squares, stiffness = squares + across, fma(free, force, stiffness)
        slope = zero - fma(half, along, weight * fma(half, first, half))
        node.put(SLOPE, j, slope)
        value, sums = fma(weight, slope, value), fma(node.get(WEIGHTED, j), node.get(MASS, j), sums)
    node.scalars[MEAN_STIFFNESS] = total(stiffness) / np.float32(node.free)
    node.scalars[TOTAL], node.scalars[VALUE] = total(sums), total(value) + count_term
    return np.sqrt(total(squares) * np.float32(node.free))


@step
def _move_weights(node: Node) -> float:
    """Climb F over the square of the weights' total, and scale the total back to 1. Returns about what F gains."""
    half, factor = splat(0.5), splat(1.0) / splat(node.scalars[TOTAL])
    price, pace = splat(node.scalars[VALUE]) * factor, splat(node.fitted.weight_step * node.scalars[PACE])
    for j in range(0, node.listed, LANES):
        kept = fma(half, node.get(VECTOR, j), half)
        slope = node.get(SLOPE, j) - price * node.get(MASS, j) * kept
        length = node.get(IS_LISTED, j) * pace * node.get(WEIGHT_STEP, j) / (kept + splat(node.fitted.least_share))
        node.put(TARGET, j, factor * fma(length, slope, node.get(WEIGHT, j)))
        node.put(SPARE, j, length)
        node.put(SLOPE, j, slope)
    if node.middle > 1:
        project_on_caps(node)
    gain = splat(0.0)
    for j in range(0, node.listed, LANES):
        weight = larger(node.get(TARGET, j), splat(0.0))
        gain = fma(node.get(SLOPE, j), weight - factor * node.get(WEIGHT, j), gain)
        node.put(WEIGHT, j, weight)
    return total(gain)


@step
def _move_vectors(node: Node) -> None:
    """Descend with momentum. The count is held by an augmented Lagrangian, whose penalty is scaled to the steps."""
    fitted, scalars, lengths = node.fitted, node.scalars, splat(0.0)
    least = fitted.mean_stiffness * scalars[MEAN_STIFFNESS] + fitted.least_stiffness * scalars[MEAN_SQUARED_WEIGHT]
    for j in range(0, node.free, LANES):
        curvature = fma(splat(fitted.own_stiffness), node.get(FORCE, j), splat(least + 1e-12))
        node.put(SPARE, j, node.get(IS_FREE, j) * splat(scalars[PACE]) / curvature)
        lengths = lengths + node.get(SPARE, j)
    penalty = np.float32(fitted.count_penalty) / total(lengths)
    for j in range(0, node.free, LANES):
        for c in range(RANK):
            before = node.get(VECTOR + c, j)
            gradient = node.get(GRADIENT + c, j) + splat(penalty * scalars[COUNT_EXCESS + c])
            coasting = fma(splat(fitted.momentum), node.get(LAST_MOVE + c, j), before)
            node.put(VECTOR + c, j, coasting - node.get(SPARE, j) * gradient)
            node.put(LAST_MOVE + c, j, before)
        node.normalise(j)
        for c in range(RANK):
            node.put(LAST_MOVE + c, j, node.get(VECTOR + c, j) - node.get(LAST_MOVE + c, j))
    rate = np.float32(fitted.count_step) * scalars[PACE] / total(lengths)
    for c in range(RANK):
        scalars[COUNT_DUAL + c] += rate * scalars[COUNT_EXCESS + c]


@step
def move(node: Node) -> float:
    """Returns about what the weights' step gains."""
    gain = _move_weights(node)
    _move_vectors(node)
    return gain
