"""The final master problem, for cvxpy."""

from __future__ import annotations

from typing import Any

import numpy as np

from exactfl.analysis import pool
from exactfl.certificate.claim import Proof
from exactfl.certificate.geometry import geometry_of
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.cuts import heights_and_gauges
from exactfl.errors import require
from exactfl.numerics.rationals import Budget, exactly, floats


@np.errstate(all="ignore")
def final_cuts(solved: Proof, cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Members v of S, in rows, and each one's TM(<Y_k, v>). The axes keep rounding from opening a way to infinity."""
    assert solved.minimum is not None
    view = View(geometry_of(solved.description), solved.block_means, solved.trim, solved.points[0].mu)
    directions = exactly(pool.joined(view.geometry.axes(), *pool.beyond_axes(view, solved.minimum, cuts)))
    if not len(directions):
        return np.zeros((1, len(view.mu))), np.zeros(1)
    slopes, (heights, gauges) = view.geometry.slopes_exactly(directions, Budget()), heights_and_gauges(view, directions)
    rows = np.column_stack([slopes, slopes.dot(exactly(view.mu)) - heights])
    used = np.flatnonzero(gauges > 0)
    rows = np.unique(floats(rows[used] / gauges[used, None]), axis=0)
    return rows[:, :-1], rows[:, -1]


def to_cvxpy(solved: Proof, cuts: np.ndarray) -> Any:
    cp = require("cvxpy", "cvxpy")
    members, trimmed_means = final_cuts(solved, cuts)
    mu, level = cp.Variable(members.shape[1], name="mu"), cp.Variable(name="level")
    conditions = [members @ mu - trimmed_means <= level, level >= 0]
    if constraints := solved.constraints:
        values = cp.hstack([mu, constraints.matrix @ mu]) if len(constraints.matrix) else mu
        for sign, sides in ((-1, constraints.lower), (1, constraints.upper)):
            if len(rows := np.flatnonzero(np.isfinite(sides))):
                conditions.append(sign * values[rows] <= sign * sides[rows])
    return cp.Problem(cp.Minimize(level), conditions)
