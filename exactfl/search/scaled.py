"""The problem at one point, in the floats that the search kernels work on.

A block's weight runs from 0 to 1 and the weights sum to the number of middle blocks, so an oracle's value
is that number times the radius. A block far larger than the rest is shrunk by a power of two: its
variable then has a small `mass` and a large `cap`.
"""

from __future__ import annotations

import numpy as np

from exactfl.certificate.geometry.base import EUCLIDEAN, MAX, SUM
from exactfl.certificate.geometry.view import View
from exactfl.numerics.rationals import Rational, nearest, power_of_two, rational
from exactfl.runtime import tuning
from exactfl.search.oracles.base import Arrays
from exactfl.search.oracles.ellipsoid import EllipsoidArrays
from exactfl.search.oracles.facets import FacetArrays
from exactfl.search.oracles.vertices import VertexArrays

NUMPY_ORDERS = {SUM: 1, EUCLIDEAN: 2, MAX: np.inf}
_ARRAYS: dict[int, type[Arrays]] = {SUM: FacetArrays, EUCLIDEAN: EllipsoidArrays, MAX: VertexArrays}
_LARGEST_CAP_EXPONENT = 1000


class ScaledProblem:
    """The block means from a view, in units of `2**unit`. A long ellipsoid is reduced to the span of the data."""

    def __init__(self, view: View, unit: int, beside: np.ndarray | None = None) -> None:
        """The reduced space also holds the normalised directions `beside`."""
        geometry, (normalised, exponents, basis) = (
            view.geometry,
            view.compact if beside is None else (*view.normalised, None),
        )
        self.K, self.trim, self.unit, self.order = view.K, view.trim, unit, geometry.order
        relative = np.where(np.abs(normalised.high).max(axis=1) > 2.0**-30, exponents - unit, 0)
        self.exponents = np.where(relative > tuning.WILD_EXPONENT, relative, 0)
        self.rows = np.nan_to_num(np.ldexp(normalised.high, (exponents - unit - self.exponents)[:, None]))
        self.mass = np.ldexp(1.0, -self.exponents)
        self.basis: np.ndarray | None = basis
        if self.order == EUCLIDEAN and self.rows.shape[1] > self.K:
            self.basis = np.linalg.qr((self.rows if beside is None else np.vstack([self.rows, beside])).T)[0]
            self.rows = self.rows @ self.basis
        self.width = self.rows.shape[1]
        self.facets = geometry.facets.high.reshape(-1, self.width)
        self.arrays, self._columns = self._build(view), np.ascontiguousarray(self.rows.T)

    def value_of(self, level: float) -> Rational:
        """A value in the scaled problem's units, in the data's."""
        return rational(level) * power_of_two(self.unit)

    def level_of(self, value: Rational) -> float:
        return nearest(value * power_of_two(-self.unit))

    def to_normalised(self, directions: np.ndarray) -> np.ndarray:
        return directions if self.basis is None else directions @ self.basis.T

    def as_hints(self, directions: np.ndarray) -> np.ndarray:
        """`to_native` for directions that only guide a search, from the best down. Of very long ones, few are kept."""
        most = len(directions) if self.basis is None else max(tuning.HINT_ENTRIES // len(self.basis), 4)
        return self.to_normalised(directions[:most])

    def from_model(self, other: ScaledProblem, directions: np.ndarray) -> np.ndarray:
        """Another model's directions, without the long rows between."""
        return (
            directions
            if other.basis is None and self.basis is None
            else directions @ self.from_normalised(other.to_normalised(np.eye(other.width)))
        )

    def from_normalised(self, directions: np.ndarray) -> np.ndarray:
        return directions if self.basis is None else directions @ self.basis

    def _build(self, view: View) -> Arrays:
        geometry, axes = view.geometry, np.full(len(self.facets), -1)
        if len(axes):
            axes[geometry.description.basis] = np.arange(self.width)
        caps = np.ldexp(1.0, np.minimum(self.exponents, _LARGEST_CAP_EXPONENT))
        blur = float(self.basis is not None or geometry.kind == "metric")
        shape = self.order, min(len(view.mu), self.width), self.facets, axes, blur
        return _ARRAYS[self.order].of(self.rows, self.mass, caps, self.trim, shape)

    def heights(self, direction: np.ndarray) -> np.ndarray:
        """<z_k, direction> with the present arrays. A shrunk block at the threshold counts as above it."""
        shrunk = self.arrays.rows[:, : self.width] @ direction + 1e-12 * (self.mass < 1)
        return shrunk * self.arrays.columns[self.width + 2, : self.K]

    def moved(self, shift: np.ndarray) -> Arrays:
        """The arrays at mu + shift. They are shared, so this outdates those returned before."""
        arrays, K, width = self.arrays, self.K, self.width
        columns = np.add(self._columns, shift[:, None] * self.mass, out=arrays.columns[:width, :K])
        arrays.rows[:, :width], arrays.columns[width + 1, :K] = columns.T, np.einsum("jk,jk->k", columns, columns)
        return arrays
