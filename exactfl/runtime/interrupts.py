"""Ctrl-C that is never lost. numba swallows one that lands inside a call to a kernel, or makes it a SystemError."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class _Handler:
    """Runs the handler that it replaces, and remembers what that raised until it is seen to arrive."""

    def __init__(self, replaced: Any) -> None:
        self.replaced = replaced

    def __call__(self, *arguments: Any) -> None:
        try:
            self.replaced(*arguments)
        except BaseException as error:
            _THREAD.raised = error
            raise


class _Thread(threading.local):
    raised: BaseException | None = None


_THREAD = _Thread()


def raise_lost_interrupt() -> None:
    if (error := _THREAD.raised) is not None:
        _THREAD.raised = None
        raise error from None


@contextmanager
def keeping_interrupts() -> Iterator[None]:
    """Ctrl-C inside this block leaves it as what the signal's handler raised. It also serves as a decorator."""
    handler = signal.getsignal(signal.SIGINT) if threading.current_thread() is threading.main_thread() else None
    replaces = callable(handler) and not isinstance(handler, _Handler)
    try:
        if replaces:
            signal.signal(signal.SIGINT, _Handler(handler))
        yield
    except KeyboardInterrupt:
        _THREAD.raised = None
        raise
    finally:
        if replaces:
            signal.signal(signal.SIGINT, handler)
        raise_lost_interrupt()
