"""The estimators of a benchmark, side by side. An interval is drawn whole, since neither end ranks them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from exactfl.data.text import for_matplotlib
from exactfl.errors import InvalidArgument
from exactfl.plots.canvas import BLUE, ORANGE, axes_for, check_type, legend_below, legend_name
from exactfl.table import Row, Table, tally

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HOLLOW: dict[str, Any] = {"marker": "o", "markersize": 4, "markerfacecolor": "white", "markeredgewidth": 0.9}
_LOWEST_SHOWN = 1e-4  # Of a relative excess, as a logarithmic axis has no 0.


def benchmark(table: Table, *, ax: Axes | None = None) -> Axes:
    """Each estimator's relative excess on each problem, and its median.

    A finished audit is a dot. Any other is a line over its proved interval, with a hollow dot at its estimate. An
    excess under 0.01% is drawn there. Failures, infinite bounds and unfinished solves are counted beside the name.
    """
    check_type(table, Table, "table")
    groups = table.by_estimator()
    ax, names = axes_for(ax, (7.2, 1.9 + 0.5 * len(groups))), []
    edge = _far_edge(table)
    for place, (name, rows) in enumerate(groups.items()):
        if audited := [row for row in rows if row.status != "failed"]:
            lower, upper, estimate = _relative(audited, edge)
            heights = place + np.linspace(-0.3, 0.3, len(audited) + 2)[1:-1]
            loose = np.array([row.is_loose for row in audited])
            dots = ~loose & (upper < edge)
            ax.plot(upper[dots], heights[dots], "o", color=BLUE, markersize=3.5, alpha=0.7, markeredgewidth=0)
            ax.hlines(heights, lower, upper, color=BLUE, linewidth=0.8, alpha=0.6)
            ax.plot(estimate[loose], heights[loose], color=BLUE, linestyle="", **_HOLLOW)
            ax.plot(upper[upper == edge], heights[upper == edge], ">", color=BLUE, markersize=4)
            left, right, _ = _medians(audited, edge)
            ax.fill_betweenx([place - 0.38, place + 0.38], left, right, fc=(ORANGE, 0.15), ec=ORANGE, linewidth=1.5)
        faults = ["failed" for row in rows if row.status == "failed"]
        faults += ["infinite" for row in rows if row.relative_upper == np.inf]
        names.append("\n".join(filter(None, [for_matplotlib(name), tally(faults), _unfinished(rows)])))
    if any(row.status == "optimal" for row in table):
        ax.plot([], [], "o", color=BLUE, markersize=3.5, label="one problem, proved")
    if any(row.is_loose for row in table):
        ax.plot([], [], color=BLUE, linewidth=0.8, label="one problem's proved interval")
        ax.plot([], [], color=BLUE, linestyle="", label="estimate, not proved", **_HOLLOW)
    ax.fill_between([], [], fc=(ORANGE, 0.15), ec=ORANGE, label="proved interval of the median")
    if all(row.status == "failed" for row in table):
        ax.set_xlim(_LOWEST_SHOWN, 1)
    ax.set_yticks(range(len(names)), names)
    ax.set(xscale="log", xlabel="excess, relative to min H", ylim=(len(names) - 0.5, -0.6))
    ax.set_title("Excess of each estimator")
    _as_percentages(ax.xaxis)
    legend_below(ax)
    return ax


def excess_against(table: Table, size: Literal["K", "d"] = "K", *, ax: Axes | None = None) -> Axes:
    """Each estimator's median relative excess over the problems of each size.

    A bar is the proved interval of the median, and the dashed line joins the median estimates. An excess under 0.01%
    is drawn there, and an arrow is an infinite bound. Unfinished solves are counted under their size.

    Args:
        table: A benchmark's table.
        size: `"K"` or `"d"`.
        ax: Where to draw.
    """
    check_type(table, Table, "table")
    if not isinstance(size, str) or size not in ("K", "d"):
        raise InvalidArgument(f"size must be 'K' or 'd', not {size!r}.")
    ax, groups, edge = axes_for(ax, (7.2, 5.2)), table.by_estimator(), _far_edge(table)
    sizes = sorted({getattr(row, size) for row in table})
    for shift, (name, rows) in zip(np.linspace(-0.3, 0.3, len(groups) + 2)[1:-1], groups.items(), strict=True):
        audited = [[row for row in rows if getattr(row, size) == at and row.status != "failed"] for at in sizes]
        lower, upper, estimate = np.array([_medians(some, edge) for some in audited]).T
        places, failed = np.arange(len(sizes)) + shift, len(rows) - sum(map(len, audited))
        label = legend_name(name) + (f" ({failed} failed)" if failed else "")
        (line,) = ax.plot(places, estimate, "--", linewidth=0.8, label=label, **_HOLLOW)
        ax.vlines(places, lower, upper, color=line.get_color(), linewidth=2.5, alpha=0.6, zorder=1)
        ax.plot(places[upper == edge], upper[upper == edge], "^", color=line.get_color(), markersize=4)
    notes = [_unfinished([row for row in table if getattr(row, size) == at], "\n") for at in sizes]
    ax.set_xticks(range(len(sizes)), [f"{at}\n{note}".strip() for at, note in zip(sizes, notes, strict=True)])
    if all(row.status == "failed" for row in table):
        ax.set_ylim(_LOWEST_SHOWN, 1)
    ax.set(xlim=(-0.5, len(sizes) - 0.5), yscale="log", xlabel=size, ylabel="median excess, relative to min H")
    ax.set_title("Proved intervals (bars) and unproved estimates (dots)")
    _as_percentages(ax.yaxis)
    legend_below(ax, lines=max((note.count("\n") + 1 for note in notes if note), default=0))
    return ax


def _far_edge(table: Table) -> float:
    """Where an infinite relative excess is drawn: beyond every finite one."""
    values = np.array([(row.relative_lower, row.relative_upper, row.relative_estimate) for row in table])
    return 3 * float(values[np.isfinite(values)].max(initial=1 / 3))


def _relative(rows: list[Row], edge: float) -> np.ndarray:
    values = [(row.relative_lower, row.relative_upper, row.relative_estimate) for row in rows]
    return np.clip(values, _LOWEST_SHOWN, edge).T


def _medians(rows: list[Row], edge: float) -> np.ndarray:
    """The medians of the two bounds, which bound the median, and that of the estimates."""
    if not rows:
        return np.full(3, np.nan)
    return np.minimum(np.median(_relative(rows, np.inf), axis=1), edge)


def _unfinished(rows: list[Row], between: str = " ") -> str:
    solves = {row.problem: row.solve_status for row in rows if row.solve_status != "optimal"}
    return f"solves:{between}{tally(solves.values()).replace(', ', ',' + between)}" if solves else ""


def _as_percentages(axis: Any) -> None:
    def percent(value: float, _: Any) -> str:
        return f"{100 * value:g}%"

    def between_decades(value: float, _: Any) -> str:
        low, high = sorted(axis.get_view_interval())
        wanted = "123456789" if high < 4 * low else "25" if high < 100 * low else ""
        return percent(value, _) if f"{value:e}"[0] in wanted else ""

    axis.set_major_formatter(percent)
    axis.set_minor_formatter(between_decades)
    axis.grid(alpha=0.3)
