"""The paper's propositions, Lemma 1 and equation 9, with one side computed directly from its definition."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import trim_mean

from exactfl import datasets, heuristics, theory
from exactfl.errors import InvalidArgument
from exactfl.problem import Problem
from exactfl.sets import Ellipsoid, FiniteSet, Polytope

MATRIX = np.random.default_rng(0).standard_normal((4, 2))
SETS = {
    "ball": Ellipsoid.ball(2),
    "ellipse": Ellipsoid(factor=[[2, 0], [1, 1]]),
    "box": Polytope.box(2),
    "cross": Polytope.cross(2),
    "facets": Polytope(MATRIX),
}
X = datasets.student_t(35, 2, rng=3).X
TRIANGLE = np.array([[0.0, 0], [1, 0], [0, 1]])
AVERAGES = {"median": lambda a: np.median(a, axis=-1), "interquartile": lambda a: trim_mean(a, 0.25, axis=-1)}

each_set = pytest.mark.parametrize("S", SETS.values(), ids=SETS)
each_objective = pytest.mark.parametrize("objective", AVERAGES)


def supremum_over_plane(function, reach=8.0):
    """By grids in polar coordinates, with a search over the radius at each angle, that zoom in on the best angle."""
    angles = np.linspace(0, 2 * np.pi, 721)
    for _ in range(5):
        rays = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
        # Along a ray each function here is a parabola through 0, which two values determine.
        middle, end = function(reach / 2 * rays), function(reach * rays)
        slope, curvature = 4 * middle - end, 4 * middle - 2 * end
        values = function(reach * np.maximum(slope / curvature / 2, 0)[:, None] * rays)
        spacing = angles[1] - angles[0]
        angles = angles[values.argmax()] + np.linspace(-spacing, spacing, 101)
    return values.max()


def minmax_objective(problem, mu):
    """Equation 10's supremum, from the rows' squared losses."""
    membership = np.eye(problem.K)[problem.blocks] / np.bincount(problem.blocks)

    def median_gain(moves):
        gains = ((problem.X - mu) ** 2).sum(axis=-1) - ((problem.X - (mu + moves)[:, None]) ** 2).sum(axis=-1)
        return np.median(gains @ membership, axis=-1)

    return supremum_over_plane(median_gain)


def transform(problem, objective, mu, regulariser):
    def gain(nu):
        return nu @ mu - AVERAGES[objective](nu @ problem.block_means.T) - regulariser(nu) ** 2 / 4

    return supremum_over_plane(gain)


@pytest.mark.parametrize("K", [5, 6, 7])
def test_proposition_1_the_minmax_estimator_is_the_median_one_on_the_ball(K):
    problem = Problem(X, SETS["ball"], K)
    result = problem.solve()
    assert minmax_objective(problem, result.mu) == pytest.approx(result.upper**2, rel=1e-6)
    for mu in result.mu + np.array([[0.1, 0], [-1, 2], [0, -0.01]]):
        assert minmax_objective(problem, mu) == pytest.approx(problem.evaluate(mu).upper ** 2, rel=1e-6)
    search = minimize(lambda mu: minmax_objective(problem, mu), [0, 0], method="Nelder-Mead", options={"maxfev": 60})
    assert result.lower**2 * (1 - 1e-6) <= search.fun


@each_set
@each_objective
def test_proposition_2_holds_with_the_gauge(S, objective):
    problem, mu = Problem(X, S, 7), np.array([0.3, -0.2])
    bounds = {"median": heuristics.G_star, "interquartile": heuristics.F_star}[objective](problem, mu)
    direct = transform(problem, objective, mu, S.gauge)
    assert bounds.lower * (1 - 1e-7) <= direct <= bounds.upper * (1 + 1e-12)
    assert bounds.upper <= bounds.lower * (1 + 1e-8)
    attained = AVERAGES[objective]((mu - problem.block_means) @ bounds.nu) - S.gauge(bounds.nu) ** 2 / 4
    assert attained == pytest.approx(direct, rel=1e-7)


def test_proposition_2_as_printed_solves_the_problem_of_the_polar_set():
    problem = Problem(TRIANGLE, SETS["box"], 3)
    np.testing.assert_allclose(problem.solve().mu, 1 / 3, atol=1e-8)
    at_solution, at_polar_solution = (
        transform(problem, "median", np.full(2, x), problem.S.norm) for x in (1 / 3, 0.25)
    )
    assert at_polar_solution == pytest.approx(1 / 16) and at_solution == pytest.approx(1 / 9)


@pytest.mark.parametrize("value", [0.1, 1 / 3, 0.5, 1e-200, 1e200, 0])
def test_transforms_round_outwards(value):
    bounds = heuristics.regularised_transform(Problem([0.0], Polytope.box(1), 1), [value])
    assert bounds.lower <= Fraction(value) ** 2 <= bounds.upper
    assert math.isfinite(bounds.lower)


def test_a_finite_set_has_no_regularised_transform():
    with pytest.raises(InvalidArgument, match="convex"):
        heuristics.G_star(Problem(X, FiniteSet.axes(2), 7), [0, 0])


@pytest.mark.parametrize("S", [*SETS.values(), FiniteSet(MATRIX)], ids=[*SETS, "finite"])
@each_objective
def test_lemma_1_the_objective_is_the_error_up_to_its_value_at_the_centre(S, objective):
    clean = datasets.student_t(340, 2, centre=[1, -1], rng=1)
    problem = Problem(datasets.far_cluster(clean, 1).X, S, 17, objective=objective)
    at_centre = problem.evaluate(clean.centre)
    for mu in clean.centre + np.array([[0.01, 0], [0.1, -0.2], [-30, 5]]):
        at_mu, error = problem.evaluate(mu), S.norm(mu - clean.centre)
        assert at_mu.lower - at_centre.upper <= error * (1 + 1e-12)
        assert error * (1 - 1e-12) <= at_mu.upper + at_centre.upper
    guarantee = theory.rademacher_rate(S, clean.X, 17, outliers=1, centre=clean.centre, cov=3 * np.eye(2))
    assert guarantee.holds and at_centre.upper <= guarantee.rate
    assert S.norm(problem.solve().mu - clean.centre) <= 2 * at_centre.upper


@pytest.mark.parametrize("K", [1, 6, 7, 35])
def test_equation_9_the_axes_give_the_coordinate_wise_median(K):
    problem = Problem(X, FiniteSet.axes(2), K)
    median = np.median(problem.block_means, axis=0)
    np.testing.assert_allclose(problem.solve().mu, median, atol=1e-12)
    assert problem.evaluate([1, 2]).upper == pytest.approx(np.abs([1, 2] - median).max())


def test_equation_9_fails_for_the_solid_ball():
    problem = Problem(TRIANGLE, SETS["cross"], 3)
    result = problem.solve()
    assert (*result.mu, result.upper) == pytest.approx((0.25, 0.25, 0.25))
    assert problem.evaluate(heuristics.coordinate_median(problem).mu).lower == pytest.approx(0.5)
