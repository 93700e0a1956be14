"""The ball in far more dimensions than there are blocks. The truth is brute force on the same blocks in few."""

import tracemalloc
from fractions import Fraction

import brute_force
import numpy as np
import pytest

import exactfl
from exactfl import Ellipsoid, InvalidArgument, InvalidCertificate, Problem, heuristics
from exactfl.certificate.geometry import geometry_of
from exactfl.certificate.geometry.view import View

G = np.random.default_rng
K, D = 7, 10_000
OBJECTIVES = {"median": 3, "interquartile": 1}


def spread_out(points, d=D):
    """An exact isometry: each coordinate goes to 1024 columns of its own, with random signs."""
    wide = np.zeros((len(points), d))
    wide[:, : 1024 * points.shape[1]] = np.repeat(points / 32, 1024, axis=1)
    return (wide * G(1).choice([-1, 1], d))[:, G(2).permutation(d)]


def with_rows(rows, value):
    Y = G(0).normal(size=(K, 6))
    Y[rows] = value
    return Y


BLOCKS = {
    "plain": G(0).normal(size=(K, 6)),
    "copies": with_rows([1, 2, 4], 3.0),
    "an outlier": with_rows([0], 1e5),
    "a plane": G(0).normal(size=(K, 2)),
    "a line": G(0).normal(size=(K, 1)),
    "mostly equal": with_rows([0, 1, 2, 3, 4, 5], 0.5),
    "integers": G(0).integers(2, size=(K, 6)).astype(float),
}


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("name", BLOCKS)
def test_the_minimum_is_that_of_the_same_blocks_in_few_dimensions(name, objective, tmp_path):
    Y, S = BLOCKS[name], Ellipsoid.ball(D)
    result = exactfl.solve(X := spread_out(Y), S, K, objective=objective)
    truth = brute_force.minimum(Y, "factor", np.eye(Y.shape[1]), OBJECTIVES[objective])
    assert result.status == "optimal" and result.upper == pytest.approx(truth, abs=1e-6)
    result.certificate.save(tmp_path / "proof")
    assert exactfl.verify(tmp_path / "proof", X=X, S=S).upper == result.upper


@pytest.mark.parametrize(
    ("scale", "shift", "outlier"), [(2.0**-900, 0, 0), (2.0**900, 0, 0), (1, 1e5, 0), (1, 0, 1e300)]
)
def test_units_shifts_and_huge_outliers(scale, shift, outlier):
    Y = np.round(BLOCKS["plain"] * 1024) / 1024
    Y[0] *= outlier or 1
    narrow = exactfl.solve(Y, Ellipsoid.ball(6), K)
    wide = exactfl.solve(spread_out(Y) * scale + shift, Ellipsoid.ball(D), K)
    assert wide.status == "optimal" and wide.upper / scale == pytest.approx(narrow.upper, rel=1e-7)
    exactfl.verify(wide.certificate)


def test_an_audited_point_keeps_its_distance_from_the_span():
    Y, points = np.c_[BLOCKS["plain"], np.zeros((K, 2))], G(3).normal(size=(3, 8)) * [[1], [1e-3], [5]]
    result = exactfl.solve(spread_out(Y), Ellipsoid.ball(D), K)
    truth = [brute_force.value(Y, "factor", np.eye(8), 3, point) for point in points]
    report = exactfl.audit(result, spread_out(points))
    assert report.value_lower == pytest.approx(truth, rel=1e-6) == report.value_upper
    assert result.problem.evaluate(spread_out(points)[0]).upper == pytest.approx(truth[0], rel=1e-6)
    exactfl.verify(report.certificate)


@pytest.mark.parametrize("name", ["plain", "copies", "an outlier"])
@pytest.mark.parametrize("size", [0, 1e-20, 1, 1e200])
def test_the_compact_rows_keep_the_length_of_every_combination(name, size):
    Y, point = np.c_[BLOCKS[name], np.zeros(K)], size * G(4).normal(size=7) + np.append(BLOCKS[name][1], 0)
    view = View(geometry_of(Ellipsoid.ball(D).description), spread_out(Y), 3, spread_out(point[None])[0])
    (rows, exponents, _), exact = view.compact, np.vectorize(Fraction)
    units = np.array([Fraction(2) ** int(exponent) for exponent in exponents])
    assert view.is_wide and rows.high.shape[1] <= K
    for weights in map(exact, [*np.eye(K), *(np.eye(K) - np.eye(K)[2]), *G(5).normal(size=(5, K))]):
        true, short = weights @ (exact(point) - exact(Y)), (weights * units) @ exact(rows.high)
        doubt = np.abs(weights * units) @ exact(np.abs(rows.error).sum(axis=1))
        a, b = true @ true, short @ short
        assert a + b <= doubt**2 or (a + b - doubt**2) ** 2 <= 4 * a * b  # abs(√a − √b) ≤ doubt
    assert np.ldexp(rows.error.max(axis=1), exponents).min() < 1e-13 * max(size, 1)


@pytest.mark.parametrize("method", [heuristics.algorithm1, heuristics.minmax_mom, heuristics.geometric_median])
def test_heuristics_take_the_steps_that_they_take_in_few_dimensions(method):
    Y = BLOCKS["an outlier"]
    narrow, wide = (method(Problem(X, Ellipsoid.ball(X.shape[1]), K), steps=30).mu for X in (Y, spread_out(Y)))
    assert np.linalg.norm(wide - spread_out(narrow[None])[0]) < 1e-9


def test_memory_follows_the_block_means():
    X = G(0).normal(size=(K, 100_000))
    exactfl.solve(X[:, :D], Ellipsoid.ball(D), K)
    tracemalloc.start()
    result = exactfl.solve(X, Ellipsoid.ball(100_000), K)
    exactfl.audit(result, X.mean(axis=0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.status == "optimal" and peak < 60 * X.nbytes


def test_the_ball_is_the_identity_factor():
    X = G(0).normal(size=(9, 3))
    ball, factor = Ellipsoid.ball(3), Ellipsoid(factor=np.eye(3))
    for solved, other in (ball, factor), (factor, ball):
        certificate = exactfl.solve(X, solved, 9).certificate
        exactfl.verify(certificate, X=X, S=other, checker="reference")
        for wrong in Ellipsoid.ball(4), Ellipsoid(factor=np.diag([1, 1, 2])):
            with pytest.raises(InvalidCertificate):
                exactfl.verify(certificate, S=wrong)


def test_limits():
    with pytest.raises(InvalidArgument, match="d must be between 1 and 4000000"):
        Ellipsoid.ball(4_000_001)
    with pytest.raises(InvalidArgument, match=r"K·d.* 101,000,000, past the limit of 100,000,000"):
        Problem(np.broadcast_to(0.0, (101, 10**6)), Ellipsoid.ball(10**6), 101)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("size", [1e18, 1e100])
def test_huge_copies_need_no_rationals(objective, size, monkeypatch):
    """Exact arithmetic on rows this long would take minutes."""
    monkeypatch.setattr("exactfl.search.subsets.exact.ExactSearch.prove", None)
    X = G(21).normal(size=(21, 4000)) * G(1).uniform(0.7, 1.3, (21, 1))
    X[:5] = size
    result = exactfl.solve(X, Ellipsoid.ball(4000), 21, objective=objective)
    assert result.status == "optimal" and np.linalg.norm(result.mu) < 50
