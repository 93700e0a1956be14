"""The pool of directions. Each gives a cut H(reference + x) ≥ height + <slope, x>, in a scaled problem's units."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.heights import exact_trimmed_means
from exactfl.numerics.rationals import Rational, enclose, exactly, floats
from exactfl.numerics.simd import padded
from exactfl.search.oracles.exact import ExactOracle, exact_oracle
from exactfl.search.reduction import Reduction
from exactfl.search.scaled import ScaledProblem
from exactfl.solver.feasible.region import Region, unit_rows
from exactfl.solver.feasible.walls import Walls
from exactfl.solver.run import Run


class Cuts:
    """Points x are in the reduction's coordinates, or in the model's where those are fewer.

    With constraints there are `walls`, and x ends with the steps that they can see and S cannot.
    """

    def __init__(
        self,
        view: View,
        scaled: ScaledProblem,
        reduction: Reduction,
        region: Region | None = None,
        basis: np.ndarray | None = None,
    ) -> None:
        """With a `basis`, x is in the coordinates of that subspace of the model."""
        self.view, self.scaled, self.reduction = view, scaled, reduction
        self.basis = reduction.basis if basis is None and scaled.basis is None else basis
        self.dimension = scaled.width if self.basis is None else self.basis.shape[1]
        self._seen = self.dimension
        self.walls = self._walls(region) if region else None
        self.count = 0
        self._last: tuple[np.ndarray, np.ndarray] | None = None
        self._planes, self._heights = np.zeros((64, padded(self.dimension + 2))), np.zeros(64)
        self._directions = np.zeros((64, 0 if self.basis is None else scaled.width))  # Else they are the slopes.
        self._numbers: dict[float | tuple[str, ...], int] = {}
        self._fingerprint = np.sqrt(np.arange(2.0, self.dimension + 2))
        self.exact: dict[int, np.ndarray] = {}

    def _walls(self, region: Region) -> Walls:
        self._steps = np.vstack(
            [self._step_of(np.eye(self._seen) if self.basis is None else self.basis.T), region.hidden]
        )
        if len(region.hidden):
            basis = np.eye(self.scaled.width) if self.basis is None else self.basis
            self.basis, self.dimension = np.pad(basis, ((0, 0), (0, len(region.hidden)))), len(self._steps)
        return Walls(region, self.view.mu, self._steps, self.scaled.unit)

    @property
    def directions(self) -> np.ndarray:
        return self.slopes if self.basis is None else self._directions[: self.count]

    @property
    def slopes(self) -> np.ndarray:
        return self._planes[: self.count, : self.dimension]

    @property
    def planes(self) -> np.ndarray:
        """Padded rows (slope, −1)."""
        return self._planes[: self.count]

    @property
    def axes(self) -> np.ndarray:
        """Directions along each coordinate of x, both ways. Their cuts keep a minimiser within reach of the centre."""
        axes = np.eye(self.scaled.width) if self.basis is None else self.basis.T[: self._seen]
        return np.vstack([axes, -axes])

    def values(self, x: np.ndarray) -> np.ndarray:
        """They are asked for many times at one point, so the last are kept, and must not be written to."""
        if self._last is None or self._last[0] is not x:
            self._last = x, self._heights[: self.count] + self.slopes @ x
        elif (known := len(self._last[1])) < self.count:
            self._last = x, np.concatenate([self._last[1], self._heights[known : self.count] + self.slopes[known:] @ x])
        return self._last[1]

    def level(self, x: np.ndarray) -> float:
        return float(self.values(x).max(initial=0.0))

    def level_at(self, view: View) -> Rational:
        return self.scaled.value_of(self.level(self.locate(view.mu)))

    def highest(self, x: np.ndarray, count: int) -> np.ndarray:
        values = self.values(x)
        order = np.argpartition(-values, count)[:count] if len(values) > 8 * count else np.arange(len(values))
        order = order[np.argsort(-values[order])[:count]]
        return order[values[order] > -1e99]

    def one_for_each_choice(self, numbers: list[int], x: np.ndarray) -> list[int]:
        """Cuts that keep the same blocks at x lead to the same cut. With few blocks in many dimensions, most do."""
        scaled, firsts = self.scaled, dict[bytes, int]()
        heights = self.directions[numbers] @ (scaled.rows + scaled.mass[:, None] * self.shift_of(x)).T / scaled.mass
        kept = heights >= np.partition(heights, scaled.trim, axis=1)[:, scaled.trim, None] - 1e-9
        for choice, number in zip(map(bytes, kept), numbers, strict=True):
            firsts.setdefault(choice, number)
        return list(firsts.values())

    def shift_of(self, x: np.ndarray) -> np.ndarray:
        """x in the scaled problem's coordinates."""
        return x if self.basis is None else self.basis @ x

    def _step_of(self, shift: np.ndarray) -> np.ndarray:
        normalised = self.scaled.to_normalised(shift)
        return (normalised if self.reduction.basis is None else normalised @ self.reduction.basis) @ self.reduction.lift

    def _lift(self, x: np.ndarray) -> np.ndarray:
        return np.ldexp(x @ self._steps if self.walls else self._step_of(self.shift_of(x)), self.scaled.unit)

    def point_of(self, x: np.ndarray, *, rounded: bool) -> np.ndarray:
        """The point at x, in floats if `rounded` and the constraints allow. It is the centre where floats overflow."""
        mu = floats(self.view.mu) if rounded else exactly(self.view.mu)
        for correction in range(1 + 3 * self.reduction.ill_conditioned):
            step = self._lift(x - self.locate(mu) if correction else x)
            if not np.isfinite(floats(mu) + step).all():
                return self.view.mu
            mu = mu + (step if rounded else exactly(step))
        return self.walls.region.feasible(mu, self.walls.touched(x)) if self.walls else mu

    def locate(self, mu: np.ndarray) -> np.ndarray:
        """The x of a point, found without the cancellation that a thin S would cause."""
        centre = self.view.mu  # A rational point may differ from it only past an enclosure's digits.
        is_long = object in (mu.dtype, centre.dtype)
        step = enclose(exactly(mu) - exactly(centre)) if is_long else enclose(mu).plus(enclose(centre), -1.0)
        rows, exponents = self.view.geometry.embed(step)
        shift = self.scaled.from_normalised(np.ldexp(rows.high[0], exponents[0] - self.scaled.unit))
        x = shift if self.basis is None else shift @ self.basis
        if self.walls and self._seen < self.dimension:
            x[self._seen :] = (
                np.ldexp(step.high[0], -self.scaled.unit) - x @ self._steps
            ) @ self.walls.region.to_hidden
        return x

    def oracle_at(self, view: View) -> ExactOracle:
        """The exact oracle at another point. It moves the scaled problem's arrays there."""
        self.scaled.moved(self.shift_of(self.locate(view.mu)))
        return exact_oracle(view, self.scaled)

    def _append(self, directions: np.ndarray, slopes: np.ndarray, heights: np.ndarray) -> None:
        new = slice(self.count, self.count + len(heights))
        if new.stop > len(self._heights):
            arrays = self._directions, self._planes, self._heights
            grown = (np.concatenate([old, np.zeros((new.stop, *old.shape[1:]))]) for old in arrays)
            self._directions, self._planes, self._heights = grown
        self._directions[new] = directions[:, : self._directions.shape[1]]
        self._planes[new, : self.dimension], self._planes[new, self.dimension], self._heights[new] = (
            slopes,
            -1.0,
            heights,
        )
        self.count = new.stop

    def _slopes_of(self, directions: np.ndarray) -> np.ndarray:
        return directions if self.basis is None else directions @ self.basis

    def add(self, directions: np.ndarray, values: np.ndarray, x: np.ndarray) -> list[int]:
        """Add the directions that are new, given their values at x. Returns the numbers of them all."""
        if not (usable := np.abs(values) < 1e100).all():
            directions, values = np.where(usable[:, None], directions, 0.0), np.where(usable, values, 0.0)
        slopes = self._slopes_of(directions)
        heights = values - slopes @ x
        keys = (slopes @ self._fingerprint + heights).round(13).tolist()
        fresh: list[int] = []
        numbers, known, reach = [], self.count, np.abs(x).sum()
        for row, (key, value) in enumerate(zip(keys, heights.tolist(), strict=True)):
            number = self._numbers.get(key, -1)
            if number < 0 or (number < known and value - 1e-14 * abs(value) > self._heights[number] + 1e-15 * reach):
                number = self._numbers[key] = known + len(fresh)
                fresh.append(row)
            numbers.append(number)
        self._append(directions[fresh], slopes[fresh], heights[fresh])
        return numbers

    def retire_stale(self, fresh: list[int], x: np.ndarray, noise: float) -> None:
        """For an ellipsoid, retire the earlier directions to the same faces as some fresh ones.

        Such a direction falls short by the factor cos(angle), which near the optimum is too little for a step to see.
        """
        values = self.values(x)
        near = np.flatnonzero(values > 0.9 * values[fresh].min(initial=np.inf))
        turn = 1 - self.directions[near] @ self.directions[fresh].T
        misfit = np.abs(values[fresh] * (1 - turn) - values[near, None])
        leeway = np.where(np.isin(near, list(self.exact)), 1e-6, 0.1)[:, None]  # An exact cut is dear to find again.
        stale = ((turn < 0.02) & (misfit <= values[fresh] * (leeway * turn + 2.0**-48) + noise / 4)).any(axis=1)
        self.retire(np.array(list(set(near[stale].tolist()).difference(fresh)), np.int64))

    def add_exact(self, coefficients: list[np.ndarray]) -> list[int]:
        """Add directions in S whose trimmed means only exact arithmetic gets right. Returns their numbers."""
        keys = [tuple(map(str, row)) for row in coefficients]
        alive = {key for key in keys if key in self._numbers and self._heights[self._numbers[key]] > -1e99}
        if fresh := {key: row for key, row in zip(keys, coefficients, strict=True) if key not in alive}:
            stacked = np.array(list(fresh.values()), dtype=object)
            values = np.array([self.scaled.level_of(value) for value in exact_trimmed_means(self.view, stacked)])
            directions = self.scaled.from_normalised(self.view.geometry.normalised_of(stacked))
            self.exact.update(enumerate(fresh.values(), self.count))
            self._numbers.update({key: number for number, key in enumerate(fresh, self.count)})
            self._append(directions, self._slopes_of(directions), np.clip(values, -1e100, 1e100))
        return [self._numbers[key] for key in keys]

    def retire(self, numbers: np.ndarray) -> None:
        self._heights[numbers], self._last = -1e100, None

    def compact(self) -> bool:
        """Remove the retired cuts if they are many. True if that renumbers the rest."""
        alive = self._heights[: self.count] > -1e99
        if 2 * alive.sum() >= self.count:
            return False
        renumbered, self.count = (np.cumsum(alive) - 1).tolist(), int(alive.sum())
        for array in (self._directions, self._planes, self._heights):
            array[: self.count] = array[: len(alive)][alive]
        self._last = None
        self._numbers = {key: renumbered[number] for key, number in self._numbers.items() if alive[number]}
        self.exact = {renumbered[number]: cut for number, cut in self.exact.items() if alive[number]}
        return True

    def coefficients(self, numbers: np.ndarray) -> np.ndarray:
        """Some cuts' directions as a certificate states them: floats, or rationals if any is exact."""
        result = self.view.geometry.coefficients_of(self.scaled.to_normalised(self.directions[numbers]))
        if self.exact.keys().isdisjoint(numbers.tolist()):
            return result
        return np.array([self.exact.get(number, row) for number, row in zip(numbers, exactly(result), strict=True)])


def cuts_at(run: Run, view: View, unit: int, beside: np.ndarray | None = None) -> Cuts:
    """An empty pool about a feasible point. An ellipsoid's reduced space holds `beside`, and the walls' normals."""
    if (region := run.region) and run.geometry.smooth:
        normals = unit_rows(region.normals[np.unique(region.rows, return_index=True)[1]] @ run.reduction.lift.T)[0]
        normals = normals if run.reduction.basis is None else normals @ run.reduction.basis.T
        beside = normals if beside is None else np.vstack([beside, normals])
    return Cuts(view, ScaledProblem(view, unit, beside), run.reduction, region)
