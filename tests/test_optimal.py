"""What "optimal" means where floats are coarse: mu is the rounding of a point within `tol` of the minimum."""

from fractions import Fraction

import numpy as np
import pytest

import exactfl
from exactfl import Ellipsoid, FiniteSet, Polytope, Problem

G = np.random.default_rng
MEMBERS = G(5).normal(size=(7, 3))
SETS = {"box": Polytope.box(3), "hull": Polytope.from_vertices(MEMBERS), "finite": FiniteSet(MEMBERS)}


def timestamps(offset=1.7e18, spread=3e16, N=620):
    rng = G(2)
    return np.c_[offset + spread * rng.random(N), rng.normal(size=(N, 2))]


def assert_within_tol(result, tol=1e-9):
    """By the rationals that `verify` reads from the proof, with no allowance for rounding."""
    claim = exactfl.verify(result.certificate)
    assert result.status == "optimal"
    assert claim.exact_upper - claim.exact_lower <= Fraction(tol) * claim.exact_upper
    assert list(map(float, claim.exact_mu)) == result.mu.tolist()
    assert (claim.lower, claim.upper) == (result.lower, result.upper)
    assert result.gap <= tol * result.upper + result.resolution
    return claim


def test_a_column_of_timestamps_does_not_excuse_the_others():
    problem = Problem(timestamps(), Polytope.box(3), 31)
    result, minimum = problem.solve(), problem.solve(exact=True).exact_value
    assert_within_tol(result)
    assert result.lower == pytest.approx(float(minimum), rel=1e-9) == result.upper


@pytest.mark.parametrize("objective", ["median", "interquartile"])
@pytest.mark.parametrize(("offset", "spread"), [(1.7e18, 3e16), (1.7e18, 1e3), (0, 1e12), (1e15, 1), (0, 1e100)])
@pytest.mark.parametrize("name", SETS)
def test_columns_in_units_far_apart_reach_the_exact_minimum(name, offset, spread, objective):
    problem = Problem(timestamps(offset, spread, 45), SETS[name], 9, objective=objective)
    claim, minimum = assert_within_tol(problem.solve()), problem.solve(exact=True).exact_value
    assert claim.exact_lower <= minimum <= claim.exact_upper


@pytest.mark.parametrize("objective", ["median", "interquartile"])
@pytest.mark.parametrize(("offset", "spread"), [(1.7e18, 3e16), (0, 1e12), (1e15, 1), (0, 1e100)])
def test_so_does_a_ball(offset, spread, objective):
    assert_within_tol(exactfl.solve(timestamps(offset, spread, 45), Ellipsoid.ball(3), 9, objective=objective))


@pytest.mark.parametrize(("S", "minimum"), [(Polytope.box(2), 2 / 3), (Ellipsoid.ball(2), 2 - 2**0.5)])
def test_a_minimiser_between_floats_is_rounded_and_its_bound_is_widened(S, minimum):
    problem = Problem(np.array([[0, 0], [2, 0], [0, 2]]) + 2.0**53, S, 3)
    result = problem.solve()
    assert_within_tol(result)
    assert result.lower == pytest.approx(minimum, rel=1e-9) and result.mu.tolist() == [2.0**53] * 2
    assert problem.evaluate(result.mu).lower <= result.upper <= minimum + result.resolution + 1e-9


@pytest.mark.parametrize("S", [Polytope.box(3), Ellipsoid.ball(3)], ids=["box", "ball"])
def test_a_value_is_as_exact_as_a_minimum(S):
    problem = Problem(timestamps(N=45), S, 9)
    value = problem.evaluate(np.median(problem.block_means, axis=0))
    assert value.status == "optimal" and 0.1 < value.upper < 10 and value.gap <= 1e-9 * value.upper


def test_a_minimum_below_the_rounding_of_every_column_counts_as_zero():
    half = G(0).normal(size=(20, 30))
    result = exactfl.solve(np.vstack([0.1 + half, 0.1 - half]), Ellipsoid.ball(30), 40)
    assert result.status == "optimal" and result.upper < 1e-12 and result.gap <= result.resolution
