import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from audit_cases import FLAT_KINDS, KINDS, OBJECTIVES, solved

import exactfl
from exactfl import (
    Ellipsoid,
    FiniteSet,
    Interrupted,
    InvalidArgument,
    InvalidCertificate,
    Polytope,
    Problem,
    heuristics,
)
from exactfl.analysis import stack
from exactfl.runtime.deadline import present
from exactfl.solver import api
from exactfl.storage import spool

BOUNDS = ("excess_lower", "excess_upper", "relative_lower", "relative_upper", "value_lower", "value_upper")
SLACK = 2e-8  # Of brute force, relative to H.


def audit(*arguments, **options):
    """An audit, which must show exactly what its certificate proves."""
    report = exactfl.audit(*arguments, threads=1, **options)
    assert_verified(report)
    return report


def assert_verified(report):
    claim = exactfl.verify(report.certificate, threads=1)
    assert np.array_equal(claim.audited, np.atleast_2d(report.mu))
    for name in BOUNDS:
        assert np.array_equal(getattr(claim, name), np.atleast_1d(getattr(report, name)))


def assert_holds_truth(case, report):
    least, values = case.minimum(), np.array([case.H(mu) for mu in np.atleast_2d(report.mu)])
    slack = SLACK * values
    assert np.all((report.value_lower - slack <= values) & (values <= report.value_upper + slack))
    assert np.all((report.excess_lower - slack <= values - least) & (values - least <= report.excess_upper + slack))
    relative, slack = values / least - 1, 2 * SLACK * values / least
    assert np.all((report.relative_lower - slack <= relative) & (relative <= report.relative_upper + slack))


def around(result, *distances):
    return result.mu + np.random.default_rng(1).normal(size=(len(distances), 3)) * np.array(distances)[:, None]


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(("kind", "flat"), [(kind, False) for kind in KINDS] + [(kind, True) for kind in FLAT_KINDS])
def test_interval_holds_the_brute_force_excess(kind, flat, objective):
    case = solved(kind, objective, 7 + flat, flat)
    problem = case.result.problem
    report = audit(case.result, around(case.result, 0, 1e-8, 1e-3, 0.3, 30))
    assert_holds_truth(case, report)
    assert report.status == "optimal"
    assert np.all(report.excess_upper - report.excess_lower <= 1.01e-6 * report.value_upper)
    for mu, direction, lower in zip(report.mu, report.direction, report.value_lower, strict=True):
        heights = np.sort((mu - problem.block_means) @ direction)
        assert heights[problem.trim : problem.K - problem.trim].mean() == pytest.approx(lower, rel=1e-9)
        assert problem.S.gauge(direction) <= 1 + 1e-9


@pytest.mark.parametrize("kind", KINDS)
def test_no_time_still_gives_every_point_proved_bounds(kind):
    case = solved(kind)
    report = audit(case.result, around(case.result, 0, 0.5, 1, 100), time_limit=0)
    assert_holds_truth(case, report)
    assert report.statuses[0] == "optimal"
    assert report.status == "time_limit"
    assert report.excess_lower[-1] > 0 and np.isfinite(report.excess_upper).all()


def test_points_that_ran_out_of_their_share_get_the_time_left(monkeypatch):
    case, original, calls = solved("facets"), api.close_gap, []

    def first_runs_out(*arguments):
        calls.append(present().seconds)
        present().seconds *= len(calls) > 1
        original(*arguments)

    monkeypatch.setattr(api, "close_gap", first_runs_out)
    report = audit(case.result, around(case.result, 1, 2), time_limit=1e6)
    assert report.status == "optimal" and len(calls) == 3
    assert calls[0] == pytest.approx(5e5, rel=1e-3)


def test_the_minimiser_and_near_repeats_need_no_search():
    result = solved("factor", K=21).result
    assert audit(result, result).statistics.searches == 0
    mu = around(result, 0.1)[0]
    report = audit(result, [mu, result.mu, mu, mu + 1e-10])
    proofs = [(point.upper.rule, point.upper.source) for point in report.certificate.points[1:]]
    assert proofs == [("tree", 0), ("nearby", 0), ("nearby", 1), ("nearby", 1)]
    assert report.status == "optimal" and report.statistics.searches == 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_certificate_stands_in_for_the_result(kind, tmp_path):
    case = solved(kind)
    case.result.certificate.save(tmp_path / "solve.npz")
    report = audit(tmp_path / "solve.npz", around(case.result, 0, 0.2))
    assert_holds_truth(case, report)
    report.certificate.save(tmp_path / "audit.npz")
    assert exactfl.verify(tmp_path / "audit.npz", X=case.result.problem.X).excess_lower[1] == report.excess_lower[1]
    again = audit(str(tmp_path / "audit.npz"), report.mu[1])
    assert again.excess_lower == pytest.approx(report.excess_lower[1], abs=2e-6 * again.value_upper)


def test_a_false_certificate_is_refused():
    result = solved("facets").result
    minimum = result.certificate.minimum
    with pytest.raises(InvalidCertificate):
        exactfl.audit(replace(result.certificate, minimum=replace(minimum, value=2 * minimum.value)), result.mu)


