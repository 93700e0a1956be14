"""What a stopped or local solve is worth past the frontier. It prints Markdown tables.

    python benchmarks/any_size.py
    python benchmarks/any_size.py grid estimates --seeds 1 --limit 2

`gaps` and `grid` give proved upper / lower after `--limit` seconds. `estimates` compares an audit's relative estimate,
from a local solve and a local audit, with the exact answer.
"""

from __future__ import annotations

import argparse
import math
from statistics import median

import numpy as np
from instances import Case
from timing import SEEDS, duration, log, solve_case, timed, warm_up

import exactfl
from exactfl import heuristics
from exactfl.data.text import markdown_table

CASES = [
    *(Case("median", "ball", K, d) for K, d in ((63, 30), (101, 100), (101, 1000), (201, 50), (201, 1000))),
    *(Case("median", "ball", K, d) for K, d in ((501, 100), (501, 1000), (1001, 50))),
    Case("interquartile", "ball", 201, 1000),
    *(
        Case("median", name, K, d)
        for name in ("box", "facets", "vertices")
        for K, d in ((31, 100), (101, 100), (201, 50))
    ),
    *(Case("interquartile", "ball", K, d) for K, d in ((101, 100), (201, 50), (501, 1000), (1001, 50))),
    *(Case("interquartile", name, 101, 100) for name in ("box", "facets", "vertices")),
]
GRID_K, GRID_D = (31, 101, 301, 1001), (10, 30, 100, 1000)
SOLVABLE = [
    Case("median", "ball", 55, 1000),
    Case("median", "ball", 55, 30),
    Case("median", "ball", 301, 7),
    Case("interquartile", "ball", 47, 100),
    Case("median", "box", 23, 100),
    Case("median", "box", 39, 15),
    Case("median", "facets", 31, 20),
    Case("median", "vertices", 31, 20),
    Case("interquartile", "box", 31, 12),
]


def ratio(case: Case, seed: int, **options: object) -> float:
    result = solve_case(case, seed, **options).outcome
    log(f"{case}, seed {seed}, {options}: [{result.lower:.6g}, {result.upper:.6g}]")
    return result.upper / result.lower if result.lower else math.inf


def gaps(options: argparse.Namespace) -> list[list[str]]:
    rows = [["problem", "median", "worst", 'search="local"']]
    for case in (case for case in CASES if options.match in str(case)):
        ratios = [ratio(case, seed, time_limit=options.limit) for seed in options.seeds]
        local = ratio(case, options.seeds[0], search="local")
        rows.append([str(case), f"{median(ratios):.2f}", f"{max(ratios):.2f}", f"{local:.2f}"])
    return rows


def grid(options: argparse.Namespace) -> list[list[str]]:
    """The median objective, on the first seed."""
    rows = [["set", "K", *(f"d = {d}" for d in GRID_D)]]
    for name, K in ((name, K) for name in ("ball", "box") for K in GRID_K):
        ratios = (ratio(Case("median", name, K, d), options.seeds[0], time_limit=options.limit) for d in GRID_D)
        rows.append([name, str(K), *(f"{value:.2f}" for value in ratios)])
    return rows


def estimate_errors(case: Case, seed: int) -> tuple[np.ndarray, np.ndarray, float]:
    """For some estimators, the exact relative excess and the estimate's error. Also the seconds of the estimates."""
    problem = case.problem(seed)
    means = problem.block_means
    points = [means.mean(axis=0), np.median(means, axis=0), heuristics.algorithm1(problem).mu]
    run = timed(lambda: exactfl.audit(problem.solve(search="local", progress=False), points, search="local"))
    exact = exactfl.audit(problem.solve(tol=1e-3, progress=False), points, tol=1e-3)
    truth = (exact.relative_lower + exact.relative_upper) / 2
    log(f"{case}, seed {seed}: {truth} against {run.outcome.relative_estimate}")
    return truth, np.abs(run.outcome.relative_estimate - truth), run.seconds


def estimates(options: argparse.Namespace) -> list[list[str]]:
    rows = [["problem", "exact relative excess", "largest error of the estimate", "time"]]
    for case in (case for case in SOLVABLE if options.match in str(case)):
        truths, errors, seconds = zip(*(estimate_errors(case, seed) for seed in options.seeds), strict=True)
        spread = f"{np.min(truths):.2f} to {np.max(truths):.2f}"
        rows.append([str(case), spread, f"{np.max(errors):.3f}", duration(median(seconds))])
    return rows


TABLES = {"gaps": gaps, "grid": grid, "estimates": estimates}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", metavar="table", help=f"of {', '.join(TABLES)} (default: gaps)")
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--limit", type=float, default=10.0, help="seconds for each solve")
    parser.add_argument("--match", default="", help='only the cases whose name holds this, such as "ball 201"')
    options = parser.parse_args()
    if unknown := set(options.tables) - set(TABLES):
        parser.error(f"there is no table {unknown.pop()!r}")
    warm_up()
    solve_case(Case("median", "ball", 101, 40), 0, time_limit=0.5)
    for name in options.tables or ["gaps"]:
        print(markdown_table(TABLES[name](options)), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
