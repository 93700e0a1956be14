"""pandas input: labels are aligned or refused, and never misread."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from exactfl import datasets, theory
from exactfl.data.blocks import block_means_of
from exactfl.errors import InvalidArgument
from exactfl.problem import Problem
from exactfl.sets import Ellipsoid, FiniteSet, Polytope

BOX = Polytope.box(3)


@pytest.fixture
def frame():
    return pd.DataFrame(
        {
            "a": pd.array([1, 2, 3, 4], dtype="Int64"),
            "site": ["x", "y", "x", "y"],
            "b": [True, False, False, False],
            "c": pd.array([0.5, 1, 1.5, 2], dtype="Float32"),
        }
    )


def test_mixed_columns_and_a_column_of_blocks(frame):
    problem = Problem(frame, BOX, blocks="site")
    assert problem.columns == ("a", "b", "c") and "site" in frame
    assert_array_equal(problem.block_means, [[2, 0.5, 1], [3, 0, 1.5]])
    assert_array_equal(block_means_of(frame.iloc[:, ::-1], problem.blocks, 2, problem.columns), problem.block_means)
    with pytest.raises(InvalidArgument, match="no column 'b'"):
        block_means_of(frame.drop(columns="b"), problem.blocks, 2, problem.columns)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["1", "2", "3", "4"], "Column 'b' of X must hold real numbers, not text"),
        (pd.array([True, False, None, True], dtype="boolean"), "Column 'b' of X has a missing value .* at row 2"),
        (pd.Categorical([1, 2, 1, 2]), "Column 'b' of X .* categories"),
        (pd.date_range("2020-01-01", periods=4), "Column 'b' of X .* dates"),
        (pd.array([0, 0, 0, 2**53 + 1], dtype="Int64"), "Column 'b' of X .* cannot hold"),
        ([0, np.inf, 0, 0], "infinite value .* at row 1, column 'b'"),
    ],
)
def test_a_bad_column_is_named(frame, column, message):
    with pytest.raises(InvalidArgument, match=message):
        Problem(frame.assign(b=column), BOX, blocks="site")


def test_bad_blocks(frame):
    with pytest.raises(InvalidArgument, match="'ward' is not a column"):
        Problem(frame, BOX, blocks="ward")
    with pytest.raises(InvalidArgument, match="different indexes"):
        Problem(frame[["a", "b", "c"]], BOX, blocks=frame["site"][::-1])
    with pytest.raises(InvalidArgument, match="missing label at row 1"):
        Problem(frame.assign(site=["x", None, "x", "y"]), BOX, blocks="site")


@pytest.mark.parametrize(
    "build",
    [
        Polytope,
        Polytope.from_vertices,
        FiniteSet,
        lambda M: Ellipsoid(factor=M.T),
        lambda M: Ellipsoid(metric=(M.T @ M).iloc[::-1]),
    ],
)
def test_a_labelled_set_is_aligned(frame, build):
    M, x = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 3)), columns=list("abc")), [1, -2, 5]
    shuffled = pickle.loads(pickle.dumps(build(M[["c", "a", "b"]])))
    S = Problem(frame, shuffled, blocks="site").S
    assert S.labels == ("a", "b", "c")
    assert_allclose([S.norm(x), shuffled.norm(pd.Series(x, index=list("abc")))], build(M).norm(x))
    with pytest.raises(InvalidArgument, match="S has the labels"):
        Problem(frame, build(M.rename(columns={"c": "z"})), blocks="site")


def test_a_labelled_point_is_aligned(frame):
    problem, mu = Problem(frame, BOX, blocks="site"), pd.Series({"c": 3, "a": 1, "b": 2})
    assert_array_equal(problem.as_point(mu), [1, 2, 3])
    assert_array_equal(problem.as_point(pd.Series([1, 2, 3])), [1, 2, 3])
    for stack in (pd.DataFrame([mu, mu]), [mu, mu.sort_index()]):
        assert_array_equal(problem.as_point(stack, stack=True), [[1, 2, 3]] * 2)
    for index in ("abz", "aab"):
        with pytest.raises(InvalidArgument, match="mu has the labels"):
            problem.as_point(mu.set_axis(list(index)))


def test_numbered_columns_are_labels_too():
    problem = Problem(pd.DataFrame(np.eye(3)), BOX, 3)
    assert_array_equal(problem.as_point(pd.Series({2: 30, 0: 10, 1: 20})), [10, 20, 30])


def test_numbered_columns_do_not_hide_the_names_of_the_set():
    problem = Problem(pd.DataFrame(np.eye(3)), Polytope(pd.DataFrame(np.eye(3), columns=list("abc"))), 3)
    assert_array_equal(problem.as_point(pd.Series({"c": 3, "a": 1, "b": 2})), [1, 2, 3])


@pytest.mark.parametrize("named", ["X", "S"])
def test_a_rate_aligns_its_covariance_and_centre(named):
    X, A = np.random.default_rng(0).normal(size=(50, 2)), np.diag([1.0, 9])
    centre, cov = pd.Series({"a": 0.0, "b": 3}), pd.DataFrame(np.diag([1e6, 1]), list("ab"), list("ab"))
    X, A = (pd.DataFrame(X, columns=list("ab")), A) if named == "X" else (X, pd.DataFrame(A, columns=list("ab")))
    given = theory.rademacher_rate(Polytope(A), X, 5, cov=cov, centre=centre)
    assert theory.rademacher_rate(Polytope(A), X, 5, cov=cov.iloc[::-1, ::-1], centre=centre[::-1]) == given


def test_a_sample_aligns_its_centre():
    square, centre = pd.DataFrame(np.eye(2), list("ab"), list("ab")), pd.Series({"b": 2, "a": 1})
    assert_array_equal(datasets.Sample(square, centre).centre, [1, 2])
    assert_array_equal(datasets.gaussian(5, 2, centre=centre, cov=square).centre, [1, 2])


def test_a_wide_result_prints_its_first_and_last_columns():
    frame = pd.DataFrame(np.arange(40.0)[None], columns=[f"w{j}" for j in range(40)])
    text = repr(Problem(frame, Ellipsoid.ball(40), 1).solve())
    assert "w0 = 0, w1 = 1, w2 = 2, ..., w37 = 37, w38 = 38, w39 = 39" in text and "Ellipsoid.ball(40)" in text
