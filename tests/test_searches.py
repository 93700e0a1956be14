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
from exactfl.certificate.geometry import geometry_of
from exactfl.certificate.geometry.view import View
from exactfl.numerics.rationals import floats, nearest
from exactfl.runtime import tuning
from exactfl.search.local.bands import band_around, trimmed_mean_along
from exactfl.search.oracles.exact import exact_oracle
from exactfl.search.scaled import ScaledProblem
from exactfl.search.subsets.exact import ExactSearch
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


@pytest.mark.parametrize("objective", ["median", "interquartile"])
@pytest.mark.parametrize(("K", "size"), [(3001, 1.0), (3000, 1e200)])
def test_climbs_in_bands_reach_the_same_optimum_as_climbs_on_all_blocks(objective, K, size, monkeypatch):
    Y = G(K).standard_t(3, size=(K, 2))
    Y[:3] *= size
    problem = Problem(Y, Polytope.box(2), K, objective=objective)
    in_bands = problem.solve(threads=1)
    monkeypatch.setattr(tuning, "BLOCKS_PER_BAND", K)
    on_all = problem.solve(threads=1)
    assert in_bands.status == on_all.status == "optimal"
    assert max(in_bands.lower, on_all.lower) <= min(in_bands.upper, on_all.upper)


@pytest.mark.parametrize("trim", [750, 1500])
def test_a_band_rises_and_falls_with_all_the_blocks_near_its_direction(trim):
    Y, u = G(0).standard_t(2, size=(3001, 2)), np.array([0.6, 0.8])
    arrays = ScaledProblem(View(geometry_of(Polytope.box(2).description), Y, trim, np.zeros(2)), 0).arrays
    band = band_around(arrays, u)
    assert band.K < 300
    for near in u + G(1).normal(size=(5, 2)) / 3000:
        whole = np.sort(-Y @ near)[trim:-trim].sum()
        assert trimmed_mean_along(band, near) * (band.K - 2 * band.trim) == pytest.approx(whole, abs=1e-9)


def test_many_vertices_stay_in_floats(monkeypatch):
    """Where a step reaches the norm 0, every vertex ties."""
    monkeypatch.delattr(ExactSearch, "prove")
    assert (
        exactfl.solve(G(1).normal(size=(21, 5)), Polytope.from_vertices(G(2).normal(size=(2000, 5))), 21).status
        == "optimal"
    )


def test_the_exact_oracle_finds_the_vertices_that_matter():
    Y, V = G(3).normal(size=(5, 2)) + 3, G(4).normal(size=(100, 2))
    view = View(geometry_of(Polytope.from_vertices(V).description), Y, 1, np.zeros(2))
    kept = np.arange(5) > 0
    answer = exact_oracle(view, ScaledProblem(view, 0)).solve(np.eye(100)[0], kept)
    assert nearest(answer.value) == pytest.approx(deepest_point(-Y[kept], V, 3))
    assert float(np.sort(-Y[kept] @ V.T @ floats(answer.direction))[:3].mean()) == pytest.approx(nearest(answer.value))
