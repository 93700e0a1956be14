"""The sides of blocks, decided in integers, so that no tie or difference of scale hides them.

Order the blocks by height, and equal heights lexicographically. That order is linear in the block mean, so for some
threshold θ each kept mean is at least θ and each dropped one at most θ. If Y_k = Σ λ_i·Y_i with Σ λ_i = 1, where
λ_i ≥ 0 on kept corners and λ_i ≤ 0 on dropped ones, then Y_k − θ = Σ λ_i·(Y_i − θ) ≥ 0. At most one corner is at θ, so
two nonzero weights make that strict. Reversed signs put Y_k strictly below.
"""

from __future__ import annotations

import numpy as np
from flint import fmpz

from exactfl.certificate.format.opcodes import MAX_HULL_COLUMNS
from exactfl.errors import InvalidCertificate
from exactfl.numerics.rationals import integer_matrix

_BATCH = 256  # Blocks at a time, since their weights may be long.
_DEPENDENT = "a hull's corners are dependent, or do not span its blocks"


def signs_of(integers: list[fmpz]) -> np.ndarray:
    return np.array([1 if entry > 0 else -1 if entry else 0 for entry in integers], np.int8)


def integer_points(block_means: np.ndarray) -> np.ndarray:
    """The rows (Y_k, 1), with each column scaled by a power of two until it holds integers."""
    if block_means.shape[1] > MAX_HULL_COLUMNS:
        raise InvalidCertificate(f"a hull needs at most {MAX_HULL_COLUMNS} columns")
    columns = []
    for column in block_means.T.tolist():
        ratios = [entry.as_integer_ratio() for entry in column]
        common = max(denominator for _, denominator in ratios)
        columns.append([fmpz(numerator * (common // denominator)) for numerator, denominator in ratios])
    return np.array([*columns, [fmpz(1)] * len(block_means)], dtype=object).T


def check_hull(points: np.ndarray, corners: np.ndarray, blocks: np.ndarray) -> None:
    """Each corner and block is given as twice its number, plus 1 if it is dropped."""
    if len(corners) > points.shape[1]:
        raise InvalidCertificate(_DEPENDENT)
    for start in range(0, len(blocks), _BATCH):
        marked, count = np.append(corners, blocks[start : start + _BATCH]), len(corners)
        columns = integer_matrix(points[marked >> 1].T)
        echelon, denominator, rank = columns.rref()
        weights = signs_of(echelon.entries()[: rank * len(marked)]).reshape(rank, -1)
        if rank != count or not weights.diagonal().all():
            raise InvalidCertificate(_DEPENDENT)
        sides = 1 - 2 * (marked & 1).astype(np.int8)
        agreement = weights[:, count:] * np.outer(sides[:count], sides[count:]) * (1 if denominator > 0 else -1)
        if (agreement < 0).any() or (agreement.sum(axis=0) < 2).any():
            raise InvalidCertificate("a hull does not settle the side of a block")
