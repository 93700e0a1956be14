"""The cell rules and the oracles, on problems large enough to use every part of them."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from drafts import Draft
from reference_checker import CORNERS, FIX, PAIRS, PARALLELOGRAM, REFER
from scipy.optimize import linprog

import exactfl
from exactfl import Ellipsoid, Polytope, Problem
from exactfl.certificate.format.opcodes import CELLS, SUBSETS
from exactfl.solver import trees

G = np.random.default_rng


def solved(problem, axes, monkeypatch, path):
    """The result with cells in up to `axes` dimensions, and how often each (kind of chunk, opcode) occurs."""
    monkeypatch.setattr(trees, "most_cell_axes", lambda *_: axes)
    monkeypatch.setattr(trees, "relaxation_wins", lambda *_: False)
    result = problem.solve(threads=1)
    result.certificate.save(path)
    assert result.status == "optimal"
    return result, Counter((kind, words[0] % 16) for kind, _, chunk in Draft.load(path).chunks() for words in chunk)


@pytest.mark.parametrize("S", [Polytope.box, Ellipsoid.ball])
@pytest.mark.parametrize(
    ("objective", "K", "opcode"), [("median", 31, PAIRS), ("median", 30, PAIRS), ("interquartile", 19, CORNERS)]
)
def test_cells_and_subsets_agree(S, objective, K, opcode, monkeypatch, tmp_path):
    problem = Problem(G(K).standard_t(2, size=(K, 5)), S(5), K, objective=objective)
    (by_cells, used), (by_subsets, _) = (solved(problem, axes, monkeypatch, tmp_path / "proof") for axes in (5, 0))
    assert used[CELLS, opcode]
    assert max(by_cells.lower, by_subsets.lower) <= min(by_cells.upper, by_subsets.upper)


@pytest.mark.parametrize(
    "X", [G(1).integers(2, size=(63, 4)), np.eye(3)[G(1).integers(3, size=(101, 10))].mean(axis=1)]
)
def test_tied_blocks_have_a_short_proof(X, monkeypatch, tmp_path):
    problem = Problem(X * 1.0, Ellipsoid.ball(X.shape[1]), len(X), objective="interquartile")
    result, used = solved(problem, 4, monkeypatch, tmp_path / "proof")
    assert used[CELLS, REFER] > used[CELLS, FIX] and used[SUBSETS, PARALLELOGRAM]
    assert result.statistics.nodes < 200_000


def deepest_point(Z, V, middle):
    """min ‖V·Σ w_k z_k‖∞ over capped weights, by HiGHS."""
    G, ones = V @ Z.T, np.ones((len(V), 1))
    sums = [[*np.ones(len(Z)), 0]]
    bounds = [(0, 1 / middle)] * len(Z) + [(0, None)]
    cost = np.append(np.zeros(len(Z)), 1)
    return linprog(cost, np.block([[G, -ones], [-G, -ones]]), np.zeros(2 * len(V)), sums, [1], bounds).fun


@pytest.mark.parametrize("objective", ["median", "interquartile"])
@pytest.mark.parametrize(("d", "count"), [(2, 200), (4, 150), (60, 60)])
def test_a_working_set_of_vertices_gives_the_same_value_as_them_all(d, count, objective):
    K, rng = 6, G(d)
    Y, V, mu = rng.normal(size=(K, d)), rng.normal(size=(count, d)), rng.normal(size=d)
    problem = Problem(Y, Polytope.from_vertices(V), K, objective=objective)
    choices = combinations(range(K), K - problem.trim)
    truth = max(deepest_point(mu - Y[list(kept)], V, K - 2 * problem.trim) for kept in choices)
    value = problem.evaluate(mu)
    assert value.status == "optimal" and value.lower == pytest.approx(truth, rel=1e-7)
    exactfl.verify(value.certificate)
