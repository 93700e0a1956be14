"""A fault anywhere in the solver must end in an error or in true bounds, never in a claim that `verify` refuses."""

from dataclasses import replace

import numpy as np
import pytest

import exactfl
from exactfl import Ellipsoid, FiniteSet, InvalidCertificate, Polytope, Problem
from exactfl.certificate.tree.checker import TreeChecker
from exactfl.numerics.rationals import rational
from exactfl.search import queue
from exactfl.search.tasks import TaskResult
from exactfl.solver import incumbent, loop
from exactfl.solver.bound import Proved

G = np.random.default_rng
TREES = {"subsets": (Polytope.box(10), 33), "cells": (Polytope.box(5), 127), "semidefinite": (Ellipsoid.ball(60), 33)}


def problem_for(tree):
    S, K = TREES[tree]
    return Problem(G(1).normal(size=(K, S.d)), S, K)


def lose_result(search, task, piece):
    return TaskResult(piece.work, piece.nodes)


def lose_open_nodes(search, task, piece):
    search.open_count -= sum(len(other.nodes) for other in search.tasks if other is not task and other.kind >= 0)
    return piece


def swap_nodes(search, task, piece):
    """A valid proof, of other nodes."""
    other = next(other for other in search.tasks if other is not task and other.kind == task.kind)
    return search.prover.prove(task.kind, other.nodes[:1], task.budget)


def widen_radius(search, task, piece):
    """A valid proof, of a weaker claim."""
    old, prover = search.prover.checker, search.prover
    prover.checker = TreeChecker(old.view, 2 * old.radius, old.unit, old.exponents, old.frame)
    try:
        return prover.prove(task.kind, task.nodes, task.budget)
    finally:
        prover.checker = old


@pytest.mark.parametrize("fault", [lose_result, lose_open_nodes, swap_nodes, widen_radius])
@pytest.mark.parametrize("tree", TREES)
def test_a_tree_with_a_hole_proves_nothing(tree, fault, monkeypatch):
    result_of, struck = queue.BranchAndBound._result, set()

    def faulty(search, task):
        piece = result_of(search, task)
        has_company = sum(other.kind == task.kind for other in search.tasks) > 1
        if search in struck or not (piece.checked and has_company):
            return piece
        struck.add(search)
        return fault(search, task, piece)

    monkeypatch.setattr(queue.BranchAndBound, "_result", faulty)
    with pytest.raises(InvalidCertificate, match=r"not open|leaves a node open"):
        problem_for(tree).solve(threads=1)


def test_a_chunk_that_is_not_kept_proves_nothing(monkeypatch):
    monkeypatch.setattr(queue.BranchAndBound, "_keep", lambda *_: None)
    with pytest.raises(InvalidCertificate, match="not those that were checked"):
        problem_for("subsets").solve(threads=1)


def test_a_tree_under_another_radius_proves_nothing(monkeypatch):
    tree_of = queue.BranchAndBound.tree
    monkeypatch.setattr(queue.BranchAndBound, "tree", lambda search: replace(tree_of(search), radius=rational(1e-3)))
    with pytest.raises(InvalidCertificate, match="not the one that was checked"):
        problem_for("subsets").solve(threads=1)


@pytest.mark.parametrize("side", ["lower", "upper"])
@pytest.mark.parametrize("S", [Polytope.box(3), Ellipsoid.ball(3), FiniteSet(G(0).normal(size=(9, 3)))], ids=repr)
def test_a_bound_that_the_solver_overstates_is_refused(S, side, monkeypatch):
    claimable = incumbent.claimable

    def bold(geometry, bracket, *, up, exact):
        gain = rational(1 - 1e-6 if up else 1 + 1e-6) if up == (side == "upper") else 1
        return claimable(geometry, bracket, up=up, exact=exact) * gain

    monkeypatch.setattr(incumbent, "claimable", bold)
    problem = Problem(G(1).normal(size=(9, 3)), S, 9)
    for call in problem.solve, lambda: problem.evaluate(np.ones(3)):
        with pytest.raises(InvalidCertificate, match=r"do not prove|does not reach"):
            call()


def test_a_search_that_only_says_it_has_a_proof_is_not_optimal(monkeypatch):
    monkeypatch.setattr(loop, "bound_at", lambda *_: Proved())
    with pytest.warns(exactfl.ExactFLWarning, match="could not close"):
        result = problem_for("subsets").solve()
    assert result.status == "stalled" and exactfl.verify(result.certificate).upper == result.upper
