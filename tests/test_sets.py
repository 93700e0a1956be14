"""Norms, gauges and ranks, against enumeration and closed forms."""

import itertools
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from exactfl.errors import InvalidArgument
from exactfl.sets import Ellipsoid, FiniteSet, Polytope, from_description

BUILDERS = {
    "facets": Polytope,
    "vertices": Polytope.from_vertices,
    "finite": FiniteSet,
    "factor": lambda M: Ellipsoid(factor=M.T),
    "metric": lambda M: Ellipsoid(metric=M.T @ M),
}
MAY_BE_FLAT = ["vertices", "finite", "factor", "metric"]
every_kind = pytest.mark.parametrize("kind", BUILDERS)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def corners(A):
    """Every vertex of {v : abs(Av) ≤ 1}."""
    d = A.shape[1]
    signs = np.array(list(itertools.product([-1, 1], repeat=d)))
    points = np.vstack([np.linalg.solve(np.array(rows), signs.T).T for rows in itertools.combinations(A, d)])
    return points[np.abs(points @ A.T).max(axis=1) <= 1 + 1e-12]


def true_norm_and_gauge(kind, M, x):
    if kind in ("factor", "metric"):
        return np.linalg.norm(x @ M.T, axis=1), np.linalg.norm(x @ np.linalg.pinv(M), axis=1)
    over_rows, over_corners = np.abs(x @ M.T).max(axis=1), (x @ corners(M).T).max(axis=1)
    return (over_corners, over_rows) if kind == "facets" else (over_rows, over_corners)


@every_kind
@pytest.mark.parametrize("rows", [3, 8])
@pytest.mark.parametrize("units", [(1, 1, 1), (2.0**400,) * 3, (2.0**-400,) * 3, (1e-12, 1, 1e12)])
@pytest.mark.parametrize("size", [1, 2.0**550, 2.0**-550])
def test_norm_and_gauge_in_any_units(kind, rows, units, size):
    M, x, units = normal(rows, 3), normal(6, 3), np.array(units)
    norm, gauge = true_norm_and_gauge(kind, M, x)
    S = BUILDERS[kind](M / units if kind == "facets" else M * units)
    assert_allclose(S.norm(x / units * size), norm * size, rtol=1e-11)
    assert_allclose(S.gauge(x * units * size), gauge * size, rtol=1e-11)
    v = S.norm_subgradient(x / units * size) / units
    assert_allclose(np.vecdot(v, x), norm, rtol=1e-11)
    assert_allclose(true_norm_and_gauge(kind, M, v)[1], 1, rtol=1e-11)
    p = S.gauge_subgradient(x * units * size) * units
    assert_allclose(np.vecdot(p, x), gauge, rtol=1e-11)
    assert_allclose(true_norm_and_gauge(kind, M, p)[0], 1, rtol=1e-11)


@pytest.mark.parametrize(
    ("build", "order", "dual"),
    [(Polytope.box, 1, np.inf), (Polytope.cross, np.inf, 1), (FiniteSet.axes, np.inf, 1), (Ellipsoid.ball, 2, 2)],
)
def test_standard_sets_on_the_last_axis(build, order, dual):
    S, x = build(4), normal(2, 3, 4)
    assert_allclose(S.norm(x), np.linalg.norm(x, order, axis=-1))
    assert_allclose(S.gauge(x), np.linalg.norm(x, dual, axis=-1))
    assert_allclose(np.vecdot(S.gauge_subgradient(x), x), S.gauge(x))
    assert isinstance(S.norm([1, 2, 3, 4]), float)
    assert S.convex == (build != FiniteSet.axes)


@every_kind
def test_zero_and_empty_stacks(kind):
    S = BUILDERS[kind](normal(7, 3))
    assert S.norm(np.zeros(3)) == S.gauge(np.zeros(3)) == 0
    assert not S.norm_subgradient(np.zeros(3)).any() and not S.gauge_subgradient(np.zeros(3)).any()
    assert S.norm(np.zeros((0, 3))).shape == S.gauge(np.zeros((0, 3))).shape == (0,)


def test_zero_repeated_and_slack_facets():
    S = Polytope([[0, 0], [1, 1], [1, 0], [-2, 0], [0, 1]], [1, 1e30, 3, 6, 1e-12])
    assert_allclose(S.norm([[1, 1e12], [0, 1]]), [4, 1e-12])
    assert_allclose(S.gauge([3, 2e-12]), 2)


def test_gauge_of_many_directions():
    angles = np.arange(5000) * np.pi / 5000
    S, v = FiniteSet(np.c_[np.cos(angles), np.sin(angles)]), normal(20, 2)
    normals = np.c_[np.cos(angles + np.pi / 10000), np.sin(angles + np.pi / 10000)] / np.cos(np.pi / 10000)
    assert_allclose(S.gauge(v), np.abs(v @ normals.T).max(axis=1), rtol=1e-9)


