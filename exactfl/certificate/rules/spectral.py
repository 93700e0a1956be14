"""The semidefinite rule as a bound on one operator norm. That form suits every convex set, and is linear in K.

As in semidefinite.py, weights a within the caps close a node if Σ a_k·b_k·(1 − h_k) ≥ 0 for every choice b of
m = K − t blocks that it allows, and for the heights h_k = <z_k, v>/r of every v in S. That rule eliminates v, and this
one eliminates b. For b = 0 or 1 and any λ > 0, 2·x·b ≥ −(x − λ/2)²/λ. Use that on the free blocks, with
x_k = a_k·(1 − h_k) − ν + <n, v>/r:

    2·Σ a_k·b_k·(1 − h_k)  ≥  c − 2·<l, v>/r − Σ_free <f_k, v>²/(λ_k·r²)

    n = Σ_free (a_k/λ_k)·z_k / Σ_free 1/λ_k         β_k = 1/2 + (ν − a_k)/λ_k if free, 1 if kept, 0 if dropped
    f_k = a_k·z_k − n         l = m·n + Σ β_k·f_k         c = 2·m·ν + 2·Σ_kept (a_k − ν) − Σ_free λ_k·β_k²

As 2·y ≤ κ + y²/κ, it is enough that ‖N·v‖₂ ≤ r·√(c − κ) on S, where N has the rows f_k/√λ_k and l/√κ.
At v = 0 the same sum shows that every choice has some weight.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from exactfl.certificate.format.opcodes import DROPPED, FREE, KEPT
from exactfl.certificate.geometry.base import EUCLIDEAN, MAX, SUM, Geometry, norms_up
from exactfl.certificate.geometry.view import View
from exactfl.errors import InvalidCertificate
from exactfl.numerics.enclosure import OUTWARD, ROUNDOFF
from exactfl.numerics.rationals import Rational, exponent_of, power_of_two, round_down
from exactfl.runtime.deadline import tick

LEAF = -1
SMALLEST, LARGEST = 2.0**-100, 2.0**100  # Of a witness's numbers, so that no underflow can grow past _NEGLIGIBLE.
_NEGLIGIBLE = 2.0**-400
_LARGEST_UNIT = 1 << 20


class SpectralTree(NamedTuple):
    """The nodes in preorder, each a LEAF or the block that it keeps and then drops, and each leaf's flat witness."""

    branches: np.ndarray
    witnesses: np.ndarray


class Witness(NamedTuple):
    weights: np.ndarray  # a
    multipliers: np.ndarray  # λ
    shares: np.ndarray  # one for each facet, and none for another kind of set
    threshold: float  # ν
    split: float  # κ

    def flat(self) -> np.ndarray:
        return np.concatenate([[self.threshold, self.split], self.weights, self.multipliers, self.shares])


def _unpacked(view: View, numbers: np.ndarray) -> Witness:
    K = view.K
    if numbers.dtype != np.float64 or numbers.shape != (2 + 2 * K + len(view.geometry.facets.high),):
        raise InvalidCertificate("a spectral witness has the wrong length")
    witness = Witness(numbers[2 : 2 + K], numbers[2 + K : 2 + 2 * K], numbers[2 + 2 * K :], *numbers[:2])
    positive = np.concatenate([witness.weights[witness.weights != 0], numbers[2 + K :], [witness.split]])
    if not ((np.abs(numbers) <= LARGEST).all() and (positive >= SMALLEST).all()):
        raise InvalidCertificate("a spectral witness has a number out of range")
    return witness


def child(marks: np.ndarray, block: int, mark: int, trim: int) -> np.ndarray:
    """The marks after a branch. Once K − t blocks are kept or t are dropped, the rest go the other way."""
    marks = marks.copy()
    marks[block] = mark
    if np.count_nonzero(marks == mark) == (trim if mark == DROPPED else len(marks) - trim):
        marks[marks == FREE] = KEPT if mark == DROPPED else DROPPED
    return marks


