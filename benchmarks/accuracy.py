"""Audit every heuristic, and the outside estimators that are installed, on the standard suite and a large one.

    python benchmarks/accuracy.py

It writes docs/accuracy.md and its plots. On the standard suite, a solve or an audit that is not optimal ends the run.
"""

from __future__ import annotations

import argparse
import os
import platform
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import exactfl
from exactfl import Ellipsoid, Problem, Table, datasets, heuristics, plots
from exactfl.data.text import interval, markdown_table

PAGE = """\
# Accuracy of the heuristics

How far above its minimum each fast estimator leaves H, on the {count} problems of
`datasets.standard_suite(seed={seed})`. Every excess is a proved interval from [`audit`](audit.md).
`python benchmarks/accuracy.py` writes this page.

![The relative excess of each estimator on each problem](images/accuracy.png)

{summary}

- A relative excess is (H(mu) − min H) / min H, so 0.5 means that H is 50% above its minimum.
- "Error / exact" divides the estimator's error ‖mu − centre‖_S by the exact minimiser's on the same problem. Below 1,
  the estimator was nearer the true centre. A large excess does not imply a large error: H is the paper's objective,
  and only Algorithm 1 sets out to minimise it.
- Every estimator runs with its defaults. The outside ones ({outside}) get the block means unless their name says rows.

## By objective

The median relative excess.

{objectives}

## In high dimension

The ball and the median objective, on {large_count} problems with K from {K[0]} to {K[1]} and d from {d[0]} to {d[1]}.
Each has {rows}·K rows from `datasets.student_t`, of which `datasets.far_cluster` replaces K/5. K = {exact} is solved
exactly. The rest use `search="local"`, so their intervals are proved but wide, and their estimates are not proved.
Compare estimators by the estimates, and not by either end of an interval. An estimate of 0 means only that
the search found no better point.

![The relative excess of each estimator against K and against d](images/accuracy-large.png)

{large_summary}

"Proved suboptimal" counts the problems whose interval lies above 0. Here is each relative excess, as its estimate and
then its proved interval.

{large}

## Cost

Solving the standard suite to a relative gap of 1e-9, proofs included, took {total:.1f} s. The slowest problem took
{slowest:.2f} s. The high-dimensional suite took {large_seconds:.0f} s, estimators and audits included.
Times are for one thread after compilation, on {machine}.
"""

BLOCK_COUNTS, DIMENSIONS, ROWS_PER_BLOCK = (31, 101, 501), (50, 200, 1000), 10
MOST_EXACT_BLOCKS = 31


def min_cov_det(problem: Problem, *, rows: bool = False) -> np.ndarray:
    from sklearn.covariance import MinCovDet

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return MinCovDet(random_state=0).fit(problem.X if rows else problem.block_means).location_


def geom_median(problem: Problem) -> np.ndarray:
    from geom_median.numpy import compute_geometric_median

    return compute_geometric_median(problem.block_means).median


OURS: dict[str, Callable[[Problem], Any]] = {
    "algorithm1": heuristics.algorithm1,
    "algorithm1, as printed": partial(heuristics.algorithm1, variant="paper"),
    "minmax_mom": heuristics.minmax_mom,
    "geometric_median": heuristics.geometric_median,
    "spectral_filter": heuristics.spectral_filter,
    "coordinate_median": heuristics.coordinate_median,
    "mean": heuristics.mean,
}
OUTSIDE: dict[tuple[str, str], dict[str, Callable[[Problem], Any]]] = {
    ("sklearn", "scikit-learn"): {"MinCovDet": min_cov_det, "MinCovDet, on rows": partial(min_cov_det, rows=True)},
    ("geom_median", "geom-median"): {"geom-median": geom_median},
}


def by_objective(table: Table, objectives: dict[str, str]) -> str:
    kinds = list(dict.fromkeys(objectives.values()))
    cells = [["estimator", *kinds]]
    for name, rows in table.by_estimator().items():
        bounds = np.array([(row.relative_lower, row.relative_upper) for row in rows])
        groups = [bounds[[objectives[row.problem] == kind for row in rows]] for kind in kinds]
        cells.append([name, *(interval(*np.nanmedian(group, axis=0), 3) for group in groups)])
    return markdown_table(cells)


