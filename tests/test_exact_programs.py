"""The exact simplex method at sizes where FLINT's echelon form has a denominator that is not the determinant."""

import numpy as np
import pytest

from exactfl.numerics.rationals import ONE, ZERO
from exactfl.search.oracles.exact_simplex import minimise


@pytest.mark.parametrize("size", [3, 100, 130])
def test_pivots_from_a_large_diagonal_basis(size):
    """min Σx + y + z with 2x + (1, …, 1)·y + 3·e_0·z = (4, 1, …, 1) has y = z = 1."""
    matrix = np.column_stack([2 * np.eye(size, dtype=int), np.ones(size, int), 3 * np.eye(size, dtype=int)[0]])
    target = np.array([4 * ONE] + [ONE] * (size - 1))
    solution, duals = minimise(matrix * ONE, target, np.full(size + 2, ONE), list(range(size)))
    assert solution == {size: 1, size + 1: 1} and sum(duals * target, ZERO) == 2
