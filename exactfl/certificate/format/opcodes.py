"""The words of a tree proof. The low bits of an instruction are its OPCODE, and the rest is its argument."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.numerics.compilation import step

OPCODE_BITS = 4
OPCODE_MASK = (1 << OPCODE_BITS) - 1

# In both kinds of chunk. SPLIT names a block or an axis.
CLOSE, DEFER, SPLIT = 1, 2, 3
# In chunks of subsets. The argument counts terms or blocks, but that of STEP is a block.
NARROW, WIDE, EXACT, BASE, STEP, SIDES = 4, 5, 6, 7, 8, 9
# In chunks of cells.
ANCHOR, CHORD, FIX = 10, 11, 12
# In chunks of cells. The argument counts the pairs that follow, or numbers an earlier FIX of the chunk.
PAIRS, REFER = 13, 14
# In chunks of cells, followed by the same words as CHORD.
CORNERS = 15
# In chunks of subsets, with a block as its argument.
PARALLELOGRAM = 13
# In chunks of subsets. The argument counts the blocks that follow the corners.
HULL = 14
# In chunks of subsets. The argument counts the words of the witness that follows.
SEMIDEFINITE = 15

NARROW_ONE = 1 << 15  # A narrow term is `index << 16 | weight·NARROW_ONE`.
NARROW_INDICES = 1 << 16

SUBSETS, CELLS = 0, 1
FREE, KEPT, DROPPED = 0, 1, 2

MAX_CHUNK_WORDS = 1 << 24
MAX_HALVINGS = 50  # Per axis, so that a cell's centre and corners are exact floats.
MAX_CORNER_AXES = 11
MAX_CELL_DIMENSION = MAX_HULL_COLUMNS = 16
MAX_CHUNK_NODE_BYTES = 1 << 25  # What one chunk may leave open. A node counts as K + 256 bytes.
MAX_OPEN_NODE_BYTES = 1 << 29


class Chunk(NamedTuple):
    """Proofs of the next `nodes` open nodes of one kind."""

    kind: int
    nodes: int
    words: np.ndarray


def node_bytes(K: int) -> int:
    return K + 256


@step
def instruction(opcode: int, argument: int) -> int:
    return opcode | argument << OPCODE_BITS
