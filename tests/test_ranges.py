from itertools import combinations

import constrained
import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from audit_cases import FLAT_KINDS, KINDS, OBJECTIVES, solved

import exactfl
from exactfl import Ellipsoid, FiniteSet, Interrupted, InvalidArgument, InvalidCertificate, Polytope
from exactfl.analysis import extent, pool
from exactfl.certificate.geometry import geometry_of
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.range import range_bound
from exactfl.numerics.rationals import exactly, rational

pytestmark = pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning:cvxpy")
V = np.array([1.0, -3.0, -2.0])  # In the span of the flat sets.
EVERY_SET = [(kind, False) for kind in KINDS] + [(kind, True) for kind in FLAT_KINDS]


def brute_force_range(case, v, level):
    """One program: every choice of blocks must have a capped average within `level` of mu."""
    problem, matrix, mu = case.result.problem, case.matrix, cp.Variable(3)
    Y, K, trim = problem.block_means, problem.K, problem.trim
    if case.kind == "finite":
        constraints = [cp.abs(matrix @ mu - np.sort(Y @ matrix.T, axis=0)[trim : K - trim].mean(axis=0)) <= level]
    else:
        choices = list(combinations(range(K), K - trim))
        w = cp.Variable((len(choices), K - trim), bounds=[0, 1 / (K - 2 * trim)])
        offsets = cp.vstack([mu - w[number] @ Y[list(choice)] for number, choice in enumerate(choices)])
        y = cp.Variable((len(choices), len(matrix)))
        constraints = {
            "facets": lambda: [y @ matrix == offsets, cp.norm(y, 1, axis=1) <= level],
            "vertices": lambda: [cp.abs(offsets @ matrix.T) <= level],
            "factor": lambda: [cp.norm(offsets @ matrix, 2, axis=1) <= level],
        }[case.kind]()
        constraints.append(cp.sum(w, axis=1) == 1)
    solver = "CLARABEL" if case.kind == "factor" else "HIGHS"
    return [cp.Problem(sense(v @ mu), constraints).solve(solver) for sense in (cp.Minimize, cp.Maximize)]


@pytest.mark.parametrize(("objective", "K"), [("median", 5), ("interquartile", 6)])
@pytest.mark.parametrize(("kind", "flat"), EVERY_SET)
def test_range_is_that_of_brute_force(kind, flat, objective, K):
    case = solved(kind, objective, K, flat)
    least = case.minimum()
    # An ellipsoid's set of minimisers has no interior, which is beyond the reference solver's precision.
    for excess in [0.3 * least] + [0] * (case.kind != "factor"):
        found = case.result.minimizer_range(V, excess=excess, threads=1)
        assert found.status == "optimal"
        assert list(found) == pytest.approx(brute_force_range(case, V, least + excess), abs=2e-6)
        assert found.ends @ V == pytest.approx(list(found), abs=1e-12)
        assert np.all(found.ends_upper <= found.level * (1 + 1.1e-9))
        assert np.all([case.H(end) for end in found.ends] <= found.ends_upper * (1 + 2e-8))


@pytest.mark.parametrize(("objective", "K"), [("median", 5), ("interquartile", 6)])
@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("kind", ["factor", "metric"])
def test_sections_of_an_ellipsoid_give_the_range_of_brute_force(kind, flat, objective, K, monkeypatch):
    monkeypatch.setattr("exactfl.runtime.tuning.FEWEST_SECTION_AXES", 2)
    case = solved(kind, objective, K, flat)
    for excess in 0.05, 3:
        found = case.result.minimizer_range(V, excess=excess)
        assert found.status == "optimal" and found.ends @ V == pytest.approx(list(found), abs=1e-12)
        assert list(found) == pytest.approx(brute_force_range(case, V, case.minimum() + excess), abs=4e-6)
        assert np.all([case.H(end) for end in found.ends] <= found.ends_upper * (1 + 2e-8))
        timed = case.result.minimizer_range(V, excess=excess, time_limit=0)
        assert (
            timed.status == "time_limit" and -np.inf < timed.lower <= found.lower < found.upper <= timed.upper < np.inf
        )


