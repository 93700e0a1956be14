"""How the benchmarks time a call."""

from __future__ import annotations

import math
import signal
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from instances import Case

import exactfl

SEEDS = (101, 102, 103)  # Nothing was tuned on these.


class Run(NamedTuple):
    """`outcome` is None if the call was stopped at its cap."""

    outcome: Any
    seconds: float

    @property
    def status(self) -> str:
        return "capped" if self.outcome is None else str(self.outcome.status)


def timed(call: Callable[[], Any], cap: float = math.inf) -> Run:
    """The cap acts as Ctrl-C does, since a time_limit would make the solver spend time on looser proofs."""
    began = time.perf_counter()
    try:
        try:
            if cap < math.inf:
                signal.signal(signal.SIGALRM, signal.default_int_handler)
                signal.setitimer(signal.ITIMER_REAL, cap)
            outcome = call()
        finally:
            if cap < math.inf:
                signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        if time.perf_counter() - began < cap:  # A real Ctrl-C.
            raise
        outcome = None
    return Run(outcome, time.perf_counter() - began)


def best_time(call: Callable[[], object], repeats: int) -> float:
    """The best of the runs that follow one which loads and compiles."""
    return min(timeit.repeat(call, number=1, repeat=1 + repeats)[1:])


def solve_case(case: Case, seed: int, cap: float = math.inf, **options: Any) -> Run:
    """A whole solve, from the rows to the checked result. Making the rows and the set is not timed."""
    X, S = case.inputs(seed)
    return timed(partial(exactfl.solve, X, S, case.K, objective=case.objective, progress=False, **options), cap)


def warm_up() -> None:
    """Compile or load the kernels of the complete searches and of the checker."""
    for set_name in ("box", "ball", "vertices", "finite"):
        for case in Case("median", set_name, 15, 3), Case("interquartile", set_name, 31, 3):
            exactfl.verify(solve_case(case, 0).outcome.certificate)
    exactfl.verify(solve_case(Case("median", "ball", 23, 30), 0).outcome.certificate)


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if abs(seconds) >= 0.9995 else f"{1000 * seconds:.3g} ms"


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
