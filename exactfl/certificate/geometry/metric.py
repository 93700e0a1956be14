"""The ellipsoid with ‖x‖_S² = xᵀQx. Its directions are u = Qc, with γ_S(u) = ‖c‖_S.

Q has no exact factor, so M is a near one whose error is part of the enclosure.
"""

from __future__ import annotations

import numpy as np

from exactfl.certificate.geometry.base import (
    EUCLIDEAN,
    Geometry,
    enclosed_row,
    norm_bounds,
)
from exactfl.errors import InvalidCertificate
from exactfl.numerics.enclosure import OUTWARD, Enclosure, refine
from exactfl.numerics.rationals import (
    ZERO,
    Budget,
    LinearSystem,
    Rational,
    TooMuchWork,
    enclose,
    exactly,
    matrix_of,
    modular_rank,
    root_up,
)

_RANK_ALLOWANCE = 1 << 15  # For each entry of the metric. It is spent once for a whole file, so it can be generous.


class MetricGeometry(Geometry):
    order, smooth, has_exact_map = EUCLIDEAN, True, False

    def _coordinates(self) -> Enclosure:
        self._whitener, coordinates = _whitened(self.description.matrix, self.description.basis)
        return coordinates

    @property
    def coefficients(self) -> int:
        return self.d

    def embed_exactly(self, point: np.ndarray) -> tuple[Enclosure, int]:
        enclosed, exponent = enclosed_row(self.on_basis(point))
        row, more = self.embed(enclosed)
        return row, exponent + int(more[0])

    def coefficients_of(self, directions: np.ndarray) -> np.ndarray:
        coefficients = np.zeros((len(directions), self.d))
        coefficients[:, self.description.basis] = directions @ self._whitener.T
        return coefficients

    def normalised_of(self, coefficients: np.ndarray) -> np.ndarray:
        return self._times_map(enclose(coefficients)).high

    def on_basis(self, coefficients: np.ndarray) -> np.ndarray:
        """The row with the same product with Q that is 0 off the basis."""
        if self.rank == self.d:
            return coefficients
        basis, result = self.description.basis, np.full(coefficients.shape, ZERO)
        block = matrix_of(self.description.matrix[np.ix_(basis, basis)])
        result[0, basis] = block.solve(matrix_of(self.normalised_exactly(coefficients, Budget())[:, basis].T)).entries()
        return result

    def gauges(self, coefficients: Enclosure) -> tuple[np.ndarray, np.ndarray]:
        return norm_bounds(self._times_map(coefficients), EUCLIDEAN)

    def gauge_exactly(self, coefficients: np.ndarray, slope: np.ndarray | None = None) -> Rational:
        return self.norms_exactly(coefficients[None], Budget())[0]

    def norms_exactly(self, points: np.ndarray, budget: Budget) -> list[Rational]:
        return list(map(root_up, (self.normalised_exactly(points, budget) * points).sum(axis=1)))


def _whitened(metric: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, Enclosure]:
    """With ‖WᵀQ_BB·W − I‖ ≤ ε < 1 and rank Q = |B|, Q is semidefinite and ‖x‖_S ≤ (1 + ε)·‖x·Q_B·W‖₂."""
    if metric.shape[0] != metric.shape[1] or (metric != metric.T).any():
        raise InvalidCertificate("the metric is not symmetric")
    if not len(basis):
        _check_rank(metric, basis)
        return np.zeros((0, 1)), Enclosure.of(np.zeros((len(metric), 1)))
    halves = -(np.frexp(np.diag(metric)[basis])[1] // 2)
    rows = Enclosure.of(metric[basis]).scaled(halves)
    block = rows.transposed().pick(basis).scaled(halves)
    try:
        guess = np.linalg.inv(np.linalg.cholesky(block.high)).T
    except np.linalg.LinAlgError:
        raise InvalidCertificate("the metric is not semidefinite") from None
    identity = Enclosure.of(np.eye(len(basis)))
    whitener, defect = refine(guess, lambda w: identity.plus(w.transposed().times(block.times(w)), -1.0), -1)
    _check_rank(metric, basis)
    normalised = rows.transposed().times(whitener)
    radius = (normalised.radius + defect * (np.abs(normalised.high) + normalised.radius)) * OUTWARD
    return whitener.scaled(halves).high, Enclosure(normalised.high, normalised.low, radius)


def _check_rank(metric: np.ndarray, basis: np.ndarray) -> None:
    """With Q_BB invertible, rank Q = |B| exactly when Q_NN = Q_NB·Q_BB⁻¹·Q_BN for the other rows N."""
    copies = {row.tobytes() for row in metric[basis]}
    distinct = {row.tobytes(): i for i, row in enumerate(metric) if row.any()}
    # A zero or repeated row adds no rank.
    others = np.array([i for row, i in distinct.items() if row not in copies], np.int64)
    if not len(others):
        return
    fault = InvalidCertificate("the metric's rank is not the size of its basis")
    if not len(basis) or modular_rank(metric) > len(basis):
        raise fault
    across, budget = exactly(metric[np.ix_(others, basis)]), Budget(_RANK_ALLOWANCE * max(len(metric), 100) ** 2)
    try:
        solved = LinearSystem(metric[np.ix_(basis, basis)]).solve(across, budget)
    except TooMuchWork:
        raise TooMuchWork("the metric's rank is past the limit on exact work: give S by a factor instead") from None
    if matrix_of(across) * matrix_of(solved.T) != matrix_of(metric[np.ix_(others, others)]):
        raise fault
