"""The exact simplex method at sizes where FLINT's echelon form has a denominator that is not the determinant."""

import numpy as np
import pytest

from exactfl import Polytope, Problem, verify
from exactfl.numerics.rationals import ONE, ZERO
from exactfl.runtime import tuning
from exactfl.search.oracles.exact_simplex import minimise


@pytest.mark.parametrize("size", [3, 100, 130])
def test_pivots_from_a_large_diagonal_basis(size):
    """min Σx + y + z with 2x + (1, …, 1)·y + 3·e_0·z = (4, 1, …, 1) has y = z = 1."""
    matrix = np.column_stack([2 * np.eye(size, dtype=int), np.ones(size, int), 3 * np.eye(size, dtype=int)[0]])
    target = np.array([4 * ONE] + [ONE] * (size - 1))
    solution, duals = minimise(matrix * ONE, target, np.full(size + 2, ONE), list(range(size)))
    assert solution == {size: 1, size + 1: 1} and sum(duals * target, ZERO) == 2


def test_an_exact_solve_in_a_hundred_dimensions():
    problem = Problem(np.random.default_rng(0).normal(size=(50, 100)), Polytope.box(100), 5)
    exact, rounded = problem.solve(exact=True), problem.solve()
    assert exact.status == "optimal" and rounded.lower <= exact.exact_value <= rounded.upper
    assert verify(exact.certificate).exact_lower == exact.exact_value


@pytest.mark.parametrize("S", [Polytope.box(7), Polytope(np.random.default_rng(1).normal(size=(10, 7)))], ids=repr)
def test_solving_and_inverting_a_basis_give_one_optimum(S, monkeypatch):
    problem = Problem(np.random.default_rng(0).normal(size=(5, 7)), S, 5)
    inverted = problem.solve(exact=True).exact_value
    monkeypatch.setattr(tuning, "LONG_INVERSE_BITS", 0)
    assert problem.solve(exact=True).exact_value == inverted > 0
