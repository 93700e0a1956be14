"""The warning that the chosen blocks are too few for the outliers."""

import re
import warnings

import dask.array as da
import numpy as np
import pytest

from exactfl import ExactFLWarning, FiniteSet, solve

pytestmark = pytest.mark.filterwarnings("error")
G = np.random.default_rng
AXES = FiniteSet.axes(3)
CLEAN = {
    "Gaussian": lambda g, shape: g.normal(size=shape),
    "t(2)": lambda g, shape: g.standard_t(2, shape),
    "Cauchy": lambda g, shape: g.standard_cauchy(shape),
    "log-normal": lambda g, shape: g.lognormal(0, 2, shape),
    "Pareto": lambda g, shape: g.pareto(1.0, shape),
    "indicators": lambda g, shape: g.random(shape) < 0.05,
    "counts": lambda g, shape: g.poisson(0.4, shape),
    "mostly zero": lambda g, shape: g.exponential(size=shape) * (g.random(shape) < 0.1),
    "constant": lambda g, shape: np.full(shape, 0.1),
}


def advice(*arguments, **options):
    with pytest.warns(ExactFLWarning, match="spoil") as caught:
        solve(*arguments, **options)
    assert len(caught) == 1 and caught[0].filename == __file__
    return str(caught[0].message)


@pytest.mark.parametrize("objective", ["median", "interquartile"])
@pytest.mark.parametrize(("count", "size"), [(20, 1e6), (100, 50), (400, 1e300), (400, -20)])
@pytest.mark.parametrize("law", ["Gaussian", "counts", "constant"])
def test_the_K_that_it_names_does(objective, count, size, law):
    clean = CLEAN[law](G(0), (2000, 3)).astype(float)
    X = clean.copy()
    X[:count, 1] = size
    K = int(re.search(r"K=(\d+)", advice(X, AXES, 11, objective=objective))[1])
    assert np.abs(solve(X, AXES, K, objective=objective).mu - clean.mean(axis=0)).max() < 0.7


@pytest.mark.parametrize("law", CLEAN)
@pytest.mark.parametrize(("N", "K"), [(40, 5), (300, 1), (1000, 15), (30000, 31), (600, 15)])
def test_clean_data_pass(law, N, K):
    d = 100 if N == 600 else 3
    with warnings.catch_warnings(record=True, action="always") as caught:
        for seed in range(3):
            solve(CLEAN[law](G(seed), (N, d)), FiniteSet.axes(d), K, objective="interquartile", time_limit=0)
    assert not caught


def test_only_the_blocks_that_hold_outliers_count():
    X = G(0).lognormal(size=(7000, 3))
    X[:1000] = 1e6
    assert solve(X, AXES, blocks=np.arange(7000) // 1000).mu.max() < 2
    assert "7 of the 7 blocks" in advice(X, AXES, blocks=np.arange(7000) % 7)


def test_it_says_when_no_K_would_do():
    X = G(0).normal(size=(1000, 3))
    X[:350] = 1e6
    assert "No K" in advice(X, AXES, 11, objective="interquartile")
    assert "K=1000 " in advice(X, AXES, 11)


@pytest.mark.parametrize(("outliers", "passes"), [(0, 1), (50, 3)])
def test_stored_rows_are_read_again_only_when_the_means_look_spoiled(outliers, passes, tmp_path):
    X = G(0).lognormal(size=(50_000, 3))
    X[:outliers] = 1e6
    np.save(tmp_path / "X.npy", X)
    reads = []
    lazy = da.from_array(X, chunks=(10_000, 3)).map_blocks(lambda part: reads.append(1) or part, meta=X[:0])
    for stored in (lazy, np.load(tmp_path / "X.npy", mmap_mode="r")):
        if outliers:
            assert advice(stored, AXES, 11) == advice(X, AXES, 11)
        else:
            solve(stored, AXES, 11)
    assert len(reads) == 5 * passes
