"""The entry points behind `Problem`: options in, a frozen result out."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from exactfl.backends import open_backend
from exactfl.certificate.claim import LowerBound, Point
from exactfl.errors import Interrupted, InvalidArgument, warn
from exactfl.numerics.rationals import Rational, exactly, floats, fraction, round_down, round_up
from exactfl.result import Evaluation, Result, Statistics, Status
from exactfl.search.chart import Chart
from exactfl.solver import finite, scales, value
from exactfl.solver.minimum import Minimiser
from exactfl.solver.session import Bounds, Session, Stop
from exactfl.storage.certificate import Certificate

if TYPE_CHECKING:
    from exactfl.problem import Problem

logger = logging.getLogger("exactfl")
Outcome = TypeVar("Outcome")

_UNASKED = {
    Status.STALLED: "The solver could not close the gap at this precision.",
    Status.PROOF_LIMIT: "The proof reached its size limit. A larger tol, a smaller K or fewer columns shrink it.",
}


def resolution(session: Session) -> Rational:
    assert session.best
    view = session.best.view
    noise = scales.noise(view, session.upper) if session.problem.S.convex else 0
    return scales.rounding(view) + 4 * noise


def attempt(session: Session, work: Callable[[], None]) -> Status:
    """Do the work, and say how it ended. Only the proved gap makes it optimal."""
    status = Status.STALLED
    try:
        work()
    except Stop as stop:
        status = stop.status
    except KeyboardInterrupt:
        if session.best is None:
            raise
        return Status.INTERRUPTED
    assert session.best
    closed = session.upper - session.lower <= session.allowed_gap(resolution(session))
    return Status.OPTIMAL if closed else status


def conclude(outcome: Outcome, status: Status) -> Outcome:
    if status == Status.INTERRUPTED:
        raise Interrupted(outcome)
    if status in _UNASKED:
        warn(f"{_UNASKED[status]} The bounds returned are still proved.")
    return outcome


def certificate_of(problem: Problem, points: tuple[Point, ...], minimum: LowerBound | None) -> Certificate:
    columns = None if problem.columns is None else tuple(map(str, problem.columns))
    return Certificate(
        problem.block_means, problem.trim, problem.S.description, points, minimum, problem.blocks, columns
    )


def statistics(session: Session) -> Statistics:
    counts = session.rounds, session.searches, session.nodes
    return Statistics(session.elapsed, session.proof_seconds, session.last_proof_seconds, *counts)


def _frozen(array: np.ndarray) -> np.ndarray:
    array = np.array(floats(array), dtype=np.float64)
    array.flags.writeable = False
    return array


@np.errstate(all="ignore")
def minimise(problem: Problem, *, solver: str | None, search: str, exact: bool, **options: Any) -> Result:
    if not isinstance(search, str) or search not in ("complete", "local"):
        raise InvalidArgument(f"search must be 'complete' or 'local', not {search!r}")
    if not isinstance(exact, bool | np.bool_):
        raise InvalidArgument(f"exact must be True or False, not {exact!r}")
    if exact and problem.S.description.kind in ("factor", "metric"):
        raise InvalidArgument(
            "exact=True needs a polytope or a finite set: "
            "an ellipsoid's optimum is irrational in general. Use tol, down to 1e-12."
        )
    if exact and search == "local":
        raise InvalidArgument("exact=True needs search='complete'")
    backend = open_backend(solver)
    with Session(problem, exact=bool(exact), **options) as session:
        minimiser = Minimiser(session, backend) if problem.S.convex else None
        status = attempt(
            session,
            lambda: minimiser.run(complete=search == "complete") if minimiser else finite.minimise(session, backend),
        )
    best = session.best
    assert best
    mu, upper, solved = best.view.mu, best.upper.value, exact and status == Status.OPTIMAL
    logger.debug("%r: %s after %.3f s", problem, status, session.elapsed)
    result = Result(
        mu=_frozen(mu),
        lower=round_down(best.lower.value),
        upper=round_up(upper),
        status=status,
        resolution=round_up(resolution(session)),
        problem=problem,
        certificate=certificate_of(problem, (Point(mu.copy(), LowerBound(), best.upper),), best.lower),
        active_directions=_frozen(value.directions_in_space(best.view, best.lower)),
        statistics=statistics(session),
        history=tuple(session.history),
        exact_mu=tuple(map(fraction, exactly(mu))) if solved else None,
        exact_value=fraction(upper) if solved else None,
        cuts=minimiser.highest_directions() if minimiser else np.zeros((0, 0)),
    )
    return conclude(result, status)


def bound_point(
    session: Session, chart: Chart, mu: np.ndarray, known: np.ndarray, start: Point | None = None
) -> tuple[Point, Status]:
    """Bounds on H(mu), from known native directions, and from any bounds that `start` has already proved there."""
    view = session.view(mu)
    session.best = Bounds(view, start.upper, start.lower) if start else None
    convex = session.problem.S.convex
    status = attempt(
        session, lambda: value.bound_value(session, chart, view, known) if convex else finite.bound_value(session, view)
    )
    assert session.best
    return Point(mu, session.best.lower, session.best.upper), status


@np.errstate(all="ignore")
def evaluate(problem: Problem, mu: np.ndarray, **options: Any) -> Evaluation:
    with Session(problem, **options) as session:
        point, status = bound_point(session, Chart(session.geometry), mu, np.zeros((0, session.geometry.width)))
    assert session.best
    evaluation = Evaluation(
        mu=mu,
        lower=round_down(point.lower.value),
        upper=round_up(point.upper.value),
        status=status,
        resolution=round_up(resolution(session)),
        problem=problem,
        certificate=certificate_of(problem, (point,), None),
        direction=_frozen(value.worst_direction(session.best.view, point.lower)),
        statistics=statistics(session),
    )
    return conclude(evaluation, status)
