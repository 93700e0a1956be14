"""Block means against rational arithmetic, and the shuffle against its distribution."""

from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_array_max_ulp

from exactfl.data.blocks import block_means_of, shuffled_blocks
from exactfl.errors import InvalidArgument
from exactfl.problem import Problem
from exactfl.sets import Polytope


def rational_means(X, blocks):
    groups = [X[blocks == block] for block in range(blocks.max() + 1)]
    return np.array([[float(sum(map(Fraction, column)) / len(rows)) for column in rows.T.tolist()] for rows in groups])


def means_of(X, K=7):
    return Problem(X, Polytope.box(X.shape[1]), K).block_means


@pytest.mark.parametrize(
    "distort",
    [
        lambda X: X,
        lambda X: X + 1e9,
        lambda X: X * 2.0**-400,
        lambda X: X * 1e-320,
        lambda X: 1e307 - np.abs(X) * 1e305,
        lambda X: X * 10.0 ** np.clip(100 * X[::-1], -300, 300),
    ],
)
def test_means_are_accurate(distort):
    X = distort(np.random.default_rng(0).normal(size=(500, 3)))
    problem = Problem(X, Polytope.box(3), 7)
    assert_array_max_ulp(problem.block_means, rational_means(X, problem.blocks), 1)


@pytest.mark.parametrize("seed", range(5))
def test_outliers_of_several_sizes_cancel(seed):
    rng = np.random.default_rng(seed)
    outliers = rng.normal(size=(8, 2)) * np.array([1e300, 1e300, 1e300, 1e250, 1e200, 1e100, 1e30, 1e17])[:, None]
    X = rng.permutation(np.vstack([outliers, -outliers, rng.normal(size=(20, 2))]))
    assert_array_max_ulp(means_of(X, 1), rational_means(X, np.zeros(len(X), dtype=int)), 1)


@pytest.mark.parametrize("N", [7, 22, 1000, 70_001])
def test_identical_rows_are_their_own_mean(N):
    row = np.r_[np.random.default_rng(N).normal(size=20), 0.1, 1e9 + 0.1, -1e307, 3e300, 5e-324, 3e-308, 0]
    assert_array_equal(means_of(np.tile(row, (N, 1))), np.tile(row, (7, 1)))


@pytest.mark.parametrize(("N", "K"), [(1, 1), (10, 1), (10, 3), (10, 9), (10, 10), (100_003, 31)])
def test_sizes_differ_by_at_most_one(N, K):
    sizes = np.bincount(shuffled_blocks(N, K, 0))
    assert len(sizes) == K and sizes.sum() == N and np.ptp(sizes) <= 1


def test_shuffle_is_seeded_and_uniform():
    assert_array_equal(shuffled_blocks(99, 5, 3), shuffled_blocks(99, 5, np.random.default_rng(3)))
    counts = np.array(list(Counter(shuffled_blocks(5, 3, seed).tobytes() for seed in range(6000)).values()))
    assert len(counts) == 30
    assert ((counts - 200) ** 2 / 200).sum() < 58.3  # The 0.999 quantile of χ² with 29 degrees of freedom.


def test_storage_does_not_change_a_bit(tmp_path):
    X = np.random.default_rng(0).standard_cauchy(size=(50_000, 3))
    problem = Problem(X, Polytope.box(3), 7)
    (tmp_path / "rows").write_bytes(b"odd" + X.tobytes())
    mapped = np.memmap(tmp_path / "rows", dtype=float, mode="r", offset=3, shape=X.shape)
    for stored in (mapped, np.asfortranarray(X), X.astype(">f8"), np.repeat(X, 2, axis=0)[::2], X.tolist()):
        assert block_means_of(stored, problem.blocks, 7).tobytes() == problem.block_means.tobytes()


def test_dask_gives_the_same_bits(monkeypatch):
    da = pytest.importorskip("dask.array")
    monkeypatch.setattr("exactfl.data.rows._DASK_ENTRIES", 1000)
    X = np.random.default_rng(0).standard_cauchy(size=(3000, 3))
    X[[5, 900, 1700, 2999], 1] = 1e300, 1e200, -1e300, -1e200
    lazy = da.from_array(X, chunks=(170, 2))
    for K in (1, 7, 3000):
        assert means_of(lazy, K).tobytes() == means_of(X, K).tobytes()
    assert_array_equal(means_of(lazy[lazy[:, 0] > 0]), means_of(X[X[:, 0] > 0]))
    X[2500, 2] = np.nan
    with pytest.raises(InvalidArgument, match="row 2500, column 2"):
        means_of(da.from_array(X, chunks=170))


@pytest.mark.parametrize("blocks", [[0, 1], [0, 1, 2], [0, -1, 1], [0, 0, 0], [0.0, 1.0, 1.0], [0, 1, 2**32]])
def test_bad_block_indices_are_refused(blocks):
    with pytest.raises(InvalidArgument, match="blocks"):
        block_means_of(np.ones((3, 2)), blocks, 2)
