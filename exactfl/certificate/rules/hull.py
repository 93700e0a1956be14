"""The sides of blocks, decided in integers, so that no tie or difference of scale hides them.

Order the blocks by height, and equal heights lexicographically. That order is linear in the block mean, so for some
threshold θ each kept mean is at least θ and each dropped one at most θ. If Y_k = Σ λ_i·Y_i with Σ λ_i = 1, where
λ_i ≥ 0 on kept corners and λ_i ≤ 0 on dropped ones, then Y_k − θ = Σ λ_i·(Y_i − θ) ≥ 0. At most one corner is at θ, so
two nonzero weights make that strict. Reversed signs put Y_k strictly below.
"""

from __future__ import annotations

import numpy as np
from flint import fmpz

from exactfl.certificate.format.opcodes import (
    DROPPED,
    HULL,
    KEPT,
    MAX_HULL_COLUMNS,
    instruction,
)
from exactfl.certificate.rules import faults
from exactfl.certificate.rules.marks import Blocks, put_on_side
from exactfl.errors import InvalidCertificate
from exactfl.numerics.compilation import step
from exactfl.numerics.rationals import (
    integer_matrix,
)
from exactfl.numerics.simd import (
    Pointer,
)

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


@step
def apply_hull(blocks: Blocks, words: Pointer, corners: int, count: int) -> int:
    """Take the stated sides on trust, until `check_hull` confirms them."""
    refuted = False
    for i in range(corners + count):
        k, side = int(np.int64(words[i]) >> 1), DROPPED if words[i] & 1 else KEPT
        if corners == 0 or k >= blocks.K or (i < corners and blocks.status[k] != side):
            return faults.HULL_MARKS
        refuted |= not put_on_side(blocks, k, side)
    return faults.REFUTED if refuted else faults.NONE


def encode_hull(corners: list[tuple[int, int]], blocks: list[tuple[int, int]]) -> np.ndarray:
    """Each is a number and a mark."""
    marked = [2 * k + int(mark == DROPPED) for k, mark in corners + blocks]
    return np.array([instruction(HULL, len(blocks)), len(corners), *marked], np.uint32)
