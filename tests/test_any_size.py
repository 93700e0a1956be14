"""Stopped and local solves, at sizes past any proof and at sizes where the answer is known."""

from functools import cache
from itertools import pairwise

import hard_problems
import numpy as np
import pytest

import exactfl
from exactfl import Ellipsoid, Polytope, Problem
from exactfl.runtime import tuning
from exactfl.runtime.deadline import Deadline
from exactfl.solver import api
from exactfl.solver.run import Run

pytestmark = pytest.mark.filterwarnings("error")
SETS = {
    "ball": Ellipsoid.ball,
    "metric": lambda d: Ellipsoid(metric=np.diag(np.arange(1.0, d + 1)) + 1),
    "box": Polytope.box,
    "facets": lambda d: Polytope(np.random.default_rng(1).normal(size=(2 * d, d))),
    "vertices": lambda d: Polytope.from_vertices(np.random.default_rng(1).normal(size=(2 * d, d))),
}


def problem_of(name, K, d, objective="median"):
    Y = np.random.default_rng([K, d]).normal(size=(K, d))
    Y[: K // 10] += 6
    return Problem(Y, SETS[name](d), K, objective=objective)


@pytest.fixture
def brief(monkeypatch):
    """The same course of work, but a tenth as long."""
    for name in "FIRST_STAGE_WORK", "LOCAL_WORK", "MOST_SPECTRAL_WORK", "MOST_LOCAL_VALUE_WORK", "FIRST_MARK":
        monkeypatch.setattr(tuning, name, getattr(tuning, name) / 10)
    monkeypatch.setattr(tuning, "LEAST_LOOSE_WORK", tuning.LEAST_LOOSE_WORK / 10)
    monkeypatch.setattr(tuning, "WIDEST_BATCH", 32)


@pytest.fixture
def work_as_time(monkeypatch):
    """A second is 1e9 units of work."""
    spent, spend, enter = [0.0], Run.spend, Run.__enter__
    monkeypatch.setattr(Run, "spend", lambda run, work: (spend(run, work), spent.__setitem__(0, run.work / 1e9))[0])
    monkeypatch.setattr(Run, "__enter__", lambda run: spent.__setitem__(0, 0.0) or enter(run))
    monkeypatch.setattr(Deadline, "elapsed", property(lambda _: spent[0]))


def assert_verified(outcome):
    claim = exactfl.verify(outcome.certificate, problem=outcome.problem)
    assert (claim.lower, claim.upper) == (outcome.lower, outcome.upper)


@pytest.mark.parametrize(
    ("name", "objective", "most"),
    [
        ("ball", "median", 1.8),
        ("metric", "interquartile", 2.4),
        ("box", "interquartile", 2.8),
        ("facets", "median", 3.2),
        ("vertices", "median", 4.0),
    ],
)
def test_a_local_solve_past_the_frontier_is_tight_and_beats_the_cheap_estimators(name, objective, most, brief):
    problem = problem_of(name, 101, 24, objective)
    result = problem.solve(search="local", threads=1)
    assert result.status == "local" and result.upper < most * result.lower
    assert_verified(result)
    cheap = [np.median(problem.X, axis=0), problem.X.mean(axis=0)]
    report = exactfl.audit(result, cheap, search="local", threads=1)
    assert report.statuses == ("local", "local") and report.statistics.nodes == 0
    assert (report.excess_estimate > 0).all() and (report.excess_estimate <= report.excess_upper).all()
    assert exactfl.verify(report.certificate).value_upper.tolist() == report.value_upper.tolist()


@pytest.mark.parametrize(("name", "K", "d"), [("ball", 101, 40), ("ball", 55, 24), ("box", 63, 14)])
def test_more_time_continues_the_same_course(name, K, d, brief, work_as_time):
    problem = problem_of(name, K, d)
    results = [problem.solve(time_limit=limit, threads=threads) for limit, threads in [(0.05, 1), (0.15, 2), (0.4, 1)]]
    for short, long in pairwise(results):
        bounds, more = ([snapshot[1:3] for snapshot in result.history] for result in (short, long))
        assert bounds == more[: len(bounds)]
    assert all(a.lower <= b.lower and b.upper <= a.upper for a, b in pairwise(results[-1].history))
    assert results[-1].upper < 2.5 * results[-1].lower
    assert_verified(results[-1])


def test_a_solve_with_no_limit_has_good_bounds_by_the_time_that_it_warns(brief):
    with pytest.raises(exactfl.ExactFLWarning, match="over an hour"):
        problem_of("ball", 201, 40).solve(progress=(seen := []).append, threads=1)
    assert seen[-1].upper < 2 * seen[-1].lower


def test_ctrl_c_keeps_the_bounds_and_the_directions(brief):
    def press(snapshot):
        if snapshot.upper < 2 * snapshot.lower:
            raise KeyboardInterrupt

    with pytest.raises(exactfl.Interrupted) as caught:
        problem_of("ball", 101, 200).solve(progress=press)
    assert_verified(result := caught.value.result)
    assert result.upper < 2 * result.lower and len(result.certificate.hints.cuts)


@cache
def solved(name, objective):
    return problem_of(name, 21, 9, objective).solve(tol=1e-6)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize(("name", "objective"), [("ball", "interquartile"), ("box", "median"), ("vertices", "median")])
def test_estimates_are_near_the_exact_answer(name, objective, large, monkeypatch):
    exact = solved(name, objective)
    problem = exact.problem
    points = np.array([np.median(problem.X, axis=0), problem.X[2:].mean(axis=0)])
    truth = exactfl.audit(exact, points)
    assert truth.relative_estimate == pytest.approx(truth.relative_lower, abs=1e-4) and "estimate" not in repr(truth)

    monkeypatch.setattr(api, "is_large", lambda *_: large)
    monkeypatch.setattr(tuning, "FIRST_STAGE_WORK", 5e6)
    monkeypatch.setattr(tuning, "WIDEST_BATCH", 32)
    report = exactfl.audit(problem.solve(search="local"), points, search="local")
    assert report.relative_estimate == pytest.approx(truth.relative_lower, abs=0.02)
    assert report.excess_estimate == pytest.approx(truth.excess_lower, abs=0.02 * exact.upper)
    assert (report.excess_lower <= truth.excess_upper).all() and (truth.excess_lower <= report.excess_upper).all()
    assert "not proved" in repr(report) and list(report.to_frame()["relative_estimate"]) == [*report.relative_estimate]

    value = problem.evaluate(points[0], search="local")
    assert value.status == "local" and 0.98 * truth.value_lower[0] <= value.lower <= truth.value_upper[0] <= value.upper
    assert_verified(value)


@pytest.mark.parametrize("seed", range(24))
def test_hard_problems_are_still_solved_when_they_take_the_path_of_large_ones(seed, monkeypatch):
    monkeypatch.setattr(api, "is_large", lambda *_: True)
    monkeypatch.setattr(tuning, "FIRST_STAGE_WORK", 1e5)
    monkeypatch.setattr(tuning, "WIDEST_BATCH", 16)
    trial = hard_problems.make_trial(seed)
    result = hard_problems.solve(trial)
    assert hard_problems.fault(trial, result) is None
    value = result.problem.evaluate(result.mu, search="local", threads=1)
    assert value.lower <= result.upper and result.lower <= value.upper


def test_a_bad_search_is_refused():
    result = solved("box", "median")
    for call in result.problem.evaluate, lambda mu, **options: exactfl.audit(result, mu, **options):
        with pytest.raises(exactfl.InvalidArgument, match="search must be"):
            call(result.mu, search="fast")
