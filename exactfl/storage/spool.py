"""Where a proof's chunks are held: in memory while they are few, then in an unnamed temporary file."""

from __future__ import annotations

import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import IO, Any, Protocol

import numpy as np

from exactfl.certificate.format.opcodes import Chunk
from exactfl.errors import StorageError

MEMORY_BYTES = 1 << 27


class ChunkSource(Protocol):
    @property
    def index(self) -> np.ndarray:
        """A row for each chunk: its kind, cases and number of words."""

    def __iter__(self) -> Iterator[Chunk]: ...


class Spool:
    def __init__(self, chunks: Iterable[Chunk] = ()) -> None:
        self.bytes = self._held_bytes = 0
        self._held: list[Chunk] = []
        self._index: list[tuple[int, int, int]] = []
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()
        for chunk in chunks:
            self.append(chunk)

    @property
    def index(self) -> np.ndarray:
        return np.array(self._index, np.int64).reshape(-1, 3)

    def append(self, chunk: Chunk) -> None:
        if self.bytes + chunk.words.nbytes <= MEMORY_BYTES:
            self._held.append(chunk)
            self._held_bytes += chunk.words.nbytes
        else:
            self._spill(chunk.words)
        self.bytes += chunk.words.nbytes
        self._index.append((chunk.kind, chunk.cases, len(chunk.words)))

    def _spill(self, words: np.ndarray) -> None:
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as the proof does.
                weakref.finalize(self, self._file.raw.close)
            with self._lock:
                self._file.seek(0, os.SEEK_END)  # Without preadv, reading moves the position.
                self._file.write(words.data)
                self._file.flush()
        except OSError as error:
            raise StorageError(
                f"cannot write the proof to the temporary folder: {error}. Free some space, or set TMPDIR."
            ) from error

    def read(self, first: int, count: int, offset: int) -> Iterator[Chunk]:
        """Some consecutive chunks. Those that are not in memory start at `offset` in the file."""
        held = self._held[first : first + count]
        yield from held
        for kind, cases, length in self._index[first + len(held) : first + count]:
            yield Chunk(kind, cases, read_words(self._file, self._lock, offset, length))
            offset += 4 * length

    def __iter__(self) -> Iterator[Chunk]:
        return self.read(0, len(self._index), 0)

    def __reduce__(self) -> tuple[Any, ...]:
        return Spool, (list(self),)


class Shelf(Spool):
    """One spool for the trees of many points, so that together they take no more memory or files than one does."""

    def store(self, chunks: ChunkSource) -> ChunkSource:
        """Append a tree's chunks, and return what stands for them from now on."""
        first, offset = len(self._index), self.bytes - self._held_bytes
        for chunk in chunks:
            self.append(chunk)
        return _Shelved(self, first, offset, chunks.index)


class _Shelved:
    def __init__(self, shelf: Shelf, first: int, offset: int, index: np.ndarray) -> None:
        self._shelf, self._first, self._offset, self.index = shelf, first, offset, index

    def __iter__(self) -> Iterator[Chunk]:
        return self._shelf.read(self._first, len(self.index), self._offset)

    def __reduce__(self) -> tuple[Any, ...]:
        return Spool, (list(self),)


def read_words(file: Any, lock: threading.Lock, offset: int, length: int) -> np.ndarray:
    """Up to `length` words. Forked processes share a file's position, so it is not used where there is fork."""
    words = np.empty(length, np.uint32)
    if hasattr(os, "preadv"):
        return words[: os.preadv(file.fileno(), [words.data], offset) // 4]
    with lock:
        file.seek(offset)
        return words[: file.readinto(words) // 4]
