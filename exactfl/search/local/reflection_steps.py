"""The steps of `reflections.py`, for sixteen directions at a time. Nothing here is trusted, so it works in singles."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.certificate.geometry.base import EUCLIDEAN, MAX, SUM
from exactfl.numerics.compilation import kernel, step
from exactfl.numerics.simd import Pointer, pad_rows, pointer, shift
from exactfl.numerics.singles import (
    LANES,
    Singles,
    fma,
    if_above,
    larger,
    load,
    root,
    smaller,
    splat,
    store,
)

PANEL = 8  # The rows of a matrix that one pass over a vector serves.


class Walk(NamedTuple):
    """A vector has K heights and then the products, each as one row of lanes."""

    K: int
    size: int
    kept: float
    order: int
    rank: int  # of `up·down`. The projection onto consistent vectors is that plus `identity` times I.
    identity: bool
    up: np.ndarray
    down: np.ndarray
    levels: np.ndarray  # what each height must reach
    level: float
    radius: float  # about the length of the products at a maximum
    passes: int
    gain: float
    heat: float
    relaxation: float
    softness: float


@step
def _all(value: float) -> Singles:
    return splat(np.float32(value))


@step
def _size(a: Singles) -> Singles:
    return larger(a, _all(0) - a)


@step
def _multiply(result: Pointer, panels: Pointer, rows: int, columns: int, vector: Pointer) -> None:
    for first in range(0, rows, PANEL):
        a = b = c = d = e = f = g = h = _all(0)
        for j in range(columns):
            entries, v = shift(panels, first * columns + j * PANEL), load(vector, j * LANES)
            a, b = fma(splat(entries[0]), v, a), fma(splat(entries[1]), v, b)
            c, d = fma(splat(entries[2]), v, c), fma(splat(entries[3]), v, d)
            e, f = fma(splat(entries[4]), v, e), fma(splat(entries[5]), v, f)
            g, h = fma(splat(entries[6]), v, g), fma(splat(entries[7]), v, h)
        _store_four(shift(result, first * LANES), (a, b, c, d))
        _store_four(shift(result, (first + 4) * LANES), (e, f, g, h))


@step
def _store_four(target: Pointer, rows: tuple) -> None:
    store(target, 0, rows[0])
    store(target, LANES, rows[1])
    store(target, 2 * LANES, rows[2])
    store(target, 3 * LANES, rows[3])


@step
def _project(w: Walk, result: Pointer, vector: Pointer, between: Pointer) -> None:
    _multiply(between, pointer(w.down), w.rank, w.size, vector)
    _multiply(result, pointer(w.up), w.size, w.rank, between)
    for at in range(0, w.size * LANES if w.identity else 0, LANES):
        store(result, at, load(result, at) + load(vector, at))


@step
def _gauge(vector: Pointer, first: int, last: int, order: int) -> Singles:
    """The norm that is dual to `order`."""
    result = _all(0)
    for at in range(first * LANES, last * LANES, LANES):
        entry = _size(load(vector, at))
        result = larger(entry, result) if order == SUM else fma(entry, entry if order == EUCLIDEAN else _all(1), result)
    return root(result) if order == EUCLIDEAN else result


@step
def _move_cut(w: Walk, keys: Pointer, cut: Singles, gain: Singles, passes: int) -> Singles:
    """Towards a level that the kept blocks are above. Each overshoot halves the gain."""
    before = _all(0)
    for _ in range(passes):
        even, odd = _all(-w.kept), _all(0)
        for at in range(0, w.K * LANES, LANES):
            even, odd = odd, even + if_above(load(keys, at), cut, _all(1))
        excess = even + odd
        gain = gain - if_above(_all(0), excess * before, gain * _all(0.5))
        cut, before = fma(gain, excess, cut), excess
    return cut


@step
def _reflect_products(w: Walk, state: Pointer, target: Pointer, threshold: Singles) -> Singles:
    """Reflect in S. An ℓ1 ball takes a `threshold` off each product, which Newton's steps follow."""
    first, last, bound, factor = w.K * LANES, w.size * LANES, _all(1), _all(2)
    if w.order == MAX:
        for _ in range(2):
            excess, count = _all(-1), _all(0)
            for at in range(first, last, LANES):
                rest = _size(load(state, at)) - threshold
                excess, count = excess + larger(rest, _all(0)), count + if_above(rest, _all(0), _all(1))
            threshold = larger(threshold + excess / larger(count, _all(1)), _all(0))
        bound, factor = threshold, _all(-2)
    elif w.order == EUCLIDEAN:
        bound, factor = _all(np.inf), factor / larger(_gauge(state, w.K, w.size, EUCLIDEAN), _all(1))
    for at in range(first, last, LANES):
        entry = load(state, at)
        clipped = smaller(larger(entry, _all(0) - bound), bound)
        store(target, at, fma(factor, clipped, entry * _all(1 if w.order == MAX else -1)))
    return threshold


@kernel
def reflect(w: Walk, schedule: np.ndarray, vectors: np.ndarray, scores: np.ndarray, room: np.ndarray) -> None:
    """Turn each group of noise into consistent vectors near maxima. A step of the schedule has an aim and a decay."""
    state, target, keys, between = pointer(room[0]), pointer(room[1]), pointer(room[2]), pointer(room[3])
    for group in range(len(vectors)):
        vector = pointer(vectors[group])
        _project(w, keys, vector, between)
        factor = _all(w.radius) / _gauge(keys, w.K, w.size, EUCLIDEAN)
        gain, cut, threshold = _gauge(keys, 0, w.K, EUCLIDEAN) * factor * _all(w.gain), _all(0), _all(0)
        for at in range(0, w.size * LANES, LANES):
            store(keys, at, load(keys, at) * factor)
            store(state, at, load(keys, at))
            store(target, at, load(keys, at))
        for number in range(len(schedule)):
            aim, decay = _all(-schedule[number, 0]), _all(schedule[number, 1])
            for k in range(w.size):
                reached, entry = load(keys, k * LANES), load(state, k * LANES)
                entry = fma(_all(w.relaxation), fma(_all(-0.5), entry + load(target, k * LANES), reached), entry)
                entry = fma(decay, reached - entry, entry)
                store(state, k * LANES, entry)
                store(keys, k * LANES, fma(aim, splat(w.levels[k]), fma(_all(w.heat), entry - reached, reached)))
            cut = _move_cut(w, keys, cut, gain, w.passes + 4 * (number == 0))
            for k in range(w.K):
                entry = load(state, k * LANES)
                shortfall = smaller(fma(aim, splat(w.levels[k]), entry), _all(0))
                store(target, k * LANES, fma(_all(-2), if_above(load(keys, k * LANES), cut, shortfall), entry))
            threshold = _reflect_products(w, state, target, threshold)
            _project(w, keys, target, between)
        factor, score = _all(1) / _gauge(keys, w.K, w.size, w.order), _all(0)
        for k in range(w.size):
            store(vector, k * LANES, load(keys, k * LANES) * factor)
        for k in range(w.K):  # A soft count of the blocks that fall short.
            height = fma(_all(-w.level), splat(w.levels[k]), load(vector, k * LANES)) * _all(1 / w.softness)
            score = score + larger(smaller(height, _all(0)), _all(-1))
        store(pointer(scores[group]), 0, score)


def panels(matrix: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(pad_rows(matrix.T).reshape(matrix.shape[1], -1, PANEL).swapaxes(0, 1), np.float32)
