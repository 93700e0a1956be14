"""What `verify` ties a proof to, what its claim shows, and the conditions under which it runs."""

import ctypes
import ctypes.util
import os
import platform
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from fractions import Fraction

import brute_force
import numpy as np
import pandas as pd
import pytest
from drafts import SAVED, handmade, lower, text, verify

import exactfl
from exactfl import ExactFLError, InvalidArgument, InvalidCertificate, Polytope, Problem
from exactfl.certificate import reference
from exactfl.certificate.format import container
from exactfl.storage import writer

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(21, 2)), columns=["a", "b"])
OBLONG = Polytope(np.eye(2), [1, 9])


def proof_of(X, S, K=5, **options):
    return exactfl.solve(X, S, K, threads=1, **options).certificate


def test_the_file_does_not_choose_how_an_unlabelled_set_meets_the_columns():
    swapped = proof_of(FRAME[["b", "a"]], OBLONG)
    with pytest.raises(InvalidCertificate, match="another set"):
        exactfl.verify(swapped, X=FRAME, S=OBLONG)
    with pytest.raises(InvalidCertificate, match="another set"):
        exactfl.verify(swapped, problem=Problem(FRAME, OBLONG, 5))
    with pytest.raises(InvalidCertificate, match="other data"):
        exactfl.verify(swapped, X=FRAME.to_numpy(), S=OBLONG)


def test_the_same_problem_in_another_order_is_shown_in_the_callers_order():
    S = Polytope(pd.DataFrame(np.eye(2), columns=["a", "b"]), [1, 9])
    result = exactfl.solve(FRAME[["b", "a"]], S, 5, threads=1)
    for subject in ({"X": FRAME, "S": S}, {"problem": Problem(FRAME, S, 5)}):
        claim = exactfl.verify(result.certificate, **subject)
        assert claim.columns == ("a", "b")
        assert claim.mu.tolist() == result.mu[::-1].tolist()
        assert np.array_equal(claim.block_means, Problem(FRAME, S, 5).block_means)


def test_unused_columns_must_be_named_by_the_caller():
    narrow = proof_of(FRAME[["b"]], Polytope.box(1))
    with pytest.raises(InvalidCertificate, match="columns="):
        exactfl.verify(narrow, X=FRAME)
    exactfl.verify(narrow, X=FRAME.assign(name="text"), columns=["b"])
    exactfl.verify(narrow, X=FRAME.to_numpy(), columns=[1])
    with pytest.raises(InvalidCertificate, match="other"):
        exactfl.verify(narrow, X=FRAME, columns=["a"])
    for columns in ("b", ["c"], [True]):
        with pytest.raises(InvalidArgument, match="columns"):
            exactfl.verify(narrow, X=FRAME, columns=columns)


def test_outliers_made_into_singletons_show_and_fail_the_callers_problem():
    X, S = np.r_[np.full(4, 1e6), np.arange(96.0)], Polytope.box(1)
    with pytest.warns(exactfl.ExactFLWarning, match="spoil"):
        rigged = proof_of(X, S, None, blocks=np.minimum(np.arange(100), 4))
    claim = exactfl.verify(rigged, X=X, S=S)
    assert (claim.mu[0], claim.objective, claim.smallest_block, claim.largest_block) == (1e6, "median", 1, 96)
    assert "objective='median'" in repr(claim)
    assert "smallest_block=1, largest_block=96" in repr(claim)
    with pytest.raises(InvalidCertificate, match="other blocks"):
        exactfl.verify(rigged, problem=Problem(X, S, 5))


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (Problem(FRAME, OBLONG, 7), "other blocks"),
        (Problem(FRAME, OBLONG, 5, rng=1), "other blocks"),
        (Problem(FRAME, OBLONG, 5, objective="interquartile"), "another objective"),
        (Problem(FRAME + 1e-9, OBLONG, 5), "other data"),
        (Problem(FRAME, Polytope.box(2), 5), "another set"),
        (Problem(FRAME.rename(columns={"a": "c"}), OBLONG, 5), "other columns"),
    ],
)
def test_every_part_of_a_problem_is_compared(other, reason):
    proof = proof_of(FRAME, OBLONG)
    exactfl.verify(proof, problem=Problem(FRAME, OBLONG, 5))
    with pytest.raises(InvalidCertificate, match=reason):
        exactfl.verify(proof, problem=other)


def test_the_float_bounds_hold_at_the_float_point():
    corner = np.array([[0.0, 0], [2, 0], [0, 2]])
    claim = exactfl.verify(proof_of(corner + 2.0**53, Polytope.box(2), 3, exact=True))
    value = brute_force.value(corner, "facets", np.eye(2), 1, claim.mu - 2.0**53)
    assert claim.lower <= Fraction(2, 3) == claim.exact_value < value <= claim.upper + 1e-9
    assert claim.exact_mu != tuple(claim.mu)
    assert "rounded" in repr(claim)


