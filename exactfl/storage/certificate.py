"""A proof as users hold it: one that saves, loads, and keeps the work that a later solve can go on from."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from exactfl.certificate.claim import Proof
from exactfl.certificate.format.chunks import ChunkSource
from exactfl.certificate.format.container import Container
from exactfl.certificate.format.reader import Reader
from exactfl.certificate.tree.checker import Tree
from exactfl.errors import InvalidCertificate
from exactfl.numerics.float_mode import check_float_mode
from exactfl.storage.hints import Hints, Unfinished
from exactfl.storage.writer import members_of, write_zip


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Proof):
    """Claims about H at some points, and perhaps about its minimum, with their proofs. `verify` checks it."""

    hints: Hints = field(default_factory=Hints)

    @property
    def proof_bytes(self) -> int:
        """The size of the finished trees and spectral proofs. A stopped solve's unfinished tree is not counted."""
        uppers = [point.upper for point in self.points]
        words = sum(int(upper.tree.chunks.index[:, 2].sum()) for upper in uppers if upper.tree)
        return 4 * words + sum(upper.spectral.witnesses.nbytes for upper in uppers if upper.spectral)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the certificate to exactly this path. An existing file is replaced whole or not at all."""
        check_float_mode()
        write_zip(members_of(self, self.hints), path)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Certificate:
        """Read a certificate or a checkpoint, unchecked. The trees of a large one stay in the file, held open."""
        return read(path)[1]

    def __repr__(self) -> str:
        K, d = self.block_means.shape
        return f"Certificate(K={K}, d={d}, points={len(self.points)}, proof_bytes={self.proof_bytes})"


def read(path: str | os.PathLike[str]) -> tuple[Container, Certificate]:
    check_float_mode()
    stream = open(path, "rb")  # noqa: SIM115  The container closes it.
    try:
        reader = Reader(container := Container(stream))
        certificate = Certificate(**vars(reader.proof()))
        if reader.version > 1 and (hints := reader.claim.get("hints")):
            certificate = replace(certificate, hints=_read_hints(reader, hints, len(certificate.points)))
        return container, certificate
    except BaseException as error:
        stream.close()
        if isinstance(error, InvalidCertificate | MemoryError) or not isinstance(error, Exception):
            raise
        # zipfile, json and NumPy each have their own many errors for bad bytes.
        raise InvalidCertificate(f"the file is damaged or is not a certificate: {error!r:.200}") from error


def _read_hints(reader: Reader, entry: dict[str, Any], number: int) -> Hints:
    try:
        unfinished = None
        if saved := entry["unfinished"]:
            mu, tree = reader.vector(saved["mu"]), reader.tree(saved, number)
            work = min(max(int(saved["float_work"]), 0), 1 << 62)
            unfinished = Unfinished(mu, tree, work, bool(saved["exact_sides"]), bool(saved["relaxed"]))
        return Hints(reader.vector(entry["centre"]), reader.matrix(entry["cuts"]), unfinished)
    except (MemoryError, OSError):
        raise
    except Exception as error:  # NumPy has many errors for a bad header.
        raise InvalidCertificate(f"the hints for a later solve are damaged: {error!r:.200}") from error


def trees_of(certificate: Certificate) -> list[Tree]:
    trees, unfinished = [point.upper.tree for point in certificate.points], certificate.hints.unfinished
    return [tree for tree in (*trees, unfinished and unfinished.tree) if tree]


def with_chunks(certificate: Certificate, change: Callable[[ChunkSource], ChunkSource]) -> Certificate:
    """The same certificate, with the chunks of each tree read from elsewhere."""

    trees = {tree: replace(tree, chunks=change(tree.chunks)) for tree in trees_of(certificate)}
    if all(old.chunks is new.chunks for old, new in trees.items()):
        return certificate
    points = tuple(
        replace(point, upper=replace(point.upper, tree=trees[point.upper.tree])) if point.upper.tree else point
        for point in certificate.points
    )
    if unfinished := certificate.hints.unfinished:
        unfinished = unfinished._replace(tree=trees[unfinished.tree])
    return replace(certificate, points=points, hints=replace(certificate.hints, unfinished=unfinished))
