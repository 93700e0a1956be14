"""Seeded data with a known centre, the usual contaminations, and a standard suite of problems."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from exactfl.data.arrays import KeepsReadOnly, as_floats, as_matrix, as_vectors, read_only, refuse_masked
from exactfl.data.covariance import covariance_root
from exactfl.data.labels import Labels, labels_of, matching_order
from exactfl.data.limits import MAX_BALL_DIMENSION, MAX_MAGNITUDE
from exactfl.data.scalars import as_generator, as_integer, as_positive
from exactfl.errors import InvalidArgument
from exactfl.problem import Problem
from exactfl.sets import Ellipsoid, Polytope, SymmetricSet

__all__ = [
    "Case",
    "Sample",
    "cauchy",
    "coordinated_shift",
    "delete_tail",
    "far_cluster",
    "gaussian",
    "near_cluster",
    "sign_flips",
    "skewed",
    "standard_suite",
    "student_t",
    "two_clusters",
]

_MAX_ROWS = 2**31 - 1
_CLUSTER_WIDTH = 0.01  # In units of the inliers' radius.
_ROWS_PER_BLOCK = 10


@dataclass(frozen=True, eq=False)
class Sample(KeepsReadOnly):
    """Rows with a known centre. Build one from your own data to contaminate it.

    Attributes:
        X: N×d, read-only.
        centre: The clean distribution's mean or, where it has none, its centre of symmetry.
        outliers: For each row, whether a contamination has changed it.
    """

    X: np.ndarray
    centre: np.ndarray
    outliers: np.ndarray = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        X = as_matrix(self.X, "X").copy()
        refuse_masked(self.outliers, "outliers")
        outliers = np.zeros(len(X), dtype=bool) if self.outliers is None else np.array(self.outliers)
        if outliers.shape != (len(X),) or outliers.dtype != bool:
            raise InvalidArgument(f"outliers must hold True or False for each of the {len(X)} rows.")
        centre = _as_vector(self.centre, "centre", X.shape[1], labels_of(self.X))
        vars(self).update(X=read_only(X), centre=read_only(centre), outliers=read_only(outliers))


@dataclass(frozen=True, eq=False)
class Case:
    """A problem, and the centre of the clean distribution behind it."""

    problem: Problem
    centre: np.ndarray


def gaussian(N: int, d: int, *, centre: Any = 0, cov: Any = None, rng: Any = 0) -> Sample:
    """Gaussian rows. The other generators take the same arguments.

    Args:
        N: The number of rows.
        d: The number of columns.
        centre: A number for all coordinates, or one for each.
        cov: A d×d covariance. The default is the identity.
        rng: A seed or a numpy Generator.
    """
    return _generate(N, d, centre, cov, rng, lambda generator, shape: generator.standard_normal(shape))


def student_t(N: int, d: int, *, df: float = 3, centre: Any = 0, cov: Any = None, rng: Any = 0) -> Sample:
    """Elliptical Student t rows with `df` degrees of freedom. For df > 2 their covariance is `cov·df/(df − 2)`."""
    df = as_positive(df, "df")

    def noise(generator: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        normal = generator.standard_normal(shape)
        variances = generator.chisquare(df, (shape[0], 1)) / df
        return normal / np.sqrt(np.maximum(variances, 1e-300))  # With a tiny df they underflow to 0.

    return _generate(N, d, centre, cov, rng, noise)


def cauchy(N: int, d: int, *, centre: Any = 0, cov: Any = None, rng: Any = 0) -> Sample:
    """Independent Cauchy coordinates, times a root of `cov`. There is no mean. `student_t(df=1)` is elliptical."""
    return _generate(N, d, centre, cov, rng, lambda generator, shape: generator.standard_cauchy(shape))


def skewed(N: int, d: int, *, sigma: float = 1, centre: Any = 0, cov: Any = None, rng: Any = 0) -> Sample:
    """Independent log-normal coordinates of shape `sigma`, moved and scaled to mean `centre` and covariance `cov`."""
    sigma = as_positive(sigma, "sigma")
    if not 1e-100 <= sigma <= 10:
        raise InvalidArgument(f"sigma must be between 1e-100 and 10, not {sigma}.")

    def noise(generator: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        return np.expm1(sigma * generator.standard_normal(shape) - sigma**2 / 2) / np.sqrt(np.expm1(sigma**2))

    return _generate(N, d, centre, cov, rng, noise)


def far_cluster(sample: Sample, count: int, *, distance: float = 100, direction: Any = None, rng: Any = 0) -> Sample:
    """Replace random rows by a tight cluster. The other contaminations take the same arguments.

    Args:
        sample: The data. Rows that are outliers already are left alone.
        count: How many rows to change.
        distance: From the centre, in units of the inliers' radius: their median Euclidean distance from the centre.
        direction: Where the contamination pushes. The default is drawn at random.
        rng: A seed or a numpy Generator.
    """
    adversary = _Adversary(sample, count, direction, rng)
    return adversary.replace(adversary.random_rows(), adversary.cluster(adversary.direction, distance))


def near_cluster(sample: Sample, count: int, *, direction: Any = None, rng: Any = 0) -> Sample:
    """Replace random rows by a tight cluster at the inliers' radius, where distance does not give it away."""
    return far_cluster(sample, count, distance=1, direction=direction, rng=rng)


