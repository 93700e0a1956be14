"""Many directions climbing at once, by Douglas–Rachford splitting between the trimmed mean and S.

A direction has heights on the blocks and products with the facets. A step moves each towards what its own side
wants, and then finds the direction that fits both best, by products with fixed matrices. Long steps push hard on the
blocks that hold a direction back, which then change sides. So a climb anneals: its steps start long and end short.
A step of some length sees the trimmed mean smoothed over about that distance, as its Moreau envelope.
"""

from __future__ import annotations

import numpy as np

from exactfl.certificate.geometry.base import EUCLIDEAN, MAX, SUM
from exactfl.runtime import tuning
from exactfl.runtime.deadline import tick
from exactfl.search.batch.steps import reflect_blocks, reflect_set
from exactfl.search.batch.swaps import towards_far_blocks
from exactfl.search.oracles.base import Arrays

_DUAL_ORDERS = {SUM: np.inf, EUCLIDEAN: 2, MAX: 1}


def _single(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, np.float32)


class Climber:
    """The matrices for one problem. Heights are in units of their spread along a random direction of S."""

    def __init__(self, arrays: Arrays, span: np.ndarray | None = None) -> None:
        """The columns of `span` are the ways in which the point can move, if they are not all."""
        K, width = arrays.K, arrays.width
        self.K, self.width, self.trim, self.order = K, width, arrays.trim, arrays.order
        facets = arrays.facets[:, :width]
        self._facets = None if self.order != SUM or np.array_equal(facets, np.eye(width)) else _single(facets)
        rows, mass = arrays.rows[:, :width], arrays.rows[:, width]
        lengths, far_rows = np.linalg.norm(rows, axis=1), rows
        ordered = np.sort(lengths * arrays.columns[width + 2, :K])
        typical = min(max(ordered[K // 2], ordered[-1 - self.trim] / 4), lengths.max()) or 1.0
        shrink = np.minimum(typical / np.maximum(lengths, 1e-300), 1.0)
        rows, self._mass = rows * shrink[:, None], _single(np.maximum(mass * shrink, tuning.LEAST_CLIMB_MASS))
        # A point moves by `axes`·x. In these coordinates, and a direction's products with the axes, S is roundish.
        self.axes = span if self._facets is None else np.linalg.qr(facets).R.T
        self._whitener = None if self._facets is None or self.axes is None else np.linalg.pinv(self.axes)
        self._round_rows = far_rows.copy() if self._whitener is None else far_rows @ self._whitener.T
        sample = self.random(16, np.random.default_rng(0), leans=False)
        self._unit = float(np.sqrt(np.mean((sample @ rows.T) ** 2))) or 1.0
        rows /= self._unit
        stiffness = tuning.CLIMB_STIFFNESS * K / np.mean(np.sum(self._products(sample) ** 2, axis=1))
        metric = rows.T @ rows + stiffness * (np.eye(width) if self._facets is None else facets.T @ facets)
        inverse = np.linalg.inv(metric)
        self._columns, self._from_heights = _single(rows.T), _single(rows @ inverse)
        self._from_products = None if self._facets is None else _single(stiffness * facets @ inverse)
        self._inverse, self._centring = inverse / self._unit, None
        if span is not None:
            self._centring = _single(span @ np.linalg.solve(span.T @ inverse @ span, span.T @ inverse))
        entries = 3 * K if self._facets is None else 2 * (K + len(facets))
        self.step_work = entries * width / 80 + 2 * K + max(width, len(facets)) + 50  # For one direction.
        # The more blocks there are for each coordinate, the colder a climb must be before they stop changing sides.
        freedom = min(width / K, 1.0)
        self._last_length, self._last_heat = max(0.6 * freedom**1.4, 0.03), max(freedom**2, 0.2)
        self._settling_length = min(self._last_length, tuning.SETTLING_LENGTH)

    def _products(self, directions: np.ndarray) -> np.ndarray:
        return directions if self._facets is None else directions @ self._facets.T

    def random(self, count: int, rng: np.random.Generator, *, leans: bool = True) -> np.ndarray:
        """Directions on the boundary of S, or for facets a little beyond, where a fair share of them are broken."""
        directions = rng.standard_normal((count, self.width))
        if (leaning := count // 4) and leans:
            directions[:leaning] += (
                tuning.LEAN * np.sqrt(self.width) * towards_far_blocks(self._round_rows, leaning, rng)
            )
        if self._whitener is not None:
            directions = directions @ self._whitener
        products = self._products(directions)
        if self.order == SUM:
            return directions * 0.8 / np.sqrt(np.mean(products**2, axis=1, keepdims=True))
        return directions / np.linalg.norm(products, _DUAL_ORDERS[self.order], axis=1, keepdims=True)

    def _fit(self, heights: np.ndarray, products: np.ndarray) -> np.ndarray:
        if self._from_products is None:
            return products + (heights - products @ self._columns) @ self._from_heights
        return heights @ self._from_heights + products @ self._from_products

    def anneal(self, starts: np.ndarray, shift: np.ndarray, steps: int, fresh: float = 1.0) -> np.ndarray:
        """Climb at the point moved by `shift`. The less `fresh`, the later in the annealing it begins."""
        count = int(steps * (1 - tuning.SETTLING_SHARE))
        left = np.linspace(fresh, 0.0, count)
        lengths = self._last_length * (tuning.FIRST_LENGTH / self._last_length) ** left
        settling = [(self._settling_length, 0.0)] * (steps - count)
        return self._run(starts, shift, [*zip(lengths, self._last_heat ** (1 - left), strict=True), *settling], None)

    def balance(self, starts: np.ndarray, shift: np.ndarray, steps: int, shares: np.ndarray) -> np.ndarray:
        """Raise the directions' mean value, weighted by `shares`, while their mean is held at 0."""
        return self._run(starts, shift, [(self._settling_length, 0.0)] * steps, _single(shares))

    def _run(
        self, starts: np.ndarray, shift: np.ndarray, schedule: list[tuple[float, float]], shares: np.ndarray | None
    ) -> np.ndarray:
        directions, pull = _single(starts), _single(self._inverse @ shift)
        heights, products = directions @ self._columns, self._products(directions)
        blocks = np.zeros((len(starts), 2), np.float32), heights.copy(), heights.copy()
        state, targets = products.copy(), products.copy()
        for length, heat in schedule:
            tick()
            total = length * self.K / 4
            reflect_blocks(heights, self._mass, self.trim, total, heat, *blocks)
            reflect_set(products, self.order, state, targets)
            directions = self._fit(blocks[-1], targets)
            directions += np.float32(total) * pull
            if shares is not None:
                directions -= shares @ directions if self._centring is None else shares @ directions @ self._centring
            heights, products = directions @ self._columns, self._products(directions)
        return directions.astype(np.float64)
