"""Memory maps, progress, the notebook view, outside solvers and missing extras, through the public API."""

import importlib
import sys
from xml.etree import ElementTree

import brute_force
import numpy as np
import pandas as pd
import pytest

import exactfl

ROWS = np.random.default_rng(0).standard_t(3, size=(900, 3))
BOX = exactfl.Polytope.box(3)


def test_a_memory_map(tmp_path):
    np.save(tmp_path / "rows.npy", ROWS.astype(np.float32))
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    result = exactfl.solve(mapped, BOX, 9)
    means = pd.DataFrame(mapped, dtype=float).groupby(result.problem.blocks).mean().to_numpy()
    assert result.upper == pytest.approx(brute_force.minimum(means, "facets", np.eye(3), 4), abs=1e-8)
    assert np.shares_memory(result.problem.X, mapped)
    assert exactfl.verify(result.certificate, X=mapped).upper == result.upper


def test_a_callback_sees_true_bounds_and_changes_nothing(capsys):
    seen = []
    result = exactfl.solve(ROWS[:9], BOX, 9, progress=seen.append)
    truth = brute_force.minimum(ROWS[:9], "facets", np.eye(3), 4)
    assert all(snapshot.lower - 1e-8 <= truth <= snapshot.upper + 1e-8 for snapshot in seen)
    assert (seen[-1].lower, seen[-1].upper) == (result.lower, result.upper)
    assert np.array_equal(result.mu, exactfl.solve(ROWS[:9], BOX, 9, progress=False).mu)
    assert capsys.readouterr() == ("", "")


def test_an_error_in_the_callback_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        exactfl.solve(ROWS, BOX, 9, progress=lambda snapshot: 1 / 0)


def test_the_notebook_view_is_escaped_html():
    result = exactfl.solve(pd.DataFrame(ROWS, columns=["<b>", "R&D", "c"]), BOX, 9)
    text = " ".join(ElementTree.fromstring(result._repr_html_()).itertext())
    assert all(part in text for part in ("optimal", "<b>", "R&D", repr(result.upper)))


@pytest.mark.parametrize("solver", ["CLARABEL", "SCS"])
@pytest.mark.parametrize(("kind", "S"), [("facets", BOX), ("factor", exactfl.Ellipsoid.ball(3))])
def test_a_cvxpy_solver_ends_in_a_checked_optimum(solver, kind, S):
    result = exactfl.solve(ROWS[:9], S, 9, solver=solver)
    assert result.status == "optimal"
    truth = brute_force.minimum(ROWS[:9], kind, np.eye(3), 4)
    assert exactfl.verify(result.certificate).upper == pytest.approx(truth, abs=1e-7)


def test_mosek_without_a_licence(monkeypatch, tmp_path):
    pytest.importorskip("mosek")
    monkeypatch.setenv("MOSEKLM_LICENSE_FILE", str(tmp_path / "absent.lic"))
    with pytest.raises(exactfl.SolverError, match="MOSEK needs a licence"):
        exactfl.solve(ROWS, BOX, 9, solver="MOSEK")


@pytest.mark.parametrize(
    ("package", "extra", "use"),
    [
        ("cvxpy", "cvxpy", lambda: exactfl.solve(ROWS, BOX, 9, solver="CLARABEL")),
        ("mosek", "mosek", lambda: exactfl.solve(ROWS, BOX, 9, solver="MOSEK")),
        ("sklearn", "sklearn", lambda: importlib.import_module("exactfl.sklearn")),
    ],
)
def test_a_missing_extra_gives_the_command_that_installs_it(monkeypatch, package, extra, use):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, "exactfl.sklearn", raising=False)
    with pytest.raises(exactfl.MissingDependency, match=rf'pip install "\.\[{extra}\]"'):
        use()


def test_a_solver_with_no_duals_is_refused(monkeypatch):
    cvxpy = pytest.importorskip("cvxpy")
    monkeypatch.setattr(cvxpy.constraints.Inequality, "dual_value", None)
    with pytest.raises(exactfl.SolverError, match="returns no dual values"):
        exactfl.solve(ROWS, BOX, 9, solver="CLARABEL")
