"""Branch and bound over subsets of blocks: its kernel, and the workspace that the kernel works in."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from exactfl.certificate.format.opcodes import DEFER, FREE
from exactfl.certificate.rules.marks import Blocks, assign, begin_node, blocks_workspace, open_blocks
from exactfl.certificate.rules.terms import Terms, TermTable, open_terms, terms_workspace
from exactfl.certificate.tree.checker import TreeChecker
from exactfl.numerics.compilation import kernel, step
from exactfl.numerics.simd import aligned, padded, pointer
from exactfl.runtime import tuning
from exactfl.search.oracles.base import RADIUS, WORK, Arrays, Oracle, oracle_workspace
from exactfl.search.scaled import ScaledProblem
from exactfl.search.subsets.branching import Stack
from exactfl.search.subsets.hitting_set import hit_cores
from exactfl.search.subsets.inclusion import keep_until_core
from exactfl.search.subsets.lemmas import Lemmas
from exactfl.search.subsets.separation import Separation, first_state
from exactfl.search.watch import watched
from exactfl.search.writer import GAPS, NODES, SUSPECTS, Page, Writer, exhausted, write


class Gap(NamedTuple):
    """A deferred node. If it is a full choice of blocks with no core in floats, `stuck` is its direction."""

    position: int
    status: np.ndarray
    stuck: np.ndarray | None


class Draft(NamedTuple):
    words: np.ndarray
    work: float
    nodes: int
    suspects: np.ndarray  # the directions of full choices with no core in floats
    gaps: list[Gap]


class _Branching(NamedTuple):
    """A way to branch is a type, so that the kernel is compiled with only the one that it is given."""

    filler: int = 0  # numba cannot call a method of an empty tuple.

    def search(self, o: Oracle, out: Writer, terms: Terms, blocks: Blocks, stack: Stack) -> None:
        raise NotImplementedError


class _Inclusion(_Branching):
    @step
    def search(self, o: Oracle, out: Writer, terms: Terms, blocks: Blocks, stack: Stack) -> None:
        keep_until_core(o, out, terms, blocks, stack)


class _HittingSet(_Branching):
    @step
    def search(self, o: Oracle, out: Writer, terms: Terms, blocks: Blocks, stack: Stack) -> None:
        hit_cores(o, out, terms, blocks, stack)


@kernel
def _search_subsets(
    nodes: np.ndarray,
    arrays: Arrays,
    table: TermTable,
    twins: np.ndarray,
    lemmas: Lemmas,
    branching: _Branching,
    workspaces: tuple,
    stacks: tuple,
    records: tuple,
    words: np.ndarray,
    tally: np.ndarray,
    settings: tuple[int, float, int, bool],
) -> float:
    (states, ranks, splits, first_sides, separations), (suspects, gaps, gap_status) = stacks, records
    terms, blocks = open_terms(table, workspaces[0]), open_blocks(twins, arrays.trim, workspaces[1])
    o, out = arrays.open(blocks.status, workspaces[2]), Writer(pointer(words), pointer(tally), *settings)
    stack = Stack(
        pointer(states),
        pointer(ranks),
        len(states),
        pointer(splits[0]),
        pointer(splits[1]),
        pointer(splits[2]),
        pointer(splits[3]),
        pointer(separations),
        pointer(first_sides),
        Separation(max(len(first_sides) - 3, 0), first_sides.shape[1], first_sides.size),
        len(suspects),
        pointer(suspects),
        len(gaps),
        pointer(gaps),
        pointer(gap_status),
        lemmas,
    )
    o.work[RADIUS], o.work[WORK] = table.radius, 0.0
    for node in nodes:
        if exhausted(out, o.work[WORK], stack.most_suspects):
            write(out, DEFER, 0)
            continue
        begin_node(blocks, node)
        branching.search(o, out, terms, blocks, stack)
    return o.work[WORK]


@kernel
def _assign(
    status: np.ndarray, twins: np.ndarray, trim: int, workspace: tuple, listed: np.ndarray, marks: np.ndarray
) -> None:
    blocks = open_blocks(twins, trim, workspace)
    begin_node(blocks, status)
    for i in range(len(listed)):
        if blocks.status[listed[i]] == FREE:
            assign(blocks, listed[i], marks[i])
    for k in range(blocks.K):
        status[k] = blocks.status[k]


class SubsetSearch:
    """The kernel, with a workspace for some nodes and those below them. With `gaps`, it stops at one suspect."""

    def __init__(
        self, checker: TreeChecker, scaled: ScaledProblem, nodes: np.ndarray, page: Page, *, gaps: bool = False
    ) -> None:
        self.checker, self.arrays, self.page = checker, scaled.arrays, page
        arrays, K, free = scaled.arrays, scaled.K, int((nodes == FREE).sum(axis=1).max())
        fitting = tuning.STACK_BYTES // (8 * (arrays.state_size + padded(K)))
        levels = max(min(free + 1, K - arrays.trim, fitting, page.most_open), 1) + 3
        self.workspaces = terms_workspace(checker.table), blocks_workspace(K), oracle_workspace(arrays)
        states, ranks = aligned(levels, arrays.state_size), aligned(max(levels, 4), padded(K))
        self.splits = np.zeros((4, K + 1), np.int64)
        separates = checker.frame and not page.careful and checker.view.middle > 2
        sides: np.ndarray = np.zeros((0, 0))
        if separates and free * K * checker.axes < tuning.STACK_BYTES // 16:
            sides = first_state(checker.lifted.points, checker.axes)
        self.stacks = states, ranks, self.splits, sides, aligned((free + 2) * sides.size)
        self.suspects = np.zeros((1 if gaps else tuning.MOST_SUSPECTS, arrays.rows.shape[1]))
        most_gaps = min(free + 2, page.most_open) if gaps else 0
        self.gaps, self.gap_status = np.zeros((most_gaps, 2), np.int64), np.zeros((most_gaps, K), np.int8)

    def assign(self, status: np.ndarray, blocks: list[int], marks: list[int]) -> None:
        """Give each block that is free its mark, as the checker does."""
        _assign(status, self.checker.twins, self.arrays.trim, self.workspaces[1], np.array(blocks), np.array(marks))

    def run(self, nodes: np.ndarray, budget: float, lemmas: Lemmas) -> Draft:
        """Write words that prove or defer each node."""
        checker, page = self.checker, self.page
        self.splits[:] = 0
        problem = (
            self.arrays,
            checker.table,
            checker.twins,
            lemmas,
            (_Inclusion if checker.view.middle <= 2 else _HittingSet)(),
        )
        records = self.suspects, self.gaps, self.gap_status
        call = partial(_search_subsets, nodes, *problem, self.workspaces, self.stacks, records, *page.cleared(budget))
        work = watched(call, self.arrays, self.workspaces[2])
        suspects = np.nan_to_num(self.suspects[: page.tally[SUSPECTS], : self.arrays.width])
        gaps = [
            Gap(position, status.copy(), None if suspect < 0 else suspects[suspect])
            for (position, suspect), status in zip(
                self.gaps[: page.tally[GAPS]].tolist(), self.gap_status, strict=False
            )
        ]
        return Draft(page.written(), work, int(page.tally[NODES]), suspects, gaps)
