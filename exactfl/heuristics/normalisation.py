"""Coordinates in which the bulk of the block means has size 1, whatever the data's units and outliers."""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import qr

from exactfl.sets.span import normalised

# A point more than 2^200 units away moves in along its ray. Only its direction can matter, and squares stay finite.
_FARTHEST = 200
_ZERO_EXPONENT = -(2**20)  # Stands for the exponent of 0, below all others.


@dataclass(frozen=True, eq=False)
class Normalisation:
    """The map x ↦ ((x − centre)[seen]·2^units) @ forward / 2^exponent, and a way back.

    `forward` and `backward` are matrices, or vectors that stand for diagonal ones.
    """

    centre: np.ndarray
    seen: np.ndarray
    units: np.ndarray
    forward: np.ndarray
    backward: np.ndarray
    exponent: int = 0

    @classmethod
    def euclidean(cls, centre: np.ndarray) -> Normalisation:
        d = len(centre)
        return cls(centre, np.arange(d), np.zeros(d, dtype=np.int32), np.ones(d), np.ones(d))

    def within_span(self, *stacks: np.ndarray) -> Normalisation:
        """From the Euclidean map, one onto the span of these points, if that is far smaller than the whole space."""
        if 2 * sum(map(len, stacks)) >= len(self.centre):
            return self
        basis = qr(self._split(np.vstack(stacks))[0].T, overwrite_a=True, mode="economic", check_finite=False)[0]
        return replace(self, forward=basis, backward=basis.T)

    def fitted(self, points: np.ndarray, trim: int, start: np.ndarray | None = None) -> Normalisation:
        """This normalisation, scaled to all but the `trim` farthest points, and wide enough to hold `start` unmoved."""
        exponents = self._split(points)[1]
        bulk = int(all_but(exponents, trim))
        if bulk == _ZERO_EXPONENT:
            others = exponents[exponents > bulk]
            bulk = int(others.min()) if len(others) else 0
        if start is not None:
            bulk = max(bulk, int(self._split(start[None])[1][0]) - _FARTHEST // 2)
        return replace(self, exponent=bulk)

    def enter(self, points: np.ndarray) -> np.ndarray:
        """The coordinates of n×d points."""
        rays, exponents = self._split(points)
        return np.ascontiguousarray(np.ldexp(rays, np.minimum(exponents - self.exponent, _FARTHEST)[:, None]))

    def leave(self, coordinates: np.ndarray) -> np.ndarray:
        """The points with these coordinates, on the last axis. What the map cannot see comes from the centre."""
        points = np.tile(self.centre, (*coordinates.shape[:-1], 1))
        with np.errstate(over="ignore"):
            points[..., self.seen] += np.ldexp(_times(coordinates, self.backward), self.exponent - self.units)
        return points.clip(-sys.float_info.max, sys.float_info.max)

    def _split(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's image as a ray of size near 1 and an exponent, since the image itself may overflow."""
        halves = (points / 2 - self.centre / 2).take(self.seen, axis=1)
        sizes = np.where(halves == 0, _ZERO_EXPONENT, np.frexp(halves)[1] + self.units)
        largest = sizes.max(axis=1, initial=_ZERO_EXPONENT)
        rays, exponents = normalised(_times(np.ldexp(halves, self.units - largest[:, None]), self.forward))
        return rays, np.where(rays.any(axis=1), largest + exponents + 1, _ZERO_EXPONENT)


def all_but(values: np.ndarray, trim: int) -> float:
    """The largest value, once the `trim` largest are set aside."""
    return float(np.partition(values, -1 - trim)[-1 - trim])


def lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(vectors, vectors))


def _times(vectors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return vectors * matrix if matrix.ndim == 1 else vectors @ matrix
