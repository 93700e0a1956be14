"""The oracle for a polytope given by facets: min ‖Σ w_k z_k − Σ y_i h_i‖₁ + Σ abs(y_i).

There is an equation for each coordinate. Variables K + 2i and K + 2i + 1 are ± the multiplier of facet i.
"""

from __future__ import annotations

import numpy as np

from exactfl.numerics.compilation import step
from exactfl.numerics.simd import (
    Pointer,
    shift,
)
from exactfl.numerics.vectors import add_multiple, dot, fill
from exactfl.search.oracles.base import (
    WORK,
    Arrays,
    Layout,
    Oracle,
    oracle_fields,
)
from exactfl.search.oracles.tableau import (
    BASIC,
    COSTS,
    VARIABLES,
    WIDTHS,
    TableauOracle,
    empty_tableau,
    part,
    reverse_row,
)


class FacetOracle(TableauOracle):
    @step
    def load_blocks(self, state: Pointer) -> None:
        for j in range(self.width):
            coordinates = shift(self.columns, j * self.block_stride)
            add_multiple(shift(state, j * self.stride), -1.0, coordinates, self.block_stride)
            add_multiple(part(self, state, COSTS), 1.0, coordinates, self.block_stride)

    @step
    def make_feasible(self, state: Pointer) -> None:
        for j in range(self.width):
            if state[j * self.stride + self.last] < 0:
                reverse_row(self, state, j)

    @step
    def is_multiplier(self, variable: float) -> bool:
        return variable >= self.K

    @step
    def is_term(self, variable: int) -> bool:
        """The plain norm already counts the facets of the basis."""
        return variable < self.K or self.facet_axes[(variable - self.K) >> 1] < 0

    @step
    def direction(self, state: Pointer, result: Pointer) -> None:
        costs, variables, basic = part(self, state, COSTS), part(self, state, VARIABLES), part(self, state, BASIC)
        fill(result, 0.0, self.row_stride)
        for i in range(self.last + self.equations):
            variable = int(variables[i] if i < self.last else basic[i - self.last]) - self.K
            if 0 <= variable < 2 * self.facet_count and self.facet_axes[variable >> 1] >= 0:
                product = 1 - costs[i] if i < self.last else 1.0
                result[self.facet_axes[variable >> 1]] = -product if variable & 1 else product

    @step
    def gauge(self, direction: Pointer) -> float:
        gauge, stride = 0.0, self.row_stride
        for i in range(self.facet_count):
            axis = self.facet_axes[i]
            gauge = max(
                gauge, abs(direction[axis] if axis >= 0 else dot(shift(self.facets, i * stride), direction, stride))
            )
        self.work[WORK] += self.facet_count + (self.facet_count - self.width) * stride / 8
        return gauge


class FacetArrays(Arrays):
    @staticmethod
    def layout(mass: np.ndarray, middle: int, width: int, rank: int, facets: np.ndarray, axes: np.ndarray) -> Layout:
        K, others, square = len(mass), np.flatnonzero(axes < 0), np.flatnonzero(axes >= 0)
        columns = slice(K, K + len(others))
        layout, table, basic = empty_tableau(mass, middle, width + 1, columns.stop, K + 2 * len(facets))
        parts = table[width + 1 :, columns]
        table[:width, columns], basic[axes[square]] = facets[others].T, K + 2 * square
        parts[COSTS], parts[WIDTHS], parts[VARIABLES] = 1 - facets[others].sum(axis=1), 2.0, K + 2 * others
        return layout

    @step
    def open(self, status: Pointer, workspace: np.ndarray) -> Oracle:
        return FacetOracle(*oracle_fields(self, status, workspace))
