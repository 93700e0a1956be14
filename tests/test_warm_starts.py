"""`start=` reuses work on the same problem after checking it, and takes anything else as a hint."""

import pickle
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from functools import cache
from unittest import mock

import brute_force
import numpy as np
import pandas as pd
import pytest

import exactfl
from exactfl import Ellipsoid, ExactFLWarning, FiniteSet, InvalidArgument, InvalidCertificate, Polytope, Problem, Status
from exactfl.certificate.format.chunks import HeldChunks
from exactfl.runtime.deadline import Stop
from exactfl.solver.run import Run
from exactfl.storage.hints import Hints


def gaussian(K, S, seed=0, **options):
    return Problem(np.random.default_rng(seed).normal(size=(K, S.d)), S, K, **options)


HARD = {
    "subsets": gaussian(35, Polytope.box(10)),
    "cells": gaussian(301, Ellipsoid.ball(4)),
    "smooth": gaussian(28, Polytope.cross(6), objective="interquartile"),
    "metric": gaussian(41, Ellipsoid(metric=np.eye(10) + 0.1)),
}
SMALL = [gaussian(7, S) for S in (Polytope.box(2), Polytope.cross(2), Ellipsoid.ball(2), FiniteSet.axes(2))]


@cache
def solved(name):
    return HARD[name].solve(threads=1)


@contextmanager
def stopping_halfway(name, cause, nodes=None):
    spend, half = Run.spend, nodes or solved(name).statistics.nodes / 2

    def stop_in_the_tree(run, work):
        spend(run, work)
        if run.growing and run.nodes > half:
            raise cause

    with mock.patch.object(Run, "spend", stop_in_the_tree):
        yield


@cache
def stopped(name):
    with stopping_halfway(name, Stop(Status.TIME_LIMIT)):
        result = HARD[name].solve(threads=1)
    assert result.status == "time_limit"
    return result


def assert_solves(result, name):
    claim = exactfl.verify(result.certificate, problem=HARD[name], threads=1)
    assert (result.status, claim.lower, claim.upper) == ("optimal", result.lower, result.upper)
    assert max(result.lower, solved(name).lower) <= min(result.upper, solved(name).upper)


@pytest.mark.parametrize("name", HARD)
def test_a_finished_solve_is_only_checked(name):
    again = HARD[name].solve(start=solved(name), threads=1, time_limit=0)
    assert_solves(again, name)
    assert again.statistics.rounds == again.statistics.nodes == 0
    assert np.array_equal(again.mu, solved(name).mu)


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("form", ["result", "pickle", "path"])
def test_closed_nodes_are_not_searched_again(name, form, tmp_path):
    first = stopped(name)
    first.certificate.save(tmp_path / "proof")
    start = {"result": first, "pickle": pickle.loads(pickle.dumps(first.certificate)), "path": tmp_path / "proof"}[form]
    result = HARD[name].solve(start=start, threads=1)
    assert_solves(result, name)
    assert result.statistics.nodes < 0.8 * solved(name).statistics.nodes
    assert result.certificate.hints.unfinished is None


@pytest.mark.parametrize("name", HARD)
def test_bounds_never_get_worse_and_no_work_is_lost(name):
    result = first = stopped(name)
    for options in ({"time_limit": 0}, {"search": "local"}):
        before, result = result, HARD[name].solve(start=result, threads=1, **options)
        assert before.lower <= result.lower <= result.upper <= before.upper
    assert result.certificate.hints.unfinished.tree is first.certificate.hints.unfinished.tree


@pytest.mark.parametrize("tol", [1e-12, 1e-3, 0.3])
def test_another_tolerance_is_met(tol):
    result = HARD["subsets"].solve(start=stopped("subsets"), tol=tol, threads=1)
    assert_solves(result, "subsets")
    assert result.gap <= tol * result.upper + result.resolution


def test_an_audit_of_a_stopped_results_own_point_goes_on_from_it():
    problem, whole = HARD["subsets"], solved("subsets")
    last_tree = problem.evaluate(whole.mu, threads=1).statistics.nodes
    with stopping_halfway("subsets", Stop(Status.TIME_LIMIT), whole.statistics.nodes - last_tree / 2):
        result = problem.solve(threads=1)
    assert result.status == "time_limit"
    afresh = exactfl.audit(replace(result.certificate, hints=Hints()), result.mu, threads=1)
    for source in (result, result.certificate):
        report = exactfl.audit(source, result.mu, threads=1)
        assert exactfl.verify(report.certificate, threads=1).excess_upper[0] == report.excess_upper < 2e-6
        assert report.statistics.nodes < 0.7 * afresh.statistics.nodes


