"""How much the minimisers of one problem differ."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from exactfl.data.report import Report
from exactfl.data.text import bound, interval
from exactfl.runtime.status import Status


class Reach(NamedTuple):
    """The proved bound on <mu, v>, and a point that attains it with a proved bound on H there, or NaN."""

    bound: float
    point: np.ndarray
    value: float
    status: Status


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
