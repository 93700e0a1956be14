"""Test the paper's claims on exact solutions, beside cheap estimators that see the same blocks.

    python benchmarks/paper_claims.py
    python benchmarks/paper_claims.py outliers --repeats 5 --images /tmp

It prints the tables of docs/paper-claims.md and draws its plots. A solve that is not proved optimal ends the run.
"""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from exactfl import Ellipsoid, FiniteSet, Problem, datasets, heuristics, theory
from exactfl.datasets import Case

Estimator = Callable[[Problem], np.ndarray]


def exact(problem: Problem, objective: str) -> np.ndarray:
    result = Problem(problem.block_means, problem.S, problem.K, objective=objective).solve(threads=1, progress=False)
    if result.status != "optimal":
        raise RuntimeError(f"{result.problem} ended with the status {result.status}.")
    return result.mu


ESTIMATORS: dict[str, Estimator] = {
    "exact median": partial(exact, objective="median"),
    "exact interquartile": partial(exact, objective="interquartile"),
    "geometric median": lambda problem: heuristics.geometric_median(problem).mu,
    "coordinate median": lambda problem: heuristics.coordinate_median(problem).mu,
    "mean": lambda problem: heuristics.mean(problem).mu,
}
COLOURS = dict(zip(ESTIMATORS, ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#777777"], strict=True))

MARKERS = dict(zip(ESTIMATORS, "os^vx", strict=True))


@dataclass
class Panel:
    """Errors against one quantity: for each estimator, an array of places × repeats."""

    title: str
    x_label: str
    places: Sequence[float]
    errors: dict[str, np.ndarray]
    y_label: str = "median error"
    references: dict[str, Sequence[float]] = field(default_factory=dict)
    marks: Mapping[str, float] = field(default_factory=dict)
    log_x: bool = True
    log_y: bool = True

    def curves(self) -> dict[str, np.ndarray]:
        return {name: np.median(errors, axis=1) for name, errors in self.errors.items()}


def measure(
    build: Callable[[int, np.random.Generator], Case], places: Sequence[int], repeats: int, omit: Sequence[str] = ()
) -> dict[str, np.ndarray]:
    errors = {name: np.empty((len(places), repeats)) for name in ESTIMATORS if name not in omit}
    for row, place in enumerate(places):
        for repeat in range(repeats):
            case = build(place, np.random.default_rng([place, repeat]))
            for name, table in errors.items():
                table[row, repeat] = case.problem.S.norm(ESTIMATORS[name](case.problem) - case.centre)
    return errors


def on_ball(sample: datasets.Sample, K: int) -> Case:
    return Case(Problem(sample.X, Ellipsoid.ball(len(sample.centre)), K), sample.centre)


def sample_size(repeats: int) -> list[Panel]:
    K, d = 31, 3
    sizes = [K * 4**power for power in range(1, 5)]
    rate = [theory.minimax_rate(Ellipsoid.ball(d), np.eye(d), N, 0.5).value for N in sizes]
    laws = {
        "Gaussian": datasets.gaussian,
        "Student t, 2.5 degrees": partial(datasets.student_t, df=2.5, cov=np.eye(d) / 5),
    }
    panels = []
    for title, generate in laws.items():
        errors = measure(lambda N, rng, generate=generate: on_ball(generate(N, d, rng=rng), K), sizes, repeats)
        panels.append(Panel(f"{title}, K = {K}, d = {d}", "N", sizes, errors, references={"rate (5), δ = 1/2": rate}))
    return panels


def outliers(repeats: int) -> list[Panel]:
    K, d, N = 33, 2, 3300
    counts = [0, 2, 4, 6, 8, 9, 12, 14, 16, 17]

    def build(count: int, rng: np.random.Generator) -> Case:
        X = datasets.gaussian(N, d, rng=rng).X.copy()
        angle = rng.uniform(0, 2 * math.pi)
        X[:count] = 1e4 * np.array([math.cos(angle), math.sin(angle)])
        return Case(Problem(X, Ellipsoid.ball(d), blocks=np.arange(N) % K), np.zeros(d))

    title = f"Gaussian, one outlier to a block, K = {K}, d = {d}"
    marks = {"K/16": K / 16, "K/4": K / 4, "K/2": K / 2}
    return [Panel(title, "outliers", counts, measure(build, counts, repeats), marks=marks, log_x=False)]


def cauchy(repeats: int) -> list[Panel]:
    d, sizes = 2, [15, 63, 255, 1023]
    spherical = measure(
        lambda N, rng: on_ball(datasets.student_t(N, d, df=1, rng=rng), N), sizes, repeats, omit=["exact interquartile"]
    )
    N, counts = 1001, [0, 25, 50, 100, 150]

    def build(count: int, rng: np.random.Generator) -> Case:
        sample = datasets.far_cluster(datasets.cauchy(N, d, rng=rng), count, direction=np.ones(d), rng=rng)
        return Case(Problem(sample.X, FiniteSet.axes(d), N), sample.centre)

    axes = measure(build, counts, repeats, omit=["exact interquartile", "mean"])
    price = {"2π·outliers/N, from (16)": [2 * math.pi * count / N for count in counts]}
    title = f"Cauchy coordinates, S = axes, K = N = {N}"
    return [
        Panel(f"Spherical Cauchy, K = N, d = {d}", "N", sizes, spherical),
        Panel(title, "outliers", counts, axes, references=price, log_x=False, log_y=False),
    ]


def width(repeats: int) -> list[Panel]:
    K, N, dimensions = 7, 70, [1, 4, 16, 64, 256, 1024]
    covariances = {d: np.diag(1 / np.arange(1, d + 1)) for d in dimensions}
    errors = measure(
        lambda d, rng: on_ball(datasets.gaussian(N, d, cov=covariances[d], rng=rng), K),
        dimensions,
        repeats,
        omit=["coordinate median"],
    )
    references = {
        "Gaussian width": [theory.gaussian_width(Ellipsoid.ball(d), cov).value for d, cov in covariances.items()],
        "entropy (3)": [theory.entropy_bound(cov) for cov in covariances.values()],
    }
    scaled = {name: math.sqrt(N) * table for name, table in errors.items()}
    title = f"Gaussian, eigenvalues 1/j, K = {K}, N = {N}"
    return [Panel(title, "d", dimensions, scaled, "√N × median error", references, log_y=False)]


EXPERIMENTS = {"sample-size": sample_size, "outliers": outliers, "cauchy": cauchy, "width": width}


def print_table(panel: Panel) -> None:
    """The last column compares each estimator with the geometric median on the same data, over all places."""
    print(f"\n{panel.title}\n")
    print(f"| {panel.x_label} | " + " | ".join(map(str, panel.places)) + " | ÷ geometric median |")
    print("|---|" + "---:|" * (len(panel.places) + 1))
    for name, values in (panel.curves() | panel.references).items():
        ratio = ""
        if name in panel.errors and name != "geometric median":
            logarithms = np.log(panel.errors[name] / panel.errors["geometric median"]).mean(axis=0)
            centre, margin = logarithms.mean(), 2 * logarithms.std(ddof=1) / math.sqrt(len(logarithms))
            ratio = f"{math.exp(centre - margin):.2f} to {math.exp(centre + margin):.2f}"
        print(f"| {name} | " + " | ".join(f"{value:.3g}" for value in values) + f" | {ratio} |")


def draw(panels: list[Panel], path: Path) -> None:
    figure = Figure(figsize=(3 + 4 * len(panels), 4.6), layout="constrained")
    legend = {}
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        for name, values in panel.curves().items():
            axes.plot(
                panel.places, values, marker=MARKERS[name], markerfacecolor="none", color=COLOURS[name], label=name
            )
        for (name, reference), style in zip(panel.references.items(), ("--", ":"), strict=False):
            axes.plot(panel.places, reference, style, color="black", label=name)
        for name, place in panel.marks.items():
            axes.axvline(place, color="black", linewidth=0.6, linestyle=":")
            axes.annotate(name, (place, 0.97), xycoords=("data", "axes fraction"), ha="right", va="top")
        axes.set(title=panel.title, xlabel=panel.x_label, ylabel=panel.y_label)
        axes.set(xscale="log" if panel.log_x else "linear", yscale="log" if panel.log_y else "linear")
        axes.set_xticks(panel.places, map(str, panel.places))
        axes.set_xticks([], minor=True)
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            legend[label] = handle
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("experiments", nargs="*", help=f"any of {', '.join(EXPERIMENTS)}; the default is all")
    parser.add_argument("--repeats", type=int, default=150, help="data sets at each point")
    parser.add_argument("--images", type=Path, default=Path(__file__).parents[1] / "docs" / "images")
    arguments = parser.parse_args()
    if arguments.repeats < 2 or not set(arguments.experiments) <= EXPERIMENTS.keys():
        parser.error(f"give at least 2 repeats, and experiments from {', '.join(EXPERIMENTS)}")
    arguments.images.mkdir(parents=True, exist_ok=True)
    for name in arguments.experiments or EXPERIMENTS:
        panels = EXPERIMENTS[name](arguments.repeats)
        for panel in panels:
            print_table(panel)
        draw(panels, arguments.images / f"claims-{name}.png")


if __name__ == "__main__":
    main()
