"""Algorithm 1 against a line-by-line transcription, and its compiled norms against the sets' own."""

import itertools

import numpy as np
import pytest

from exactfl.errors import ExactFLWarning, InvalidArgument
from exactfl.heuristics import Stop, algorithm1
from exactfl.heuristics.regulariser import norm_within_ball, rounded
from exactfl.problem import Problem
from exactfl.sets import Ellipsoid, FiniteSet, Polytope
from exactfl.sets.compiled import norms_of_rows, subgradients_of_rows

MATRIX = np.random.default_rng(1).standard_normal((8, 3))
PLANE = np.array([[1.0, 2, 0], [0, 4, 8], [1, 6, 8], [2, 0, -8]])
SIGNS = np.array(list(itertools.product([1.0, -1], repeat=3)))
SETS = {
    "ball": Ellipsoid.ball(3),
    "factor": Ellipsoid(factor=MATRIX.T),
    "metric": Ellipsoid(metric=MATRIX.T @ MATRIX),
    "small factor": Ellipsoid(factor=MATRIX.T / 8),
    "box": Polytope.box(3),
    "parallelepiped": Polytope(MATRIX[:3], [1, 2, 3]),
    "facets": Polytope(MATRIX, np.arange(1, 9)),
    "degenerate facets": Polytope(np.vstack([SIGNS, SIGNS / 2, np.zeros(3)])),
    "cross": Polytope.cross(3),
    "vertices": Polytope.from_vertices(MATRIX),
    "degenerate vertices": Polytope.from_vertices(np.vstack([SIGNS, np.eye(3)])),
}
FLAT = {
    "flat factor": Ellipsoid(factor=PLANE.T),
    "flat metric": Ellipsoid(metric=PLANE.T @ PLANE),
    "flat vertices": Polytope.from_vertices(PLANE),
}
X = 2 + np.random.default_rng(0).uniform(-1, 1, (60, 3))


def each(sets):
    return pytest.mark.parametrize("S", sets.values(), ids=sets)


def transcription(draws, trim, norm, subgradient, mu, nu, eta, theta, first=1, nudge=0):
    path = [mu]
    for t, Y in enumerate(draws, start=first):
        middle = Y[np.argsort(Y @ nu, kind="stable")[trim : len(Y) - trim]].mean(axis=0)
        middle += nudge * (Y[t % len(Y)] - np.median(Y, axis=0))
        nu = nu + eta(t) * (mu - middle - norm(nu) * subgradient(nu) / 2)
        mu = mu - theta(t) * nu
        path.append(mu)
    return np.array(path)


@each(SETS | FLAT)
@pytest.mark.parametrize(("objective", "K"), [("median", 15), ("median", 6), ("interquartile", 15)])
def test_paper_variant_takes_the_printed_steps(S, objective, K):
    problem = Problem(X, S, K, objective=objective)
    rng = np.random.default_rng(5)
    labellings = [rng.permutation(problem.blocks) for _ in range(25)]
    draws = [np.array([X[labels == k].mean(axis=0) for k in range(K)]) for labels in labellings]
    start = np.median(problem.block_means, axis=0)
    eta, theta = (lambda t: 0.005 / t**0.5), (lambda t: 0.3 / t)
    expected = transcription(draws, problem.trim, S.norm, S.norm_subgradient, start, start, eta, theta)

    options = {"ascent_size": eta, "descent_size": theta, "epsilon": 0, "trace": True, "rng": 5}
    estimate = algorithm1(problem, variant="paper", steps=25, **options)
    np.testing.assert_allclose(estimate.trace, expected, atol=1e-10)
    assert np.array_equal(estimate.mu, estimate.trace[-1])


