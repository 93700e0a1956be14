"""Which blocks a node keeps and drops.

Along a direction, the dropped blocks are the `trim` lowest, where blocks of equal height are in the
lexicographic order of their means, and of identical blocks the later is lower.
With one middle block they are instead those strictly below the median, so identical blocks go together.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.certificate.format.opcodes import DROPPED, FREE, KEPT
from exactfl.certificate.rules.bracket import distinct_rows
from exactfl.numerics.compilation import step
from exactfl.numerics.simd import Pointer, padded, pointer


class Blocks(NamedTuple):
    K: int
    trim: int
    middle: int
    status: Pointer
    counts: Pointer  # the trail's length, then the numbers kept and dropped
    trail: Pointer  # the blocks assigned since the node began
    earlier: Pointer  # the nearest identical block on each side, or -1
    later: Pointer


def twins_of(block_means: np.ndarray) -> np.ndarray:
    K, d = block_means.shape
    first = np.sort(block_means[:, 0])  # One column or a few tell most blocks apart.
    if (first[1:] != first[:-1]).all() or (d > K and len(distinct_rows(block_means[:, :: d // K] + 0.0)[0]) == K):
        return np.full((2, K), -1)
    order = np.argsort(distinct_rows(block_means + 0.0)[1], kind="stable")  # Copies stay in index order.
    same = (block_means[order[1:]] == block_means[order[:-1]]).all(axis=1)
    twins = np.full((2, len(order)), -1)
    twins[0, order[1:][same]] = order[:-1][same]
    twins[1, order[:-1][same]] = order[1:][same]
    return twins


def blocks_workspace(K: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.full(padded(K), DROPPED, np.int8), np.zeros(3, np.int64), np.zeros(K, np.int64)


@step
def open_blocks(twins: np.ndarray, trim: int, workspace: tuple[np.ndarray, np.ndarray, np.ndarray]) -> Blocks:
    K = twins.shape[1]
    status, counts, trail = pointer(workspace[0]), pointer(workspace[1]), pointer(workspace[2])
    return Blocks(K, trim, K - 2 * trim, status, counts, trail, pointer(twins[0]), pointer(twins[1]))


@step
def begin_node(blocks: Blocks, status: np.ndarray) -> None:
    blocks.counts[KEPT] = blocks.counts[DROPPED] = 0
    for k in range(blocks.K):
        blocks.status[k] = status[k]
        blocks.counts[status[k]] += 1
    blocks.counts[0] = 0


@step
def _mark(blocks: Blocks, k: int, status: int) -> None:
    blocks.status[k] = status
    blocks.counts[status] += 1
    blocks.trail[blocks.counts[0]] = k
    blocks.counts[0] += 1


@step
def assign(blocks: Blocks, k: int, status: int) -> None:
    """Keep or drop a free block, and the copies of it that must follow."""
    _mark(blocks, k, status)
    if status == KEPT or blocks.middle == 1:
        twin = blocks.earlier[k]
        while twin >= 0 and blocks.status[twin] == FREE:
            _mark(blocks, twin, status)
            twin = blocks.earlier[twin]
    if status == DROPPED or blocks.middle == 1:
        twin = blocks.later[k]
        while twin >= 0 and blocks.status[twin] == FREE:
            _mark(blocks, twin, status)
            twin = blocks.later[twin]


@step
def undo(blocks: Blocks, mark: int) -> None:
    for position in range(mark, blocks.counts[0]):
        k = blocks.trail[position]
        blocks.counts[blocks.status[k]] -= 1
        blocks.status[k] = FREE
    blocks.counts[0] = mark


@step
def drops_left(blocks: Blocks) -> int:
    return blocks.trim - blocks.counts[DROPPED]


@step
def impossible(blocks: Blocks) -> bool:
    return drops_left(blocks) < 0 or (blocks.middle > 1 and blocks.counts[KEPT] > blocks.K - blocks.trim)


@step
def put_on_side(blocks: Blocks, k: int, side: int) -> bool:
    """False if the block is already on the other side."""
    if blocks.status[k] == FREE:
        assign(blocks, k, side)
    return blocks.status[k] == side
