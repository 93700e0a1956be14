"""What every oracle does: for the blocks that are eligible, lower ‖Σ w_k z_k‖_S over capped weights.

Each kind of set has a subclass of `Arrays` and one of `Oracle`. A kernel is compiled for the one that it is given.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from exactfl.certificate.format.opcodes import DROPPED, KEPT
from exactfl.certificate.rules.terms import Terms
from exactfl.numerics.compilation import step
from exactfl.numerics.simd import (
    Pointer,
    aligned,
    pad_rows,
    padded,
    pointer,
    shift,
)
from exactfl.numerics.vectors import combine, copy, ranked
from exactfl.search.writer import Writer

OPEN, ADMISSIBLE, SHUT = 0.0, 1.0, 2.0  # Eligibility: may a variable at zero take weight?
WORK, WORK_LIMIT, RADIUS, HALT = range(4)  # The places in `Oracle.work`.
_SHRUNK_LAST = 1e100  # Added to a shrunk block's key, since full weight on it would swamp the digits of the rest.
Shape = tuple[
    int, int, np.ndarray, np.ndarray, float
]  # Those that belong to the set: `order`, `rank`, the facets, `blur`.
Layout = tuple[np.ndarray, int, int, int, int, int]  # The fields of `Arrays` from `tableau` to `state_size`.


class Arrays(NamedTuple):
    K: int
    trim: int
    order: int
    width: int
    rank: int  # at least the dimension of the blocks' span
    rows: np.ndarray  # (K, padded(width + 1)): each block, then its mass
    columns: np.ndarray  # (width + 3, padded(K)): the same by coordinate, then the squared lengths and the caps
    facets: np.ndarray  # (p, padded(width + 1)), empty unless S is given by facets
    facet_axes: np.ndarray  # the coordinate that a facet bounds, or -1
    tableau: np.ndarray  # a linear program's first state, empty for an ellipsoid
    equations: int
    stride: int  # of the tableau, or of a factored column
    last: int  # the tableau's column of values, or the largest active set
    eligibility_at: int
    state_size: int
    shrunk: bool  # Is any block shrunk?
    blur: float  # 1 if a direction is rotated before it is stated, which spreads its rounding over all coordinates

    @staticmethod
    def layout(mass: np.ndarray, middle: int, width: int, rank: int, facets: np.ndarray, axes: np.ndarray) -> Layout:
        raise NotImplementedError

    @classmethod
    def of(cls, blocks: np.ndarray, mass: np.ndarray, caps: np.ndarray, trim: int, shape: Shape) -> Arrays:
        (K, width), (order, rank, facets, axes, blur) = blocks.shape, shape
        rows, columns = pad_rows(blocks, 1), aligned(width + 3, padded(K))
        rows[:, width] = mass
        columns[:, :K] = np.vstack([blocks.T, mass, np.einsum("kj,kj->k", blocks, blocks), caps])
        layout, shrunk = cls.layout(mass, K - 2 * trim, width, rank, facets, axes), bool((mass < 1).any())
        return cls(K, trim, order, width, rank, rows, columns, pad_rows(facets, 1), axes, *layout, shrunk, blur)

    def with_blocks(self, blocks: np.ndarray, mass: np.ndarray, caps: np.ndarray, trim: int) -> Arrays:
        shape = self.order, self.rank, self.facets[:, : self.width], self.facet_axes, self.blur
        return self.of(blocks, mass, caps, trim, shape)

    def open(self, status: Pointer, workspace: np.ndarray) -> Oracle:
        raise NotImplementedError


class Oracle(NamedTuple):
    """The same by pointer, with the blocks' status, rows of scratch, and a count of work in about nanoseconds."""

    K: int
    trim: int
    middle: int
    width: int
    row_stride: int
    block_stride: int
    equations: int
    stride: int
    last: int
    eligibility_at: int
    state_size: int
    shrunk: bool
    blur: float
    rows: Pointer
    columns: Pointer
    mass: Pointer
    cap: Pointer
    tableau: Pointer
    facets: Pointer
    facet_count: int
    facet_axes: Pointer
    status: Pointer
    scratch: Pointer
    scratch_stride: int
    work: Pointer

    def start_on(self, state: Pointer, chosen: Pointer) -> None:
        """Give full weight to the `middle` chosen blocks."""
        raise NotImplementedError

    def follow_status(self, state: Pointer) -> bool:
        """Set eligibility from the status, and take all weight off dropped blocks. False if that fails."""
        raise NotImplementedError

    def improve(self, state: Pointer, goal: float, admit: bool) -> float:
        """Lower the value until it reaches the goal or its minimum. With `admit`, free blocks join when they must."""
        raise NotImplementedError

    def support(self, state: Pointer, terms: Terms) -> int:
        """List the terms that have weight, and return their number."""
        raise NotImplementedError

    def direction(self, state: Pointer, result: Pointer) -> None:
        """The dual solution."""
        raise NotImplementedError

    def gauge(self, direction: Pointer) -> float:
        raise NotImplementedError

    def look_ahead(self, state: Pointer, after: Pointer, lengths: Pointer) -> None:
        """For each block that has never had weight, the value after one step along it, and the weight it would take."""
        raise NotImplementedError

    def write_step(
        self, out: Writer, terms: Terms, state: Pointer, k: int, length: float, value: float, first: bool
    ) -> bool:
        """Write the core that such a step reaches. False if it would not pass the checker."""
        raise NotImplementedError

    @step
    def used_size(self, state: Pointer) -> int:
        return self.state_size

    @step
    def project(self, direction: Pointer, heights: Pointer) -> None:
        """<z_k, direction> for each block, as it is shrunk."""
        combine(heights, direction, self.width, self.columns, self.block_stride)
        self.work[WORK] += 20 + self.width * self.block_stride / 20


