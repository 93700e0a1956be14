"""Time everything but the frontier: threads, choices of method, limits, start-up and the other calls. Prints Markdown.

    python benchmarks/operations.py
    python benchmarks/operations.py --only threads exact
    python benchmarks/operations.py --quick    # Tiny sizes, only to see that it runs.

Times of solves are medians over the seeds. A solve that did not end optimal is marked with ≥ and its status.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple, TypeVar
from unittest.mock import patch

import numpy as np
from instances import Case, block_means
from timing import SEEDS, Run, best_time, duration, log, solve_case, timed, warm_up

import exactfl
from exactfl import FiniteSet, Polytope, Problem, heuristics
from exactfl.data.text import markdown_table
from exactfl.solver import trees

Value = TypeVar("Value")
Rows = Iterator[tuple[str, str, str]]  # What is measured, on what, and the measurement.
OBJECTIVES = ("median", "interquartile")
IRIS = Path(__file__).parents[1] / "docs" / "data" / "iris.csv"


class Timing(NamedTuple):
    seconds: float
    unfinished: str

    @classmethod
    def of(cls, run: Callable[[int], Run], seeds: list[int], expected: str = "optimal") -> Timing:
        times, statuses = zip(*((done.seconds, done.status) for done in map(run, seeds)), strict=True)
        return cls(median(times), ", ".join(sorted(set(statuses) - {expected, "optimal"})))

    def __str__(self) -> str:
        return f"≥ {duration(self.seconds)} ({self.unfinished})" if self.unfinished else duration(self.seconds)

    def against(self, other: Timing) -> str:
        return f"{self.seconds / other.seconds:.2f}×: {self} against {other}"


@dataclass
class Bench:
    seeds: list[int]
    cap: float
    quick: bool

    def size(self, full: Value, quick: Value) -> Value:
        return quick if self.quick else full

    def case(self, objective: str, set_name: str, K: int, d: int) -> Case:
        return Case(objective, set_name, *self.size((K, d), (min(K, 15), min(d, 3))))

    def time(self, case: Case, expected: str = "optimal", **options: Any) -> Timing:
        return Timing.of(partial(solve_case, case, cap=self.cap, **options), self.seeds, expected)


def threads(bench: Bench) -> Rows:
    for case in bench.case("median", "box", 63, 11), bench.case("interquartile", "ball", 63, 6):
        one, two = (bench.time(case, threads=count) for count in (1, 2))
        yield "one thread against two", str(case), one.against(two)


def method(bench: Bench) -> Rows:
    medians = ("box", 63, 3), ("box", 63, 4), ("ball", 95, 4), ("ball", 95, 5), ("box", 127, 5)
    interquartiles = ("box", 23, 4), ("box", 31, 5), ("ball", 31, 6), ("ball", 47, 6)
    for objective, sizes in zip(OBJECTIVES, (medians, interquartiles), strict=True):
        for case in (bench.case(objective, *size) for size in sizes):
            chosen = bench.time(case)
            with patch.object(trees, "most_cell_axes", return_value=case.d):
                cells = bench.time(case)
            with patch.object(trees, "most_cell_axes", return_value=0):
                subsets = bench.time(case)
            measured = f"{chosen.against(min(cells, subsets))} (cells {cells}, subsets {subsets})"
            yield "automatic method against the best", str(case), measured


def even(bench: Bench) -> Rows:
    for set_name, K, d in ("box", 32, 10), ("ball", 64, 6), ("box", 256, 3):
        case = Case("median", set_name, *bench.size((K, d), (8, 3)))
        below, above = (bench.time(case._replace(K=case.K + step)) for step in (-1, 1))
        mean = Timing((below.seconds * above.seconds) ** 0.5, below.unfinished or above.unfinished)
        yield "even K against its neighbours' geometric mean", str(case), bench.time(case).against(mean)


def sets(bench: Bench) -> Rows:
    for objective, K, d in ("median", 63, 6), ("interquartile", 31, 6):
        for plain, others in ("box", ("cross", "vertices")), ("ball", ("factor", "metric")):
            cousin = bench.time(bench.case(objective, plain, K, d))
            for case in (bench.case(objective, name, K, d) for name in others):
                yield f"another set against the {plain}", str(case), bench.time(case).against(cousin)


def ties(bench: Bench) -> Rows:
    def solve_binary(case: Case, seed: int) -> Run:
        X, S = case.inputs(seed)
        return timed(partial(exactfl.solve, X > 0, S, case.K, objective=case.objective, progress=False), bench.cap)

    for case in (bench.case(objective, name, 63, 5) for objective in OBJECTIVES for name in ("box", "ball")):
        binary = Timing.of(partial(solve_binary, case), bench.seeds)
        yield "0/1 against continuous data", str(case), binary.against(bench.time(case))


def exact(bench: Bench) -> Rows:
    sizes = [(name, 31, 5) for name in ("box", "facets", "vertices")] + [("box", 255, 2)]
    for name, K, d in sizes:
        for case in (bench.case(objective, name, K, d) for objective in OBJECTIVES):
            ratio = bench.time(case, exact=True).against(bench.time(case))
            yield "exact=True against the default", str(case), ratio


def opposed(bench: Bench) -> Rows:
    def solve_opposed(case: Case, seed: int) -> Run:
        X, S = case.inputs(seed)
        X[-(case.K // 5) :, 0] = np.resize([1e200, -1e200], case.K // 5)
        return timed(partial(exactfl.solve, X, S, case.K, objective=case.objective, progress=False), bench.cap)

    for objective in OBJECTIVES:
        for case in (bench.case(objective, *size) for size in (("box", 31, 5), ("ball", 63, 3), ("box", 128, 2))):
            ratio = Timing.of(partial(solve_opposed, case), bench.seeds).against(bench.time(case))
            yield "±1e200 in a fifth of the blocks, against none", str(case), ratio


def local(bench: Bench) -> Rows:
    def excess(problem: Problem) -> float:
        estimate, optimum = problem.solve(search="local", progress=False), problem.solve(progress=False)
        return problem.evaluate(estimate.mu).upper / optimum.lower - 1

    for case in (bench.case(objective, name, 201, 50) for objective in OBJECTIVES for name in ("box", "ball")):
        yield 'search="local"', str(case), str(bench.time(case, "local", search="local"))
    for size in ("median", "box", 63, 8), ("median", "ball", 31, 20), ("interquartile", "box", 31, 8):
        case = bench.case(*size)
        excesses = [excess(case.problem(seed)) for seed in bench.seeds]
        measured = f"{median(excesses):.4%}, at worst {max(excesses):.4%}"
        yield 'H of search="local" above the optimum', str(case), measured


def gap(bench: Bench) -> Rows:
    case, limit = Case("median", "ball", 63, 30), bench.size(10, 0.1)
    results = (solve_case(case, seed, time_limit=limit).outcome for seed in bench.seeds)
    share = median(result.gap / result.upper for result in results)
    yield f"gap after {duration(limit)}, over the upper bound", str(case), f"{share:.1%}"


def overrun(bench: Bench) -> Rows:
    for set_name in "box", "facets", "ball":
        case = Case("median", set_name, *bench.size((1001, 200), (101, 20)))
        for limit in bench.size((0, 1, 3), (0.05,)):
            worst = max(solve_case(case, seed, time_limit=limit).seconds for seed in bench.seeds) - limit
            yield f"worst overrun of time_limit={limit}", str(case), duration(worst)


def interrupt(bench: Bench) -> Rows:
    moments = bench.size((0.3, 1, 3), (0.05,))
    for size in ("ball", 63, 30), ("box", 1023, 6), ("facets", *bench.size((1001, 200), (101, 20))):
        case = Case("median", *size)
        worst = max(solve_case(case, bench.seeds[0], cap=moment).seconds - moment for moment in moments)
        yield "worst delay of Ctrl-C", str(case), duration(worst)


def means(bench: Bench) -> Rows:
    X = np.random.default_rng(0).normal(size=(bench.size(10**7, 10**4), 10))
    calls = partial(Problem, X, Polytope.box(10), 31), partial(X.mean, axis=0)
    ours, plain = (Timing(best_time(call, 3), "") for call in calls)
    yield "shuffle and block means against X.mean", f"{len(X):,}×10, K = 31", ours.against(plain)


def finite(bench: Bench) -> Rows:
    def solve(objective: str, seed: int) -> Run:
        X, V = block_means(101, 20, seed), np.random.default_rng(seed).normal(size=(count, 20))
        return timed(lambda: exactfl.solve(X, FiniteSet(V), 101, objective=objective, progress=False), bench.cap)

    count = bench.size(10**5, 100)
    for objective in OBJECTIVES:
        measured = Timing.of(partial(solve, objective), bench.seeds)
        yield f"build and solve a set of {count:,} directions", f"{objective}, 101×20", str(measured)


def new_process(code: str, **environment: str) -> None:
    subprocess.run([sys.executable, "-c", f"import exactfl, numpy; {code}"], check=True, env=os.environ | environment)


def first_answer(K: int, d: int) -> str:
    return f"exactfl.solve(numpy.random.default_rng(0).normal(size=(300, {d})), exactfl.Polytope.box({d}), {K});"


def startup(bench: Bench) -> Rows:
    for name, code in ("import exactfl", ""), ("first answer, 15×3", first_answer(15, 3)):
        seconds = best_time(partial(new_process, code), bench.size(3, 1))
        yield name, "a new process, with Python's start", duration(seconds)


def compilation(bench: Bench) -> Rows:
    code = bench.size(first_answer(15, 5) + first_answer(255, 2), "exactfl.Problem([1], exactfl.Polytope.box(1), 1)")
    with tempfile.TemporaryDirectory() as folder:
        seconds = timed(partial(new_process, code, NUMBA_CACHE_DIR=folder)).seconds
    yield "first compilation", "an empty NUMBA_CACHE_DIR", duration(seconds)


def calls(bench: Bench) -> Rows:
    K = bench.size(63, 9)
    plain = block_means(K, 4, bench.seeds[0])
    ill_scaled = plain * np.logspace(-6, 6, 4)
    ill_scaled[0] *= 1e200
    real = np.loadtxt(IRIS, delimiter=",", skiprows=1)
    for name, X in {"plain": plain, "real": real, "tied": (3 * plain).round(), "ill-scaled": ill_scaled}.items():
        problem = Problem(X, Polytope.box(4), K)
        result, mu = problem.solve(progress=False), heuristics.coordinate_median(problem).mu
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "proof.npz"
            operations = {
                "solve": partial(problem.solve, progress=False),
                "exact=True": partial(problem.solve, exact=True, progress=False),
                "evaluate": partial(problem.evaluate, mu),
                "audit": partial(exactfl.audit, result, mu),
                "algorithm1": partial(heuristics.algorithm1, problem),
                "save": partial(result.certificate.save, path),
                "load": partial(exactfl.Certificate.load, path),
                "verify": partial(exactfl.verify, path),
            }
            times = [f"{call} {duration(best_time(run, bench.size(3, 1)))}" for call, run in operations.items()]
        yield f"each call on {name} data", f"median, box {K}×4, {result.status}", ", ".join(times)


SECTIONS = {
    section.__name__: section
    for section in (
        threads,
        method,
        even,
        sets,
        ties,
        exact,
        opposed,
        local,
        gap,
        overrun,
        interrupt,
        means,
        finite,
        startup,
        compilation,
        calls,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--cap", type=float, default=30, help="seconds for each compared solve (default: 30)")
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    bench, rows = Bench(options.seeds, options.cap, options.quick), [["what", "on", "measured"]]
    warm_up()
    for name in options.only:
        for row in SECTIONS[name](bench):
            log(" | ".join(row))
            rows.append(list(row))
    print(markdown_table(rows))


if __name__ == "__main__":
    main()
