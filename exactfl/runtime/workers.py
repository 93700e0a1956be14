"""Where independent tasks of a proof run: in the caller's thread, in a pool of threads, or on an executor."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from numbers import Integral
from typing import Any, Generic, TypeVar

from exactfl.errors import InvalidArgument
from exactfl.runtime import tuning

Value = TypeVar("Value")
MAX_THREADS = 1024


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Job(Generic[Value]):
    """A call that runs elsewhere, or here when its result is asked for."""

    def __init__(self, call: Callable[[], Value], future: Future[Value] | None) -> None:
        self._call, self._future = call, future

    def result(self) -> Value:
        return self._call() if self._future is None else self._future.result()

    def cancel(self) -> None:
        if self._future is not None:
            self._future.cancel()


class Workers:
    """Callers take results in the order of submission, so no answer depends on where the work ran."""

    def __init__(self, threads: int | None = None, executor: Executor | None = None) -> None:
        if threads is not None and (
            isinstance(threads, bool) or not isinstance(threads, Integral) or not 1 <= threads <= MAX_THREADS
        ):
            raise InvalidArgument(f"threads must be an integer from 1 to {MAX_THREADS}, not {threads!r}")
        if executor is not None and not isinstance(executor, Executor):
            raise InvalidArgument(f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}")
        self.threads = available_cores() if threads is None else int(threads)
        self.executor = executor
        self.window = tuning.TASK_WINDOW + 2 * self.threads
        self.group = 6 if executor else 1  # Tasks per call.
        self.worthwhile = 1e8 if executor else 1e6  # Nanoseconds of work before sharing it pays.
        self._pool: ThreadPoolExecutor | None = None

    def submit(self, function: Callable[..., Value], *arguments: Any, inline: bool = False) -> Job[Value]:
        call = partial(function, *arguments)
        if inline or (self.executor is None and self.threads == 1):
            return Job(call, None)
        if self.executor is not None:
            return Job(call, self.executor.submit(function, *arguments))
        if self._pool is None:  # A pool per call, so that a fork inherits none.
            self._pool = ThreadPoolExecutor(self.threads, "exactfl")
        return Job(call, self._pool.submit(copy_context().run, call))

    def __enter__(self) -> Workers:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
