"""What every solve promises, on well-scaled data, against truths that use nothing of exactfl."""

import dataclasses
import pickle
from importlib.util import find_spec

import brute_force
import hard_problems
import numpy as np
import pytest
from hard_problems import OBJECTIVES, SETS, make_trial, solve
from verdicts import fault, saved_bytes

import exactfl
from exactfl import Ellipsoid, FiniteSet, Polytope, Problem
from exactfl.certificate.format.opcodes import CELLS, SUBSETS
from exactfl.solver import trees
from exactfl.solver.master.bundle import Bundle

ONE_OF_EACH_KIND = ("facets", "hull", "factor", "metric", "finite")
CONE_SOLVERS = {"CLARABEL": "clarabel", "SCS": "scs", "GUROBI": "gurobipy", "SCIP": "pyscipopt"}
LINEAR_SOLVERS = {"HIGHS": "highspy", "SCIPY": "scipy", "OSQP": "osqp"}
TRIANGLE = np.array([[0.0, 0], [1, 0], [0, 1]])
each_objective = pytest.mark.parametrize("objective", OBJECTIVES)


def plain(set_name, objective, K, d, seed=0):
    return make_trial([seed, K, d], set_name=set_name, objective=objective, rows="continuous", scale="plain", K=K, d=d)


def true_value(trial, mu):
    return brute_force.value(trial.X, trial.kind.replace("metric", "factor"), trial.matrix, trial.trim, mu)


def assert_same_optimum(first, second, factor=1.0):
    assert first.status == second.status == "optimal"
    assert second.upper == pytest.approx(factor * first.upper, rel=1e-8)


def assert_evaluation_is_true(trial, problem, mu):
    found, truth = problem.evaluate(mu, threads=1), true_value(trial, mu)
    assert found.status == "optimal"
    assert (found.lower, found.upper) == pytest.approx((truth, truth), rel=1e-6)
    claim = exactfl.verify(found.certificate, X=trial.X, S=problem.S, threads=1)
    assert (claim.about, claim.lower, claim.upper) == ("value", found.lower, found.upper)
    kept = np.sort((mu - trial.X) @ found.direction)[trial.trim : problem.K - trial.trim]
    assert kept.mean() == pytest.approx(found.lower, rel=1e-9)
    assert problem.S.gauge(found.direction) <= 1 + 1e-9
    assert problem.S.convex or found.direction.tolist() in np.vstack([trial.matrix, -trial.matrix]).tolist()


@each_objective
@pytest.mark.parametrize("set_name", SETS)
@pytest.mark.parametrize(("K", "d"), [(1, 2), (2, 3), (3, 2), (4, 3), (5, 1), (6, 2), (7, 3), (8, 3), (3, 6), (4, 7)])
def test_the_minimum_is_that_of_brute_force(set_name, objective, K, d):
    trial = plain(set_name, objective, K, d)
    result = solve(trial)
    assert fault(trial, result) is None
    assert result.gap <= 1e-9 * result.upper + result.resolution
    assert result.resolution < 1e-11


@each_objective
@pytest.mark.parametrize("set_name", SETS)
@pytest.mark.parametrize("K", [1, 6, 7])
def test_evaluate_bounds_the_value_and_finds_its_direction(set_name, objective, K):
    trial = plain(set_name, objective, K, 3)
    problem = Problem(trial.X, trial.S(), K, objective=objective)
    assert_evaluation_is_true(trial, problem, np.array([0.3, -0.7, 0.2]))


@each_objective
@pytest.mark.parametrize("set_name", ["facets", "hull", "finite", "flat hull"])
def test_the_estimate_attains_the_minimum(set_name, objective):
    trial = plain(set_name, objective, 7, 3)
    assert true_value(trial, solve(trial).mu) == pytest.approx(trial.optimum(), rel=1e-7)


@each_objective
def test_facets_with_their_own_bounds(objective):
    trial, b = plain("facets", objective, 7, 3), np.array([0.1, 3, 1, 7, 0.3, 2, 1.5])
    result = exactfl.solve(trial.X, Polytope(trial.matrix * b[:, None], b), 7, objective=objective)
    assert fault(trial, result) is None
    assert_evaluation_is_true(trial, result.problem, np.ones(3))


@pytest.mark.parametrize("set_name", [*ONE_OF_EACH_KIND, "flat hull", "flat factor"])
@pytest.mark.parametrize(("solver", "package"), (CONE_SOLVERS | LINEAR_SOLVERS).items())
def test_each_cvxpy_solver_keeps_the_contract(solver, package, set_name):
    if not (find_spec("cvxpy") and find_spec(package)):
        pytest.skip(f"{solver} is not installed")
    for objective, K in zip(OBJECTIVES, (6, 7), strict=True):
        trial = plain(set_name, objective, K, 3)
        if solver in LINEAR_SOLVERS and trial.kind in ("factor", "metric"):
            with pytest.raises(exactfl.SolverError, match=f"{solver} cannot solve an ellipsoid"):
                solve(trial, solver=solver)
        else:
            assert fault(trial, solve(trial, solver=solver)) is None