@pytest.mark.parametrize("d", [20, 10_000])
@pytest.mark.parametrize("spread", [0, 1])
@pytest.mark.parametrize("excess", [0, 0.5])
def test_out_of_the_span_of_the_blocks_the_range_follows_pythagoras(d, spread, excess):
    X = np.c_[spread * np.random.default_rng(0).normal(size=(11, d - 1)), np.full(11, 3.0)]
    result = exactfl.solve(X, Ellipsoid.ball(d), 11)
    found = result.minimizer_range(np.eye(1, d, d - 1)[0], excess=excess)
    assert found.status == "optimal" and found.lower <= 3 <= found.upper
    for reach in 3 - found.lower, found.upper - 3:
        assert np.hypot(reach, result.upper) == pytest.approx(found.level, rel=2e-9, abs=1e-12)


@pytest.mark.parametrize("kind", ["factor", "metric"])
def test_an_ellipsoid_has_a_narrow_range_round_its_minimiser(kind):
    result = solved(kind).result
    lower, upper = result.minimizer_range(V)
    assert lower <= V @ result.mu <= upper < lower + 1e-3


@pytest.mark.parametrize("kind", KINDS)
def test_the_floats_of_a_large_problem_give_the_same_range(kind, monkeypatch):
    case = solved(kind, "median", 5, False)
    monkeypatch.setattr("exactfl.runtime.tuning.BRIEF_ENTRIES", 0)
    monkeypatch.setattr("exactfl.certificate.rules.cuts._MOST_EXACT_WORK", 0)
    found = case.result.minimizer_range(V, excess=1)
    assert found.status == "optimal"
    assert list(found) == pytest.approx(brute_force_range(case, V, case.minimum() + 1), abs=2e-6)


@pytest.mark.parametrize("exact", [False, True])
def test_many_minimisers(exact):
    """H is at least 1/4 because of the first two coordinates, which leaves the third free within 1/4."""
    S = Polytope.from_vertices(np.eye(3))
    result = exactfl.solve([[0, 0, 5], [1, 0, 5], [0, 1, 5]], S, 3, exact=exact)
    lower, upper = result.minimizer_range([0, 0, 1])
    assert 4.75 - 1e-8 < lower <= 4.75 and 5.25 <= upper < 5.25 + 1e-8
    assert not exact or (lower, upper) == (4.75, 5.25)


def test_the_complete_search_finds_the_cuts_that_the_local_search_misses(monkeypatch):
    case = solved("facets", "median", 5, False)
    monkeypatch.setattr(pool, "search_at", lambda run, *_, **__: pool.Found(run.geometry.axes(), np.zeros(0)))
    found = case.result.minimizer_range(V, excess=1)
    assert found.status == "optimal"
    assert list(found) == pytest.approx(brute_force_range(case, V, case.minimum() + 1), abs=2e-6)


@pytest.mark.parametrize("kind", FLAT_KINDS)
def test_infinite_where_a_flat_set_cannot_see(kind):
    result = solved(kind, flat=True).result
    assert list(result.minimizer_range([1, 1, 2 + 2**-50])) == [-np.inf, np.inf]
    assert list(result.minimizer_range([0, 0, 0])) == [0, 0]


@pytest.mark.parametrize("S", [Polytope.box(2), Ellipsoid.ball(2), FiniteSet.axes(2)])
def test_a_minimum_of_zero(S):
    result = exactfl.solve(pd.DataFrame({"a": [1.0] * 5, "b": [2.0] * 5}), S, 5)
    assert list(result.minimizer_range(pd.Series({"b": 1, "a": 0}))) == [2, 2]
    assert list(result.minimizer_range([1, 0], excess=0.5)) == pytest.approx([0.5, 1.5])
    assert result.to_cvxpy().solve("HIGHS") == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_stopping_early_leaves_outer_bounds(kind, monkeypatch):
    result = solved(kind).result
    tight, timed = result.minimizer_range(V, excess=1), result.minimizer_range(V, excess=1, time_limit=0)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(pool, "search_at", interrupt)
    with pytest.raises(Interrupted) as caught:
        result.minimizer_range(V, excess=1)
    for found, status in ((timed, "time_limit"), (caught.value.result, "interrupted")):
        assert found.status == status and np.isnan(found.ends).all()
        assert -np.inf < found.lower <= tight.lower and tight.upper <= found.upper < np.inf


