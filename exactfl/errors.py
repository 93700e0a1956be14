"""Every error and warning that exactfl raises."""

from __future__ import annotations

import sys
import traceback
import warnings
from importlib import import_module
from types import ModuleType
from typing import Any


class ExactFLError(Exception):
    """The root of exactfl's errors."""


class InvalidArgument(ExactFLError, ValueError):
    """An argument is malformed or past a stated limit. The message names it."""


class InvalidCertificate(ExactFLError):
    """A certificate does not prove its claim. The message gives the reason."""


class SolverError(ExactFLError):
    """An outside solver cannot be used."""


class StorageError(ExactFLError, OSError):
    """A proof could not be written, for example because the disk is full."""


class MissingDependency(ExactFLError, ImportError):
    """An optional package is not installed. The message gives the command that installs it."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped the work. `result` holds the bounds proved so far.

    It is no `ExactFLError`, so that `except Exception` does not swallow Ctrl-C.
    """

    def __init__(self, result: Any) -> None:
        super().__init__(result)
        self.result = result


class ExactFLWarning(UserWarning):
    """The work stopped unasked, diverged or will take very long, or part of a file was left out."""


def warn(message: str) -> None:
    """Warn at the line that called into exactfl."""
    level = 1
    for frame, _ in traceback.walk_stack(sys._getframe()):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in ("exactfl", "numpy", "contextlib"):  # Decorators stand between exactfl's own frames.
            break
        level += 1
    warnings.warn(message, ExactFLWarning, stacklevel=level)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingDependency(
            f"This needs {module}, which did not import ({error}). "
            f'In the exactfl checkout, run: pip install ".[{extra}]"'
        ) from error
