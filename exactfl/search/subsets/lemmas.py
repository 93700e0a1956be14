"""Cores found in exact arithmetic, kept so that the kernels can use them again."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.certificate.format.opcodes import DROPPED, FREE, KEPT
from exactfl.certificate.rules.marks import Blocks, assign, drops_left
from exactfl.numerics.compilation import step
from exactfl.numerics.simd import Pointer, first_bit
from exactfl.search.writer import LENGTH, Writer

_GROUP = 62  # Lemmas to a row of `uses`, so that masks stay positive.


class Lemmas(NamedTuple):
    size: int
    uses: np.ndarray  # (groups, K): bit i says that lemma i of the group has weight on the block
    starts: np.ndarray  # where each lemma's instruction starts in `words`
    words: np.ndarray

    @staticmethod
    def none(K: int) -> Lemmas:
        return Lemmas(0, np.zeros((0, K), np.int64), np.zeros(1, np.int64), np.zeros(0, np.uint32))

    def plus(self, blocks: list[int], instruction: np.ndarray) -> Lemmas:
        """These lemmas and one more. The arrays are shared while they have room."""
        size, uses, starts, words = self
        group, bit = divmod(size, _GROUP)
        uses, end = _with_room(uses, group + 1), starts[size] + len(instruction)
        starts, words = _with_room(starts, size + 2), _with_room(words, end)
        uses[group, blocks] |= 1 << bit
        starts[size + 1], words[starts[size] : end] = end, instruction
        return Lemmas(size + 1, uses, starts, words)


def _with_room(array: np.ndarray, length: int) -> np.ndarray:
    return array if length <= len(array) else np.concatenate([array, np.zeros((length, *array.shape[1:]), array.dtype)])


@step
def _decisive(lemmas: Lemmas, blocks: Blocks) -> int:
    """A lemma whose blocks are all kept, or else one with a single free block and no dropped one, or else -1."""
    found, all_kept = -1, drops_left(blocks) == 0
    for group in range((lemmas.size + _GROUP - 1) // _GROUP):
        once = twice = 0  # Masks of the lemmas with a block that is not kept, and with worse than one free block.
        for k in range(blocks.K):
            status = KEPT if all_kept and blocks.status[k] == FREE else blocks.status[k]
            uses = 0 if status == KEPT else lemmas.uses[group, k]
            twice |= uses if status == DROPPED else uses & once
            once |= uses
        present = (1 << min(lemmas.size - group * _GROUP, _GROUP)) - 1
        if present & ~once:
            return group * _GROUP + first_bit(present & ~once)
        found = group * _GROUP + first_bit(present & ~twice) if present & ~twice else found
    return found


@step
def follow_lemmas(lemmas: Lemmas, blocks: Blocks, out: Writer, work: Pointer) -> bool:
    """Write the lemmas that drop a block or refute the node. False if one refutes it."""
    while lemmas.size and drops_left(blocks) >= 0:
        work[0] += blocks.K * (1 + lemmas.size // _GROUP)
        number = _decisive(lemmas, blocks)
        if number < 0 or out.tally[LENGTH] + lemmas.starts[number + 1] - lemmas.starts[number] > out.limit:
            break
        for i in range(lemmas.starts[number], lemmas.starts[number + 1]):
            out.words[out.tally[LENGTH]] = lemmas.words[i]
            out.tally[LENGTH] += 1
        free = -1
        for k in range(blocks.K):
            free = k if blocks.status[k] == FREE and lemmas.uses[number // _GROUP, k] >> number % _GROUP & 1 else free
        if free < 0 or drops_left(blocks) == 0:
            return False
        assign(blocks, free, DROPPED)
    return True