@pytest.mark.parametrize(("name", "inradius"), [("ball", 1), ("box", 1), ("cross", 3**-0.5)])
@pytest.mark.parametrize("objective", ["median", "interquartile"])
def test_tuned_variant_regularises_by_the_gauge(name, inradius, objective):
    S = SETS[name]
    problem = Problem(X, S, 15, objective=objective)
    Y, start = problem.block_means, np.array([2.1, 2.2, 2.3])
    sizes = (lambda t: 4 / t**0.5), (lambda t: 1 / t**0.5)
    gauge = (lambda nu: inradius**2 * S.gauge(nu)), S.gauge_subgradient
    estimate = algorithm1(problem, steps=1100, trace=True, start=start)
    # At ν = 0 every block is a middle one, so the transcription takes over after the first step.
    mu = estimate.trace[1]
    expected = transcription([Y] * 1099, problem.trim, *gauge, mu, start - mu, *sizes, first=2, nudge=1e-4)
    np.testing.assert_allclose(estimate.trace, [start, *expected], atol=1e-9)
    np.testing.assert_allclose(estimate.mu, expected[-550:].mean(axis=0), atol=1e-9)
    assert (estimate.stop, estimate.steps) == (Stop.STEP_LIMIT, 1100)


@each(SETS | FLAT)
def test_compiled_norms_agree_with_the_set(S):
    rng = np.random.default_rng(2)
    vectors = np.vstack([rng.standard_normal((150, 3)), rng.integers(-1, 2, (150, 3))])
    norm, radius = norm_within_ball(S.support)
    np.testing.assert_allclose(radius * norms_of_rows(norm, vectors), S.norm(vectors), atol=1e-8)
    assert S.gauge(radius * subgradients_of_rows(norm, vectors[::10])).max() <= 1 + 1e-8

    geometry = rounded(S.support, np.zeros(3))
    points = geometry.normalisation.enter(vectors)
    np.testing.assert_allclose(norms_of_rows(geometry.norm, points), S.norm(vectors), atol=1e-8)
    # The penalty is the dual norm: its subgradients are unit vectors of the norm.
    duals = subgradients_of_rows(geometry.penalty, points[:150])
    np.testing.assert_allclose(S.norm(geometry.normalisation.leave(duals)), 1, atol=1e-8)
    assert norms_of_rows(geometry.penalty, subgradients_of_rows(geometry.norm, points)).max() <= 1 + 1e-8


@pytest.mark.parametrize("lattice", [False, True])
def test_the_compiled_simplex_agrees_with_highs_in_more_dimensions(lattice):
    rng = np.random.default_rng(6)
    entries = rng.integers(-1, 2, (140, 13)).astype(float) if lattice else rng.standard_normal((140, 13))
    S, vectors = Polytope(entries[:60]), np.vstack([entries[50:], entries[:10] + entries[10:20]])
    norm, radius = norm_within_ball(S.support)
    np.testing.assert_allclose(radius * norms_of_rows(norm, vectors), S.norm(vectors), rtol=1e-8)


@each(SETS | FLAT)
def test_it_finds_a_centre_of_symmetry(S):
    half = np.random.default_rng(4).standard_normal((10, 3))
    problem = Problem(5 + np.vstack([half, -half]), S, 20, objective="interquartile")
    assert S.norm(algorithm1(problem, start=[9, -3, 7]).mu - 5) < 0.01 * np.median(S.norm(half))


@pytest.mark.parametrize(
    "build",
    [
        lambda T: Ellipsoid(factor=np.linalg.inv(T)),
        lambda T: Polytope(MATRIX @ T),
        lambda T: Polytope.from_vertices(MATRIX @ np.linalg.inv(T).T),
    ],
)
@pytest.mark.parametrize(
    "T", [MATRIX[:3] * [[1], [1e-3], [1e3]], np.diag([2.0**400, 1, 2.0**-400]), 1e-120 * np.eye(3)]
)
def test_skewing_the_data_and_the_set_together_changes_nothing(build, T):
    plain = algorithm1(Problem(X, build(np.eye(3)), 1), steps=12, start=[0, 1, 0], trace=True)
    skewed = algorithm1(Problem(X @ T, build(T), 1), steps=12, start=T[1], trace=True)
    np.testing.assert_allclose(skewed.trace @ np.linalg.inv(T), plain.trace, rtol=1e-5, atol=1e-5)


@each(FLAT)
def test_what_a_flat_set_cannot_see_comes_from_the_median(S):
    problem = Problem(X, S, 15)
    move = algorithm1(problem).mu - np.median(problem.block_means, axis=0)
    assert np.abs(move).max() > 1e-4
    assert abs(move @ np.cross(PLANE[0], PLANE[1])) < 1e-12


