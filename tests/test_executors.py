"""Work spread over processes and over a Dask cluster gives the answer and the proof that threads give."""

import multiprocessing
import os
from concurrent.futures import Executor, ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from dask import array as dask_array
from dask.distributed import Client, LocalCluster

import exactfl


class Watched(Executor):
    """Counts the pieces that reach an executor. The one numbered `fatal` kills the first worker that runs it."""

    def __init__(self, executor, fatal=None, marker=None):
        self.executor, self.fatal, self.marker, self.count = executor, fatal, marker, 0

    def submit(self, function, /, *arguments):
        self.count += 1
        if self.count != self.fatal:
            return self.executor.submit(function, *arguments)
        marker = self.marker

        def die_once(*arguments):
            if not marker.exists():
                marker.touch()
                os._exit(1)
            return function(*arguments)

        return self.executor.submit(die_once, *arguments)


@pytest.fixture(scope="module")
def problem():
    return exactfl.Problem(np.random.default_rng(0).normal(size=(63, 9)), exactfl.Polytope.box(9), 63)


@pytest.fixture(scope="module")
def fingerprint(tmp_path_factory):
    def fingerprint(result):
        path = Path(tmp_path_factory.mktemp("proof"), "proof.npz")
        result.certificate.save(path)
        return result.status, result.mu.tolist(), result.lower, result.upper, path.read_bytes()

    return fingerprint


@pytest.fixture(scope="module")
def with_threads(problem, fingerprint):
    result = problem.solve(threads=2)
    assert result.status == "optimal"
    return fingerprint(result)


@pytest.fixture(scope="module")
def client(with_threads, tmp_path_factory):
    """The solve with threads comes first, so that the workers find the kernels compiled."""
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path_factory.mktemp("dask")}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        yield client


def test_processes(problem, fingerprint, with_threads):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        executor = Watched(pool)
        assert fingerprint(problem.solve(executor=executor)) == with_threads
    assert executor.count > 2


def test_dask_cluster(problem, fingerprint, with_threads, client):
    executor = Watched(client.get_executor())
    assert fingerprint(problem.solve(executor=executor)) == with_threads
    assert executor.count > 2


def test_a_dask_array_on_the_cluster(fingerprint, client):
    rows, S = np.random.default_rng(1).standard_t(3, size=(5000, 3)), exactfl.Ellipsoid.ball(3)
    chunked = dask_array.from_array(rows, chunks=(700, 2))
    result = exactfl.solve(chunked, S, 15, executor=client.get_executor())
    assert fingerprint(result) == fingerprint(exactfl.solve(rows, S, 15))
    assert exactfl.verify(result.certificate, X=chunked).upper == result.upper


def test_a_worker_lost_in_mid_solve(problem, fingerprint, with_threads, client, tmp_path):
    executor = Watched(client.get_executor(), fatal=3, marker=tmp_path / "died")
    assert fingerprint(problem.solve(executor=executor)) == with_threads
    assert executor.marker.exists()
    client.wait_for_workers(2)  # Closing the cluster while it restarts the worker is slow.
