"""Time each heuristic on small and large inputs: the best of three runs, after one that compiles.

OMP_NUM_THREADS=1 python benchmarks/heuristic_times.py
"""

from __future__ import annotations

from functools import partial

from instances import named_set
from timing import best_time

from exactfl import datasets, heuristics
from exactfl.problem import Problem

METHODS = {
    "algorithm1": heuristics.algorithm1,
    "paper": partial(heuristics.algorithm1, variant="paper", epsilon=0),
    "minmax_mom": heuristics.minmax_mom,
    "geometric_median": heuristics.geometric_median,
    "spectral_filter": heuristics.spectral_filter,
    "coordinate_median": heuristics.coordinate_median,
}
CASES = [
    ("ball", 31, 3),
    ("facets", 31, 10),
    ("cross", 31, 10),
    ("box", 1023, 10),
    ("ball", 31, 1000),
    ("ball", 10001, 20),
]
ROWS_PER_BLOCK = 5


def main() -> None:
    print("| set, K×d | " + " | ".join(f"`{name}`" for name in METHODS) + " |\n|---|" + "---:|" * len(METHODS))
    for shape, K, d in CASES:
        X = datasets.far_cluster(datasets.student_t(ROWS_PER_BLOCK * K, d), K // 10).X
        problem = Problem(X, named_set(shape, d), K)
        times = (best_time(partial(method, problem), 3) for method in METHODS.values())
        print(f"| {shape} {K}×{d} | " + " | ".join(f"{float(f'{1000 * time:.2g}'):g}" for time in times) + " |")


if __name__ == "__main__":
    main()