@pytest.mark.parametrize("variant", ["tuned", "paper"])
def test_sets_that_ignore_columns(variant):
    for S in (Ellipsoid(factor=np.zeros((3, 1))), Polytope.from_vertices(np.zeros((2, 3)))):
        assert np.isfinite(algorithm1(Problem(X, S, 15), steps=50, variant=variant).mu).all()
    wild = X * [1, 1e300, 1]
    narrow = algorithm1(Problem(X[:, ::2], Ellipsoid.ball(2), 15)).mu
    np.testing.assert_allclose(algorithm1(Problem(wild, Ellipsoid(metric=np.diag([1, 0, 1])), 15)).mu[::2], narrow)


@each(SETS)
@pytest.mark.parametrize("variant", ["tuned", "paper"])
def test_it_stops_at_the_first_short_step(S, variant):
    problem = Problem(100 * X, S, 15)
    path = algorithm1(problem, variant=variant, steps=40, epsilon=0, trace=True).trace
    moves = S.norm(np.diff(path, axis=0))
    epsilon = np.sort(moves)[4:6].mean()
    estimate = algorithm1(problem, variant=variant, epsilon=epsilon, trace=True)
    assert (estimate.stop, estimate.steps) == (Stop.SMALL_STEP, np.argmax(moves < epsilon) + 1)
    np.testing.assert_allclose(estimate.trace, path[: estimate.steps + 1])


@pytest.mark.parametrize("variant", ["tuned", "paper"])
@pytest.mark.parametrize("scale", [1, 1e305])
def test_divergence_is_reported(variant, scale):
    with pytest.warns(ExactFLWarning, match="diverged"):
        estimate = algorithm1(Problem(scale * X, SETS["vertices"], 15), variant=variant, ascent_size=50, trace=True)
    assert estimate.diverged and estimate.stop == "diverged" and np.isfinite(estimate.trace).all()


@pytest.mark.parametrize("scale", [2.0**-400, 2.0**400])
@pytest.mark.parametrize("build", [Polytope, Polytope.from_vertices, lambda M: Ellipsoid(factor=M.T)])
def test_the_size_of_the_set_does_no_harm(build, scale):
    problem = Problem(X, build(scale * MATRIX), 15)
    assert np.array_equal(algorithm1(problem, steps=99).mu, algorithm1(Problem(X, build(MATRIX), 15), steps=99).mu)

    S, square, start = problem.S, norm_within_ball(problem.S.support)[1] ** 2, np.median(problem.block_means, axis=0)
    sizes = (lambda t: 4 / square / t**0.5), (lambda t: min(1, square) / 4 / t**0.5)
    expected = transcription([problem.block_means] * 20, 7, S.norm, S.norm_subgradient, start, start, *sizes)
    printed = algorithm1(problem, variant="paper", steps=20, redraw=False, epsilon=0, trace=True)
    np.testing.assert_allclose(printed.trace, expected, atol=1e-10)


def test_step_sizes_in_each_form_and_edge_cases():
    problem = Problem(X, SETS["box"], 15)
    forms = [algorithm1(problem, steps=30, descent_size=size).mu for size in (0.1, [0.1] * 30, lambda t: 0.1)]
    assert np.array_equal(forms[0], forms[1]) and np.array_equal(forms[0], forms[2])
    assert algorithm1(problem, steps=0, start=[1e300, 2e300, 0]).mu[:2].tolist() == [1e300, 2e300]
    assert not np.array_equal(*(algorithm1(problem, steps=30, redraw=True, rng=seed).mu for seed in (0, 1)))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("variant", "printed"),
        ("steps", -1),
        ("ascent_size", [1, 2]),
        ("ascent_size", "fast"),
        ("descent_size", lambda t: -1),
        ("start", [0, np.nan, 0]),
        ("redraw", "yes"),
        ("average", 2),
        ("epsilon", -1),
        ("trace", None),
        ("rng", "seed"),
    ],
)
def test_bad_arguments_are_named(name, value):
    with pytest.raises(InvalidArgument, match=name):
        algorithm1(Problem(X, SETS["ball"], 15), **{name: value})


def test_a_finite_set_is_refused():
    with pytest.raises(InvalidArgument, match="convex"):
        algorithm1(Problem(X, FiniteSet.axes(3), 15))
