"""Widths, variances and rates against closed forms, enumeration and simulation."""

import itertools
from math import e, exp, factorial, gamma, log, pi, sqrt

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

from exactfl import theory
from exactfl.errors import InvalidArgument
from exactfl.sets import Ellipsoid, FiniteSet, Polytope
from exactfl.theory import variance

MATRIX = np.random.default_rng(0).standard_normal((7, 3))
COV = np.array([[4, 1, 0], [1, 2, -1], [0, -1, 1.0]])
BALL, DIAGONAL = Ellipsoid.ball(2), np.diag([9.0, 4])


def vertices_of(A):
    signs = np.array(list(itertools.product([1, -1], repeat=A.shape[1])))
    corners = np.vstack([np.linalg.solve(A[list(rows)], signs.T).T for rows in combinations_of(A)])
    return corners[np.abs(corners @ A.T).max(axis=1) <= 1 + 1e-10]


def combinations_of(A):
    return itertools.combinations(range(len(A)), A.shape[1])


def largest_deviation(points, cov):
    return sqrt(np.vecdot(points @ cov, points).max())


@pytest.mark.parametrize("d", [1, 2, 5, 300])
def test_width_of_a_ball_is_the_mean_of_chi(d):
    width = theory.gaussian_width(Ellipsoid.ball(d), 4 * np.eye(d))
    assert float(width) == pytest.approx(2 * sqrt(2) * gamma((d + 1) / 2) / gamma(d / 2), rel=1e-12)
    assert width.standard_error == 0


def test_width_of_an_ellipse_and_a_box():
    ellipse = sqrt(2 / pi) * 6 * special.ellipe(1 - 4 / 36)
    for S in (Ellipsoid(factor=np.diag([2, 1])), Ellipsoid(metric=np.diag([4, 1]))):
        assert theory.gaussian_width(S, DIAGONAL).value == pytest.approx(ellipse, rel=1e-12)
    assert theory.gaussian_width(Polytope(np.eye(2), [1, 5]), DIAGONAL).value == pytest.approx(13 * sqrt(2 / pi))
    assert theory.gaussian_width(BALL, np.ones((2, 2))).value == pytest.approx(2 / sqrt(pi), rel=1e-12)


def test_sampled_width_has_an_honest_standard_error():
    truth = integrate.quad(lambda t: 1 - special.erf(t / sqrt(2)) ** 4, 0, np.inf)[0]
    widths = [theory.gaussian_width(FiniteSet.axes(4), np.eye(4), samples=200, rng=seed) for seed in range(200)]
    scores = [(width.value - truth) / width.standard_error for width in widths]
    assert abs(np.mean(scores)) < 0.25 and 0.85 < np.std(scores) < 1.15


@pytest.mark.parametrize("A", [MATRIX, MATRIX[:3]])
def test_facets_and_vertices_give_one_width_and_one_variance(A):
    facets, vertices = Polytope(A), Polytope.from_vertices(vertices_of(A))
    first, second = theory.gaussian_width(facets, COV), theory.gaussian_width(vertices, COV, rng=1)
    assert abs(first.value - second.value) < 3 * np.hypot(first.standard_error, second.standard_error)
    for S in (facets, vertices):
        interval = theory.weak_variance(S, COV)
        assert interval.exact and interval.lower == pytest.approx(largest_deviation(vertices_of(A), COV), rel=1e-10)


def test_weak_variance_of_ellipsoids_and_segments():
    expected = sqrt(np.linalg.eigvalsh(MATRIX @ COV @ MATRIX.T)[-1])
    for S in (Ellipsoid(factor=MATRIX.T), Ellipsoid(metric=MATRIX.T @ MATRIX)):
        interval = theory.weak_variance(S, COV)
        assert interval.exact and interval.upper == pytest.approx(expected)
    for A in ([[-4.0]], [[1.0], [-4]]):
        assert theory.weak_variance(Polytope(A), [[9]]).upper == pytest.approx(0.75)
    assert theory.weak_variance(FiniteSet([[-2.0]]), [[9]]).upper == 6


