"""The problem at one point, in the floats that the search kernels work on.

A block's weight runs from 0 to 1 and the weights sum to the number of middle blocks, so an oracle's value
is that number times the radius. A block far larger than the rest is shrunk by a power of two: its
variable then has a small `mass` and a large `cap`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.certificate.geometry.base import EUCLIDEAN, MAX, SUM
from exactfl.certificate.geometry.view import View
from exactfl.numerics.compilation import step
from exactfl.numerics.rationals import Rational, nearest, power_of_two, rational
from exactfl.numerics.simd import Pointer, aligned, pad_rows, padded, pointer

OPEN, ADMISSIBLE, SHUT = 0.0, 1.0, 2.0  # Gates: may a variable at zero take weight?
NUMPY_ORDERS = {SUM: 1, EUCLIDEAN: 2, MAX: np.inf}
WORK, WORK_LIMIT, RADIUS, HALT = range(4)  # The places in `Oracle.work`.
_WILD_EXPONENT = 4
_LARGEST_CAP_EXPONENT = 1000


class Arrays(NamedTuple):
    K: int
    trim: int
    order: int
    width: int
    rows: np.ndarray  # (K, padded(width + 1)): each block, then its mass
    columns: np.ndarray  # (width + 3, padded(K)): the same by coordinate, then the squared lengths and the caps
    facets: np.ndarray  # (p, padded(width + 1)), empty unless S is given by facets
    facet_axes: np.ndarray  # the coordinate that a facet bounds, or -1
    tableau: np.ndarray  # a linear program's first state, empty for an ellipsoid
    equations: int
    stride: int  # of the tableau, or of a factored column
    last: int  # the tableau's column of values, or the largest active set
    gates_at: int
    state_size: int
    shrunk: bool  # Is any block shrunk?
    blur: float  # 1 if a direction is rotated before it is stated, which spreads its rounding over all coordinates


class Oracle(NamedTuple):
    """The same by pointer, with the blocks' status, four rows of scratch, and a count of work in about nanoseconds."""

    K: int
    trim: int
    middle: int
    order: int
    width: int
    row_stride: int
    block_stride: int
    equations: int
    stride: int
    last: int
    gates_at: int
    state_size: int
    shrunk: bool
    blur: float
    rows: Pointer
    columns: Pointer
    mass: Pointer
    cap: Pointer
    tableau: Pointer
    facet_axes: Pointer
    status: Pointer
    scratch: Pointer
    scratch_stride: int
    work: Pointer


def room_for_oracle(arrays: Arrays) -> np.ndarray:
    return aligned(5, max(arrays.stride, arrays.columns.shape[1], arrays.rows.shape[1], padded(arrays.equations)))


@step
def halted(o: Oracle) -> bool:
    """Has another thread called the work off? Then every budget counts as spent."""
    if o.work[HALT]:
        o.work[WORK] = np.inf
    return o.work[HALT] != 0


@step
def open_oracle(arrays: Arrays, status: Pointer, room: np.ndarray) -> Oracle:
    return Oracle(
        arrays.K,
        arrays.trim,
        arrays.K - 2 * arrays.trim,
        arrays.order,
        arrays.width,
        arrays.rows.shape[1],
        arrays.columns.shape[1],
        arrays.equations,
        arrays.stride,
        arrays.last,
        arrays.gates_at,
        arrays.state_size,
        arrays.shrunk,
        arrays.blur,
        pointer(arrays.rows),
        pointer(arrays.columns),
        pointer(arrays.columns[arrays.width]),
        pointer(arrays.columns[arrays.width + 2]),
        pointer(arrays.tableau),
        pointer(arrays.facet_axes),
        status,
        pointer(room),
        room.shape[1],
        pointer(room[4]),
    )


