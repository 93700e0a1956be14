"""Encoding a proof as named members, and writing those as a zip archive. See docs/certificate.md."""

from __future__ import annotations

import io
import json
import os
import secrets
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from exactfl.certificate.bounds import LowerBound, Point, UpperBound
from exactfl.certificate.claim import Proof
from exactfl.certificate.format.chunks import ChunkSource
from exactfl.certificate.format.reader import FLOATS, FORMAT, INTEGERS, POOLS, VERSION, WORDS
from exactfl.certificate.tree.checker import Tree
from exactfl.errors import StorageError
from exactfl.numerics.rationals import rational
from exactfl.storage.hints import Hints

MOST_LISTED = 64  # A longer array of floats or integers goes in a pool, and not in the JSON.
_PIECE_BYTES = 1 << 24

Part = bytes | np.ndarray | ChunkSource
Members = dict[str, list[Part]]


def _text(value: Any) -> Any:
    """Rationals as hexadecimal `p/q`, in nested lists."""
    if isinstance(value, np.ndarray):
        return [_text(entry) for entry in value]
    number = rational(value)
    return f"{int(number.p):x}/{int(number.q):x}"


def _header(dtype: str, shape: tuple[int, ...]) -> bytes:
    file = io.BytesIO()
    npy.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})
    return file.getvalue()


class _Encoder:
    def __init__(self) -> None:
        self.members: Members = {"claim.json": []}
        self._pools: dict[str, list[Part]] = {dtype: [] for dtype in POOLS}
        self._sizes = dict.fromkeys(POOLS, 0)
        self._slices: dict[int, Any] = {}  # An audit's points share their directions.

    def array(self, name: str, array: np.ndarray, dtype: str) -> None:
        self.members[f"{name}.npy"] = [_header(dtype, array.shape), np.asarray(array, dtype)]

    def numbers(self, array: np.ndarray, dtype: str = FLOATS) -> Any:
        if array.dtype == object or (array.size <= MOST_LISTED and np.isfinite(array).all()):
            return _text(array) if dtype == FLOATS else array.tolist()
        if id(array) not in self._slices:
            self._slices[id(array)] = {"start": self._sizes[dtype], "shape": array.shape}
            self._pools[dtype].append(np.asarray(array, dtype))
            self._sizes[dtype] += array.size
        return self._slices[id(array)]

    def lower(self, lower: LowerBound) -> dict[str, Any]:
        directions, members = self.numbers(lower.directions), self.numbers(lower.members, INTEGERS)
        entry = {"value": _text(lower.value), "directions": directions, "members": members}
        return entry | ({"multipliers": self.numbers(lower.multipliers)} if len(lower.multipliers) else {})

    def _upper(self, upper: UpperBound, number: int) -> dict[str, Any]:
        entry: dict[str, Any] = {"value": _text(upper.value), "rule": upper.rule}
        if upper.rule == "nearby":
            entry["source"] = upper.source
        if upper.partners is not None:
            entry["partners"] = self.numbers(upper.partners, INTEGERS)
        if upper.spectral is not None:
            entry["branches"] = self.numbers(upper.spectral.branches, INTEGERS)
            entry["witnesses"] = self.numbers(upper.spectral.witnesses)
        return entry | (self.tree(upper.tree, number) if upper.tree else {})

    def tree(self, tree: Tree, number: int) -> dict[str, Any]:
        self.array(f"exponents{number}", tree.exponents, INTEGERS)
        self.array(f"chunks{number}", index := tree.chunks.index, INTEGERS)
        if tree.frame:
            self.array(f"frame{number}", tree.frame.rows, FLOATS)
            self.array(f"projection{number}", tree.frame.projection, FLOATS)
        self.members[f"words{number}.npy"] = [_header(WORDS, (int(index[:, 2].sum()),)), tree.chunks]
        residual = _text(tree.frame.residual) if tree.frame else None
        return {"radius": _text(tree.radius), "unit": tree.unit, "residual": residual}

    def points(self, points: Iterable[Point]) -> list[dict[str, Any]]:
        return [
            {"mu": self.numbers(point.mu), "lower": self.lower(point.lower), "upper": self._upper(point.upper, number)}
            for number, point in enumerate(points)
        ]

    def hints(self, hints: Hints, number: int) -> dict[str, Any]:
        unfinished = None
        if saved := hints.unfinished:
            search = {"float_work": saved.float_work, "exact_sides": saved.exact_sides, "relaxed": saved.relaxed}
            unfinished = {"mu": self.numbers(saved.mu)} | self.tree(saved.tree, number) | search
        return {"centre": self.numbers(hints.centre), "cuts": self.numbers(hints.cuts), "unfinished": unfinished}

    def finish(self, claim: dict[str, Any]) -> Members:
        for dtype, parts in self._pools.items():
            if parts:
                self.members[f"{POOLS[dtype]}.npy"] = [_header(dtype, (self._sizes[dtype],)), *parts]
        return self.members | {"claim.json": [json.dumps(claim).encode()]}


def members_of(proof: Proof, hints: Hints) -> Members:
    encoder, description = _Encoder(), proof.description
    encoder.array("block_means", proof.block_means, FLOATS)
    encoder.array("matrix", description.matrix, FLOATS)
    encoder.array("bounds", description.bounds, FLOATS)
    encoder.array("basis", description.basis, INTEGERS)
    if (blocks := proof.blocks) is not None:  # There may be billions, so they are not copied just to lose their sign.
        encoder.array("blocks", blocks.view(np.uint32) if blocks.dtype == np.int32 else blocks, WORDS)
    if constraints := proof.constraints:
        encoder.array("constraints", constraints.matrix, FLOATS)
        encoder.array("sides", np.array([constraints.lower, constraints.upper]), FLOATS)
    claim = {
        "format": FORMAT,
        "version": VERSION,
        "set": description.kind,
        "trim": int(proof.trim),
        "columns": proof.columns,
        "minimum": None if proof.minimum is None else encoder.lower(proof.minimum),
        "points": encoder.points(proof.points),
    }
    if len(hints.centre) or hints.unfinished:
        claim["hints"] = encoder.hints(hints, len(proof.points))
    return encoder.finish(claim)


def pieces_of(part: Part) -> Iterator[Any]:
    """A part's bytes, a few megabytes at a time."""
    if isinstance(part, bytes):
        yield part
    elif isinstance(part, ChunkSource):
        yield from (chunk.words.data.cast("B") for chunk in part)
    elif part.size:
        rows = max(_PIECE_BYTES // part[0].nbytes, 1)
        yield from (part[start : start + rows].ravel().data.cast("B") for start in range(0, len(part), rows))


@contextmanager
def saving_to(path: str | os.PathLike[str]) -> Iterator[Path]:
    """The file that a path leads to. A failure to write it becomes a StorageError."""
    target = Path(os.path.realpath(path))
    try:
        if os.path.exists(target) and not os.path.isfile(target):
            raise OSError("it is not a regular file")
        yield target
    except OSError as error:
        raise StorageError(f"cannot save the certificate to {os.fspath(path)}: {error.strerror or error}") from error


def write_zip(members: Members, path: str | os.PathLike[str]) -> None:
    with saving_to(path) as target:
        draft = target.with_name(f".exactfl-{secrets.token_hex(8)}.tmp")
        try:
            with open(draft, "xb") as file:
                with zipfile.ZipFile(file, "w") as archive:
                    for name, parts in members.items():  # With no date, so that equal proofs give equal files.
                        with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                            member.writelines(done for part in parts for done in pieces_of(part))
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