@pytest.mark.parametrize("seed", range(8))
def test_the_interval_holds_the_enumerated_variance(seed, monkeypatch):
    monkeypatch.setattr(variance, "_LARGEST_CUBE", 0)
    monkeypatch.setattr(variance, "_MOST_VERTICES", 0)
    rng = np.random.default_rng(seed)
    A, root = rng.standard_normal((6 + seed % 4, 6)), rng.standard_normal((6, 1 + seed))
    interval = theory.weak_variance(Polytope(A), root @ root.T)
    truth = largest_deviation(vertices_of(A), root @ root.T)
    assert interval.lower * (1 - 1e-12) <= truth <= interval.upper * (1 + 1e-12)
    assert interval.upper < 1.3 * interval.lower


def test_large_boxes():
    variances = np.arange(1.0, 41)
    interval = theory.weak_variance(Polytope.box(40), np.diag(variances))
    assert interval.exact and interval.upper == pytest.approx(sqrt(variances.sum()))
    root = np.random.default_rng(0).standard_normal((40, 40))
    interval = theory.weak_variance(Polytope.box(40), root @ root.T)
    assert interval.lower < interval.upper < sqrt(pi / 2) * interval.lower  # Nesterov's bound on the relaxation.


@pytest.mark.parametrize("build", [Polytope, Polytope.from_vertices, lambda M: Ellipsoid(factor=M.T)])
@pytest.mark.parametrize("scale", [2.0**-400, 2.0**400, 0.0])
def test_widths_and_variances_scale(build, scale):
    S = build(MATRIX)
    width, deviation = theory.gaussian_width(S, COV, samples=50).value, theory.weak_variance(S, COV).upper
    assert theory.gaussian_width(S, scale**2 * COV, samples=50).value == pytest.approx(scale * width, abs=0)
    assert theory.weak_variance(S, scale**2 * COV).upper == pytest.approx(scale * deviation, abs=0)


def test_a_labelled_covariance_is_put_in_the_order_of_the_set():
    S = FiniteSet(pd.DataFrame([[1, 0]], columns=["b", "a"]))
    assert theory.weak_variance(S, pd.DataFrame(DIAGONAL, index=["a", "b"], columns=["a", "b"])).upper == 2


def test_entropy_stays_bounded_where_the_width_grows():
    assert theory.entropy_bound(np.diag(1 / np.arange(1, 21))) == pytest.approx(sqrt(20 / factorial(20) ** 0.05))
    cov = np.diag(1 / np.arange(1, 301))
    assert theory.entropy_bound(cov) < sqrt(e) < 2.3 < theory.gaussian_width(Ellipsoid.ball(300), cov).value
    assert theory.entropy_bound(np.diag([0, 100, 1])) == pytest.approx(10)
    assert theory.entropy_bound(DIAGONAL, S=Ellipsoid(factor=np.diag([2, 3]))) == pytest.approx(6 * sqrt(2))


def test_gaussian_rates():
    width, confidence = sqrt(2 / pi) * 3 * special.ellipe(5 / 9), sqrt(log(100))
    constant = sqrt(log(2) / log(1.25)) / 24
    for rate, combine, terms in [
        (theory.minimax_rate(BALL, DIAGONAL, 100, 0.01), max, (width, 3 * confidence)),
        (theory.mean_upper_bound(BALL, DIAGONAL, 100, 0.01), sum, (width, 3 * sqrt(2) * confidence)),
        (theory.minimax_lower_bound(BALL, DIAGONAL, 100, 0.01), max, (constant * width, confidence / 4)),
        (theory.euclidean_lower_bound(DIAGONAL, 100, 0.01), max, (constant * sqrt(6.5), confidence / 4)),
    ]:
        assert (10 * rate.complexity, 10 * rate.deviation, 10 * float(rate)) == pytest.approx((*terms, combine(terms)))


@pytest.mark.parametrize("delta", [0.25, 1e-3, 1e-12])
def test_the_bounds_enclose_the_error_of_the_mean(delta):
    line, quantile = Ellipsoid.ball(1), stats.norm.isf(delta / 2) / 5
    upper = theory.mean_upper_bound(line, [[1]], 25, delta)
    assert theory.minimax_lower_bound(line, [[1]], 25, delta).value < quantile < upper.value
    if delta == 1e-12:  # As printed, without its √2, equation 4 is false.
        assert upper.complexity + upper.deviation / sqrt(2) < quantile


