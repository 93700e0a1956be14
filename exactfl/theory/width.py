"""How large a set is to noise: its Gaussian mean width, its Rademacher complexity and its entropy."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import numpy as np

from exactfl.data.arrays import as_vectors
from exactfl.data.covariance import covariance_root
from exactfl.data.labels import Labels, first_named
from exactfl.data.rows import Rows
from exactfl.data.scalars import as_generator, as_integer
from exactfl.errors import InvalidArgument
from exactfl.problem import set_for
from exactfl.sets import SymmetricSet
from exactfl.sets.base import Norm, check_set
from exactfl.sets.ellipsoid import ProductLength
from exactfl.sets.polyhedral import LeastCombination

_ENTRIES_AT_ONCE = 2**20
_MOST_SAMPLES = 10**8


@dataclass(frozen=True)
class Expectation:
    """An expected value. `float()` gives `value`.

    Attributes:
        value: A Monte Carlo mean, or the result of a formula.
        standard_error: That of the mean, and 0 for a formula.
    """

    value: float
    standard_error: float

    def __float__(self) -> float:
        return self.value


def gaussian_width(S: SymmetricSet, cov: Any, *, samples: int = 20_000, rng: Any = 0) -> Expectation:
    """The Gaussian mean width of `cov^(1/2)·S`: the expected S-norm of a centred Gaussian with covariance `cov`.

    An ellipsoid and a linear image of a box have formulas. Any other set is sampled.

    Args:
        S: The set.
        cov: The d×d covariance, which may be singular.
        samples: How many directions to sample.
        rng: Their seed or numpy Generator.
    """
    root = root_for(S, cov)
    samples, generator = as_integer(samples, "samples", 2, _MOST_SAMPLES), as_generator(rng)
    if (width := _width_formula(S.support, root)) is not None:
        return Expectation(width, 0.0)

    # A Gaussian's length is independent of its direction, so only the direction needs sampling.
    length = math.sqrt(2) * math.exp(math.lgamma((S.d + 1) / 2) - math.lgamma(S.d / 2))

    def draw(count: int) -> np.ndarray:
        normal = generator.standard_normal((count, S.d))
        return length * normal / np.linalg.norm(normal, axis=1, keepdims=True) @ root.T

    return _expected_norm(S, draw, samples, S.d)


def rademacher_complexity(
    S: SymmetricSet, X: Any, *, centre: Any = None, samples: int = 1000, rng: Any = 0
) -> Expectation:
    """The expected S-norm of `Σ ε_i·(X_i − centre)/√N` over random signs ε_i, for these rows.

    The paper's complexity also averages over the rows, so this estimates it only if they are clean.

    Args:
        S: The set.
        X: N×d rows.
        centre: Their true mean. The default is their own mean.
        samples: How many vectors of signs to sample.
        rng: Their seed or numpy Generator.
    """
    S, offsets, _ = centred_rows(S, X, centre)
    samples, generator = as_integer(samples, "samples", 2, _MOST_SAMPLES), as_generator(rng)
    N = len(offsets)

    def draw(count: int) -> np.ndarray:
        signs = 2 * generator.integers(2, size=(count, N), dtype=np.int8) - 1
        return signs / math.sqrt(N) @ offsets

    return _expected_norm(S, draw, samples, max(N, S.d))


def entropy_bound(cov: Any, *, S: SymmetricSet | None = None) -> float:
    """Equation 3: `sqrt(max_k k·(λ_1⋯λ_k)^(1/k))`, for the eigenvalues of `cov` in decreasing order.

    Up to an absolute constant it is the entropy term of the lower bound that the Gaussian width improves on.

    Args:
        cov: The covariance.
        S: An ellipsoid to use in place of the Euclidean ball.
    """
    if S is None:
        axes = np.linalg.svd(covariance_root(cov), compute_uv=False)
    else:
        root = root_for(S, cov)
        if not isinstance(S.support, ProductLength):
            raise InvalidArgument("S must be an Ellipsoid: equation 3 gives the entropy of no other set.")
        axes = S.support.semi_axes(root)
    logarithms = np.log(axes[axes > 0])
    counts = np.arange(1, len(logarithms) + 1)
    return float((np.sqrt(counts) * np.exp(np.cumsum(logarithms) / counts)).max(initial=0))


def root_for(S: SymmetricSet, cov: Any) -> np.ndarray:
    """A root of the covariance, in the order of S's coordinates."""
    check_set(S)
    return covariance_root(cov, S.d, S.labels)


def centred_rows(S: SymmetricSet, X: Any, centre: Any) -> tuple[SymmetricSet, np.ndarray, Labels | None]:
    """S in the order of X's columns; X less `centre`, or less its own mean; and the names of the columns."""
    rows = Rows.of(X)
    S = set_for(S, rows)
    columns = first_named(rows.columns, S.labels)
    array = np.concatenate([chunk for _, chunk in rows.chunks()])
    rows.check(0, array)
    point = (array / len(array)).sum(axis=0) if centre is None else as_vectors(centre, "centre", S.d, columns)
    if point.ndim != 1:
        raise InvalidArgument(f"centre must have shape ({S.d},), not {point.shape}.")
    return S, array - point, columns


@singledispatch
def _width_formula(norm: Norm, root: np.ndarray) -> float | None:
    return None


@_width_formula.register
def _(norm: ProductLength, root: np.ndarray) -> float:
    return _expected_length(norm.semi_axes(root))


@_width_formula.register
def _(norm: LeastCombination, root: np.ndarray) -> float | None:
    """With d facets the norm is ‖A⁻ᵀx‖₁, a sum of absolute values of Gaussians."""
    if len(norm.span.other_rows):
        return None
    return math.sqrt(2 / math.pi) * float(np.hypot.reduce(norm.span.coordinates(root.T)[0], initial=0).sum())


def _expected_norm(S: SymmetricSet, draw: Callable[[int], np.ndarray], samples: int, entries: int) -> Expectation:
    """The mean S-norm of `samples` vectors, each of which takes `entries` numbers to draw."""
    batch = max(1, _ENTRIES_AT_ONCE // entries)
    values = np.concatenate([S.norm(draw(min(batch, samples - first))) for first in range(0, samples, batch)])
    unit = float(values.max()) or 1.0
    values /= unit
    return Expectation(unit * float(values.mean()), unit * float(values.std(ddof=1)) / math.sqrt(samples))


def _expected_length(axes: np.ndarray) -> float:
    """E√Q for `Q = Σ (axes_j·g_j)²`, from `√q = ∫ (1 − e^(−tq))·t^(−3/2) dt / (2√π)`.

    In log t the integrand is analytic and decays exponentially, so the trapezoid rule is exact to rounding.
    """
    if not axes.any():
        return 0.0
    spacing = 0.25
    times = np.exp(np.arange(-90, 80, spacing))  # Beyond these ends, the tails are below rounding.
    log_laplace = -np.log1p(2 * np.outer(times, (axes / axes[0]) ** 2)).sum(axis=1) / 2
    return float(axes[0] * spacing * (-np.expm1(log_laplace) / np.sqrt(times)).sum() / (2 * math.sqrt(math.pi)))
