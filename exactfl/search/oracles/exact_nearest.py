"""The least Euclidean norm over capped weights, by an active-set method in integers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from flint import fmpq, fmpz, fmpz_mat

from exactfl.numerics.rationals import ONE, Rational, array_of, integer_matrix
from exactfl.runtime.deadline import tick
from exactfl.search.oracles.exact_simplex import independent_columns


class Nearest(NamedTuple):
    weights: dict[int, Rational]
    point: np.ndarray  # Σ weight·duals, times the denominator
    square: Rational
    denominator: fmpz


class _Weights(NamedTuple):
    """The active blocks' weights are `numerators / denominator`. The denominator is positive."""

    numerators: np.ndarray
    denominator: fmpz


class NearestPoint:
    """For blocks with <z_j, z_k> = rows[j]·duals[k], in integers."""

    def __init__(self, rows: fmpz_mat, duals: fmpz_mat) -> None:
        self.all_rows, self.rows, self.duals = rows, array_of(rows), array_of(duals)

    def independent(self, blocks: list[int]) -> list[int]:
        """The blocks that are not in the affine hull of earlier ones."""
        lifted = np.column_stack([self.rows[blocks], np.ones(len(blocks), object)])
        return [blocks[j] for j in independent_columns(lifted.T)]

    def _best_of(self, active: list[int], base: np.ndarray, mass: int) -> _Weights:
        """The weights of any sign, with that sum, that minimise the norm of `base + Σ weight·z`."""
        first, rest = active[0], active[1:]
        if not rest:
            return _Weights(np.array([fmpz(mass)], dtype=object), fmpz(1))
        vectors = np.vstack([self.duals[rest] - self.duals[first], -(base + self.duals[first] * mass)])
        echelon, denominator, _ = (
            integer_matrix(self.rows[rest] - self.rows[first]) * integer_matrix(vectors.T)
        ).rref()
        moves = [echelon[i, len(rest)] for i in range(len(rest))]
        numerators = np.array([mass * denominator - sum(moves), *moves], dtype=object)
        return _Weights(numerators, denominator) if denominator > 0 else _Weights(-numerators, -denominator)

    def solve(self, allowed: list[int], full: set[int], active: list[int], mass: int, goal: Rational) -> Nearest:
        """Start with `mass` shared among independent active blocks, and stop once the squared norm meets the goal."""
        now = _Weights(np.full(len(active), fmpz(mass), object), fmpz(len(active)))
        base = self.duals[sorted(full)].sum(axis=0)
        while True:
            tick()
            best = self._best_of(active, base, mass)
            if blocked := _first_bound(now, best):
                place, fills, now = blocked
                k = active.pop(place)
                if fills:
                    full, base, mass = full | {k}, base + self.duals[k], mass - 1
                continue
            now = best
            point = (
                integer_matrix(now.numerators[None]) * integer_matrix(self.duals[active])
            ).entries() + base * now.denominator
            heights = (self.all_rows * integer_matrix(point[:, None])).entries()
            threshold = heights[active[0]]
            square = sum((heights[k] for k in full), threshold * mass)  # times the denominator
            gain, entering = max(((heights[k] - threshold) * (1 if k in full else -1), k) for k in allowed)
            if gain <= 0 or square * goal.q <= goal.p * now.denominator:
                weights = {k: fmpq(x, now.denominator) for k, x in zip(active, now.numerators, strict=True) if x}
                return Nearest(
                    weights | dict.fromkeys(full, ONE), point, fmpq(square, now.denominator), now.denominator
                )
            active.append(entering)
            now = _Weights(
                np.array([*now.numerators, now.denominator * int(entering in full)], dtype=object), now.denominator
            )
            if entering in full:
                full, base, mass = full - {entering}, base - self.duals[entering], mass + 1


def _first_bound(now: _Weights, best: _Weights) -> tuple[int, bool, _Weights] | None:
    """On the way to the best weights: the first to reach a bound, whether that is the cap, and the others there."""
    first = None
    for place, (start, end) in enumerate(zip(now.numerators, best.numerators, strict=True)):
        fills = end > best.denominator
        if fills or end < 0:
            before, beyond = (now.denominator - start, end - best.denominator) if fills else (start, -end)
            if first is None or before * first[1] < first[0] * beyond:
                first = before, beyond, place, fills
    if first is None:
        return None
    before, beyond, place, fills = first
    numerators = np.delete(now.numerators * beyond + best.numerators * before, place)
    return place, fills, _Weights(numerators, now.denominator * beyond + best.denominator * before)