@pytest.mark.parametrize("kind", MAY_BE_FLAT)
@pytest.mark.parametrize("unit", [1, 2.0**-60])
def test_exactly_flat(kind, unit):
    M = np.array([[1.0, 2], [3, -1], [2, 5], [4, -7]])
    embedding = np.array([[0, 1, 0, 3 * unit], [0, 0, 1, -5 * unit]])
    S, x = BUILDERS[kind](M @ embedding), normal(5, 2)
    assert len(S.description.basis) == 2
    assert_allclose(S.gauge(x @ embedding), true_norm_and_gauge(kind, M, x)[1])
    assert_allclose(S.gauge(S.norm_subgradient(normal(5, 4))), 1)
    assert_allclose(S.norm(S.gauge_subgradient(x @ embedding)), 1)
    assert S.norm([7, -3, 5, 1 / unit]) == pytest.approx(0, abs=1e-13)
    assert_array_equal(S.gauge([[0, 1, 0, (3 + 1e-9) * unit], [1e-300, 1, 0, 3 * unit]]), np.inf)
    with pytest.raises(InvalidArgument, match="outside the span"):
        S.gauge_subgradient([1, 0, 0, 0])


@pytest.mark.parametrize("kind", MAY_BE_FLAT)
@pytest.mark.parametrize("rows", [1, 2])
def test_the_origin_alone(kind, rows):
    S = BUILDERS[kind](np.zeros((rows, 2)))
    assert len(S.description.basis) == 0
    assert S.norm([1, 2]) == 0
    assert_array_equal(S.gauge([[0, 0], [0, 1]]), [0, np.inf])


@every_kind
@pytest.mark.parametrize("d", [3, 12, 70])
@pytest.mark.parametrize("spread", [0, 12])
def test_flat_up_to_rounding_is_refused(kind, d, spread):
    for seed in range(5):
        M = normal(d + 2, d - 1, seed=seed) @ normal(d - 1, d, seed=seed) * np.logspace(0, spread, d)
        with pytest.raises(InvalidArgument, match=r"rounding.*rank=" + ("" if kind == "facets" else f"{d - 1}")):
            BUILDERS[kind](M)


@pytest.mark.parametrize("kind", ["facets", "vertices", "finite", "factor"])
@pytest.mark.parametrize("d", [2, 10, 100])
@pytest.mark.filterwarnings("ignore:.*nearly flat")
def test_thin_is_allowed(kind, d):
    left, right = np.linalg.qr(normal(d, d))[0], np.linalg.qr(normal(d, d, seed=1))[0]
    S = BUILDERS[kind](left * np.r_[np.ones(d - 1), 1e-12] @ right)
    assert len(S.description.basis) == d


def test_a_small_column_is_not_flatness():
    S = Polytope.from_vertices([[1, 0, 0], [0, 1, 0], [1, 1, 1e-200]])
    assert_allclose(S.gauge([0, 0, 1e-200]), 3)


def test_basis_is_chosen_after_dividing_by_b():
    S = Polytope([[100, 100], [100, -100], [1, 0], [0, 1]], [1e9, 1e9, 1, 1])
    assert_array_equal(S.description.basis, [2, 3])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_computed_inverse_is_symmetric_enough(dtype):
    M = (normal(40, 8) * np.logspace(-4, 4, 8)).astype(dtype)
    Q = np.linalg.inv(M.T @ M)
    Q[0, 1] = np.nextafter(Q[1, 0], np.inf)
    assert_array_equal(Ellipsoid(metric=Q).description.matrix, (Q.astype(float) + Q.T) / 2)


@pytest.mark.parametrize(
    "Q", [[[2, 0], [1.5, 2]], [[2, 1 + 1e-6], [1, 2]], [[1e20, 0], [0.5, 1e-20]], [[1, 1], [-1, 1]]]
)
@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_an_asymmetric_metric_is_refused(Q, unit):
    with pytest.raises(InvalidArgument, match=r"symmetric, but has .* row 0, column 1"):
        Ellipsoid(metric=unit * np.array(Q))


