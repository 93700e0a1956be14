"""Each forgery breaks one rule of an honest certificate, and both checkers reject it."""

import ast
import io
import math
import zipfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import reference_checker
import test_constraints
import test_spectral
from drafts import SAVED, Draft, double, handmade, lower, narrow, npy, op, single, text, verify, wide, zipped
from honest import (
    ANCHORED,
    BOX,
    CORNER,
    END,
    FACES,
    FINITE,
    FLAT,
    HONEST,
    LATER,
    MEDIAN_PROOF,
    METRIC,
    MIRROR,
    NEARBY,
    ROW,
    THIRD,
    based,
    cells,
    fixed,
    hulled,
    median,
    paired,
    referring,
    sided,
    squared,
    trimmed,
)
from reference_checker import (
    ANCHOR,
    BASE,
    CHORD,
    CORNERS,
    EXACT,
    NARROW,
    PARALLELOGRAM,
    REFER,
    SEMIDEFINITE,
    SIDES,
    SPLIT,
    STEP,
    WIDE,
    number,
)

import exactfl
from exactfl import InvalidCertificate
from exactfl.certificate.rules import faults

WITNESS = [65536 + 1] * 3
HAIR, NAN, INF = Fraction(1, 2**100), math.nan, math.inf
SOLVED, CHUNKED = Draft.load(SAVED["factor-steps"]), Draft.load(SAVED["metric-chunks"])

SLICED = BOX.changed(
    version=2, floats=np.array([9.0, 1, 0, 0, 1]), minimum=lower(THIRD) | {"directions": {"start": 1, "shape": [2, 2]}}
)


def sliced(start, *shape):
    return SLICED.changed(minimum=lower() | {"directions": {"start": start, "shape": shape}})


def member(name, content, draft=BOX):
    return zipped((draft.members() | {name: content}).items())


def header(description):
    content = description.encode()
    return member("block_means.npy", b"\x93NUMPY\x01\x00" + len(content).to_bytes(2, "little") + content + bytes(48))


def declaring(shape):
    return header(str({"descr": "<f8", "fortran_order": False, "shape": shape}))


def oversized():
    content = bytes(BOX)
    at = content.rindex(b"PK\x01\x02") + 20
    return content[:at] + b"\xff\xff\xff\x7f" * 2 + content[at + 8 :]


def repeated():
    content = zipped([*BOX.members().items(), ("matrix.npz", BOX.members()["matrix.npy"])])
    return content.replace(b"matrix.npz", b"matrix.npy")


def later_point(**fields):
    draft = NEARBY.copy()
    draft.claim["points"][1]["upper"] |= fields
    return draft


def shrunk(draft):
    value = text(number(draft.claim["minimum"]["value"]) * (1 - HAIR))
    return draft.changed(value=value, radius=value)


def witnessed(*codes, scales=(0.5, 1), before=(), trim=1, Y=(-1, 1, 0), radius=1.1, **options):
    """At 0, weights of 1/2 on any two of the blocks have a norm of at most 1/2."""
    witness = op(SEMIDEFINITE, 2 + len(codes), *single(scales[0]), *single(scales[1]), *codes)
    return handmade(Y, trim, radius, "tree", **options).with_chunks(
        [0, 1, [*before, witness, END, *[LATER] * len(before)]]
    )


def reordered(draft, *order):
    return draft.with_chunks(*(draft.chunks()[i] for i in order))


