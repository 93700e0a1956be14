"""Time whole certified solves from small to the frontier, and print a Markdown table.

    python benchmarks/frontier.py
    python benchmarks/frontier.py --tiers small medium --seeds 1 2 3 --cap 5

Each case runs in a new process that has loaded the kernels, so its peak memory (over all seeds, with `verify`) is
its own. The other columns are medians over the seeds. A capped solve counts with the time at which it was stopped.
"""

from __future__ import annotations

import argparse
import multiprocessing
import resource
import sys
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import median
from typing import Any, NamedTuple

from instances import OTHER_SET_NAMES, SET_NAMES, Case
from timing import SEEDS, duration, log, solve_case, timed, warm_up

import exactfl
from exactfl.data.text import markdown_table


class Tier(NamedTuple):
    cap: float
    median: list[tuple[str, int, int]]
    interquartile: list[tuple[str, int, int]]

    def cases(self) -> list[Case]:
        return [
            Case(objective, *size) for objective in ("median", "interquartile") for size in getattr(self, objective)
        ]


EVERY_SET = [(name, 15, 3) for name in SET_NAMES + OTHER_SET_NAMES]
TIERS = {
    "small": Tier(2, EVERY_SET, EVERY_SET),
    "medium": Tier(
        10,
        [("box", 63, 8), ("facets", 31, 20), ("ball", 63, 10), ("ball", 95, 6), ("box", 1023, 3), ("ball", 10001, 2)],
        [("box", 31, 10), ("ball", 47, 6), ("ball", 1023, 3)],
    ),
    "large": Tier(
        120,
        [
            ("facets", 63, 12),
            ("ball", 63, 15),
            ("ball", 47, 30),
            ("ball", 31, 1000),
            ("box", 127, 6),
            ("ball", 255, 5),
            ("box", 1023, 4),
        ],
        [("box", 47, 8), ("box", 31, 30), ("ball", 63, 6), ("ball", 255, 4)],
    ),
}
HEADER = ["case", "time", "peak memory", "proof", "solve / last proof", "verify / solve", "status"]


class Measurement(NamedTuple):
    status: str
    seconds: float
    proof_bytes: int | None = None
    over_last_proof: float | None = None
    verify_share: float | None = None


def measure(case: Case, seed: int, cap: float) -> Measurement:
    run = solve_case(case, seed, cap)
    log(f"{case}, seed {seed}: {run.status} in {duration(run.seconds)}")
    if run.status != "optimal":
        return Measurement(run.status, run.seconds)
    certificate, statistics = run.outcome.certificate, run.outcome.statistics
    over_last_proof = statistics.seconds / statistics.last_proof_seconds if statistics.last_proof_seconds else None
    verify_share = timed(partial(exactfl.verify, certificate)).seconds / run.seconds
    return Measurement(run.status, run.seconds, certificate.proof_bytes, over_last_proof, verify_share)


def size(count: float) -> str:
    unit, name = next((unit, name) for unit, name in ((1e9, "GB"), (1e6, "MB"), (0, "kB")) if count >= 0.9995 * unit)
    return f"{count / (unit or 1e3):.3g} {name}"


def median_cell(values: tuple[float | None, ...], show: Callable[[float], str] = "{:.2f}".format) -> str:
    known = [value for value in values if value is not None]
    return show(median(known)) if known else ""


def row(case: Case, seeds: list[int], cap: float) -> list[str]:
    warm_up()
    solve_case(case, 0, time_limit=0.05)
    statuses, times, proofs, overheads, shares = zip(*(measure(case, seed, cap) for seed in seeds), strict=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    counts = Counter(statuses)
    finished = 2 * counts["optimal"] > len(seeds)
    return [
        str(case),
        ("" if finished else "≥ ") + duration(median(times)),
        size(peak),
        median_cell(proofs, size),
        median_cell(overheads),
        median_cell(shares),
        statuses[0] if len(counts) == 1 else ", ".join(f"{count} {status}" for status, count in counts.items()),
    ]


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tiers", nargs="+", choices=TIERS, default=list(TIERS))
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--cap", type=float, help="seconds for each solve (default: 2, 10 and 120, by tier)")
    parser.add_argument("--match", default="", help='only the cases whose name holds this, such as "ball 63"')
    options = parser.parse_args()
    in_new_process(warm_up)  # Compiling takes memory too, so no case's process may do it.
    rows = [
        in_new_process(row, case, options.seeds, options.cap or tier.cap)
        for tier in map(TIERS.get, options.tiers)
        for case in tier.cases()
        if options.match in str(case)
    ]
    print(markdown_table([HEADER, *rows]))


if __name__ == "__main__":
    main()
