"""Audit every heuristic, and the outside estimators that are installed, on the standard suite.

    python benchmarks/accuracy.py

It writes docs/accuracy.md and its plot. A solve or an audit that does not end optimal ends the run.
"""

from __future__ import annotations

import argparse
import os
import platform
import warnings
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import exactfl
from exactfl import Problem, Table, datasets, heuristics, plots
from exactfl.data.text import markdown_table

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

The median of the upper bounds on the relative excess.

{objectives}

## Cost

Solving the whole suite to a relative gap of 1e-9, proofs included, took {total:.1f} s. The slowest problem took
{slowest:.2f} s. Times are for one thread after compilation, on {machine}.
"""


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
        groups = [[row.relative_upper for row in rows if objectives[row.problem] == kind] for kind in kinds]
        cells.append([name, *(f"{np.nanmedian(group):.3g}" for group in groups)])
    return markdown_table(cells)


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

    figure = Figure(figsize=(7.6, 5.8), layout="constrained")
    plots.benchmark(table, ax=figure.subplots())
    (options.docs / "images").mkdir(parents=True, exist_ok=True)
    figure.savefig(options.docs / "images" / "accuracy.png", dpi=110)
    seconds = {row.problem: row.solve_seconds for row in table}.values()
    page = PAGE.format(
        count=len(suite),
        seed=options.seed,
        summary=table.to_markdown(summary=True),
        outside=", ".join(f"{package} {version(package)}" for package in installed) or "none was installed",
        objectives=by_objective(table, {name: case.problem.objective for name, case in suite.items()}),
        total=sum(seconds),
        slowest=max(seconds),
        machine=machine(),
    )
    (options.docs / "accuracy.md").write_text(page, encoding="utf-8")
    print(table, f"Solving the suite took {sum(seconds):.1f} s.", sep="\n")


if __name__ == "__main__":
    main()
