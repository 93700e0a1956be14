"""Time whole certified solves beside the mixed-integer baseline, and check that the optima agree.

    python benchmarks/against_mip.py
    python benchmarks/against_mip.py --cases median:box:31x10 --seeds 0 1 --solvers gurobi --cap 60

It prints a Markdown table of geometric means over the seeds, and exits with 1 if any answers disagree. Every solver
keeps its default number of threads. exactfl proves a gap of 1e-9, and the baseline stops at 1e-6 with no proof.
"""

from __future__ import annotations

import argparse
import re
import sys
from dataclasses import dataclass, field
from importlib.util import find_spec
from statistics import geometric_mean

import baseline
from instances import SET_NAMES, Case, block_means, named_set
from mip_solvers import SolverFailed
from timing import log, solve_case

import exactfl

PACKAGES = {"highs": "highspy", "scip": "pyscipopt", "gurobi": "gurobipy"}
AGREEMENT = 1e-5
DEFAULT_CASES = (
    "median:box:31x10",
    "median:box:63x5",
    "median:facets:31x10",
    "median:ball:31x5",
    "median:ball:31x10",
    "interquartile:box:31x5",
    "interquartile:facets:31x5",
    "interquartile:ball:31x5",
)


def parse_case(text: str) -> Case:
    match = re.fullmatch(rf"(median|interquartile):({'|'.join(SET_NAMES)}):([1-9]\d*)[x×]([1-9]\d*)", text)
    if match is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not like median:box:31x10. The sets are {SET_NAMES}.")
    return Case(match[1], match[2], int(match[3]), int(match[4]))


def takes(solver: str, case: Case) -> bool:
    return solver != ("highs" if case.set_name == "ball" else "scip")


@dataclass
class Timings:
    """One case, over all the seeds. A solver that failed on any seed is left out of `theirs`."""

    ours: list[float] = field(default_factory=list)
    theirs: dict[str, list[baseline.Outcome]] = field(default_factory=dict)
    failed: set[str] = field(default_factory=set)
    faults: list[str] = field(default_factory=list)

    def seconds(self, solver: str) -> float:
        return geometric_mean(outcome.seconds for outcome in self.theirs[solver])

    def ratio(self, solver: str) -> float:
        return self.seconds(solver) / geometric_mean(self.ours)

    def finished(self, solver: str) -> bool:
        return solver in self.theirs and all(outcome.finished for outcome in self.theirs[solver])

    def cells(self, solver: str) -> list[str]:
        if solver not in self.theirs:
            return ["failed" if solver in self.failed else "", ""]
        mark = "" if self.finished(solver) else "≥ "
        return [f"{mark}{self.seconds(solver):.3g}", f"{mark}{self.ratio(solver):,.0f}"]


def measure(case: Case, seeds: list[int], solvers: list[str], cap: float) -> Timings:
    timings = Timings(theirs={solver: [] for solver in solvers if takes(solver, case)})
    solve_case(case, max(seeds) + 1)  # This compiles or loads the kernels that a case of this shape uses.
    for seed in seeds:
        result, seconds = solve_case(case, seed)
        timings.ours.append(seconds)
        log(f"{case}, seed {seed}: exactfl {result.upper:.7f} in {seconds:.3g} s")
        if result.status != "optimal":
            timings.faults.append(f"{case}, seed {seed}: exactfl's status is {result.status}.")
        for solver in list(timings.theirs):
            try:
                outcome = baseline.solve(result.problem, solver, time_limit=cap)
            except SolverFailed as error:
                log(f"    {solver} failed: {error}")
                timings.failed.add(solver)
                del timings.theirs[solver]
                continue
            timings.theirs[solver].append(outcome)
            log(f"    {solver} {outcome}")
            if not agrees(outcome, result):
                timings.faults.append(f"{case}, seed {seed}: {solver} has {outcome.lower}, exactfl {result.upper}.")
    return timings


def agrees(outcome: baseline.Outcome, result: exactfl.Result) -> bool:
    """A baseline that was capped has only a lower bound to compare."""
    slack = AGREEMENT * result.upper + 10 * baseline.ABSOLUTE_TOLERANCE
    return outcome.lower <= result.upper + slack and (not outcome.finished or outcome.lower >= result.lower - slack)


def table(measured: dict[Case, Timings], solvers: list[str]) -> str:
    header = ["case", "exactfl (s)", *(title for solver in solvers for title in (f"{solver} (s)", "ratio"))]
    rows = [header, ["---", *["---:"] * (len(header) - 1)]]
    for case, timings in measured.items():
        cells = (cell for solver in solvers for cell in timings.cells(solver))
        rows.append([str(case), f"{geometric_mean(timings.ours):.3g}", *cells])
    summary = ["geometric mean of the finished cases", ""]
    for solver in solvers:
        ratios = [timings.ratio(solver) for timings in measured.values() if timings.finished(solver)]
        summary += ["", f"{geometric_mean(ratios):,.0f}" if ratios else ""]
    return "\n".join(f"| {' | '.join(row)} |" for row in [*rows, summary])


def main() -> int:
    installed = [solver for solver, package in PACKAGES.items() if find_spec(package)]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", type=parse_case, default=list(map(parse_case, DEFAULT_CASES)))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--solvers", nargs="+", choices=installed, default=installed)
    parser.add_argument("--cap", type=float, default=120, help="seconds for each baseline solve (default: 120)")
    arguments = parser.parse_args()
    for solver in arguments.solvers:  # No timing includes an import.
        baseline.solve(exactfl.Problem(block_means(5, 2, 0), named_set("box", 2), 5), solver)
    measured = {case: measure(case, arguments.seeds, arguments.solvers, arguments.cap) for case in arguments.cases}
    print(table(measured, arguments.solvers))
    faults = [fault for timings in measured.values() for fault in timings.faults]
    print("", *faults or [f"No optima differ by more than {AGREEMENT:g}, relatively."], sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
