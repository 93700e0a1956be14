"""What one call shares: the problem, the options, the workers, the deadline and the counts of work."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property

import numpy as np

from exactfl.certificate.geometry import geometry_of
from exactfl.certificate.geometry.base import Geometry
from exactfl.certificate.geometry.view import View
from exactfl.numerics.rationals import ZERO, Rational, rational, round_down, round_up
from exactfl.runtime.blas import one_blas_thread
from exactfl.runtime.deadline import Deadline, Stop, deadline
from exactfl.runtime.progress import Reporter
from exactfl.runtime.status import Snapshot, Statistics, Status
from exactfl.runtime.workers import Workers
from exactfl.search.queue import BranchAndBound
from exactfl.search.reduction import Reduction
from exactfl.solver.feasible.region import Region
from exactfl.solver.feasible.walls import feasible_start
from exactfl.solver.options import Options
from exactfl.storage.certificate import Certificate
from exactfl.storage.hints import Unfinished


class Run:
    """The problem comes as a certificate, which may claim nothing yet. The deadline holds inside `with run:`."""

    deadline: Deadline

    def __init__(self, instance: Certificate, options: Options) -> None:
        self.instance, self.options, self.tol, self.exact = instance, options, float(options.tol), bool(options.exact)
        self.workers, self.reporter = Workers(options.threads, options.executor), Reporter(options.progress)
        self.history: list[Snapshot] = []
        self.rounds = self.searches = self.nodes = 0
        self.work = self.proof_seconds = self.last_proof_seconds = 0.0
        self.has_warned = False
        self.relaxed: bool | None = None  # Should trees be semidefinite? None until a race has said.
        self.saved = instance.hints.unfinished  # Unchecked.
        self.growing: BranchAndBound | None = None  # The tree that would close the gap.
        self.may_go_on = False  # Whether a later run is likely to finish that tree.
        self.on_work: Callable[[], None] = lambda: None

    def __enter__(self) -> Run:
        with ExitStack() as resources:
            resources.enter_context(one_blas_thread())
            resources.enter_context(self.workers)
            resources.callback(self.reporter.close)
            self.deadline = resources.enter_context(deadline(self.options.seconds))
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._resources.close()

    @cached_property
    def geometry(self) -> Geometry:
        return geometry_of(self.instance.description)

    @cached_property
    def reduction(self) -> Reduction:
        return Reduction(self.geometry)

    @cached_property
    def region(self) -> Region | None:
        constraints = self.instance.constraints
        return (
            Region(constraints, self.geometry, self.reduction, self.instance.columns)
            if constraints and constraints.count
            else None
        )

    def feasible_view(self, mu: np.ndarray) -> View:
        """From mu, or from about the nearest point that meets the constraints."""
        return self.view(feasible_start(self.region, mu) if self.region else mu)

    def view(self, mu: np.ndarray) -> View:
        return View(self.geometry, self.instance.block_means, self.instance.trim, mu)

    def share(self, part: float, value: Rational) -> Rational:
        """A part of the gap that `tol` allows at this value of H."""
        return ZERO if self.exact else rational(part * self.tol) * value

    def stated(self, value: Rational, *, up: bool) -> Rational:
        """A bound as it is claimed: a float, unless the solve is exact or a float would lose its digits."""
        rounded = round_up(value) if up else round_down(value)
        return rational(rounded) if not self.exact and 1e-300 < rounded < 1e308 else value

    def spend(self, work: float) -> None:
        self.work += work
        self.on_work()
        if self.work > self.options.work_limit:
            raise Stop(Status.WORK_LIMIT)

    @property
    def unfinished(self) -> Unfinished | None:
        return self.growing.unfinished() if self.growing else self.saved

    @property
    def statistics(self) -> Statistics:
        counts = self.rounds, self.searches, self.nodes
        return Statistics(self.deadline.elapsed, self.proof_seconds, self.last_proof_seconds, *counts)
