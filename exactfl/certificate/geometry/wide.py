"""A ball in far more dimensions than there are blocks: the blocks' span, and sums that are taken a slab at a time.

If the rows of Q have ‖QQᵀ − I‖ ≤ ε < 1, they are within ε of orthonormal rows T, in the operator norm. So a vector
x = a·Q + e lies within ‖e‖ + ε·‖a‖ of a·T, and T keeps the lengths of all combinations of such vectors.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from exactfl.certificate.geometry.base import EUCLIDEAN, Norms, batches, norms_up
from exactfl.certificate.rules.bracket import distinct_rows
from exactfl.numerics.compilation import kernel
from exactfl.numerics.enclosure import OUTWARD, ROUNDOFF, UNDERFLOW, Enclosure, two_sum

_NO_SIZE = -(1 << 14)  # The exponent of a zero row, below all others.
_FEWEST_ENTRIES = 1 << 16

Slabs = Callable[[slice], Enclosure]  # Some columns of a matrix that is never held whole.


def is_wide(K: int, d: int) -> bool:
    return d > 4 * K and K * d >= _FEWEST_ENTRIES


def slabs(rows: int, d: int) -> list[slice]:
    """Parts of the columns, so few that their enclosures stay in the processor's cache."""
    return batches(d, 16 * min(rows, 64))


