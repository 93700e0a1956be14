"""The certificate file: an uncompressed zip of one JSON claim and NumPy arrays. See docs/certificate.md."""

from __future__ import annotations

import json
import math
import os
import re
import secrets
import struct
import threading
import weakref
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, get_args

import numpy as np
from flint import fmpq
from numpy.lib import format as npy

from exactfl.certificate.claim import Certificate, LowerBound, Point, UpperBound, demand
from exactfl.certificate.format.description import Kind, SetDescription
from exactfl.certificate.format.opcodes import CELLS, MAX_CHUNK_WORDS, SUBSETS, Chunk
from exactfl.certificate.tree.checker import Frame, Tree
from exactfl.errors import InvalidCertificate, StorageError
from exactfl.numerics.rationals import Rational, exactly, floats, rational
from exactfl.storage.spool import Spool, read_words

FORMAT, VERSION = "exactfl certificate", 1
_NUMBER = re.compile(r"(-?[0-9a-f]+)/(0*[1-9a-f][0-9a-f]*)")
_FLOATS, _INTEGERS, _WORDS = "<f8", "<i8", "<u4"
_ZIP_HEADER_BYTES = 30
_MAX_HEADER_BYTES = 256  # NumPy hands a header to Python's parser, which a long one can run out of stack.


def _text(value: Any) -> Any:
    """Rationals as hexadecimal `p/q`, in nested lists."""
    if isinstance(value, np.ndarray):
        return [_text(entry) for entry in value]
    number = rational(value)
    return f"{int(number.p):x}/{int(number.q):x}"


def _lower_json(lower: LowerBound) -> dict[str, Any]:
    return {"value": _text(lower.value), "directions": _text(lower.directions), "members": lower.members.tolist()}


def _upper_json(upper: UpperBound) -> dict[str, Any]:
    entry: dict[str, Any] = {"value": _text(upper.value), "rule": upper.rule}
    if upper.rule == "nearby":
        entry["source"] = upper.source
    if upper.partners is not None:
        entry["partners"] = upper.partners.tolist()
    if tree := upper.tree:
        entry |= {"radius": _text(tree.radius), "unit": tree.unit}
        entry["residual"] = _text(tree.frame.residual) if tree.frame else None
    return entry


def _write(certificate: Certificate, archive: zipfile.ZipFile) -> None:
    def member(name: str) -> IO[bytes]:
        return archive.open(zipfile.ZipInfo(name), "w", force_zip64=True)  # No date, so equal proofs give equal files.

    def write(name: str, array: np.ndarray, dtype: str) -> None:
        with member(f"{name}.npy") as file:
            npy.write_array(file, np.ascontiguousarray(array, dtype), version=(1, 0), allow_pickle=False)

    claim = {
        "format": FORMAT,
        "version": VERSION,
        "set": certificate.description.kind,
        "trim": int(certificate.trim),
        "columns": certificate.columns,
        "minimum": None if certificate.minimum is None else _lower_json(certificate.minimum),
        "points": [
            {"mu": _text(point.mu), "lower": _lower_json(point.lower), "upper": _upper_json(point.upper)}
            for point in certificate.points
        ],
    }
    with member("claim.json") as file:
        file.write(json.dumps(claim).encode())
    write("block_means", certificate.block_means, _FLOATS)
    write("matrix", certificate.description.matrix, _FLOATS)
    write("bounds", certificate.description.bounds, _FLOATS)
    write("basis", certificate.description.basis, _INTEGERS)
    if certificate.blocks is not None:
        blocks = certificate.blocks  # There may be billions, so they are not copied just to lose their sign.
        write("blocks", blocks.view(np.uint32) if blocks.dtype == np.int32 else blocks, _WORDS)
    for number, point in enumerate(certificate.points):
        if tree := point.upper.tree:
            index = tree.chunks.index
            write(f"exponents{number}", tree.exponents, _INTEGERS)
            write(f"chunks{number}", index, _INTEGERS)
            if tree.frame:
                write(f"frame{number}", tree.frame.rows, _FLOATS)
                write(f"projection{number}", tree.frame.projection, _FLOATS)
            with member(f"words{number}.npy") as file:
                header = {"descr": _WORDS, "fortran_order": False, "shape": (int(index[:, 2].sum()),)}
                npy.write_array_header_1_0(file, header)
                for chunk in tree.chunks:
                    file.write(chunk.words.data.cast("B"))