@pytest.mark.parametrize("problem", SMALL)
@pytest.mark.parametrize("point", [[0.1, 0.1], [1e300, -1e300], [5e-324, 1e9]])
def test_any_point_gives_the_same_optimum(problem, point):
    kind = problem.S.description.kind.replace("ball", "factor")
    optimum = brute_force.minimum(problem.block_means, kind, np.eye(2), problem.trim)
    result = problem.solve(start=point, threads=1)
    assert (result.status, result.upper) == ("optimal", pytest.approx(optimum, abs=1e-6))


@pytest.mark.parametrize("problem", SMALL)
def test_another_problems_result_is_only_a_hint(problem):
    alone, Y = problem.solve(threads=1), problem.block_means
    others = [*SMALL, Problem(Y / 1000, problem.S, 7), Problem(Y * 9, problem.S, 7), Problem(Y, problem.S, 3)]
    for other in [*others, Problem(Y, problem.S, 7, objective="interquartile")]:
        result = problem.solve(start=other.solve(threads=1), threads=1)
        exactfl.verify(result.certificate, problem=problem, threads=1)
        assert (result.status, result.upper) == ("optimal", pytest.approx(alone.upper, rel=1e-8))


def test_an_exact_solve_goes_on_from_a_rounded_one_and_back():
    problem = Problem([[0, 0], [1, 0], [0, 1]], Polytope.box(2), 3)
    exact = problem.solve(start=problem.solve(), exact=True)
    assert exact.exact_value == problem.solve(start=exact, exact=True).exact_value == Fraction(1, 3)
    assert problem.solve(start=exact).status == "optimal"


def test_an_evaluation_an_audit_and_an_estimate_serve_as_starts():
    problem = SMALL[0]
    result = problem.solve()
    starts = problem.evaluate([9, 9]), exactfl.audit(result, [9, 9]), type("Guess", (), {"mu": [9, 9]})()
    for start in starts:
        assert problem.solve(start=start).upper == pytest.approx(result.upper, rel=1e-8)


def test_labels_are_aligned():
    frame = pd.DataFrame(SMALL[0].block_means + np.array([0, 100]), columns=["a", "mu"])
    swapped = exactfl.solve(frame[["mu", "a"]], Polytope.box(2), 7)
    for start in (swapped, swapped.to_series()):
        hints = exactfl.solve(frame, Polytope.box(2), 7, start=start, time_limit=0).certificate.hints
        assert hints.centre == pytest.approx(swapped.mu[::-1])


@pytest.mark.parametrize("start", [[1, 2, 3], [np.nan, 0], object(), gaussian(3, Polytope.box(1)).solve])
def test_a_bad_start_is_refused(start):
    with pytest.raises(InvalidArgument, match="start"):
        SMALL[0].solve(start=start() if callable(start) else start)


def test_false_bounds_are_refused():
    certificate = solved("subsets").certificate
    (point,), minimum = certificate.points, certificate.minimum
    for forged in (
        replace(certificate, minimum=replace(minimum, value=minimum.value * 2)),
        replace(certificate, points=(replace(point, mu=point.mu + 1),)),
    ):
        with pytest.raises(InvalidCertificate):
            HARD["subsets"].solve(start=forged, threads=1)


def test_a_forged_unfinished_tree_closes_nothing():
    certificate = stopped("subsets").certificate
    saved = certificate.hints.unfinished
    closed = HeldChunks([next(iter(saved.tree.chunks))._replace(words=np.ones(1, np.uint32))])
    for forged in (
        saved._replace(tree=replace(saved.tree, chunks=closed)),
        saved._replace(tree=replace(saved.tree, unit=10**9)),
        saved._replace(mu=saved.mu[:3]),
    ):
        hints = Hints(np.full(10, np.nan), np.ones((2, 3)), forged)
        with pytest.warns(ExactFLWarning, match="unfinished tree that was loaded is not used"):
            result = HARD["subsets"].solve(start=replace(certificate, hints=hints), threads=1)
        assert_solves(result, "subsets")
