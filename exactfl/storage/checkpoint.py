"""Saving a solve's certificate as it goes, in a thread beside the search. A failure to save never ends the solve."""

from __future__ import annotations

import errno
import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from exactfl.errors import InvalidArgument, StorageError, warn
from exactfl.storage.certificate import Certificate, read, with_chunks
from exactfl.storage.journal import Journal
from exactfl.storage.spool import Excerpt
from exactfl.storage.writer import saving_to

SHORTEST_PAUSE, LONGEST_PAUSE = 2.0, 60.0  # Seconds.
_REPEATED_BYTES_PER_SECOND = 1e6  # Trees are written once, so only the rest of a save is a reason to wait longer.


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InvalidArgument(f"checkpoint must be a path, not {type(path).__name__}.")
        self.path, self._due, self._warned = path, 0.0, False
        self._thread = ThreadPoolExecutor(1, "exactfl checkpoint")
        self._saving: Future[None] | None = None
        with saving_to(path) as target:
            self._journal = Journal(target)
            try:
                self._journal.acquire()
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise

    def load(self) -> Certificate | None:
        """What the file holds, unchecked. The caller must save nothing unless it is about the same problem."""
        if not self._journal.path.exists() or not self._journal.path.stat().st_size:
            return None
        container, certificate = read(self._journal.path)
        self._journal.adopt(container, certificate)
        return certificate

    def offer(self, state: Callable[[], Certificate]) -> None:
        """Begin to save the present state if a save is due. Its trees may go on growing meanwhile."""
        if time.monotonic() >= self._due and (self._saving is None or self._saving.done()):
            self._finish()
            snapshot = with_chunks(state(), lambda chunks: Excerpt(chunks, 0, chunks.index))
            self._saving = self._thread.submit(self._commit, snapshot)

    def save(self, certificate: Certificate) -> None:
        self._finish()
        self._warned = False  # That the last save failed matters most.
        self._saving = self._thread.submit(self._commit, certificate)
        self._finish()

    def _commit(self, certificate: Certificate) -> None:
        start = time.monotonic()
        self._due = start + LONGEST_PAUSE
        with saving_to(self.path):
            pause = self._journal.commit(certificate) / _REPEATED_BYTES_PER_SECOND
        self._due = start + min(max(pause, SHORTEST_PAUSE), LONGEST_PAUSE)

    def _finish(self) -> None:
        saving, self._saving = self._saving, None
        try:
            if saving:
                saving.result()
        except StorageError as error:
            if not self._warned:
                self._warned = True
                warn(f"The checkpoint is not up to date: {error}. The bounds returned are still proved.")

    def __enter__(self) -> Checkpoint:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()
        self._journal.close()