def test_standard_sets_print_as_they_are_built():
    for text in ("Ellipsoid.ball(3)", "Polytope.box(3)", "Polytope.cross(3)", "FiniteSet.axes(3)"):
        assert repr(from_description(eval(text).description)) == text
    assert repr(Polytope(np.eye(3), 2)) == "Polytope(facets 3×3)"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Polytope([[1, 0], [np.nan, 1]]), r"A has a missing value \(NaN\) at row 1, column 0"),
        (lambda: FiniteSet([[1, -np.inf]]), "V has an infinite value .* at row 0, column 1"),
        (lambda: Ellipsoid(factor=[[1, np.nan], [0, 1]]), "factor .* row 0, column 1"),
        (lambda: Polytope([1, 2]), "A must be a matrix"),
        (lambda: Polytope.from_vertices(np.zeros((0, 2))), "V must be a matrix"),
        (lambda: Polytope(np.eye(2), [1, 0]), "b must be positive, but is 0.0 at index 1"),
        (lambda: Polytope(np.eye(2), [1, 1, 1]), "b must be one number"),
        (lambda: Polytope(np.eye(2), np.inf), "b has an infinite value"),
        (lambda: Polytope([[1e300]], 1e-300), "range of float64"),
        (lambda: Polytope([[1e-300]], 1e300), "range of float64"),
        (lambda: Polytope([[1, 2], [2, 4], [3, 6]]), "unbounded: A has rank 1"),
        (lambda: Polytope([[1, 0], [0, 0]]), "unbounded"),
        (lambda: Polytope([[1, 2]]), "unbounded"),
        (lambda: Polytope.box(0), "d must be between"),
        (lambda: Ellipsoid.ball(2.0), "d must be an integer"),
        (lambda: Ellipsoid(), "exactly one"),
        (lambda: Ellipsoid(factor=[[1]], metric=[[1]]), "exactly one"),
        (lambda: Ellipsoid(metric=[[1, 0]]), "square"),
        (lambda: Ellipsoid(metric=[[1, 0], [0, -1e-300]]), "is indefinite"),
        (lambda: Ellipsoid(metric=[[1, 1e-300], [1e-300, 0]]), "is indefinite"),
        (lambda: Ellipsoid(metric=[[1e-300, 1e300], [1e300, 1e-300]]), "is indefinite"),
        (lambda: Ellipsoid(metric=[[5, 3, 3], [3, 5, -3], [3, -3, 5]]), "is indefinite"),
        (lambda: Ellipsoid(metric=[[1, 1], [1, 1 - 2**-53]]), "is indefinite"),
        (lambda: Ellipsoid(metric=[[1, 1], [1, 1 + 2**-52]]), "flat only up to rounding"),
        (lambda: Polytope(np.ones((2001, 1))), "rows of A is 2,001, past the limit"),
        (lambda: Ellipsoid(factor=np.ones((1, 2001))), "columns of factor is 2,001"),
        (lambda: FiniteSet(np.ones((1, 2001))), "dimension of S, is 2,001"),
        (lambda: FiniteSet(np.ones((10**6 + 1, 1))), "rows of V is 1,000,001"),
        (lambda: Polytope.box(2).norm([1, 2, 3]), "x must have 2 entries"),
        (lambda: Polytope.box(2).gauge([1, np.nan]), "v has a missing value"),
    ],
)
def test_refusals_name_their_cause(build, message):
    with pytest.raises(InvalidArgument, match=message):
        build()


@every_kind
def test_immutable_and_picklable(kind):
    M, x = normal(5, 3), normal(3)
    S = BUILDERS[kind](M)
    before = S.description.matrix.copy()
    M[:] = 0
    for copy in (S, pickle.loads(pickle.dumps(S, protocol=4)), from_description(S.description)):
        assert type(copy) is type(S) and copy.description.kind == kind and len(repr(copy)) < 50
        assert_array_equal(copy.description.matrix, before)
        assert copy.norm(x) == S.norm(x)
        assert not copy.description.matrix.flags.writeable
        with pytest.raises(AttributeError):
            copy.description = None


def test_import_is_light():
    heavy = "{'scipy', 'flint', 'highspy', 'numba', 'pandas', 'dask'}"
    code = f"import sys, exactfl.problem; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "[]"


@pytest.mark.parametrize("noise", [1e-9, 1e-7, 1e-5])
def test_many_norms_at_once_agree_with_each_alone_on_nearly_equal_facets(noise):
    A = np.repeat(normal(30, 12), 3, axis=0) * (1 + noise * normal(90, 12, seed=1))
    S, x = Polytope(A), np.vstack([A, A[:-3] + A[3:], np.eye(12), normal(30, 12)])
    # Each value is attained in S, so none is too high. HiGHS, which takes the small batches, is good to 1e-7 here.
    assert np.abs(S.norm_subgradient(x) @ A.T).max() <= 1 + 1e-9
    assert (S.norm(x) >= (1 - 2e-7) * np.concatenate([S.norm(part) for part in np.array_split(x, 4)])).all()


def test_a_factor_prints_in_the_shape_that_it_was_given():
    assert repr(Ellipsoid(factor=[[1, 0], [0, 1], [1, 1]])) == "Ellipsoid(factor 3×2, rank 2)"