@pytest.mark.parametrize(("kind", "flat"), EVERY_SET)
def test_with_no_time_for_a_pivot_floats_give_outer_bounds(kind, flat, monkeypatch):
    result = solved(kind, flat=flat).result
    tight, axes = (result.minimizer_range(V, excess=1, time_limit=limit) for limit in (None, 0))
    monkeypatch.setattr("exactfl.runtime.tuning.PIVOT_SECONDS", 1e9)
    monkeypatch.setattr(extent, "solve_columns", lambda *_: pytest.fail("a system was solved in rationals"))
    boxed, coarse = (result.minimizer_range(V, excess=1, time_limit=limit) for limit in (1000, 0))
    assert boxed.status == coarse.status == "time_limit"
    assert list(boxed) == pytest.approx(list(axes))
    assert -np.inf < coarse.lower <= boxed.lower <= tight.lower and tight.upper <= boxed.upper <= coarse.upper < np.inf


def test_a_loose_solve_is_named_in_the_status():
    result = solved("facets").result
    loose = result.problem.solve(search="local").minimizer_range(V)
    assert loose.status == "loose_minimum"
    assert loose.lower < V @ result.mu < loose.upper


def test_the_rule_refuses_directions_that_do_not_sum_to_v():
    view = View(geometry_of(Polytope.box(2).description), np.array([[1.0, 2.0]]), 0, np.zeros(2))
    assert range_bound(view, np.ones(2), rational(1), np.eye(2), exactly(np.ones(2))) == 5
    with pytest.raises(InvalidCertificate):
        range_bound(view, np.array([1, 1 + 2.0**-52]), rational(1), np.eye(2), exactly(np.ones(2)))


@pytest.mark.parametrize("options", [{"v": [1, 2]}, {"excess": -1}, {"excess": np.nan}, {"tol": 0}, {"threads": 0}])
def test_bad_arguments_are_named(options):
    with pytest.raises(InvalidArgument, match=f"^{next(iter(options))} "):
        solved("facets").result.minimizer_range(**{"v": V} | options)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(("kind", "flat"), EVERY_SET)
def test_the_exported_master_has_valid_cuts_and_the_same_optimum(kind, flat, objective):
    case = solved(kind, objective, 7 + flat, flat)
    master = case.result.to_cvxpy()
    assert master.solve("HIGHS") == pytest.approx(case.result.lower, rel=1e-7)
    master.var_dict["mu"].value, master.var_dict["level"].value = V, 0.0
    assert master.constraints[0].expr.value.max() <= case.H(V) * (1 + 2e-8)


@pytest.mark.parametrize("excess", [0.0, 0.1])
@pytest.mark.parametrize("objective", ["median", "interquartile"])
@pytest.mark.parametrize(("kind", "rows"), [("facets", 12), ("facets", 30), ("vertices", 12), ("vertices", 30)])
def test_a_polytopes_range_in_a_dozen_dimensions(kind, rows, objective, excess):
    rng = np.random.default_rng(rows)
    Y, matrix, v = rng.normal(size=(5, 12)), rng.normal(size=(rows, 12)), rng.normal(size=12)
    S = exactfl.Polytope(matrix) if kind == "facets" else exactfl.Polytope.from_vertices(matrix)
    result = exactfl.solve(Y, S, 5, objective=objective)
    found = result.minimizer_range(v, excess=excess)
    for sign, bound in (-1, found.lower), (1, found.upper):
        inner, outer = (
            constrained.extent(Y, kind, matrix, result.problem.trim, [], sign * v, found.level * room)
            for room in (1, 1 + 2e-6)
        )
        assert inner - 1e-5 <= sign * bound <= outer + 1e-5
    assert found.status == "optimal"
