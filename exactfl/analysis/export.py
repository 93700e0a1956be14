"""The final master problem, for cvxpy."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from exactfl.analysis import pool
from exactfl.certificate.geometry import geometry_of
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.cuts import exact_slopes, heights_and_gauges
from exactfl.errors import require
from exactfl.numerics.rationals import exactly, floats

if TYPE_CHECKING:
    from exactfl.result import Result


@np.errstate(all="ignore")
def final_cuts(result: Result) -> tuple[np.ndarray, np.ndarray]:
    """Members v of S, in rows, and each one's TM(<Y_k, v>). The axes keep rounding from opening a way to infinity."""
    problem, certificate = result.problem, result.certificate
    assert certificate.minimum is not None
    view = View(geometry_of(problem.S.description), problem.block_means, problem.trim, certificate.points[0].mu)
    directions = pool.left_by_solve(view, certificate.minimum, result.cuts)
    if not len(directions.coefficients):
        return np.zeros((1, problem.d)), np.zeros(1)
    slopes, (heights, gauges) = exact_slopes(view.geometry, directions), heights_and_gauges(view, directions)
    rows = np.column_stack([slopes, slopes.dot(exactly(view.mu)) - heights])
    used = np.flatnonzero(gauges > 0)
    rows = np.unique(floats(rows[used] / gauges[used, None]), axis=0)
    return rows[:, :-1], rows[:, -1]


def to_cvxpy(result: Result) -> Any:
    cp = require("cvxpy", "cvxpy")
    members, trimmed_means = final_cuts(result)
    mu, level = cp.Variable(result.problem.d, name="mu"), cp.Variable(name="level")
    return cp.Problem(cp.Minimize(level), [members @ mu - trimmed_means <= level, level >= 0])
