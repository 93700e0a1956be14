"""What `Problem` accepts, and how it refuses the rest."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from exactfl.errors import InvalidArgument
from exactfl.problem import Problem
from exactfl.sets import Ellipsoid, FiniteSet, Polytope

BOX = Polytope.box(2)
ROWS = np.array([[1, 0], [0, 1], [1, 1], [0, 0], [1, 0]])


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, np.float32, float, np.longdouble, object])
def test_every_real_dtype(dtype):
    X = ROWS.astype(dtype)
    problem = Problem(X, BOX, 5)
    assert_array_equal(problem.block_means, ROWS)
    assert problem.block_means.dtype == float and problem.block_means.flags.c_contiguous
    assert X.flags.writeable and not np.shares_memory(X, problem.block_means)
    assert dtype is object or np.shares_memory(X, problem.X)
    assert_array_equal(Problem(X, BOX, 1).block_means, [[0.6, 0.4]])


def test_a_vector_is_one_column():
    problem = Problem([2**60, 0.5, Fraction(1, 4)], Polytope.box(1), np.int8(3))
    assert_array_equal(problem.block_means, [[2.0**60], [0.5], [0.25]])
    assert_array_equal(problem.as_point(3), [3])


@pytest.mark.parametrize(("K", "median", "interquartile"), [(1, 0, 0), (2, 0, 0), (4, 1, 1), (7, 3, 1), (8, 3, 2)])
def test_trim(K, median, interquartile):
    assert Problem(np.ones((8, 2)), BOX, K).trim == median
    assert Problem(np.ones((8, 2)), BOX, K, objective="interquartile").trim == interquartile


def test_labelled_blocks_are_numbered_in_sorted_order():
    problem = Problem(ROWS, BOX, blocks=["b", "a", "b", "a", "c"])
    assert (problem.N, problem.K, problem.d) == (5, 3, 2)
    assert_array_equal(problem.blocks, [1, 0, 1, 0, 2])
    assert_array_equal(problem.block_means, [[0, 0.5], [1, 0.5], [1, 0]])


def test_from_block_means():
    problems = [Problem.from_block_means(ROWS, BOX, trim) for trim in range(3)]
    assert [(p.trim, p.objective) for p in problems] == [(0, "trimmed"), (1, "interquartile"), (2, "median")]
    with pytest.raises(InvalidArgument, match="trim must be between 0 and 2"):
        Problem.from_block_means(ROWS, BOX, 3)


@pytest.mark.parametrize("K", [1, 2])
@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[0, 0], [np.nan, 0]], r"X has a missing value \(NaN\) at row 1, column 0"),
        ([[0, np.inf], [0, 0]], "X has an infinite value .* at row 0, column 1"),
        ([[0, 0], [0, -2e307]], "row 1, column 1, past the limit"),
        (np.array([[0, 0], [0, 2**53 + 1]]), "9007199254740993 at row 1, column 1, which float64 cannot hold"),
        (np.full((2, 2), 2**63 - 1), "cannot hold"),
        (np.full((2, 2), 2**64 - 1, dtype=np.uint64), "cannot hold"),
        ([[0.5, 0], [0, 2**53 + 1]], "cannot hold"),
        ([[0, 0], [0, 10**400]], "cannot hold"),
        ([[0, 0], [0, None]], "None at row 1, column 1"),
        (np.ma.masked_equal(ROWS, 0), "masked"),
        (list(np.ma.masked_equal(ROWS, 0)), "masked"),
        (ROWS + 0j, "complex"),
        (ROWS.astype(str), "text"),
        ([[0, 0], [0]], "ragged"),
        (np.ones((2, 2, 2)), "X must be a matrix"),
        (np.ones((0, 2)), "X must be a matrix"),
        (np.ones((2, 3)), "S has dimension 2, but X has 3 columns"),
    ],
)
def test_bad_data(X, K, message):
    with pytest.raises(InvalidArgument, match=message):
        Problem(X, BOX, K)


def test_a_bad_entry_is_located_past_the_first_chunk():
    X = np.zeros((100_000, 2), dtype=np.float32)
    X[77_777, 1] = np.nan
    with pytest.raises(InvalidArgument, match="row 77777, column 1"):
        Problem(X, BOX, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Give K"),
        *[({"K": K}, "K must be an integer") for K in (True, np.True_, 3.0, "3")],
        *[({"K": K}, "K must be between 1 and 5") for K in (0, 6)],
        ({"K": 3, "objective": "mean"}, "objective"),
        ({"K": 3, "rng": "seed"}, "rng"),
        ({"K": 3, "S": np.eye(2)}, "S must be"),
        ({"K": 3, "blocks": [0, 0, 0, 1, 1]}, "K is 3, but blocks has 2"),
        ({"blocks": [0, 1]}, "one label for each of the 5 rows"),
        ({"blocks": [0, 0, np.nan, 1, 1]}, "missing label at row 2"),
        ({"blocks": ["a", np.nan, "a", "b", "b"]}, "missing label at row 1"),
        ({"blocks": [0, 0, 0, None, 1]}, "missing label at row 3"),
        ({"blocks": "site"}, "not a DataFrame"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InvalidArgument, match=message):
        Problem(ROWS, **{"S": BOX, **arguments})


@pytest.mark.parametrize(
    ("K", "S", "message"),
    [
        (200_001, BOX, "K, the number of blocks, is 200,001"),
        (200_000, Polytope.box(51), "K·d"),
        (200_000, FiniteSet(np.ones((5001, 1))), "K times the number of rows of S"),
        (100_001, Polytope.from_vertices(np.ones((100, 1))), "K times the number of vertices of S is 10,000,100"),
        (100_001, Ellipsoid(factor=np.ones((1, 100))), "K times the number of columns of the factor of S"),
    ],
)
def test_limits_come_before_reading_the_data(K, S, message):
    with pytest.raises(InvalidArgument, match=message):
        Problem(np.broadcast_to(np.nan, (K, S.d)), S, K)


def test_points():
    problem = Problem(ROWS, BOX, 3)
    assert problem.as_point([1, 2]).shape == problem.as_point([1, 2], stack=True).shape == (2,)
    assert problem.as_point(ROWS, stack=True).shape == (5, 2)
    for bad in (ROWS, [1], 1, [1, np.nan]):
        with pytest.raises(InvalidArgument, match="start"):
            problem.as_point(bad, "start")


def test_frozen_and_picklable():
    problem = Problem(ROWS, BOX, 3)
    for copy in (problem, pickle.loads(pickle.dumps(problem, protocol=4))):
        assert_array_equal(copy.block_means, problem.block_means)
        assert_array_equal(copy.X, ROWS)
        assert not any(array.flags.writeable for array in (copy.blocks, copy.block_means, copy.X))
        with pytest.raises(AttributeError):
            copy.trim = 0


def test_a_pickle_leaves_out_large_rows():
    pickled = pickle.dumps(Problem(np.broadcast_to(1.0, (90_000, 100)), Polytope.box(100), 3))
    assert len(pickled) < 10**6
    with pytest.raises(InvalidArgument, match="too large to be pickled"):
        _ = pickle.loads(pickled).X
