"""Audits of many estimators on many problems."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from exactfl.analysis.audit import audit, points_of
from exactfl.errors import Interrupted, InvalidArgument
from exactfl.problem import Problem
from exactfl.result import Result
from exactfl.solver.options import Options
from exactfl.table import Row, Table

if TYPE_CHECKING:
    from concurrent.futures import Executor

Estimator = Callable[[Problem], Any]

_AUDITED = [f"{what}_{end}" for what in ("excess", "relative") for end in ("lower", "upper", "estimate")]


class _Entry(NamedTuple):
    name: str
    problem: Problem
    result: Result | None
    centre: np.ndarray | None

    def row(self, estimator: str, **known: Any) -> Row:
        return Row(self.name, estimator, K=self.problem.K, d=self.problem.d, **known)


def benchmark(
    estimators: Mapping[Any, Estimator],
    problems: Any,
    *,
    tol: float = 1e-6,
    time_limit: float | None = None,
    threads: int | None = None,
    search: str = "complete",
    executor: Executor | None = None,
) -> Table:
    """Solve each problem once, and audit every estimator on it. Whatever fails gets a row that says why.

    Args:
        estimators: Names, and functions from a `Problem` to a point or an `Estimate`.
        problems: A `Problem`, a `Result`, a `datasets.Case` of either, or a list or a mapping of names to those.
            A result is not solved again. A case's centre gives the errors.
        tol: That of each audit. A solve's is 1e-9, or this if it is smaller.
        time_limit: Seconds for each solve, and for each estimator's audit. A problem's audits share their time.
            It does not bind the estimators.
        threads: For each solve and audit. The default is 1 with an executor, and otherwise one for each core.
        search: `"local"` skips branch and bound, for problems too large for it. The bounds are still proved.
        executor: A `concurrent.futures.Executor` to spread the problems over. The rows keep their order.

    Raises:
        Interrupted: On Ctrl-C. Its `result` is the table of the problems finished so far.
    """
    named, entries = _estimators(estimators), _entries(problems)
    threads = 1 if threads is None and executor is not None else threads
    # A bad option is the caller's error, so it must be raised here and not become a row.
    Options(tol=tol, time_limit=time_limit, threads=threads, search=search, executor=executor)
    run = partial(_rows, estimators=named, tol=tol, time_limit=time_limit, threads=threads, search=search)
    rows: list[Row] = []
    with ExitStack() as cleanup:
        try:
            calls: list[Callable[[], list[Row]]] = [partial(run, entry) for entry in entries]
            if executor is not None:
                futures = [executor.submit(call) for call in calls]
                cleanup.callback(lambda: [future.cancel() for future in futures if not future.done()])
                calls = [future.result for future in futures]
            for entry, call in zip(entries, calls, strict=True):
                try:
                    rows += call()
                except Exception as error:  # The solve failed, a worker was lost, or something did not pickle.
                    rows += [entry.row(name, note=f"not run: {_reason(error)}") for name in named]
        except KeyboardInterrupt:
            raise Interrupted(Table(tuple(rows))) from None
    return Table(tuple(rows))


def _rows(
    entry: _Entry, *, estimators: dict[str, Estimator], tol: float, time_limit: float | None, **options: Any
) -> list[Row]:
    problem = entry.problem
    result = entry.result or problem.solve(tol=min(tol, 1e-9), time_limit=time_limit, progress=False, **options)

    def error_of(mu: np.ndarray) -> float:
        if entry.centre is None:
            return math.nan
        return 2 * float(problem.S.norm(mu / 2 - entry.centre / 2))  # Halved, so that the difference stays finite.

    exact_error = error_of(result.mu) if result.status == "optimal" else math.nan
    solved = {"solve_status": result.status.value, "solve_seconds": result.statistics.seconds}
    rows, points = {}, {}
    for name, estimator in estimators.items():
        row = entry.row(name, exact_error=exact_error, **solved)
        began = time.perf_counter()
        try:
            estimate = estimator(problem)
            row = row._replace(seconds=time.perf_counter() - began)
            mu = points_of(problem, estimate)
            row = row._replace(error=error_of(mu), note="diverged" if getattr(estimate, "diverged", 0) is True else "")
            points[name] = mu
        except Exception as error:
            row = row._replace(note=_reason(error))
        rows[name] = row
    if points:  # One stack pools the directions, so that every estimator faces the same ones.
        seconds = None if time_limit is None else time_limit * len(points)
        report = audit(result, list(points.values()), tol=tol, time_limit=seconds, **options)
        for at, name in enumerate(points):
            found: dict[str, Any] = {field: float(getattr(report, field)[at]) for field in _AUDITED}
            if not report.feasible[at]:
                found["note"] = "; ".join(filter(None, [rows[name].note, f"infeasible, by {report.violation[at]:.3g}"]))
            rows[name] = rows[name]._replace(status=report.statuses[at].value, **found)
    return list(rows.values())


def _reason(error: Exception) -> str:
    return f"{type(error).__name__}: {error!s:.200}"


def _named(mapping: Mapping[Any, Any], argument: str) -> dict[str, Any]:
    named = {str(name): value for name, value in mapping.items()}
    if not named:
        raise InvalidArgument(f"{argument} is empty.")
    if len(named) < len(mapping):
        raise InvalidArgument(f"{argument} has two names that read the same as text.")
    return named


def _estimators(estimators: Any) -> dict[str, Estimator]:
    if not isinstance(estimators, Mapping):
        raise InvalidArgument(f"estimators must map names to functions, and not be a {type(estimators).__name__}.")
    named = _named(estimators, "estimators")
    for name, estimator in named.items():
        if not callable(estimator):
            raise InvalidArgument(f"estimators[{name!r}] must be a function, not {type(estimator).__name__}.")
    return named


def _entries(problems: Any) -> list[_Entry]:
    from exactfl.datasets import Case

    if not isinstance(problems, Mapping):
        many = isinstance(problems, Iterable) and not isinstance(problems, str)
        problems = dict(enumerate(problems if many else [problems]))
    entries = []
    for name, given in _named(problems, "problems").items():
        subject, centre = (given.problem, given.centre) if isinstance(given, Case) else (given, None)
        result = subject if isinstance(subject, Result) else None
        problem = result.problem if result else subject
        if not isinstance(problem, Problem):
            raise InvalidArgument(
                f"problems[{name!r}] must be a Problem, a Result or a datasets.Case, not {type(subject).__name__}."
            )
        centre = None if centre is None else problem.as_point(centre, f"The centre of problems[{name!r}]")
        entries.append(_Entry(name, problem, result, centre))
    return entries