@pytest.mark.parametrize(
    ("S", "optimum"),
    [(FiniteSet.axes(2), 0), (Polytope.cross(2), 1 / 4), (Ellipsoid.ball(2), 1 - 0.5**0.5), (Polytope.box(2), 1 / 3)],
    ids=repr,
)
def test_closed_forms_of_a_triangle(S, optimum):
    result = exactfl.solve(TRIANGLE, S, 3)
    assert result.status == "optimal"
    assert (result.lower, result.upper) == pytest.approx((optimum, optimum), rel=2e-9)
    assert result.mu == pytest.approx([optimum, optimum], abs=1e-7)


@pytest.mark.parametrize(("height", "optimum"), [(0, 1 / 3), (1, 1 / 4), (1e-8, 1 / 4), (1e-100, 1 / 4)])
def test_the_optimum_jumps_when_the_set_turns_flat(height, optimum):
    S = Polytope.from_vertices([[1, 0, 0], [0, 1, 0], [1, 1, height]])
    result = exactfl.solve(np.c_[TRIANGLE, np.zeros(3)], S, 3)
    assert result.status == "optimal"
    assert (result.lower, result.upper) == pytest.approx((optimum, optimum), rel=2e-9)


@each_objective
@pytest.mark.parametrize("set_name", ONE_OF_EACH_KIND)
def test_the_optimum_follows_changes_of_coordinates(set_name, objective):
    trial = plain(set_name, objective, 14, 3)
    X, M, original = trial.X, trial.matrix, solve(trial)
    shift, T = np.array([5.0, -300, 0.1]), np.array([[2.0, 1, 0], [1, 1, 3], [0, 0, 1]])
    inverse = np.linalg.inv(T).round()
    mapped = inverse @ M if trial.kind in ("factor", "metric") else M @ (T if trial.kind == "facets" else inverse.T)
    for changed, factor, back in [
        ({"X": X + shift}, 1, lambda mu: mu - shift),
        ({"X": -3.7 * X}, 3.7, lambda mu: mu / -3.7),
        ({"X": X[np.random.default_rng(0).permutation(len(X))]}, 1, lambda mu: mu),
        ({"matrix": 3 * M}, 1 / 3 if trial.kind == "facets" else 3, lambda mu: mu),
        ({"X": X @ T, "matrix": mapped}, 1, lambda mu: mu @ inverse),
    ]:
        result = solve(dataclasses.replace(trial, **changed))
        assert_same_optimum(original, result, factor)
        assert original.problem.evaluate(back(result.mu)).upper == pytest.approx(original.upper, rel=1e-8)


@pytest.mark.parametrize("set_name", ["box", "hull", "ball"])
@pytest.mark.parametrize(
    ("objective", "K", "d"),
    [
        ("median", 30, 3),
        ("median", 64, 3),
        ("median", 255, 2),
        ("interquartile", 30, 3),
        ("interquartile", 47, 2),
    ],
)
def test_cells_and_subsets_prove_the_same_optimum(set_name, objective, K, d, monkeypatch):
    trial, results = plain(set_name, objective, K, d), []
    for axes, root in (d, CELLS), (0, SUBSETS):
        monkeypatch.setattr(trees, "most_cell_axes", lambda *_, axes=axes: axes)
        results.append(solve(trial))
        assert hard_problems.fault(trial, results[-1], brute=False) is None
        assert results[-1].certificate.points[0].upper.tree.chunks.index[0, 0] == root
    assert_same_optimum(*results)


@each_objective
@pytest.mark.parametrize("K", [30, 101])
@pytest.mark.parametrize(("set_name", "order"), [("box", np.inf), ("cross", 1), ("ball", 2)])
def test_a_sweep_of_the_plane_finds_the_same_optimum(set_name, order, objective, K):
    """The trimmed mean is linear between the directions where two blocks tie, so those and S's corners suffice.

    The grid holds the corners, and is within 1e-7 of the circle.
    """
    trial, angles = plain(set_name, objective, K, 2), np.linspace(0, np.pi, 4096, endpoint=False)
    first, second = np.triu_indices(K, 1)
    ties = (trial.X[first] - trial.X[second]) @ [[0, 1], [-1, 0]]
    directions = np.vstack([ties, np.c_[np.cos(angles), np.sin(angles)]])
    directions /= np.linalg.norm(directions, order, axis=1, keepdims=True)
    result = solve(trial)
    assert result.status == "optimal"
    assert brute_force.minimum(trial.X, "finite", directions, trial.trim) == pytest.approx(result.lower, rel=1e-6)
    assert brute_force.value(trial.X, "finite", directions, trial.trim, result.mu) <= result.upper * (1 + 1e-12)


