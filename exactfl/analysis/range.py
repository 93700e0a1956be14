"""How much the minimisers of one problem differ."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from exactfl.analysis.audit import gravest
from exactfl.data.arrays import read_only
from exactfl.data.scalars import as_positive
from exactfl.data.text import bound, interval
from exactfl.result import Report, Result, Status


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Range(Report):
    """The proved claim that `lower ≤ <mu, v> ≤ upper` wherever H(mu) ≤ min H + excess. It unpacks as those two.

    Attributes:
        lower: The lower bound. It is −∞ where S is flat and cannot see all of v.
        upper: The upper bound, or +∞ likewise.
        level: The solve's upper bound plus the excess. The bounds hold wherever H is at most this.
        status: `"optimal"` if both bounds are tight: H is at most `level·(1 + tol)` at both `ends`, up to rounding.
        ends: Two points, in rows, at which <mu, v> is `lower` and `upper`. A row is NaN if none was confirmed.
        ends_upper: Proved upper bounds on H at those points.
    """

    lower: float
    upper: float
    level: float
    status: Status
    ends: np.ndarray
    ends_upper: np.ndarray

    def __iter__(self) -> Iterator[float]:
        return iter((self.lower, self.upper))

    def _summary(self) -> dict[str, str]:
        return {
            "status": self.status.value,
            "<mu, v>": interval(self.lower, self.upper, 10),
            "level": bound(self.level, 10, up=True),
        }


def minimizer_range(result: Result, v: Any, excess: float, **options: Any) -> Range:
    from exactfl.analysis.extent import extent
    from exactfl.solver.api import conclude

    v, excess = result.problem.as_point(v, "v"), as_positive(excess, "excess", or_zero=True)
    level, low, high = extent(result, v, excess, **options)
    # The last term is for the rounding of the result's bounds.
    loose = result.gap > options["tol"] * level + result.resolution + 2 * np.spacing(result.upper)
    status = gravest([low.status, high.status, Status.LOOSE_MINIMUM if loose else Status.OPTIMAL])
    report = Range(
        lower=0.0 - low.bound,
        upper=high.bound,
        level=level,
        status=status,
        ends=read_only(np.array([low.point, high.point])),
        ends_upper=read_only(np.array([low.value, high.value])),
    )
    return conclude(report, status)
