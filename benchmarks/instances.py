"""The seeded instances that every benchmark times."""

from __future__ import annotations

import numpy as np

from exactfl.sets import Ellipsoid, Polytope, SymmetricSet

SET_NAMES = ("box", "facets", "cross", "ball")


def block_means(K: int, d: int, seed: int, per_block: int = 20) -> np.ndarray:
    """Means of Student t samples with 3 degrees of freedom. A tenth of them share a shift of length 2·√d."""
    rng = np.random.default_rng([seed, K, d])
    means = rng.standard_t(3, size=(K, per_block, d)).mean(axis=1)
    direction = rng.normal(size=d)
    means[: K // 10] += 2 * direction / np.linalg.norm(direction) * np.sqrt(d)
    return rng.permutation(means)


def named_set(name: str, d: int, seed: int = 0) -> SymmetricSet:
    """One of `SET_NAMES`. Only "facets", which has 3·d random pairs of facets, depends on the seed."""
    match name:
        case "box":
            return Polytope.box(d)
        case "facets":
            return Polytope(np.random.default_rng([seed, d, 7]).normal(size=(3 * d, d)) / np.sqrt(d))
        case "cross" | "l1":
            return Polytope.cross(d)
        case "ball" | "l2":
            return Ellipsoid.ball(d)
    raise ValueError(f"The set must be one of {', '.join(SET_NAMES)}, not {name!r}.")