def two_clusters(sample: Sample, count: int, *, distance: float = 10, direction: Any = None, rng: Any = 0) -> Sample:
    """Replace random rows by two clusters at right angles, or on opposite sides if d = 1."""
    adversary = _Adversary(sample, count, direction, rng)
    first = adversary.direction
    other = adversary.generator.standard_normal(len(first))
    second = _unit(other - (other @ first) * first) if len(first) > 1 else -first
    directions = np.array([first, second])[np.arange(adversary.count) % 2]
    return adversary.replace(adversary.random_rows(), adversary.cluster(directions, distance))


def delete_tail(sample: Sample, count: int, *, direction: Any = None, rng: Any = 0) -> Sample:
    """Delete the rows that lie farthest against `direction`. Copies of other inliers take their places, so N stays."""
    adversary = _Adversary(sample, count, direction, rng)
    tail = adversary.tail_rows()
    survivors = np.setdiff1d(adversary.inliers, tail)
    if len(tail) and not len(survivors):
        raise InvalidArgument(f"count must leave at least one of the {len(tail)} inliers.")
    return adversary.replace(tail, sample.X[adversary.generator.choice(survivors, len(tail))])


def sign_flips(sample: Sample, count: int, *, direction: Any = None, rng: Any = 0) -> Sample:
    """Reflect through the centre the rows that lie farthest against `direction`. No distance from it changes."""
    adversary = _Adversary(sample, count, direction, rng)
    tail = adversary.tail_rows()
    return adversary.replace(tail, 2 * sample.centre - sample.X[tail])


def coordinated_shift(
    sample: Sample, count: int, *, distance: float = 0.5, direction: Any = None, rng: Any = 0
) -> Sample:
    """Move random rows by one small vector, so that each still looks like an inlier."""
    adversary = _Adversary(sample, count, direction, rng)
    rows = adversary.random_rows()
    return adversary.replace(rows, sample.X[rows] + adversary.length(distance) * adversary.direction)


