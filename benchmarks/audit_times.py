"""Time audits and ranges beside the solves that they follow. It prints the tables of docs/audit.md.

python benchmarks/audit_times.py
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import timing
from instances import Case

from exactfl import Problem, audit, heuristics
from exactfl.data.text import markdown_table

SIZES = [
    ("box", 15, 3, "median"),
    ("box", 255, 3, "median"),
    ("box", 63, 5, "median"),
    ("facets", 31, 10, "median"),
    ("ball", 31, 10, "median"),
    ("box", 23, 5, "interquartile"),
    ("ball", 47, 5, "interquartile"),
    ("ball", 255, 3, "interquartile"),
]
SEEDS = (1, 2, 3)


def timed(call: Callable[..., Any]) -> tuple[Any, float]:
    outcome, seconds = timing.timed(partial(call, threads=1))
    if outcome.status != "optimal":
        raise SystemExit(f"This did not end optimal:\n{outcome}")
    return outcome, seconds


def measure(problem: Problem) -> list[float]:
    """Seconds for the solve, for the slowest of four audits, and for the range of one coordinate."""
    result, solving = timed(problem.solve)
    points = [heuristics.algorithm1(problem), heuristics.geometric_median(problem), heuristics.mean(problem)]
    auditing = max(timed(partial(audit, result, mu))[1] for mu in [*points, result.mu + 1e-4])
    return [solving, auditing, timed(partial(result.minimizer_range, np.eye(problem.d)[0]))[1]]


def main() -> None:
    measure(Case("median", "box", 15, 3).problem(0))  # Compiles.
    cells = [["set", "K×d", "objective", "solve, ms", "audit, ms", "largest audit / solve", "range, ms"]]
    for name, K, d, objective in SIZES:
        times = 1000 * np.array([measure(Case(objective, name, K, d).problem(seed)) for seed in SEEDS])
        solving, auditing, ranging = (f"{median:.1f}" for median in np.median(times, axis=0))
        cells.append([name, f"{K}×{d}", objective, solving, auditing, f"{max(times[:, 1] / times[:, 0]):.2f}", ranging])
    print(markdown_table(cells))

    result = Case("median", "box", 63, 5).problem(1).solve(threads=1)
    trace = heuristics.algorithm1(result.problem, trace=True).trace
    seconds = timed(partial(audit, result, trace))[1]
    print(f"\nAll {len(trace)} iterates of algorithm1 on box 63×5: {seconds:.1f} s")


if __name__ == "__main__":
    main()
