import sys

import numpy as np
import pandas as pd
import pytest
from audit_cases import KINDS, solved
from matplotlib.figure import Figure

import exactfl
from exactfl import Ellipsoid, InvalidArgument, MissingDependency, Polytope, heuristics, plots
from exactfl.analysis.slices import sampled_objective
from exactfl.table import Row, Table

pytestmark = pytest.mark.filterwarnings("error")
NOT_MATHEMATICS = r"_cost $\nosuch{$"  # Drawing fails if matplotlib parses this.


def drawn(plot, *arguments, **options):
    ax = plot(*arguments, ax=Figure().subplots(), **options)
    ax.figure.draw_without_rendering()
    return ax


def legend(ax):
    return " ".join(entry.get_text() for entry in ax.get_legend().get_texts())


@pytest.mark.parametrize("kind", KINDS)
def test_the_sampled_objective_is_just_under_brute_force(kind):
    case = solved(kind)
    mu = case.result.mu
    xs, ys = mu[2] + np.array([-1, 0.3, 1]), mu[0] + np.array([-1, 1])
    truth = np.array([[case.H([y, mu[1], x]) for x in xs] for y in ys])
    sampled = sampled_objective(case.result, [2, 0], xs, ys)
    assert np.all((0.98 * truth <= sampled) & (sampled <= truth * (1 + 1e-7)))


def test_level_sets_take_names_and_say_what_is_left_out():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 3)), columns=["a", NOT_MATHEMATICS, "c"])
    X.loc[0] = 1e200
    ax = drawn(plots.level_sets, exactfl.solve(X, Ellipsoid.ball(3), 9), ("c", NOT_MATHEMATICS))
    assert ax.get_xlabel() == "c" and np.abs(ax.get_xlim()).max() < 10
    assert "not proved" in legend(ax) and "1 out of view" in legend(ax)


def test_level_sets_draw_the_sides_that_cut_the_view():
    Y = np.random.default_rng(0).normal(size=(7, 3)) * [1, 5, 1]
    rules = [([0.5, -1e6, 2], np.inf), ([1, 2, 1], -np.inf, -3)]
    result = exactfl.solve(Y, exactfl.Polytope.box(3), K=7, constraints=rules)
    (line,) = [line for line in drawn(plots.level_sets, result).lines if "constraints" in line.get_label()]
    bound, row = line.get_xydata().reshape(2, 3, 2)[:, :2]
    assert bound[:, 0] == pytest.approx([0.5, 0.5]) and bound[0, 1] != bound[1, 1]
    assert row @ [1, 2] + result.mu[2] == pytest.approx([-3, -3])


def test_identical_rows_can_be_drawn():
    result = exactfl.solve(np.ones((3, 2)), Polytope.box(2), 3)
    drawn(plots.level_sets, result)
    drawn(plots.bounds, result)
    drawn(plots.excess_path, exactfl.audit(result, result.mu))
    table = exactfl.benchmark({"far": lambda problem: [5, 5]}, result)
    assert "1 infinite" in drawn(plots.benchmark, table).get_yticklabels()[0].get_text()


def test_lines_show_the_proved_bounds():
    result = solved("facets").result
    upper, lower = drawn(plots.bounds, result).lines
    assert (lower.get_ydata()[-1], upper.get_ydata()[-1]) == (result.lower, result.upper)
    report = exactfl.audit(result, result.mu + np.array([[1], [0.1], [0.01]]))
    ax = drawn(plots.excess_path, report, [1, 10, 100], label=NOT_MATHEMATICS)
    assert np.array_equal(ax.lines[0].get_xydata().T, [[1, 10, 100], report.excess_upper])
    assert "cost" in legend(ax)


def test_a_loose_path_shows_both_bounds_and_the_estimate():
    result = exactfl.solve(np.random.default_rng(0).normal(size=(31, 5)), Polytope.box(5), 31, search="local")
    report = exactfl.audit(result, result.mu + np.array([[1], [0.1]]), search="local")
    ax = drawn(plots.excess_path, report)
    shown = [report.excess_upper, report.excess_lower, report.excess_estimate]
    assert np.array_equal([line.get_ydata() for line in ax.lines], shown) and report.status in ax.get_title()