def oracle_workspace(arrays: Arrays) -> np.ndarray:
    return aligned(8, max(arrays.stride, arrays.columns.shape[1], arrays.rows.shape[1], padded(arrays.equations + 1)))


@step
def halted(o: Oracle) -> bool:
    """Has another thread called the work off? Then every budget counts as spent."""
    if o.work[HALT]:
        o.work[WORK] = np.inf
    return o.work[HALT] != 0


@step
def scratch(o: Oracle, row: int) -> Pointer:
    return shift(o.scratch, row * o.scratch_stride)


@step
def oracle_fields(arrays: Arrays, status: Pointer, workspace: np.ndarray) -> tuple[Any, ...]:
    return (
        arrays.K,
        arrays.trim,
        arrays.K - 2 * arrays.trim,
        arrays.width,
        arrays.rows.shape[1],
        arrays.columns.shape[1],
        arrays.equations,
        arrays.stride,
        arrays.last,
        arrays.eligibility_at,
        arrays.state_size,
        arrays.shrunk,
        arrays.blur,
        pointer(arrays.rows),
        pointer(arrays.columns),
        pointer(arrays.columns[arrays.width]),
        pointer(arrays.columns[arrays.width + 2]),
        pointer(arrays.tableau),
        pointer(arrays.facets),
        len(arrays.facets),
        pointer(arrays.facet_axes),
        status,
        pointer(workspace),
        workspace.shape[1],
        pointer(workspace[-1]),
    )


@step
def start(o: Oracle, state: Pointer, keys: Pointer, admit: bool) -> None:
    """Begin on the kept blocks with the lowest keys, or with `admit` on any that are not dropped."""
    order, chosen = scratch(o, 1), scratch(o, 3)
    for k in range(o.K):
        usable = o.status[k] == KEPT or (admit and o.status[k] != DROPPED)
        key = min(max(-_SHRUNK_LAST, keys[k]), _SHRUNK_LAST) + (2 - o.mass[k]) * _SHRUNK_LAST * (o.mass[k] < 1)
        order[k] = -1e300 if not usable else -key if key == key else 0.0
    bound, count = ranked(order, o.K, o.middle - 1), 0
    for ties in range(2):
        for k in range(o.K):
            if count < o.middle and (order[k] == bound if ties else order[k] > bound):
                chosen[count], count = k, count + 1
    o.start_on(state, chosen)
    o.follow_status(state)
    o.work[WORK] += 4 * o.K


@step
def squared_lengths(o: Oracle) -> Pointer:
    return shift(o.mass, o.block_stride)


@step
def resume(o: Oracle, state: Pointer, admit: bool) -> None:
    """Carry on from a state after the blocks' status has changed."""
    if not o.follow_status(state):
        start(o, state, squared_lengths(o), admit)


@step
def clone(o: Oracle, target: Pointer, source: Pointer) -> None:
    size = o.used_size(source)
    copy(target, source, size)
    o.work[WORK] += 20 + size / 12
