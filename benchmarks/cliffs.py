"""Time large polytope problems, and inputs of an awkward shape, beside another checkout. Prints two Markdown tables.

    python benchmarks/cliffs.py --baseline ../exactfl-0.1.0
    python benchmarks/cliffs.py --match "box 127" --seeds 1 --cap 20

Each case runs in a new process that has loaded its kernels. Times are medians over the seeds, and a call that is
stopped at the cap counts with that time. Inputs marked * are like the one above them, and nothing was tuned on them.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from instances import Case, block_means
from timing import SEEDS, duration, log, timed, warm_up

import exactfl
from exactfl import Ellipsoid, Polytope

Call = Callable[..., Any]  # It takes the options of `solve`.
IQ = "interquartile"


def solving(X: np.ndarray, S: Any, K: int | None = None, **options: Any) -> Call:
    return partial(exactfl.solve, X, S, K or len(X), progress=False, **options)


def standard(objective: str, name: str, K: int, d: int, seed: int) -> Call:
    return solving(*Case(objective, name, K, d).inputs(seed), objective=objective)


def many_rows(make: Callable[[np.ndarray], Any], count: int, K: int, d: int, seed: int) -> Call:
    rows = np.random.default_rng(seed).normal(size=(count, d))
    return solving(block_means(K, d, seed), make(rows / np.linalg.norm(rows, axis=1, keepdims=True)))


def one_hot(N: int, d: int, K: int, seed: int) -> Call:
    return solving(np.eye(d)[np.random.default_rng(seed).integers(d, size=N)], Ellipsoid.ball(d), K, objective=IQ)


def rare_ones(N: int, d: int, K: int, seed: int) -> Call:
    return solving(1.0 * (np.random.default_rng(seed).random((N, d)) < 0.05), Ellipsoid.ball(d), K, objective=IQ)


def flat_exactly(vertices: list[list[int]], K: int, seed: int) -> Call:
    return solving(block_means(K, len(vertices[0]), seed), Polytope.from_vertices(vertices), objective=IQ, exact=True)


def ball_range(K: int, d: int, seed: int) -> Call:
    return lambda **options: solving(block_means(K, d, seed), Ellipsoid.ball(d))(**options).minimizer_range(
        np.eye(d)[0]
    )


def opposed(size: float, K: int, d: int, seed: int) -> Call:
    X = block_means(K, d, seed)
    X[0], X[1] = size, -size
    return solving(X, Polytope.box(d), objective=IQ)


def opposed_in_a_column(size: float, K: int, d: int, seed: int) -> Call:
    X = block_means(K, d, seed)
    X[-(K // 5) :, 0] = np.resize([size, -size], K // 5)
    return solving(X, Polytope.box(d), objective=IQ)


def _standard(*cases: tuple[str, str, int, int], mark: str = "") -> dict[str, Callable[[int], Call]]:
    return {f"{Case(*case)}{mark}": partial(standard, *case) for case in cases}


LARGE = _standard(
    ("median", "box", 21, 100),
    ("median", "facets", 31, 40),
    ("median", "box", 255, 7),
    *(("median", "box", 127, d) for d in (8, 9, 10)),
    (IQ, "box", 63, 8),
)
AWKWARD = {
    **_standard(("median", "box", 7, 300)),
    **_standard((IQ, "box", 9, 500), ("median", "cross", 7, 300), mark=" *"),
    "2,000 vertices, 31×5": partial(many_rows, Polytope.from_vertices, 2000, 31, 5),
    "1,500 vertices, 41×4 *": partial(many_rows, Polytope.from_vertices, 1500, 41, 4),
    "2,000 facets, 31×5 *": partial(many_rows, Polytope, 2000, 31, 5),
    "one-hot rows, interquartile, ball 101×3": partial(one_hot, 1000, 3, 101),
    "one-hot rows, interquartile, ball 61×4 *": partial(one_hot, 600, 4, 61),
    "rare 0/1 columns, interquartile, ball 101×3": partial(rare_ones, 1000, 3, 101),
    "rare 0/1 columns, interquartile, ball 75×4 *": partial(rare_ones, 2000, 4, 75),
    **_standard(*((objective, name, 100_000, 2) for objective in ("median", IQ) for name in ("box", "ball"))),
    **_standard((IQ, "facets", 30_001, 2), mark=" *"),
    "exact, interquartile, a segment, 23×2": partial(flat_exactly, [[1, -1]], 23),
    "exact, interquartile, a flat square, 21×3 *": partial(flat_exactly, [[1, -1, 0], [0, 2, 1]], 21),
    "minimizer_range, ball 11×20": partial(ball_range, 11, 20),
    "minimizer_range, ball 9×30 *": partial(ball_range, 9, 30),
    "two rows of ±1e200, interquartile, box 31×5": partial(opposed, 1e200, 31, 5),
    "two rows of ±1e50, interquartile, box 35×4 *": partial(opposed, 1e50, 35, 4),
    "±1e200 in one column of a fifth of the blocks, interquartile, box 31×5": partial(
        opposed_in_a_column, 1e200, 31, 5
    ),
}


def measure(name: str, seeds: list[int], cap: float, threads: int | None) -> list[dict[str, Any]]:
    warm_up()
    make, runs = (LARGE | AWKWARD)[name], []
    make(0)(time_limit=0.05) if "range" not in name else None
    for seed in seeds:
        call, began = partial(make(seed), threads=threads), time.process_time()
        outcome, seconds = timed(call, cap)
        done = outcome is not None and getattr(outcome, "status", "optimal") == "optimal"
        last = done and hasattr(outcome, "statistics") and outcome.statistics.last_proof_seconds
        runs.append({"done": done, "seconds": seconds, "cpu": time.process_time() - began, "last": last or 0.0})
    return runs


def in_checkout(checkout: Path, name: str) -> list[dict[str, Any]]:
    command = [sys.executable, __file__, *sys.argv[1:], "--only", name]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    runs = json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)
    log(f"{name}, {checkout.name}: {', '.join(cells(runs))}")
    return runs


def cells(runs: list[dict[str, Any]]) -> list[str]:
    prefix = "" if 2 * sum(run["done"] for run in runs) > len(runs) else "≥ "
    times = [prefix + duration(median(run[key] for run in runs)) for key in ("seconds", "cpu")]
    ratios = [run["seconds"] / run["last"] for run in runs if run["last"]]
    return [*times, f"{median(ratios):.1f}" if ratios else ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--baseline", type=Path, help="the folder of another checkout")
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--cap", type=float, default=60.0, help="seconds for each call")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--match", default="", help='only the cases whose name holds this, such as "box 127"')
    parser.add_argument("--only", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only:
        return print(json.dumps(measure(options.only, options.seeds, options.cap, options.threads)))
    from exactfl.data.text import markdown_table  # The baseline runs this file too, and may have it elsewhere.

    checkouts = [Path(__file__).resolve().parents[1], *([options.baseline.resolve()] if options.baseline else [])]
    titles = ["time", "CPU time", "solve / last proof"]
    header = ["case", *titles, *(f"baseline: {title}" for title in titles if options.baseline)]
    for cases in LARGE, AWKWARD:
        names = [name for name in cases if options.match in name]
        rows = [[name, *(cell for place in checkouts for cell in cells(in_checkout(place, name)))] for name in names]
        if rows:
            print(markdown_table([header, *rows]), end="\n\n")


if __name__ == "__main__":
    main()