FORGERIES = {
    # The file.
    "damaged or is not a certificate": [
        *(bytes(BOX)[:length] for length in (0, 10, 500, -1)),
        zipped(list(BOX.members().items())[:-2]),
        member("claim.json", b"[" * 100_000),
        member("claim.json", b"\xff"),
        header("-" * 9000 + "1"),
        FINITE.changed(minimum=lower(0, [[1]], [2**64])),
    ],
    "has a bad CRC": [bytes(BOX).replace(b'"trim": 1', b'"trim": 0')],
    "not an exactfl certificate": [BOX.changed(format="other")],
    "the format version is": [BOX.changed(version=3), BOX.changed(version=0)],
    "repeats a member": [repeated()],
    "is compressed": [zipped(BOX.members().items(), zipfile.ZIP_DEFLATED)],
    "declare more bytes than the file has": [oversized()],
    "is not a version 1.0 .npy array": [member("matrix.npy", npy(np.eye(2)).replace(b"Y\x01", b"Y\x02"))],
    "is not a C-ordered array of": [
        BOX.changed(matrix=np.eye(2, dtype=dtype, order=order))
        for dtype, order in (("<f4", "C"), (">f8", "C"), (object, "C"), ("<f8", "F"))
    ],
    "declares a negative size": [declaring((-3, -2))],
    "a size that the file does not back": [declaring((10**15, 2)), declaring((2, 2)), declaring((2**63 + 3, 2))],
    "repeats a key": [member("claim.json", b'{"trim": 0, ' + BOX.members()["claim.json"][1:])],
    "is not a hexadecimal p/q": [BOX.changed(value=value) for value in ("1/0", "1/-1", "A/1", "inf", "nan", "1/1\n")],
    "where a list belongs": [
        SLICED.changed(version=1),
        BOX.changed(columns="ab"),
        BOX.changed(lower=lower() | {"members": {}}),
    ],
    "where an integer belongs": [BOX.changed(trim=True), BOX.changed(trim=1.0), BOX.changed(version="1")],
    "a slice is malformed": [
        sliced(2, 2, 2),
        sliced(-4, 1, 2),
        sliced(0, 2),
        sliced(0, 0, 2),
        sliced(0, -1, -2),
        sliced(0, 2**70, 2),
    ],
    "rows of different lengths": [BOX.changed(lower=lower(0, [[1, 0], [1]]))],
    "unknown kind": [METRIC.changed(set="ball")],
    "unknown rule": [BOX.changed(rule="trust")],
    # The problem.
    "block means are not a matrix of finite floats": [
        BOX.changed(block_means=Y) for Y in ([[0, 0], [1, 0], [0, NAN]], [[0, 0], [1, 0], [0, INF]], [0, 1, 0])
    ],
    "the trim leaves no block": [BOX.changed(trim=2), BOX.changed(trim=-1), BOX.changed(trim=2**70)],
    "matrix is not finite floats": [METRIC.changed(matrix=M) for M in ([[1, 0], [0, NAN]], np.eye(3), np.eye(0, 2))],
    "the set's bounds are malformed": [
        BOX.changed(bounds=[1]),
        BOX.changed(bounds=[1, INF]),
        METRIC.changed(bounds=[1]),
    ],
    "the set's basis is malformed": [FINITE.changed(basis=basis) for basis in ([0, 0], [0, 3], [-1, 0])],
    "positive bounds and a basis of d facets": [
        BOX.changed(bounds=[1, 0]),
        BOX.changed(bounds=[1, -1]),
        BOX.changed(basis=[0]),
    ],
    "a basis is singular": [BOX.changed(matrix=[[1, 1], [1, 1]]), cells().changed(projection0=[[1, 1], [1, 1]])],
    "metric is not symmetric": [METRIC.changed(matrix=[[1, 1e-300], [0, 1]])],
    "metric's rank is not": [METRIC.changed(basis=[0]), METRIC.changed(matrix=[[1, 0], [0, -5e-324]], basis=[0])],
    "metric is not semidefinite": [METRIC.changed(matrix=[[1, 2], [2, 1]]), METRIC.changed(matrix=[[1, 0], [0, 0]])],
    "rows' blocks are malformed": [BOX.changed(blocks=[0, 1, 3])],
    "column names are malformed": [BOX.changed(columns=["a"]), BOX.changed(columns=["a", None])],
    "claims nothing": [BOX.changed(points=[])],
    "a point is not d finite numbers": [BOX.changed(mu=[text(0)])],
    # Lower bounds.
    "a lower bound is negative": [BOX.changed(lower=lower(-1, [[1, 0]]))],
    "do not prove the lower bound": [
        BOX.changed(minimum=lower(THIRD + HAIR, [[1, 0], [0, 1]])),
        BOX.changed(minimum=lower(THIRD, [[1, 0]])),  # True at the point, but it does not cancel.
        BOX.changed(lower=lower(THIRD + HAIR, [[1, 0]])),
        BOX.changed(lower=lower(HAIR)),
        BOX.changed(lower=lower(HAIR, [[0, 0]])),
        BOX.changed(lower=lower(1, [[2**2000, 0]])),
        BOX.changed(lower=lower(1, [[Fraction(1, 2**2000), 0]])),
        BOX.changed(block_means=[[5e-324, 0], [1, 0], [0, 1]]),
        BOX.changed(bounds=[1, 1 - 2**-53]),
        BOX.changed(trim=0),
        FINITE.changed(minimum=lower(THIRD + HAIR, [[1], [1], [-1]], [0, 1, 2])),
    ],
    "directions are malformed": [BOX.changed(lower=lower(0, [[1, 0, 0]])), SLICED.changed(floats=[0, 1, 0, 0, NAN])],
    "members of a set that has none": [BOX.changed(lower=lower(0, [[1, 0]], [0]))],
    "names no member": [FINITE.changed(lower=lower(0, [[1]], [member])) for member in (3, -1)],
    "multiples are malformed": [FINITE.changed(lower=lower(0, rows, [0])) for rows in ([], [[1], [1]], [[1, 1]])],
    "do not sum to zero": [FINITE.changed(minimum=lower(0, [[1], [1], [HAIR - 1]], [0, 1, 2]))],
    # Upper bounds.
    "proof does not reach the upper bound": [
        BOX.changed(value=text(1 - HAIR)),
        BOX.changed(matrix=[[0.5, 0], [0, 1]], minimum=None),
        METRIC.changed(mu=[text(-HAIR), text(-HAIR)]),
        handmade([[1e308, 1e308]], 0, Fraction(1e308) * 2 - 1, kind="facets"),
        handmade([[5e-324, 5e-324]], 0, 5e-324),
        FINITE.changed(value=text(THIRD - HAIR)),
        MIRROR.changed(block_means=[[-2], [-1], [5e-324], [1], [2]]),
        later_point(value=text(1 - HAIR)),
        median().changed(value=text(1 - HAIR)),
        FLAT.changed(value=text(3 - HAIR)),
    ],
    "not a permutation": [
        MIRROR.changed(partners=partners) for partners in ([4, 3, 2, 1, 1], [4, 3, 2, 1], [-1, 3, 2, 1, 0])
    ],
    "no proof that applies": [later_point(source=1), later_point(source=-1), BOX.changed(rule="members")],
    # A tree's header.
    "a finite set has no tree": [median(kind="finite")],
    "radius or unit is out of range": [median().changed(radius=text(-1)), median().changed(unit=4401)],
    "bad exponents": [median().changed(exponents0=e) for e in ([0] * 4, [0] * 4 + [-1], [0] * 4 + [4401])],
    "a bad frame": [
        FLAT.changed(frame0=[[1, NAN]]),
        FLAT.changed(projection0=[[1, 0]]),
        FLAT.changed(residual=text(-1)),
        median(frame=[[1], [1]]),
    ],
    "further from the frame": [FLAT.changed(residual=text(Fraction(1, 2) - HAIR))],
    # Chunks.
    "table of chunks is malformed": [median().changed(chunks0=[0, 1, 7])],
    "kind or size is out of range": [
        median().changed(chunks0=[row]) for row in ([2, 1, 7], [0, 0, 7], [0, 8, 7], [0, 1, 2**62])
    ],
    "do not add up to the words": [median().changed(chunks0=[[0, 1, length]]) for length in (6, 2**24)],
    "a node that is not open": [reordered(median(), 0, 0), median().with_chunks([1, 1, [END]])],
    "leaves a node open": [
        reordered(median()),
        median(proof=[LATER]),
        cells(LATER),
        reordered(fixed(8, 2), 0),
        reordered(CHUNKED, 0),
    ],
    "ends before its nodes are covered": [
        median(op(SPLIT, 0)),
        median(proof=[op(SIDES, 2**27)], frame=[[1]]),
        sided(op(SIDES, 0, 1, 3)),
        cells(faces=FACES[:3]),
        cells(faces=[*FACES[:3], [op(CHORD, 0, 0)]]),
    ],
    "goes on after its nodes are covered": [median(*MEDIAN_PROOF), cells(faces=[*FACES, FACES[0]])],
    "unknown instruction": [
        median(op(0)),
        median(op(0)),
        median(op(ANCHOR)),
        cells(op(0)),
        cells(narrow(0), *FACES[0]),
    ],
    # Subset cases.
    "a list of terms is cut short": [
        *(median(wide((2, weight))) for weight in (0.0, -1.0, NAN, INF)),
        *(based(narrow(4, opcode=BASE), op(STEP, 0, *single(weight))) for weight in (0, -1, NAN, INF)),
        *map(median, (narrow(), narrow(5), op(NARROW, 1, 2 << 16), wide((2**32 - 1, 1.0)), op(WIDE, 2**27))),
        *map(median, (op(EXACT, 1, 2, 0), op(EXACT, 1, 2, 2, 1, 0), op(EXACT, 1, 2, 2**32 - 1), op(EXACT, 1, 5, 1, 1))),
        *(median(proof=[words]) for words in (op(NARROW, 1), op(WIDE, 1, 2, 0), op(EXACT, 1, 2))),
        median(proof=[op(SPLIT, 4), narrow(4, opcode=BASE), op(STEP, 0)]),
        median(narrow(2, 5), frame=[[1]]),
        *(
            cells(wide(*terms, opcode=ANCHOR), *FACES[0])
            for terms in ([(0, 1.0)], [(9, 1.0)], [(5, 1.0), (6, 1.0)], [(5, NAN)])
        ),
    ],
    "a block that is not free": [
        median(op(SPLIT, 5), *MEDIAN_PROOF),
        based(op(SPLIT, 4), *MEDIAN_PROOF),
        based(narrow(4, opcode=BASE), op(STEP, 4, *single(1))),
    ],
    "repeats a block or puts weight on a dropped one": [
        trimmed(narrow(2, 2, 2)),
        median(narrow(1)),
        median(proof=[op(SPLIT, 1), *MEDIAN_PROOF[1:3], narrow(1), END, narrow(1), END]),
    ],
    "a base repeats a block or uses one that is not kept": [
        based(narrow(4, 4, opcode=BASE)),
        based(narrow(2, opcode=BASE)),
    ],
    "a step has no base": [
        based(op(STEP, 2, *single(1))),
        based(narrow(4, opcode=BASE), narrow(0, 4), op(STEP, 2, *single(1))),
    ],
    "closed without a contradiction": [
        median(proof=[narrow(1), narrow(2), END]),
        reordered(fixed(8, 2), 1, 0),
        median(proof=[op(SPLIT, 1), *MEDIAN_PROOF[1:], narrow(1), END]),  # The branches are swapped.
        median(proof=[*MEDIAN_PROOF[:3], op(SPLIT, 0), END, END]),  # A refutation is not inherited.
    ],
    "weights are over the cap": [
        trimmed(narrow(1, 3)),
        trimmed(wide((1, 1.0), (2, 1.0), (3, 1 - 2**-53))),
        trimmed(wide((1, 5e-324), (2, 5e-324), (3, 1e-323))),
        trimmed(wide((1, 1e308), (2, 1e308), (3, 1.1e308))),
        trimmed().changed(exponents0=[0, 0, 4400, 0, 0]),
        median(wide((5, 1.0), (6, 1.0)), kind="facets"),  # No block at all.
    ],
    "a core's norm exceeds the radius": [
        median().changed(radius=text(1 - HAIR)),
        *(median(wide((0, weight))) for weight in (1.0, 5e-324, 1e308)),
        median(op(EXACT, 1, 0, 1, 1)),
        median(narrow(0)).changed(exponents0=[4400, 0, 0, 0, 0]),
        median(narrow(0)).changed(unit=4400),
        median(narrow(0)).changed(unit=-4400),
        median(wide((1, 1.0), (5, 1 + 2**-52)), kind="facets", proof=MEDIAN_PROOF[1:]),
        based(narrow(4, opcode=BASE), op(STEP, 0, *single(3 + 2**-22))),
        shrunk(SOLVED),
        SOLVED.changed(mu=[text(0), text(0)], minimum=None),
    ],
    "a simplex has no frame": [
        median(op(SIDES, 1, 2)),
        *(sided(op(SIDES, 1, *k)) for k in ((1, 0, 2), (1, 5, 2), (1, 3, 5))),
    ],
    "a hull names a block": [
        hulled([], 4),
        hulled([2, 7], 4),
        hulled([2, 8], 4),
        hulled([2, 10], 4),
        hulled([2, 6], 10),
    ],
    "a hull's corners are dependent": [
        *(hulled(corners, 4) for corners in ([2], [2, 2], [2, 6, 2])),
        hulled([2, 6], 4, Y=[[y, 5e-324 * (y == 0)] for y in ROW]),
    ],
    "a hull does not settle": [hulled([2, 6], block) for block in (5, 0, 1, 2, 8)] + [hulled([2, 6], *[4] * 300, 8)],
    "a hull needs at most": [hulled([2, 6], 4, Y=[[y] + [0] * 16 for y in ROW])],
    "a simplex does not settle the side": [sided(op(SIDES, 1, *k)) for k in ((1, 3, 0), (1, 3, 1), (1, 1, 2))],
    "do not make a parallelogram": [
        *(
            squared(*corners)
            for corners in ((2, 2, 1, 4), (2, 2, 2, 2), (2, 2, 3, 1), (2, 3, 1, 4), (1, 2, 1, 2), (2, 2, 1, 5))
        ),
        squared(2, 2, 1, 3, Y=[-2, -1, 2.0**-80, 1, 2]),
        median(op(SPLIT, 2), narrow(1), op(PARALLELOGRAM, 3, 2, 2, 1), proof=[END] * 2),
    ],
    "needs an ellipsoid": [witnessed(*WITNESS, kind="vertices")],
    "has the wrong length, a bad scale": [
        witnessed(*WITNESS[:2]),
        witnessed(*WITNESS, 0),
        *(witnessed(*WITNESS, scales=scales) for scales in ((0, 1), (0.5, -1), (NAN, 1), (0.5, INF))),
        witnessed(*WITNESS, before=[op(SPLIT, 0)]),
    ],
    "leaves no block to choose": [witnessed(65536, 65536, 65536, trim=1, before=[op(SPLIT, 0), op(SPLIT, 1)])],
    "has weights over the cap": [witnessed(65536, 65536, 65537 + 65536, trim=0, scales=(0.25, 1), radius=9)],
    "not positive definite": [
        witnessed(*WITNESS, radius=0.49),
        witnessed(*WITNESS, scales=(0.5, 0.125)),
        witnessed(*WITNESS, scales=(0.5, 8)),
        witnessed(*[65536 + 65535] * 3),  # The multipliers are -1.
        witnessed(0, 0, 0),
        witnessed(65536, 0, 0, radius=9),  # One choice has no weight.
        witnessed(*WITNESS, radius=0),
    ],
    # Cells.
    "an axis that cannot be split": [cells(ANCHORED, op(SPLIT, axis), END, END) for axis in (0, 2)]
    + [cells(ANCHORED, *[op(SPLIT, 1)] * 51, *[END] * 52)],
    "an anchor's norm exceeds the radius": [cells(wide((5, 2 + 2**-51), opcode=ANCHOR), END)],
    "a cell is closed although": [
        cells(END),
        *(paired(), paired((0, 1), (0, 1)), paired((0, 2))),
        cells(wide((5, 1 - 2**-53), opcode=ANCHOR), END),
        cells(faces=[FACES[1], FACES[0], *FACES[2:]]),
        *(
            cells(ANCHORED, op(rule, 0, *double(level), 0b01000)).changed(version=2)
            for level in (1.0, -1e3, NAN, INF, -INF, -1e308)
            for rule in (CHORD, CORNERS)
        ),
    ],
    "a mask has the wrong blocks": [
        *(cells(ANCHORED, op(CHORD, 0, *double(-2), mask)) for mask in (0, 0b01001, 0b100000)),
        cells(ANCHORED, op(CORNERS, 0, *double(-2), 0b01001)).changed(version=2),
        *(fixed(*masks) for masks in ((0b01010, 0b00010), (0b101000, 0b00010), (0b01000, 0b100010))),
    ],
    "whose rank it does not settle": [fixed(0b01010, 0), fixed(0b01000, 0b10010), referring(last=op(REFER, 0))],
    "a pair names a block": [paired((0, 0)), paired((0, 3)), paired((3, 0)), paired((0, 1), height=2 + 2**-51)],
    "a cell refers to marks": [referring(first=op(REFER, 0)), referring(second=op(REFER, 1))],
}
# These have tests in test_checker_limits.py, since the format lets a checker refuse a true claim for them.
REFUSALS = ("past the limits on size", "coordinates overflow", "too many nodes open", "past the limit of")
# No file can give these. They guard against faults in the search.
FAULTS = ("that was checked", "that were checked", "a range needs")


