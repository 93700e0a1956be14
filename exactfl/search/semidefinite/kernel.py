"""The tree: relax a node, close it with a witness if one holds, and otherwise split it."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.format.opcodes import CLOSE, DEFER, DROPPED, KEPT, SPLIT
from exactfl.certificate.rules.marks import (
    Blocks,
    assign,
    begin_node,
    blocks_workspace,
    drops_left,
    impossible,
    open_blocks,
    undo,
)
from exactfl.certificate.rules.semidefinite import Gram, Workspace, workspace_for
from exactfl.certificate.tree.checker import TreeChecker
from exactfl.numerics.compilation import kernel, step
from exactfl.numerics.simd import Pointer, pointer, shift
from exactfl.numerics.singles import aligned
from exactfl.runtime import tuning
from exactfl.runtime.tuning import TUNING, Tuning
from exactfl.search.semidefinite.branching import block_to_split
from exactfl.search.semidefinite.caps import clip_to_caps
from exactfl.search.semidefinite.node import PACE, RANK, SAVED, SCALARS, TOTAL, VALUE, Node, arrange, first_table
from exactfl.search.semidefinite.relaxation import differentiate, move
from exactfl.search.semidefinite.warm_start import forget, resume, save
from exactfl.search.semidefinite.witness import Witnesses, write_witness
from exactfl.search.writer import NODES, OPENED, Page, Writer, exhausted, write

_CLOSED, _OPEN, _DIVERGED = range(3)
_NOISE_OFFSETS = 1021


@step
def _relax(witnesses: Witnesses, node: Node, blocks: Blocks, out: Writer, work: Pointer, patience: int) -> int:
    """Step towards the saddle point, until a witness closes the node or none seems likely."""
    fitted, scalars = node.fitted, node.scalars
    caution, least_doubt, hope = fitted.caution, np.inf, 0.0
    for steps in range(int(patience * fitted.most_steps)):
        doubt, value = differentiate(node), scalars[VALUE]
        work[0] += 150 + node.free * node.listed / (14 if node.middle == 1 else 10)
        if not (0.2 < scalars[TOTAL] < 5 and doubt < np.inf):
            return _DIVERGED
        if doubt > fitted.relapse * least_doubt:
            scalars[PACE], least_doubt = max(0.7 * scalars[PACE], tuning.SLOWEST_PACE), doubt
        least_doubt = min(least_doubt, doubt)
        if value > caution * doubt:
            if node.middle > 1:
                clip_to_caps(node)
                differentiate(node)
            work[0] += 700 + node.free**2 * (1 + node.free / 60)
            if scalars[VALUE] > 0 and write_witness(witnesses, node, blocks, out):
                return _CLOSED
            caution = value / doubt * fitted.caution_growth
        elif steps >= patience * fitted.fewest_steps and value + hope < -fitted.despair * doubt:
            break
        hope = fitted.hope * move(node)
    return _OPEN


@step
def _close(
    witnesses: Witnesses,
    node: Node,
    blocks: Blocks,
    out: Writer,
    work: Pointer,
    states: np.ndarray,
    depth: int,
    noise: Pointer,
) -> bool:
    """Write a witness, or leave the children's starting point in the next state. Too long a step begins again."""
    own, following = pointer(states[depth]), pointer(states[depth + 1])
    for restarts in range(tuning.NODE_RESTARTS):
        work[0] += 500 + 20 * node.listed
        resume(node, following if restarts else own, shift(noise, 37 * out.tally[NODES] % _NOISE_OFFSETS))
        outcome = _relax(witnesses, node, blocks, out, work, tuning.COLD_PATIENCE if restarts or not depth else 1)
        if outcome == _OPEN:
            save(node, following)
        if outcome != _DIVERGED:
            return outcome == _CLOSED
        forget(following, blocks.K, max(0.4 * node.scalars[PACE], tuning.SLOWEST_PACE))
    return False


@kernel
def _search(
    nodes: np.ndarray,
    gram: Gram,
    workspace: Workspace,
    lengths: np.ndarray,
    twins: np.ndarray,
    block_room: tuple,
    table: np.ndarray,
    states: np.ndarray,
    noise: np.ndarray,
    scratch: np.ndarray,
    work: np.ndarray,
    fitted: Tuning,
    words: np.ndarray,
    tally: np.ndarray,
    settings: tuple[int, float, int, bool],
) -> None:
    blocks, out = open_blocks(twins, gram.trim, block_room), Writer(pointer(words), pointer(tally), *settings)
    witnesses, K = Witnesses(gram, workspace, pointer(lengths), pointer(scratch[0])), blocks.K
    split_blocks, split_marks = pointer(scratch[1]), pointer(scratch[2])
    node = Node(pointer(table), table.shape[1], pointer(scratch[3]), pointer(states[-1]), 0, 0, 0, 0, fitted)
    forget(pointer(states[0]), K, 1.0)
    for root_marks in nodes:
        begin_node(blocks, root_marks)
        depth = 0
        while depth >= 0:
            out.tally[NODES] += 1
            if impossible(blocks):
                write(out, CLOSE, 0)
            elif drops_left(blocks) == 0 or blocks.counts[KEPT] >= K - blocks.trim or exhausted(out, work[0], 1):
                write(out, DEFER, 0)
                out.tally[OPENED] += 1
            else:
                node = arrange(node, blocks)
                if not _close(witnesses, node, blocks, out, pointer(work), states, depth, pointer(noise)):
                    k = block_to_split(node)
                    write(out, SPLIT, k)
                    split_blocks[depth], split_marks[depth], depth = k, blocks.counts[0], depth + 1
                    assign(blocks, k, KEPT)
                    continue
                write(out, CLOSE, 0)
            depth -= 1
            if depth >= 0:
                undo(blocks, split_marks[depth])
                assign(blocks, split_blocks[depth], DROPPED)


class SemidefiniteSearch:
    """What every task of one tree shares."""

    def __init__(self, checker: TreeChecker) -> None:
        self.gram, self.twins = checker.euclidean_rows.gram, checker.twins
        self.table, self.lengths = first_table(self.gram)
        self.noise = np.random.default_rng(0).standard_normal(RANK * self.table.shape[1] + _NOISE_OFFSETS, np.float32)

    def takes(self, nodes: np.ndarray) -> np.ndarray:
        """Which nodes still have a choice to make. The kernel defers the others, which one core closes."""
        K, trim = len(self.lengths), self.gram.trim
        return ((nodes == DROPPED).sum(axis=1) < trim) & ((nodes == KEPT).sum(axis=1) < K - trim)

    def run(self, nodes: np.ndarray, budget: float, page: Page) -> float:
        """Write words that prove or defer each node. Returns the work."""
        K = len(self.lengths)
        table, states = aligned(*self.table.shape), aligned(K + 3, SCALARS + K * SAVED)
        scratch, work = np.zeros((4, K + 1), np.int64), np.zeros(1)
        table[:], scratch[3] = self.table, np.arange(K + 1)
        problem = self.gram, workspace_for(K), self.lengths, self.twins, blocks_workspace(K)
        _search(nodes, *problem, table, states, self.noise, scratch, work, TUNING, *page.cleared(budget))
        return float(work[0])
