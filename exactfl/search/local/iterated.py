"""Iterated local search."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from exactfl.numerics.simd import aligned
from exactfl.runtime import tuning
from exactfl.search.local.ascent import climb
from exactfl.search.local.bands import band_around, band_size, trimmed_mean_along
from exactfl.search.oracles.base import WORK, Arrays, oracle_workspace
from exactfl.search.watch import watched


class Maxima(NamedTuple):
    """Directions in S, in scaled coordinates, and their trimmed means. The first `done` come from the starts."""

    directions: np.ndarray
    values: np.ndarray
    done: int
    work: float

    def joined(self, other: Maxima) -> Maxima:
        directions, values = np.vstack([self.directions, other.directions]), np.append(self.values, other.values)
        return Maxima(directions, values, 0, self.work + other.work)

    def above(self, floor: float) -> Maxima:
        """From the highest down, and each once."""
        order = np.argsort(-self.values)[: np.count_nonzero(self.values > floor)]
        keys = self.directions[order] @ np.sqrt(np.arange(2.0, self.directions.shape[1] + 2))
        kept = order[np.sort(np.unique(keys.round(13), return_index=True)[1])]
        return Maxima(self.directions[kept], self.values[kept], 0, self.work)


def local_maxima(
    arrays: Arrays,
    starts: np.ndarray,
    *,
    ascend: bool = True,
    perturbations: int = 0,
    floor: float = 0.0,
    seed: int = 1,
    budget: float = np.inf,
) -> Maxima:
    """Climb from each start while the budget lasts. A start that leads nowhere gets the value -∞."""
    if ascend and band_size(arrays):
        return _climb_in_bands(arrays, starts, np.random.default_rng(seed), budget)
    return _climb(arrays, starts, ascend, perturbations, floor, seed, budget)


def _climb_in_bands(arrays: Arrays, starts: np.ndarray, rng: np.random.Generator, budget: float) -> Maxima:
    found, work = starts[:0], 0.0
    for start in starts:
        near = np.abs(found - start).max(axis=1) < np.abs(start).max() * band_size(arrays) / arrays.K / 2
        direction, effort = (found[near][0], 0.0) if near.any() else _climb_from_band_to_band(arrays, start, rng)
        found, work = np.vstack([found, direction]), work + effort
        if work > budget:
            break
    scored = _climb(arrays, found, False)
    return scored._replace(work=work + scored.work)


@np.errstate(all="ignore")
def _climb_from_band_to_band(arrays: Arrays, best: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """A climb may leave its band. Only as much of it is taken as raises the value on all the blocks."""
    value, work = trimmed_mean_along(arrays, best), 0.0
    best, value = best * np.sign(value or 1), abs(value)
    for number in range(tuning.MOST_BANDS if np.isfinite(value) else 0):
        band = band_around(arrays, best)
        if not number:
            best = _climb(band, best[None], False).directions[0]
            value = trimmed_mean_along(arrays, best)
        reach = np.abs(best).max() * band_size(arrays) / arrays.K
        starts = best + reach * np.linspace(0, 1, tuning.BAND_STARTS)[:, None] * rng.uniform(
            -1, 1, (tuning.BAND_STARTS, arrays.width)
        )
        found = _climb(band, starts, True, budget=tuning.BAND_WORK * (arrays.K + 1e4))
        end, work = found.directions[np.argmax(found.values)], work + found.work + 10 * arrays.K
        if np.abs(end - best).max() < reach / 2:  # The climb ended well inside its band.
            return end, work
        while not (reached := trimmed_mean_along(arrays, end)) > value:
            if not np.abs(end - best).max() > reach / 2:
                return best, work
            end, work = _climb(band, best[None] + (end - best) / 4, False).directions[0], work + 4 * arrays.K
        best, value = end, reached
    return best, work


def _climb(
    arrays: Arrays,
    starts: np.ndarray,
    ascend: bool,
    perturbations: int = 0,
    floor: float = 0.0,
    seed: int = 1,
    budget: float = np.inf,
) -> Maxima:
    own_workspace = oracle_workspace(arrays)
    rows = len(starts) + (tuning.MOST_EXTRA_MAXIMA if perturbations else 0)
    found, values = np.zeros((rows, arrays.rows.shape[1])), np.full(rows, -np.inf)
    spaces = np.zeros(arrays.columns.shape[1], np.int8), own_workspace, aligned(*own_workspace.shape)
    state = aligned(arrays.state_size if ascend else 0)
    starts = np.require(starts, np.float64, ["C", "W"])
    call = partial(
        climb, arrays, starts, ascend, perturbations, floor, seed, float(budget), *spaces, state, found, values
    )
    done, count = watched(call, arrays, own_workspace) if ascend else call()
    return Maxima(found[:count, : arrays.width], values[:count], done, float(own_workspace[-1, WORK]))


def _restarts(arrays: Arrays, known: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Half near known maxima at all distances, and half at random, some of those in the spread of the data."""
    rows = arrays.rows[:: 1 + arrays.K // 1024, : arrays.width]
    noise = rng.standard_normal((count, arrays.width))
    noise[::4] = rng.standard_normal((len(noise[::4]), len(rows))) @ (rows / (1 + np.abs(rows).max(axis=1))[:, None])
    if not len(known):
        return noise
    centres = known[rng.integers(len(known), size=count)]
    sizes = np.linalg.norm(centres, axis=1) / (np.linalg.norm(noise, axis=1) + 1e-300)
    sizes, centres[::2] = np.maximum(sizes, 1e-30), 0.0
    return centres + noise * (sizes * rng.uniform(0.0, 1.2, count) ** 2)[:, None]


@np.errstate(all="ignore")
def iterated_search(arrays: Arrays, known: np.ndarray, floor: float, seed: int, budget: float) -> Maxima:
    """Spend the budget on walks between local maxima, and return those above the floor."""
    walks = budget / (40 * arrays.K * (arrays.width + 4))  # The cost of a perturbation, roughly.
    perturbations = int(min(max(np.sqrt(walks), 2), tuning.MOST_PERTURBATIONS))
    starts = _restarts(arrays, known, int(2 * walks / perturbations) + 4, np.random.default_rng(seed))
    return local_maxima(arrays, starts, perturbations=perturbations, floor=floor, seed=seed, budget=budget).above(floor)
