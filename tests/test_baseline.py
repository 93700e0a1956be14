"""The benchmark's baseline finds true optima, or its timings would mean nothing."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from exactfl.problem import Problem
from exactfl.sets import Ellipsoid, Polytope

PACKAGES = {"highs": "highspy", "scip": "pyscipopt", "gurobi": "gurobipy"}
SETS = [
    (Polytope.box(2), 1 / 3, "highs"),
    (Polytope.cross(2), 1 / 4, "highs"),
    (Polytope([[1, 1], [1, -1]]), 1 / 4, "gurobi"),
    (Ellipsoid.ball(2), 1 - 0.5**0.5, "scip"),
    (Ellipsoid.ball(2), 1 - 0.5**0.5, "gurobi"),
]


@pytest.fixture
def baseline(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return import_module("baseline")


@pytest.mark.parametrize(("S", "optimum", "solver"), SETS)
def test_known_optima_of_a_triangle(baseline, S, optimum, solver):
    pytest.importorskip(PACKAGES[solver])
    outcome = baseline.solve(Problem([[0, 0], [1, 0], [0, 1]], S, 3), solver)
    assert outcome.finished and outcome.lower == pytest.approx(optimum, rel=2e-6)


@pytest.mark.parametrize(("K", "objective"), [(9, "median"), (8, "median"), (9, "interquartile")])
@pytest.mark.parametrize(("S", "solver"), [(S, solver) for S, _, solver in SETS])
def test_the_big_m_oracle_matches_a_sweep_of_directions(baseline, S, solver, K, objective):
    pytest.importorskip(PACKAGES[solver])
    Y, mu = np.random.default_rng(K).standard_t(2, size=(K, 2)), np.array([0.1, -0.2])
    problem = Problem(Y, S, K, objective=objective)
    angles = np.linspace(0, 2 * np.pi, 80_001)
    directions = np.c_[np.cos(angles), np.sin(angles)]
    kept = np.sort(directions @ (mu - Y).T)[:, problem.trim : K - problem.trim]
    H = (kept.mean(axis=1) / S.gauge(directions)).max()
    oracles = baseline.Oracles(problem, solver, deadline=baseline.time.perf_counter() + 600)
    assert oracles.complete_search(mu, 0.999 * H)
    assert not oracles.complete_search(mu, 1.001 * H)


def test_the_cap_leaves_it_unfinished(baseline):
    assert not baseline.solve(Problem(np.eye(2), Polytope.box(2), 2), "highs", time_limit=0).finished
