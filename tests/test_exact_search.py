"""The search in exact arithmetic: its oracle, its sides, and the problems that only it can finish."""

import itertools
from dataclasses import replace

import brute_force
import numpy as np
import pytest
from hard_problems import OBJECTIVES, fault, make_trial, solve
from verdicts import second_checker_fault

from exactfl import Problem
from exactfl.certificate.format.opcodes import DROPPED, FREE, KEPT
from exactfl.certificate.geometry import geometry_of
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.heights import exact_trimmed_means
from exactfl.numerics.rationals import ZERO, nearest
from exactfl.search.oracles.exact import exact_oracle
from exactfl.search.scaled import ScaledProblem
from exactfl.search.subsets.exact import ExactSearch
from exactfl.search.subsets.exact_sides import ExactSides

each_objective = pytest.mark.parametrize("objective", OBJECTIVES)
each_convex_kind = pytest.mark.parametrize("set_name", ["facets", "hull", "factor", "metric", "flat factor"])


@each_objective
@each_convex_kind
@pytest.mark.parametrize("rows", ["continuous", "small integers", "repeated rows"])
def test_the_oracle_over_every_choice_of_blocks_gives_brute_forces_value(rows, set_name, objective):
    trial = make_trial(1, set_name=set_name, objective=objective, rows=rows, scale="plain", K=7, d=3)
    mu, rng = np.array([0.3, -0.2, 0.1]), np.random.default_rng(0)
    view = View(geometry_of(trial.S().description), trial.X, trial.trim, mu)
    model, values = ScaledProblem(view, 2), []
    oracle = exact_oracle(view, model)
    for dropped in itertools.combinations(range(7), trial.trim):
        kept = ~np.isin(range(7), dropped)
        answer = oracle.solve(rng.normal(size=model.width), kept)
        weights = {k: weight for k, weight in answer.terms.items() if k < 7}
        assert kept[list(weights)].all() and sum(weights.values(), ZERO) == view.middle and max(weights.values()) <= 1
        assert nearest(exact_trimmed_means(view, answer.direction[None])[0]) >= nearest(answer.value) * (1 - 1e-15)
        assert view.geometry.gauge_exactly(answer.direction) <= 1 + ZERO + view.middle / (ZERO + 2**100)
        values.append(nearest(answer.value))
    kind = trial.kind.replace("metric", "factor")
    assert max(values) == pytest.approx(brute_force.value(trial.X, kind, trial.matrix, trial.trim, mu), rel=1e-6)


@pytest.mark.parametrize("seed", range(30))
def test_sides_agree_with_every_real_direction(seed):
    rng = np.random.default_rng(seed)
    d = 1 + seed % 3
    Y, direction = rng.integers(-2, 3, (24, d)), rng.integers(-1, 2, d)
    truth = np.full(24, KEPT, np.int8)
    truth[np.lexsort([-np.arange(24), *Y.T[::-1], Y @ direction])[: rng.integers(4, 20)]] = DROPPED
    sides, status = ExactSides(Y * 2.0 ** rng.choice([-900, 0, 900], d)), np.full(24, FREE, np.int8)
    simplex, deduced = sides.first, 0
    for k in rng.permutation(24):
        status[k] = truth[k]
        simplex, blocks, marks, _ = sides.follow(status, simplex)
        assert truth[blocks].tolist() == marks
        deduced += len(blocks)
    assert deduced


def test_sides_find_a_dropped_block_between_kept_ones_at_any_scale():
    sides = ExactSides(np.array([[-1e300, 1.0], [1e300, 3.0], [0.0, 2.0], [5.0, 7.0]]))
    assert sides.follow(np.array([KEPT, KEPT, DROPPED, FREE]), sides.first)[1:3] == ([2], [KEPT])


@each_convex_kind
@pytest.mark.parametrize("rows", ["continuous", "small integers", "rows on a line"])
def test_a_tree_made_wholly_with_exact_sides_proves_the_same_optimum(rows, set_name, monkeypatch):
    trial = make_trial(2, set_name=set_name, objective="interquartile", rows=rows, scale="plain", K=17, d=2)
    usual = solve(trial)
    monkeypatch.setattr(ExactSearch, "whole_work", -1.0)
    result = solve(trial)
    assert fault(trial, result, brute=False) is None and second_checker_fault(result) is None
    assert result.upper == pytest.approx(usual.upper, rel=2e-9, abs=usual.resolution)


@each_objective
@pytest.mark.parametrize("set_name", ["box", "hull", "ball"])
def test_opposed_outliers_give_the_limit_of_moderate_ones(set_name, objective):
    results = []
    for size in (1e7, 1e200):
        trial = make_trial(3, set_name=set_name, objective=objective, rows="continuous", scale="plain", K=21, d=3)
        trial.X[:5, 0] = size * np.array([1, -1, 1, -1, -1])
        results.append(solve(trial))
        assert fault(trial, results[-1], brute=False) is None
    assert second_checker_fault(results[1]) is None
    assert results[1].upper == pytest.approx(results[0].upper, rel=1e-5)


@pytest.mark.parametrize("seed", [249, 298, 308, 338, 420, 439, 468, 491, 573])
def test_near_ties_beside_outliers_at_31_blocks(seed):
    trial = make_trial(seed, K=31, d=3)
    assert fault(trial, solve(trial), brute=False) is None


@pytest.mark.parametrize(
    ("trial", "tol"),
    [
        pytest.param(make_trial(4523, scale="outliers"), 1e-9, id="a valley that outliers barely tilt"),
        pytest.param(make_trial(2343), 1e-12, id="a curved valley"),
        pytest.param(make_trial(5488, scale="outliers"), 1e-9, id="nearly parallel exact cuts"),
        pytest.param(make_trial(671), 1e-9, id="a valley that ends at a cut which floats found"),
        pytest.param(make_trial(2701, scale="plain"), 1e-9, id="an optimum of 0 between two groups of copies"),
        pytest.param(make_trial(3272), 1e-9, id="an optimum of 0 where most blocks lie"),
        pytest.param(make_trial(3836), 1e-12, id="an optimum far below the first unit"),
    ],
)
def test_descents_that_floats_cannot_finish(trial, tol):
    result = solve(trial, tol=tol)
    assert fault(trial, result, brute=False) is None and second_checker_fault(result) is None


def test_exact_pieces_give_one_proof_on_any_number_of_threads():
    trial = make_trial(573, K=31, d=3)
    problem = Problem(trial.X, trial.S(), 31)
    one, two = (problem.solve(threads=threads).certificate.points[0].upper.tree.chunks for threads in (1, 2))
    assert [chunk.words.tolist() for chunk in one] == [chunk.words.tolist() for chunk in two]


@each_objective
@pytest.mark.parametrize("kind", ["factor", "metric", "vertices"])
def test_huge_outliers_that_the_set_cannot_see_change_nothing(kind, objective):
    L = np.array([[-4.0, 2], [4, -2], [-3, 4]])
    trial = make_trial(4, objective=objective, rows="continuous", scale="plain", K=21, d=3)
    trial = replace(trial, kind=kind, matrix=L.T if kind == "vertices" else L)
    trial.X[:6, :2] = 0.0
    usual = solve(trial)
    trial.X[:6, :2] = np.array([1e20, -1e40, 1e200, 3e200, -1e300, 1e300])[:, None]
    result = solve(trial)
    assert fault(trial, result, brute=False) is None and second_checker_fault(result) is None
    assert result.upper == pytest.approx(usual.upper, rel=2e-9)