def save(certificate: Certificate, path: str | os.PathLike[str]) -> None:
    target = Path(os.path.realpath(path))
    if os.path.exists(target) and not os.path.isfile(target):
        raise StorageError(f"cannot save the certificate to {os.fspath(path)}: it is not a regular file")
    draft = target.with_name(f".exactfl-{secrets.token_hex(8)}.tmp")
    try:
        try:
            with open(draft, "xb") as file:
                with zipfile.ZipFile(file, "w") as archive:
                    _write(certificate, archive)
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"cannot save the certificate to {os.fspath(path)}: {error.strerror or error}") from error


class _Archive:
    """An open certificate file. No size that it declares is believed beyond the bytes that are there."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.lock = file, threading.Lock()
        weakref.finalize(self, file.close)
        self.zip = zipfile.ZipFile(file)
        members = self.zip.infolist()
        self.names = {member.filename for member in members}
        demand(len(self.names) == len(members), "the file repeats a member")
        for member in members:
            stored = member.compress_type == zipfile.ZIP_STORED and member.compress_size == member.file_size
            demand(stored, f"the member {member.filename!r} is compressed")
        size = os.fstat(file.fileno()).st_size
        demand(sum(member.file_size for member in members) <= size, "the members declare more bytes than the file has")

    def _header(self, file: IO[bytes], name: str, dtype: str) -> tuple[int, ...]:
        demand(npy.read_magic(file) == (1, 0), f"{name} is not a version 1.0 .npy array")
        shape, fortran_order, found = npy.read_array_header_1_0(file, max_header_size=_MAX_HEADER_BYTES)
        demand(found == np.dtype(dtype) and not fortran_order, f"{name} is not a C-ordered array of {dtype}")
        backed = self.zip.getinfo(f"{name}.npy").file_size - file.tell()
        demand(min(shape, default=0) >= 0, f"{name} declares a negative size")
        demand(math.prod(shape) * found.itemsize == backed, f"{name} declares a size that the file does not back")
        return shape

    def array(self, name: str, dtype: str) -> np.ndarray:
        with self.zip.open(f"{name}.npy") as file:
            shape = self._header(file, name, dtype)
            return np.frombuffer(file.read(), dtype).reshape(shape)

    def locate_words(self, name: str, count: int) -> int:
        """Where the words start in the file. They are read in place, since the checker needs no checksum."""
        with self.zip.open(f"{name}.npy") as file:
            demand(self._header(file, name, _WORDS) == (count,), "the chunks' lengths do not add up to the words")
            skipped = file.tell()
        start = self.zip.getinfo(f"{name}.npy").header_offset
        self.file.seek(start + _ZIP_HEADER_BYTES - 4)  # Its last fields are the lengths of the two that follow it.
        name_bytes, extra_bytes = struct.unpack("<HH", self.file.read(4))
        return start + _ZIP_HEADER_BYTES + name_bytes + extra_bytes + skipped


class _StoredChunks:
    def __init__(self, archive: _Archive, number: int) -> None:
        self.index = index = archive.array(f"chunks{number}", _INTEGERS)
        demand(index.ndim == 2 and index.shape[1] == 3, "the table of chunks is malformed")
        kinds, cases, lengths = index.T
        valid = np.isin(kinds, (SUBSETS, CELLS)) & (cases >= 1) & (cases <= lengths) & (lengths <= MAX_CHUNK_WORDS)
        demand(valid.all(), "a chunk's kind or size is out of range")
        self._archive, self._start = archive, archive.locate_words(f"words{number}", int(lengths.sum()))

    def __iter__(self) -> Iterator[Chunk]:
        offset = self._start
        for kind, cases, length in self.index.tolist():
            words = read_words(self._archive.file, self._archive.lock, offset, length)
            demand(len(words) == length, "a chunk declares a size that the file does not back")
            yield Chunk(kind, cases, words)
            offset += 4 * length

    def __reduce__(self) -> tuple[Any, ...]:
        return Spool, (list(self),)


def _number(text: str) -> Rational:
    match = _NUMBER.fullmatch(text)
    if match is None:
        raise InvalidCertificate(f"{text[:40]!r} is not a hexadecimal p/q")
    return fmpq(int(match[1], 16), int(match[2], 16))


def _list(value: Any) -> list[Any]:
    demand(isinstance(value, list), "the claim has something else where a list belongs")
    return value


def _numbers(rows: list[Any]) -> np.ndarray:
    """A matrix of floats if they hold it exactly, and otherwise of rationals."""
    width = len(_list(rows[0])) if _list(rows) else 0
    demand(all(len(_list(row)) == width for row in rows), "the claim has rows of different lengths")
    numbers = np.array([_number(text) for row in rows for text in row], dtype=object).reshape(len(rows), width)
    rounded = floats(numbers)
    return rounded if np.isfinite(rounded).all() and (exactly(rounded) == numbers).all() else numbers


def _integer(value: Any) -> int:
    demand(type(value) is int, "the claim has something else where an integer belongs")
    return value


def _integers(values: Any) -> np.ndarray:
    return np.array([_integer(value) for value in _list(values)], np.int64)


def _read_lower(entry: dict[str, Any]) -> LowerBound:
    return LowerBound(_number(entry["value"]), _numbers(entry["directions"]), _integers(entry["members"]))


def _read_upper(entry: dict[str, Any], archive: _Archive, number: int) -> UpperBound:
    value, rule = _number(entry["value"]), entry["rule"]
    if rule == "mirror":
        return UpperBound(value, rule, partners=_integers(entry["partners"]))
    if rule == "nearby":
        return UpperBound(value, rule, source=_integer(entry["source"]))
    if rule != "tree":
        demand(rule in ("norms", "members"), "an upper bound has an unknown rule")
        return UpperBound(value, rule)
    frame = None
    if entry["residual"] is not None:
        rows, projection = archive.array(f"frame{number}", _FLOATS), archive.array(f"projection{number}", _FLOATS)
        frame = Frame(rows, projection, _number(entry["residual"]))
    exponents, chunks = archive.array(f"exponents{number}", _INTEGERS), _StoredChunks(archive, number)
    return UpperBound(value, rule, Tree(_number(entry["radius"]), _integer(entry["unit"]), exponents, frame, chunks))


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON readers differ on which of two equal keys counts, so another could show a claim that was not checked."""
    demand(len(dict(pairs)) == len(pairs), "the claim repeats a key")
    return dict(pairs)


