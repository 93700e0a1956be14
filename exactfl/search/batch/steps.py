"""The parts of a climb that are not matrix products. Each row of an array belongs to one direction.

They work in single precision: nothing here is trusted.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types

from exactfl.certificate.geometry.base import EUCLIDEAN, SUM
from exactfl.numerics.compilation import kernel, step
from exactfl.numerics.simd import intrinsic

Single = float | np.float32
_ZERO, _ONE = np.float32(0), np.float32(1)


@intrinsic
def _plus(_: Any, total: Any, term: Any) -> Any:
    """An addition that may be reordered, so that a loop of them runs on vectors."""
    single = types.float32
    return single(single, single), lambda _, builder, __, values: builder.fadd(*values, flags=("reassoc", "nsz"))


@step
def _cut(keys: np.ndarray, trim: int, reach: float) -> Single:
    """A level with `trim` keys below it, or as near as ties allow. It is expected within `reach` of 0."""
    low: Single = -np.inf
    high: Single = np.inf
    level = _ZERO
    for _ in range(30):
        below = _ZERO
        for k in range(len(keys)):
            below = _plus(below, _ONE if keys[k] < level else _ZERO)
        if below == trim:
            return level
        low, high, reach = (level, high, 2 * reach) if below < trim else (low, level, 2 * reach)
        level = np.float32(low + reach if high == np.inf else high - reach if low == -np.inf else (low + high) / 2)
    return low


@step
def _lift_kept(
    heights: np.ndarray, mass: np.ndarray, trim: int, total: float, levels: np.ndarray, lifts: np.ndarray
) -> None:
    """The proximal step of `total` times the trimmed mean: lift the lowest of the kept blocks to a common level.

    `lifts` comes with the heights that decide which are kept. `levels` carries that level and the cut between steps.
    """
    K, cap, before = len(mass), np.float32(total / (len(mass) - 2 * trim)), levels[0]
    for k in range(K):
        lifts[k] = lifts[k] - before * mass[k] - levels[1]
    cut, level, low, high = np.float32(_cut(lifts, trim, 4 / K)), before, -np.inf, np.inf
    for _ in range(30):
        lifted, slope = _ZERO, _ZERO
        for k in range(K):
            share = mass[k] if lifts[k] >= cut else _ZERO
            lift = (level * mass[k] - heights[k]) * share
            lifted = _plus(lifted, min(max(lift, _ZERO), cap))
            slope = _plus(slope, share * share if (lift > _ZERO) & (lift < cap) else _ZERO)
        if abs(lifted - total) < 1e-3 * total:
            break
        low, high = (level, high) if lifted < total else (low, level)
        trial = level + ((total - lifted) / slope if slope else 0.1 * np.sign(total - lifted))
        level = np.float32(trial if low <= trial <= high else (low + high) / 2)
    for k in range(K):
        lifts[k] = min(max(level * mass[k] - heights[k], _ZERO), cap / mass[k]) if lifts[k] >= cut else _ZERO
    levels[0], levels[1] = level, levels[1] + cut


@kernel
def reflect_blocks(
    heights: np.ndarray,
    mass: np.ndarray,
    trim: int,
    total: float,
    heat: float,
    levels: np.ndarray,
    state: np.ndarray,
    targets: np.ndarray,
) -> None:
    """A Douglas–Rachford step: move the state by what the last targets missed, and reflect it in the trimmed mean.

    The state is about where a block would lie if it were not lifted. With `heat` 1 that decides which blocks are kept,
    and with 0 the heights do.
    """
    for i in range(len(heights)):
        _correct(state[i], heights[i], targets[i])
        for k in range(len(mass)):
            targets[i, k] = heights[i, k] + np.float32(heat) * (state[i, k] - heights[i, k])
        _lift_kept(state[i], mass, trim, total, levels[i], targets[i])
        for k in range(len(mass)):
            targets[i, k] += targets[i, k] + state[i, k]


@step
def _correct(state: np.ndarray, reached: np.ndarray, targets: np.ndarray) -> None:
    for j in range(len(state)):
        state[j] += reached[j] - np.float32(0.5) * (state[j] + targets[j])


@step
def _threshold(point: np.ndarray, radius: float) -> Single:
    """What to take off each coordinate to reach the ℓ1 ball. Newton's steps rise to it."""
    threshold = _ZERO
    for _ in range(30):
        excess, count = _ZERO, _ZERO
        for j in range(len(point)):
            rest = abs(point[j]) - threshold
            excess, count = _plus(excess, max(rest, _ZERO)), _plus(count, _ONE if rest > _ZERO else _ZERO)
        if excess <= radius * 1.0001:
            break
        threshold = np.float32(threshold + (excess - radius) / count)
    return threshold


@kernel
def reflect_set(reached: np.ndarray, order: int, state: np.ndarray, targets: np.ndarray) -> None:
    """The same step for S, which is the unit ball of the norm dual to `order`."""
    for i in range(len(reached)):
        point, target = state[i], targets[i]
        _correct(point, reached[i], target)
        if order == SUM:
            for j in range(len(point)):
                target[j] = np.float32(2) * min(max(point[j], -_ONE), _ONE) - point[j]
        elif order == EUCLIDEAN:
            square = _ZERO
            for j in range(len(point)):
                square = _plus(square, point[j] * point[j])
            factor = np.float32(2 / np.sqrt(max(square, _ONE)) - 1)
            for j in range(len(point)):
                target[j] = factor * point[j]
        else:
            threshold = np.float32(_threshold(point, 1.0))
            for j in range(len(point)):
                target[j] = point[j] - np.float32(2) * min(max(point[j], -threshold), threshold)