@kernel
def _distances(rows: np.ndarray, point: np.ndarray, lengths: np.ndarray, exponents: np.ndarray) -> None:
    """`‖point − rows[k]‖ = lengths[k]·2**exponents[k]` to within 80 roundings. Only sums of 64 squares are plain."""
    for k in range(len(rows)):
        row, top, total, lost = rows[k], 0.0, 0.0, 0.0
        for j in range(len(row)):
            top = max(top, abs(point[j] - row[j]))
        exponents[k] = int(np.floor(np.log2(top))) + 1 if 0 < top < np.inf else 0
        first, second = 2.0 ** float(-(exponents[k] // 2)), 2.0 ** float(exponents[k] // 2 - exponents[k])
        for start in range(0, len(row), 64):
            part = 0.0
            for j in range(start, min(start + 64, len(row))):
                scaled = (point[j] - row[j]) * first * second
                part += scaled * scaled
            total, error = two_sum(total, part)
            lost += error
        lengths[k] = np.sqrt(total + lost)


def distances(rows: np.ndarray, point: np.ndarray) -> Norms:
    """Bounds on the distances of some rows from a point, all in floats. Where floats overflow they are 0 and ∞."""
    lengths, exponents = np.empty(len(rows)), np.empty(len(rows), np.int64)
    rows = np.ascontiguousarray(rows).view()
    rows.flags.writeable = False  # One compiled form serves all callers.
    _distances(rows, np.array(point), lengths, exponents)
    known = np.isfinite(lengths)
    low, high = lengths * (1 - 96 * ROUNDOFF), lengths * (1 + 96 * ROUNDOFF)
    return Norms(np.where(known, low, 0.0), np.where(known, high, np.inf), exponents)


def lengths(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return distances(rows, np.zeros(rows.shape[1])).in_unit()


def length_bounds(rows: Enclosure) -> tuple[np.ndarray, np.ndarray]:
    """`norm_bounds`, with a rounding error that does not grow with the width."""
    low, high = lengths(rows.high)
    if not (rows.low.any() or rows.radius.any()):
        return low, high
    doubt = lengths(rows.error)[1]
    return np.maximum(low - doubt, 0.0) * (1 - 4 * ROUNDOFF), (high + doubt) * (1 + 4 * ROUNDOFF)


def columns_of(matrix: Enclosure, part: slice) -> Enclosure:
    return Enclosure(*(np.ascontiguousarray(array[:, part]) for array in matrix))


def offsets(rows: np.ndarray, point: Enclosure, exponents: np.ndarray) -> Slabs:
    """`point − rows[k]`, over `2**exponents[k]`."""
    return lambda part: Enclosure.of(-rows[:, part]).plus(columns_of(point, part)).scaled(-exponents)


def products(left: Slabs, right: Slabs, parts: list[slice]) -> Enclosure:
    """Each row on the left times each row on the right."""
    total = left(parts[0]).times(right(parts[0]).transposed())
    for part in parts[1:]:
        total = total.plus(left(part).times(right(part).transposed()))
    return total


def _rests(vectors: Slabs, coordinates: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """At least each ‖e‖."""
    weights, found = Enclosure.of(coordinates), []
    for part in slabs(*basis.shape):
        rest = vectors(part).plus(weights.times(Enclosure.of(basis[:, part])), -1.0)
        found.append(norms_up(np.abs(rest.high) + rest.error, EUCLIDEAN))
    return norms_up(np.column_stack(found), EUCLIDEAN) * OUTWARD


def _defects(basis: np.ndarray, first: int) -> np.ndarray:
    """At least the sizes of the entries of QQᵀ − I, in the columns from `first` on."""
    gram = products(
        lambda part: Enclosure.of(basis[:, part]), lambda part: Enclosure.of(basis[first:, part]), slabs(*basis.shape)
    )
    defect = gram.plus(Enclosure.of(np.eye(len(basis))[:, first:]), -1.0)
    return np.abs(defect.high) + defect.error


class Compact(NamedTuple):
    """For some isometry, each z_k/2**exponents[k] lies within the length of `rows.error[k]` of `rows.high[k]`.

    So the rows stand in for the z_k in any bound on the length of a combination. `basis` is about that isometry.
    """

    rows: Enclosure
    exponents: np.ndarray
    basis: np.ndarray | None = None


class BlockSpan:
    """Nearly orthonormal rows. All but the last span the blocks' offsets from a central block, and it is spare."""

    def __init__(self, block_means: np.ndarray) -> None:
        from scipy.linalg import qr

        self.block_means, (firsts, places) = block_means, distinct_rows(block_means)  # Copies must stay copies.
        sample = block_means[:, :: max(block_means.shape[1] // 4096, 1)] / 2
        central = places[np.abs(sample - np.median(sample, axis=0)).max(axis=1).argmin()]
        order = np.append(np.delete(np.arange(len(firsts)), central), central)
        points, places = block_means[firsts[order]], np.argsort(order)[places]
        self.centre = points[-1].copy()
        sizes = distances(points, self.centre)
        rows = self.centre - points
        np.ldexp(rows, -sizes.exponents[:, None].astype(np.int32), out=rows)
        basis, triangle = qr(rows.T, overwrite_a=True, mode="economic", check_finite=False)
        self.basis, self.coordinates = basis.T, triangle.T[places]
        self.exponents = np.where(sizes.high > 0, sizes.exponents, _NO_SIZE)[places]
        self.rests = _rests(offsets(points, Enclosure.of(self.centre[None]), sizes.exponents), triangle.T, self.basis)[
            places
        ]
        self.defects = _defects(self.basis, 0)

    def _with_point(self, shift: Enclosure) -> tuple[np.ndarray, np.ndarray, float]:
        """The basis whose last row points out of the span towards the shift, the shift's coordinates there, and ε."""
        basis, defects, inside, outward = self.basis, self.defects, self.basis[:-1], shift.high[0]
        for _ in range(2):
            outward = outward - inside @ outward @ inside
        if (length := np.linalg.norm(outward)) > 8 * ROUNDOFF * np.linalg.norm(shift.high):
            basis, defects = np.vstack([inside, outward / length]), defects.copy()
            defects[-1] = defects[:, -1] = _defects(basis, len(inside))[:, 0]
        coordinates = basis @ shift.high[0]
        coordinates += basis @ (shift.high[0] - coordinates @ basis)
        return basis, coordinates[None], float(defects.sum(axis=1).max()) * OUTWARD

    def seen_from(self, point: Enclosure) -> Compact:
        """z_k = (point − centre) + (centre − Y_k)."""
        shift, (exponent,) = point.plus(Enclosure.of(self.centre[None]), -1.0).normalised()
        exponent = exponent if shift.high.any() or shift.radius.any() else _NO_SIZE
        basis, coordinates, stretch = self._with_point(shift)
        rest = _rests(lambda part: columns_of(shift, part), coordinates, basis)
        units = np.maximum(self.exponents, exponent)
        rows, errors = np.zeros(self.coordinates.shape), np.full(len(units), UNDERFLOW if stretch < 1 else np.inf)
        for short, rests, exponents in (self.coordinates, self.rests, self.exponents), (coordinates, rest, exponent):
            rows += np.ldexp(short, (exponents - units)[:, None])
            errors += np.ldexp(rests + (stretch + ROUNDOFF) * norms_up(np.abs(short), EUCLIDEAN), exponents - units)
        radius = np.zeros(rows.shape)
        radius[:, 0] = np.where(units > _NO_SIZE, errors * OUTWARD, 0.0)
        enclosed, more = Enclosure(rows, np.zeros(rows.shape), radius).normalised()
        return Compact(enclosed, np.where(units > _NO_SIZE, units + more, 0), basis.T)
