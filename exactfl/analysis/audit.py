"""How far an estimate is from optimal, with a proof."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from exactfl.analysis.verification import Claim, claim_of, verify
from exactfl.data.arrays import read_only
from exactfl.data.labels import is_pandas
from exactfl.data.report import Report
from exactfl.data.text import interval
from exactfl.errors import InvalidArgument
from exactfl.problem import Problem
from exactfl.result import Result
from exactfl.runtime.interrupts import keeping_interrupts
from exactfl.runtime.status import Statistics, Status, conclude, gravest
from exactfl.sets.constraints import holds_to_rounding
from exactfl.solver.options import Options

if TYPE_CHECKING:
    from exactfl.storage.certificate import Certificate

_PER_POINT = ("excess_lower", "excess_upper", "relative_lower", "relative_upper", "value_lower", "value_upper")
_MOST_OWN_EXCESS = 0.015  # A wider gap is mostly the lower bound's.
_ESTIMATES = ("excess_estimate", "relative_estimate")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit(Report):
    """The proved claim `excess_lower ≤ H(mu) − min H ≤ excess_upper`.

    The bounds and estimates on `mu` are floats for one point, and arrays with an entry for each point of a stack.

    Attributes:
        mu: What was audited, in the order of `problem.columns`.
        excess_lower: A lower bound on H(mu) − min H. If it is positive, mu is proved not to be a minimiser.
        excess_upper: An upper bound on H(mu) − min H.
        relative_lower: A lower bound on the excess divided by min H. Where min H is 0, that ratio is 0 for an
            excess of 0 and infinite for any other.
        relative_upper: The upper bound that goes with it. It is infinite unless min H is proved positive or the
            excess is proved 0.
        excess_estimate: The best guess at the excess, from the highest directions found at mu and at the solve's
            point. It lies within the bounds, and is not proved.
        relative_estimate: The same, divided by the guess at min H.
        value_lower: A lower bound on H(mu).
        value_upper: An upper bound on H(mu).
        violation: The most by which mu misses a constraint, in that constraint's units, or 0.
        feasible: Whether mu meets its bounds exactly, and other constraints up to its own rounding. If it misses any,
            however narrowly, its excess may be negative.
        minimum_lower: A lower bound on min H.
        minimum_upper: An upper bound on min H.
        direction: The v in S that shows mu to be this bad: the trimmed mean of `<mu − Y_k, v>` is `value_lower`,
            up to rounding. It is 0 where `value_lower` is. A stack has one in each row.
        status: `"optimal"` if every interval is as narrow as `tol` asks, and otherwise why one is not. It is about
            the audit, and does not say that mu is optimal.
        statuses: The same for each point.
        problem: The problem. If it came from a certificate, its rows are the block means.
        certificate: The proof of all of these bounds, for `verify` or for its `save(path)`.
        statistics: Times and counts.
    """

    mu: np.ndarray
    excess_lower: Any
    excess_upper: Any
    relative_lower: Any
    relative_upper: Any
    excess_estimate: Any
    relative_estimate: Any
    value_lower: Any
    value_upper: Any
    violation: Any
    feasible: Any
    minimum_lower: float
    minimum_upper: float
    direction: np.ndarray
    status: Status
    statuses: tuple[Status, ...]
    problem: Problem
    certificate: Certificate
    statistics: Statistics

    def to_frame(self) -> Any:
        """The bounds, the status and the estimates of each point, as a row of a pandas DataFrame."""
        names = _PER_POINT + (("feasible", "violation") if self.problem.constraints else ())
        columns = {name: np.atleast_1d(getattr(self, name)) for name in names}
        import pandas as pd  # Late, since it is slow to import.

        estimates = {name: np.atleast_1d(getattr(self, name)) for name in _ESTIMATES}
        return pd.DataFrame(columns | {"status": [status.value for status in self.statuses]} | estimates)

    def _summary(self) -> dict[str, str]:
        def last(name: str) -> str:
            return interval(*(np.atleast_1d(getattr(self, f"{name}_{end}"))[-1] for end in ("lower", "upper")))

        feasible = np.atleast_1d(self.feasible)
        missing = "" if feasible.all() else f" ({np.count_nonzero(~feasible)} infeasible)"
        stack = {"points": f"{len(self.mu)}{missing}, of which the last has:"} if self.mu.ndim == 2 else {}
        excess, relative = (np.atleast_1d(getattr(self, name))[-1] for name in _ESTIMATES)
        guess = {"estimate": f"excess {excess:.3g}, relative {relative:.3g} (not proved)"}
        return {
            "status": self.status.value,
            **stack,
            **({} if feasible[-1] else {"mu": f"infeasible, by {np.atleast_1d(self.violation)[-1]:.3g}"}),
            "excess": last("excess"),
            "relative": last("relative"),
            **({} if self.status == Status.OPTIMAL else guess),
            "H(mu)": last("value"),
            "min H": interval(self.minimum_lower, self.minimum_upper),
            "work": f"{self.statistics.seconds:.3g} s, {self.statistics.nodes} nodes",
        }


@keeping_interrupts()
def audit(
    result: Result | Certificate | str | os.PathLike[str],
    mu: Any,
    *,
    tol: float = 1e-6,
    time_limit: float | None = None,
    threads: int | None = None,
    search: str = "complete",
) -> Audit:
    """Prove an interval for H(mu) − min H.

    Args:
        result: A solve's result, its certificate, or the path of a saved one. The last two are verified first.
        mu: A point, a heuristic's `Estimate` for the same problem, or a stack of either. Labels are aligned.
        tol: The width of the bounds on each H(mu), relative to it. The excess adds the solve's gap to that.
        time_limit: Seconds for the whole stack, after any verifying. Every point gets proved bounds regardless.
        threads: How many to use. The default is one for each core that the process may use.
        search: `"local"` skips branch and bound. The bounds are looser and still proved.

    Raises:
        Interrupted: On Ctrl-C. Its `result` is the audit so far.
    """
    from exactfl.analysis.stack import bound_stack

    problem, solved, cuts = _solved(result, threads)
    points = points_of(problem, mu, stack=True)
    options = Options(
        tol=tol, time_limit=time_limit, threads=threads, search=search, progress=None if points.ndim == 1 else False
    )
    outcome = bound_stack(solved, cuts, np.atleast_2d(points), options)
    claim, single = claim_of(outcome.certificate), points.ndim == 1
    fields = {name: getattr(claim, name) for name in _PER_POINT} | _estimates(claim, outcome.reference)
    feasible = (claim.violation == 0) | holds_to_rounding(problem.constraints, np.atleast_2d(points))
    report = Audit(
        mu=points,
        **{name: float(values[0]) if single else read_only(values) for name, values in fields.items()},
        minimum_lower=claim.lower,
        minimum_upper=claim.minimum_upper,
        violation=float(claim.violation[0]) if single else read_only(claim.violation),
        feasible=bool(feasible[0]) if single else read_only(feasible),
        direction=read_only(outcome.directions.reshape(points.shape)),
        status=Status.INTERRUPTED if outcome.interrupted else gravest(outcome.statuses),
        statuses=outcome.statuses,
        problem=problem,
        certificate=outcome.certificate,
        statistics=outcome.statistics,
    )
    return conclude(report, report.status)


@np.errstate(all="ignore")
def _estimates(claim: Claim, reference: float) -> dict[str, np.ndarray]:
    """Both values of H fall short where a search misses, and by about as much, so their difference is a fair guess.

    The solve's point is itself a little above the minimum, which lies between its value and the lower bound.
    """
    minimum = max((reference + claim.lower) / 2, reference * (1 - _MOST_OWN_EXCESS), claim.lower)
    excess = np.clip(claim.value_lower - minimum, claim.excess_lower, claim.excess_upper)
    relative = np.clip(np.where(excess > 0, excess / minimum, 0.0), claim.relative_lower, claim.relative_upper)
    return dict(zip(_ESTIMATES, (excess, relative), strict=True))


def _solved(result: Any, threads: int | None) -> tuple[Problem, Certificate, np.ndarray]:
    """The problem, a checked certificate of its minimum, and the solve's cuts if they are at hand."""
    from exactfl.storage.certificate import Certificate

    if isinstance(result, Result):
        return result.problem, result.certificate, result.certificate.hints.cuts
    if not isinstance(result, Certificate | str | os.PathLike):
        advice = " Call its solve() first." if isinstance(result, Problem) else ""
        raise InvalidArgument(f"result must be a Result, a Certificate or a path, not {type(result).__name__}.{advice}")
    certificate = result if isinstance(result, Certificate) else Certificate.load(result)
    claim = verify(certificate, threads=threads)
    if claim.about != "minimum":
        raise InvalidArgument("result is the certificate of an evaluation, which says nothing about the minimum.")
    return (
        Problem.from_block_means(claim.block_means, claim.S, claim.trim, constraints=claim.constraints),
        certificate,
        np.zeros((0, 0)),
    )


def points_of(problem: Problem, mu: Any, *, stack: bool = False) -> np.ndarray:
    """`problem.as_point`, which also takes anything with a `.mu`."""
    if isinstance(mu, list | tuple):
        return problem.as_point([_unwrapped(problem, entry) for entry in mu], stack=stack)
    return problem.as_point(_unwrapped(problem, mu), stack=stack)


def _unwrapped(problem: Problem, estimate: Any) -> Any:
    if is_pandas(estimate) or not hasattr(estimate, "mu"):  # pandas would answer with a column called "mu".
        return estimate
    other = getattr(estimate, "problem", None)
    if isinstance(other, Problem) and other is not problem:
        agreements = {
            "other block means": np.array_equal(other.block_means, problem.block_means),
            "another objective": other.trim == problem.trim,
            "another set S": other.S.description.same_as(problem.S.description),
        }
        if difference := next((name for name, agrees in agreements.items() if not agrees), None):
            raise InvalidArgument(
                f"mu answers a different problem, with {difference}. Run the estimator on result.problem, "
                "or pass its .mu to audit the point regardless."
            )
    return estimate.mu
