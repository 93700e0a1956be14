"""The scikit-learn estimator."""

import brute_force
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.utils import estimator_checks

import exactfl
from exactfl.sklearn import FenchelLegendreLocation

FRAME = pd.DataFrame(np.random.default_rng(0).standard_t(3, size=(63, 2)), columns=["a", "b"], index=range(5, 68))


@estimator_checks.parametrize_with_checks([FenchelLegendreLocation()])
def test_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
    ],
)
def test_conventions_for_names(check):
    check("FenchelLegendreLocation", FenchelLegendreLocation())


@pytest.mark.parametrize(("objective", "trim"), [("median", 4), ("interquartile", 2)])
def test_the_location_minimises_the_objective(objective, trim):
    rows = FRAME.to_numpy()[:9]
    fitted = FenchelLegendreLocation(objective=objective).fit(rows)
    reached = brute_force.value(rows, "factor", np.eye(2), trim, fitted.location_)
    assert reached == pytest.approx(brute_force.minimum(rows, "factor", np.eye(2), trim), abs=1e-7)
    assert np.array_equal(fitted.transform(rows), rows - fitted.location_)
    assert np.allclose(fitted.inverse_transform(fitted.transform(rows)), rows)


def test_a_labelled_set_is_aligned_and_survives_cloning():
    A = np.array([[1.0, 0.5], [0.0, 8.0]])
    estimator = FenchelLegendreLocation(exactfl.Polytope(pd.DataFrame(A[:, ::-1], columns=["b", "a"])), 9)
    fitted = clone(estimator).set_params(random_state=4).fit(FRAME)
    assert np.array_equal(fitted.location_, exactfl.solve(FRAME.to_numpy(), exactfl.Polytope(A), 9, rng=4).mu)
    assert fitted.result_.columns == ("a", "b")


def test_blocks_replace_the_shuffle():
    sites = pd.Series(np.arange(63) % 7, index=FRAME.index)
    result = FenchelLegendreLocation().fit(FRAME, blocks=sites).result_
    assert np.allclose(result.problem.block_means, FRAME.groupby(sites).mean())
    with pytest.raises(ValueError, match="indexes"):
        FenchelLegendreLocation().fit(FRAME, blocks=sites[::-1])


@pytest.mark.parametrize("objective", ["median", "interquartile"])
@pytest.mark.parametrize("d", [1, 5, 20, 100])
def test_defaults_finish(objective, d):
    rows = np.random.default_rng(d).standard_t(3, size=(500, d))
    assert FenchelLegendreLocation(objective=objective).fit(rows).result_.status == "optimal"


SPOILERS = {
    "one point": lambda g, rows: np.full_like(rows, 1e6),
    "a near point": lambda g, rows: rows - 25,
    "one column": lambda g, rows: np.c_[rows[:, :-1], np.full(len(rows), 1e300)],
    "every size": lambda g, rows: 10 ** g.uniform(1, 12, (len(rows), 1)) + rows,
    "one cell each": lambda g, rows: rows + 1e4 * np.eye(rows.shape[1])[g.integers(rows.shape[1], size=len(rows))],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("objective", ["median", "interquartile"])
@pytest.mark.parametrize("spoiler", SPOILERS)
@pytest.mark.parametrize(("N", "d", "count"), [(25, 2, 5), (1000, 3, 20), (500, 2, 100), (3000, 1, 600)])
def test_gross_outliers_do_not_move_the_default(objective, spoiler, N, d, count):
    g = np.random.default_rng(N + count)
    X = g.normal(size=(N, d))
    X[:count] = SPOILERS[spoiler](g, X[:count])
    fitted = FenchelLegendreLocation(objective=objective).fit(X)
    assert np.abs(fitted.location_).max() < (1.3 if N == 25 else 0.8)  # A fifth of the blocks shift a median by 0.32.
    assert fitted.result_.status == "optimal"


def test_a_few_outliers_in_many_columns():
    X = np.random.default_rng(0).normal(size=(1000, 30))
    X[:10] = 1e6
    fitted = FenchelLegendreLocation().fit(X)
    assert np.linalg.norm(fitted.location_) < 0.6 and fitted.result_.status == "optimal"


def test_outliers_that_only_the_norm_sees():
    g = np.random.default_rng(0)
    X = g.normal(size=(1000, 1)) + 1e-6 * g.normal(size=(1000, 2))
    X[:100, 0] += 0.1
    S = exactfl.Ellipsoid(factor=[[1, 1e6], [1, -1e6]])
    assert S.norm(FenchelLegendreLocation(S).fit(X).location_) < 1


@pytest.mark.parametrize(("N", "count", "status"), [(200, 40, "local"), (400, 20, "work_limit")])
def test_out_of_reach_it_ends_with_the_same_wide_bounds_each_time(N, count, status, monkeypatch):
    monkeypatch.setattr("exactfl.sklearn._MOST_WORK", 5e8)
    X = np.random.default_rng(0).normal(size=(N, 12))
    X[:count] = 1e6
    first, second = (FenchelLegendreLocation(threads=threads).fit(X).result_ for threads in (1, 2))
    assert np.linalg.norm(first.mu) < 1 and first.status == status and 0 < first.lower < first.upper
    assert np.array_equal(first.mu, second.mu) and (first.lower, first.upper) == (second.lower, second.upper)


def test_outliers_too_many_for_any_K_share_one_block():
    X = np.random.default_rng(0).normal(size=(800_000, 1))
    X[::5] = 1e6
    fitted = FenchelLegendreLocation().fit(X)
    assert abs(fitted.location_[0]) < 0.01 and np.count_nonzero(fitted.result_.problem.block_means > 1) == 1
