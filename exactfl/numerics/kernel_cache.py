"""Compiled kernels on disk. numba's own cache misses a change in a callee or a constant, and raises if damaged."""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
import secrets
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
from numba.core import caching, serialize, types

_COMPILER_FILES = ("kernel_cache.py", "compilation.py", "simd.py")  # These decide how any source becomes machine code.
_CHECKSUM_BYTES = 32


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _ingredients(value: Any, names: list[str], package: str, seen: set[Any]) -> Iterator[Any]:
    """All that decides what a value compiles to: its code, and in turn each function and constant that this names.

    A record's class stands for all its steps, and one of the package's modules for those of `names` that it has.
    """
    value = getattr(value, "py_func", getattr(value, "_defn", value))  # A kernel's function, or an intrinsic's.
    parts: Iterable[Any] = ()
    if isinstance(value, FunctionType | type):
        yield value.__module__, value.__qualname__, getattr(value, "_fields", None)
        if value in seen:
            return
        seen.add(value)
    if isinstance(value, FunctionType):
        codes = list(_codes(value.__code__))
        names = [name for code in codes for name in code.co_names]
        for code in codes:
            yield code.co_code, code.co_names, [entry for entry in code.co_consts if not isinstance(entry, CodeType)]
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        parts = *map(value.__globals__.get, names), *cells, value.__defaults__
    elif isinstance(value, type):
        parts = [method for name in dir(value) if hasattr(method := getattr(value, name, None), "template")]
    elif isinstance(value, ModuleType) and value.__name__.startswith(package):
        parts = [used for used in map(vars(value).get, names) if not isinstance(used, ModuleType)]
    elif isinstance(value, types.BaseTuple):
        parts = getattr(value, "instance_class", None), *value.types  # type: ignore[attr-defined]
    elif isinstance(value, tuple):
        parts = type(value), *value
    elif hasattr(value, "__array_interface__"):
        yield value.dtype.str, value.tolist()
    else:
        yield value if isinstance(value, int | float | str) else None
    for part in parts:
        yield from _ingredients(part, names, package, seen)


@cache
def _compiler() -> tuple[Any, ...]:
    sources = b"".join(Path(__file__).with_name(name).read_bytes() for name in _COMPILER_FILES)
    return sys.version, numba.__version__, llvmlite.__version__, hashlib.sha256(sources).hexdigest()


class KernelCache(caching.NullCache):
    """A file for each kernel and signature, named after its ingredients. One that cannot be used is compiled again."""

    def __init__(self, function: Any) -> None:
        self._function, self._format = function, caching.CompileResultCacheImpl(function)

    def _path(self, signature: Any, codegen: Any) -> Path:
        package = self._function.__module__.partition(".")[0]
        ingredients = list(_ingredients((self._function, *signature), [], package, set()))
        key = repr((_compiler(), codegen.magic_tuple(), signature, ingredients))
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