def standard_suite(*, seed: int = 0) -> dict[str, Case]:
    """52 small problems that mix every generator, contamination and kind of convex set with both objectives.

    A name reads `generator-contamination-set-objective-K×d`, as in `gaussian-clean-ball-median-15x2`.

    Args:
        seed: Another seed gives the same names with other data and other random sets.
    """
    seed = as_integer(seed, "seed", 0, 2**63 - 1)
    # The cycles have lengths 4, 7, 6 and 5, and two of them slip, so that the combinations keep changing.
    small = [(15, 2), (31, 3), (16, 4), (23, 5), (31, 2)]
    sizes = [small[number % len(small)] for number in range(44)] + 2 * [(63, 2), (63, 3), (127, 2), (101, 3)]
    suite = {}
    for number, (K, d) in enumerate(sizes):
        generate = _GENERATORS[(number + number // 4) % len(_GENERATORS)]
        contaminate = _CONTAMINATIONS[number % len(_CONTAMINATIONS)]
        shape = list(_SETS)[number % len(_SETS)]
        objective = ("median", "interquartile")[(number + number // 6) % 2]
        name = f"{generate.__name__}-{contaminate.__name__ if contaminate else 'clean'}-{shape}-{objective}-{K}x{d}"

        rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
        N = K * _ROWS_PER_BLOCK
        sample = generate(N, d, centre=rng.uniform(-5, 5, d), rng=rng)
        if contaminate:
            # One distant row spoils its block, so there are fewer of those than either objective trims.
            sample = contaminate(sample, K // 5 if contaminate in (far_cluster, two_clusters) else N // 10, rng=rng)
        suite[name] = Case(Problem(sample.X, _SETS[shape](d, rng), K, objective=objective, rng=rng), sample.centre)
    return suite


def _skewed_ellipsoid(d: int, rng: np.random.Generator) -> Ellipsoid:
    """Axes of lengths from 1 to 10, in random directions."""
    return Ellipsoid(factor=np.linalg.qr(rng.standard_normal((d, d)))[0] * np.geomspace(1, 10, d))


def _metric_ellipsoid(d: int, _: np.random.Generator) -> Ellipsoid:
    return Ellipsoid(metric=0.5 ** np.abs(np.subtract.outer(np.arange(d), np.arange(d))))


_GENERATORS: list[Callable[..., Sample]] = [gaussian, student_t, cauchy, skewed]
_CONTAMINATIONS: list[Callable[..., Sample] | None] = [
    None,
    far_cluster,
    near_cluster,
    two_clusters,
    delete_tail,
    sign_flips,
    coordinated_shift,
]
_SETS: dict[str, Callable[[int, np.random.Generator], SymmetricSet]] = {
    "ball": lambda d, _: Ellipsoid.ball(d),
    "box": lambda d, _: Polytope.box(d),
    "cross": lambda d, _: Polytope.cross(d),
    "ellipsoid": lambda d, rng: (_skewed_ellipsoid if d % 2 else _metric_ellipsoid)(d, rng),
    "facets": lambda d, rng: Polytope(rng.standard_normal((3 * d, d)) / np.sqrt(d)),
    "vertices": lambda d, rng: Polytope.from_vertices(rng.standard_normal((3 * d, d)) / np.sqrt(d)),
}


def _generate(
    N: int, d: int, centre: Any, cov: Any, rng: Any, noise: Callable[[np.random.Generator, tuple[int, int]], np.ndarray]
) -> Sample:
    N, d = as_integer(N, "N", 1, _MAX_ROWS), as_integer(d, "d", 1, MAX_BALL_DIMENSION)
    centre = _as_vector(centre, "centre", d, labels_of(cov))
    root = None if cov is None else covariance_root(cov, d)
    rows = noise(as_generator(rng), (N, d))
    return Sample(centre + (rows if root is None else rows @ root.T), centre)


def _as_vector(value: Any, name: str, d: int, columns: Labels | None) -> np.ndarray:
    vector = as_floats(value, name)
    if vector.shape not in ((), (d,)):
        raise InvalidArgument(f"{name} must be a number or have shape ({d},), not {vector.shape}.")
    order = matching_order(labels_of(value), columns, name)
    return np.full(d, vector if order is None else vector[order])


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.hypot.reduce(vector, initial=0)


class _Adversary:
    """The checked arguments of a contamination, and the moves that contaminations share."""

    def __init__(self, sample: Sample, count: int, direction: Any, rng: Any) -> None:
        if not isinstance(sample, Sample):
            raise InvalidArgument(f"sample must be a Sample, such as Sample(X, centre), not {type(sample).__name__}.")
        self.sample = sample
        self.inliers = np.flatnonzero(~sample.outliers)
        self.offsets = sample.X[self.inliers] - sample.centre
        self.count = as_integer(count, "count", 0, len(self.inliers))
        # A stream of its own, or with one seed for both calls the direction would be the sample's first row.
        self.generator = np.random.default_rng(as_generator(rng).integers(2**63, size=2))
        d = len(sample.centre)
        direction = self.generator.standard_normal(d) if direction is None else direction
        direction = as_vectors(direction, "direction", d, None)
        if direction.ndim != 1 or not direction.any():
            raise InvalidArgument("direction must be one vector, and not 0.")
        self.direction = _unit(direction)

    def random_rows(self) -> np.ndarray:
        return self.generator.choice(self.inliers, self.count, replace=False)

    def tail_rows(self) -> np.ndarray:
        return self.inliers[np.argsort(self.offsets @ self.direction, kind="stable")[: self.count]]

    def length(self, distance: float) -> float:
        """`distance` times the inliers' radius."""
        radius = float(np.median(np.hypot.reduce(self.offsets, axis=1, initial=0))) if len(self.offsets) else 0.0
        length = as_positive(distance, "distance", or_zero=True) * radius
        if length > MAX_MAGNITUDE:
            raise InvalidArgument(f"distance puts the outliers past the limit of {MAX_MAGNITUDE:g} in size.")
        return length

    def cluster(self, directions: np.ndarray, distance: float) -> np.ndarray:
        d = len(self.direction)
        jitter = self.length(_CLUSTER_WIDTH) / np.sqrt(d) * self.generator.standard_normal((self.count, d))
        return self.sample.centre + self.length(distance) * directions + jitter

    def replace(self, rows: np.ndarray, values: np.ndarray) -> Sample:
        X, outliers = self.sample.X.copy(), self.sample.outliers.copy()
        X[rows], outliers[rows] = values, True
        return Sample(X, self.sample.centre, outliers)
