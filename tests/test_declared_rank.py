"""`rank=` on a set that is flat only up to rounding."""

import pickle
import re

import brute_force
import numpy as np
import pandas as pd
import pytest
from flint import fmpq, fmpq_mat

import exactfl
from exactfl import Ellipsoid, FiniteSet, InvalidArgument, Polytope

G = np.random.default_rng
BUILDERS = {
    "vertices": Polytope.from_vertices,
    "finite": FiniteSet,
    "factor": lambda M, **rank: Ellipsoid(factor=M.T, **rank),
    "metric": lambda M, **rank: Ellipsoid(metric=M.T @ M, **rank),
}
WEIGHTS = G(0).random((30, 7))
NEARLY_FLAT = {
    "contrasts": (np.eye(6) - 1 / 6, 5),
    "wide contrasts": (np.eye(150) - 1 / 150, 149),
    "demeaned": (WEIGHTS - WEIGHTS.mean(axis=1, keepdims=True), 6),
    "a product": (G(1).normal(size=(9, 3)) @ G(2).normal(size=(3, 8)), 3),
    "a large product": (G(1).normal(size=(120, 40)) @ G(2).normal(size=(40, 100)), 40),
    "a line": (np.outer(G(1).normal(size=4), G(2).normal(size=3)), 1),
    "mixed units": (G(1).normal(size=(9, 3)) @ G(2).normal(size=(3, 5)) * [1e-30, 1, 0, 1e9, 1e30], 3),
}
every_kind = pytest.mark.parametrize("kind", BUILDERS)


def norms(kind, M, x):
    return np.linalg.norm(x @ M.T, 2 if kind in ("factor", "metric") else np.inf, axis=-1)


@every_kind
@pytest.mark.parametrize("name", NEARLY_FLAT)
def test_the_suggested_rank_gives_a_near_and_exactly_flat_set(kind, name):
    M, rank = NEARLY_FLAT[name]
    with pytest.raises(InvalidArgument, match=rf"rank={rank}\."):
        BUILDERS[kind](M)
    S = BUILDERS[kind](M, rank=rank)
    exact = fmpq_mat([[fmpq(*entry.as_integer_ratio()) for entry in row] for row in S.description.matrix.tolist()])
    assert S.rank == exact.rank() == rank
    x = G(3).normal(size=(50, M.shape[1])) / np.abs(M).max(axis=0).clip(1e-40)
    assert np.abs(S.norm(x) - norms(kind, M, x)).max() < 1e-7 * norms(kind, M, x).max()
    for wrong in (rank - 1, rank + 1) if name != "mixed units" else (0, rank + 1):
        with pytest.raises(InvalidArgument, match=re.escape(f"rank={rank}.")):
            BUILDERS[kind](M, rank=wrong)


@every_kind
def test_contrasts_ignore_a_common_shift(kind):
    M, X = np.eye(3) - 1 / 3, G(0).normal(size=(7, 3))
    S = BUILDERS[kind](M, rank=2)
    result = exactfl.solve(X + 1e4 * G(1).normal(size=(7, 1)), S, 7)
    plane = np.array([[1, -1, 0] / np.sqrt(2), [1, 1, -2] / np.sqrt(6)])
    known = ("factor", np.eye(2)) if kind in ("factor", "metric") else (kind, M @ plane.T)
    assert result.status == "optimal"
    assert result.upper == pytest.approx(brute_force.minimum(X @ plane.T, *known, 3), abs=1e-7)
    exactfl.verify(result.certificate, S=BUILDERS[kind](M, rank=2))


@every_kind
def test_a_true_rank_changes_nothing(kind):
    for M, rank in [(np.array([[1.0, 2, 3], [2, 4, 6], [0, 1, 1]]), 2), (np.eye(3), 3), (np.zeros((2, 2)), 0)]:
        assert BUILDERS[kind](M, rank=rank).description.same_as(BUILDERS[kind](M).description)


@every_kind
def test_only_what_is_within_reach_is_dropped(kind):
    assert BUILDERS[kind](np.diag([1, 1e-9]), rank=1).rank == 1
    with pytest.raises(InvalidArgument, match="within 1e-07"):
        BUILDERS[kind](np.diag([1, 1e-6]), rank=1)
    for rank in (-1, 3, 1.0, True):
        with pytest.raises(InvalidArgument, match="rank must be"):
            BUILDERS[kind](np.eye(2), rank=rank)


@every_kind
def test_labels_stay(kind):
    M = pd.DataFrame((np.eye(3) - 1 / 3) * [1, 2, 3], columns=list("abc"))
    S = BUILDERS[kind](M, rank=2).aligned_to(("c", "a", "b"))
    assert S.rank == 2 and S.norm([1, 0, 0]) == pytest.approx(norms(kind, M.to_numpy(), np.eye(3)[2]))


def test_a_rank_excuses_neither_an_indefinite_metric_nor_unbounded_facets():
    with pytest.raises(InvalidArgument, match="indefinite"):
        Ellipsoid(metric=np.diag([1, -1e-6]), rank=1)
    with pytest.raises(InvalidArgument, match="from_vertices"):
        Polytope(np.eye(6) - 1 / 6, rank=5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["vertices", "finite", "factor"])
def test_contrasts_saved_with_nine_digits_get_a_warning(kind):
    M = np.round(np.eye(3) - 1 / 3, 9)
    with pytest.warns(exactfl.ExactFLWarning, match=r"nearly flat.*rank=2\..*rank=3\."):
        S = BUILDERS[kind](M)
    assert pickle.loads(pickle.dumps(S)).rank == BUILDERS[kind](M, rank=3).rank == 3
    assert BUILDERS[kind](M, rank=2).norm(np.ones(3)) == pytest.approx(0, abs=1e-8)
