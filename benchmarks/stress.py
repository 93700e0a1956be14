"""Solve seeded random and degenerate problems against brute force, then put mutated certificates to the checkers.

    python benchmarks/stress.py
    python benchmarks/stress.py --problems 500 --mutants 1000 --seed 1
    python benchmarks/stress.py --problems 1000 --mutants 0 --size 31 3

The second checker judges where brute force has no accuracy, and every exact solve. With --size, which is for problems
too large for both, the status and `verify` judge. The exit code is 1 on any wrong bound, stall, crash or accepted
forgery. `hard_problems.make_trial(seed, K=, d=)` remakes the problem that a failure names.
"""

from __future__ import annotations

import argparse
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import hard_problems
import stress_certificates
import verdicts
from timing import log

import exactfl

FAILURES = ("wrong bounds", "stalls", "crashes")
EXACT_EVERY = 3  # Of the problems whose optimum is rational.
RELAXED_EVERY = 2  # Of the ellipsoids, which are then solved by the semidefinite search whatever their size.


def judge(trial: hard_problems.Trial, exact: bool, large: bool) -> tuple[str, str | None]:
    """The kind of outcome, and what went wrong."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", exactfl.ExactFLWarning)  # The status says the same.
            result = hard_problems.solve(trial, exact=exact)
        fault = hard_problems.fault(trial, result, brute=False) if large else verdicts.fault(trial, result, exact=exact)
        if result.status == "optimal":
            return "wrong bounds" if fault else "right", fault
        unproved = None if large else verdicts.second_checker_fault(result)
        return "wrong bounds" if unproved else "stalls", unproved or fault
    except exactfl.InvalidCertificate as error:
        return "wrong bounds", repr(error)
    except Exception as error:
        return "crashes", repr(error)


def stress_solver(problems: int, first_seed: int, size: Sequence[int]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for done, seed in enumerate(range(first_seed, first_seed + problems), 1):
        trial = hard_problems.make_trial(seed, **dict(zip("Kd", size, strict=False)))
        exact = trial.kind in verdicts.RATIONAL_KINDS and seed % EXACT_EVERY == 0
        relaxed = trial.kind in ("factor", "metric") and seed % RELAXED_EVERY == 0
        with hard_problems.only_search(semidefinite=True) if relaxed else nullcontext():
            outcome, fault = judge(trial, exact, bool(size))
        counts.update({outcome: 1, "exact": exact, "relaxed": relaxed})
        if fault:
            print(f"{trial.name}{', exact=True' * exact}{', semidefinite' * relaxed}: {fault}", flush=True)
        if done % 1000 == 0:
            log(f"{done:,} problems done")
    return counts


def main(problems: int = 10_000, mutants: int = 100_000, seed: int = 0, size: Sequence[int] = ()) -> int:
    """Print the counts, and return the number of failures."""
    counts = stress_solver(problems, seed * problems, size)
    forgeries = stress_certificates.main(mutants, seed) if mutants else 0
    kinds = f"{counts['exact']:,} with exact=True, {counts['relaxed']:,} by the semidefinite search"
    print(f"\n{problems:,} problems ({kinds}) and {mutants:,} mutants, seed {seed}")
    for outcome in ("right", *FAILURES):
        print(f"{counts[outcome]:>9,}  {outcome}")
    print(f"{forgeries:>9,}  forgeries accepted, or other faults of a checker")
    return forgeries + sum(counts[outcome] for outcome in FAILURES)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--problems", type=int, default=10_000)
    parser.add_argument("--mutants", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0, help="each seed has its own problems and mutants")
    parser.add_argument("--size", type=int, nargs=2, default=(), metavar=("K", "D"), help="by default K ≤ 9, d ≤ 4")
    sys.exit(1 if main(**vars(parser.parse_args())) else 0)
