"""What a checkpoint costs, beside the same solve without one, and how a solve fares when it is cut into slices.

    python benchmarks/checkpoints.py [--K 63] [--threads N] [--folder PATH]

The problem is the median for facets at K×16, whose proof grows by the most bytes a second.
Each four more blocks make it two or three times as large.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

from instances import Case
from timing import SEEDS

import exactfl
from exactfl.storage.checkpoint import Checkpoint


def timed(problem: exactfl.Problem, label: str, **options: Any) -> tuple[exactfl.Result, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    result = problem.solve(progress=False, **options)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    size = options["checkpoint"].stat().st_size if "checkpoint" in options else result.certificate.proof_bytes
    print(f"{label:<16} {wall:8.2f} s {cpu:8.2f} s of CPU {size / 1e6:9.1f} MB  {result.status}", flush=True)
    return result, wall


def counting(call: Callable[..., None], seconds: list[float]) -> Callable[..., None]:
    """Whole solves vary by more than saving costs, so the saves are also timed alone."""

    def counted(*arguments: Any) -> None:
        began = time.thread_time()
        call(*arguments)
        seconds.append(time.thread_time() - began)

    return counted


def main(K: int = 63, threads: int | None = None, folder: str | None = None) -> None:
    problem = Case("median", "facets", K, 16).problem(SEEDS[0])
    problem.solve(time_limit=0.5, threads=threads, progress=False)  # Compiling is not timed.
    with tempfile.TemporaryDirectory(dir=folder) as place:
        path = Path(place) / "proof"
        seconds = timed(problem, "no checkpoint", threads=threads)[1]
        with patch.object(Checkpoint, "_commit", counting(Checkpoint._commit, saves := [])):
            timed(problem, "checkpoint", threads=threads, checkpoint=path)
        print(f"{len(saves)} saves took {sum(saves):.2f} s of CPU", flush=True)
        timed(problem, "already finished", threads=threads, checkpoint=path)
        path.unlink()
        for number in range(1, 10):
            result, _ = timed(problem, f"slice {number}", threads=threads, checkpoint=path, time_limit=seconds / 3)
            if result.status == "optimal":
                break


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--K", type=int, default=63)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--folder", help="where the checkpoint goes")
    main(**vars(parser.parse_args()))
