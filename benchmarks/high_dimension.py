"""Time whole certified solves of the ball in high dimension, beside Gurobi, and print a Markdown table.

    python benchmarks/high_dimension.py
    python benchmarks/high_dimension.py --gurobi-cap 0 --match 1000
    python benchmarks/high_dimension.py --largest --gurobi-cap 0

Times are medians over the seeds, and the proof is the largest. Gurobi has the easier job: on the first seed it is given
the minimiser and the optimum, and only has to show that no direction there is higher by a millionth.
"""

from __future__ import annotations

import argparse
import time
from functools import partial
from statistics import median

import numpy as np
from frontier import size
from instances import Case
from timing import SEEDS, duration, log, solve_case, timed, warm_up

import exactfl
from exactfl.data.text import markdown_table

SIZES = {
    "median": [
        (31, 100),
        (31, 1000),
        (31, 100_000),
        (47, 100),
        (47, 1000),
        (63, 30),
        (63, 100),
        (63, 1000),
        (79, 1000),
    ],
    "interquartile": [(31, 1000), (47, 100), (47, 1000), (63, 1000)],
}
LARGEST = {"median": [(101, 1000)], "interquartile": [(63, 100), (79, 1000)]}
HEADER = ["case", "solve", "slowest seed", "nodes", "proof", "verify", "Gurobi, for the last proof alone"]


def gurobi_bound(rows: np.ndarray, trim: int, cap: float) -> tuple[float, float]:
    """Its upper bound on H for the rows mu − Y, which is 1 if it finishes with none above that, and its seconds.

    1/H is the least ‖v‖ at which the lowest n of some K − t heights have a mean of 1. That mean is the largest
    θ − Σ (θ − height)₊ / n, so the program is convex once the blocks are chosen.
    """
    import gurobipy
    from gurobipy import GRB

    K, middle = len(rows), len(rows) - 2 * trim
    rows = np.linalg.qr(rows.T, mode="r").T
    norms = np.linalg.norm(rows, axis=1)
    highest = 1.0 if middle == 1 else np.sort(norms)[-1 - trim]
    options = {"OutputFlag": 0, "TimeLimit": cap, "Cutoff": 1.0, "MIPGap": 0.0, "IntFeasTol": 1e-9}
    with gurobipy.Env(params=options) as env, gurobipy.Model(env=env) as model:
        v, kept = model.addMVar(rows.shape[1], lb=-1, ub=1), model.addMVar(K, vtype=GRB.BINARY)
        threshold, shortfalls = 1.0, 0.0
        if middle > 1:
            threshold, shortfalls = model.addMVar(1, lb=1, ub=highest), model.addMVar(K)
            model.addConstr(middle * threshold - shortfalls.sum() >= middle)
        model.addConstr(rows @ v + shortfalls + (highest + norms) * (1 - kept) >= threshold)
        model.addConstr(kept.sum() == K - trim)
        model.setObjective(v @ v)
        began = time.perf_counter()
        model.optimize()
        least = 1.0 if model.Status in (GRB.CUTOFF, GRB.INFEASIBLE) else model.ObjBound
    return least**-0.5 if least > 0 else np.inf, time.perf_counter() - began


def gurobi_cell(result: exactfl.Result, cap: float) -> str:
    from gurobipy import GurobiError

    problem = result.problem
    try:
        bound, seconds = gurobi_bound((result.mu - problem.block_means) / (result.upper * 1.000001), problem.trim, cap)
    except GurobiError as error:
        log(f"Gurobi: {error}")
        return "refused"
    if bound <= 1:
        return duration(seconds)
    return f"{f'{bound:.2f} times the optimum' if bound < np.inf else 'no bound'} after {duration(seconds)}"


def row(case: Case, seeds: list[int], cap: float, gurobi_cap: float) -> list[str]:
    seconds, nodes, proofs, verified, gurobi = [], [], [], [], ""
    for seed in seeds:
        run = solve_case(case, seed, cap)
        log(f"{case}, seed {seed}: {run.status} in {duration(run.seconds)}")
        if run.status != "optimal":
            return [str(case), f"{run.status} on seed {seed}", *[""] * (len(HEADER) - 2)]
        seconds.append(run.seconds)
        nodes.append(run.outcome.statistics.nodes)
        proofs.append(run.outcome.certificate.proof_bytes)
        verified.append(timed(partial(exactfl.verify, run.outcome.certificate)).seconds)
        if gurobi_cap and not gurobi:
            gurobi = gurobi_cell(run.outcome, gurobi_cap)
    times = duration(median(seconds)), duration(max(seconds))
    return [str(case), *times, f"{median(nodes):,.0f}", size(max(proofs)), duration(median(verified)), gurobi]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--largest", action="store_true", help="the sizes that take minutes, in place of the others")
    parser.add_argument("--match", default="", help='only the cases whose name holds this, such as "ball 63"')
    parser.add_argument("--cap", type=float, default=600, help="seconds for each solve (default: 600)")
    parser.add_argument("--gurobi-cap", type=float, default=10, help="seconds, or 0 to leave it out (default: 10)")
    options = parser.parse_args()
    warm_up()
    sizes = LARGEST if options.largest else SIZES
    cases = [Case(objective, "ball", K, d) for objective in sizes for K, d in sizes[objective]]
    rows = [row(case, options.seeds, options.cap, options.gurobi_cap) for case in cases if options.match in str(case)]
    print(markdown_table([HEADER, *rows]))


if __name__ == "__main__":
    main()