def test_the_trees_of_a_stack_spill_to_one_file(monkeypatch, tmp_path):
    result = solved("factor", K=21).result
    points = around(result, *[0.1] * 6)
    sizes = [audit(result, mu).certificate.proof_bytes - result.certificate.proof_bytes for mu in points]
    monkeypatch.setattr(spool, "MEMORY_BYTES", sum(sizes) // 3)
    report = audit(result, points)
    assert_verified(pickle.loads(pickle.dumps(report)))
    report.certificate.save(tmp_path / "audit.npz")
    assert len(exactfl.verify(tmp_path / "audit.npz").audited) == 6


def test_estimates_are_taken_only_from_the_same_problem():
    X = np.random.default_rng(0).normal(size=(40, 2))
    result = exactfl.solve(X, Polytope.box(2), 8)
    estimate = heuristics.mean(Problem(X, Polytope.box(2), 8))
    assert np.array_equal(audit(result, [estimate, result]).mu, [estimate.mu, result.mu])
    assert isinstance(audit(result.certificate, estimate).excess_lower, float)
    others = {
        "other block means": Problem(X, Polytope.box(2), 8, rng=1),
        "another objective": Problem(X, Polytope.box(2), 8, objective="interquartile"),
        "another set": Problem(X, Ellipsoid.ball(2), 8),
    }
    for reason, other in others.items():
        with pytest.raises(InvalidArgument, match=reason):
            exactfl.audit(result, [estimate, heuristics.mean(other)])


def test_labels_are_aligned():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 2)), columns=["mu", "b"])
    result = exactfl.solve(X, Polytope.box(2), 9)
    assert result.to_series().to_dict() == dict(zip(X, result.mu, strict=True))
    for source in (result, result.certificate):
        assert audit(source, pd.Series({"b": 2.0, "mu": 1.0})).mu.tolist() == [1, 2]
        report = audit(source, X[["b", "mu"]].head(3))
        assert np.array_equal(report.mu, X.head(3))
        assert np.array_equal(report.to_frame()["excess_upper"], report.excess_upper)
        with pytest.raises(InvalidArgument, match="labels"):
            exactfl.audit(source, pd.Series({"b": 2.0, "c": 1.0}))


@pytest.mark.parametrize("S", [Polytope.box(2), Ellipsoid.ball(2), FiniteSet.axes(2)])
def test_relative_excess_when_the_minimum_is_zero(S):
    report = audit(exactfl.solve(np.ones((5, 2)), S, 5), [[1, 1], [1, 3]])
    assert report.relative_lower.tolist() == report.relative_upper.tolist() == [0, np.inf]
    assert report.excess_lower[1] <= 2 <= report.excess_upper[1]
    assert report.status == "optimal"


def test_a_known_excess_against_an_exact_solve():
    result = exactfl.solve([[0, 0], [1, 0], [0, 1]], Polytope.cross(2), 3, exact=True)
    report = audit(result, [0, 0], tol=1e-12)  # H is 1/2 here, and its minimum is 1/4.
    assert 0.25 - 1e-12 < report.excess_lower <= 0.25 <= report.excess_upper < 0.25 + 1e-12
    assert report.relative_lower <= 1 <= report.relative_upper


@pytest.mark.parametrize("kind", KINDS)
def test_huge_points_and_outliers(kind):
    problem = solved(kind).result.problem
    means = np.vstack([problem.block_means, [[1e200, -1e200, 3e199]] * 2])
    result = Problem(means, problem.S, 9).solve(threads=1)
    report = audit(result, [result.mu + 0.1, [1e300, 0, -1e300]])
    assert report.status == "optimal"
    assert report.excess_upper[1] == pytest.approx(problem.S.norm([1e300, 0, -1e300]), rel=2e-6)


def test_a_loose_solve_is_named_in_the_status():
    case = solved("facets")
    report = audit(case.result.problem.solve(search="local"), around(case.result, 0.3)[0])
    assert report.status == "loose_minimum"
    assert_holds_truth(case, report)


@pytest.mark.parametrize(("module", "name"), [(stack, "bound_value"), (api, "close_gap")])
def test_ctrl_c_carries_the_report_so_far(monkeypatch, module, name):
    case, original, calls = solved("vertices"), getattr(module, name), []

    def second_is_interrupted(*arguments, **options):
        if calls:
            raise KeyboardInterrupt
        calls.append(1)
        return original(*arguments, **options)

    monkeypatch.setattr(module, name, second_is_interrupted)
    with pytest.raises(Interrupted) as caught:
        exactfl.audit(case.result, around(case.result, 0.5, 0.5, 0.5))
    report = caught.value.result
    assert report.statuses == ("optimal", "interrupted", "interrupted")
    assert_verified(report)
    assert_holds_truth(case, report)


def test_a_report_prints_and_is_read_only():
    result = solved("facets").result
    report = pickle.loads(pickle.dumps(audit(result, around(result, 1, 1))))
    assert "excess" in repr(report) and "<table" in report._repr_html_()
    assert not any(array.flags.writeable for array in (report.mu, report.excess_upper, report.direction))


def test_bad_arguments_are_named():
    result = solved("facets").result
    for name, arguments, options in [
        ("mu", (result, [0, np.nan, 0]), {}),
        ("mu", (result, [0, 0]), {}),
        ("mu", (result, np.zeros((0, 3))), {}),
        ("mu", (result, None), {}),
        ("result", (result.problem, result.mu), {}),
        ("result", (result.problem.evaluate(result.mu).certificate, result.mu), {}),
        ("tol", (result, result.mu), {"tol": 0}),
        ("time_limit", (result, result.mu), {"time_limit": -1}),
        ("threads", (result, result.mu), {"threads": 0}),
    ]:
        with pytest.raises(InvalidArgument, match=f"^{name} "):
            exactfl.audit(*arguments, **options)
