"""What the paper proves about its estimators on contaminated data: Theorems 5 and 6."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from exactfl.data.covariance import covariance_root
from exactfl.data.scalars import MAX_COUNT, as_integer, as_positive, as_probability
from exactfl.sets import SymmetricSet
from exactfl.theory.variance import largest_deviation
from exactfl.theory.width import centred_rows, rademacher_complexity

# Theorem 5 needs K > 16·outliers, and then fails with probability exp(−K/512).
BLOCKS_PER_OUTLIER = 16
BLOCKS_PER_NAT = 512


@dataclass(frozen=True)
class Guarantee:
    """If `holds`, the error in the S-norm is at most `error_bound`, except with `failure_probability`.

    Attributes:
        rate: The paper's rate. `float()` gives it.
        error_bound: What the theorem makes of that rate.
        failure_probability: At most this.
        unmet: Each of the theorem's numerical conditions that fails, in words. Those on the distribution are yours.
        standard_error: That of the rate's sampled term, if it has one.
    """

    rate: float
    error_bound: float
    failure_probability: float
    unmet: tuple[str, ...] = ()
    standard_error: float = 0.0

    @property
    def holds(self) -> bool:
        """Whether the theorem's numerical conditions are met."""
        return not self.unmet

    def __float__(self) -> float:
        return self.rate


def rademacher_rate(
    S: SymmetricSet,
    X: Any,
    K: int,
    *,
    outliers: int = 0,
    cov: Any = None,
    centre: Any = None,
    samples: int = 1000,
    rng: Any = 0,
) -> Guarantee:
    """Equation 13, `max(64·complexity/√N, 8σ·√(K/N))`, and Theorem 5, which covers both objectives.

    If K does not divide N, each block is charged as the smallest one, which raises the rate a little.

    Args:
        S: The set.
        X: The N×d rows before contamination, from which `rademacher_complexity` is estimated.
        K: The number of blocks.
        outliers: How many rows an adversary may then change. The theorem needs K > 16·outliers.
        cov: A bound on the rows' covariance. The default is their own second moment about `centre`.
        centre: The true mean. The default is the rows' own.
        samples: For `rademacher_complexity`.
        rng: For `rademacher_complexity`.
    """
    S, offsets, columns = centred_rows(S, X, centre)
    N = len(offsets)
    K, outliers = as_integer(K, "K", 1, N), as_integer(outliers, "outliers", 0, N)
    if cov is None:
        root = np.transpose(np.linalg.qr(offsets / math.sqrt(N), mode="r"))
    else:
        root = covariance_root(cov, S.d, columns)
    complexity = rademacher_complexity(S, offsets, centre=np.zeros(S.d), samples=samples, rng=rng)

    # A block's mean gives each row a weight of at most 1/smallest. By the contraction principle, the proof of
    # Lemma 1 then stands with K·smallest for N in both denominators.
    smallest = N // K
    factor = 64 * math.sqrt(N) / (K * smallest)
    rate = max(factor * complexity.value, 8 * largest_deviation(S.support, root).upper / math.sqrt(smallest))
    needed = BLOCKS_PER_OUTLIER * outliers
    unmet = () if needed < K else (f"K = {K} must exceed {BLOCKS_PER_OUTLIER}·outliers = {needed}",)
    return Guarantee(rate, 2 * rate, math.exp(-K / BLOCKS_PER_NAT), unmet, factor * complexity.standard_error)


def location_rate(
    N: int, d: int, K: int, delta: float, *, C0: float, c0: float, c1: float, outliers: int = 0
) -> Guarantee:
    """Equation 14, `(C0·(√(d + 1) + √u)/√N + outliers/√(KN))/c1` for u = log(1/δ), and Theorem 6.

    It is about the median objective, and needs no moments.

    Args:
        N: The number of rows.
        d: The number of columns.
        K: The number of blocks. The theorem needs it to divide N.
        delta: The probability of a larger error.
        C0: The absolute constant of the Vapnik–Chervonenkis inequality (28), which the paper does not give.
        c0: Assumption 3 holds for r up to this.
        c1: Assumption 3's slope: a normalised block sum exceeds r along v with probability at most 1/2 − c1·r.
        outliers: How many rows an adversary may change.
    """
    N, outliers, sampling = _sampling_term(N, d, delta, C0, outliers)
    K, c0, c1 = as_integer(K, "K", 1, N), as_positive(c0, "c0"), as_positive(c1, "c1")
    rate = (sampling + outliers / math.sqrt(K * N)) / c1
    unmet = [f"K = {K} must divide N = {N}"] if N % K else []
    used = sampling * math.sqrt(N / K) + outliers / K
    if used > c0 * c1:
        unmet.append(f"C0·(√(d + 1) + √u)/√K + outliers/K = {used:.4g} must be at most c0·c1 = {c0 * c1:.4g}")
    return Guarantee(rate, 2 * rate, float(delta), tuple(unmet))


def cauchy_rate(N: int, d: int, delta: float, *, C0: float, outliers: int = 0) -> Guarantee:
    """Equation 16, `2·C0·(√(d + 1) + √u)/√N + 2π·outliers/N` for u = log(1/δ).

    It bounds the ℓ∞ error of the coordinate-wise median of rows with standard Cauchy coordinates. It is
    `location_rate` at K = N, c0 = 1 and c1 = 1/(2π), so this `C0` is π times that one. The rate is not doubled,
    because the objective's minimum is 0 here. The other arguments are those of `location_rate`.
    """
    N, outliers, sampling = _sampling_term(N, d, delta, C0, outliers)
    rate = 2 * sampling + 2 * math.pi * outliers / N
    unmet = () if rate <= 1 else (f"the rate, {rate:.4g}, must be at most c0 = 1",)
    return Guarantee(rate, rate, float(delta), unmet)


def _sampling_term(N: int, d: int, delta: float, C0: float, outliers: int) -> tuple[int, int, float]:
    """N and `outliers` once checked, and `C0·(√(d + 1) + √u)/√N`."""
    N, d = as_integer(N, "N", 1, MAX_COUNT), as_integer(d, "d", 1, MAX_COUNT)
    u = -math.log(as_probability(delta, "delta"))
    term = as_positive(C0, "C0") * (math.sqrt(d + 1) + math.sqrt(u)) / math.sqrt(N)
    return N, as_integer(outliers, "outliers", 0, N), term
