"""Rows on disk stay there: all that grows with their number is the block of each row."""

import tracemalloc

import numpy as np
import pytest

import exactfl
from exactfl import Polytope, Problem, heuristics
from exactfl.cli.cells import Layout
from exactfl.cli.tables import read_table

N, K, BOX = 3_000_000, 7, Polytope.box(2)
BLOCKS_BYTES, CHUNK_BYTES = 4 * N, 2**23


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Two columns of data, and one of block labels."""
    path = tmp_path_factory.mktemp("rows") / "rows.npy"
    np.save(path, np.column_stack([np.random.default_rng(0).normal(size=(N, 2)), np.arange(N) // (N // K + 1)]))
    yield path
    path.unlink()


def peak_bytes(call):
    call()  # Imports and compilation do not count.
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_memory_map_is_solved_and_verified(path, tmp_path):
    X = np.load(path, mmap_mode="r")[:, :2]
    assert peak_bytes(lambda: exactfl.solve(X, BOX, K)) < BLOCKS_BYTES + CHUNK_BYTES
    result = exactfl.solve(X, BOX, K)
    assert peak_bytes(lambda: heuristics.mean(result.problem)) < CHUNK_BYTES
    result.certificate.save(tmp_path / "proof.npz")
    saved = exactfl.Certificate.load(tmp_path / "proof.npz")
    assert peak_bytes(lambda: exactfl.verify(saved, X=X)) < CHUNK_BYTES


def test_a_file_with_a_column_of_blocks(path):
    def problem():
        table = read_table(path, Layout(), blocks="3")
        return Problem(table.values, BOX, blocks=table.blocks)

    assert peak_bytes(problem) < BLOCKS_BYTES + CHUNK_BYTES
    assert np.array_equal(problem().blocks, np.load(path, mmap_mode="r")[:, 2])


def test_a_dask_array_is_computed_a_band_at_a_time(monkeypatch):
    da = pytest.importorskip("dask.array")
    monkeypatch.setattr("exactfl.data.rows._DASK_ENTRIES", 2**17)
    X = da.random.default_rng(0).normal(size=(N, 2), chunks=(2**16, 2))
    assert peak_bytes(lambda: Problem(X, BOX, K)) < BLOCKS_BYTES + CHUNK_BYTES
