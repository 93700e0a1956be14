"""Pruning for repeated blocks. The threshold runs between the copies of at most one of them.

The parallelogram rule proves that, since Y_p + Y_q = Y_q + Y_p.
"""

from __future__ import annotations

from exactfl.certificate.format.opcodes import DROPPED, KEPT
from exactfl.certificate.rules.marks import Blocks, put_on_side
from exactfl.certificate.rules.parallelogram import encode_parallelogram
from exactfl.numerics.compilation import step
from exactfl.search.writer import LENGTH, Writer


@step
def _last_copy(blocks: Blocks, first: int) -> int:
    """The same block unless it is the first of several."""
    last = first
    while blocks.earlier[first] < 0 and blocks.later[last] >= 0:
        last = blocks.later[last]
    return last


@step
def follow_copies(blocks: Blocks, out: Writer) -> bool:
    """Once one block's copies are on both sides, keep every other block's together. False if they cannot be."""
    kept = dropped = -1
    for first in range(0 if out.careful else blocks.K):  # The rule refuses sums that overflow.
        if blocks.status[first] == KEPT and blocks.status[_last_copy(blocks, first)] == DROPPED:
            kept, dropped = first, _last_copy(blocks, first)
    for first in range(blocks.K if kept >= 0 else 0):
        last, at = _last_copy(blocks, first), out.tally[LENGTH]
        if first == kept or blocks.status[first] == blocks.status[last] or at > out.limit:
            continue
        if blocks.status[first] == KEPT:
            out.tally[LENGTH] = encode_parallelogram(out.words, at, first, kept, dropped, last)
            if not put_on_side(blocks, last, KEPT):
                return False
        elif blocks.status[last] == DROPPED:
            out.tally[LENGTH] = encode_parallelogram(out.words, at, last, dropped, kept, first)
            put_on_side(blocks, first, DROPPED)
    return True
