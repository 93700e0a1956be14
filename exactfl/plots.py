"""Pictures of results, audits and benchmarks. Each draws on `ax`, or on a new pyplot figure, and returns the axes."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from exactfl.analysis.audit import Audit
from exactfl.data.arrays import as_floats
from exactfl.data.text import for_matplotlib
from exactfl.errors import InvalidArgument, require
from exactfl.result import Result
from exactfl.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["benchmark", "bounds", "excess_path", "level_sets"]

_BLUE, _ORANGE, _GREY = "#0072B2", "#D55E00", "#555555"
_ARROW = {"arrowstyle": "->", "color": _ORANGE, "shrinkA": 0, "shrinkB": 0}
_GRID_POINTS = 201
_FAR = 6.0  # In median distances from the minimiser. A block mean beyond it would shrink the rest to a dot.
_LEVEL_SHARES = (0.03, 0.1, 0.2, 0.35, 0.5, 0.7)  # Of the range of H in view.
_MOST_STRETCH = 3  # A window longer than this for its width gets axes of unequal scales.
_LOWEST_SHOWN = 1e-4  # Of a relative excess, as a logarithmic axis has no 0.


def level_sets(result: Result, columns: Sequence[Any] = (0, 1), *, ax: Axes | None = None) -> Axes:
    """The block means, the level sets of H, the minimiser and the directions that prove it one.

    The level sets come from sampled directions, so they are not proved: the true ones lie inside them. With more
    than two columns they are a slice through the minimiser, while the block means and directions are projected.

    Args:
        result: A solve's result.
        columns: Two column names or positions. A name takes precedence.
        ax: Where to draw.
    """
    from exactfl.analysis.slices import sampled_objective

    _check(result, Result, "result")
    pair = _positions(result, columns)
    ax = _axes(ax, (6.4, 5.6))
    means, mu = result.problem.block_means[:, pair], result.mu[pair]
    halves = _half_widths(np.abs(means - mu), mu)
    xs, ys = (np.linspace(centre - half, centre + half, _GRID_POINTS) for centre, half in zip(mu, halves, strict=True))
    _draw_contours(ax, xs, ys, sampled_objective(result, pair, xs, ys))

    inside = (np.abs(means - mu) <= halves).all(axis=1)
    beyond = "" if inside.all() else f" ({np.count_nonzero(~inside)} out of view)"
    ax.scatter(means[inside, 0], means[inside, 1], s=14, color=_GREY, label=f"block means{beyond}", zorder=3)
    equal = 1 / _MOST_STRETCH < halves[0] / halves[1] < _MOST_STRETCH
    _draw_directions(ax, mu, result.active_directions[:, pair], np.full(2, halves.min()) if equal else halves)
    name = "minimiser" if result.status == "optimal" else f"estimate ({result.status})"
    ax.scatter(mu[0], mu[1], s=130, marker="*", color=_ORANGE, edgecolors="white", linewidths=0.5, label=name, zorder=4)

    names = [for_matplotlib(result.columns[j]) if result.columns else f"column {j}" for j in pair]
    title = "H in the plane" if result.problem.d == 2 else "H on a slice through mu"
    ax.set(xlim=xs[[0, -1]], ylim=ys[[0, -1]], xlabel=names[0], ylabel=names[1], title=title)
    ax.set_aspect(1.0 if equal else halves[0] / halves[1])
    _legend_below(ax)
    return ax


def bounds(result: Result, *, ax: Axes | None = None) -> Axes:
    """The proved bounds on min H against the time of the solve."""
    _check(result, Result, "result")
    ax = _axes(ax, (6.4, 4.0))
    moments = [snapshot[:3] for snapshot in result.history] + [(result.statistics.seconds, result.lower, result.upper)]
    seconds, lower, upper = np.array(moments).T
    upper = np.minimum.accumulate(upper)  # Each is about the estimate of its moment, and all of them bound min H.
    ax.fill_between(seconds, lower, upper, step="post", color=_GREY, alpha=0.12, linewidth=0)
    ax.step(seconds, upper, ".-", where="post", color=_ORANGE, label="proved upper bound")
    ax.step(seconds, lower, ".-", where="post", color=_BLUE, label="proved lower bound")
    ax.set(xlabel="seconds", ylabel="min H", title=f"Bounds over time ({result.status}, gap {result.gap:.2g})")
    ax.set_xlim(left=0)
    _legend_below(ax)
    return ax


def excess_path(report: Audit, steps: Any = None, *, label: Any = None, ax: Axes | None = None) -> Axes:
    """The proved excess of each point of an audited stack, such as a heuristic's trace.

    The line is the upper bound, and the band reaches down to the lower one. Call it again with the same `ax` to
    compare paths.

    Args:
        report: The audit.
        steps: The step of each point, where only some were audited. The default is 0, 1, 2, …
        label: The path's name in the legend.
        ax: Where to draw.
    """
    _check(report, Audit, "report")
    lower, upper = np.atleast_1d(report.excess_lower), np.atleast_1d(report.excess_upper)
    steps = np.arange(len(upper)) if steps is None else as_floats(steps, "steps")
    if steps.shape != upper.shape:
        raise InvalidArgument(f"steps must have one entry for each of the {len(upper)} points, not {steps.shape}.")
    ax = _axes(ax, (6.4, 4.0))
    (line,) = ax.plot(steps, upper, marker="." if len(upper) < 60 else None, linewidth=1.2)
    if (upper > 0).all():
        ax.set_yscale("log")
    ax.fill_between(steps, lower, upper, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.set(xlabel="step", ylabel="H(mu) − min H", title="Proved excess along the path")
    if label is not None:
        name = for_matplotlib(label)
        line.set_label(f" {name}" if name.startswith("_") else name)  # A legend leaves out what starts with "_".
        _legend_below(ax)
    return ax


def benchmark(table: Table, *, ax: Axes | None = None) -> Axes:
    """Each estimator's proved relative excess on each problem, and its median.

    A dot is the upper bound, and a line reaches to the lower one where they differ visibly. An excess under 0.01% is
    drawn there. Failures and infinite bounds are counted beside the name.
    """
    _check(table, Table, "table")
    groups = table.by_estimator()
    ax, names = _axes(ax, (7.2, 1.6 + 0.45 * len(groups))), []
    for place, (name, rows) in enumerate(groups.items()):
        lower, upper = np.maximum([[row.relative_lower, row.relative_upper] for row in rows], _LOWEST_SHOWN).T
        shown, known = np.isfinite(upper), upper[~np.isnan(upper)]
        heights = place + np.linspace(-0.3, 0.3, shown.sum() + 2)[1:-1]
        ax.hlines(heights, lower[shown], upper[shown], color=_BLUE, linewidth=0.6, alpha=0.5)
        ax.plot(upper[shown], heights, "o", color=_BLUE, markersize=3.5, alpha=0.7, markeredgewidth=0)
        if len(known) and np.isfinite(median := np.median(known)):
            ax.plot([median] * 2, [place - 0.38, place + 0.38], color=_ORANGE, linewidth=2)
        counts = {"failed": np.isnan(upper).sum(), "infinite": np.isinf(upper).sum()}
        names.append(for_matplotlib(name) + "".join(f"\n{count} {what}" for what, count in counts.items() if count))
    ax.plot([], [], "o", color=_BLUE, markersize=3.5, label="one problem")
    ax.plot([], [], color=_ORANGE, linewidth=2, label="median")
    if not any(np.isfinite(row.relative_upper) for row in table):
        ax.set_xlim(_LOWEST_SHOWN, 1)
    ax.set_yticks(range(len(names)), names)
    ax.set(xscale="log", xlabel="proved excess, relative to min H", ylim=(len(names) - 0.5, -0.6))
    ax.set_title("Proved excess of each estimator")
    ax.xaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
    ax.grid(axis="x", alpha=0.3)
    _legend_below(ax)
    return ax


def _check(value: Any, kind: type, name: str) -> None:
    if not isinstance(value, kind):
        raise InvalidArgument(f"{name} must be an exactfl.{kind.__name__}, not {type(value).__name__}.")


def _axes(ax: Any, size: tuple[float, float]) -> Axes:
    if ax is None:
        return require("matplotlib.pyplot", "plot").subplots(figsize=size, layout="constrained")[1]
    if not isinstance(ax, require("matplotlib.axes", "plot").Axes):
        raise InvalidArgument(f"ax must be matplotlib Axes, not {type(ax).__name__}.")
    return ax


def _draw_contours(ax: Axes, xs: np.ndarray, ys: np.ndarray, values: np.ndarray) -> None:
    levels = np.unique(values.min() + np.ptp(values) * np.array(_LEVEL_SHARES))
    if len(levels) > 1:
        contours = ax.contour(xs, ys, values, levels, colors=_BLUE, linewidths=0.8)
        ax.clabel(contours, levels[-3:], fmt="%.3g", fontsize=7)
        ax.plot([], [], color=_BLUE, linewidth=0.8, label="level sets of H (sampled, not proved)")


def _draw_directions(ax: Axes, mu: np.ndarray, directions: np.ndarray, scales: np.ndarray) -> None:
    """A direction is normal to a cut. To look so on axes of unequal scales, it is stretched as they are squeezed."""
    arrows = directions * scales
    if arrows.any():
        for tip in mu + 0.4 * scales * (arrows / np.abs(arrows).max()):
            ax.annotate("", tip, tuple(mu), arrowprops=_ARROW)
        ax.plot([], [], color=_ORANGE, label="active directions")


def _legend_below(ax: Axes) -> None:
    """Below the axis label, by a distance in font sizes, so that it fits axes of any height."""
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=4.6, ncols=2, frameon=False, fontsize=9)


def _positions(result: Result, columns: Any) -> list[int]:
    names, d = list(result.columns or ()), result.problem.d
    if d < 2:
        raise InvalidArgument("result has one column, and level sets need two.")
    if isinstance(columns, str) or not hasattr(columns, "__len__") or len(columns) != 2:
        raise InvalidArgument(f"columns must be a pair of names or positions, not {columns!r}.")
    pair = []
    for column in columns:
        if column not in names and not (isinstance(column, numbers.Integral) and 0 <= int(column) < d):
            raise InvalidArgument(f"columns has {column!r}, which is neither a name nor a position below {d}.")
        pair.append(names.index(column) if column in names else int(column))
    if pair[0] == pair[1]:
        raise InvalidArgument(f"columns must be two different columns, not {columns!r}.")
    return pair


def _half_widths(distances: np.ndarray, mu: np.ndarray) -> np.ndarray:
    """Of a window about mu that holds the block means, less any that are far out."""
    halves = []
    for column, centre in zip(distances.T, mu, strict=True):
        positive = np.sort(column[column > 0])
        half = 1.0
        if len(positive):
            median = positive[(len(positive) - 1) // 2]
            half = positive[positive / _FAR <= median].max()
        halves.append(max(1.1 * half, 1e-12 * abs(centre)))  # Any narrower, and floats could not tell the grid apart.
    return np.array(halves)
