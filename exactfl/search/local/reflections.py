"""The median's wide search: Douglas–Rachford reflections, for sixteen directions at a time.

A direction beats a level if K − t of its heights reach it while its products with the facets stay in S. Each of those
two is easy to meet alone, and so is the condition that heights and products come from one direction. Reflecting in
them by turns pushes ever harder on the blocks that hold a direction back, until they change sides. That finds narrow
maxima which an ascent steps over. Nothing here is trusted, so it works in single precision.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from exactfl.certificate.geometry.base import EUCLIDEAN, MAX, SUM
from exactfl.numerics.compilation import kernel, step
from exactfl.numerics.simd import Pointer, pad_rows, pointer, shift
from exactfl.numerics.singles import (
    LANES,
    Singles,
    aligned,
    fma,
    if_above,
    larger,
    load,
    root,
    smaller,
    splat,
    store,
)
from exactfl.runtime import tuning
from exactfl.search.local.iterated import Maxima, local_maxima
from exactfl.search.oracles.base import Arrays

_PANEL = 8  # The rows of a matrix that one pass over a vector serves.


class _Walk(NamedTuple):
    """A vector has K heights and then the products, each as one row of lanes."""

    K: int
    size: int
    kept: float
    order: int
    rank: (
        int  # The projection onto consistent vectors is `identity·I + up·down`, and this is the rank of the last term.
    )
    identity: float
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
    for first in range(0, rows, _PANEL):
        a = b = c = d = e = f = g = h = _all(0)
        for j in range(columns):
            entries, v = shift(panels, first * columns + j * _PANEL), load(vector, j * LANES)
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
def _project(w: _Walk, result: Pointer, vector: Pointer, between: Pointer) -> None:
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
def _move_cut(w: _Walk, keys: Pointer, cut: Singles, gain: Singles, passes: int) -> Singles:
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
def _reflect_products(w: _Walk, state: Pointer, target: Pointer, threshold: Singles) -> Singles:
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
def _reflect(w: _Walk, schedule: np.ndarray, vectors: np.ndarray, scores: np.ndarray, room: np.ndarray) -> None:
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


def _panels(matrix: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(pad_rows(matrix.T).reshape(matrix.shape[1], -1, _PANEL).swapaxes(0, 1), np.float32)


class _Space:
    """The consistent vectors. Heights are in the given unit, and far blocks are shrunk to a typical length."""

    def __init__(self, arrays: Arrays, unit: float, fitted: tuning.Reflections) -> None:
        K, width = arrays.K, arrays.width
        rows, facets = arrays.rows[:, :width], arrays.facets[:, :width]
        is_plain = len(facets) <= width
        whitened = rows if is_plain else np.linalg.solve(np.linalg.qr(facets, "r").T, rows.T).T
        lengths = np.linalg.norm(whitened, axis=1)
        typical = np.sort(lengths * arrays.columns[width + 2, :K])[K // 2]
        shrink = np.minimum(typical / lengths, 4.0) if typical else np.ones(K)
        shrink = np.minimum(shrink, np.sqrt(shrink))
        products = max(len(facets), width)
        self.radius = {SUM: 0.8 * products**0.5, EUCLIDEAN: 1.0, MAX: 3 / min(arrays.rank, K) ** 0.5}[arrays.order]
        self.levels = np.append(shrink * arrays.rows[:, width], np.zeros(products)).astype(np.float32)
        stiffness = (fitted.stiffness * K) ** 0.5 / self.radius
        self.scales = np.append(np.ones(K), np.full(products, stiffness))[:, None]
        rows = rows * (shrink / unit)[:, None]
        self.is_complement = is_plain and width > K  # Then the constraints on a vector are fewer than its freedoms.
        if self.is_complement:
            basis = np.linalg.qr(np.vstack([np.eye(K), -rows.T / stiffness]))[0]
        else:
            basis, self._triangle = np.linalg.qr(
                np.vstack([rows, stiffness * (facets if len(facets) else np.eye(width))])
            )
        self.up, self.down = basis / self.scales * (-1 if self.is_complement else 1), (basis * self.scales).T

    def directions(self, vectors: np.ndarray) -> np.ndarray:
        if self.is_complement:
            return vectors[:, len(self.down) :].astype(np.float64)
        return np.linalg.solve(self._triangle, self.down @ vectors.T).T


@lru_cache
def _schedule(fitted: tuning.Reflections) -> np.ndarray:
    return np.geomspace((fitted.first_aim, fitted.first_decay), (fitted.last_aim, fitted.last_decay), fitted.steps)


@np.errstate(all="ignore")
def reflection_search(arrays: Arrays, level: float, highest: np.ndarray, seed: int, budget: float) -> Maxima:
    """Spend the budget on directions that aim at a level, near which is the `highest` known. Climb from the best."""
    K, fitted = arrays.K, tuning.reflections_for(min(arrays.rank / arrays.K, 2.0))
    # Far from a minimiser, most of the level is an offset that all the blocks share, and only the rest sets the scale.
    centre = np.partition(arrays.columns[: arrays.width, :K], K // 2)[:, K // 2]
    unit = min(max(1.2 * (level - centre @ highest), level / 32), level)
    space = _Space(arrays, unit, fitted)
    rank, size = space.down.shape
    schedule = _schedule(fitted) + np.array([level / unit - 1, 0.0])
    group_work = len(schedule) * (size * (rank / 3 + 2.5) + K * fitted.passes / 3 + 40)
    groups = max(int(fitted.share * budget / group_work), 1)
    vectors = np.random.default_rng(seed).random((groups, size, LANES), np.float32) - np.float32(0.5)
    vectors /= space.scales.astype(np.float32)
    projection = rank, float(space.is_complement), _panels(space.up), _panels(space.down)
    rates = fitted.passes, fitted.gain / K**1.5, fitted.heat, fitted.relaxation, fitted.softness
    walk = _Walk(
        K, size, float(K - arrays.trim), arrays.order, *projection, space.levels, level / unit, space.radius, *rates
    )
    scores = np.zeros((groups, LANES), np.float32)
    _reflect(walk, schedule, vectors, scores, aligned(4, (size + _PANEL) * LANES))
    best = np.divmod(np.argsort(-scores, None)[: int(fitted.polished * scores.size) + 1], LANES)
    found = local_maxima(arrays, space.directions(vectors[best[0], :, best[1]]), budget=(1 - fitted.share) * budget)
    return found._replace(work=found.work + groups * group_work)
