"""How every kernel is compiled: cached, free of the GIL, and with IEEE arithmetic (no fast-math)."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import event

from exactfl.numerics.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """A compiled function that Python calls. It may allocate."""
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with contextlib.suppress(RuntimeError):  # No folder is writable: compile in each process.
        compiled._cache = KernelCache(function)
    return compiled


class CompileTimer(event.Listener):
    """Counts the seconds that numba has spent compiling, which no time limit covers."""

    seconds, _depth, _since = 0.0, 0, 0.0

    def on_start(self, _: Any) -> None:
        self._depth, self._since = self._depth + 1, self._since if self._depth else time.monotonic()

    def on_end(self, _: Any) -> None:
        self._depth -= 1
        self.seconds += 0.0 if self._depth else time.monotonic() - self._since


COMPILE_TIMER = CompileTimer()
event.register("numba:compile", COMPILE_TIMER)


def step(function: Function) -> Function:
    """A part of a kernel. It cannot allocate, so arrays pass to it without reference counting."""
    options: Any = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(error_model="numpy", **options)(function)
    resolve = compiled.get_call_template
    # Otherwise numba compiles it anew for each constant that a caller passes.
    compiled.get_call_template = lambda args, named: resolve(tuple(map(numba.types.unliteral, args)), named)
    return compiled
