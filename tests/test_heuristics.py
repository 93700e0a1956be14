"""What every heuristic promises, and the classical ones against independent computation."""

import dataclasses
import pickle
from functools import partial

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import trim_mean

from exactfl import heuristics
from exactfl.errors import ExactFLWarning, InvalidArgument
from exactfl.heuristics import Stop
from exactfl.problem import Problem
from exactfl.sets import Ellipsoid, FiniteSet, Polytope

ROBUST = {
    "algorithm1": partial(heuristics.algorithm1, steps=600),
    "redrawn": partial(heuristics.algorithm1, steps=200, redraw=True),
    "coordinate_median": heuristics.coordinate_median,
    "geometric_median": heuristics.geometric_median,
    "minmax_mom": partial(heuristics.minmax_mom, steps=600),
    "spectral_filter": heuristics.spectral_filter,
}
EQUIVARIANT = ROBUST | {"mean": heuristics.mean}
ALL = EQUIVARIANT | {"paper": partial(heuristics.algorithm1, steps=200, variant="paper")}
OBJECTIVES = ["median", "interquartile"]


def each(methods):
    return pytest.mark.parametrize("method", methods.values(), ids=methods)


def rows(N=93, d=3, seed=0):
    return np.random.default_rng(seed).standard_t(4, (N, d))


def on_ball(X, K=None, **options):
    X = np.asarray(X, dtype=float)
    return Problem(X, Ellipsoid.ball(X.shape[1]), K or len(X), **options)


@each(ALL)
def test_an_estimate_is_frozen_repeatable_and_holds_its_problem(method):
    problem = on_ball(rows(), 31)
    estimate = method(problem)
    assert estimate.problem is problem
    assert np.array_equal(estimate.mu, method(problem).mu)
    assert estimate.method in repr(estimate) and "optimal" not in repr(estimate)
    with pytest.raises(dataclasses.FrozenInstanceError):
        estimate.mu = np.zeros(3)
    for copy in (estimate, pickle.loads(pickle.dumps(estimate))):
        assert np.array_equal(copy.mu, estimate.mu) and not copy.mu.flags.writeable
    with pytest.raises(InvalidArgument, match="problem"):
        method(rows())


@each(ALL)
@pytest.mark.parametrize("scale", [2.0**-400, 2.0**400])
def test_powers_of_two_change_no_digit(method, scale):
    assert np.array_equal(method(on_ball(scale * rows(), 31)).mu, scale * method(on_ball(rows(), 31)).mu)


@each(EQUIVARIANT)
@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(("K", "S"), [(16, Polytope.box(3)), (31, Polytope.cross(3)), (31, Ellipsoid.ball(3))])
def test_estimates_follow_shifts_and_rescalings(method, objective, K, S):
    shift = np.array([1e3, -7.0, 0.1])
    moved = method(Problem(3.7 * rows() + shift, S, K, objective=objective))
    original = method(Problem(rows(), S, K, objective=objective))
    np.testing.assert_allclose(moved.mu, 3.7 * original.mu + shift, rtol=0, atol=1e-8)


@each(ROBUST | {"paper": ALL["paper"]})
@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("scale", [2.0**-400, 1.0])
def test_huge_outliers_do_no_harm(method, objective, scale):
    X = scale * (1 + rows())
    X[[0, 15, 46]] = 1e300
    X[[1, 2]] = [-1e300, 1e150, 0], [0, 0, 1e300]
    for K in (31, 93):
        assert np.abs(method(on_ball(X, K, objective=objective)).mu / scale - 1).max() < 0.6


@each(ROBUST)
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_tie_of_all_the_kept_blocks_is_found_exactly(method, objective):
    X = np.tile([0.1, -3.0], (16, 1))
    assert method(on_ball(X, objective=objective)).mu.tolist() == [0.1, -3.0]
    X[[0, 7, 8]] = [5, 5], [1e300, 0], [-2, 1]
    assert method(on_ball(X, objective=objective)).mu.tolist() == [0.1, -3.0]


@each(ALL)
@pytest.mark.parametrize(("N", "d", "K"), [(1, 1, 1), (5, 2, 1), (2, 1, 2), (4, 9, 2), (6, 20, 3), (40, 2, 40)])
def test_odd_shapes_and_lattice_data(method, N, d, K):
    X = np.random.default_rng(N).integers(-1, 2, (N, d))
    assert np.abs(method(on_ball(X, K)).mu).max() <= 2


def test_mean_weights_unequal_blocks():
    X = rows(10)
    problem = Problem(X, FiniteSet.axes(3), blocks=[0] * 7 + [1, 1, 2])
    np.testing.assert_allclose(heuristics.mean(problem).mu, X.mean(axis=0), atol=1e-15)
    assert heuristics.mean(on_ball(np.full((50, 1), 1e307))).mu == 1e307


@pytest.mark.parametrize("K", [8, 9])
def test_coordinate_median(K):
    problem = on_ball(rows(), K, objective="interquartile")
    assert np.array_equal(heuristics.coordinate_median(problem).mu, np.median(problem.block_means, axis=0))


@pytest.mark.parametrize("seed", range(6))
def test_geometric_median_matches_a_general_minimiser(seed):
    X = rows(5 + 4 * seed, 2 + seed % 3, seed)

    def cost(x):
        return np.linalg.norm(X - x, axis=1).sum()

    estimate = heuristics.geometric_median(on_ball(X))
    reference = minimize(cost, X.mean(axis=0), method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-13})
    assert estimate.stop == Stop.SMALL_STEP
    assert cost(estimate.mu) <= reference.fun + 1e-12


