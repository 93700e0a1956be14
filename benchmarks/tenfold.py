"""Time each public call at a usual size, and with one of its sizes ten times larger. Prints a Markdown table.

    python benchmarks/tenfold.py
    python benchmarks/tenfold.py --match range --cap 60

A call that grows far more than ten times, or reaches the cap, has a cliff. Sizes that make a proof exponentially longer
are left to `frontier.py`. Making the input is not timed.
"""

from __future__ import annotations

import argparse
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from instances import block_means, named_set
from scipy.optimize import Bounds, LinearConstraint
from timing import SEEDS, duration, log, timed

import exactfl
from exactfl import Ellipsoid, FiniteSet, Polytope, Problem, datasets, heuristics, theory
from exactfl.data.text import markdown_table
from exactfl.sklearn import FenchelLegendreLocation

Call = Callable[[], Any]
SEED = SEEDS[0]
FOLDER = tempfile.TemporaryDirectory()


def rows(N: int, d: int) -> np.ndarray:
    return np.random.default_rng(SEED).standard_t(3, size=(N, d))


def problem(name: str, K: int, d: int, **options: Any) -> Problem:
    return Problem(block_means(K, d, SEED), named_set(name, d), K, **options)


def solved(name: str, K: int, d: int) -> exactfl.Result:
    return problem(name, K, d).solve(progress=False)


def solving(X: np.ndarray, S: Any, K: int, **options: Any) -> Call:
    return partial(exactfl.solve, X, S, K, progress=False, **options)


def shares(name: str, K: int, d: int) -> Call:
    constraints = [Bounds(0, 1), LinearConstraint(np.ones(d), 1, 1)]
    return partial(problem(name, K, d, constraints=constraints).solve, progress=False)


def inequalities(count: int) -> Call:
    return problem("box", 21, 5, constraints=LinearConstraint(rows(count, 5), ub=0.1)).solve


def ranging(name: str, K: int, d: int) -> Call:
    return partial(solved(name, K, d).minimizer_range, np.eye(d)[0])


def saving_and_loading(K: int) -> Call:
    certificate, path = solved("box", K, 5).certificate, Path(FOLDER.name, "proof")
    return lambda: (certificate.save(path), exactfl.verify(path))


def comparing(count: int) -> Call:
    problems = [Problem(block_means(21, 4, seed), Polytope.box(4), 21) for seed in range(count)]
    return partial(exactfl.benchmark, {"mean": heuristics.mean, "median": heuristics.coordinate_median}, problems)


def on_ball(call: Callable[[Problem], Any], d: int) -> Call:
    return partial(call, Problem(rows(1010, d), Ellipsoid.ball(d), 101))


