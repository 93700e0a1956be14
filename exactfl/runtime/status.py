"""How work ended, and what it took."""

from __future__ import annotations

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple, TypeVar

from exactfl.errors import Interrupted, warn

Outcome = TypeVar("Outcome")


class Status(StrEnum):
    """Why the work ended. The bounds are proved whatever it is."""

    OPTIMAL = "optimal"
    """`mu` is the rounding of a point within `tol` of the minimum, and `upper − lower ≤ tol·upper + resolution`."""
    TIME_LIMIT = "time_limit"
    """The time ran out."""
    WORK_LIMIT = "work_limit"
    """The work that an estimator allows itself ran out. Unlike a time limit, it ends the same way every time."""
    LOCAL = "local"
    """Branch and bound was skipped, as asked."""
    PROOF_LIMIT = "proof_limit"
    """The proof would pass the limit on its size."""
    STALLED = "stalled"
    """The solver could not close the gap at this precision."""
    LOOSE_MINIMUM = "loose_minimum"
    """An audit or a range did its part, but the solve's own gap is wider than its `tol`."""
    INTERRUPTED = "interrupted"
    """Ctrl-C. Only the result that `Interrupted` carries has it."""


class Snapshot(NamedTuple):
    """The proved bounds at one moment. `seconds_left` is a rough forecast, or None before there is one."""

    seconds: float
    lower: float
    upper: float
    nodes: int
    seconds_left: float | None = None


class Statistics(NamedTuple):
    """Times, without compilation, and counts of the master's rounds, the trees and their nodes."""

    seconds: float
    search_seconds: float
    last_proof_seconds: float
    rounds: int
    searches: int
    nodes: int


_GRAVEST_FIRST = (
    Status.INTERRUPTED,
    Status.STALLED,
    Status.PROOF_LIMIT,
    Status.TIME_LIMIT,
    Status.WORK_LIMIT,
    Status.LOCAL,
    Status.LOOSE_MINIMUM,
)
_UNASKED = {
    Status.STALLED: "The solver could not close the gap at this precision.",
    Status.PROOF_LIMIT: "The proof reached its size limit. A larger tol, a smaller K or fewer columns shrink it.",
}


def gravest(statuses: Iterable[Status]) -> Status:
    present = set(statuses)
    return next((status for status in _GRAVEST_FIRST if status in present), Status.OPTIMAL)


def conclude(outcome: Outcome, status: Status) -> Outcome:
    """Return an outcome to the user, with a warning or an exception if its status calls for one."""
    if status == Status.INTERRUPTED:
        raise Interrupted(outcome)
    if status in _UNASKED:
        warn(f"{_UNASKED[status]} The bounds returned are still proved.")
    return outcome
