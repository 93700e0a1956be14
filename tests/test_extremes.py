"""Degenerate and ill-scaled inputs reach a proved optimum, and so do the tightest goals."""

from dataclasses import replace
from fractions import Fraction

import hard_problems
import numpy as np
import pytest
from hard_problems import OBJECTIVES, ROWS, SCALES, make_trial, solve
from verdicts import exactness_fault, fault, second_checker_fault

import exactfl
from exactfl import Ellipsoid, FiniteSet, Polytope

RATIONAL_SETS = ("facets", "hull", "finite")
TRIANGLE = [[0, 0, 0], [1, 0, 0], [0, 1, 0]]
each_objective = pytest.mark.parametrize("objective", OBJECTIVES)
each_kind = pytest.mark.parametrize("set_name", [*RATIONAL_SETS, "factor", "metric"])


def trials(set_name, objective, rows="continuous", scale="plain", sizes=((6, 2), (7, 3))):
    for seed, (K, d) in enumerate(sizes):
        yield make_trial(seed, set_name=set_name, objective=objective, rows=rows, scale=scale, K=K, d=d)


def assert_solved(trial, **options):
    result = solve(trial, **options)
    assert fault(trial, result, exact=options.get("exact", False)) is None, trial.name
    return result


@each_objective
@each_kind
@pytest.mark.parametrize("rows", [rows for rows in ROWS if rows != "continuous"])
def test_degenerate_rows(rows, set_name, objective):
    for trial in trials(set_name, objective, rows=rows):
        assert_solved(trial)


@each_objective
@each_kind
@pytest.mark.parametrize("scale", [scale for scale in SCALES if scale != "plain"])
def test_extreme_scales(scale, set_name, objective):
    for trial in trials(set_name, objective, scale=scale):
        assert_solved(trial)


@each_objective
@each_kind
@pytest.mark.parametrize("factor", [2.0**-400, 2.0**400])
def test_both_ends_of_the_range_of_scales(factor, set_name, objective):
    for trial in trials(set_name, objective, sizes=[(5, 3)]):
        assert_solved(replace(trial, X=trial.X * factor, factor=factor))


@each_objective
@each_kind
def test_one_row_two_rows_and_one_column(set_name, objective):
    for trial in trials(set_name, objective, sizes=[(1, 1), (1, 4), (2, 1), (2, 4), (8, 1), (9, 1)]):
        # The optimum is 0 in each case, at the trimmed mean of each column.
        result, kept = assert_solved(trial), np.sort(trial.X, axis=0)[trial.trim : len(trial.X) - trial.trim]
        assert result.lower == 0 and result.upper <= result.resolution
        assert result.mu == pytest.approx(kept.mean(axis=0), abs=1e-12)


@each_objective
@each_kind
def test_enough_tied_rows_are_the_estimate_with_an_optimum_of_zero(set_name, objective):
    for trial in trials(set_name, objective):
        trial.X[trial.trim :] = trial.X[-1]
        result = assert_solved(trial)
        assert (result.lower, result.upper, result.mu.tolist()) == (0, 0, trial.X[-1].tolist())


@each_objective
@pytest.mark.parametrize("rows", ["continuous", "small integers"])
def test_repeated_and_slack_facets(rows, objective):
    for trial in trials("slack facets", objective, rows=rows):
        box = exactfl.solve(trial.X, Polytope.box(trial.X.shape[1]), len(trial.X), objective=objective)
        assert assert_solved(trial).upper == pytest.approx(box.upper, rel=2e-9, abs=box.resolution)


@each_objective
@each_kind
@pytest.mark.parametrize("size", [1e8, 1e30, 1e300])
def test_several_outliers_in_one_block(size, set_name, objective):
    (trial,) = trials(set_name, objective, sizes=[(24, 3)])
    trial.X[:3] += size * np.array([[1, -0.5, 0.25], [-1, 0.5, 0.75], [1e-4, 0, -0.3]])
    result = exactfl.solve(trial.X, trial.S(), blocks=np.arange(24) // 3, objective=objective, threads=1)
    assert hard_problems.fault(trial, result, brute=False) is None
    assert second_checker_fault(result) is None
    assert np.abs(result.mu).max() < 10 and result.gap <= 2e-9 * result.upper


@each_objective
@pytest.mark.parametrize("set_name", [*RATIONAL_SETS, "flat hull"])
@pytest.mark.parametrize(
    "kind", [{}, {"rows": "zeros and ones"}, {"rows": "near ties"}, {"scale": "outliers"}, {"scale": "units"}], ids=str
)
def test_an_exact_solve_has_equal_bounds(kind, set_name, objective):
    for trial in trials(set_name, objective, **kind):
        result = assert_solved(trial, exact=True)
        claim = exactfl.verify(result.certificate, threads=1)
        assert (claim.exact_lower, claim.exact_upper) == (result.exact_value, result.exact_value)
        assert claim.exact_mu == result.exact_mu


@pytest.mark.parametrize(
    ("S", "optimum"),
    [
        (FiniteSet.axes(3), Fraction(0)),
        (Polytope.cross(3), Fraction(1, 4)),
        (Polytope.box(3), Fraction(1, 3)),
        (Polytope.from_vertices([[1, 0, 0], [0, 1, 0], [1, 1, 0]]), Fraction(1, 3)),
        (Polytope.from_vertices([[1, 0, 0], [0, 1, 0], [1, 1, 1e-100]]), Fraction(1, 4)),
    ],
    ids=str,
)
def test_exact_closed_forms(S, optimum):
    result = exactfl.solve(TRIANGLE, S, 3, exact=True)
    assert (result.exact_value, result.exact_mu[:2]) == (optimum, (optimum, optimum))
    assert exactness_fault(result) is None


@each_objective
def test_an_exact_solve_of_255_blocks_in_the_plane(objective):
    (trial,) = trials("box", objective, sizes=[(255, 2)])
    exact, rounded = solve(trial, exact=True), solve(trial)
    claim = exactfl.verify(exact.certificate, X=trial.X)
    assert exact.status == rounded.status == "optimal"
    assert rounded.lower <= claim.exact_lower == exact.exact_value == claim.exact_upper <= rounded.upper
    assert rounded.exact_mu is rounded.exact_value is None


@pytest.mark.parametrize(
    ("S", "options", "message"),
    [
        (Ellipsoid.ball(3), {}, "irrational in general"),
        (Ellipsoid(metric=np.eye(3)), {}, "irrational in general"),
        (Polytope.box(3), {"search": "local"}, "needs search='complete'"),
    ],
)
def test_an_exact_solve_is_refused_where_it_cannot_be_had(S, options, message):
    with pytest.raises(exactfl.InvalidArgument, match=message):
        exactfl.solve(TRIANGLE, S, 3, exact=True, **options)


@each_objective
@each_kind
def test_the_smallest_tolerance(set_name, objective):
    for trial in trials(set_name, objective):
        result = assert_solved(trial, tol=1e-12)
        assert result.gap <= 1e-12 * result.upper + result.resolution
        assert result.resolution < 1e-12


@pytest.mark.filterwarnings("ignore:.*nearly flat")
@pytest.mark.parametrize(
    ("seed", "set_name"), [(16384, None), (18536, None), (1096, "factor"), (1439, "flat metric"), (1783, "flat factor")]
)
def test_a_minimiser_that_needs_hundreds_of_digits(seed, set_name):
    """More outliers than are trimmed drag it out to where H is far below its rounding."""
    trial = make_trial(seed, set_name=set_name)
    assert fault(trial, solve(trial)) is None