def test_the_benchmark_plot_counts_failures():
    table = exactfl.benchmark({NOT_MATHEMATICS: heuristics.mean, "b": lambda problem: None}, solved("facets").result)
    ax = drawn(plots.benchmark, table)
    assert ax.lines[0].get_xdata() == [table.rows[0].relative_upper]
    assert ax.get_yticklabels()[1].get_text() == "b\n1 failed"


@pytest.mark.parametrize("shift", [0, 1e6])
def test_every_contour_has_its_own_label(shift):
    X = np.random.default_rng(0).normal(size=(9, 3)) + [0, 0, shift] * np.random.default_rng(1).normal(size=(9, 1))
    ax = drawn(plots.level_sets, exactfl.solve(X, Polytope.box(3), 9))
    levels = ax.collections[0].levels
    labels = [float(text.get_text()) for text in ax.texts if text.get_text()]
    assert len(set(labels)) == len(levels) == 6 and labels == pytest.approx(levels, rel=0.01)


def stopped(estimator, K, lower, estimate, upper):
    bounds = {"relative_lower": lower, "relative_estimate": estimate, "relative_upper": upper}
    return Row(f"K={K}", estimator, "loose_minimum", solve_status="time_limit", K=K, d=5, **bounds)


LOOSE = Table(
    (
        stopped("good", 31, 0.01, 0.1, 9.0),
        stopped("good", 501, 0.02, 0.2, np.inf),
        stopped(NOT_MATHEMATICS, 31, 0.3, 0.5, 2.0),
        Row("K=501", NOT_MATHEMATICS, solve_status="time_limit", K=501, d=5),
    )
)


def test_loose_bounds_are_drawn_as_intervals_with_their_estimates():
    ax = drawn(plots.benchmark, LOOSE)
    dots = {
        hollow: [
            x
            for line in ax.lines
            if line.get_marker() == "o" and (line.get_mfc() == "white") == hollow
            for x in line.get_xdata()
        ]
        for hollow in (False, True)
    }
    assert dots == {False: [], True: [0.1, 0.2, 0.5]}
    finite, infinite = (segment[:, 0].tolist() for segment in ax.collections[0].get_segments())
    assert finite == [0.01, 9] and infinite[0] == 0.02 and infinite[1] > 9
    assert ax.get_yticklabels()[0].get_text() == "good\n1 infinite\nsolves: 2 time_limit"
    assert "not proved" in legend(ax)


def test_excess_against_a_size():
    ax = drawn(plots.excess_against, LOOSE, "K")
    assert ax.lines[0].get_ydata().tolist() == [0.1, 0.2]
    assert ax.collections[0].get_segments()[0][:, 1].tolist() == [0.01, 9]
    assert [tick.get_text() for tick in ax.get_xticklabels()] == [f"{K}\nsolves:\n1 time_limit" for K in (31, 501)]
    assert "(1 failed)" in legend(ax)
    assert drawn(plots.excess_against, LOOSE, "d").lines[0].get_ydata() == pytest.approx([0.15])
    for plot in (plots.benchmark, plots.excess_against):
        drawn(plot, Table(LOOSE.rows[3:]))


def test_bad_arguments_are_named():
    result = solved("facets").result
    for name, call in [
        ("columns", lambda: plots.level_sets(result, (0, 0))),
        ("columns", lambda: plots.level_sets(result, (0, 3))),
        ("columns", lambda: plots.level_sets(result, "ab")),
        ("result", lambda: plots.level_sets(exactfl.solve([1, 2], Polytope.box(1), 2))),
        ("result", lambda: plots.bounds(result.problem)),
        ("ax", lambda: plots.bounds(result, ax=3)),
        ("steps", lambda: plots.excess_path(exactfl.audit(result, result.mu), [1, 2])),
        ("size", lambda: plots.excess_against(LOOSE, "N")),
        ("table", lambda: plots.benchmark([])),
    ]:
        with pytest.raises(InvalidArgument, match=f"^{name} "):
            call()


def test_missing_matplotlib_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(MissingDependency, match="pip install"):
        plots.bounds(solved("facets").result)