def test_geometric_median_at_and_next_to_a_point():
    # The Fermat point sees each side at 120°, or is the vertex of an angle that wide.
    for height in (0.2, 3**-0.5, 3**-0.5 + 1e-6, 2):
        mu = heuristics.geometric_median(on_ball([[-1, 0], [1, 0], [0, height]])).mu
        np.testing.assert_allclose(mu, [0, min(height, 3**-0.5)], atol=1e-9)
    # The start is a data point, which is not the answer.
    mu = heuristics.geometric_median(on_ball([[0, 0], [1, 0], [0, 1]])).mu
    np.testing.assert_allclose(mu, (3 - 3**0.5) / 6, atol=1e-9)
    assert heuristics.geometric_median(on_ball(rows()), steps=2).stop == Stop.STEP_LIMIT


def test_minmax_mom_takes_the_steps_of_equation_10():
    Y = np.random.default_rng(3).uniform(-1, 1, (9, 2))
    estimate = heuristics.minmax_mom(on_ball(Y), steps=40, descent_size=0.1, ascent_size=0.2, start=[1, 2], trace=True)

    pulls = 1e-4 * (Y - np.median(Y, axis=0))

    def median_block(mu, nu):
        return Y[np.argsort(((Y - mu) ** 2).sum(axis=1) - ((Y - nu) ** 2).sum(axis=1))[4]]

    # At first μ = ν, every block ties, and any is a median.
    nu, mu = estimate.trace[:2]
    assert np.abs(nu - 0.1 * 2 * (nu - Y - pulls[1]) - mu).max(axis=1).min() < 1e-14
    for t in range(1, 40):
        nu = nu - 0.2 * 2 * (nu - median_block(mu, nu) - pulls[t % 9])
        mu = mu - 0.1 * 2 * (mu - median_block(mu, nu) - pulls[(t + 1) % 9])
        np.testing.assert_allclose(mu, estimate.trace[t + 1], atol=1e-13)
    with pytest.warns(ExactFLWarning, match="diverged"):
        assert heuristics.minmax_mom(on_ball(Y), descent_size=5).diverged


@pytest.mark.parametrize(("K", "d"), [(60, 3), (30, 40), (3000, 5)])
def test_spectral_filter_removes_a_cluster_and_little_else(K, d):
    Y = np.random.default_rng(K).uniform(-1, 1, (K, d))
    clean = Y[K // 5 :].copy()
    Y[: K // 5] += 30 / np.sqrt(d)
    estimate = heuristics.spectral_filter(on_ball(Y), threshold=4)
    np.testing.assert_allclose(estimate.mu, clean.mean(axis=0), atol=0.15 / K**0.5)
    assert estimate.stop == Stop.SMALL_VARIANCE


def test_spectral_filter_keeps_to_its_budget():
    problem = on_ball([[0], [1], [2], [3], [50], [900]])
    for budget, expected in enumerate([956 / 6, 56 / 5, 1.5]):
        estimate = heuristics.spectral_filter(problem, threshold=0, max_removed=budget)
        assert estimate.mu == pytest.approx(expected) and estimate.stop == Stop.REMOVAL_LIMIT


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("K", [1, 2, 7, 12])
def test_trimmed_mean_and_gradient(objective, K):
    problem = on_ball(rows(), K, objective=objective)
    directions, mu = rows(20, seed=1).reshape(4, 5, 3), np.array([1.0, 2, 3])
    projections = directions @ (problem.block_means - mu).T
    expected = np.median(projections, axis=-1) if objective == "median" else trim_mean(projections, 0.25, axis=-1)
    np.testing.assert_allclose(heuristics.trimmed_mean(problem, directions, about=mu), expected, atol=1e-13)
    assert heuristics.trimmed_mean(problem, directions[0, 0]) == pytest.approx(expected[0, 0] + directions[0, 0] @ mu)

    nudges = 1e-7 * np.eye(3)
    ahead, behind = (heuristics.trimmed_mean(problem, directions[..., None, :] + s * nudges) for s in (1, -1))
    np.testing.assert_allclose(
        heuristics.trimmed_mean_gradient(problem, directions), (ahead - behind) / 2e-7, atol=1e-7
    )


def test_trimmed_mean_where_projections_would_overflow():
    problem = on_ball([[1e300, -1e300], [1, 2], [3, 4], [-1e300, 0], [1e300, 1e300]])
    assert heuristics.trimmed_mean(problem, [2.0**400, 2.0**400]) == 3 * 2.0**400
    assert heuristics.trimmed_mean_gradient(problem, [2.0**400, 2.0**400]).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("method", "name", "value"),
    [
        (heuristics.geometric_median, "tol", -1),
        (heuristics.geometric_median, "steps", 1.5),
        (heuristics.minmax_mom, "ascent_size", 0),
        (heuristics.minmax_mom, "start", [0, 0]),
        (heuristics.spectral_filter, "threshold", np.nan),
        (heuristics.spectral_filter, "max_removed", 31),
        (heuristics.trimmed_mean, "directions", [1, 2]),
        (heuristics.trimmed_mean_gradient, "directions", [1, 2, np.inf]),
    ],
)
def test_bad_arguments_are_named(method, name, value):
    with pytest.raises(InvalidArgument, match=name):
        method(on_ball(rows(), 31), **{name: value})
