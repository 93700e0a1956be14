"""Measure the data rule for K against the best fixed K in hindsight.

    python benchmarks/choose_k.py

Each cell of its table is the mean error at the rule's choice, over the mean error at the best of the K that the rule
could try. In brackets are the median choice and that best K. Estimates come from the same local search as the rule's.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from exactfl import Ellipsoid, FiniteSet, Polytope, Problem, datasets, theory
from exactfl.sets import SymmetricSet

N = 500
LADDER = (500, 249, 123, 61, 29, 13, 5)
OUTLIERS = (0, 5, 25)
LAWS = {
    "Gaussian": datasets.gaussian,
    "t(2.5)": partial(datasets.student_t, df=2.5),
    "Cauchy": datasets.cauchy,
    "log-normal": datasets.skewed,
}
SETTINGS = {
    "ball, d = 2": (Ellipsoid.ball(2), "median"),
    "box, d = 4": (Polytope.box(4), "median"),
    "box, d = 2, interquartile": (Polytope.box(2), "interquartile"),
    "axes, d = 3": (FiniteSet.axes(3), "median"),
}


def one_run(sample: datasets.Sample, S: SymmetricSet, objective: str) -> tuple[int, list[float], float]:
    """The rule's choice, the error at each K of the ladder, and the rule's time."""
    start = time.perf_counter()
    scan = theory.scan_K(sample.X, S, objective=objective, threads=1)
    seconds = time.perf_counter() - start
    estimates = [trial.mu for trial in scan.trials]
    for K in LADDER[len(estimates) :]:
        problem = Problem(sample.X, S, K, objective=objective)
        estimates.append(problem.solve(search="local", tol=1e-2, threads=1, progress=False).mu)
    return scan.K, S.norm(np.array(estimates) - sample.centre), seconds


def draw(generate: Callable[..., datasets.Sample], d: int, outliers: int, repeat: int) -> datasets.Sample:
    rng = np.random.default_rng([d, outliers, repeat, 1])
    return datasets.far_cluster(generate(N, d, rng=rng), outliers, rng=rng)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=16, help="data sets in each cell")
    repeats = parser.parse_args().repeats

    print("| data | outliers | " + " | ".join(SETTINGS) + " |\n|---|---:|" + "---:|" * len(SETTINGS))
    ratios, fixed, times = [], [], []
    for law, generate in LAWS.items():
        for outliers in OUTLIERS:
            cells = []
            for S, objective in SETTINGS.values():
                runs = [one_run(draw(generate, S.d, outliers, repeat), S, objective) for repeat in range(repeats)]
                means = np.mean([errors for _, errors, _ in runs], axis=0)
                ratios.append(np.mean([errors[LADDER.index(K)] for K, errors, _ in runs]) / means.min())
                fixed.append(means / means.min())
                times += [seconds for _, _, seconds in runs]
                usual = sorted(K for K, _, _ in runs)[repeats // 2]
                cells.append(f"{ratios[-1]:.1f} ({usual}, {LADDER[means.argmin()]})")
            print(f"| {law} | {outliers} | " + " | ".join(cells) + " |", flush=True)

    print("\n| choice | median ratio | worst ratio | cells within 2 |\n|---|---:|---:|---:|")
    for name, values in {
        "the rule": np.array(ratios),
        **{f"K = {K}": np.array(fixed)[:, place] for place, K in enumerate(LADDER)},
    }.items():
        print(f"| {name} | {np.median(values):.2f} | {values.max():.1f} | {(values <= 2).sum()} of {len(values)} |")
    print(f"\nThe rule took a median of {1000 * np.median(times):.0f} ms.")


if __name__ == "__main__":
    main()