def root_marks(K: int, trim: int) -> np.ndarray:
    return np.full(K, FREE if trim else KEPT, np.int8)


def _leaves(branches: np.ndarray, K: int, trim: int) -> Iterator[np.ndarray]:
    """The marks of each leaf. A node waits as its parent's depth and its own branch, so memory stays linear in K."""
    marks, depths = root_marks(K, trim), np.zeros(K, np.int64)
    waiting = [(0, LEAF, KEPT)]
    for branch in branches.tolist():
        if not waiting:
            raise InvalidCertificate("a spectral tree has nodes left over")
        depth, block, mark = waiting.pop()
        if depth:
            marks = np.where(depths < depth, marks, FREE).astype(np.int8)
            depths[marks == FREE] = depth
            marks = child(marks, block, mark, trim)
        if branch == LEAF:
            yield marks
        elif 0 <= branch < K and marks[branch] == FREE:
            waiting += [(depth + 1, branch, DROPPED), (depth + 1, branch, KEPT)]
        else:
            raise InvalidCertificate("a spectral tree branches on a block that is not free")
    if waiting:
        raise InvalidCertificate("a spectral tree leaves a node open")


def lightest_choice(weights: np.ndarray, marks: np.ndarray, trim: int) -> np.ndarray:
    keys, last = np.where(marks == FREE, weights, np.where(marks == KEPT, -np.inf, np.inf)), len(marks) - trim - 1
    return np.argpartition(keys, last)[: last + 1]


def _within_caps(weights: np.ndarray, marks: np.ndarray, trim: int) -> bool:
    """Is the sum over the lightest choice at least K − 2t times the largest weight? `fsum` has the exact sign."""
    middle, lightest = len(weights) - 2 * trim, weights[lightest_choice(weights, marks, trim)]
    return middle == 1 or math.fsum([*lightest.tolist(), *[-float(weights.max())] * middle]) >= 0


def _rounding(operations: int) -> float:
    """A sum of products errs by at most this times the sum of their sizes, with a factor 2 for the error's own."""
    return 2 * (operations + 32) * ROUNDOFF


def _length_up(values: np.ndarray) -> float:
    return float(norms_up(np.abs(values)[None], EUCLIDEAN)[0])


def _operator(view: View, marks: np.ndarray, witness: Witness, unit: int) -> tuple[np.ndarray, float, float]:
    """N in normalised coordinates and units of `2**unit`, a bound on its error's ‖·v‖₂ over S, and at most c − κ.

    Each error is `_rounding` times the same formula with every term's size in place of the term.
    """
    (normalised, exponents), order, chosen = view.compact[:2], view.geometry.order, view.K - view.trim
    weights, multipliers, _, threshold, split = witness
    rounding, used = _rounding(3 * view.K), weights > 0  # A block without weight may be past the range of floats.
    scale = np.ldexp(weights[used], exponents[used] - unit)
    rows, doubts = np.zeros(normalised.high.shape), np.zeros(view.K)
    rows[used] = scale[:, None] * normalised.high[used]
    doubts[used] = scale * norms_up((normalised.error + rounding * np.abs(normalised.high))[used], order) + _NEGLIGIBLE

    free, kept, multipliers = marks == FREE, marks == KEPT, multipliers[marks == FREE]
    fractions = 1 / multipliers / (1 / multipliers).sum()
    centre, centre_doubt = fractions @ rows[free], fractions @ doubts[free]
    rows -= centre
    doubts += centre_doubt
    least, sizes = kept.astype(np.float64), kept.astype(np.float64)  # β
    least[free] = 0.5 + (threshold - weights[free]) / multipliers
    sizes[free] = 0.5 + (abs(threshold) + weights[free]) / multipliers
    rows = np.vstack([rows[free], chosen * centre + least @ rows])
    doubts = np.append(doubts[free], chosen * centre_doubt + sizes @ doubts)

    missing, settled = chosen - np.count_nonzero(kept), 2 * weights[kept].sum()
    room = 2 * missing * threshold + settled - multipliers @ least[free] ** 2 - split
    room -= rounding * (2 * missing * abs(threshold) + settled + multipliers @ sizes[free] ** 2 + split)
    roots = np.sqrt(np.append(multipliers, split))
    rows /= roots[:, None]
    return rows, _length_up(doubts / roots) * OUTWARD, float(room)


