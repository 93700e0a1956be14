"""A certificate file taken apart, so that tests can change any piece of it."""

import io
import json
import struct
import zipfile
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np
from reference_checker import (
    ANCHOR,
    BASE,
    CHORD,
    CORNERS,
    EXACT,
    FIX,
    HULL,
    NARROW,
    PAIRS,
    PARALLELOGRAM,
    REFER,
    SEMIDEFINITE,
    SIDES,
    STEP,
    WIDE,
)

import exactfl

FOLDER = Path(__file__).parent / "certificates"
SAVED = {path.stem: path for path in sorted(FOLDER.glob("*.cert"))}


def text(number):
    return "{:x}/{:x}".format(*Fraction(number).as_integer_ratio())


def double(x):
    return list(struct.unpack("<II", struct.pack("<d", x)))


def single(x):
    return list(struct.unpack("<I", struct.pack("<f", x)))


def op(opcode, argument=0, *words):
    return [opcode + 16 * argument, *words]


def narrow(*blocks, opcode=NARROW):
    """Terms of weight 1."""
    return op(opcode, len(blocks), *(65536 * k + 32768 for k in blocks))


def wide(*terms, opcode=WIDE):
    return op(opcode, len(terms), *(word for index, weight in terms for word in (index, *double(weight))))


def lower(value=0, directions=(), members=()):
    return {"value": text(value), "directions": [list(map(text, row)) for row in directions], "members": list(members)}


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def zipped(members, compression=zipfile.ZIP_STORED):
    """The bytes of an archive of (name, bytes) pairs."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members:
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return file.getvalue()


@dataclass
class Draft:
    claim: dict
    arrays: dict

    @staticmethod
    def load(path):
        with np.load(path) as archive:
            arrays = dict(archive)
        return Draft(json.loads(arrays.pop("claim.json")), arrays)

    def copy(self):
        return Draft(json.loads(json.dumps(self.claim)), {name: array.copy() for name, array in self.arrays.items()})

    def members(self):
        arrays = {f"{name}.npy": npy(array) for name, array in self.arrays.items()}
        return {"claim.json": json.dumps(self.claim).encode()} | arrays

    def __bytes__(self):
        return zipped(self.members().items())

    @property
    def trees(self):
        """The numbers of the points that have a tree."""
        return [i for i, point in enumerate(self.claim["points"]) if point["upper"]["rule"] == "tree"]

    def chunks(self, point=0):
        """A [kind, cases, instructions] for each chunk of a valid tree. An instruction is a list of words."""
        words, chunks = self.arrays[f"words{point}"].tolist(), []
        for kind, cases, length in self.arrays[f"chunks{point}"].tolist():
            own, words, instructions = words[:length], words[length:], []
            while own:
                size = self._length(own, point, kind)
                instructions.append(own[:size])
                del own[:size]
            chunks.append([kind, cases, instructions])
        return chunks

    def set_chunks(self, chunks, point=0):
        table = [[kind, cases, sum(map(len, instructions))] for kind, cases, instructions in chunks]
        words = [word for chunk in chunks for instruction in chunk[2] for word in instruction]
        self.arrays[f"chunks{point}"] = np.array(table, "<i8").reshape(-1, 3)
        self.arrays[f"words{point}"] = np.array(words, "<u4")

    def changed(self, **changes):
        """A copy with other arrays, or other keys in the claim, its first point or that point's upper bound."""
        draft = self.copy()
        point = draft.claim["points"][0]
        for key, value in changes.items():
            node = next((node for node in (draft.claim, point, point["upper"]) if key in node), None)
            if node is not None:
                node[key] = value
            elif isinstance(value, np.ndarray):
                draft.arrays[key] = value
            else:
                draft.arrays[key] = np.array(value, draft.arrays[key].dtype)
        return draft

    def with_chunks(self, *chunks):
        draft = self.copy()
        draft.set_chunks(chunks)
        return draft

    def _length(self, words, point, kind):
        (count, opcode), mask = divmod(words[0], 16), (len(self.arrays["block_means"]) + 31) // 32
        if kind and opcode in (PAIRS, REFER, CORNERS):
            return 1 + {PAIRS: count, REFER: 0, CORNERS: 2 + mask}[opcode]
        if opcode == EXACT:
            at = 1
            for _ in range(count):
                at += 2 + words[at + 1]
            return at
        if opcode == HULL:
            return 2 + words[1] + count
        corners = len(self.arrays.get(f"frame{point}", ())) + 1
        lengths = {NARROW: count, BASE: count, WIDE: 3 * count, ANCHOR: 3 * count, STEP: 1, SIDES: corners + count}
        return 1 + (lengths | {SEMIDEFINITE: count, PARALLELOGRAM: 3, CHORD: 2 + mask, FIX: 2 * mask}).get(opcode, 0)


def handmade(Y, trim, value, rule="norms", *, kind="factor", matrix=None, mu=None, frame=None, **fields):
    """The claim H(mu) ≤ value, by default at 0 and for the identity matrix. A tree starts with no chunks."""
    Y = np.array(Y, float).reshape(len(Y), -1)
    (K, d), upper = Y.shape, {"value": text(value), "rule": rule, **fields}
    matrix = np.eye(d) if matrix is None else np.array(matrix, float)
    arrays = {"block_means": Y, "matrix": matrix, "bounds": np.ones(len(matrix) * (kind == "facets"))}
    arrays |= {"basis": np.arange(min(matrix.shape), dtype="<i8"), "blocks": np.arange(K, dtype="<u4")}
    if rule == "tree":
        upper |= {"radius": text(value), "unit": 0, "residual": None if frame is None else text(0)}
        arrays["exponents0"] = np.zeros(K, "<i8")
    if frame is not None:
        arrays |= {"frame0": np.array(frame, float), "projection0": np.array(frame, float).T.copy()}
    points = [{"mu": list(map(text, [0] * d if mu is None else mu)), "lower": lower(), "upper": upper}]
    claim = {"format": "exactfl certificate", "version": 1, "set": kind, "trim": trim, "columns": None}
    return Draft(claim | {"minimum": None, "points": points}, arrays)


def verify(draft, folder, **subject):
    """Verify a draft, or a file's bytes."""
    (folder / "draft.cert").write_bytes(bytes(draft))
    return exactfl.verify(folder / "draft.cert", threads=1, **subject)
