"""Plot the time of a certified solve over K and d, to show which problems are in reach.

    python benchmarks/reach.py
    python benchmarks/reach.py --cap 0.05 --output reach.png

Each line goes on to larger K until a solve passes the cap.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from instances import Case
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator
from timing import SEEDS, duration, log, solve_case, warm_up

from exactfl.runtime.workers import available_cores

BLOCKS = (7, 15, 23, 31, 39, 47, 63, 79, 95, 127, 255, 511, 1023, 2047, 4095, 8191)
COLUMNS = (2, 3, 4, 6, 10, 30, 100, 1000)
COLOURS = dict(
    zip(COLUMNS, ("#0072B2", "#56B4E9", "#009E73", "#E69F00", "#D55E00", "#CC79A7", "#7B3294", "k"), strict=True)
)
SETS = {"box": "box (error in ℓ1)", "ball": "ball (error in ℓ2)"}
OBJECTIVES = ("median", "interquartile")


def line(objective: str, set_name: str, d: int, seed: int, cap: float) -> tuple[dict[int, float], int | None]:
    """The seconds for each K that was solved, and the first K that was not."""
    times = {}
    for K in BLOCKS:
        case = Case(objective, set_name, K, d)
        run = solve_case(case, seed, cap)
        log(f"{case}: {run.status} in {duration(run.seconds)}")
        if run.status != "optimal":
            return times, K
        times[K] = run.seconds
    return times, None


def draw_panel(axes: Axes, objective: str, set_name: str, seed: int, cap: float) -> None:
    for d, colour in COLOURS.items():
        times, beyond = line(objective, set_name, d, seed, cap)
        axes.plot(list(times), list(times.values()), "o-", color=colour, markersize=3.5)
        if beyond:
            axes.plot(*zip(*list(times.items())[-1:], (beyond, cap), strict=True), ":", color=colour)
            axes.plot(beyond, cap, "^", color=colour, markerfacecolor="none")
    axes.axhline(cap, color="grey", linewidth=0.6)
    axes.set(xscale="log", yscale="log", title=f"{objective} objective, {SETS[set_name]}")
    axes.set_xticks(ticks := [7, 15, 31, 63, 127, 255, 1023, 8191], map(str, ticks))
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.yaxis.set_major_formatter(lambda seconds, _: duration(seconds))
    axes.minorticks_off()
    axes.grid(alpha=0.3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cap", type=float, default=3, help="seconds for each solve (default: 3)")
    parser.add_argument("--seed", type=int, default=SEEDS[0])
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[1] / "docs" / "images" / "reach.png")
    options = parser.parse_args()
    warm_up()
    figure = Figure(figsize=(10, 7.2), layout="constrained")
    for objective, panels in zip(OBJECTIVES, figure.subplots(2, 2, sharex=True, sharey=True), strict=True):
        for set_name, axes in zip(SETS, panels, strict=True):
            draw_panel(axes, objective, set_name, options.seed, options.cap)
            axes.set(xlabel="K, the number of blocks", ylabel="time to a proved optimum")
            axes.label_outer()
    keys = [Line2D([], [], color=colour, marker="o", label=f"d = {d}") for d, colour in COLOURS.items()]
    stopped = f"stopped at\n{duration(options.cap)}"
    keys.append(Line2D([], [], color="grey", linestyle=":", marker="^", markerfacecolor="none", label=stopped))
    figure.legend(handles=keys, title="columns", loc="outside right center", frameon=False)
    figure.suptitle(
        f"Which problems are in reach: whole certified solves on {available_cores()} cores\n"
        "Each point is one instance: Student t block means, a tenth of them shifted"
    )
    figure.savefig(options.output, dpi=110)


if __name__ == "__main__":
    main()
