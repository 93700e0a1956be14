"""The seeded instances that every benchmark times."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl import Problem
from exactfl.sets import Ellipsoid, FiniteSet, Polytope, SymmetricSet

SET_NAMES = ("box", "facets", "cross", "ball")  # The sets that the mixed-integer baseline is run on.
OTHER_SET_NAMES = ("vertices", "factor", "metric", "finite")


def block_means(K: int, d: int, seed: int, per_block: int = 20) -> np.ndarray:
    """Means of Student t samples with 3 degrees of freedom. A tenth of them share a shift of length 2·√d."""
    rng = np.random.default_rng([seed, K, d])
    means = rng.standard_t(3, size=(K, per_block, d)).mean(axis=1)
    direction = rng.normal(size=d)
    means[: K // 10] += 2 * direction / np.linalg.norm(direction) * np.sqrt(d)
    return rng.permutation(means)


def named_set(name: str, d: int, seed: int = 0) -> SymmetricSet:
    """A standard set, a random one with 3·d pairs of facets, vertices or members, or a skewed ellipsoid."""
    rng = np.random.default_rng([seed, d, 7])
    match name:
        case "box":
            return Polytope.box(d)
        case "facets":
            return Polytope(_random_rows(d, rng))
        case "vertices":
            return Polytope.from_vertices(_random_rows(d, rng))
        case "finite":
            return FiniteSet(_random_rows(d, rng))
        case "factor":
            return Ellipsoid(factor=_skewed_factor(d, rng))
        case "metric":
            factor = _skewed_factor(d, rng)
            return Ellipsoid(metric=factor @ factor.T)
        case "cross" | "l1":
            return Polytope.cross(d)
        case "ball" | "l2":
            return Ellipsoid.ball(d)
    raise ValueError(f"The set must be one of {', '.join(SET_NAMES + OTHER_SET_NAMES)}, not {name!r}.")


def _random_rows(d: int, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(size=(3 * d, d)) / np.sqrt(d)


def _skewed_factor(d: int, rng: np.random.Generator) -> np.ndarray:
    """Random orthogonal axes, with lengths from 1 to 10."""
    return np.linalg.qr(rng.normal(size=(d, d)))[0] * np.geomspace(1, 10, d)


class Case(NamedTuple):
    objective: str
    set_name: str
    K: int
    d: int

    def inputs(self, seed: int) -> tuple[np.ndarray, SymmetricSet]:
        return block_means(self.K, self.d, seed), named_set(self.set_name, self.d, seed)

    def problem(self, seed: int) -> Problem:
        return Problem(*self.inputs(seed), self.K, objective=self.objective)

    def __str__(self) -> str:
        return f"{self.objective}, {self.set_name} {self.K}×{self.d}"
