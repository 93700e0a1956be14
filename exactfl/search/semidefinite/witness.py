"""Writing a node's point as a witness. The checker's own test then says whether it stays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.certificate.format.opcodes import DROPPED, SEMIDEFINITE
from exactfl.certificate.rules.marks import Blocks
from exactfl.certificate.rules.semidefinite import (
    CODE_BITS,
    HEADER,
    HOLDS,
    LARGEST_CODE,
    LARGEST_SIGNED,
    Gram,
    Workspace,
    witness_fault,
)
from exactfl.numerics.compilation import step
from exactfl.numerics.simd import Pointer, shift, write_single
from exactfl.search.semidefinite.node import SPARE, STIFFNESS, TARGET, VALUE, WEIGHT, Node
from exactfl.search.writer import LENGTH, Writer, write


class Witnesses(NamedTuple):
    gram: Gram
    workspace: Workspace
    lengths: Pointer  # what each block's row was divided by
    codes: Pointer  # scratch, for a word by block


@step
def write_witness(witnesses: Witnesses, node: Node, blocks: Blocks, out: Writer) -> bool:
    """The value is spent evenly on the multipliers, which lifts every eigenvalue. False if that is not enough."""
    weights, multipliers, heaviest, largest = node.row(TARGET), node.row(SPARE), 1e-30, 1e-30
    extra = 4 * node.scalars[VALUE] / (node.free + 2)
    for i in range(node.listed):
        weight = node.row(WEIGHT)[i]
        weights[i] = weight / witnesses.lengths[node.blocks[i]]
        multipliers[i] = node.row(STIFFNESS)[i] + weight * weight + extra if i < node.free else 0.0
        heaviest, largest = max(heaviest, weights[i]), max(largest, abs(multipliers[i]))
    for i in range(node.listed):
        weight_code = int(np.rint(weights[i] * (LARGEST_CODE / heaviest)))
        multiplier_code = int(np.rint(multipliers[i] * (LARGEST_SIGNED / largest))) & LARGEST_CODE
        witnesses.codes[node.blocks[i]] = weight_code << CODE_BITS | multiplier_code
    payload, length = shift(out.words, out.tally[LENGTH] + 1), HEADER
    write_single(payload, 0, heaviest / LARGEST_CODE)
    write_single(payload, 1, largest / LARGEST_SIGNED)
    for k in range(blocks.K):
        payload[length] = witnesses.codes[k]
        length += blocks.status[k] != DROPPED
    if witness_fault(witnesses.gram, payload, length, blocks.status, witnesses.workspace) != HOLDS:
        return False
    write(out, SEMIDEFINITE, length)
    out.tally[LENGTH] += length
    return True