# The name says which size grows. Then come its usual value, and what makes the call.
CALLS: dict[str, tuple[int, Callable[[int], Call]]] = {
    "solve, box 31×5: N": (100_000, lambda n: solving(rows(n, 5), Polytope.box(5), 31)),
    "solve, box K×3: K": (301, lambda n: problem("box", n, 3).solve),
    "solve, interquartile, ball K×3: K": (301, lambda n: problem("ball", n, 3, objective="interquartile").solve),
    **{
        f"solve, {name} 11×d: d": (d, lambda n, name=name: problem(name, 11, n).solve)
        for name, d in [("box", 20), ("facets", 10), ("vertices", 10), ("ball", 100), ("factor", 50), ("metric", 50)]
    },
    "solve, 31×5: facets": (100, lambda n: solving(rows(31, 5), Polytope(rows(n + 1, 5)[1:]), 31)),
    "solve, finite 51×d: d": (20, lambda n: problem("finite", 51, n).solve),
    "solve, finite 51×10: members": (10_000, lambda n: solving(rows(51, 10), FiniteSet(rows(n, 10)), 51)),
    "solve, exact, box 7×d: d": (5, lambda n: partial(problem("box", 7, n).solve, exact=True)),
    "solve, CLARABEL, box 11×d: d": (10, lambda n: partial(problem("box", 11, n).solve, solver="CLARABEL")),
    "solve, local, box 101×d: d": (30, lambda n: partial(problem("box", 101, n).solve, search="local")),
    "solve, local, ball K×50: K": (101, lambda n: partial(problem("ball", n, 50).solve, search="local")),
    "solve, shares, box 11×d: d": (10, partial(shares, "box", 11)),
    "solve, shares, ball 21×d: d": (20, partial(shares, "ball", 21)),
    "solve, box 21×5: constraints": (100, inequalities),
    "evaluate, ball 31×d: d": (1000, lambda n: partial(problem("ball", 31, n).evaluate, np.zeros(n))),
    "evaluate, box 11×d: d": (50, lambda n: partial(problem("box", 11, n).evaluate, np.zeros(n))),
    "audit, box 21×5: points": (30, lambda n: partial(exactfl.audit, solved("box", 21, 5), rows(n, 5) / 9)),
    "benchmark, box 21×4: problems": (5, comparing),
    "minimizer_range, box 11×d: d": (5, partial(ranging, "box", 11)),
    "minimizer_range, facets 11×d: d": (3, partial(ranging, "facets", 11)),
    "minimizer_range, ball 11×d: d": (20, partial(ranging, "ball", 11)),
    "minimizer_range, box K×3: K": (31, lambda n: ranging("box", n, 3)),
    "save and verify, box K×5: K": (31, saving_and_loading),
    "reference checker, box K×2: K": (
        31,
        lambda n: partial(exactfl.verify, solved("box", n, 2).certificate, checker="reference"),
    ),
    "to_cvxpy, box 11×d: d": (10, lambda n: solved("box", 11, n).to_cvxpy),
    "scikit-learn, 5 columns: N": (10_000, lambda n: partial(FenchelLegendreLocation().fit, rows(n, 5))),
    "scikit-learn, 2,000 rows: d": (10, lambda n: partial(FenchelLegendreLocation().fit, rows(2000, n))),
    "Polytope(A): d": (50, lambda n: partial(Polytope, rows(3 * n, n))),
    "Polytope.norm, 100 points: d": (10, lambda n: partial(named_set("facets", n).norm, rows(100, n))),
    "Ellipsoid(metric=): d": (100, lambda n: partial(Ellipsoid, metric=np.eye(n) + 0.5)),
    **{
        f"{call.__name__}, ball 101×d: d": (100, partial(on_ball, call))
        for call in (
            heuristics.algorithm1,
            heuristics.minmax_mom,
            heuristics.geometric_median,
            heuristics.spectral_filter,
        )
    },
    "choose_K, 3 columns: N": (10_000, lambda n: partial(theory.choose_K, rows(n, 3), Polytope.box(3))),
    "gaussian_width, facets: d": (
        5,
        lambda n: partial(theory.gaussian_width, named_set("facets", n), np.eye(n), rng=0),
    ),
    "weak_variance, box: d": (5, lambda n: partial(theory.weak_variance, Polytope.box(n), np.eye(n) + 0.5)),
    "datasets.student_t: N": (100_000, lambda n: partial(datasets.student_t, n, 10, rng=0)),
}


def seconds_of(call: Call, cap: float) -> float:
    """A call that is quick is run again, since the first run may have loaded kernels."""
    run = timed(call, cap)
    return timed(call, cap).seconds if run.seconds < 1 else run.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cap", type=float, default=20.0, help="seconds for each call")
    parser.add_argument("--match", default="", help="only the calls whose name holds this")
    options, table = parser.parse_args(), [["call and size", "usual size", "time", "at ten times the size", "growth"]]
    warnings.simplefilter("ignore", exactfl.ExactFLWarning)
    for name, (size, make) in CALLS.items():
        if options.match in name:
            make(size)()
            usual, large = (seconds_of(make(n), options.cap) for n in (size, 10 * size))
            prefix = "≥ " * (large >= options.cap)
            table.append([name, f"{size:,}", duration(usual), prefix + duration(large), f"{prefix}{large / usual:.1f}"])
            log(" | ".join(table[-1]))
    print(markdown_table(table))


if __name__ == "__main__":
    main()
