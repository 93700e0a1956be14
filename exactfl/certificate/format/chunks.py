"""A tree's chunks, which may be far too many for the memory."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from exactfl.certificate.format.container import Member
from exactfl.certificate.format.opcodes import Chunk


class ChunkSource:
    @property
    def index(self) -> np.ndarray:
        """A row for each chunk: its kind, nodes and number of words."""
        raise NotImplementedError

    def read(self, first: int, stop: int) -> Iterator[Chunk]:
        raise NotImplementedError

    def detached(self) -> ChunkSource:
        """The same chunks, without a hold on any saved file."""
        return self

    def __iter__(self) -> Iterator[Chunk]:
        return self.read(0, len(self.index))

    def __reduce__(self) -> tuple[Any, ...]:
        return HeldChunks, (list(self),)


@dataclass(eq=False, repr=False)
class HeldChunks(ChunkSource):
    chunks: list[Chunk]

    @property
    def index(self) -> np.ndarray:
        return np.array([(kind, nodes, len(words)) for kind, nodes, words in self.chunks], np.int64).reshape(-1, 3)

    def read(self, first: int, stop: int) -> Iterator[Chunk]:
        return iter(self.chunks[first:stop])


@dataclass(eq=False, repr=False)
class StoredChunks(ChunkSource):
    """The words begin `start` bytes into the member. They are read in place, since the checker needs no checksum."""

    table: np.ndarray
    member: Member
    start: int

    @property
    def index(self) -> np.ndarray:
        return self.table

    def read(self, first: int, stop: int) -> Iterator[Chunk]:
        at = self.start + 4 * int(self.table[:first, 2].sum())
        for kind, nodes, length in self.table[first:stop].tolist():
            yield Chunk(kind, nodes, self.member.read(at, 4 * length).view(np.uint32))
            at += 4 * length

    def detached(self) -> ChunkSource:
        return StoredChunks(self.table, self.member.detached(), self.start)
