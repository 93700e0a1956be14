"""The pruning of separation.py in integers, for ties and differences of scale that floats cannot resolve.

It looks for an affine function that is at least 1 on kept blocks and at most −1 on dropped ones, by the dual simplex
method with Bland's rule. Where the threshold runs between the copies of a block, their margin is 0 and not 1.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from flint import fmpz, fmpz_mat

from exactfl.certificate.format.opcodes import DROPPED, FREE, KEPT
from exactfl.certificate.rules.hull import integer_points, signs_of
from exactfl.numerics.rationals import integer_matrix
from exactfl.search.oracles.exact_simplex import Inverse, as_column

_SIGN_OF_MARK = np.array([0, 1, -1])


class Simplex(NamedTuple):
    """`inverse` gives a point's weights on the corners. A corner of −1 is no block yet."""

    corners: np.ndarray
    inverse: Inverse


class Sides(NamedTuple):
    """Blocks whose sides follow from the corners' sides. A contradiction is one block that has the other mark."""

    simplex: Simplex
    blocks: list[int]
    marks: list[int]
    pivots: int


class ExactSides:
    def __init__(self, block_means: np.ndarray) -> None:
        self.points = integer_points(block_means)
        self.columns, size = fmpz_mat(self.points.T.tolist()), self.points.shape[1]
        self.copies = np.unique(block_means, axis=0, return_inverse=True)[1]
        self.first = Simplex(np.full(size, -1), Inverse(fmpz_mat(np.eye(size, dtype=int).tolist()), fmpz(1)))

    def follow(self, status: np.ndarray, simplex: Simplex) -> Sides:
        """What the marks imply, starting from the simplex of a node that had some of them."""
        sides = np.append(_SIGN_OF_MARK[status], 0)  # The last is for no block.
        torn = np.abs(np.bincount(self.copies, sides[:-1])) < np.bincount(self.copies, status != FREE)
        margins = sides * np.append(~torn[self.copies], False)
        marked = np.flatnonzero(status != FREE)
        limits, pivots = list(zip(marked.tolist(), sides[marked].tolist(), margins[marked].tolist(), strict=True)), 0
        while (k := self._first_wrong(simplex, margins, limits)) is not None:
            corners, weights = simplex.corners.copy(), (simplex.inverse.adjugate * as_column(self.points[k])).entries()
            signs = signs_of(weights)
            places = np.flatnonzero(np.where(corners < 0, signs != 0, signs * sides[corners] * sides[k] > 0))
            if not len(places):
                return Sides(simplex, [k], [DROPPED if sides[k] > 0 else KEPT], pivots)
            place = int(places[corners[places].argmin()])
            corners[place] = k
            simplex, pivots = Simplex(corners, simplex.inverse.replacing(place, weights)), pivots + 1
        return Sides(simplex, *self._implied(status, simplex, sides[simplex.corners]), pivots)

    def _first_wrong(self, simplex: Simplex, margins: np.ndarray, limits: list[tuple[int, int, int]]) -> int | None:
        """The first block short of its margin, for the function that meets the corners' margins exactly."""
        adjugate, determinant = simplex.inverse
        values = (fmpz_mat([margins[simplex.corners].tolist()]) * adjugate * self.columns).entries()
        scaled = {0: fmpz(0), 1: determinant, -1: -determinant}
        for k, side, margin in limits:
            if values[k] < scaled[margin] if side > 0 else values[k] > scaled[margin]:
                return k
        return None

    def _implied(self, status: np.ndarray, simplex: Simplex, sides: np.ndarray) -> tuple[list[int], list[int]]:
        free = np.flatnonzero(status == FREE)
        columns = integer_matrix(self.points[free].T)
        signs = signs_of((simplex.inverse.adjugate * columns).entries()).reshape(len(sides), len(free))
        agreement, support = sides @ signs, np.abs(signs).sum(axis=0)
        settled = (np.abs(agreement) == support) & (support >= 2)
        return free[settled].tolist(), np.where(agreement[settled] > 0, KEPT, DROPPED).tolist()
