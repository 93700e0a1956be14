"""H on a plane through the minimiser."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from exactfl.data.text import for_matplotlib
from exactfl.errors import InvalidArgument
from exactfl.plots.canvas import BLUE, GREY, ORANGE, axes_for, check_type, legend_below
from exactfl.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ARROW = {"arrowstyle": "->", "color": ORANGE, "shrinkA": 0, "shrinkB": 0}
_GRID_POINTS = 201
_FAR = 6.0  # In median distances from the minimiser. A block mean beyond it would shrink the rest to a dot.
_LEVEL_SHARES = (0.03, 0.1, 0.2, 0.35, 0.5, 0.7)  # Of the range of H in view.
_MOST_STRETCH = 3  # A window longer than this for its width gets axes of unequal scales.


def level_sets(result: Result, columns: Sequence[Any] = (0, 1), *, ax: Axes | None = None) -> Axes:
    """The block means, the level sets of H, the minimiser and the directions that prove it one.

    The level sets come from sampled directions, so they are not proved: the true ones lie inside them. With more
    than two columns they are a slice through the minimiser, while the block means and directions are projected.
    Constraints show as dashed lines, where their sides cut that slice.

    Args:
        result: A solve's result.
        columns: Two column names or positions. A name takes precedence.
        ax: Where to draw.
    """
    from exactfl.analysis.slices import sampled_objective

    check_type(result, Result, "result")
    pair = _positions(result, columns)
    ax = axes_for(ax, (6.4, 5.6))
    means, mu = result.problem.block_means[:, pair], result.mu[pair]
    halves = _half_widths(np.abs(means - mu), mu)
    xs, ys = (np.linspace(centre - half, centre + half, _GRID_POINTS) for centre, half in zip(mu, halves, strict=True))
    _draw_contours(ax, xs, ys, sampled_objective(result, pair, xs, ys))
    _draw_constraints(ax, result, pair, halves)

    inside = (np.abs(means - mu) <= halves).all(axis=1)
    beyond = "" if inside.all() else f" ({np.count_nonzero(~inside)} out of view)"
    ax.scatter(means[inside, 0], means[inside, 1], s=14, color=GREY, label=f"block means{beyond}", zorder=3)
    equal = 1 / _MOST_STRETCH < halves[0] / halves[1] < _MOST_STRETCH
    _draw_directions(ax, mu, result.active_directions[:, pair], np.full(2, halves.min()) if equal else halves)
    name = "minimiser" if result.status == "optimal" else f"estimate ({result.status})"
    ax.scatter(mu[0], mu[1], s=130, marker="*", color=ORANGE, edgecolors="white", linewidths=0.5, label=name, zorder=4)

    names = [for_matplotlib(result.columns[j]) if result.columns else f"column {j}" for j in pair]
    title = "H in the plane" if result.problem.d == 2 else "H on a slice through mu"
    ax.set(xlim=xs[[0, -1]], ylim=ys[[0, -1]], xlabel=names[0], ylabel=names[1], title=title)
    ax.set_aspect(1.0 if equal else halves[0] / halves[1])
    legend_below(ax)
    return ax


def _draw_contours(ax: Axes, xs: np.ndarray, ys: np.ndarray, values: np.ndarray) -> None:
    levels = np.unique(values.min() + np.ptp(values) * np.array(_LEVEL_SHARES))
    if len(levels) > 1:
        contours = ax.contour(xs, ys, values, levels, colors=BLUE, linewidths=0.8)
        _label_contours(ax, contours.allsegs, levels, np.array([xs[[0, -1]], ys[[0, -1]]]))
        ax.plot([], [], color=BLUE, linewidth=0.8, label="level sets of H (sampled, not proved)")


def _label_contours(ax: Axes, curves: list[list[np.ndarray]], levels: np.ndarray, window: np.ndarray) -> None:
    """`clabel` skips a short contour. Here each label goes to the point of its curve that is furthest from the rest."""
    digits = next((n for n in range(3, 17) if len({f"{level:.{n}g}" for level in levels}) == len(levels)), 17)
    low, span = window[:, 0], np.ptp(window, axis=1)
    taken = [np.full(2, 0.5)]  # The minimiser.
    for level, pieces in zip(levels, curves, strict=True):
        points = (np.concatenate([np.zeros((0, 2)), *pieces]) - low) / span
        if len(points):
            apart = np.linalg.norm(points[:, None] - np.array(taken), axis=2).min(axis=1)
            taken.append(points[np.minimum(apart, 4 * np.minimum(points, 1 - points).min(axis=1)).argmax()])
            box = {"facecolor": "white", "edgecolor": "none", "pad": 0.6}
            x, y = low + span * taken[-1]
            ax.text(x, y, f"{level:.{digits}g}", color=BLUE, fontsize=7, ha="center", va="center", bbox=box)


@np.errstate(all="ignore")
def _draw_constraints(ax: Axes, result: Result, pair: list[int], halves: np.ndarray) -> None:
    """In units of the window, which is then a square about mu, a side is the line <normal, x> = offset."""
    if not (constraints := result.problem.constraints):
        return
    rows = np.vstack([np.arange(result.problem.d)[:, None] == pair, constraints.matrix[:, pair]]) * halves
    values, lengths = np.concatenate([result.mu, constraints.matrix @ result.mu]), np.hypot(*rows.T)
    points = []
    for sides in (constraints.lower, constraints.upper):
        for normal, offset in zip(rows / lengths[:, None], (sides - values) / lengths, strict=True):
            if abs(offset) <= np.abs(normal).sum():  # It is NaN for a row that does not involve these columns.
                along = 2 * np.array([-normal[1], normal[0]])
                points += [offset * normal - along, offset * normal + along, np.full(2, np.nan)]
    if points:
        xs, ys = (result.mu[pair] + halves * np.array(points)).T
        ax.plot(xs, ys, color=GREY, linestyle="--", linewidth=0.8, label="sides of the constraints")


def _draw_directions(ax: Axes, mu: np.ndarray, directions: np.ndarray, scales: np.ndarray) -> None:
    """A direction is normal to a cut. To look so on axes of unequal scales, it is stretched as they are squeezed."""
    arrows = directions * scales
    if arrows.any():
        for tip in mu + 0.4 * scales * (arrows / np.abs(arrows).max()):
            ax.annotate("", tip, tuple(mu), arrowprops=_ARROW)
        ax.plot([], [], color=ORANGE, label="active directions")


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
