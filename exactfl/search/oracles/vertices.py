"""The oracle for a polytope given by vertices: min s, with s ≥ ±(Σ w_k z_k)_i for each vertex i.

Variables K + 2i and K + 2i + 1 are the two slacks of vertex i. Few are ever tight, so where there are many the tableau
has rows for only a working set. A step that would break another brings its row in, in place of the slackest.
"""

from __future__ import annotations

import numpy as np

from exactfl.numerics.compilation import step
from exactfl.numerics.simd import (
    LANES,
    Pointer,
    choose,
    equal,
    first_bit,
    larger,
    largest,
    live,
    load,
    magnitude,
    shift,
    splat,
    total,
)
from exactfl.numerics.vectors import add_multiple, copy, fill, find, scale
from exactfl.runtime import tuning
from exactfl.search.oracles.base import (
    WORK,
    Arrays,
    Layout,
    Oracle,
    oracle_fields,
    scratch,
)
from exactfl.search.oracles.tableau import (
    BASIC,
    COSTS,
    VARIABLES,
    TableauOracle,
    empty_tableau,
    part,
    pivot,
    value_of,
)


@step
def _has_all_rows(o: TableauOracle) -> bool:
    return o.equations > 2 * o.width


@step
def _farthest(o: TableauOracle, state: Pointer, column: int, length: float) -> tuple[int, float]:
    """The tightest slack after a step, and the least s that it allows."""
    basic, variables, point = part(o, state, BASIC), part(o, state, VARIABLES), scratch(o, 6)
    fill(point, 0.0, o.row_stride)
    for i in range(o.equations + o.K + 1):
        j = i - o.equations
        k, moved = int(basic[i] if j < 0 else variables[j]), length if j == column else 0.0
        if j < 0:
            moved = state[i * o.stride + o.last] - length * state[i * o.stride + column]
        elif k < 0:
            k, moved = -1 - k, o.cap[-1 - k] - moved
        if k < o.K and moved != 0:
            add_multiple(point, moved, shift(o.rows, k * o.row_stride), o.row_stride)
            o.work[WORK] += o.row_stride / 8
    top = splat(0.0)
    for i in range(0, o.width, LANES):
        top = choose(live(o.width, i), larger(magnitude(load(point, i)), top), top)
    size = largest(top)
    for i in range(0, o.width, LANES):
        found = equal(magnitude(load(point, i)), splat(size)) & live(o.width, i)
        if found:
            return o.K + 2 * (i + first_bit(found)) + (point[i + first_bit(found)] < 0), size
    return o.K, np.nan


@step
def _bring_in(o: TableauOracle, state: Pointer, slack: int) -> bool:
    """Write a slack's row in terms of the present columns. False if the tableau has that slack already."""
    basic, variables, row = part(o, state, BASIC), part(o, state, VARIABLES), -1
    if find(basic, float(slack), o.equations) >= 0 or find(variables, float(slack), o.last) >= 0:
        return False
    for j in range(o.equations):
        is_slack = o.K <= basic[j] < o.K + 2 * o.width
        if is_slack and (row < 0 or state[j * o.stride + o.last] > state[row * o.stride + o.last]):
            row = j
    entries, sign = shift(state, row * o.stride), 1.0 - 2 * ((slack - o.K) & 1)
    coordinates = shift(o.columns, ((slack - o.K) >> 1) * o.block_stride)
    copy(entries, part(o, state, COSTS), o.stride)
    scale(entries, -1.0, o.stride)
    for j in range(o.equations):
        if basic[j] < o.K:
            add_multiple(entries, -sign * coordinates[int(basic[j])], shift(state, j * o.stride), o.stride)
    for column in range(o.last):
        k = int(variables[column])
        if k < 0:
            entries[column] -= sign * coordinates[-1 - k]
            entries[o.last] -= sign * coordinates[-1 - k] * o.cap[-1 - k]
        elif k < o.K:
            entries[column] += sign * coordinates[k]
    basic[row] = slack
    o.work[WORK] += 50 + o.equations * 4 + o.last * 2
    return True


class VertexOracle(TableauOracle):
    @step
    def load_blocks(self, state: Pointer) -> None:
        for j in range(self.equations - 1):
            coordinates = shift(self.columns, (j >> 1) * self.block_stride)
            add_multiple(shift(state, j * self.stride), 1.0 - 2 * (j & 1), coordinates, self.block_stride)

    @step
    def make_feasible(self, state: Pointer) -> None:
        self.add_blocking_row(state, 0, 0.0)
        lowest = 0
        for j in range(self.equations - 1):
            lowest = j if state[j * self.stride + self.last] < state[lowest * self.stride + self.last] else lowest
        pivot(self, state, lowest, self.K)

    @step
    def add_blocking_row(self, state: Pointer, column: int, length: float) -> bool:
        if _has_all_rows(self):
            return False
        slack, size = _farthest(self, state, column, length)
        value = value_of(self, state)
        allowed = value + part(self, state, COSTS)[column] * length + 1e-13 * value
        return size > allowed and _bring_in(self, state, slack)

    @step
    def value_after(self, state: Pointer, column: int, length: float, estimate: float) -> float:
        return estimate if _has_all_rows(self) else _farthest(self, state, column, length)[1]

    @step
    def is_multiplier(self, variable: float) -> bool:
        return False

    @step
    def is_term(self, variable: int) -> bool:
        return variable < self.K

    @step
    def direction(self, state: Pointer, result: Pointer) -> None:
        fill(result, 0.0, self.row_stride)
        for i in range(self.last):
            slack, cost = int(part(self, state, VARIABLES)[i]) - self.K, part(self, state, COSTS)[i]
            if 0 <= slack < 2 * self.width:
                result[slack >> 1] += -cost if slack & 1 else cost

    @step
    def gauge(self, direction: Pointer) -> float:
        sums = splat(0.0)
        for i in range(0, self.row_stride, LANES):
            sums = sums + magnitude(load(direction, i))
        return total(sums)

    @step
    def project(self, direction: Pointer, heights: Pointer) -> None:
        """A direction has weight on few vertices."""
        fill(heights, 0.0, self.block_stride)
        for i in range(0, self.width, LANES):
            used = ~equal(load(direction, i), splat(0.0)) & live(self.width, i)
            while used:
                j, used = i + first_bit(used), used & (used - 1)
                add_multiple(heights, direction[j], shift(self.columns, j * self.block_stride), self.block_stride)
                self.work[WORK] += 4 + self.block_stride / 16
        self.work[WORK] += self.width / 8


class VertexArrays(Arrays):
    @staticmethod
    def layout(mass: np.ndarray, middle: int, width: int, rank: int, facets: np.ndarray, axes: np.ndarray) -> Layout:
        K, working = len(mass), tuning.ROWS_PER_CORNER * (min(len(mass), rank) + 2)
        slacks = working if working < width else 2 * width
        layout, table, basic = empty_tableau(mass, middle, slacks + 1, K + 1, K + 2 * width)
        table[:slacks, K], table[slacks + 1 + COSTS, K], basic[:slacks] = -1.0, 1.0, K + np.arange(slacks)
        return layout

    @step
    def open(self, status: Pointer, workspace: np.ndarray) -> Oracle:
        return VertexOracle(*oracle_fields(self, status, workspace))
