"""Proved bounds along a solve, and along a path of estimates."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from exactfl.analysis.audit import Audit
from exactfl.data.arrays import as_floats
from exactfl.errors import InvalidArgument
from exactfl.plots.canvas import BLUE, GREY, ORANGE, axes_for, check_type, legend_below, legend_name
from exactfl.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def bounds(result: Result, *, ax: Axes | None = None) -> Axes:
    """The proved bounds on min H against the time of the solve."""
    check_type(result, Result, "result")
    ax = axes_for(ax, (6.4, 4.0))
    moments = [snapshot[:3] for snapshot in result.history] + [(result.statistics.seconds, result.lower, result.upper)]
    seconds, lower, upper = np.array(moments).T
    upper = np.minimum.accumulate(upper)  # Each is about the estimate of its moment, and all of them bound min H.
    ax.fill_between(seconds, lower, upper, step="post", color=GREY, alpha=0.12, linewidth=0)
    ax.step(seconds, upper, ".-", where="post", color=ORANGE, label="proved upper bound")
    ax.step(seconds, lower, ".-", where="post", color=BLUE, label="proved lower bound")
    ax.set(xlabel="seconds", ylabel="min H", title=f"Bounds over time ({result.status}, gap {result.gap:.2g})")
    ax.set_xlim(left=0)
    legend_below(ax)
    return ax


def excess_path(report: Audit, steps: Any = None, *, label: Any = None, ax: Axes | None = None) -> Axes:
    """The proved excess of each point of an audited stack, such as a heuristic's trace.

    The band between two lines is the proved interval. If the audit stopped early, a dashed line is the estimate. Call
    it again with the same `ax` to compare paths.

    Args:
        report: The audit.
        steps: The step of each point, where only some were audited. The default is 0, 1, 2, …
        label: The path's name in the legend.
        ax: Where to draw.
    """
    check_type(report, Audit, "report")
    lower, upper = np.atleast_1d(report.excess_lower), np.atleast_1d(report.excess_upper)
    steps = np.arange(len(upper)) if steps is None else as_floats(steps, "steps")
    if steps.shape != upper.shape:
        raise InvalidArgument(f"steps must have one entry for each of the {len(upper)} points, not {steps.shape}.")
    ax = axes_for(ax, (6.4, 4.0))
    (line,) = ax.plot(steps, upper, marker="." if len(upper) < 60 else None, linewidth=1.2)
    ax.plot(steps, lower, color=line.get_color(), marker=line.get_marker(), linewidth=1.2)
    if report.status != "optimal":
        ax.plot(steps, np.atleast_1d(report.excess_estimate), "--", color=line.get_color(), linewidth=0.9)
    if (upper > 0).all():
        ax.set_yscale("log")
    ax.fill_between(steps, lower, upper, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.set(xlabel="step", ylabel="H(mu) − min H")
    if report.status != "optimal":
        ax.set_title(f"Proved interval, and the unproved estimate dashed ({report.status})")
    elif not ax.get_title():
        ax.set_title("Proved excess along the path")
    if label is not None:
        line.set_label(legend_name(label))
        legend_below(ax)
    return ax
