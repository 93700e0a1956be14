"""The Euclidean unit ball. It is the factor I, which is never formed: a point is its own normalised row."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from exactfl.certificate.format.description import SetDescription
from exactfl.certificate.geometry.base import EUCLIDEAN, MAX_WIDTH, norms_up
from exactfl.certificate.geometry.factor import FactorGeometry
from exactfl.certificate.geometry.wide import length_bounds
from exactfl.errors import InvalidArgument
from exactfl.numerics.enclosure import Enclosure
from exactfl.numerics.identity import Identity
from exactfl.numerics.rationals import Budget

MAX_BALL_WIDTH = 1 << 22  # The most terms whose rounding `OUTWARD` covers.
MAX_BALL_ENTRIES = 10**8


class BallGeometry(FactorGeometry):
    has_matrix = False

    def __init__(self, description: SetDescription) -> None:
        self.description, self.kind = description, description.kind
        self.d = self.rank = self.width = description.matrix.shape[1]

    @classmethod
    def is_within_limits(cls, K: int, p: int, d: int) -> bool:
        return d <= MAX_WIDTH or (d <= MAX_BALL_WIDTH and K * d <= MAX_BALL_ENTRIES)

    @property
    def float_map(self) -> Any:
        return Identity(self.d)

    def embed(self, points: Enclosure) -> tuple[Enclosure, np.ndarray]:
        return points.normalised()

    @cached_property
    def column_norms(self) -> np.ndarray:
        return np.ones(self.d)

    def box_norm(self, sizes: np.ndarray) -> float:
        return float(norms_up(sizes[None], EUCLIDEAN)[0])

    def axes(self) -> np.ndarray:
        if self.d > MAX_WIDTH:
            raise InvalidArgument(
                f"This needs a cut along each axis, so d must be at most {MAX_WIDTH:,}, not {self.d:,}."
            )
        return np.vstack([np.eye(self.d), 0.0 - np.eye(self.d)])

    def gauges(self, coefficients: Enclosure) -> tuple[np.ndarray, np.ndarray]:
        return length_bounds(coefficients) if self.d > MAX_WIDTH else super().gauges(coefficients)

    def slopes_of(self, coefficients: Enclosure) -> Enclosure:
        return coefficients

    @cached_property
    def exact_map(self) -> Any:
        return 1

    def normalised_exactly(self, points: np.ndarray, budget: Budget) -> np.ndarray:
        return points

    def slopes_exactly(self, coefficients: np.ndarray, budget: Budget) -> np.ndarray:
        return coefficients
