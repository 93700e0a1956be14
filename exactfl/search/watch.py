"""Keeping a kernel answerable to the clock and to Ctrl-C, when one solve of its oracle may take long."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

import numpy as np

from exactfl.runtime import tuning
from exactfl.runtime.deadline import tick
from exactfl.search.oracles.base import HALT, Arrays

Value = TypeVar("Value")
_POLL_SECONDS = 0.01


def watched(call: Callable[[], Value], arrays: Arrays, oracle_workspace: np.ndarray) -> Value:
    """On a large problem the kernel runs in another thread, and this one tells it to halt if the work is called off."""
    if (arrays.K - 2 * arrays.trim + min(arrays.rank, arrays.K)) * (
        arrays.state_size + arrays.rows.size
    ) < tuning.LONG_ORACLE_SOLVE:
        return call()
    with ThreadPoolExecutor(1, "exactfl") as pool:
        try:
            future = pool.submit(call)
            while not wait([future], _POLL_SECONDS).done:
                tick()
        except BaseException:
            oracle_workspace[-1, HALT] = 1.0
            raise
        return future.result()
