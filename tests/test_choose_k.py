"""Both ways of choosing the number of blocks."""

from math import exp

import numpy as np
import pytest

from exactfl import Problem, datasets, theory
from exactfl.errors import InvalidArgument
from exactfl.sets import Ellipsoid, FiniteSet, Polytope

SETS = [Ellipsoid.ball(2), Polytope.box(2), FiniteSet.axes(2), Ellipsoid.ball(1)]
ROWS = datasets.gaussian(20, 2).X


@pytest.mark.parametrize("delta", [0.999, 0.5, 0.05, 1e-300])
@pytest.mark.parametrize("outliers", [0, 3, 500])
def test_theorem_5_gets_the_least_K_that_meets_its_conditions(delta, outliers):
    K = theory.choose_K(delta=delta, outliers=outliers)
    meets = [16 * outliers < blocks and exp(-blocks / 512) <= delta for blocks in (K - 1, K)]
    assert meets == [False, True]


@pytest.mark.parametrize("S", SETS)
def test_the_data_rule_keeps_enough_blocks_for_the_outliers(S):
    sample = datasets.far_cluster(datasets.gaussian(400, S.d), 30, distance=1e200)
    scan = theory.scan_K(sample.X, S)
    assert scan.K > 60 and scan.K in [trial.K for trial in scan.trials]


@pytest.mark.parametrize("S", SETS)
def test_the_data_rule_averages_skew_away(S):
    sample = datasets.skewed(2000, S.d)
    scan = theory.scan_K(sample.X, S, max_K=2000)
    errors = {trial.K: S.norm(trial.mu - sample.centre) for trial in scan.trials}
    assert errors[scan.K] < errors[2000] / 2
    assert theory.choose_K(2.0**-400 * sample.X, S, max_K=2000) == scan.K


def test_the_data_rule_keeps_to_its_range():
    for N in (1, 2, 4):
        assert theory.choose_K(ROWS[:N], SETS[0]) == N
    assert theory.choose_K(np.ones((20, 2)), SETS[0]) == theory.choose_K(np.ones((20, 2)), SETS[2]) == 20
    scan = theory.scan_K(datasets.skewed(500, 2).X, SETS[0], objective="interquartile", min_K=40, max_K=100)
    assert [trial.K for trial in scan.trials] == [100, 49]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("delta", {}),
        ("delta", {"delta": 0}),
        ("outliers", {"outliers": -1}),
        ("N is 100", {"delta": 0.05, "N": 100}),
        ("max_K", {"delta": 0.05, "max_K": 100}),
        ("both X and S", {"X": ROWS}),
        ("S must be", {"X": ROWS, "S": "ball"}),
        ("min_K", {"X": ROWS, "S": SETS[0], "outliers": 1}),
        ("min_K", {"X": ROWS, "S": SETS[0], "min_K": 21}),
    ],
)
def test_bad_arguments_are_named(name, arguments):
    with pytest.raises(InvalidArgument, match=name):
        theory.choose_K(**arguments)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("objective", "count"), [("median", 1000), ("interquartile", 500), ("median", 20_000)])
@pytest.mark.parametrize("size", [30, 1e6])
def test_the_data_rule_starts_high_enough_for_many_outliers(objective, count, size):
    X, S = np.random.default_rng(0).normal(size=(100_000, 2)), FiniteSet.axes(2)
    X[:count] = size
    K = theory.choose_K(X, S, objective=objective)
    spoiled = Problem(X, S, K, objective=objective)
    assert len(set(spoiled.blocks[:count])) <= spoiled.trim
    with pytest.raises(InvalidArgument, match=r"too many of 1023 blocks. K=\d+ would do"):
        theory.choose_K(X, S, objective=objective, max_K=1023)
