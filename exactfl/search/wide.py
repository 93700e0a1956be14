"""The wide local search that suits a problem's shape."""

from __future__ import annotations

import numpy as np

from exactfl.runtime import tuning
from exactfl.search.batch.swaps import swap_search
from exactfl.search.local.iterated import Maxima, iterated_search, local_maxima
from exactfl.search.local.reflections import reflection_search
from exactfl.search.oracles.base import Arrays
from exactfl.search.oracles.ellipsoid import EllipsoidArrays


def swaps_suit(K: int, width: int) -> bool:
    return tuning.FEWEST_SWAP_BLOCKS <= K <= min(tuning.MOST_SWAP_BLOCKS, tuning.SWAP_BLOCKS_PER_COORDINATE * width)


def swaps_win(arrays: Arrays) -> bool:
    return isinstance(arrays, EllipsoidArrays) and swaps_suit(arrays.K, arrays.width)


def reflections_win(arrays: Arrays) -> bool:
    K, width, rank, facets = arrays.K, arrays.width, arrays.rank, len(arrays.facets)
    return (
        K - 2 * arrays.trim <= 2
        and tuning.FEWEST_REFLECTED_BLOCKS <= K <= tuning.MOST_REFLECTED_BLOCKS
        and K * rank >= tuning.FEWEST_REFLECTED_ENTRIES
        and (K + max(facets, width)) * min(width, K + facets) <= tuning.MOST_REFLECTED
        and width <= tuning.MOST_VERTICES_PER_AXIS * rank
        and not (width >= K and swaps_win(arrays))
    )


def search_widely(arrays: Arrays, known: np.ndarray, floor: float, seed: int, budget: float) -> Maxima:
    """Spend the budget, and return the local maxima above the floor. `known` directions come highest first."""
    if not reflections_win(arrays):
        return (swap_search if swaps_win(arrays) else iterated_search)(arrays, known, floor, seed, budget)
    # Reflections need a level to aim at. Where a few maxima draw them all in, walks find the rest.
    found, walking = local_maxima(arrays, known[:3], budget=budget / 8), tuning.WALKED * budget
    if walking > tuning.LEAST_WALK or not min(floor, found.values.max(initial=0.0)) > tuning.LEAST_REFLECTED_LEVEL:
        found = found.joined(iterated_search(arrays, known, 0.0, seed, walking))
    if (level := found.values.max(initial=0.0)) > tuning.LEAST_REFLECTED_LEVEL:
        highest = found.directions[found.values.argmax()]
        found = found.joined(reflection_search(arrays, max(level, floor), highest, seed, budget - found.work))
    return found.above(floor)
