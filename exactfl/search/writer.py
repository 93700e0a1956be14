"""Writing a chunk: its instructions, and its cores in the shortest form that will pass."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.certificate.format.encodings import encode_wide_term
from exactfl.certificate.format.opcodes import (
    MAX_CHUNK_NODE_BYTES,
    NARROW,
    NARROW_INDICES,
    NARROW_ONE,
    WIDE,
    instruction,
    node_bytes,
)
from exactfl.certificate.rules.core import is_core
from exactfl.certificate.rules.terms import Terms
from exactfl.certificate.tree.checker import TreeChecker
from exactfl.numerics.compilation import step
from exactfl.numerics.simd import Pointer
from exactfl.runtime import tuning

LENGTH, NODES, SUSPECTS, OPENED, GAPS = range(5)  # The places in a tally.


class Writer(NamedTuple):
    words: Pointer
    tally: Pointer
    limit: int  # Cores stop here. The room beyond is for closing or deferring what is open.
    budget: float
    most_open: int
    careful: bool  # Check every core as it is written, and trust no tableau.


class Page:
    """Room for the words of one chunk."""

    def __init__(self, checker: TreeChecker, nodes: int, budget: float, careful: bool) -> None:
        K, self.careful = checker.view.K, careful
        self.limit = int(min(tuning.CHUNK_WORDS, max(budget / 2, 1 << 12))) + 8 * (K + checker.core_terms)
        self.most_open = most_nodes(K)
        self.words, self.tally = np.empty(self.limit + nodes + 8 * K + 2000, np.uint32), np.zeros(5, np.int64)

    def cleared(self, budget: float) -> tuple[np.ndarray, np.ndarray, tuple[int, float, int, bool]]:
        """What a kernel makes its `Writer` from."""
        self.tally[:] = 0
        return self.words, self.tally, (self.limit, float(budget), self.most_open, self.careful)

    def written(self) -> np.ndarray:
        return self.words[: self.tally[LENGTH]].copy()


def most_nodes(K: int) -> int:
    """How many nodes a chunk takes, and about how many it opens, with a margin below what the checker allows."""
    return MAX_CHUNK_NODE_BYTES // node_bytes(K) // 4


@step
def write(out: Writer, opcode: int, argument: int) -> None:
    out.words[out.tally[LENGTH]] = instruction(opcode, argument)
    out.tally[LENGTH] += 1


@step
def exhausted(out: Writer, work: float, most_suspects: int) -> bool:
    """Never before the second node, by which a node has surely made progress."""
    tally = out.tally
    full = work > out.budget or 2 * tally[LENGTH] > out.limit or tally[OPENED] > out.most_open
    return (full and tally[NODES] > 1) or tally[SUSPECTS] >= most_suspects


@step
def draft_narrow(out: Writer, terms: Terms, count: int, opcode: int) -> float:
    """Write the terms rounded up, without advancing. Returns how much rounding may add to their cost."""
    at, error = out.tally[LENGTH], 0.0
    if at + 3 * count + 3 > out.limit or count == 0:
        return np.inf
    out.words[at] = instruction(opcode, count)
    for i in range(count):
        index, mass = terms.indices[i], terms.mass[terms.indices[i]]
        code = int(min(terms.weights[i], 4.0) * NARROW_ONE + 1.000001)
        code = min(code, NARROW_ONE) if mass == 1 else code
        out.words[at + 1 + i] = index << 16 | code
        error += terms.size[index] if code < 2 * NARROW_ONE and index < NARROW_INDICES else np.inf
    return error * (1.001 / NARROW_ONE)


@step
def _fill_to_cap(terms: Terms, count: int, middle: int) -> None:
    """Stretch the partial weights until the total is surely `middle`, whatever rounding took from it."""
    for _ in range(3):
        full, partial = 0, 0.0
        for i in range(count):
            weight = terms.weights[i] * terms.mass[terms.indices[i]]
            full, partial = full + (weight >= 1), partial + (0.0 if weight >= 1 else weight)
        stretch = max((middle - full) / partial * (1 + (count + 6) * 2.0**-52), 1.0) if partial else 1.0
        for i in range(count):
            mass = terms.mass[terms.indices[i]]
            if mass:
                terms.weights[i] = min(terms.weights[i] * stretch, 1 / mass)


@step
def write_core(out: Writer, terms: Terms, count: int, value: float, middle: int) -> bool:
    """Write the listed terms, whose value the oracle gave. False if they would not pass the checker."""
    at, goal = out.tally[LENGTH], terms.radius * middle
    if not value <= goal or at + 3 * count + 3 > out.limit or count == 0:
        return False
    if not out.careful and value + draft_narrow(out, terms, count, NARROW) <= goal:
        out.tally[LENGTH] += 1 + count
        return True
    if middle > 1:
        _fill_to_cap(terms, count, middle)
    if not is_core(terms, count, middle):
        return False
    write(out, WIDE, count)
    for i in range(count):
        out.tally[LENGTH] = encode_wide_term(out.words, out.tally[LENGTH], terms.indices[i], terms.weights[i])
    return True