@pytest.mark.parametrize("checker", ["compiled", "reference"])
@pytest.mark.parametrize("far", [Fraction(1, 3), 2**53 + 1, 3**200, 3**2000])
def test_a_point_far_along_a_null_space_shows_true_bounds(far, checker, tmp_path):
    """S sees only 3x − y, so H is its absolute value."""
    draft = handmade([[0, 0]], 0, 1, kind="vertices", matrix=[[3, -1]], mu=[far, 3 * far - 1])
    draft = draft.changed(lower=lower(1, [[1]]))
    alone = verify(draft, tmp_path, checker=checker)
    draft.claim["points"] *= 2
    audit = verify(draft.changed(minimum=lower()), tmp_path, checker=checker)
    value = abs(3 * Fraction(alone.mu[0]) - Fraction(alone.mu[1]))
    assert np.array_equal(audit.audited, [alone.mu])
    assert alone.lower <= value <= min(alone.upper, audit.upper)
    assert audit.value_lower.item() <= value <= audit.value_upper.item()
    assert audit.excess_lower.item() <= value <= audit.excess_upper.item()
    assert audit.exact_audited == (((far, 3 * far - 1), 1, 1),)
    assert (alone.exact_mu, alone.exact_value) == ((far, 3 * far - 1), 1)


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="It counts open files through /proc")
@pytest.mark.parametrize("held", [0, container.HELD_BYTES])
@pytest.mark.parametrize("given", [str, exactfl.Certificate.load])
def test_a_claim_holds_no_open_file(given, held, monkeypatch, tmp_path):
    monkeypatch.setattr(container, "HELD_BYTES", held)
    exactfl.verify(SAVED["factor-steps"], threads=1)
    before = len(os.listdir("/proc/self/fd"))
    claims = [exactfl.verify(given(SAVED["factor-steps"]), threads=1) for _ in range(5)]
    claims[0].certificate.save(tmp_path / "copy")
    assert len(os.listdir("/proc/self/fd")) == before
    assert exactfl.verify(tmp_path / "copy", threads=1).upper == claims[0].upper


def test_a_claim_does_not_read_its_trees_from_another_file(monkeypatch, tmp_path):
    monkeypatch.setattr(container, "HELD_BYTES", 0)
    exactfl.Certificate.load(SAVED["factor-steps"]).save(tmp_path / "proof")
    claim = exactfl.verify(tmp_path / "proof", threads=1)
    exactfl.Certificate.load(SAVED["metric-chunks"]).save(tmp_path / "proof")
    with pytest.raises(exactfl.StorageError, match="it has changed since it was verified"):
        claim.certificate.save(tmp_path / "copy")


@pytest.mark.parametrize("name", SAVED)
def test_pooled_arrays_prove_the_same_to_both_checkers(name, monkeypatch, tmp_path):
    monkeypatch.setattr(writer, "MOST_LISTED", 0)
    claim = exactfl.verify(SAVED[name], threads=1)
    claim.certificate.save(tmp_path / "proof")
    assert repr(exactfl.verify(tmp_path / "proof", threads=1)) == repr(claim)
    assert reference.check(tmp_path / "proof") == reference.check(SAVED[name])


def test_the_reference_checker_decides_alone(monkeypatch, tmp_path):
    monkeypatch.delattr("exactfl.certificate.claim.View")
    assert verify(handmade([[3, 4]], 0, 5), tmp_path, checker="reference").upper == 5
    with pytest.raises(InvalidCertificate, match="the reference checker rejects it"):
        verify(handmade([[3, 4]], 0, 5).changed(value=text(5 - Fraction(1, 2**99))), tmp_path, checker="reference")


# Bits of the MXCSR register, which is the last word of glibc's fenv_t.
MODES = {"flush to zero": 0x8000, "denormals are zero": 0x40, "down": 0x2000, "up": 0x4000, "towards zero": 0x6000}
on_x86 = pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="It sets MXCSR")


def set_bits(bits):
    libm, state = ctypes.CDLL(ctypes.util.find_library("m")), (ctypes.c_uint32 * 8)()
    libm.fegetenv(state)
    state[7] = state[7] & ~0xE040 | bits
    libm.fesetenv(state)


@contextmanager
def float_mode(name):
    set_bits(MODES[name])
    try:
        yield
    finally:
        set_bits(0)


@on_x86
@pytest.mark.parametrize("mode", MODES)
def test_no_check_runs_in_another_float_mode(mode, tmp_path):
    (false := tmp_path / "false").write_bytes(bytes(handmade([[1e-310]], 0, 0)))
    loaded = exactfl.Certificate.load(false)
    for certificate in (false, loaded):
        for checker in ("compiled", "reference"):
            with float_mode(mode), pytest.raises(ExactFLError, match="Nothing can be proved"):
                exactfl.verify(certificate, checker=checker)
    with float_mode(mode), pytest.raises(reference.Rejected):
        reference.check(false)


@on_x86
@pytest.mark.parametrize("mode", MODES)
def test_nothing_is_solved_in_another_float_mode(mode):
    for S in (Polytope.box(2), exactfl.FiniteSet.axes(2)):
        result = exactfl.solve(FRAME, S, 5, threads=1)
        calls = result.problem.solve, lambda: result.problem.evaluate([0, 0]), lambda: exactfl.audit(result, [0, 0])  # noqa: B023
        for call in (*calls, lambda: result.minimizer_range([1, 0])):  # noqa: B023
            with float_mode(mode), pytest.raises(ExactFLError, match="Nothing can be proved"):
                call()


@on_x86
def test_a_worker_tests_its_own_float_mode():
    problem = Problem(np.random.default_rng(0).normal(size=(44, 10)), Polytope.cross(10), 44, objective="interquartile")
    pool = ThreadPoolExecutor(1, initializer=set_bits, initargs=[MODES["flush to zero"]])
    with pool, pytest.raises(ExactFLError, match="Nothing can be proved"):
        problem.solve(executor=pool, time_limit=60)
