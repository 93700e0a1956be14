"""The solver's entry points: plain data and options in, proved bounds out."""

from __future__ import annotations

import logging
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from exactfl.backends import open_backend
from exactfl.certificate.bounds import Point
from exactfl.certificate.geometry import GEOMETRIES
from exactfl.certificate.geometry.view import View
from exactfl.errors import InvalidArgument
from exactfl.runtime.deadline import Stop, tick
from exactfl.runtime.status import Status
from exactfl.solver import finite, scales
from exactfl.solver.approximate import ApproximateMinimum, ApproximateValue, is_large
from exactfl.solver.incumbent import Incumbent
from exactfl.solver.loop import close_gap
from exactfl.solver.master.minimum import MinimumMaster
from exactfl.solver.master.value import ValueMaster
from exactfl.solver.options import Options
from exactfl.solver.run import Run
from exactfl.solver.schedule import Schedule
from exactfl.solver.start import starting_view
from exactfl.solver.warm import WarmMaster, saving, take_bounds, usable_hints, with_earlier_work
from exactfl.storage.certificate import Certificate
from exactfl.storage.checkpoint import Checkpoint
from exactfl.storage.hints import Hints

logger = logging.getLogger("exactfl")


class Solution(NamedTuple):
    incumbent: Incumbent
    status: Status
    hints: Hints


def certificate_of(incumbent: Incumbent, hints: Hints) -> Certificate:
    minimum = incumbent.lower if incumbent.is_minimum else None
    return replace(incumbent.run.instance, points=(incumbent.point,), minimum=minimum, hints=hints)


@np.errstate(all="ignore")
def minimise(instance: Certificate, options: Options, start: Certificate | None = None) -> Solution:
    """The instance's hints, and `start`, say where to begin."""
    if options.exact and GEOMETRIES[instance.description.kind].smooth:
        raise InvalidArgument(
            "exact=True needs a polytope or a finite set: "
            "an ellipsoid's optimum is irrational in general. Use tol, down to 1e-12."
        )
    backend, masters = open_backend(options.solver), list[WarmMaster]()

    def work() -> None:
        take_bounds(incumbent, earlier)
        if incumbent.exists and incumbent.is_optimal:
            return
        if not run.geometry.convex:
            finite.minimise(incumbent, backend)
        elif _has_gap(incumbent, view := starting_view(incumbent)):
            masters.append(master := WarmMaster(incumbent, lambda: MinimumMaster(incumbent, backend, view)))
            _minimise_convex(incumbent, master, view)

    def hints() -> Hints:
        return replace(masters[0].hints() if masters else usable_hints(run), unfinished=run.unfinished)

    with nullcontext() if options.checkpoint is None else Checkpoint(options.checkpoint) as checkpoint:
        instance, earlier = with_earlier_work(instance, start, checkpoint)
        with Run(instance, options) as run:
            incumbent = Incumbent(run, is_minimum=True)
            with saving(incumbent, checkpoint, lambda: certificate_of(incumbent, hints())):
                status = incumbent.improve(work)
    logger.debug("K=%d, d=%d: %s after %.3f s", *instance.block_means.shape, status, run.deadline.elapsed)
    return Solution(incumbent, status, hints())


def _minimise_convex(incumbent: Incumbent, master: WarmMaster, view: View) -> None:
    run, schedule, stages = incumbent.run, Schedule(incumbent), None
    is_local = run.options.search == "local"
    if is_large(view, is_local) and not run.region and (is_local or not run.saved):
        stages = ApproximateMinimum(incumbent, schedule, view, master.given())
        master.given = stages.hints
        stages.improve(is_local)
    if is_local:
        last = stages.point if stages and stages.is_far and not stages.has_converged else master.real.estimate()
        schedule.loose.spectral.conclude(last, run.work)
        raise Stop(Status.LOCAL)
    close_gap(incumbent, master, schedule)


def _bound_convex(incumbent: Incumbent, known: np.ndarray, is_local: bool) -> None:
    run, view, schedule = incumbent.run, incumbent.view, Schedule(incumbent)
    began = run.work
    if is_large(view, is_local):
        stages = ApproximateValue(incumbent, schedule, known)
        stages.improve(is_local)
        known = stages.highest_directions()
    master = ValueMaster(incumbent, known)
    if is_local:
        master.estimate()
        schedule.loose.spectral.conclude(view, run.work - began)
        raise Stop(Status.LOCAL)
    close_gap(incumbent, master, schedule)


def _has_gap(incumbent: Incumbent, view: View) -> bool:
    """Offer a first bound at the point. Where most blocks are at the point itself, that is 0 and nothing is left."""
    if (may_be_zero := not scales.ranked_norm(view, view.trim)) or incumbent.inherited is None:
        incumbent.offer_norms(view, exact=may_be_zero)
    return bool(incumbent.upper.value)


def bound_value(
    run: Run, mu: np.ndarray, known: np.ndarray, start: Point | None = None, *, local: bool = False
) -> Solution:
    """Bounds on H(mu), from known normalised directions, and from any bounds that `start` has already proved there."""
    incumbent = Incumbent(run, is_minimum=False, start=start)
    view = incumbent.view if start else run.view(mu)

    def work() -> None:
        if not run.geometry.convex:
            finite.bound_value(incumbent, view)
        elif _has_gap(incumbent, view):
            tick()
            _bound_convex(incumbent, known, local or run.options.search == "local")

    return Solution(incumbent, incumbent.improve(work), Hints())


@np.errstate(all="ignore")
def evaluate(instance: Certificate, mu: np.ndarray, options: Options) -> Solution:
    with Run(instance, options) as run:
        return bound_value(run, mu, np.zeros((0, run.geometry.width)))
