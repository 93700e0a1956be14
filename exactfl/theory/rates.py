"""The best possible error on Gaussian data: the paper's Section 2."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from exactfl.data.covariance import covariance_root
from exactfl.data.scalars import MAX_COUNT, as_integer, as_probability
from exactfl.errors import InvalidArgument
from exactfl.sets import SymmetricSet
from exactfl.theory.variance import weak_variance
from exactfl.theory.width import gaussian_width

_WIDTH_CONSTANT = math.sqrt(math.log(2) / math.log(5 / 4)) / 24
_DEVIATION_CONSTANT = 1 / 12


@dataclass(frozen=True)
class Rate:
    """A bound on the error in the S-norm, and its two terms. `float()` gives `value`.

    Attributes:
        value: The larger term, or their sum, as the formula has it.
        complexity: The term that measures the size of S.
        deviation: The term that pays for confidence.
        standard_error: That of `complexity`, if it was sampled.
    """

    value: float
    complexity: float
    deviation: float
    standard_error: float = 0.0

    def __float__(self) -> float:
        return self.value


def minimax_rate(S: SymmetricSet, cov: Any, N: int, delta: float, *, samples: int = 20_000, rng: Any = 0) -> Rate:
    """Equation 5: `max(width, σ·√log(1/δ))/√N`, where σ is the upper end of `weak_variance`.

    Args:
        S: The set.
        cov: The covariance of one row.
        N: The number of rows.
        delta: The probability of a larger error.
        samples: For `gaussian_width`.
        rng: For `gaussian_width`.
    """
    root_N, confidence = _checked(N, delta)
    width = gaussian_width(S, cov, samples=samples, rng=rng)
    complexity, deviation = width.value / root_N, weak_variance(S, cov).upper * confidence / root_N
    return Rate(max(complexity, deviation), complexity, deviation, width.standard_error / root_N)


def mean_upper_bound(S: SymmetricSet, cov: Any, N: int, delta: float, *, samples: int = 20_000, rng: Any = 0) -> Rate:
    """Equation 4: on Gaussian rows, the mean errs by more than `(width + σ·√(2·log(1/δ)))/√N` with probability ≤ δ.

    The paper leaves out the 2. The arguments are those of `minimax_rate`.
    """
    rate = minimax_rate(S, cov, N, delta, samples=samples, rng=rng)
    deviation = math.sqrt(2) * rate.deviation
    return Rate(rate.complexity + deviation, rate.complexity, deviation, rate.standard_error)


def minimax_lower_bound(
    S: SymmetricSet, cov: Any, N: int, delta: float, *, samples: int = 20_000, rng: Any = 0
) -> Rate:
    """Theorem 3: no estimator has a smaller error on Gaussian rows, for every mean, with probability 1 − δ.

    It is `max(√(log 2/log(5/4))·width/24, σ·√log(1/δ)/12)/√N`, where σ is the lower end of `weak_variance`.
    The arguments are those of `minimax_rate`, with δ ≤ 1/4.
    """
    root_N, confidence = _checked(N, delta, largest=0.25)
    width = gaussian_width(S, cov, samples=samples, rng=rng)
    complexity = _WIDTH_CONSTANT * width.value / root_N
    deviation = _DEVIATION_CONSTANT * weak_variance(S, cov).lower * confidence / root_N
    return Rate(max(complexity, deviation), complexity, deviation, _WIDTH_CONSTANT * width.standard_error / root_N)


def euclidean_lower_bound(cov: Any, N: int, delta: float) -> Rate:
    """Theorem 4: `minimax_lower_bound` for the Euclidean norm, with `√(trace(cov)/2)` in place of the width."""
    root_N, confidence = _checked(N, delta, largest=0.25)
    axes = np.linalg.svd(covariance_root(cov), compute_uv=False)
    complexity = _WIDTH_CONSTANT * math.hypot(*axes) / math.sqrt(2) / root_N
    deviation = _DEVIATION_CONSTANT * float(axes[0]) * confidence / root_N
    return Rate(max(complexity, deviation), complexity, deviation)


def _checked(N: int, delta: float, largest: float = 1) -> tuple[float, float]:
    """√N and √log(1/δ)."""
    delta = as_probability(delta, "delta")
    if delta > largest:
        raise InvalidArgument(f"delta must be at most {largest} for this bound to hold, not {delta}.")
    return math.sqrt(as_integer(N, "N", 1, MAX_COUNT)), math.sqrt(-math.log(delta))
