"""The one way in which work is cut short: long work calls `tick`, which raises once the present deadline has passed."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from exactfl.numerics.compilation import COMPILE_TIMER
from exactfl.runtime.interrupts import keeping_interrupts, raise_lost_interrupt
from exactfl.runtime.status import Status


class Stop(Exception):
    """The work ends before its goal."""

    def __init__(self, status: Status) -> None:
        super().__init__(status)
        self.status = status


def clock() -> float:
    """Seconds, less those spent compiling."""
    return time.monotonic() - COMPILE_TIMER.seconds


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.start, self.seconds = clock(), seconds

    @property
    def elapsed(self) -> float:
        return clock() - self.start

    @property
    def remaining(self) -> float:
        return self.seconds - self.elapsed


_PRESENT: ContextVar[Deadline] = ContextVar("deadline", default=Deadline(math.inf))  # noqa: B039  It never changes.


def present() -> Deadline:
    return _PRESENT.get()


@contextmanager
def deadline(seconds: float = math.inf) -> Iterator[Deadline]:
    """Give the block this long, whatever was given outside. Threads that it leaves behind stop at their next tick."""
    token = _PRESENT.set(own := Deadline(seconds))
    try:
        yield own
    finally:
        own.seconds = -math.inf
        _PRESENT.reset(token)


def tick() -> None:
    raise_lost_interrupt()
    if present().remaining <= 0:
        raise Stop(Status.TIME_LIMIT)


def attempt(work: Callable[[], None]) -> Status | None:
    """Do the work. Returns why it was cut short, or None if it was not."""
    try:
        with keeping_interrupts():
            work()
    except Stop as stop:
        return stop.status
    except KeyboardInterrupt:
        return Status.INTERRUPTED
    return None
