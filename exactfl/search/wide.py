"""The wide local search that suits a problem's shape."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.geometry.base import EUCLIDEAN
from exactfl.search.batch.swaps import MOST_SWAP_BLOCKS, swap_search
from exactfl.search.local.iterated import Maxima, iterated_search
from exactfl.search.oracles.base import Arrays

_FEWEST_SWAP_BLOCKS = 28  # With fewer, either search finds the maximum at once, and this one need not be compiled.
_BLOCKS_PER_COORDINATE = 3


def swaps_suit(K: int, width: int) -> bool:
    return _FEWEST_SWAP_BLOCKS <= K <= min(MOST_SWAP_BLOCKS, _BLOCKS_PER_COORDINATE * width)


def swaps_win(arrays: Arrays) -> bool:
    return arrays.order == EUCLIDEAN and swaps_suit(arrays.K, arrays.width)


def search_widely(arrays: Arrays, known: np.ndarray, floor: float, seed: int, budget: float) -> Maxima:
    """Spend the budget, and return the local maxima above the floor."""
    return (swap_search if swaps_win(arrays) else iterated_search)(arrays, known, floor, seed, budget)
