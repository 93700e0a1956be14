"""Time each interface against the plain call, and two one-thread Dask workers against one. Prints Markdown.

python benchmarks/interfaces.py
python benchmarks/interfaces.py --rows 200 2000 --hard 31 5 --repeats 1    # Only to see that it runs.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import dask.array
import numpy as np
import pandas as pd
from dask.distributed import Client, LocalCluster
from instances import block_means
from timing import best_time

import exactfl
from exactfl.sklearn import FenchelLegendreLocation

K, D = 31, 5


def interfaces(N: int, folder: Path) -> dict[str, Callable[[], object]]:
    """The same solve of N×D rows through each interface. Building the input is not timed."""
    X, S = np.random.default_rng(0).standard_t(3, size=(N, D)), exactfl.Polytope.box(D)
    frame = pd.DataFrame(X).add_prefix("x")
    npy, csv = folder / f"{N}.npy", folder / f"{N}.csv"
    np.save(npy, X)
    frame.to_csv(csv, index=False)
    solve = partial(exactfl.solve, S=S, K=K, progress=False)
    command = [sys.executable, "-m", "exactfl", "solve", "--K", str(K), "--set", "box", "--json"]
    return {
        "array (the plain call)": partial(solve, X),
        "DataFrame": partial(solve, frame),
        "scikit-learn": partial(FenchelLegendreLocation(S, K).fit, X),
        'solver="CLARABEL"': partial(solve, X, solver="CLARABEL"),
        "memory map": lambda: solve(np.load(npy, mmap_mode="r")),
        "Dask array": partial(solve, dask.array.from_array(X, chunks=(-(-N // 10), D))),
        "command line, .npy, new process": partial(subprocess.run, [*command, npy], check=True, capture_output=True),
        "command line, CSV, new process": partial(subprocess.run, [*command, csv], check=True, capture_output=True),
    }


def print_interfaces(rows: list[int], repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        timings = [{name: best_time(call, repeats) for name, call in interfaces(N, Path(folder)).items()} for N in rows]
    print(f"| box, K = {K}, d = {D} | " + " | ".join(f"N = {N:,}" for N in rows) + " |")
    print("|---" * (1 + len(rows)) + "|")
    for name in timings[0]:
        cells = (f"{times[name]:.3g} s ({times[name] / next(iter(times.values())):.1f}×)" for times in timings)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def time_on_workers(problem: exactfl.Problem, workers: int) -> tuple[float, float]:
    """The seconds and the upper bound of one solve, on workers that have loaded the kernels."""
    cluster = LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with cluster, Client(cluster) as client:
        client.run(warm_up, problem)
        result = problem.solve(threads=1, executor=client.get_executor(), progress=False)
    assert result.status == "optimal", result
    return result.statistics.seconds, result.upper


def warm_up(problem: exactfl.Problem) -> None:
    problem.solve(threads=1, time_limit=1, progress=False)


def print_workers(blocks: int, d: int) -> None:
    problem = exactfl.Problem(block_means(blocks, d, seed=0), exactfl.Polytope.box(d), blocks)
    warm_up(problem)
    (one, upper), (two, same_upper) = time_on_workers(problem, 1), time_on_workers(problem, 2)
    assert upper == same_upper
    print("\n| problem | one Dask worker | two | speed-up |\n|---|---|---|---|")
    print(f"| box {blocks}×{d}, median | {one:.3g} s | {two:.3g} s | {one / two:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="*", default=[1000, 1_000_000], help="none skips the interfaces")
    parser.add_argument("--hard", type=int, nargs=2, default=[63, 15], metavar=("K", "D"), help="for the workers")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if options.rows:
        print_interfaces(options.rows, options.repeats)
    print_workers(*options.hard)


if __name__ == "__main__":
    main()