def large_case(K: int, d: int, seed: int) -> datasets.Case:
    rng, N = np.random.default_rng([seed, K, d]), K * ROWS_PER_BLOCK
    sample = datasets.far_cluster(datasets.student_t(N, d, rng=rng), K // 5, rng=rng)
    return datasets.Case(Problem(sample.X, Ellipsoid.ball(d), K, rng=rng), sample.centre)


def large_table(seed: int) -> Table:
    rows = []
    for K, d in product(BLOCK_COUNTS, DIMENSIONS):
        search, began = "complete" if K <= MOST_EXACT_BLOCKS else "local", time.perf_counter()
        rows += exactfl.benchmark(OURS, {f"{K}×{d}": large_case(K, d, seed)}, search=search, threads=1)
        print(f"{K}×{d} took {time.perf_counter() - began:.1f} s.", flush=True)
    if failed := next((row for row in rows if row.status == "failed"), None):
        raise SystemExit(f"{failed.estimator} failed on {failed.problem}. {failed.note}")
    return Table(tuple(rows))


def by_problem(table: Table) -> str:
    groups = table.by_estimator()
    cells = [["K×d", "solve", *groups]]
    for rows in zip(*groups.values(), strict=True):
        excesses = [
            f"{row.relative_estimate:.3g} {interval(row.relative_lower, row.relative_upper, 2)}" for row in rows
        ]
        cells.append([rows[0].problem, rows[0].solve_status, *excesses])
    return markdown_table(cells)


def draw(table: Table, large: Table, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    figure = Figure(figsize=(7.6, 5.8), layout="constrained")
    plots.benchmark(table, ax=figure.subplots())
    figure.savefig(folder / "accuracy.png", dpi=110)
    figure = Figure(figsize=(11.5, 6.2), layout="constrained")
    for size, ax in zip(("K", "d"), figure.subplots(1, 2, sharey=True), strict=True):
        plots.excess_against(large, size, ax=ax)
    figure.savefig(folder / "accuracy-large.png", dpi=90)


def machine() -> str:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    name = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())
    return f"{os.cpu_count()} cores of {name}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0, help="of the suite")
    parser.add_argument(
        "--docs", type=Path, default=Path(__file__).parent.parent / "docs", help="the folder to write to"
    )
    options = parser.parse_args()

    installed = {package: named for (module, package), named in OUTSIDE.items() if find_spec(module)}
    estimators = OURS | {name: estimator for named in installed.values() for name, estimator in named.items()}
    suite = datasets.standard_suite(seed=options.seed)
    exactfl.benchmark(estimators, list(suite.values())[:6], threads=1)  # Compiles, so that no time below includes that.
    table = exactfl.benchmark(estimators, suite, threads=1)
    for row in table:
        if row.status not in ("optimal", "failed") or row.note.startswith("not run"):
            raise SystemExit(f"{row.estimator} on {row.problem} ended with the status {row.status}. {row.note}")

    for search in ("complete", "local"):
        exactfl.benchmark(OURS, large_case(MOST_EXACT_BLOCKS, 100, options.seed), search=search, threads=1)  # Compiles.
    began = time.perf_counter()
    large = large_table(options.seed)
    large_seconds = time.perf_counter() - began

    draw(table, large, options.docs / "images")
    seconds = {row.problem: row.solve_seconds for row in table}.values()
    page = PAGE.format(
        count=len(suite),
        seed=options.seed,
        summary=table.to_markdown(summary=True),
        outside=", ".join(f"{package} {version(package)}" for package in installed) or "none was installed",
        objectives=by_objective(table, {name: case.problem.objective for name, case in suite.items()}),
        large_count=len(BLOCK_COUNTS) * len(DIMENSIONS),
        K=(min(BLOCK_COUNTS), max(BLOCK_COUNTS)),
        d=(min(DIMENSIONS), max(DIMENSIONS)),
        rows=ROWS_PER_BLOCK,
        exact=MOST_EXACT_BLOCKS,
        large_summary=large.to_markdown(summary=True),
        large=by_problem(large),
        large_seconds=large_seconds,
        total=sum(seconds),
        slowest=max(seconds),
        machine=machine(),
    )
    (options.docs / "accuracy.md").write_text(page, encoding="utf-8")
    print(table, large, f"Solving the standard suite took {sum(seconds):.1f} s.", sep="\n")


if __name__ == "__main__":
    main()
