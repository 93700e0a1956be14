"""The nearest point to 0 of a polyhedron, by Goldfarb and Idnani's dual active-set method.

The active planes are kept as the columns of `frameᵀ·triangle`, where `frame` is orthogonal. That does not depend
on the planes' offsets, so one bundle step starts from the factors of the last.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.numerics.compilation import kernel, step
from exactfl.numerics.simd import LANES, Pointer, aligned, fma, load, padded, pointer, shift, splat, store
from exactfl.numerics.vectors import add_multiple, copy, dot, fill
from exactfl.runtime import tuning

_DEPENDENT = 1e-26  # The squared sine below which a plane adds no rank.


class _Active(NamedTuple):
    numbers: Pointer
    weights: Pointer
    frame: Pointer
    triangle: Pointer  # Column j holds the coordinates of plane j in the frame. It is 0 past the last plane.
    point: Pointer
    change: Pointer
    tail: Pointer
    dimension: int
    stride: int


@step
def _append(a: _Active, count: int, plane: Pointer) -> None:
    """Write a plane into the next column, after a reflection that leaves it only one coordinate past the others."""
    square = 0.0
    for i in range(a.dimension):
        a.tail[i] = dot(plane, shift(a.frame, i * a.stride), a.dimension)
        square += a.tail[i] ** 2 * (i >= count)
        a.triangle[i * a.stride + count] = a.tail[i] * (i < count)
    if square > 0:
        length = np.copysign(np.sqrt(square), a.tail[count])
        a.triangle[count * a.stride + count], a.tail[count] = -length, a.tail[count] + length
        fill(a.change, 0.0, a.stride)
        for i in range(count, a.dimension):
            add_multiple(a.change, a.tail[i] / (length * a.tail[count]), shift(a.frame, i * a.stride), a.stride)
        for i in range(count, a.dimension):
            add_multiple(shift(a.frame, i * a.stride), -a.tail[i], a.change, a.stride)


@step
def _distance(a: _Active, count: int, plane: Pointer) -> float:
    """Of the plane that was appended from the others' span, with a sign. 0 if it is within rounding of that."""
    distance = a.triangle[count * a.stride + count]
    return distance if distance * distance > _DEPENDENT * dot(plane, plane, a.dimension) else 0.0


@step
def _clear(a: _Active, column: int) -> None:
    for i in range(column + 1):
        a.triangle[i * a.stride + column] = 0.0


@step
def _in_planes(a: _Active, count: int, vector: Pointer, result: Pointer) -> None:
    """Turn coordinates in the frame into multiples of the active planes."""
    fill(result, 0.0, a.stride)
    for j in range(count - 1, -1, -1):
        first = j // LANES * LANES
        later = dot(shift(a.triangle, j * a.stride + first), shift(result, first), count - first)
        result[j] = (vector[j] - later) / a.triangle[j * a.stride + j]


