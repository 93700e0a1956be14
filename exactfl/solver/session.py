"""What one call shares: the problem, the options, the clock, and the best bounds proved so far."""

from __future__ import annotations

import math
import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from exactfl.certificate.claim import LowerBound, UpperBound
from exactfl.certificate.geometry import geometry_of
from exactfl.certificate.geometry.base import Geometry
from exactfl.certificate.geometry.view import View
from exactfl.errors import InvalidArgument
from exactfl.numerics.compilation import COMPILE_TIMER
from exactfl.numerics.rationals import ZERO, Rational, rational, round_down, round_up
from exactfl.result import Snapshot, Status
from exactfl.runtime.blas import one_blas_thread
from exactfl.runtime.progress import Reporter
from exactfl.runtime.workers import TICK, Workers

if TYPE_CHECKING:
    from exactfl.problem import Problem

SMALLEST_TOLERANCE = 1e-12


class Stop(Exception):
    """The work ends before its goal."""

    def __init__(self, status: Status) -> None:
        super().__init__(status)
        self.status = status


@dataclass
class Bounds:
    """The best that is proved so far. `view` is the point that `upper` is about."""

    view: View
    upper: UpperBound
    lower: LowerBound


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


class Session:
    def __init__(
        self,
        problem: Problem,
        *,
        tol: float,
        time_limit: float | None,
        threads: int | None,
        progress: Any = None,
        executor: Any = None,
        exact: bool = False,
    ) -> None:
        if not (_is_number(tol) and SMALLEST_TOLERANCE <= tol < 1):
            raise InvalidArgument(f"tol must be at least {SMALLEST_TOLERANCE} and below 1, not {tol!r}")
        if time_limit is not None and not (_is_number(time_limit) and time_limit >= 0):
            raise InvalidArgument(f"time_limit must be a number of seconds, or None, not {time_limit!r}")
        self._start = time.monotonic() - COMPILE_TIMER.seconds
        self.problem, self.tol, self.exact = problem, float(tol), exact
        self.time_limit = math.inf if time_limit is None else float(time_limit)
        self.workers, self.reporter = Workers(threads, executor), Reporter(progress)
        self.best: Bounds | None = None
        self.history: list[Snapshot] = []
        self.rounds = self.searches = self.nodes = 0
        self.proof_seconds = self.last_proof_seconds = 0.0
        self._resources = ExitStack()
        self.warned = self._closed = False

    def __enter__(self) -> Session:
        self._resources.enter_context(one_blas_thread())
        self._resources.enter_context(self.workers)
        self._resources.callback(self.reporter.close)
        self._resources.callback(TICK.reset, TICK.set(self.tick))
        return self

    def __exit__(self, *error: object) -> None:
        self._closed = True
        self._resources.close()

    @cached_property
    def geometry(self) -> Geometry:
        return geometry_of(self.problem.S.description)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - COMPILE_TIMER.seconds - self._start

    @property
    def remaining(self) -> float:
        return self.time_limit - self.elapsed

    @property
    def lower(self) -> Rational:
        assert self.best is not None
        return self.best.lower.value

    @property
    def upper(self) -> Rational:
        assert self.best is not None
        return self.best.upper.value

    def tick(self) -> None:
        """Stop if time is up. Threads call it too, to learn that their work is no longer wanted."""
        if self._closed or self.elapsed >= self.time_limit:
            raise Stop(Status.TIME_LIMIT)

    def view(self, mu: np.ndarray) -> View:
        return View(self.geometry, self.problem.block_means, self.problem.trim, mu)

    def stated(self, value: Rational, *, up: bool) -> Rational:
        """A bound as it is claimed: a float, unless the solve is exact or the value overflows."""
        rounded = round_up(value) if up else round_down(value)
        return value if self.exact or math.isinf(rounded) else rational(rounded)

    def offer_upper(self, view: View, upper: UpperBound) -> None:
        """A later point is a better estimate, so it replaces one that has only the loose bound of norms."""
        best = self.best
        if best is None or upper.value <= best.upper.value or (best.upper.rule == "norms" and best.view is not view):
            self.best = Bounds(view, upper, best.lower if best else LowerBound())
            self._record()

    def offer_lower(self, lower: LowerBound) -> None:
        assert self.best is not None
        if lower.value > self.best.lower.value:
            self.best.lower = lower
            self._record()

    def allowed_gap(self, resolution: Rational) -> Rational:
        assert self.best is not None
        return ZERO if self.exact else rational(self.tol) * self.best.upper.value + resolution

    def snapshot(self, seconds_left: float | None = None) -> Snapshot:
        assert self.best is not None
        lower, upper = round_down(self.best.lower.value), round_up(self.best.upper.value)
        return Snapshot(self.elapsed, lower, upper, self.nodes, seconds_left)

    def _record(self) -> None:
        self.history.append(self.snapshot())
        self.reporter.update(self.history[-1], changed=True)
