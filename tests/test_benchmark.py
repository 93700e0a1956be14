import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
from audit_cases import solved

from exactfl import Interrupted, InvalidArgument, Polytope, Problem, benchmark, heuristics
from exactfl.data import text
from exactfl.datasets import Case

ESTIMATORS = {"mean": heuristics.mean, "median": heuristics.coordinate_median}
AWKWARD = "<b>a|b</b> *c* $x$ [l](u) _d_\n\x1b"


def without_times(table):
    return table.to_frame().drop(columns=["seconds", "solve_seconds"])


def test_rows_hold_the_brute_force_excess_and_the_error():
    cases, centre = {kind: solved(kind) for kind in ("vertices", "finite")}, np.full(3, 3.0)
    table = benchmark(ESTIMATORS, {kind: Case(case.result.problem, centre) for kind, case in cases.items()}, threads=1)
    assert [row[:3] for row in table] == [(kind, name, "optimal") for kind in cases for name in ESTIMATORS]
    for row in table:
        case = cases[row.problem]
        mu = ESTIMATORS[row.estimator](case.result.problem).mu
        assert row.excess_lower - 1e-7 <= case.H(mu) - case.minimum() <= row.excess_upper + 1e-7
        assert row.error == pytest.approx(np.abs(case.matrix @ (mu - centre)).max())
        assert row.exact_error == pytest.approx(np.abs(case.matrix @ (case.result.mu - centre)).max())


def test_failures_become_rows_and_the_rest_go_on():
    result = solved("facets").result
    estimators = {
        "raises": lambda problem: 1 / 0,
        "nan": lambda problem: np.full(3, np.nan),
        "stack": lambda problem: np.zeros((2, 3)),
        "elsewhere": lambda problem: heuristics.mean(solved("finite").result.problem),
        "diverges": lambda problem: heuristics.Estimate(np.zeros(3), problem, stop=heuristics.Stop.DIVERGED),
    }
    table = benchmark(estimators, result)
    assert [row.status for row in table] == ["failed"] * 4 + ["optimal"]
    for row, words in zip(table, ["ZeroDivisionError", "NaN", "shape", "different problem", "diverged"], strict=True):
        assert words in row.note and words in repr(table)
    assert np.isnan(table.to_frame()["error"]).all()


def test_results_are_not_solved_again_and_a_failed_solve_is_a_row(monkeypatch):
    result = solved("facets").result
    monkeypatch.setattr(Problem, "solve", lambda *_, **__: 1 / 0)
    table = benchmark({"mean": heuristics.mean}, [result, result.problem, Case(result, np.zeros(3))])
    assert [(row.problem, row.status) for row in table] == [("0", "optimal"), ("1", "failed"), ("2", "optimal")]


@pytest.mark.parametrize(
    "open_executor",
    [lambda: ThreadPoolExecutor(2), lambda: ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))],
    ids=["threads", "processes"],
)
def test_an_executor_gives_the_same_table(open_executor):
    problems = [solved("facets").result.problem, solved("factor").result, solved("finite").result.problem]
    with open_executor() as executor:
        spread = benchmark(ESTIMATORS, problems, executor=executor)
    assert without_times(spread).equals(without_times(benchmark(ESTIMATORS, problems, threads=1)))


def test_ctrl_c_carries_the_finished_problems():
    first, second = solved("facets").result, solved("finite").result

    def estimator(problem):
        if problem is second.problem:
            raise KeyboardInterrupt
        return first.mu

    with pytest.raises(Interrupted) as caught:
        benchmark({"one": estimator}, [first, second])
    assert [row.problem for row in caught.value.result] == ["0"]


def test_names_stay_text():
    table = benchmark({AWKWARD: heuristics.mean}, {AWKWARD: solved("finite").result})
    assert table.to_frame()["estimator"][0] == AWKWARD
    assert len(repr(table).splitlines()) == 3 and "\x1b" not in repr(table)
    assert "<b>" not in table._repr_html_() and "&lt;b&gt;" in table._repr_html_()
    for summary in (False, True):
        header, _, line = table.to_markdown(summary=summary).splitlines()
        assert line.count("|") == header.count("|")
        assert not any(syntax in line for syntax in ("<", "*", "$", "[l]", "_d", "\\"))


