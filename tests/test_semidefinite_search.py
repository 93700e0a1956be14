"""The semidefinite search, forced on, against brute force, enumeration and closed forms."""

import io
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context

import numpy as np
import pytest
from drafts import Draft
from hard_problems import OBJECTIVES, ROWS, SCALES, make_trial, only_search, solve
from verdicts import fault, saved_bytes

import exactfl
from exactfl import Ellipsoid, Problem
from exactfl.certificate.format.opcodes import SEMIDEFINITE
from exactfl.runtime import tuning
from exactfl.solver import trees

ELLIPSOIDS = ("ball", "factor", "metric", "flat factor", "flat metric")
each_objective = pytest.mark.parametrize("objective", OBJECTIVES)


def witnesses(result):
    draft = Draft.load(io.BytesIO(saved_bytes(result.certificate)))
    chunks = draft.chunks() if draft.trees else []
    return sum(words[0] % 16 == SEMIDEFINITE for _, _, instructions in chunks for words in instructions)


def attacked(attack, K, d):
    rng = np.random.default_rng([K, d])
    X, bad = rng.standard_t(3, size=(K, d)), slice(K // 5)
    match attack:
        case "huge":
            X[bad] *= 10.0 ** rng.choice([6, 30, 300], size=(K // 5, 1))
        case "copies":
            X[bad] = 0.7 * X[0]
        case "huge copies":
            X[bad] = 1e200 * X[0]
        case "near copies":
            X[bad] = 3 * X[0] + 1e-3 * X[bad]
        case "uneven blocks":
            X *= np.exp(rng.normal(size=(K, 1)) / 2)
        case "uneven columns":
            X /= np.arange(1, d + 1) ** 0.7
    return X


ATTACKS = ("none", "huge", "copies", "huge copies", "near copies", "uneven blocks", "uneven columns")


@each_objective
@pytest.mark.parametrize(("K", "d"), [(8, 5), (9, 4)])
def test_the_minimum_is_that_of_brute_force(objective, K, d):
    used = 0
    for name in ELLIPSOIDS:
        trial = make_trial([K, d], set_name=name, objective=objective, rows="continuous", scale="plain", K=K, d=d)
        with only_search(semidefinite=True):
            result = solve(trial)
        assert fault(trial, result) is None
        used += witnesses(result)
    assert used


@pytest.mark.parametrize(("seed", "kind"), list(enumerate([*ROWS, *SCALES])))
def test_degenerate_data_are_solved(seed, kind):
    trial = make_trial(
        seed, set_name=ELLIPSOIDS[seed % 5], K=7 + seed % 2, **{"rows" if kind in ROWS else "scale": kind}
    )
    with only_search(semidefinite=True):
        assert fault(trial, solve(trial)) is None


@each_objective
@pytest.mark.parametrize("attack", ATTACKS)
def test_it_agrees_with_enumeration(attack, objective):
    K = 17 + ATTACKS.index(attack) % 2
    problem = Problem(attacked(attack, K, 20), Ellipsoid.ball(20), K, objective=objective)
    with only_search(semidefinite=True):
        relaxed = problem.solve(threads=1)
    with only_search(semidefinite=False):
        enumerated = problem.solve(threads=1)
    assert relaxed.status == enumerated.status == "optimal"
    assert witnesses(relaxed) and not witnesses(enumerated)
    assert relaxed.upper == pytest.approx(enumerated.upper, rel=1e-8)


@each_objective
@pytest.mark.parametrize(
    ("attack", "distance"),
    [*product(ATTACKS, (0.0, 0.5)), *((attack, 3.0 if attack == "huge" else 100.0) for attack in ATTACKS)],
)
def test_wide_data_need_few_nodes_by_default(attack, distance, objective):
    """Enumeration needs millions here."""
    X = attacked(attack, 35, 100)
    mu = np.median(X, axis=0) + distance * np.cos(np.arange(100))
    found = Problem(X, Ellipsoid.ball(100), 35, objective=objective).evaluate(mu, threads=1)
    assert found.status == "optimal"
    assert found.statistics.nodes < 100_000
    assert exactfl.verify(found.certificate, X=X, threads=1).upper == found.upper


@each_objective
@pytest.mark.parametrize("attack", ["huge", "copies", "huge copies"])
def test_an_attack_does_not_stall_a_wide_solve(attack, objective):
    result = exactfl.solve(attacked(attack, 29, 100), Ellipsoid.ball(100), 29, objective=objective, threads=1)
    assert result.status == "optimal"
    assert result.statistics.searches <= 6
    assert result.statistics.nodes < 100_000


@each_objective
@pytest.mark.parametrize("exponents", [(3, 4, 5), (6, 6, 6), (7, 8, 10), (4, 9, 300)])
def test_floats_cross_the_curved_valley_that_far_outliers_make(exponents, objective, monkeypatch):
    """Towards an outlier at a distance R, H falls at a rate of about 1/R. Rationals would take hours here."""
    monkeypatch.setattr("exactfl.solver.master.minimum.refine", None)
    X = np.random.default_rng(exponents).standard_t(3, size=(17, 40))
    X[:3] *= 10.0 ** np.array(exponents)[:, None]
    result = exactfl.solve(X, Ellipsoid.ball(40), 17, objective=objective, threads=1)
    assert result.status == "optimal"
    assert result.statistics.rounds < 300


@each_objective
def test_the_tree_finds_what_local_search_misses(objective, monkeypatch):
    trial = make_trial(0, set_name="ball", objective=objective, rows="continuous", scale="plain", K=23, d=30)
    problem = Problem(trial.X, trial.S(), 23, objective=objective)
    value, plant, found = problem.evaluate(np.zeros(30), threads=1).lower, trees.Trees.plant, []

    def plant_too_low(self, radius):
        search = plant(self, radius * 9999 / 10000)
        while not search.finished:
            search.advance()
        found.extend(float(violation.value) for violation in search.violations)
        return plant(self, radius)

    monkeypatch.setattr(trees.Trees, "plant", plant_too_low)
    problem.evaluate(np.zeros(30), threads=1)
    assert max(found) == pytest.approx(value, rel=1e-4)


@pytest.mark.parametrize(("K", "d", "relaxed_first"), [(31, 100, False), (45, 6, True)])
def test_the_other_search_takes_over_from_a_poor_choice(K, d, relaxed_first, monkeypatch):
    problem, mu = Problem(attacked("none", K, d), Ellipsoid.ball(d), K), np.zeros(d)
    expected = problem.evaluate(mu, threads=1)
    monkeypatch.setattr(trees, "relaxation_wins", lambda *_: relaxed_first)
    monkeypatch.setattr(tuning, "FIRST_TRIAL", 2e6)
    found = problem.evaluate(mu, threads=1)
    assert found.status == "optimal"
    assert found.upper == pytest.approx(expected.upper, rel=1e-8)
    assert bool(witnesses(found)) == bool(witnesses(expected)) != relaxed_first


def test_the_proof_is_the_same_on_threads_and_processes():
    problem = Problem(attacked("none", 39, 25), Ellipsoid.ball(25), 39)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        results = [problem.solve(**options) for options in ({"threads": 1}, {"threads": 3}, {"executor": pool})]
    assert witnesses(results[0]) > 1000
    assert len({saved_bytes(result.certificate) for result in results}) == 1