@each_objective
@pytest.mark.parametrize("K", [7, 8])
@pytest.mark.parametrize(
    "build", [Polytope.from_vertices, FiniteSet, lambda V: Ellipsoid(factor=V.T), lambda V: Ellipsoid(metric=V.T @ V)]
)
def test_what_a_flat_set_cannot_see_comes_from_the_median(build, K, objective):
    X, V = plain("box", objective, K, 3).X, np.array([[1.0, 2, 0], [3, -1, 0], [1, 1, 0]])
    flat, seen = (exactfl.solve(X[:, :d], build(V[:, :d]), K, objective=objective) for d in (3, 2))
    assert_same_optimum(seen, flat)
    assert flat.mu[2] == np.median(X[:, 2])


def climb_from_known_cuts(descent, budget):
    """A textbook local search, in place of the wide one: sort, solve for that choice of blocks, and repeat."""
    before = descent.level
    descent.climb(descent.x, descent.cuts.directions[: descent.cuts.count].copy())
    return descent.level > before * (1 + 1e-9) + descent.noise


@pytest.mark.parametrize(
    ("set_name", "objective"), [("box", "median"), ("ball", "median"), ("hull", "median"), ("box", "interquartile")]
)
def test_local_search_alone_stops_at_a_wrong_answer(set_name, objective, monkeypatch):
    """Which seed misleads it depends on the bundle method's path, so the first that does is taken."""
    monkeypatch.setattr(Bundle, "explore", climb_from_known_cuts)
    trials = (plain(set_name, objective, 9, 4, seed) for seed in range(60))
    pairs = ((trial, solve(trial, search="local"), solve(trial)) for trial in trials)
    trial, local, full = next(found for found in pairs if found[1].lower < 0.98 * found[2].lower)
    optimum = trial.optimum()
    assert local.status == "local"
    assert 0 < local.lower < 0.99 * optimum and 1.01 * optimum < true_value(trial, local.mu) <= local.upper
    assert fault(trial, full) is None
    assert full.statistics.searches > 1


@pytest.mark.parametrize("set_name", ["box", "finite"])
def test_results_are_frozen_and_survive_a_pickle(set_name):
    result = solve(plain(set_name, "median", 7, 3))
    for original, array in (result, "active_directions"), (result.problem.evaluate([0, 1, 2]), "direction"):
        copy = pickle.loads(pickle.dumps(original))
        assert (repr(copy), saved_bytes(copy.certificate)) == (repr(original), saved_bytes(original.certificate))
        for outcome in original, copy:
            with pytest.raises(dataclasses.FrozenInstanceError):
                outcome.lower = 0.0
            assert not outcome.mu.flags.writeable and not getattr(outcome, array).flags.writeable


@pytest.mark.parametrize(
    ("set_name", "objective", "K", "d"),
    [("facets", "median", 33, 11), ("ball", "interquartile", 31, 5), ("box", "median", 255, 5)],
)
def test_threads_change_nothing(set_name, objective, K, d):
    one, two = (solve(plain(set_name, objective, K, d), threads=threads, time_limit=None) for threads in (1, 2))
    assert one.status == "optimal"
    assert len(one.certificate.points[0].upper.tree.chunks.index) > 2, "too small a proof to be shared out"
    assert (one.lower, one.upper, one.mu.tolist()) == (two.lower, two.upper, two.mu.tolist())
    assert saved_bytes(one.certificate) == saved_bytes(two.certificate)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("tol", [0, 1e-13, 1, -1e-9, np.nan, "small", None]),
        ("time_limit", [-1, np.nan, "1", True]),
        ("threads", [0, -1, 1.5, True, "2"]),
        ("solver", ["no such solver", 3]),
        ("search", ["global", None, ["local"]]),
        ("exact", ["yes", 1, None]),
        ("progress", ["bar", 1]),
        ("executor", [2, map]),
    ],
)
def test_bad_options_are_named(name, values):
    problem = Problem(TRIANGLE, Polytope.box(2), 3)
    for value in values:
        with pytest.raises(exactfl.InvalidArgument, match=f"^{name} "):
            problem.solve(**{name: value})
        if name in ("tol", "time_limit", "threads"):
            with pytest.raises(exactfl.InvalidArgument, match=f"^{name} "):
                problem.evaluate([0, 0], **{name: value})


@pytest.mark.parametrize("set_name", ONE_OF_EACH_KIND)
def test_the_callers_arrays_are_unchanged(set_name):
    trial, mu = plain(set_name, "median", 8, 3), np.ones(3)
    arrays = trial.X, trial.matrix, mu
    before = [array.copy() for array in arrays]
    result = solve(trial)
    evaluation = result.problem.evaluate(mu)
    for array, copy in zip(arrays, before, strict=True):
        assert np.array_equal(array, copy) and array.flags.writeable
        array[:] = 0  # Nor do the results depend on them any longer.
    assert exactfl.verify(result.certificate, X=before[0]).upper == result.upper
    assert exactfl.verify(evaluation.certificate, X=before[0]).mu.tolist() == [1, 1, 1]
