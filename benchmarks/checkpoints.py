"""What a checkpoint costs, beside the same solve without one, and how a solve fares when it is cut into slices.

    python benchmarks/checkpoints.py [--K 40] [--threads N] [--folder PATH]

Each two more blocks make the proof about four times as large.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import exactfl


def timed(problem: exactfl.Problem, label: str, **options: Any) -> tuple[exactfl.Result, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    result = problem.solve(progress=False, **options)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    size = options["checkpoint"].stat().st_size if "checkpoint" in options else result.certificate.proof_bytes
    print(f"{label:<16} {wall:8.2f} s {cpu:8.2f} s of CPU {size / 1e6:9.1f} MB  {result.status}", flush=True)
    return result, wall


def main(K: int = 40, threads: int | None = None, folder: str | None = None) -> None:
    X = np.random.default_rng(0).normal(size=(K, 8))
    problem = exactfl.Problem(X, exactfl.Polytope.cross(8), K, objective="interquartile")
    problem.solve(time_limit=0.5, threads=threads, progress=False)  # Compiling is not timed.
    with tempfile.TemporaryDirectory(dir=folder) as place:
        path = Path(place) / "proof"
        seconds = timed(problem, "no checkpoint", threads=threads)[1]
        timed(problem, "checkpoint", threads=threads, checkpoint=path)
        timed(problem, "already finished", threads=threads, checkpoint=path)
        path.unlink()
        for number in range(1, 10):
            result, _ = timed(problem, f"slice {number}", threads=threads, checkpoint=path, time_limit=seconds / 3)
            if result.status == "optimal":
                break


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--K", type=int, default=40)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--folder", help="where the checkpoint goes")
    main(**vars(parser.parse_args()))
