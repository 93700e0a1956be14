"""The block means as seen from one point."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from exactfl.certificate.geometry import wide
from exactfl.certificate.geometry.base import Geometry, Norms, WithExactCaches, norm_bounds
from exactfl.numerics.enclosure import Enclosure, Packed
from exactfl.numerics.float_mode import check_float_mode
from exactfl.numerics.rationals import Rational, enclose, exactly, matrix_of

_MOST_EXACT_EMBEDDING = 1 << 22  # Multiplications, roughly.


class View(WithExactCaches):
    """z_k = mu − Y_k, in normalised coordinates `rows[k]·2**exponents[k]`."""

    def __init__(self, geometry: Geometry, block_means: np.ndarray, trim: int, mu: np.ndarray) -> None:
        check_float_mode()  # Every bound begins with a view.
        self.geometry, self.block_means, self.trim, self.mu = geometry, block_means, trim, mu
        self.K, self.middle = len(block_means), len(block_means) - 2 * trim
        self.is_wide = not geometry.has_matrix and wide.is_wide(*block_means.shape)
        self.member_parts: list[tuple[np.ndarray, np.ndarray]] = []  # A finite set's heights, as far as they are known.

    @property
    def most_bits(self) -> int:
        """The longest number allowed. Exact arithmetic copies it into whole matrices, which could fill the memory."""
        p, d = self.geometry.description.matrix.shape
        return max(1 << 16, (1 << 33) // (self.K * p + self.K * d + p * d))

    @cached_property
    def offsets(self) -> Enclosure:
        return Enclosure.of(-self.block_means).plus(enclose(self.mu))

    @cached_property
    def columns(self) -> tuple[Packed, np.ndarray]:
        """The z_k as columns of size near 1, ready for products with directions, and their exponents."""
        rows, exponents = self.offsets.normalised()
        return rows.transposed().packed(), exponents

    @cached_property
    def normalised(self) -> tuple[Enclosure, np.ndarray]:
        """A huge block that S cannot see cancels past the enclosure's digits, so a few such are done exactly."""
        geometry, (rows, exponents) = self.geometry, self.geometry.embed(self.offsets)
        blurred = rows.radius.max(axis=1) > 2.0**-60 * np.abs(rows.high).max(axis=1)
        if geometry.rank < geometry.d and blurred.any():
            sizes = self.columns[1]
            lost = np.flatnonzero(blurred & (sizes > np.median(sizes) + 16))
            if len(lost) * geometry.description.matrix.size * geometry.width <= _MOST_EXACT_EMBEDDING:
                for k in lost.tolist():
                    row, exponents[k] = geometry.embed_exactly(self.offsets_exactly([k]))
                    rows.high[k], rows.low[k], rows.radius[k] = row
        return rows, exponents

    @cached_property
    def compact(self) -> wide.Compact:
        """The normalised rows, or for a wide ball K coordinates of each."""
        if not self.is_wide:
            return wide.Compact(*self.normalised)
        span = self.geometry.spans.get(id(self.block_means))
        if span is None:  # The span keeps the block means alive, so their id stays theirs.
            span = self.geometry.spans[id(self.block_means)] = wide.BlockSpan(self.block_means)
        return span.seen_from(enclose(self.mu))

    @cached_property
    def norms(self) -> Norms:
        """Bounds on the normalised norm of each z_k."""
        if not self.geometry.convex:
            return self.geometry.norms(self.offsets)
        if self.is_wide and self.mu.dtype != object:
            return wide.distances(self.block_means, self.mu)
        rows, exponents = self.normalised
        return Norms(*norm_bounds(rows, self.geometry.order), exponents)

    def offsets_exactly(self, blocks: np.ndarray | list[int] | slice) -> np.ndarray:
        return exactly(self.mu) - exactly(self.block_means[blocks])

    @cached_property
    def exact_members(self) -> dict[int, Rational]:
        return {}

    @cached_property
    def exact_parts(self) -> dict[int, Any]:
        return {}

    def means_exactly(self, part: slice) -> Any:
        """One batch of the block means, as the columns of a matrix."""
        if part.start not in self.exact_parts:
            self.exact_parts[part.start] = matrix_of(self.block_means[part].T)
        return self.exact_parts[part.start]

    @cached_property
    def exact_offsets(self) -> np.ndarray:
        return self.offsets_exactly(slice(None))

    @cached_property
    def exact_rows(self) -> Any:
        """Row k, dotted with a direction's coefficients, is <z_k, u>."""
        return matrix_of(self.exact_offsets) * self.geometry.exact_map
