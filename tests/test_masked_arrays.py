"""No entry point reads what lies under a mask."""

import dask.array as da
import numpy as np
import pytest

import exactfl
from exactfl import Ellipsoid, FiniteSet, Polytope, Problem, datasets, heuristics, theory
from exactfl.sklearn import FenchelLegendreLocation

X, S, EYE, POINT = np.random.default_rng(0).normal(size=(20, 2)), FiniteSet.axes(2), np.eye(2), np.ones(2)
PROBLEM = Problem(X, S, 5)
CALLS = {
    "solve": (X, lambda X: exactfl.solve(X, S, 5)),
    "fit": (X, lambda X: FenchelLegendreLocation(S).fit(X)),
    "fit_transform": (X, lambda X: FenchelLegendreLocation(S).fit_transform(X)),
    "transform": (X, lambda Z: FenchelLegendreLocation(S).fit(X).transform(Z)),
    "inverse_transform": (X, lambda Z: FenchelLegendreLocation(S).fit(X).inverse_transform(Z)),
    "from_block_means": (X, lambda X: Problem.from_block_means(X, S, 1)),
    "choose_K": (X, lambda X: theory.choose_K(X, S)),
    "rademacher_complexity": (X, lambda X: theory.rademacher_complexity(S, X)),
    "gaussian_width": (EYE, lambda cov: theory.gaussian_width(S, cov)),
    "verify": (X, lambda X: exactfl.verify(PROBLEM.solve().certificate, X=X)),
    "evaluate": (POINT, PROBLEM.evaluate),
    "audit": (X, lambda estimates: exactfl.audit(PROBLEM.solve(), estimates)),
    "norm": (X, S.norm),
    "facets": (EYE, Polytope),
    "bounds": (POINT, lambda b: Polytope(EYE, b)),
    "vertices": (EYE, Polytope.from_vertices),
    "finite": (EYE, FiniteSet),
    "factor": (EYE, lambda L: Ellipsoid(factor=L)),
    "metric": (EYE, lambda Q: Ellipsoid(metric=Q)),
    "Sample": (X, lambda X: datasets.Sample(X, POINT)),
    "algorithm1": (POINT, lambda mu: heuristics.algorithm1(Problem(X, Ellipsoid.ball(2), 5), start=mu)),
}


@pytest.mark.parametrize("form", [lambda masked: masked, list, da.from_array], ids=["array", "rows", "Dask"])
@pytest.mark.parametrize("name", CALLS)
def test_a_mask_is_refused(name, form):
    value, call = CALLS[name]
    masked = np.ma.masked_array(value, np.arange(value.size).reshape(value.shape) == 0)
    with pytest.raises(exactfl.InvalidArgument, match="masked array"):
        call(form(masked))


def test_a_masked_label_is_missing():
    labels = np.ma.masked_equal(np.arange(20) % 5, 4)
    with pytest.raises(exactfl.InvalidArgument, match="missing label at row 4"):
        FenchelLegendreLocation(S).fit(X, blocks=labels)
