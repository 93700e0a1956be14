"""Where a proof's chunks are held: in memory while they are few, then in an unnamed temporary file."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator

import numpy as np

from exactfl.certificate.format.chunks import ChunkSource, HeldChunks
from exactfl.certificate.format.container import File
from exactfl.certificate.format.opcodes import Chunk
from exactfl.errors import StorageError

MEMORY_BYTES = 1 << 27


class Spool(ChunkSource):
    """Chunks that follow those of `earlier`, which stay where they are. Another thread may read while one appends."""

    def __init__(self, chunks: Iterable[Chunk] = (), earlier: ChunkSource | None = None) -> None:
        self.earlier = earlier or HeldChunks([])
        self._index: list[tuple[int, int, int]] = list(map(tuple, self.earlier.index.tolist()))
        self._skipped, self.bytes = len(self._index), 4 * sum(length for _, _, length in self._index)
        self._places: list[np.ndarray | int] = []  # The words, or their offset in the file.
        self._held_bytes = self._spilled_bytes = 0
        self._file: File | None = None
        for chunk in chunks:
            self.append(chunk)

    @property
    def index(self) -> np.ndarray:
        return np.array(self._index, np.int64).reshape(-1, 3)

    def append(self, chunk: Chunk) -> None:
        if self._held_bytes + chunk.words.nbytes <= MEMORY_BYTES:
            self._places.append(chunk.words)
            self._held_bytes += chunk.words.nbytes
        else:
            self._spill(chunk.words)
        self.bytes += chunk.words.nbytes
        self._index.append((chunk.kind, chunk.nodes, len(chunk.words)))

    def _spill(self, words: np.ndarray) -> None:
        try:
            # Unbuffered, or what a full disk refused would be tried again on closing.
            self._file = self._file or File(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
            with self._file.lock:
                self._file.stream.seek(self._spilled_bytes, os.SEEK_SET)
                rest = words.data.cast("B")
                while rest:
                    rest = rest[self._file.stream.write(rest) :]
        except OSError as error:
            raise StorageError(
                f"cannot write the proof to the temporary folder: {error}. Free some space, or set TMPDIR."
            ) from error
        self._places.append(self._spilled_bytes)
        self._spilled_bytes += words.nbytes

    def read(self, first: int, stop: int) -> Iterator[Chunk]:
        if first < self._skipped:
            yield from self.earlier.read(first, min(stop, self._skipped))
        for number in range(max(first, self._skipped), stop):
            (kind, nodes, length), place = self._index[number], self._places[number - self._skipped]
            words = np.empty(length, np.uint32) if isinstance(place, int) else place
            if self._file and isinstance(place, int):
                self._file.fill(words.view(np.uint8), place)
            yield Chunk(kind, nodes, words)


class Shelf(Spool):
    """One spool for the trees of many points, so that together they take no more memory or files than one does."""

    def store(self, chunks: ChunkSource) -> ChunkSource:
        """Append a tree's chunks, and return what stands for them from now on. On a full disk they stay put."""
        first = len(self._index)
        try:
            for chunk in chunks:
                self.append(chunk)
        except StorageError:
            return chunks
        return Excerpt(self, first, chunks.index)


class Excerpt(ChunkSource):
    """Some consecutive chunks of a source that may grow."""

    def __init__(self, source: ChunkSource, first: int, index: np.ndarray) -> None:
        self.source, self.first, self._index = source, first, index

    @property
    def index(self) -> np.ndarray:
        return self._index

    def read(self, first: int, stop: int) -> Iterator[Chunk]:
        return self.source.read(self.first + first, self.first + stop)