@pytest.mark.parametrize("S", [Polytope.box(3), Polytope(MATRIX), Ellipsoid.ball(3)])
def test_rademacher_complexity_against_all_signs(S):
    signs = np.array(list(itertools.product([1, -1], repeat=7)))
    complexity = theory.rademacher_complexity(S, MATRIX + 1, centre=np.ones(3), samples=4000)
    assert abs(complexity.value - S.norm(signs @ MATRIX / sqrt(7)).mean()) < 3 * complexity.standard_error


def test_rademacher_rate_and_the_conditions_of_theorem_5():
    X = np.random.default_rng(0).standard_normal((1024, 2))
    complexity = theory.rademacher_complexity(BALL, X).value
    assert theory.rademacher_rate(BALL, X, 32).rate == pytest.approx(64 * complexity / 32)
    assert theory.rademacher_rate(BALL, X, 33).rate == pytest.approx(64 * complexity * 32 / 1023)
    assert theory.rademacher_rate(BALL, X, 1024).rate == pytest.approx(8 * np.linalg.norm(X - X.mean(axis=0), 2) / 32)
    guarantee = theory.rademacher_rate(BALL, X, 512, outliers=31, cov=DIAGONAL)
    assert guarantee.holds and guarantee.failure_probability == pytest.approx(exp(-1))
    assert guarantee.error_bound == pytest.approx(2 * 3 * sqrt(64 * 512 / 1024))
    assert "16·outliers" in theory.rademacher_rate(BALL, X, 512, outliers=32).unmet[0]


def test_rates_without_moments():
    guarantee = theory.location_rate(40_000, 8, 400, exp(-4), C0=2, c0=3, c1=0.25, outliers=40)
    assert guarantee.holds and guarantee.error_bound == pytest.approx(2 * (8 * (3 + 2) / 200 + 40 / 1000))
    assert len(theory.location_rate(40_001, 8, 400, exp(-4), C0=2, c0=2, c1=0.25, outliers=40).unmet) == 2

    cauchy = theory.cauchy_rate(10_000, 8, exp(-4), C0=pi, outliers=100)
    general = theory.location_rate(10_000, 8, 10_000, exp(-4), C0=1, c0=1, c1=1 / (2 * pi), outliers=100)
    assert cauchy.holds and cauchy.error_bound == pytest.approx(0.12 * pi) == general.rate
    assert not theory.cauchy_rate(100, 8, exp(-4), C0=pi).holds


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("S", lambda: theory.gaussian_width(np.eye(2), DIAGONAL)),
        ("cov", lambda: theory.gaussian_width(BALL, COV)),
        ("cov", lambda: theory.weak_variance(BALL, [[1, 0.5], [0, 1]])),
        ("cov", lambda: theory.weak_variance(BALL, [[0, 1e-20], [1e-20, 1]])),
        ("cov", lambda: theory.entropy_bound(np.eye(3) * 1.9 - 0.9)),
        ("samples", lambda: theory.gaussian_width(BALL, DIAGONAL, samples=1)),
        ("Ellipsoid", lambda: theory.entropy_bound(DIAGONAL, S=Polytope.box(2))),
        ("N", lambda: theory.minimax_rate(BALL, DIAGONAL, 0, 0.1)),
        ("delta", lambda: theory.minimax_rate(BALL, DIAGONAL, 10, 1)),
        ("delta", lambda: theory.minimax_lower_bound(BALL, DIAGONAL, 10, 0.3)),
        ("X", lambda: theory.rademacher_complexity(BALL, [[1, np.nan]])),
        ("X", lambda: theory.rademacher_complexity(BALL, MATRIX)),
        ("K", lambda: theory.rademacher_rate(BALL, DIAGONAL, 3)),
        ("c1", lambda: theory.location_rate(10, 2, 5, 0.1, C0=1, c0=1, c1=0)),
        ("outliers", lambda: theory.cauchy_rate(10, 2, 0.1, C0=1, outliers=11)),
    ],
)
def test_bad_arguments_are_named(name, call):
    with pytest.raises(InvalidArgument, match=name):
        call()
