"""A lock on a file that ends with its process, however that ends."""

from __future__ import annotations

import os
import sys
import weakref
from pathlib import Path

_LOCKS: weakref.WeakSet[Lock] = weakref.WeakSet()


class Lock:
    """It creates the file, and follows it through a rename. Where a file system has no locks, it keeps nobody out."""

    def __init__(self, path: Path | None = None) -> None:
        self._status: os.stat_result | None = None
        if path is None:
            return
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0), 0o666)
        self._status, self._close = os.fstat(descriptor), weakref.finalize(self, os.close, descriptor)
        _LOCKS.add(self)
        if not (self._take(descriptor) and self.holds(path)):
            self.release()
            raise BlockingIOError("another solve is using it")

    def _take(self, descriptor: int) -> bool:
        if sys.platform == "win32":
            self._close()  # Windows cannot rename an open file.
            return True
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        return True

    def holds(self, path: Path) -> bool:
        return self._status is not None and path.exists() and os.path.samestat(path.stat(), self._status)

    def release(self) -> None:
        if self._status is not None:
            self._status = None
            self._close()


def _release_inherited() -> None:
    """A forked worker that outlived its killed parent would otherwise keep the lock."""
    for lock in list(_LOCKS):
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_release_inherited)
