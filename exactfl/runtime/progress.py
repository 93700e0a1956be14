"""Telling the user how the work goes: a bar at a terminal or in a notebook, or a callback."""

from __future__ import annotations

import sys
from typing import Any

from exactfl.errors import InvalidArgument
from exactfl.runtime.status import Snapshot

_QUIET_SECONDS = 2.0
_INTERVAL_SECONDS = 0.2


def _someone_is_watching() -> bool:
    return "ipykernel" in sys.modules or bool(getattr(sys.stderr, "isatty", bool)())


class Reporter:
    def __init__(self, progress: Any) -> None:
        if not (progress is None or isinstance(progress, bool) or callable(progress)):
            raise InvalidArgument(f"progress must be None, True, False or a function, not {progress!r}")
        self._callback = progress if callable(progress) else None
        self._draws = progress is True or (progress is None and _someone_is_watching())
        self._bar: Any = None
        self._next = _INTERVAL_SECONDS

    def due(self, seconds: float) -> bool:
        return seconds >= self._next

    def update(self, snapshot: Snapshot, *, changed: bool = False) -> None:
        if self._callback and (changed or self.due(snapshot.seconds)):
            self._callback(snapshot)
        if self.due(snapshot.seconds):
            self._next = snapshot.seconds + _INTERVAL_SECONDS
            if self._draws and snapshot.seconds >= _QUIET_SECONDS:
                self._draw(snapshot)

    def _draw(self, snapshot: Snapshot) -> None:
        from tqdm import tqdm

        if self._bar is None:
            self._bar = tqdm(total=1.0, leave=False, bar_format="{bar:12} {desc}")
        left = snapshot.seconds_left
        outlook = (
            "" if left is None else ", over 99 h left" if left > 3.6e5 else f", about {tqdm.format_interval(left)} left"
        )
        self._bar.n = 0.0 if left is None else snapshot.seconds / (snapshot.seconds + left)
        gap = (snapshot.upper - snapshot.lower) / (snapshot.upper or 1.0)
        self._bar.set_description_str(f"[{snapshot.lower:.7g}, {snapshot.upper:.7g}], gap {gap:.1%}{outlook}")

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