@pytest.mark.parametrize("draft", [*HONEST, witnessed(*WITNESS), witnessed(*WITNESS, kind="metric"), SLICED])
def test_the_originals_are_honest(draft, tmp_path):
    verify(draft, tmp_path)
    reference_checker.check(io.BytesIO(bytes(draft)))


@pytest.mark.parametrize(("reason", "n"), [(reason, n) for reason in FORGERIES for n in range(len(FORGERIES[reason]))])
def test_a_forgery_is_rejected(reason, n, tmp_path):
    with pytest.raises(InvalidCertificate, match=reason):
        verify(FORGERIES[reason][n], tmp_path)
    with pytest.raises(reference_checker.Rejected):
        reference_checker.check(io.BytesIO(bytes(FORGERIES[reason][n])))


def test_every_reason_has_a_forgery():
    reasons = list(faults.REASONS.values())
    for path in Path(faults.__file__).parents[1].glob("**/*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            raises = isinstance(node, ast.Call) and ast.unparse(node.func) in ("demand", "InvalidCertificate")
            if raises and isinstance(node.args[-1], ast.Constant | ast.JoinedStr):
                reasons.append(ast.unparse(node.args[-1]))
    assert len(reasons) > 60
    tested = (
        *test_constraints.FORGERIES,
        *FORGERIES,
        *REFUSALS,
        *FAULTS,
        *(reason for reason, _ in test_spectral.FORGERIES),
    )
    assert not [reason for reason in reasons if not any(part in reason for part in tested)]


class Toucher:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickle_is_never_run(tmp_path):
    with pytest.raises(InvalidCertificate, match="is not a C-ordered array"):
        verify(BOX.changed(block_means=np.array([Toucher(tmp_path / "ran")])), tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "subject",
    [
        {"X": [[0, 0], [1, 0], [5e-324, 1]]},
        {"X": CORNER[::-1]},
        {"X": CORNER[:2]},
        {"X": CORNER * 2},
        {"S": exactfl.Polytope(np.eye(2), [1, 1 + 2**-52])},
        {"S": exactfl.Polytope.box(3)},
        {"S": exactfl.Polytope.cross(2)},
        {"S": exactfl.FiniteSet.axes(2)},
    ],
)
def test_a_true_proof_of_another_problem_is_rejected(subject, tmp_path):
    verify(BOX, tmp_path, X=CORNER, S=exactfl.Polytope.box(2))
    with pytest.raises(InvalidCertificate, match=r"the certificate is about (an)?other"):
        verify(BOX, tmp_path, **subject)


def test_a_proof_without_blocks_is_tied_to_no_data(tmp_path):
    draft = BOX.copy()
    del draft.arrays["blocks"]
    with pytest.raises(InvalidCertificate, match="does not record the rows' blocks"):
        verify(draft, tmp_path, X=CORNER)
