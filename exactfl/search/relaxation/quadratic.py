"""The witness of the spectral rule, as a concave quadratic in the heights of the blocks.

For weights a ≥ 0 and multipliers λ > 0, let

    φ(h) = the least of  Σ 2·a_k·b_k·(1 − h_k) − λ_k·b_k·(1 − b_k)  over real b that fit the node and sum to K − t

Wherever φ(h) ≥ 0, every choice of blocks has an a-weighted mean height of at most 1. So H ≤ r if φ ≥ 0 at
h_k = <z_k, u> for every u in S/r. In closed form, φ = constant − 2·<linear, u> − ‖factor·u‖².
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from exactfl.certificate.format.opcodes import DROPPED, FREE, KEPT
from exactfl.certificate.rules.spectral import lightest_choice
from exactfl.runtime import tuning

_CAP_SLACK = 1e-8
_WIDEST_SHIFT = 80.0
_UNCAPPED_TOTAL = 0.5  # With one middle block there are no caps, and the weights are kept well below 1.


class Moments(NamedTuple):
    """How the radius depends on φ: log r² falls by the mean rise of φ over some distribution of u, over `margin`."""

    margin: float
    mean: np.ndarray
    factor_by_second: np.ndarray  # `factor` times the second moment


class Quadratic:
    """From free parameters: the logits of the weights, and the logarithms of the multipliers over the mean weight.

    A far block's row is shrunk by its `mass`, and its `weights` entry is on that row, so a = weights·mass.
    All logits are shifted alike until the weights are just within the caps.
    """

    def __init__(self, parameters: np.ndarray, mass: np.ndarray, marks: np.ndarray, trim: int) -> None:
        K, free = len(mass), marks == FREE
        logits = np.where((marks == DROPPED) | (free & (mass < tuning.LEAST_FREE_MASS)), -np.inf, parameters[:K])
        self.mass, self._lightest = mass, lightest_choice(expit(logits) * mass, marks, trim)
        for _ in range(4):  # Where masses differ, a shift can change which choice is the lightest.
            shift = _shift_to_caps(logits[self._lightest], mass[self._lightest], K - 2 * trim)
            self.weights = expit(logits + shift)
            self.a = a = self.weights * mass
            lightest, self._lightest = a[self._lightest].sum(), lightest_choice(a, marks, trim)
            if K - 2 * trim == 1 or a[self._lightest].sum() >= lightest * (1 - _CAP_SLACK / 4):
                break
        self.multipliers = np.exp(parameters[K : 2 * K]) * a.mean()
        self._give = free / self.multipliers
        total = self._give.sum() or 1.0
        self._shares, self._roots = self._give / total, np.sqrt(self._give)
        least = np.where(free, 0.5 - a * self._give, marks == KEPT)
        self.threshold = float((K - trim - least.sum()) / total)
        self._least = least = least + self.threshold * self._give  # The least b where h = 0.
        self.constant = float(least @ (2 * a - self.multipliers * (1 - least)))

    def linear(self, rows: np.ndarray) -> np.ndarray:
        return (self.weights * self._least) @ rows

    def factor(self, rows: np.ndarray) -> np.ndarray:
        factor = self.weights[:, None] * rows
        factor -= self._shares @ factor
        factor *= self._roots[:, None]
        return factor

    def gradient(self, rows: np.ndarray, factor: np.ndarray, moments: Moments) -> np.ndarray:
        """Of log r², by the free parameters. The least b is `_least + factor·u / √λ`, and may be held fixed."""
        weights, mass, least, by_second = self.weights, self.mass, self._least, moments.factor_by_second
        drift = factor @ moments.mean * self._roots
        by_heights = least * (rows @ moments.mean) + np.einsum("kj,kj->k", by_second, rows) * self._roots
        squares = least * (least + 2 * drift) + np.einsum("kj,kj->k", by_second, factor) * self._give
        by_logarithms = self.multipliers * (squares - least - drift)
        slopes = weights * (1 - weights)
        by_logits = slopes * (2 * (mass * (least + drift) - by_heights) + mass * (by_logarithms.sum() / self.a.sum()))
        held = (slopes * mass)[self._lightest]
        if held.any():
            by_logits[self._lightest] -= by_logits.sum() / held.sum() * held
        return np.concatenate([by_logits, by_logarithms]) / -moments.margin

    def ties(self, factor: np.ndarray, moments: Moments) -> np.ndarray:
        """For each block, the variance of its b times the sum of its squared covariances with all of them."""
        right = factor * self._roots[:, None]
        left = moments.factor_by_second * self._roots[:, None] - np.outer(right @ moments.mean, moments.mean)
        spread = left @ (right.T @ right) if len(left) > left.shape[1] else left @ right.T @ right
        return np.einsum("kj,kj->k", left, right) * np.einsum("kj,kj->k", spread, left)


def _shift_to_caps(logits: np.ndarray, mass: np.ndarray, middle: int) -> float:
    """With it the lightest choice weighs `middle`, and no weight is above 1. With no room to spare, all are 1."""

    total = middle * (1 + _CAP_SLACK) if middle > 1 else _UNCAPPED_TOTAL

    def excess(shift: float) -> float:
        return float(expit(logits + shift) @ mass) - total

    if excess(_WIDEST_SHIFT) <= 0:
        return _WIDEST_SHIFT
    return brentq(excess, -_WIDEST_SHIFT, _WIDEST_SHIFT)
