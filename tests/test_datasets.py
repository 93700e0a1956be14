"""The generators against their distributions, and the contaminations against their definitions."""

import numpy as np
import pytest
from scipy import stats

from exactfl import datasets
from exactfl.errors import InvalidArgument

GENERATORS = [datasets.gaussian, datasets.student_t, datasets.cauchy, datasets.skewed]
CONTAMINATIONS = [
    datasets.far_cluster,
    datasets.near_cluster,
    datasets.two_clusters,
    datasets.delete_tail,
    datasets.sign_flips,
    datasets.coordinated_shift,
]
LOGNORMAL = stats.lognorm(1)
LAWS = [
    stats.norm(),
    stats.t(3),
    stats.cauchy(),
    stats.lognorm(1, loc=-LOGNORMAL.mean() / LOGNORMAL.std(), scale=1 / LOGNORMAL.std()),
]
CLEAN = datasets.gaussian(200, 3, centre=[5, 0, -5])
RADIUS = np.median(np.linalg.norm(CLEAN.X - CLEAN.centre, axis=1))
UP = np.array([0.0, 0, 1])


@pytest.mark.parametrize(("generate", "law"), list(zip(GENERATORS, LAWS, strict=True)))
def test_marginals_follow_their_laws(generate, law):
    sample = generate(5000, 2, centre=[3, -1], cov=np.diag([4, 9]), rng=1)
    assert sample.centre.tolist() == [3, -1] and not sample.outliers.any() and not sample.X.flags.writeable
    for column in ((sample.X - sample.centre) / [2, 3]).T:
        assert stats.kstest(column, law.cdf).pvalue > 0.01
    assert np.array_equal(generate(5, 2, rng=7).X, generate(5, 2, rng=7).X)
    assert not np.array_equal(generate(5, 2, rng=7).X, generate(5, 2, rng=8).X)


def test_covariance():
    cov = np.array([[2, -1], [-1, 1]])
    np.testing.assert_allclose(np.cov(datasets.gaussian(50_000, 2, cov=cov).X.T), cov, atol=0.04)
    np.testing.assert_allclose(np.cov(datasets.student_t(50_000, 2, df=10, cov=cov).X.T), 1.25 * cov, atol=0.06)


@pytest.mark.parametrize("contaminate", CONTAMINATIONS)
@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("count", [0, 20])
def test_exactly_the_marked_rows_change(contaminate, d, count):
    clean = datasets.student_t(100, d, centre=2)
    spoiled = contaminate(clean, count)
    assert np.array_equal((spoiled.X != clean.X).any(axis=1), spoiled.outliers)
    assert spoiled.outliers.sum() == count and np.array_equal(spoiled.centre, clean.centre)
    assert contaminate(spoiled, 5).outliers.sum() == count + 5


def offsets_of_outliers(sample):
    return (sample.X - sample.centre)[sample.outliers]


def test_clusters_lie_where_they_say():
    for contaminate, distance in [(datasets.far_cluster, 100), (datasets.near_cluster, 1)]:
        offsets = offsets_of_outliers(contaminate(CLEAN, 10, direction=7 * UP))
        assert np.abs(offsets / RADIUS - distance * UP).max() < 0.03
    offsets = offsets_of_outliers(datasets.two_clusters(CLEAN, 10, direction=UP)) / RADIUS
    np.testing.assert_allclose(np.linalg.norm(offsets, axis=1), 10, atol=0.03)
    np.testing.assert_allclose(np.sort(offsets @ UP), [0] * 5 + [10] * 5, atol=0.03)
    assert datasets.far_cluster(CLEAN, 1, distance=1e300, direction=UP).X.max() == pytest.approx(1e300 * RADIUS)


def test_tails_and_shifts():
    heights = np.sort(CLEAN.X @ UP)
    deleted = datasets.delete_tail(CLEAN, 20, direction=UP)
    assert set(deleted.X @ UP) == set(heights[20:])
    flipped = datasets.sign_flips(CLEAN, 20, direction=UP)
    assert (CLEAN.X @ UP)[flipped.outliers].max() == heights[19]
    np.testing.assert_allclose(offsets_of_outliers(flipped), (CLEAN.centre - CLEAN.X)[flipped.outliers])
    shifted = datasets.coordinated_shift(CLEAN, 20, direction=UP)
    np.testing.assert_allclose((shifted.X - CLEAN.X)[shifted.outliers], np.tile(RADIUS / 2 * UP, (20, 1)))


def test_standard_suite_is_varied_and_repeatable():
    suite, again, other = datasets.standard_suite(), datasets.standard_suite(), datasets.standard_suite(seed=1)
    assert len(suite) == 52 and list(suite) == list(other)
    for name, case in suite.items():
        problem = case.problem
        assert name.endswith(f"{problem.objective}-{problem.K}x{problem.d}") and case.centre.shape == (problem.d,)
        assert np.array_equal(problem.block_means, again[name].problem.block_means)
        assert not np.array_equal(problem.block_means, other[name].problem.block_means)
    kinds = {(case.problem.S.description.kind, case.problem.objective) for case in suite.values()}
    assert len(kinds) == 5 * 2
    assert len({tuple(name.split("-")[:2]) for name in suite}) >= 24


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("N", lambda: datasets.gaussian(0, 2)),
        ("d", lambda: datasets.cauchy(5, 2.0)),
        ("centre", lambda: datasets.gaussian(5, 2, centre=[1, 2, 3])),
        ("cov", lambda: datasets.gaussian(5, 2, cov=[[1, 2], [2, 1]])),
        ("rng", lambda: datasets.gaussian(5, 2, rng=-1)),
        ("df", lambda: datasets.student_t(5, 2, df=0)),
        ("sigma", lambda: datasets.skewed(5, 2, sigma=100)),
        ("sample", lambda: datasets.far_cluster(CLEAN.X, 1)),
        ("count", lambda: datasets.sign_flips(CLEAN, 201)),
        ("count", lambda: datasets.delete_tail(CLEAN, 200)),
        ("direction", lambda: datasets.near_cluster(CLEAN, 1, direction=[0, 0, 0])),
        ("distance", lambda: datasets.far_cluster(CLEAN, 1, distance=1e308)),
        ("outliers", lambda: datasets.Sample(CLEAN.X, 0, [True])),
        ("seed", lambda: datasets.standard_suite(seed=-1)),
    ],
)
def test_bad_arguments_are_named(name, call):
    with pytest.raises(InvalidArgument, match=name):
        call()