class Model:
    """The block means from a view, in units of `2**unit`. A long ellipsoid is reduced to the span of the data."""

    def __init__(self, view: View, unit: int, beside: np.ndarray | None = None) -> None:
        """The reduced space also holds the normalised directions `beside`."""
        geometry, (native, exponents, basis) = view.geometry, view.compact if beside is None else (*view.native, None)
        self.K, self.trim, self.unit, self.order = view.K, view.trim, unit, geometry.order
        relative = np.where(np.abs(native.high).max(axis=1) > 2.0**-30, exponents - unit, 0)
        self.exponents = np.where(relative > _WILD_EXPONENT, relative, 0)
        self.rows = np.nan_to_num(np.ldexp(native.high, (exponents - unit - self.exponents)[:, None]))
        self.mass = np.ldexp(1.0, -self.exponents)
        self.basis: np.ndarray | None = basis
        if self.order == EUCLIDEAN and self.rows.shape[1] > self.K:
            self.basis = np.linalg.qr((self.rows if beside is None else np.vstack([self.rows, beside])).T)[0]
            self.rows = self.rows @ self.basis
        self.width = self.rows.shape[1]
        self.facets = geometry.facets.high if self.order == SUM else np.zeros((0, self.width))
        self._facet_axes = np.full(len(self.facets), -1)
        if self.order == SUM:
            self._facet_axes[geometry.description.basis] = np.arange(self.width)
        self._blur = float(self.basis is not None or geometry.kind == "metric")
        self.arrays = self._build()
        self.moved(np.zeros(self.width))

    def value_of(self, level: float) -> Rational:
        """A value in the model's units, in the data's."""
        return rational(level) * power_of_two(self.unit)

    def level_of(self, value: Rational) -> float:
        return nearest(value * power_of_two(-self.unit))

    def to_native(self, directions: np.ndarray) -> np.ndarray:
        return directions if self.basis is None else directions @ self.basis.T

    def from_native(self, directions: np.ndarray) -> np.ndarray:
        return directions if self.basis is None else directions @ self.basis

    def _build(self) -> Arrays:
        K, width = self.K, self.width
        rows, columns = pad_rows(self.rows, 1), aligned(width + 3, padded(K))
        rows[:, width] = columns[width, :K] = self.mass
        columns[width + 2, :K] = np.ldexp(1.0, np.minimum(self.exponents, _LARGEST_CAP_EXPONENT))
        if self.order == EUCLIDEAN:
            most = min(width + 1, K)
            stride, gates_at = rows.shape[1] + padded(most), rows.shape[1] + padded(K)
            size = gates_at + 2 * padded(K) + padded(most + 2) + most * stride
            layout = np.zeros(0), 0, stride, most, gates_at, size
        else:
            layout = self._tableau()
        return Arrays(
            K,
            self.trim,
            self.order,
            width,
            rows,
            columns,
            pad_rows(self.facets, 1),
            self._facet_axes,
            *layout,
            bool(self.exponents.any()),
            self._blur,
        )

    def _tableau(self) -> tuple[np.ndarray, int, int, int, int, int]:
        """The state that simplex.py describes, less the blocks' coordinates, which it fills in."""
        K, width = self.K, self.width
        others = np.flatnonzero(self._facet_axes < 0)
        equations, last = (width + 1, K + len(others)) if self.order == SUM else (2 * width + 1, K + 1)
        stride = padded(max(last + 1, padded(K)))
        state = aligned((equations + 4) * stride + 2 * padded(equations))
        table = state[: (equations + 4) * stride].reshape(-1, stride)
        basic, upper = state[table.size :].reshape(2, -1)
        costs, gates, widths, variables = table[equations:]
        unused = K + 2 * max(len(self.facets), width) + 2
        gates[:], widths[:], variables[:], basic[:], upper[:] = SHUT, np.inf, unused, unused, np.inf
        variables[:K], gates[K:last] = np.arange(K), OPEN
        table[equations - 1, :K], table[equations - 1, last] = self.mass, K - 2 * self.trim
        if self.order == SUM:
            table[:width, K:last] = self.facets[others].T
            costs[K:last], widths[K:last] = 1 - self.facets[others].sum(axis=1), 2.0
            variables[K:last] = K + 2 * others
            basic[self._facet_axes[self._facet_axes >= 0]] = K + 2 * np.flatnonzero(self._facet_axes >= 0)
        else:
            table[: 2 * width, K], costs[K] = -1.0, 1.0
            basic[: 2 * width] = K + np.arange(2 * width)
        return state, equations, stride, last, (equations + 1) * stride, len(state)

    def heights(self, direction: np.ndarray) -> np.ndarray:
        """<z_k, direction> with the present arrays. A shrunk block at the threshold counts as above it."""
        shrunk = self.arrays.rows[:, : self.width] @ direction + 1e-12 * (self.mass < 1)
        return shrunk * self.arrays.columns[self.width + 2, : self.K]

    def moved(self, shift: np.ndarray) -> Arrays:
        """The arrays at mu + shift. They are shared, so this outdates those returned before."""
        arrays, K, width = self.arrays, self.K, self.width
        rows = self.rows + self.mass[:, None] * shift
        arrays.rows[:, :width], arrays.columns[:width, :K] = rows, rows.T
        arrays.columns[width + 1, :K] = np.einsum("kj,kj->k", rows, rows)
        return arrays
