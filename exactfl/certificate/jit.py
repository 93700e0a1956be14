"""How every kernel is compiled: cached, free of the GIL, and with IEEE arithmetic (no fast-math)."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


@cache
def _stamp(folder: Path) -> str:
    """numba misses a change in a callee's file, so a cached kernel is named after all that it may call."""
    files = sorted({*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    sources = (path.read_bytes() for path in files)
    return hashlib.sha256(b"".join(source for source in sources if b"@step" in source or b"numba" in source)).hexdigest()


def kernel(function: Function) -> Function:
    """A compiled function that Python calls. It may allocate."""
    function.__qualname__ += "_" + _stamp(Path(function.__code__.co_filename).parent)[:8]
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with contextlib.suppress(RuntimeError):  # No folder is writable: compile in each process.
        compiled.enable_caching()
    return compiled


def step(function: Function) -> Function:
    """A part of a kernel. It cannot allocate, so arrays pass to it without reference counting."""
    options: Any = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return numba.njit(error_model="numpy", **options)(function)
