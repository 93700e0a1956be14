"""What the caller asks of a solve."""

from __future__ import annotations

import math
import os
from concurrent.futures import Executor
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from exactfl.errors import InvalidArgument
from exactfl.runtime.progress import Reporter
from exactfl.runtime.workers import Workers

SMALLEST_TOLERANCE = 1e-12


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


@dataclass(frozen=True, kw_only=True)
class Options:
    """Those of `Problem.solve`, and a limit on work, in units of about a nanosecond."""

    tol: float = 1e-9
    time_limit: float | None = None
    work_limit: float = math.inf
    threads: int | None = None
    solver: str | None = None
    search: str = "complete"
    exact: bool = False
    progress: Any = None
    executor: Executor | None = None
    checkpoint: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        if not (_is_number(self.tol) and SMALLEST_TOLERANCE <= self.tol < 1):
            raise InvalidArgument(f"tol must be at least {SMALLEST_TOLERANCE} and below 1, not {self.tol!r}")
        if self.time_limit is not None and not (_is_number(self.time_limit) and self.time_limit >= 0):
            raise InvalidArgument(f"time_limit must be a number of seconds, or None, not {self.time_limit!r}")
        if not isinstance(self.search, str) or self.search not in ("complete", "local"):
            raise InvalidArgument(f"search must be 'complete' or 'local', not {self.search!r}")
        if not isinstance(self.exact, bool | np.bool_):
            raise InvalidArgument(f"exact must be True or False, not {self.exact!r}")
        Workers(self.threads, self.executor), Reporter(self.progress)  # Each refuses what it cannot use.
        if self.exact and self.search == "local":
            raise InvalidArgument("exact=True needs search='complete'")

    @property
    def seconds(self) -> float:
        return math.inf if self.time_limit is None else float(self.time_limit)
