"""What a solve or an evaluation returns."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from exactfl.data.report import Report
from exactfl.data.scalars import as_positive
from exactfl.runtime.status import Snapshot, Statistics, Status, conclude

if TYPE_CHECKING:
    from exactfl.analysis.range import Range
    from exactfl.storage.certificate import Certificate

_MOST_PRINTED_COORDINATES = 12


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Bounded(Report):
    mu: np.ndarray
    lower: float
    upper: float
    status: Status
    resolution: float
    problem: Any  # A Problem, which is defined above this module.
    certificate: Certificate
    statistics: Statistics

    @property
    def gap(self) -> float:
        """`upper − lower`."""
        return self.upper - self.lower

    def to_series(self) -> Any:
        """A copy of `mu` as a pandas Series, labelled with the problem's columns if it has any."""
        import pandas as pd

        columns = self.problem.columns
        return pd.Series(self.mu.copy(), index=None if columns is None else list(columns), name="mu")

    def _summary(self) -> dict[str, str]:
        problem, columns = self.problem, self.problem.columns
        if columns is not None:
            d = len(columns)
            shown = range(d) if d <= _MOST_PRINTED_COORDINATES else (0, 1, 2, None, d - 3, d - 2, d - 1)
            mu = ", ".join("..." if j is None else f"{columns[j]} = {self.mu[j]:.9g}" for j in shown)
        else:
            mu = np.array2string(self.mu, precision=8, threshold=_MOST_PRINTED_COORDINATES, max_line_width=sys.maxsize)
        count = problem.constraints.count if problem.constraints else 0
        limits = f", {count} constraint{'s' * (count > 1)}" if count else ""
        return {
            "status": self.status.value,
            "mu": mu,
            "bounds": f"[{self.lower!r}, {self.upper!r}], gap {self.gap:.2g}",
            "problem": f"{problem.objective}, N = {problem.N}, K = {problem.K}, S = {problem.S!r}{limits}",
            "work": f"{self.statistics.seconds:.3g} s, {self.statistics.nodes} nodes",
        }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evaluation(_Bounded):
    """The proved claim `lower ≤ H(mu) ≤ upper`.

    Attributes:
        direction: The worst direction found: a member of S whose trimmed mean is `lower`, up to rounding.
    """

    direction: np.ndarray


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(_Bounded):
    """The proved claim `lower ≤ min H ≤ H(mu) ≤ upper`, where min H is within the problem's constraints.

    Attributes:
        mu (np.ndarray): The estimate, in the order of `columns`. With `exact=True` it is `exact_mu` rounded, and
            the claim is about `exact_mu`.
        lower (float): A proved lower bound on the minimum.
        upper (float): A proved upper bound on H(mu).
        status (Status): Why the solve ended.
        resolution (float): The part of the gap that is owed to rounding `mu` and the bounds to float64.
        problem (Problem): What was solved.
        certificate (Certificate): The proof, for `verify` or for its `save(path)`.
        statistics (Statistics): Times and counts.
        active_directions: The members of S that prove `lower`, one in each row.
        history: The bounds over time.
        exact_mu: With `exact=True` and the status optimal, a minimiser in rationals.
        exact_value: With `exact=True` and the status optimal, min H.
    """

    active_directions: np.ndarray
    history: tuple[Snapshot, ...]
    exact_mu: tuple[Fraction, ...] | None
    exact_value: Fraction | None

    @property
    def columns(self) -> tuple[Any, ...] | None:
        """The names of the coordinates of `mu`, if X or S had any."""
        return self.problem.columns

    def minimizer_range(
        self,
        v: Any,
        *,
        excess: float = 0,
        tol: float = 1e-9,
        time_limit: float | None = None,
        threads: int | None = None,
    ) -> Range:
        """Prove bounds on <mu, v> over all minimisers, or over all points with H(mu) ≤ min H + excess.

        Args:
            v: Any vector. A unit vector gives the range of one coordinate. Labels are aligned.
            excess: In the units of H.
            tol: Each bound is attained at a point whose H is proved to pass the level by at most this share of it.
            time_limit: Seconds. The bounds are proved whenever the work stops, but they may not be tight.
            threads: How many to use. The default is one for each core that the process may use.
        """
        from exactfl.analysis.extent import minimizer_range
        from exactfl.solver.options import Options

        v, excess = self.problem.as_point(v, "v"), as_positive(excess, "excess", or_zero=True)
        options = Options(tol=tol, time_limit=time_limit, threads=threads, progress=False)
        found = minimizer_range(self.certificate, self.certificate.hints.cuts, v, excess, options)
        return conclude(found, found.status)

    def to_cvxpy(self) -> Any:
        """The final master problem as a `cvxpy.Problem`, in the data's coordinates.

        It minimises `level` subject to `V @ mu − c ≤ level` and `level ≥ 0`. Each row v of V is a member of S, and
        its c is the trimmed mean of `<Y_k, v>`. The variables are `var_dict["mu"]` and `var_dict["level"]`.
        The problem's constraints on mu follow those.

        Up to rounding its optimum lies between `lower` and min H, so it is `lower` when the status is optimal.
        It holds only some of the cuts, so its own minimiser need not minimise H.
        """
        from exactfl.analysis.export import to_cvxpy

        return to_cvxpy(self.certificate, self.certificate.hints.cuts)
