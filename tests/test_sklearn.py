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
