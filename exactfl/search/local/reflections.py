"""The median's wide search: Douglas–Rachford reflections.

A direction beats a level if K − t of its heights reach it while its products with the facets stay in S. Each of those
two is easy to meet alone, and so is the condition that heights and products come from one direction. Reflecting in
them by turns pushes ever harder on the blocks that hold a direction back, until they change sides. That finds narrow
maxima which an ascent steps over.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from exactfl.certificate.geometry.base import EUCLIDEAN, MAX, SUM
from exactfl.numerics.singles import LANES, aligned
from exactfl.runtime import tuning
from exactfl.search.local.iterated import Maxima, local_maxima
from exactfl.search.local.reflection_steps import PANEL, Walk, panels, reflect
from exactfl.search.oracles.base import Arrays


class _Space:
    """The consistent vectors. Heights are in the given unit, and far blocks are shrunk to a typical length."""

    def __init__(self, arrays: Arrays, unit: float, fitted: tuning.Reflections) -> None:
        K, width = arrays.K, arrays.width
        rows, facets = arrays.rows[:, :width], arrays.facets[:, :width]
        is_plain = len(facets) <= width
        whitened = rows if is_plain else np.linalg.solve(np.linalg.qr(facets).R.T, rows.T).T
        lengths = np.linalg.norm(whitened, axis=1)
        typical = np.sort(lengths * arrays.columns[width + 2, :K])[K // 2]
        shrink = np.minimum(typical / lengths, 4.0) if typical else np.ones(K)
        shrink = np.minimum(shrink, np.sqrt(shrink))
        products = max(len(facets), width)
        self.radius = {SUM: 0.8 * products**0.5, EUCLIDEAN: 1.0, MAX: 3 / min(arrays.rank, K) ** 0.5}[arrays.order]
        self.levels = np.append(shrink * arrays.rows[:, width], np.zeros(products)).astype(np.float32)
        stiffness = (fitted.stiffness * K) ** 0.5 / self.radius
        self.scales = np.append(np.ones(K), np.full(products, stiffness))[:, None]
        rows = rows * (shrink / unit)[:, None]
        self.is_complement = is_plain and width > K  # Then the constraints on a vector are fewer than its freedoms.
        if self.is_complement:
            basis = np.linalg.qr(np.vstack([np.eye(K), -rows.T / stiffness]))[0]
        else:
            sides = facets if len(facets) else np.eye(width)
            basis, self._triangle = np.linalg.qr(np.vstack([rows, stiffness * sides]))
        self.up, self.down = basis / self.scales * (-1 if self.is_complement else 1), (basis * self.scales).T

    def directions(self, vectors: np.ndarray) -> np.ndarray:
        if self.is_complement:
            return vectors[:, len(self.down) :].astype(np.float64)
        return np.linalg.solve(self._triangle, self.down @ vectors.T).T


@lru_cache
def _schedule(fitted: tuning.Reflections) -> np.ndarray:
    return np.geomspace((fitted.first_aim, fitted.first_decay), (fitted.last_aim, fitted.last_decay), fitted.steps)


@np.errstate(all="ignore")
def reflection_search(arrays: Arrays, level: float, highest: np.ndarray, seed: int, budget: float) -> Maxima:
    """Spend the budget on directions that aim at a level, near which is the `highest` known. Climb from the best."""
    K, fitted = arrays.K, tuning.reflections_for(min(arrays.rank / arrays.K, 2.0))
    # Far from a minimiser, most of the level is an offset that all the blocks share, and only the rest sets the scale.
    centre = np.partition(arrays.columns[: arrays.width, :K], K // 2)[:, K // 2]
    unit = min(max(1.2 * (level - centre @ highest), level / 32), level)
    space = _Space(arrays, unit, fitted)
    rank, size = space.down.shape
    schedule = _schedule(fitted) + np.array([level / unit - 1, 0.0])
    group_work = len(schedule) * (size * (rank / 3 + 2.5) + K * fitted.passes / 3 + 40)
    groups = max(int(fitted.share * budget / group_work), 1)
    vectors = np.random.default_rng(seed).random((groups, size, LANES), np.float32) - np.float32(0.5)
    vectors /= space.scales.astype(np.float32)
    walk = Walk(
        K=K,
        size=size,
        kept=float(K - arrays.trim),
        order=arrays.order,
        rank=rank,
        identity=space.is_complement,
        up=panels(space.up),
        down=panels(space.down),
        levels=space.levels,
        level=level / unit,
        radius=space.radius,
        passes=fitted.passes,
        gain=fitted.gain / K**1.5,
        heat=fitted.heat,
        relaxation=fitted.relaxation,
        softness=fitted.softness,
    )
    scores = np.zeros((groups, LANES), np.float32)
    reflect(walk, schedule, vectors, scores, aligned(4, (size + PANEL) * LANES))
    best = np.divmod(np.argsort(-scores, None)[: int(fitted.polished * scores.size) + 1], LANES)
    found = local_maxima(arrays, space.directions(vectors[best[0], :, best[1]]), budget=(1 - fitted.share) * budget)
    return found._replace(work=found.work + groups * group_work + size * rank**2 / 4)
