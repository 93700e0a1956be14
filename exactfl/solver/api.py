"""The solver's entry points: plain data and options in, proved bounds out."""

from __future__ import annotations

import logging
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
from exactfl.solver.incumbent import Incumbent
from exactfl.solver.loop import close_gap
from exactfl.solver.master.minimum import MinimumMaster
from exactfl.solver.master.value import ValueMaster
from exactfl.solver.options import Options
from exactfl.solver.run import Instance, Run
from exactfl.solver.start import starting_view

logger = logging.getLogger("exactfl")


class Solution(NamedTuple):
    incumbent: Incumbent
    status: Status
    cuts: np.ndarray  # the highest directions at the point, in normalised coordinates


@np.errstate(all="ignore")
def minimise(instance: Instance, options: Options) -> Solution:
    if options.exact and GEOMETRIES[instance.description.kind].smooth:
        raise InvalidArgument(
            "exact=True needs a polytope or a finite set: "
            "an ellipsoid's optimum is irrational in general. Use tol, down to 1e-12."
        )
    backend, masters = open_backend(options.solver), list[MinimumMaster]()

    def work() -> None:
        if not run.geometry.convex:
            finite.minimise(incumbent, backend)
        elif _has_gap(incumbent, view := starting_view(incumbent)):
            masters.append(master := MinimumMaster(incumbent, backend, view))
            if options.search == "local":
                master.estimate()
                raise Stop(Status.LOCAL)
            close_gap(incumbent, master)

    with Run(instance, options) as run:
        incumbent = Incumbent(run, is_minimum=True)
        status = incumbent.improve(work)
    logger.debug("K=%d, d=%d: %s after %.3f s", *instance.block_means.shape, status, run.deadline.elapsed)
    return Solution(incumbent, status, masters[0].highest_directions() if masters else np.zeros((0, 0)))


def _has_gap(incumbent: Incumbent, view: View) -> bool:
    """Offer a first bound at the point. Where most blocks are at the point itself, that is 0 and nothing is left."""
    incumbent.offer_norms(view, exact=not scales.ranked_norm(view, view.trim))
    return bool(incumbent.upper.value)


def bound_value(run: Run, mu: np.ndarray, known: np.ndarray, start: Point | None = None) -> Solution:
    """Bounds on H(mu), from known normalised directions, and from any bounds that `start` has already proved there."""
    incumbent = Incumbent(run, is_minimum=False, start=start)
    view = incumbent.view if start else run.view(mu)

    def work() -> None:
        if not run.geometry.convex:
            finite.bound_value(incumbent, view)
        elif _has_gap(incumbent, view):
            tick()
            close_gap(incumbent, ValueMaster(incumbent, known))

    return Solution(incumbent, incumbent.improve(work), known)


@np.errstate(all="ignore")
def evaluate(instance: Instance, mu: np.ndarray, options: Options) -> Solution:
    with Run(instance, options) as run:
        return bound_value(run, mu, np.zeros((0, run.geometry.width)))
