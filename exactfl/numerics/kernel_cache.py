"""Compiled kernels on disk. numba's own cache misses a change in a callee or a constant, and raises if damaged."""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
import secrets
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
from numba.core import caching, serialize

_COMPILER_FILES = ("kernel_cache.py", "compilation.py", "simd.py")  # These decide how any source becomes machine code.
_CHECKSUM_BYTES = 32


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _ingredients(value: Any, names: list[str], seen: set[Any]) -> Iterator[Any]:
    """All that decides what a value compiles to: its code, and in turn each function and constant that this names."""
    value = getattr(value, "py_func", value)
    if isinstance(value, FunctionType) and value not in seen:
        seen.add(value)
        codes = list(_codes(value.__code__))
        names = [name for code in codes for name in code.co_names]
        for code in codes:
            yield code.co_code, code.co_names, [entry for entry in code.co_consts if not isinstance(entry, CodeType)]
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        for used in (*map(value.__globals__.get, names), *cells, value.__defaults__):
            yield from _ingredients(used, names, seen)
    elif isinstance(value, ModuleType) and value.__name__.startswith("exactfl."):
        for used in map(vars(value).get, names):
            yield from () if isinstance(used, ModuleType) else _ingredients(used, names, seen)
    elif isinstance(value, tuple):
        for entry in value:
            yield from _ingredients(entry, names, seen)
    elif isinstance(value, type):
        yield value.__module__, value.__name__, getattr(value, "_fields", None)
    elif isinstance(value, int | float | str):
        yield value
    elif hasattr(value, "__array_interface__"):
        yield value.dtype.str, value.tolist()


@cache
def _compiler() -> tuple[Any, ...]:
    sources = b"".join(Path(__file__).with_name(name).read_bytes() for name in _COMPILER_FILES)
    return sys.version, numba.__version__, llvmlite.__version__, hashlib.sha256(sources).hexdigest()


class KernelCache(caching.NullCache):
    """A file for each kernel and signature, named after its ingredients. One that cannot be used is compiled again."""

    def __init__(self, function: Any) -> None:
        self._function, self._format = function, caching.CompileResultCacheImpl(function)

    def _path(self, signature: Any, codegen: Any) -> Path:
        ingredients = list(_ingredients(self._function, [], set()))
        fields = [getattr(argument, "fields", None) for argument in signature]
        key = repr((_compiler(), codegen.magic_tuple(), signature, fields, ingredients))
        folder = numba.config.CACHE_DIR or self._format.locator.get_cache_path()  # type: ignore[attr-defined]
        return Path(folder, f"{self._function.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.nbc")

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with contextlib.suppress(Exception):  # Reading and unpickling have many errors, and all have one remedy.
            content = self._path(signature, context.codegen()).read_bytes()
            if hashlib.sha256(content[_CHECKSUM_BYTES:]).digest() == content[:_CHECKSUM_BYTES]:
                return self._format.rebuild(context, pickle.loads(content[_CHECKSUM_BYTES:]))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if not self._format.check_cachable(result):
            return
        path, content = self._path(signature, result.codegen), serialize.dumps(self._format.reduce(result))
        draft = path.with_suffix(f".{secrets.token_hex(8)}.tmp")
        with contextlib.suppress(OSError):
            try:
                draft.write_bytes(hashlib.sha256(content).digest() + content)
                os.replace(draft, path)
            finally:
                draft.unlink(missing_ok=True)
