"""The nearest point to 0 of a polyhedron, by Goldfarb and Idnani's dual active-set method.

The active planes are kept as `triangle·frame`, with orthonormal rows in `frame`. That does not depend on the planes'
offsets, so one bundle step starts from the factors of the last.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.numerics.compilation import kernel, step
from exactfl.numerics.simd import Pointer, aligned, padded, pointer, shift
from exactfl.numerics.vectors import add_multiple, copy, dot, fill, scale

_DEPENDENT = 1e-26  # The squared sine below which a plane adds no rank.
_CANDIDATES = 24  # How many planes are brought in between two passes over them all.


class _Active(NamedTuple):
    numbers: Pointer
    weights: Pointer
    frame: Pointer
    triangle: Pointer  # Row j holds the coordinates of plane j in the frame.
    point: Pointer
    change: Pointer
    stride: int


@step
def _orthogonalise(a: _Active, count: int, plane: Pointer) -> float:
    """Write a plane into the next rows of the factors. Returns its distance from the others' span, or 0."""
    rest, coordinates = shift(a.frame, count * a.stride), shift(a.triangle, count * a.stride)
    copy(rest, plane, a.stride)
    fill(coordinates, 0.0, a.stride)
    for _ in range(2):
        for i in range(count):
            overlap = dot(rest, shift(a.frame, i * a.stride), a.stride)
            add_multiple(rest, -overlap, shift(a.frame, i * a.stride), a.stride)
            coordinates[i] += overlap
    square = dot(rest, rest, a.stride)
    if not square > _DEPENDENT * dot(plane, plane, a.stride):
        return 0.0
    coordinates[count] = np.sqrt(square)
    scale(rest, 1 / coordinates[count], a.stride)
    return coordinates[count]


@step
def _in_planes(a: _Active, count: int, vector: Pointer) -> None:
    """Turn coordinates in the frame into multiples of the active planes."""
    for j in range(count - 1, -1, -1):
        multiple = vector[j] / a.triangle[j * a.stride + j]
        add_multiple(vector, -multiple, shift(a.triangle, j * a.stride), j + 1)
        vector[j] = multiple


@step
def _drop(a: _Active, count: int, place: int) -> None:
    """Remove a plane, and restore the triangle by rotations."""
    for j in range(place, count - 1):
        copy(shift(a.triangle, j * a.stride), shift(a.triangle, (j + 1) * a.stride), j + 2)
        a.numbers[j], a.weights[j] = a.numbers[j + 1], a.weights[j + 1]
    for j in range(place, count - 1):
        cosine, sine = a.triangle[j * a.stride + j], a.triangle[j * a.stride + j + 1]
        length = np.sqrt(cosine * cosine + sine * sine)
        cosine, sine = cosine / length, sine / length
        for at in range(j * a.stride + j, (count - 1) * a.stride, a.stride):
            first, second = a.triangle[at], a.triangle[at + 1]
            a.triangle[at], a.triangle[at + 1] = cosine * first + sine * second, cosine * second - sine * first
        a.triangle[j * a.stride + j + 1] = 0.0
        upper, lower = shift(a.frame, j * a.stride), shift(a.frame, (j + 1) * a.stride)
        for i in range(a.stride):
            upper[i], lower[i] = cosine * upper[i] + sine * lower[i], cosine * lower[i] - sine * upper[i]


@step
def _settle(a: _Active, count: int, excesses: np.ndarray) -> int:
    """Project onto the active planes, letting go of those whose weights are negative."""
    while True:
        fill(a.weights, 0.0, a.stride)
        fill(a.point, 0.0, a.stride)
        for j in range(count):
            row = shift(a.triangle, j * a.stride)
            a.weights[j] = (excesses[a.numbers[j]] - dot(row, a.weights, j + 1)) / row[j]
            add_multiple(a.point, -a.weights[j], shift(a.frame, j * a.stride), a.stride)
        _in_planes(a, count, a.weights)
        worst = 0
        for j in range(count):
            worst = j if a.weights[j] < a.weights[worst] else worst
        if not a.weights[worst] < 0:
            return count
        _drop(a, count, worst)
        count -= 1


@step
def _bring_in(a: _Active, count: int, number: int, plane: Pointer, excess: float) -> int:
    """Raise a violated plane's weight until it holds, dropping the planes whose weights reach 0 on the way."""
    weight = 0.0
    while True:
        distance = _orthogonalise(a, count, plane)
        copy(a.change, shift(a.triangle, count * a.stride), a.stride)
        _in_planes(a, count, a.change)
        length, blocking = excess / distance**2, -1
        for j in range(count):
            if a.change[j] > 1e-13 and a.weights[j] < length * a.change[j]:
                length, blocking = max(a.weights[j], 0.0) / a.change[j], j
        if not length < np.inf:
            return count
        for j in range(count):
            a.weights[j] -= length * a.change[j]
        add_multiple(a.point, -length * distance, shift(a.frame, count * a.stride), a.stride)
        weight, excess = weight + length, excess - length * distance**2
        if blocking < 0:
            a.numbers[count], a.weights[count] = number, weight
            return count + 1
        _drop(a, count, blocking)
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
    spare = 2 * rows
    frame, triangle, weights = pointer(room[0]), pointer(room[rows]), pointer(room[spare])
    a = _Active(pointer(numbers), weights, frame, triangle, pointer(room[spare + 1]), pointer(room[spare + 2]), stride)
    count, additions, sizes = factored, 0, pointer(room[spare + 3])
    for j in range(factored, wanted):
        numbers[count] = numbers[j]
        count += _orthogonalise(a, count, pointer(planes[numbers[j]])) > 0
    count = _settle(a, count, excesses)
    while additions < 20 * rows + 200:
        for i in range(len(candidates)):
            sizes[i], candidates[i] = tolerance, -1
        for number in range(len(excesses)):  # Each slot keeps the worst of the planes that fall to it.
            excess = excesses[number] + dot(pointer(planes[number]), a.point, stride)
            if excess > sizes[number % len(candidates)]:
                sizes[number % len(candidates)], candidates[number % len(candidates)] = excess, number
        before = additions
        for _ in range(len(candidates)):
            worst, most = -1, tolerance
            for i in range(len(candidates)):
                if candidates[i] >= 0:
                    excess = excesses[candidates[i]] + dot(pointer(planes[candidates[i]]), a.point, stride)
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
        self._room = aligned(2 * len(self._numbers) + 4, padded(dimension + 1))
        self._candidates = np.zeros(min(_CANDIDATES, self._room.shape[1]), np.int64)
        self._count = self._factored = 0

    def restart(self, numbers: np.ndarray) -> None:
        """The planes have changed. These are likely to be active."""
        self._count, self._factored = min(len(numbers), len(self._numbers) - 2), 0
        self._numbers[: self._count] = numbers[: self._count]

    def solve(self, planes: np.ndarray, excesses: np.ndarray, tolerance: float) -> tuple[np.ndarray, ...]:
        """The point, the active planes and their weights. `work` then holds about what it took."""
        state = self._numbers, self._room, self._candidates, self._factored, self._count
        count, additions = _project(planes, excesses, tolerance, *state)
        self.work = planes.shape[1] * (additions + count - self._factored + 2) * (count + len(planes) / 32) / 2
        self._count = self._factored = count
        return self._room[-3].copy(), self._numbers[:count].copy(), self._room[-4, :count].copy()