def test_a_long_table_prints_its_summary():
    table = benchmark(ESTIMATORS | {"broken": lambda problem: None}, [solved("finite").result] * 14)
    lines = repr(table).splitlines()
    assert len(table) == 42 and len(lines) == 5 and lines[-1].split() == ["broken", "14", "14", "14", "optimal"]


def test_an_unfinished_solve_is_named_and_gives_no_exact_error():
    finished = solved("facets").result
    problem = Problem(np.random.default_rng(0).normal(size=(31, 5)), Polytope.box(5), 31)
    stopped = Case(problem.solve(search="local"), np.zeros(5))
    table = benchmark(ESTIMATORS, {"stopped": stopped})
    assert all(row.solve_status == "local" and np.isnan(row.exact_error) and row.error > 0 for row in table)
    assert (table.rows[0].K, table.rows[0].d) == (31, 5)
    assert "| local |" in table.to_markdown()
    assert "| 1 local |" in table.to_markdown(summary=True) and "exact" not in table.to_markdown(summary=True)
    mixed = benchmark({"mean": heuristics.mean}, [stopped, Case(finished, np.zeros(3))])
    assert f"| {mixed.rows[1].error / mixed.rows[1].exact_error:.3g} (of 1) |" in mixed.to_markdown(summary=True)


def test_a_local_benchmark_holds_the_exact_excess_and_prints_its_estimate():
    problem = Problem(np.random.default_rng(1).standard_t(3, size=(31, 5)), Polytope.box(5), 31)
    exact, local = (benchmark(ESTIMATORS, problem, search=search) for search in ("complete", "local"))
    for truth, row in zip(exact, local, strict=True):
        assert row.solve_status == "local" and row.is_loose
        assert row.relative_lower <= truth.relative_lower <= truth.relative_upper <= row.relative_upper
        assert row.relative_estimate == pytest.approx(truth.relative_upper, abs=0.02)
        assert f" {row.relative_estimate:.3g} " in repr(local)
    assert "estimate" not in repr(exact) + exact.to_markdown(summary=True)
    assert "median estimate" in local.to_markdown(summary=True)


@pytest.mark.parametrize("search", ["complete", "local"])
def test_an_absurd_estimate_does_not_spoil_the_audit_of_the_others(search):
    case = solved("factor")
    estimators = {"absurd": lambda problem: np.full(3, -1e307), "mean": heuristics.mean}
    _, row = benchmark(estimators, case.result, search=search)
    excess = case.H(heuristics.mean(case.result.problem).mu) - case.minimum()
    assert row.excess_estimate == pytest.approx(excess, rel=1e-4)


def test_printed_bounds_are_rounded_outwards():
    for number in [*np.random.default_rng(0).normal(size=50) * 10.0 ** np.arange(-25, 25), 0.0, 0.1, 1.0]:
        lower, upper = text.interval(number, number, 3)[1:-1].split(", ")
        assert Fraction(lower) <= Fraction(number) <= Fraction(upper)


def test_bad_arguments_are_named():
    result = solved("finite").result
    for name, arguments in [
        ("estimators", {"estimators": [heuristics.mean]}),
        ("estimators", {"estimators": {"a": 3}}),
        ("estimators", {"estimators": {1: len, "1": len}}),
        ("problems", {"problems": []}),
        ("problems", {"problems": np.zeros((3, 3))}),
        ("centre", {"problems": Case(result.problem, np.zeros(2))}),
        ("tol", {"tol": 2}),
        ("search", {"search": "fast"}),
        ("executor", {"executor": 4}),
    ]:
        with pytest.raises(InvalidArgument, match=name):
            benchmark(**{"estimators": ESTIMATORS, "problems": result} | arguments)
