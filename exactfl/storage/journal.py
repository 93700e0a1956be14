"""A certificate file that is saved again and again, at the cost of what is new. See docs/certificate.md.

A commit appends what the file lacks and a new directory, and only then points the header at that directory. So the
file is a whole certificate at every moment. Once it is mostly outdated, a fresh one is written beside it and renamed.
"""

from __future__ import annotations

import contextlib
import json
import os
from pathlib import Path
from typing import IO, Any, NamedTuple
from weakref import WeakKeyDictionary

from exactfl.certificate.format.chunks import ChunkSource, StoredChunks
from exactfl.certificate.format.container import JOURNAL_MAGIC, JOURNAL_POINTER, Container, Extent
from exactfl.storage.certificate import Certificate, trees_of
from exactfl.storage.lock import Lock
from exactfl.storage.spool import Excerpt, Spool
from exactfl.storage.writer import Members, Part, members_of, pieces_of

_CONSTANT = ("block_means.npy", "matrix.npy", "blocks.npy", "constraints.npy")  # A journal is about one problem.


class _Placed(NamedTuple):
    """Where a source's first chunks are in the file."""

    chunks: int
    extents: list[Extent]


class _Contents:
    """What a file holds that a later commit can refer to."""

    def __init__(self) -> None:
        self.constants: dict[str, list[Extent]] = {}
        self.trees: WeakKeyDictionary[ChunkSource, _Placed] = WeakKeyDictionary()
        self.end = len(JOURNAL_MAGIC) + JOURNAL_POINTER.size

    def placed(self, chunks: ChunkSource) -> _Placed:
        source = _growing(chunks)
        placed = self.trees.get(source) or (self.placed(source.earlier) if isinstance(source, Spool) else None)
        return placed if placed and placed.chunks <= len(chunks.index) else _Placed(0, [])

    def reused_bytes(self, members: Members) -> int:
        trees = [part for parts in members.values() for part in parts if isinstance(part, ChunkSource)]
        reused = [*self.constants.values(), *(self.placed(chunks).extents for chunks in trees)]
        return sum(length for extents in reused for _, length in extents)

    def append(self, file: IO[bytes], members: Members) -> _Contents:
        """Write what is missing, commit it, and return what the file then holds."""
        after, directory = _Contents(), {}
        file.seek(self.end)

        def write(results: Any) -> Extent:
            start = file.tell()
            file.writelines(results)
            return start, file.tell() - start

        def place(part: Part) -> list[Extent]:
            if not isinstance(part, ChunkSource):
                return [write(pieces_of(part))]
            (count, extents), total = self.placed(part), len(part.index)
            if count < total:
                extents = [*extents, write(chunk.words.data for chunk in part.read(count, total))]
            after.trees[_growing(part)] = _Placed(total, extents)
            return extents

        for name, parts in members.items():
            directory[name] = self.constants.get(name) or [extent for part in parts for extent in place(part)]
        after.constants = {name: directory[name] for name in _CONSTANT if name in directory}
        pointer = write([json.dumps(directory).encode()])
        after.end = file.truncate()  # An earlier commit that was cut short may have left more.
        _sync(file)
        self.end = after.end  # From here on the header may point at this commit, so it must not be overwritten.
        file.seek(0)
        file.write(JOURNAL_MAGIC + JOURNAL_POINTER.pack(*pointer))
        _sync(file)
        return after


def _growing(chunks: ChunkSource) -> ChunkSource:
    return _growing(chunks.source) if isinstance(chunks, Excerpt) and not chunks.first else chunks


def _sync(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


def _size(part: Part) -> int:
    if isinstance(part, ChunkSource):
        return 4 * int(part.index[:, 2].sum())
    return len(part) if isinstance(part, bytes) else part.nbytes


class Journal:
    """Only one at a time can have a path. The draft has a fixed name, so that kills leave at most one."""

    def __init__(self, path: Path) -> None:
        self.path, self._draft = path, path.with_name(f".{path.name}.draft")
        self._contents, self._lock = _Contents(), Lock()
        self._status: os.stat_result | None = None  # Of the file that `_contents` describes.

    def acquire(self) -> None:
        existed = self.path.exists()
        self._lock = Lock(self.path if existed else self._draft)
        if not existed and self.path.exists():
            raise BlockingIOError("another solve is using it")

    def adopt(self, container: Container, loaded: Certificate) -> None:
        """Go on from what was loaded from this path, so that its trees are not copied."""
        if container.journal_end is None:
            return
        self._status, self._contents.end = container.status, container.journal_end
        self._contents.constants = {name: container.directory[name] for name in _CONSTANT[:2]}
        for tree in trees_of(loaded):
            if isinstance(chunks := tree.chunks, StoredChunks):
                extents = chunks.member.locate(chunks.start, _size(chunks))
                self._contents.trees[chunks] = _Placed(len(chunks.index), extents)

    def commit(self, certificate: Certificate) -> int:
        """Returns the bytes that every commit writes, however little has changed."""
        members = members_of(certificate, certificate.hints)
        sizes = {name: sum(map(_size, parts)) for name, parts in members.items()}
        outdated = self._contents.end - self._contents.reused_bytes(members)
        if self._is_in_place() and outdated <= sum(sizes.values()):
            self._extend(members)
        else:
            self._rewrite(members)
        return sum(size for name, size in sizes.items() if name not in _CONSTANT and not name.startswith("words"))

    def _is_in_place(self) -> bool:
        now = self.path.stat() if self.path.exists() else None
        return bool(now and self._status and os.path.samestat(now, self._status) and now.st_size >= self._contents.end)

    def _extend(self, members: Members) -> None:
        try:
            with open(self.path, "r+b") as file:
                self._contents = self._contents.append(file, members)
        except OSError:
            os.truncate(self.path, self._contents.end)  # Give the space back to a full disk.
            raise

    def _rewrite(self, members: Members) -> None:
        lock = self._lock if self._lock.holds(self._draft) else Lock(self._draft)
        try:
            with open(self._draft, "wb") as file:
                contents, status = _Contents().append(file, members), os.fstat(file.fileno())
            os.replace(self._draft, self.path)
        except BaseException:
            self._draft.unlink(missing_ok=True)
            raise
        self._contents, self._status, self._lock = contents, status, lock

    def close(self) -> None:
        if self._lock.holds(self.path) or self._lock.holds(self._draft):
            with contextlib.suppress(OSError):
                self._draft.unlink()
        self._lock.release()
