"""The cutting-plane loop, for the minimum of H over a convex set and for its value at a point."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from exactfl.certificate.geometry.view import View
from exactfl.numerics.rationals import Rational, rational
from exactfl.runtime import tuning
from exactfl.solver import scales
from exactfl.solver.bound import Goal, Proved, Violated, bound_at
from exactfl.solver.incumbent import Incumbent
from exactfl.solver.schedule import Schedule


class Proposal(NamedTuple):
    """A point, the *model value* there, which is the highest that the cuts show, and the directions of those cuts."""

    view: View
    level: Rational
    directions: np.ndarray  # in normalised coordinates, from the highest down
    is_final: bool = True  # False for a point that is still moving


class Master(Protocol):
    def propose(self) -> Proposal:
        """Minimise over the cuts, and offer the incumbent the lower bound that they prove."""

    def absorb(self, proposal: Proposal, violated: Violated) -> bool:
        """Add cuts. False if they show nothing above the proposal's model value."""


def close_gap(incumbent: Incumbent, master: Master, schedule: Schedule) -> None:
    """A deadline or a limit leaves the loop by raising Stop."""
    slack = 0
    while True:
        proposal = master.propose()
        match bound_at(incumbent, proposal.view, goal_for(incumbent, proposal, slack), proposal.directions, schedule):
            case Proved() if proposal.is_final or incumbent.is_optimal:
                return
            case Violated() as violated:
                # A violation that no cut confirms would come back for ever, so it earns the radius some slack.
                slack = 0 if master.absorb(proposal, violated) else 2 * slack + 1


def goal_for(incumbent: Incumbent, proposal: Proposal, slack: int) -> Goal:
    """Just above the lower bound, but using up most of the gap that is allowed, which shortens the proof."""
    run, lower, (view, level, *_) = incumbent.run, incumbent.lower.value, proposal
    radius = max(lower + run.share(tuning.RADIUS_SHARE, lower), level + run.share(tuning.MARGIN_SHARE, level))
    if slack or not proposal.is_final:
        radius += max(slack, 1) * (run.share(tuning.MARGIN_SHARE, level) + scales.noise(view, level))
    zero = incumbent.zero_at(view, radius)
    if radius < (least := zero * rational(tuning.ZERO_RADIUS_SHARE)):
        return Goal(run.stated(least, up=True), zero / 4)
    return Goal(run.stated(radius, up=True), run.share(tuning.FRAME_SHARE, lower))
