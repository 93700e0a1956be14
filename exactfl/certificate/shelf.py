"""One spool for the trees of many points, so that together they take no more memory or files than one does."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from exactfl.certificate.spool import ChunkSource, Spool, read_words
from exactfl.certificate.stream import Chunk


class Shelf(Spool):
    def store(self, chunks: ChunkSource) -> ChunkSource:
        """Append a tree's chunks, and return what stands for them from now on."""
        first, offset = len(self._index), self.bytes - self._held_bytes
        for chunk in chunks:
            self.append(chunk)
        return _Part(self, first, offset, chunks.index)

    def read(self, first: int, offset: int, index: np.ndarray) -> Iterator[Chunk]:
        held = self._held[first : first + len(index)]
        yield from held
        for kind, cases, length in index[len(held) :].tolist():
            yield Chunk(kind, cases, read_words(self._file, self._lock, offset, length))
            offset += 4 * length


class _Part:
    def __init__(self, shelf: Shelf, first: int, offset: int, index: np.ndarray) -> None:
        self._shelf, self._first, self._offset, self.index = shelf, first, offset, index

    def __iter__(self) -> Iterator[Chunk]:
        return self._shelf.read(self._first, self._offset, self.index)

    def __reduce__(self) -> tuple[Any, ...]:
        return Spool, (list(self),)
