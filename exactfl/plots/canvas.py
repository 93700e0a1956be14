"""The colours, axes and legend that every plot shares."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from exactfl.data.text import for_matplotlib
from exactfl.errors import InvalidArgument, require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#555555"


def check_type(value: Any, kind: type, name: str) -> None:
    if not isinstance(value, kind):
        raise InvalidArgument(f"{name} must be an exactfl.{kind.__name__}, not {type(value).__name__}.")


def axes_for(ax: Any, size: tuple[float, float]) -> Axes:
    if ax is None:
        return require("matplotlib.pyplot", "plot").subplots(figsize=size, layout="constrained")[1]
    if not isinstance(ax, require("matplotlib.axes", "plot").Axes):
        raise InvalidArgument(f"ax must be matplotlib Axes, not {type(ax).__name__}.")
    return ax


def legend_name(label: Any) -> str:
    name = for_matplotlib(label)
    return f" {name}" if name.startswith("_") else name  # A legend leaves out what starts with "_".


def legend_below(ax: Axes, lines: int = 0) -> None:
    """Below the axis label and any more `lines` of ticks, by a distance in font sizes, to fit axes of any height."""
    pad = 4.6 + 1.3 * lines
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=pad, ncols=2, frameon=False, fontsize=9)