def _dominates(gram: np.ndarray, terms: int, rows: np.ndarray) -> bool:
    """Is gram − rowsᵀ·rows positive semidefinite? `gram` is some GᵀG, computed in floats from that many rows.

    The factor is not trusted. The difference is RᵀR + shift·I + a rest, and the rest's norm must be below the shift.
    """
    width = len(gram)
    rounding, size = _rounding(max(terms, len(rows), width)), np.trace(gram) + np.einsum("kj,kj->", rows, rows)
    shift = 4 * rounding * size + _NEGLIGIBLE
    if not np.isfinite(shift):
        return False
    rest = gram - rows.T @ rows - shift * np.eye(width)
    try:
        factor = np.linalg.cholesky(rest)
    except np.linalg.LinAlgError:
        return False
    rest -= factor @ factor.T
    size += np.einsum("ij,ij->", factor, factor) + shift
    return bool((_length_up(rest.ravel()) + rounding * size) * OUTWARD + _NEGLIGIBLE / 2 <= shift)


def _norm_is_at_most(geometry: Geometry, rows: np.ndarray, shares: np.ndarray, limit: float) -> bool:
    """Is ‖rows·c‖₂ ≤ limit for the normalised coefficients c of every direction in S?"""
    if geometry.order == MAX:  # A convex function is highest at a vertex.
        return bool(norms_up(np.abs(rows).T, EUCLIDEAN).max() <= limit)
    if geometry.order == EUCLIDEAN:
        rows = rows if len(rows) >= rows.shape[1] else rows.T
        return _dominates(limit**2 / OUTWARD * np.eye(rows.shape[1]), 1, rows)
    # On S no product with a facet passes 1. Nor does a coefficient, so the facets' errors count by their ℓ1 norms.
    facets, lengths = geometry.facets, np.sqrt(shares / shares.sum()) * (limit / OUTWARD**2)
    reach = 1 + norms_up(facets.error + 2 * ROUNDOFF * np.abs(facets.high), SUM)
    lengths /= reach
    scaled = lengths[:, None] * facets.high
    return _dominates(scaled.T @ scaled, len(scaled), rows)


@np.errstate(all="ignore")
def closes(view: View, marks: np.ndarray, numbers: np.ndarray, radius: Rational) -> bool:
    """Does a flat witness close a node?"""
    witness, unit = _unpacked(view, numbers), exponent_of(radius)
    if not _within_caps(witness.weights, marks, view.trim):
        raise InvalidCertificate("a spectral witness has weights over the cap")
    if radius <= 0 or abs(unit) > _LARGEST_UNIT:
        return False
    rows, doubt, room = _operator(view, marks, witness, unit)
    limit = (round_down(radius * power_of_two(-unit)) * np.sqrt(room) / OUTWARD - doubt) / OUTWARD
    return bool(limit >= SMALLEST) and _norm_is_at_most(view.geometry, rows, witness.shares, float(limit))


def spectral_tree_proves(view: View, tree: SpectralTree, radius: Rational) -> bool:
    """Does it show that H(mu) ≤ radius?"""
    branches, witnesses = tree
    if not view.geometry.convex:
        raise InvalidCertificate("a finite set has no spectral proof")
    if branches.ndim != 1 or branches.dtype.kind != "i" or witnesses.shape[:-1] != ((branches == LEAF).sum(),):
        raise InvalidCertificate("a spectral tree needs one witness for each leaf")
    for number, marks in enumerate(_leaves(branches, view.K, view.trim)):
        tick()
        if not closes(view, marks, witnesses[number], radius):
            return False
    return True
