"""The open nodes of a tree. A solve and `verify` both learn only here that a tree covers every direction."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

import numpy as np

from exactfl.certificate.format.opcodes import CELLS, MAX_CHUNK_WORDS, MAX_OPEN_NODE_BYTES, SUBSETS, Chunk, node_bytes
from exactfl.certificate.geometry.view import View
from exactfl.certificate.tree.checker import Opened, Tree, TreeChecker
from exactfl.errors import InvalidCertificate
from exactfl.numerics.float_mode import check_float_mode
from exactfl.runtime.workers import Job, Workers

_INLINE_WORDS = 1 << 14  # A shorter chunk is checked sooner than a thread wakes.


class CheckedChunk(NamedTuple):
    """A chunk that proves `nodes` in the tree of that `identity`, once the nodes that it opens are proved."""

    identity: bytes
    chunk: Chunk
    nodes: np.ndarray
    opened: Opened


def check_chunk(checker: TreeChecker, chunk: Chunk, nodes: np.ndarray) -> CheckedChunk:
    """It may run in any thread or on any machine."""
    check_float_mode()
    if not 0 < chunk.nodes == len(nodes) <= len(chunk.words) <= MAX_CHUNK_WORDS:
        raise InvalidCertificate("a chunk's kind or size is out of range")
    return CheckedChunk(checker.identity, chunk, nodes, checker.check(chunk, nodes))


class _Queue:
    """Nodes of one kind, first in, first out."""

    def __init__(self) -> None:
        self.batches: deque[np.ndarray] = deque()
        self.count = 0

    def add(self, nodes: np.ndarray) -> None:
        if len(nodes):
            self.batches.append(nodes)
            self.count += len(nodes)

    def peek(self, start: int, stop: int) -> np.ndarray:
        if stop > self.count:
            raise InvalidCertificate("a chunk proves a node that is not open")
        parts = []
        for batch in self.batches:
            parts.append(batch[max(start, 0) : stop])
            start, stop = start - len(batch), stop - len(batch)
            if stop <= 0:
                break
        return np.concatenate(parts)

    def remove(self, count: int) -> None:
        self.count -= count
        while count:
            batch = self.batches.popleft()
            if len(batch) > count:
                self.batches.appendleft(batch[count:])
            count -= min(len(batch), count)


class OpenNodes:
    """Each chunk must prove the oldest open nodes of its kind, and no node may be left at the end."""

    def __init__(self, checker: TreeChecker, root: int) -> None:
        self.checker, self.queues = checker, {SUBSETS: _Queue(), CELLS: _Queue()}
        self._index: list[tuple[int, int, int]] = []
        self._add(checker.roots(root))

    def _add(self, opened: Opened) -> None:
        self.queues[SUBSETS].add(opened.subsets)
        self.queues[CELLS].add(opened.cells)
        if len(self) * node_bytes(self.checker.view.K) > MAX_OPEN_NODE_BYTES:
            raise InvalidCertificate("the tree leaves too many nodes open at once")

    def __len__(self) -> int:
        return self.queues[SUBSETS].count + self.queues[CELLS].count

    def close(self, checked: CheckedChunk) -> None:
        kind, count, words = checked.chunk
        oldest = self.queues[kind].peek(0, count)
        if checked.identity != self.checker.identity or not np.array_equal(checked.nodes, oldest):
            raise InvalidCertificate("a chunk proves a node that is not open")
        self.queues[kind].remove(count)
        self._index.append((kind, count, len(words)))
        self._add(checked.opened)

    def confirm(self, view: View, tree: Tree) -> None:
        """Raise unless the chunks closed here make this whole tree, at this point."""
        checker = self.checker
        if len(self):
            raise InvalidCertificate("the tree leaves a node open")
        same = view is checker.view and tree.frame is checker.frame and tree.exponents is checker.exponents
        if not (same and (tree.radius, tree.unit) == (checker.radius, checker.unit)):
            raise InvalidCertificate("the tree is not the one that was checked")
        if not np.array_equal(tree.chunks.index, self._index):
            raise InvalidCertificate("the tree's chunks are not those that were checked")


def walk(view: View, tree: Tree, workers: Workers) -> OpenNodes:
    """Check every chunk of a stored tree, several at a time."""
    checker, kinds = TreeChecker(view, tree.radius, tree.unit, tree.exponents, tree.frame), tree.chunks.index[:, 0]
    nodes, running, taken = OpenNodes(checker, kinds[0] if len(kinds) else SUBSETS), deque[Job[CheckedChunk]](), [0, 0]

    def close_oldest() -> None:
        checked = running.popleft().result()
        nodes.close(checked)
        taken[checked.chunk.kind] -= checked.chunk.nodes

    for chunk in tree.chunks:
        kind, count, words = chunk
        while running and (nodes.queues[kind].count < taken[kind] + count or len(running) >= workers.window):
            close_oldest()
        waiting = nodes.queues[kind].peek(taken[kind], taken[kind] + count)
        running.append(workers.submit(check_chunk, checker, chunk, waiting, inline=len(words) < _INLINE_WORDS))
        taken[kind] += count
    while running:
        close_oldest()
    return nodes