@step
def _rotate(upper: Pointer, lower: Pointer, cosine: float, sine: float, first: int, last: int) -> None:
    for i in range(first // LANES * LANES, last, LANES):
        x, y = load(upper, i), load(lower, i)
        store(upper, i, fma(splat(cosine), x, splat(sine) * y))
        store(lower, i, fma(splat(cosine), y, splat(-sine) * x))


@step
def _drop(a: _Active, count: int, place: int) -> None:
    """Remove a plane, and restore the triangle by rotations."""
    for i in range(count):
        first = place if place >= i else i - 1
        row = shift(a.triangle, i * a.stride + first)
        copy(row, shift(row, 1), count - first)
    for j in range(place, count - 1):
        a.numbers[j], a.weights[j] = a.numbers[j + 1], a.weights[j + 1]
        upper, lower = shift(a.triangle, j * a.stride), shift(a.triangle, (j + 1) * a.stride)
        length = np.sqrt(upper[j] * upper[j] + lower[j] * lower[j])
        if length > 0:
            cosine, sine = upper[j] / length, lower[j] / length
            _rotate(upper, lower, cosine, sine, j, count)
            _rotate(shift(a.frame, j * a.stride), shift(a.frame, (j + 1) * a.stride), cosine, sine, 0, a.dimension)
            lower[j] = 0.0


@step
def _settle(a: _Active, count: int, excesses: np.ndarray) -> int:
    """Project onto the active planes, letting go of those whose weights are negative."""
    while True:
        fill(a.point, 0.0, a.stride)
        for j in range(count):
            a.change[j] = excesses[a.numbers[j]]
        for j in range(count):
            row, first = shift(a.triangle, j * a.stride), j // LANES * LANES
            a.tail[j] = a.change[j] / row[j]
            add_multiple(shift(a.change, first), -a.tail[j], shift(row, first), count - first)
        _in_planes(a, count, a.tail, a.weights)
        worst = 0
        for j in range(count):
            worst = j if a.weights[j] < a.weights[worst] else worst
        if not a.weights[worst] < 0:
            for j in range(count):
                add_multiple(a.point, -a.tail[j], shift(a.frame, j * a.stride), a.stride)
            return count
        _drop(a, count, worst)
        count -= 1


@step
def _bring_in(a: _Active, count: int, number: int, plane: Pointer, excess: float) -> int:
    """Raise a violated plane's weight until it holds, dropping the planes whose weights reach 0 on the way."""
    _append(a, count, plane)
    a.numbers[count], a.weights[count] = number, 0.0
    while True:
        distance = _distance(a, count, plane)
        for j in range(count):
            a.tail[j] = a.triangle[j * a.stride + count]
        _in_planes(a, count, a.tail, a.change)
        length, blocking = excess / distance**2, -1
        for j in range(count):
            if a.change[j] > 1e-13 and a.weights[j] < length * a.change[j]:
                length, blocking = max(a.weights[j], 0.0) / a.change[j], j
        if not length < np.inf:
            _clear(a, count)
            return count
        for j in range(count):
            a.weights[j] -= length * a.change[j]
        add_multiple(a.point, -length * distance, shift(a.frame, count * a.stride), a.stride)
        a.weights[count], excess = a.weights[count] + length, excess - length * distance**2
        if blocking < 0:
            return count + 1
        _drop(a, count + 1, blocking)
        count -= 1


@kernel
def _project(
    planes: np.ndarray,
    excesses: np.ndarray,
    tolerance: float,
    numbers: np.ndarray,
    room: np.ndarray,
    candidates: np.ndarray,
    factored: int,
    wanted: int,
) -> tuple[int, int]:
    """The first `wanted` numbers start active, and the first `factored` of them are in the factors already.

    Returns how many end active, and how many planes were brought in.
    """
    stride, rows = room.shape[1], len(numbers)
    weights, point, change, tail = pointer(room[-5]), pointer(room[-4]), pointer(room[-3]), pointer(room[-2])
    a = _Active(pointer(numbers), weights, pointer(room), pointer(room[rows]), point, change, tail, rows - 2, stride)
    count, additions, sizes = factored, 0, pointer(room[-1])
    for j in range(factored, wanted):
        numbers[count], plane = numbers[j], pointer(planes[numbers[j]])
        _append(a, count, plane)
        if _distance(a, count, plane):
            count += 1
        else:
            _clear(a, count)
    count = _settle(a, count, excesses)
    while additions < 20 * rows + 200:
        for i in range(len(candidates)):
            sizes[i], candidates[i] = tolerance, -1
        for number in range(len(excesses)):  # Each slot keeps the worst of the planes that fall to it.
            excess = excesses[number] + dot(pointer(planes[number]), a.point, a.dimension)
            if excess > sizes[number % len(candidates)]:
                sizes[number % len(candidates)], candidates[number % len(candidates)] = excess, number
        before = additions
        for _ in range(len(candidates)):
            worst, most = -1, tolerance
            for i in range(len(candidates)):
                if candidates[i] >= 0:
                    excess = excesses[candidates[i]] + dot(pointer(planes[candidates[i]]), a.point, a.dimension)
                    worst, most = (i, excess) if excess > most else (worst, most)
            if worst < 0:
                break
            count = _bring_in(a, count, candidates[worst], pointer(planes[candidates[worst]]), most)
            candidates[worst], additions = -1, additions + 1
        if additions == before:
            break
    return _settle(a, count, excesses), additions


class Projection:
    """min ‖z‖ subject to `excesses + planes·z ≤ 0`, for padded planes in `dimension` coordinates."""

    def __init__(self, dimension: int) -> None:
        self._numbers = np.zeros(dimension + 2, np.int64)
        self._room = aligned(2 * len(self._numbers) + 5, padded(dimension + LANES + 2))
        self._candidates = np.zeros(min(tuning.PLANES_PER_PASS, self._room.shape[1]), np.int64)
        self.restart(self._numbers[:0])

    def restart(self, numbers: np.ndarray) -> None:
        """The planes have changed. These are likely to be active."""
        self._count, self._factored = min(len(numbers), len(self._numbers) - 2), 0
        self._numbers[: self._count] = numbers[: self._count]
        self._room[:] = 0.0
        np.fill_diagonal(self._room[: len(self._numbers) - 2], 1.0)

    def solve(self, planes: np.ndarray, excesses: np.ndarray, tolerance: float) -> tuple[np.ndarray, ...]:
        """The point, the active planes and their weights. `work` then holds about what it took."""
        state = self._numbers, self._room, self._candidates, self._factored, self._count
        count, additions = _project(planes, excesses, tolerance, *state)
        self.work = planes.shape[1] * (additions + count - self._factored + 2) * (count + len(planes) / 32) / 2
        self._count = self._factored = count
        return self._room[-4].copy(), self._numbers[:count].copy(), self._room[-5, :count].copy()
