"""A small file cannot make the checker take much memory, or compute outside the range of its error bounds."""

import tracemalloc
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from drafts import SAVED, handmade, lower, op, verify, wide
from reference_checker import ANCHOR, CLOSE, DEFER, FIX, SPLIT

import exactfl
from exactfl import InvalidCertificate
from exactfl.certificate.geometry import base as geometry
from exactfl.certificate.tree import checker as tree
from exactfl.certificate.tree import nodes

TOO_LARGE = {
    "columns": lambda: handmade(np.zeros((1, 2001)), 0, 0, matrix=np.ones((1, 2001))),
    "facets": lambda: handmade([0], 0, 0, kind="facets", matrix=np.ones((2001, 1))),
    "members by blocks": lambda: handmade(np.zeros(40_000), 0, 0, kind="finite", matrix=np.ones((40_000, 1))),
    "vertices by blocks": lambda: handmade(np.zeros(5001), 0, 0, kind="vertices", matrix=np.ones((2000, 1))),
    "directions": lambda: handmade([0], 0, 0).changed(lower=lower(0, [[1]] * 21)),
    "digits of a point": lambda: handmade(np.zeros(50_000), 0, 1, mu=[Fraction(1, 2**100_000)]),
    "digits of a common denominator": lambda: handmade(
        np.zeros((25_000, 2)), 0, 1, mu=[Fraction(1, 2**50_000), Fraction(1, 3**30_000)]
    ),
    "digits of a direction": lambda: handmade(np.zeros(50_000), 0, 0).changed(lower=lower(0, [[2**100_000]])),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_size_past_the_limits_is_refused(name, tmp_path):
    with pytest.raises(InvalidCertificate, match="past the limits on size"):
        verify(TOO_LARGE[name](), tmp_path)


def test_a_small_problem_may_have_very_long_numbers(tmp_path):
    tiny = Fraction(1, 2**100_000)
    assert verify(handmade([0, 0, 0], 1, tiny, mu=[tiny]), tmp_path).exact_upper == tiny


@pytest.mark.parametrize("rule", ["norms", "members"])
def test_a_finite_sets_members_by_the_blocks_are_never_held_whole(rule, tmp_path, monkeypatch):
    monkeypatch.setattr(geometry, "BATCH_ENTRIES", 1000)
    size = 300
    tied = handmade([[1, 0]] * size, 0, 1, rule, kind="finite", matrix=[[1, j] for j in range(size)])
    verify(tied, tmp_path)  # Compiling takes memory too.
    tracemalloc.start()
    try:
        verify(tied, tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 8 * size * size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("limit", ["MAX_CHUNK_NODE_BYTES", "MAX_OPEN_NODE_BYTES"])
@pytest.mark.parametrize(("kind", "leaf"), [(0, op(DEFER)), (1, op(DEFER)), (1, op(FIX, 0, 0, 0))])
def test_open_cases_are_limited(limit, kind, leaf, tmp_path, monkeypatch):
    monkeypatch.setattr(nodes if "OPEN" in limit else tree, limit, 1500)
    proof = [words for k in range(7) for words in (op(SPLIT, 1 if kind else k), leaf)] + [leaf]
    draft = handmade(np.arange(18).reshape(9, 2), 4, 1, "tree", frame=np.eye(2)).with_chunks([kind, 1, proof])
    with pytest.raises(InvalidCertificate, match="too many nodes open"):
        verify(draft, tmp_path)


def test_coordinates_and_anchors_that_could_overflow_are_refused(tmp_path):
    def anchored(y, anchor):
        faces = [words for face in (1, 2) for words in (wide((face, anchor), opcode=ANCHOR), op(CLOSE))]
        return handmade([y], 0, 2**1002, "tree", frame=[[1]]).with_chunks([1, 2, faces])

    verify(anchored(2.0**999, 2.0**1000), tmp_path)
    with pytest.raises(InvalidCertificate, match="coordinates overflow"):
        verify(anchored(2.0**1001, 2.0**1000), tmp_path)
    with pytest.raises(InvalidCertificate, match="a list of terms"):
        verify(anchored(1.0, 2.0**1001), tmp_path)


def test_unsigned_exponents_in_memory_are_rejected():
    certificate = exactfl.verify(SAVED["facets-outlier"], threads=1).certificate
    (point,) = certificate.points
    unsigned = replace(point.upper.tree, exponents=point.upper.tree.exponents.astype(np.uint32))
    forged = replace(certificate, points=(replace(point, upper=replace(point.upper, tree=unsigned)),))
    with pytest.raises(InvalidCertificate, match="bad exponents"):
        exactfl.verify(forged, threads=1)
