"""The parallelogram rule.

Sums respect the order of heights and of ties. So if Y_a + Y_b = Y_c + Y_d and Y_a ≠ Y_c, with a and b on one side of
the threshold and c on the other, then d is strictly on the side of a and b.
"""

from __future__ import annotations

import numpy as np

from exactfl.certificate.format.opcodes import (
    DROPPED,
    FREE,
    KEPT,
    PARALLELOGRAM,
    instruction,
)
from exactfl.certificate.rules import faults
from exactfl.certificate.rules.marks import Blocks, put_on_side
from exactfl.numerics.compilation import step
from exactfl.numerics.enclosure import two_sum
from exactfl.numerics.simd import (
    Pointer,
)


@step
def _is_parallelogram(means: np.ndarray, a: int, b: int, c: int, d: int) -> bool:
    """Y_a + Y_b = Y_c + Y_d exactly, and Y_a ≠ Y_c. A sum that overflows loses NaN, which equals nothing."""
    differs = False
    for j in range(means.shape[1]):
        first, second = two_sum(means[a, j], means[b, j]), two_sum(means[c, j], means[d, j])
        if not (first[0] == second[0] and first[1] == second[1]):
            return False
        differs |= means[a, j] != means[c, j]
    return differs


@step
def apply_parallelogram(blocks: Blocks, means: np.ndarray, words: Pointer, d: int) -> int:
    """`words` has a, b and c."""
    a, b, c = int(words[0]), int(words[1]), int(words[2])
    if max(a, b, c, d) >= blocks.K or blocks.middle == 1 or not _is_parallelogram(means, a, b, c, d):
        return faults.SKEW
    side = blocks.status[a]
    if side == FREE or blocks.status[b] != side or blocks.status[c] != KEPT + DROPPED - side:
        return faults.SKEW
    return faults.NONE if put_on_side(blocks, d, side) else faults.REFUTED


@step
def encode_parallelogram(words: Pointer, at: int, a: int, b: int, c: int, d: int) -> int:
    words[at], words[at + 1], words[at + 2], words[at + 3] = instruction(PARALLELOGRAM, d), a, b, c
    return at + 4