def _read(archive: _Archive) -> Certificate:
    claim = json.loads(archive.zip.read("claim.json").decode(), object_pairs_hook=_object)
    demand(claim["format"] == FORMAT, "the file is not an exactfl certificate")
    version = _integer(claim["version"])
    demand(version == VERSION, f"the format version is {version}, and this exactfl reads version {VERSION}")
    demand(claim["set"] in get_args(Kind), "the set is of an unknown kind")
    arrays = archive.array("matrix", _FLOATS), archive.array("bounds", _FLOATS), archive.array("basis", _INTEGERS)
    points = tuple(
        Point(_numbers([point["mu"]])[0], _read_lower(point["lower"]), _read_upper(point["upper"], archive, number))
        for number, point in enumerate(_list(claim["points"]))
    )
    columns = None if claim["columns"] is None else tuple(_list(claim["columns"]))
    demand(all(type(name) in (str, int) for name in columns or ()), "the column names are malformed")
    return Certificate(
        archive.array("block_means", _FLOATS),
        _integer(claim["trim"]),
        SetDescription(claim["set"], *arrays),
        points,
        None if claim["minimum"] is None else _read_lower(claim["minimum"]),
        archive.array("blocks", _WORDS) if "blocks.npy" in archive.names else None,
        columns,
    )


def load(path: str | os.PathLike[str]) -> Certificate:
    file = open(path, "rb")  # noqa: SIM115  The chunks are read from it later, and _Archive closes it.
    try:
        return _read(_Archive(file))
    except (InvalidCertificate, MemoryError):
        raise
    except Exception as error:  # zipfile, json and NumPy each have their own many errors for bad bytes.
        raise InvalidCertificate(f"the file is damaged or is not a certificate: {error!r:.200}") from error
