"""For each kind of norm, the least radius r with φ ≥ 0 on an ellipsoid that holds S/r, and that ellipsoid.

Each radius is a maximum, so the search follows a smoothed log r². A `smoothing` is about what that adds at most.
"""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import eigh, solve_triangular
from scipy.optimize import brentq
from scipy.special import expit, softmax

from exactfl.search.relaxation.quadratic import Moments, Quadratic

_FLOOR = 1e-3  # The share of an ellipsoid that is round, which keeps it well conditioned.


class Radius(NamedTuple):
    value: float
    margin: float  # φ(u) + margin·(r²·γ(u)² − 1) ≥ 0, so the rule's split is the constant less this
    smoothed: float
    gradient: np.ndarray  # by the quadratic's parameters, and then by the shape's
    factor: np.ndarray
    moments: Moments


class Shape(Protocol):
    parameters: int
    work: float  # of one radius, in about nanoseconds

    def radius(self, quadratic: Quadratic, parameters: np.ndarray, smoothing: float) -> Radius: ...

    def shares(self, parameters: np.ndarray) -> np.ndarray:
        """The witness's share for each facet."""
        return np.zeros(0)


def _short(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The rows in an orthonormal basis of their span, if that is narrower, and the basis."""
    if rows.shape[1] <= len(rows):
        return rows, None
    basis, triangle = np.linalg.qr(rows.T)
    return np.ascontiguousarray(triangle.T), basis


def _ball_work(K: int, width: int) -> float:
    return 4e5 + 200 * K + K * width * (10 + width / 12) + width**2 * (60 + width / 8)


class _Spectrum:
    """φ(u) + τ·‖u‖² ≥ V(τ) = constant − Σ linear_i² / (τ − s_i), along the axes of factorᵀ·factor. So r² = τ / V(τ)."""

    def __init__(self, quadratic: Quadratic, rows: np.ndarray) -> None:
        self.quadratic, self.rows, self.factor = quadratic, rows, quadratic.factor(rows)
        self.values, self.axes = eigh(self.factor.T @ self.factor, driver="evd", check_finite=False)
        self.linear = quadratic.linear(rows) @ self.axes

    def _margin(self, price: float) -> float:
        return self.quadratic.constant - float(self.linear**2 @ (1 / (price - self.values)))

    def _price(self, barrier: float) -> float:
        """The τ that minimises log τ − log V(τ) − barrier·Σ log(1 − s_i/τ)."""
        top, squares = max(self.values[-1], 0.0), self.linear**2
        scale = top + squares.sum() / self.quadratic.constant + 1e-100

        def slope(logarithm: float) -> float:
            price = top + scale * np.exp(logarithm)
            poles, margin = 1 / (price - self.values), self._margin(price)
            return max(margin, 0.0) * (1 - barrier * (self.values @ poles)) - price * (squares @ poles**2)

        return top + scale * np.exp(-25.0 if slope(-25.0) >= 0 else brentq(slope, -25.0, 5.0, xtol=1e-9))

    def radius(self, smoothing: float) -> tuple[Radius, np.ndarray]:
        """Also E with EᵀE = −∂(smoothed)/∂P at P = I, when the ball is uᵀPu ≤ 1."""
        barrier = smoothing / len(self.values)
        price, sharp = self._price(barrier), self._price(barrier / 100)
        margin, poles = self._margin(price), 1 / (price - self.values)
        mean = self.axes @ (self.linear * poles)
        second = np.outer(mean, mean) + (self.axes * (barrier * margin * poles)) @ self.axes.T
        moments = Moments(margin, mean, self.factor @ second)
        gradient = self.quadratic.gradient(self.rows, self.factor, moments)
        smoothed = np.log(price / margin) + barrier * np.log(price * poles).sum()
        by_metric = second * (price / margin) - barrier * np.eye(len(second))
        left = self._margin(sharp)
        return Radius(np.sqrt(sharp / left), left, smoothed, gradient, self.factor, moments), by_metric


class Ball(Shape):
    parameters = 0

    def __init__(self, rows: np.ndarray) -> None:
        self.rows = _short(rows)[0]
        self.work = _ball_work(*self.rows.shape)

    def radius(self, quadratic: Quadratic, parameters: np.ndarray, smoothing: float) -> Radius:
        return _Spectrum(quadratic, self.rows).radius(smoothing)[0]


class Facets(Shape):
    """S lies in Σ p_i·<facet_i, u>² ≤ 1 for any probabilities p. The parameters are their logarithms."""

    def __init__(self, rows: np.ndarray, facets: np.ndarray) -> None:
        (K, d), self.rows, self.facets, self.parameters = rows.shape, rows, facets, len(facets)
        self._is_box = np.array_equal(facets, np.eye(d))
        whitening = 0 if self._is_box else d * d * (2 * len(facets) + K) / 15
        self.work = _ball_work(K, min(K, d)) + whitening + K * d * (10 + min(K, d) / 4)

    def _whitened(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The rows, and unless they are a box's the facets times √p, in coordinates where the ellipsoid is a ball."""
        if self._is_box:
            return self.rows / np.sqrt(shares), None
        facets = np.sqrt(shares)[:, None] * self.facets
        lower = np.linalg.cholesky(facets.T @ facets)
        inverse = solve_triangular(lower, np.eye(len(lower)), lower=True, check_finite=False).T
        return self.rows @ inverse, facets @ inverse

    def shares(self, parameters: np.ndarray) -> np.ndarray:
        return (1 - _FLOOR) * softmax(parameters) + _FLOOR / len(parameters)

    def radius(self, quadratic: Quadratic, parameters: np.ndarray, smoothing: float) -> Radius:
        shares, free = self.shares(parameters), softmax(parameters)
        rows, facets = self._whitened(shares)
        rows, basis = _short(rows)
        radius, by_metric = _Spectrum(quadratic, rows).radius(smoothing)
        facets = basis if facets is None else facets if basis is None else facets @ basis
        falls = (by_metric.diagonal() if facets is None else np.einsum("ij,ij->i", facets @ by_metric, facets)) / shares
        return radius._replace(gradient=np.append(radius.gradient, (1 - _FLOOR) * free * (free @ falls - falls)))


class Vertices(Shape):
    """With 2·|x| ≤ κ + x²/κ, φ ≥ 0 on the ellipsoid ‖factor·u‖² + <linear, u>²/κ ≤ constant − κ.

    Column i of the rows holds the heights at vertex i. The one parameter is the logit of κ's share of the constant.
    """

    parameters = 1

    def __init__(self, rows: np.ndarray) -> None:
        self.rows, self.work = rows, 3e5 + 200 * len(rows) + 12.0 * rows.size

    def radius(self, quadratic: Quadratic, parameters: np.ndarray, smoothing: float) -> Radius:
        factor, linear = quadratic.factor(self.rows), quadratic.linear(self.rows)
        share = float(expit(parameters[0]))
        split, margin = share * quadratic.constant, (1 - share) * quadratic.constant
        squares = np.einsum("ki,ki->i", factor, factor) + linear**2 / split + 1e-200
        power, top = np.log(1 + len(squares)) / smoothing, squares.max()
        powers = (squares / top) ** power
        second = margin * powers / (powers.sum() * squares)
        moments = Moments(margin, second * linear / split, factor * second)
        # That gradient holds κ fixed, but κ moves with the constant.
        by_split = (1 - second @ linear**2 / split**2) / margin
        still = Moments(-1 / (share * by_split), np.zeros_like(linear), np.zeros_like(factor))
        gradient = quadratic.gradient(self.rows, factor, moments) + quadratic.gradient(self.rows, factor, still)
        smoothed = np.log(top / margin) + np.log(powers.sum()) / power
        gradient = np.append(gradient, by_split * split * (1 - share))
        return Radius(np.sqrt(top / margin), margin, smoothed, gradient, factor, moments)
