"""The encodings of a list of weighted terms. Every rule sees only the list.

| opcode | each term |
|---|---|
| NARROW, BASE | one word, with the weight in fixed point |
| WIDE, ANCHOR | the index, then a double |
| EXACT | the index, a count of words, then an integer of that length |
| STEP | the terms of the last BASE, and one more: the argument, then a single |
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from exactfl.certificate.format.opcodes import (
    ANCHOR,
    EXACT,
    NARROW_ONE,
    OPCODE_BITS,
    OPCODE_MASK,
    STEP,
    WIDE,
    instruction,
)
from exactfl.numerics.compilation import step
from exactfl.numerics.rationals import Rational, rational
from exactfl.numerics.simd import (
    Pointer,
    read_double,
    write_double,
    write_single,
)


@step
def read_terms(
    indices: Pointer, weights: Pointer, words: Pointer, at: int, end: int, opcode: int, count: int, limit: int
) -> int:
    """Read `count` terms with indices below `limit` and positive weights. Returns the next position, or -1."""
    if count > limit:
        return -1
    if opcode == EXACT:
        for i in range(count):
            if at + 2 > end:
                return -1
            index, limbs = np.int64(words[at]), np.int64(words[at + 1])
            at += 2 + int(limbs)
            if at > end or index >= limit or limbs == 0 or words[at - 1] == 0:
                return -1
            indices[i], weights[i] = index, np.nan  # Floats decide nothing about it.
        return at
    stride = 3 if opcode == WIDE else 1
    if at + stride * count > end:
        return -1
    for i in range(count):
        index = np.int64(words[at + stride * i])
        if opcode == WIDE:
            weight = read_double(words, at + 3 * i + 1)
        else:
            index, weight = index >> 16, (index & 0xFFFF) / NARROW_ONE
        if index >= limit or not 0 < weight < np.inf:
            return -1
        indices[i], weights[i] = index, weight
    return at + stride * count


def exact_terms(words: np.ndarray, start: int) -> list[tuple[int, Rational]]:
    """Decode terms that a kernel has already found well formed."""
    opcode, at, terms = words[start] & OPCODE_MASK, start + 1, []
    for _ in range(int(words[start]) >> OPCODE_BITS):
        index, weight = int(words[at]), 0.0
        if opcode == EXACT:
            length = 2 + int(words[at + 1])
            weight = int.from_bytes(words[at + 2 : at + length].tobytes(), "little")
        elif opcode in (WIDE, ANCHOR):
            length, weight = 3, float(words[at + 1 : at + 3].view(np.float64)[0])
        else:
            length, index, weight = 1, index >> 16, (index & 0xFFFF) / NARROW_ONE
        terms.append((index, rational(weight)))
        at += length
    return terms


def exact_step(words: np.ndarray, start: int) -> tuple[int, Rational]:
    return int(words[start]) >> OPCODE_BITS, rational(float(words[start + 1 : start + 2].view(np.float32)[0]))


@step
def encode_wide_term(words: Pointer, at: int, index: int, weight: float) -> int:
    """Like every encoder, it returns the next position."""
    words[at] = index
    write_double(words, at + 1, weight)
    return at + 3


@step
def encode_step(words: Pointer, at: int, block: int, weight: float) -> int:
    words[at] = instruction(STEP, block)
    write_single(words, at + 1, weight)
    return at + 2


def encode_exact(terms: Iterable[tuple[int, int]]) -> np.ndarray:
    """An EXACT instruction for (index, positive integer weight) pairs."""
    words, count = [], 0
    for index, weight in terms:
        limbs = -(-weight.bit_length() // 32)
        words += [np.array([index, limbs], np.uint32), np.frombuffer(weight.to_bytes(4 * limbs, "little"), "<u4")]
        count += 1
    return np.concatenate([np.array([instruction(EXACT, count)], np.uint32), *words])
