"""Coordinates for mu in which S looks round, and which leave out what S cannot see."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.geometry.base import Geometry

_UNIT_RANGE = 2.0**10


class Reduction:
    """x has the coordinates `x·project`, and coordinates c stand for the point `c·lift`.

    They are the normalised ones, or those of an orthonormal `basis` of the normalised vectors that occur.
    """

    def __init__(self, geometry: Geometry) -> None:
        normalised, independent, d, rank = geometry.float_map, geometry.description.basis, geometry.d, geometry.rank
        self.basis: np.ndarray | None = None
        self.project, self.lift, self.ill_conditioned = normalised, normalised, False
        if not geometry.has_matrix:
            return
        if not geometry.convex:
            self.project = normalised[:, independent]
        elif rank < normalised.shape[1]:
            from scipy.linalg import qr

            sizes = np.abs(normalised).max(axis=1, keepdims=True)
            self.basis = qr((normalised / np.where(sizes > 0, sizes, 1)).T, mode="economic", pivoting=True)[0][:, :rank]
            self.project = normalised @ self.basis
        sizes = np.abs(self.project).max(axis=1, initial=0.0)
        if rank == d:
            diagonal = np.count_nonzero(self.project) == d and self.project.diagonal().all()
            balanced = self.project / sizes[:, None]
            self.lift = (np.diag(1 / balanced.diagonal()) if diagonal else np.linalg.inv(balanced)) / sizes
        else:  # Of the points with given coordinates, the shortest, once columns in far smaller units are rescaled.
            units = np.maximum(sizes / (_UNIT_RANGE * sizes[sizes > 0].min(initial=np.inf)), 1.0)
            q, r = np.linalg.qr(self.project / units[:, None])
            self.lift = np.linalg.solve(r, q.T) * (sizes > 0) / units
        self.ill_conditioned = bool((np.abs(self.lift) @ sizes).max(initial=0.0) > 16)

    @property
    def short_lift(self) -> np.ndarray:
        """Rows with the span of `lift` and about its scales, which keep rational arithmetic short."""
        if self.lift.shape[0] < self.lift.shape[1]:
            return self.lift
        return np.diag(np.ldexp(1.0, np.frexp(np.abs(self.lift).max(axis=0))[1]))
