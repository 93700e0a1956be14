"""A file of named members: a zip archive, or the journal that a checkpoint appends to. See docs/certificate.md."""

from __future__ import annotations

import copy
import io
import json
import math
import os
import struct
import threading
import weakref
import zipfile
import zlib
from bisect import bisect_right
from itertools import accumulate
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from exactfl.errors import InvalidCertificate, StorageError

JOURNAL_MAGIC = b"exactfl journal\n"
JOURNAL_POINTER = struct.Struct("<QQ")  # The offset and length of the directory. It follows the magic.
HELD_BYTES = 1 << 20  # A file this small is read whole, and closed.
_ZIP_HEADER = struct.Struct("<26xHH")  # Its last fields are the lengths of the two that follow it.
_MAX_NPY_HEADER_BYTES = 256  # NumPy hands a header to Python's parser, which a long one can run out of stack.

Extent = tuple[int, int]  # An offset in the file, and a length.


def demand(condition: object, reason: str) -> None:
    if not condition:
        raise InvalidCertificate(reason)


def parse_json(content: bytes) -> Any:
    """JSON readers differ on which of two equal keys counts, so another could show a claim that was not checked."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        demand(len(dict(pairs)) == len(pairs), "the claim repeats a key")
        return dict(pairs)

    return json.loads(content.decode(), object_pairs_hook=unique)


class File:
    """Reads at an offset, from any thread. It closes the stream when it is no longer used."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream, self.lock = stream, threading.Lock()
        weakref.finalize(self, stream.close)

    def fill(self, buffer: np.ndarray, offset: int) -> None:
        while len(buffer):
            count = self._read(buffer, offset)
            demand(count, "a member declares a size that the file does not back")
            buffer, offset = buffer[count:], offset + count

    def _read(self, buffer: np.ndarray, offset: int) -> int:
        stream: Any = self.stream
        if hasattr(os, "preadv") and not isinstance(stream, io.BytesIO):  # Forked processes share a file's position.
            return os.preadv(stream.fileno(), [buffer.data], offset)
        with self.lock:
            stream.seek(offset)
            return stream.readinto(buffer)


class _ClosedFile:
    """Opens the file for each read, provided that it is still the same one."""

    def __init__(self, path: str, status: os.stat_result) -> None:
        self._path, self._status = path, status

    def fill(self, buffer: np.ndarray, offset: int) -> None:
        try:
            with open(self._path, "rb") as stream:
                now = os.fstat(stream.fileno())
                if (now.st_ino, now.st_mtime_ns) != (self._status.st_ino, self._status.st_mtime_ns):
                    raise OSError("it has changed since it was verified")
                File(stream).fill(buffer, offset)
        except OSError as error:
            raise StorageError(f"cannot read the proof in {self._path} again: {error.strerror or error}") from error


class Member:
    """Some extents of a file, end to end."""

    def __init__(self, file: File | _ClosedFile, closed: File | _ClosedFile, extents: list[Extent]) -> None:
        self.file, self._closed, self._extents = file, closed, extents
        *self._starts, self.size = accumulate((length for _, length in extents), initial=0)

    def locate(self, start: int, count: int) -> list[Extent]:
        found, number = [], bisect_right(self._starts, start) - 1
        while count:
            (offset, length), skipped = self._extents[number], start - self._starts[number]
            found.append((offset + skipped, taken := min(count, length - skipped)))
            start, count, number = start + taken, count - taken, number + 1
        return found

    def read(self, start: int, count: int) -> np.ndarray:
        rest = content = np.empty(count, np.uint8)
        for offset, length in self.locate(start, count):
            self.file.fill(rest[:length], offset)
            rest = rest[length:]
        return content

    def detached(self) -> Member:
        """The same bytes, without a hold on the open file."""
        member = copy.copy(self)
        member.file = self._closed
        return member


class Container:
    """No size that the file declares is believed beyond the bytes that are there."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.status = status = os.fstat(stream.fileno())
        self.file = File(stream)
        self._closed: File | _ClosedFile = _ClosedFile(os.path.realpath(stream.name), status)
        if status.st_size <= HELD_BYTES:
            self.file = self._closed = File(stream := io.BytesIO(stream.read()))
            stream.seek(0)
        self._checksums: dict[str, int] = {}
        self.journal_end: int | None = None
        is_journal = stream.read(len(JOURNAL_MAGIC)) == JOURNAL_MAGIC
        self.directory = self._journal_directory(stream) if is_journal else self._zip_directory(stream)
        extents = [extent for member in self.directory.values() for extent in member]
        size = self.journal_end or stream.seek(0, os.SEEK_END)
        inside = all(type(offset) is type(n) is int and 0 <= offset <= offset + n <= size for offset, n in extents)
        demand(inside and sum(n for _, n in extents) <= size, "the members declare more bytes than the file has")

    def _journal_directory(self, stream: IO[bytes]) -> dict[str, list[Extent]]:
        offset, length = JOURNAL_POINTER.unpack(stream.read(JOURNAL_POINTER.size))
        self.journal_end = offset + length
        demand(self.journal_end <= stream.seek(0, os.SEEK_END), "the members declare more bytes than the file has")
        stream.seek(offset)
        return parse_json(stream.read(length))

    def _zip_directory(self, stream: IO[bytes]) -> dict[str, list[Extent]]:
        directory = {}
        with zipfile.ZipFile(stream) as archive:
            for entry in archive.infolist():
                demand(entry.filename not in directory, "the file repeats a member")
                stored = entry.compress_type == zipfile.ZIP_STORED and entry.compress_size == entry.file_size
                demand(stored, f"the member {entry.filename!r} is compressed")
                archive.open(entry).close()  # That checks the member's own header.
                stream.seek(entry.header_offset)
                lengths = _ZIP_HEADER.unpack(stream.read(_ZIP_HEADER.size))
                directory[entry.filename] = [(stream.tell() + sum(lengths), entry.file_size)]
                self._checksums[entry.filename] = entry.CRC
        return directory

    def member(self, name: str) -> Member:
        return Member(self.file, self._closed, self.directory[name])

    def read(self, name: str) -> np.ndarray:
        member = self.member(name)
        content = member.read(0, member.size)
        if name in self._checksums:
            demand(zlib.crc32(content.data) == self._checksums[name], f"the file is damaged: {name} has a bad CRC")
        content.flags.writeable = False
        return content

    def header(self, name: str, dtype: str) -> tuple[tuple[int, ...], int]:
        """An array's shape, and where in its member the entries start."""
        member = self.member(f"{name}.npy")
        head = io.BytesIO(member.read(0, min(member.size, 2 * _MAX_NPY_HEADER_BYTES)).data)
        demand(npy.read_magic(head) == (1, 0), f"{name} is not a version 1.0 .npy array")
        shape, fortran_order, found = npy.read_array_header_1_0(head, max_header_size=_MAX_NPY_HEADER_BYTES)
        demand(found == np.dtype(dtype) and not fortran_order, f"{name} is not a C-ordered array of {dtype}")
        demand(min(shape, default=0) >= 0, f"{name} declares a negative size")
        backed = member.size - head.tell()
        demand(math.prod(shape) * found.itemsize == backed, f"{name} declares a size that the file does not back")
        return shape, head.tell()

    def array(self, name: str, dtype: str) -> np.ndarray:
        shape, start = self.header(name, dtype)
        return np.require(self.read(f"{name}.npy")[start:].view(dtype).reshape(shape), requirements="A")
