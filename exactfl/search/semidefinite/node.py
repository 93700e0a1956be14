"""A node's relaxation as one table, with a column for each block: the free ones, then the kept, then the dropped.

Each row is divided by its distance from the middle of the blocks, so a huge outlier is a block like any other, and a
far point is no harder than a near one. A weight α on such a row stands for `α·mass` of its block.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.certificate.format.opcodes import DROPPED, FREE, KEPT
from exactfl.certificate.rules.marks import Blocks
from exactfl.certificate.rules.semidefinite import Gram
from exactfl.numerics.compilation import step
from exactfl.numerics.simd import Pointer, shift
from exactfl.numerics.singles import LANES, Singles, aligned, fma, load, root, splat, store, total
from exactfl.runtime import tuning
from exactfl.runtime.tuning import Tuning

RANK = 8  # Each free block's sign is relaxed to a unit vector with this many coordinates. The first axis means kept.

# The rows of the table. Those before SAVED pass from a node to its children, and those from MASS on never change.
VECTOR, WEIGHT, SAVED = 0, RANK, RANK + 1
LAST_MOVE, WEIGHTED, GRADIENT = SAVED, SAVED + RANK, SAVED + 2 * RANK
SLOPE, STIFFNESS, FORCE, LIGHT, TARGET, SPARE, IS_FREE, IS_LISTED = range(SAVED + 3 * RANK, SAVED + 3 * RANK + 8)
MASS, WEIGHT_STEP, DEFICIT, MATRIX = range(IS_LISTED + 1, IS_LISTED + 5)

# The places in `Node.scalars`, which pass to the children too.
COUNT_DUAL, COUNT_EXCESS, PUSH = 0, RANK, 2 * RANK
CAP, CAP_DUAL, PACE, VALUE, TOTAL, MEAN_STIFFNESS, MEAN_SQUARED_WEIGHT, SCALARS = range(3 * RANK, 3 * RANK + 8)


class Node(NamedTuple):
    table: Pointer
    stride: int
    blocks: Pointer  # the block in each column
    scalars: Pointer
    free: int
    listed: int  # the blocks that are free or kept
    missing: int  # the free blocks that a choice keeps
    middle: int
    fitted: Tuning

    @step
    def get(self, row: int, column: int) -> Singles:
        return load(self.table, row * self.stride + column)

    @step
    def put(self, row: int, column: int, values: Singles) -> None:
        store(self.table, row * self.stride + column, values)

    @step
    def row(self, row: int) -> Pointer:
        return shift(self.table, row * self.stride)

    @step
    def sum_over_free(self, first: int, second: int) -> float:
        """The inner product of two rows."""
        sums = splat(0.0)
        for j in range(0, self.free, LANES):
            sums = fma(self.get(first, j) * self.get(IS_FREE, j), self.get(second, j), sums)
        return total(sums)

    @step
    def normalise(self, j: int) -> None:
        """Give length 1 to the vectors in the columns from j."""
        squares = splat(1e-30)
        for c in range(RANK):
            squares = fma(self.get(VECTOR + c, j), self.get(VECTOR + c, j), squares)
        factor = splat(1.0) / root(squares)
        for c in range(RANK):
            self.put(VECTOR + c, j, self.get(VECTOR + c, j) * factor)


def _centred_products(gram: Gram) -> np.ndarray:
    """The rows' inner products about a mean that gives far blocks little weight."""
    mass = gram.mass
    products = np.outer(mass, mass) - gram.form[:, : len(mass)]
    norms = np.sqrt(np.maximum(products.diagonal(), 0.0))
    pulls = mass / np.maximum(norms, (np.median(norms / mass) + 1e-3) * mass) ** 2
    pulls /= pulls @ mass
    along = products @ pulls
    along -= mass * (pulls @ along) / 2
    return products - np.outer(along, mass) - np.outer(mass, along)


def _finite(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values.astype(np.float32), posinf=0.0, neginf=0.0)


def _weight_steps(correlations: np.ndarray, form: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Weights all move at once, so a block that resembles many others takes shorter steps.

    Far from the blocks the value is nearly linear in the weights. Steps are then cut to the size of the weights.
    """
    crowding = (correlations**2).sum(axis=1)
    steepest = np.linalg.eigvalsh(correlations / np.sqrt(np.outer(crowding, crowding)))[-1]
    slopes = form @ mass
    spread = np.median(np.abs(slopes - mass * (mass @ slopes) / (mass @ mass)))
    return np.fmin(1 / (crowding * steepest), tuning.LONGEST_WEIGHT_MOVE * np.median(mass) / spread)


@np.errstate(all="ignore")
def first_table(gram: Gram) -> tuple[np.ndarray, np.ndarray]:
    """The table with the blocks in their own order, and the lengths that their rows were divided by."""
    K, centred = len(gram.mass), _centred_products(gram)
    lengths = np.sqrt(np.maximum(centred.diagonal(), 0.0))
    lengths = np.maximum(lengths, (tuning.SHORTEST_ROW * np.median(lengths / gram.mass) + 1e-6) * gram.mass)
    correlations = np.clip(_finite(centred / np.outer(lengths, lengths)), -1.0, 1.0)
    np.fill_diagonal(correlations, 1.0)
    table = aligned(MATRIX + K + LANES, K)
    mass, form = _finite(gram.mass / lengths), _finite(gram.form[:, :K] / np.outer(lengths, lengths))
    table[MASS, :K], table[WEIGHT_STEP, :K] = mass, _weight_steps(correlations, form, mass)
    table[MATRIX : MATRIX + K, :K] = -form - np.eye(K)
    table[DEFICIT, :K] = np.maximum(-table[MATRIX : MATRIX + K].diagonal(), 0.0)
    return table, lengths


@step
def _exchange(node: Node, K: int, i: int, j: int) -> None:
    node.blocks[i], node.blocks[j] = node.blocks[j], node.blocks[i]
    for column in range(0, node.stride, LANES):
        first, second = node.get(MATRIX + i, column), node.get(MATRIX + j, column)
        node.put(MATRIX + i, column, second)
        node.put(MATRIX + j, column, first)
    for number in range(MASS, MATRIX + K):
        row = node.row(number)
        row[i], row[j] = row[j], row[i]


@step
def _bring_forward(node: Node, blocks: Blocks, mark: int, start: int, end: int) -> None:
    """Fill the columns from `start` to `end` with the blocks that have a mark."""
    other = end
    for i in range(start, end):
        if blocks.status[node.blocks[i]] != mark:
            while blocks.status[node.blocks[other]] != mark:
                other += 1
            _exchange(node, blocks.K, i, other)


@step
def arrange(last: Node, blocks: Blocks) -> Node:
    """The node with the present marks. Its columns differ from the last node's by a few exchanges."""
    K, kept, listed = blocks.K, blocks.counts[KEPT], blocks.K - blocks.counts[DROPPED]
    free, missing = listed - kept, K - blocks.trim - kept
    node = Node(last.table, last.stride, last.blocks, last.scalars, free, listed, missing, blocks.middle, last.fitted)
    _bring_forward(node, blocks, FREE, 0, free)
    _bring_forward(node, blocks, KEPT, free, listed)
    for i in range(node.stride):
        node.row(IS_FREE)[i], node.row(IS_LISTED)[i] = i < free, i < listed
    return node
