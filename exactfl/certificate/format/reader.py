"""Decoding a certificate of any version from its JSON claim and NumPy arrays. See docs/certificate.md."""

from __future__ import annotations

import math
import re
from typing import Any, get_args

import numpy as np
from flint import fmpq

from exactfl.certificate.bounds import LowerBound, Point, UpperBound
from exactfl.certificate.claim import Proof
from exactfl.certificate.format.chunks import StoredChunks
from exactfl.certificate.format.constraints import Constraints
from exactfl.certificate.format.container import Container, demand, parse_json
from exactfl.certificate.format.description import Kind, SetDescription
from exactfl.certificate.format.opcodes import CELLS, MAX_CHUNK_WORDS, SUBSETS
from exactfl.certificate.rules.spectral import SpectralTree
from exactfl.certificate.tree.checker import Frame, Tree
from exactfl.errors import InvalidCertificate
from exactfl.numerics.rationals import Rational, exactly, floats

FORMAT, VERSION = "exactfl certificate", 2
FLOATS, INTEGERS, WORDS = "<f8", "<i8", "<u4"
POOLS = {FLOATS: "floats", INTEGERS: "integers"}
_NUMBER = re.compile(r"(-?[0-9a-f]+)/(0*[1-9a-f][0-9a-f]*)")


def _number(text: str) -> Rational:
    match = _NUMBER.fullmatch(text)
    if match is None:
        raise InvalidCertificate(f"{text[:40]!r} is not a hexadecimal p/q")
    return fmpq(int(match[1], 16), int(match[2], 16))


def _list(value: Any) -> list[Any]:
    demand(isinstance(value, list), "the claim has something else where a list belongs")
    return value


def _integer(value: Any) -> int:
    demand(type(value) is int, "the claim has something else where an integer belongs")
    return value


class Reader:
    def __init__(self, container: Container) -> None:
        self._container, self._array = container, container.array
        self.claim = parse_json(container.read("claim.json").tobytes())
        demand(self.claim["format"] == FORMAT, "the file is not an exactfl certificate")
        self.version = version = _integer(self.claim["version"])
        demand(1 <= version <= VERSION, f"the format version is {version}, and this exactfl reads 1 to {VERSION}")
        self._pools: dict[str, np.ndarray] = {}

    def proof(self) -> Proof:
        claim, array = self.claim, self._array
        demand(
            claim["set"] in get_args(Kind) and (self.version, claim["set"]) != (1, "ball"),
            "the set is of an unknown kind",
        )
        columns = None if claim["columns"] is None else tuple(_list(claim["columns"]))
        demand(all(type(name) in (str, int) for name in columns or ()), "the column names are malformed")
        return Proof(
            array("block_means", FLOATS),
            _integer(claim["trim"]),
            SetDescription(claim["set"], array("matrix", FLOATS), array("bounds", FLOATS), array("basis", INTEGERS)),
            self._points(claim["points"]),
            None if claim["minimum"] is None else self._lower(claim["minimum"]),
            array("blocks", WORDS) if "blocks.npy" in self._container.directory else None,
            columns,
            self._constraints() if self.version > 1 and "sides.npy" in self._container.directory else None,
        )

    def _constraints(self) -> Constraints:
        sides = self._array("sides", FLOATS)
        demand(sides.ndim == 2 and len(sides) == 2, "the constraints are malformed")
        return Constraints(self._array("constraints", FLOATS), *sides)

    def _points(self, entries: Any) -> tuple[Point, ...]:
        return tuple(
            Point(self.vector(entry["mu"]), self._lower(entry["lower"]), self._upper(entry["upper"], number))
            for number, entry in enumerate(_list(entries))
        )

    def _is_slice(self, entry: Any) -> bool:
        return self.version > 1 and isinstance(entry, dict)

    def _slice(self, entry: dict[str, Any], dtype: str, dimensions: int) -> np.ndarray:
        if dtype not in self._pools:
            self._pools[dtype] = self._array(POOLS[dtype], dtype)
        pool, start, shape = self._pools[dtype], _integer(entry["start"]), list(map(_integer, _list(entry["shape"])))
        well_formed = pool.ndim == 1 and len(shape) == dimensions and min(shape) > 0
        demand(well_formed and 0 <= start <= len(pool) - math.prod(shape), "a slice is malformed or out of range")
        return pool[start : start + math.prod(shape)].reshape(shape)

    def matrix(self, rows: Any) -> np.ndarray:
        """Floats if they hold it exactly, and otherwise rationals."""
        if self._is_slice(rows):
            return self._slice(rows, FLOATS, 2)
        width = len(_list(rows[0])) if _list(rows) else 0
        demand(all(len(_list(row)) == width for row in rows), "the claim has rows of different lengths")
        numbers = np.array([_number(text) for row in rows for text in row], dtype=object).reshape(len(rows), width)
        rounded = floats(numbers)
        return rounded if np.isfinite(rounded).all() and (exactly(rounded) == numbers).all() else numbers

    def vector(self, entry: Any) -> np.ndarray:
        return self._slice(entry, FLOATS, 1) if self._is_slice(entry) else self.matrix([entry])[0]

    def _integers(self, entry: Any) -> np.ndarray:
        if self._is_slice(entry):
            return self._slice(entry, INTEGERS, 1)
        return np.array(list(map(_integer, _list(entry))), np.int64)

    def _lower(self, entry: dict[str, Any]) -> LowerBound:
        directions, members = self.matrix(entry["directions"]), self._integers(entry["members"])
        multipliers = self.vector(entry.get("multipliers", []) if self.version > 1 else [])
        return LowerBound(_number(entry["value"]), directions, members, multipliers)

    def _upper(self, entry: dict[str, Any], number: int) -> UpperBound:
        value, rule = _number(entry["value"]), entry["rule"]
        if rule == "mirror":
            return UpperBound(value, rule, partners=self._integers(entry["partners"]))
        if rule == "nearby":
            return UpperBound(value, rule, source=_integer(entry["source"]))
        if rule == "tree":
            return UpperBound(value, rule, self.tree(entry, number))
        if rule == "spectral" and self.version > 1:
            tree = SpectralTree(self._integers(entry["branches"]), self.matrix(entry["witnesses"]))
            return UpperBound(value, rule, spectral=tree)
        demand(rule in ("norms", "members"), "an upper bound has an unknown rule")
        return UpperBound(value, rule)

    def tree(self, entry: dict[str, Any], number: int) -> Tree:
        frame = None
        if entry["residual"] is not None:
            rows, projection = self._array(f"frame{number}", FLOATS), self._array(f"projection{number}", FLOATS)
            frame = Frame(rows, projection, _number(entry["residual"]))
        exponents = self._array(f"exponents{number}", INTEGERS)
        return Tree(_number(entry["radius"]), _integer(entry["unit"]), exponents, frame, self._chunks(number))

    def _chunks(self, number: int) -> StoredChunks:
        index = self._array(f"chunks{number}", INTEGERS)
        demand(index.ndim == 2 and index.shape[1] == 3, "the table of chunks is malformed")
        kinds, nodes, lengths = index.T
        valid = np.isin(kinds, (SUBSETS, CELLS)) & (nodes >= 1) & (nodes <= lengths) & (lengths <= MAX_CHUNK_WORDS)
        demand(valid.all(), "a chunk's kind or size is out of range")
        shape, start = self._container.header(f"words{number}", WORDS)
        demand(shape == (lengths.sum(),), "the chunks' lengths do not add up to the words")
        return StoredChunks(index, self._container.member(f"words{number}.npy"), start)
