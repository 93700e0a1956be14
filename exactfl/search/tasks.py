"""One independent task of branch and bound: prove some nodes within a budget, and check what was written.

A task depends only on its arguments, so it may run in any thread or on any machine.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from exactfl.certificate.format.opcodes import CELLS, DEFER, SUBSETS, Chunk
from exactfl.certificate.tree.checker import TreeChecker
from exactfl.certificate.tree.nodes import CheckedChunk, check_chunk
from exactfl.errors import InvalidCertificate
from exactfl.numerics.rationals import Rational
from exactfl.runtime import tuning
from exactfl.runtime.tuning import MOST_SUSPECTS
from exactfl.search.cells.anchors import anchors_for
from exactfl.search.cells.frames import opposed_blocks, policy_for
from exactfl.search.cells.kernel import search_cells
from exactfl.search.local.iterated import local_maxima
from exactfl.search.scaled import ScaledProblem
from exactfl.search.semidefinite.kernel import SemidefiniteSearch
from exactfl.search.subsets.kernel import SubsetSearch
from exactfl.search.subsets.lemmas import Lemmas
from exactfl.search.wide import search_widely
from exactfl.search.writer import NODES, OPENED, Page

_CLEARLY = 1 + 2.0**-44


@dataclass
class Violation:
    """Directions above the radius: normalised floats, highest first, or exact ones where floats could not show it."""

    value: Rational  # about the highest trimmed mean among them
    directions: list[np.ndarray] = field(default_factory=list)
    exact: list[np.ndarray] = field(default_factory=list)


@dataclass
class TaskResult:
    """A checked chunk and the nodes that it leaves open, or a violation, or neither for a local search."""

    work: float
    nodes: int = 0
    checked: CheckedChunk | None = None
    violation: Violation | None = None
    stuck: bool = False  # Floats can neither close some node nor show that it is violated.


@np.errstate(all="ignore")
def with_retry(search: Callable[[np.ndarray, float, bool], TaskResult], nodes: np.ndarray, budget: float) -> TaskResult:
    try:
        return search(nodes, budget, False)
    except InvalidCertificate:  # A tableau drifted. The second try checks each core as it goes.
        return search(nodes, budget, True)


class Prover:
    """What every task of one tree shares."""

    def __init__(self, checker: TreeChecker, scaled: ScaledProblem, root: int, *, relaxed: bool = False) -> None:
        self.checker, self.scaled, self.root = checker, scaled, root
        self.semidefinite = SemidefiniteSearch(checker) if relaxed else None
        if root == CELLS:
            self.anchors, self.policy = anchors_for(checker), policy_for(checker, opposed_blocks(scaled))

    def _frame_duals(self) -> np.ndarray:
        """Row j is a direction whose heights are the blocks' coordinates on axis j, in least squares."""
        scaled = self.scaled
        coordinates = np.ldexp(self.checker.coordinates[:-1, : scaled.K].T, -scaled.exponents[:, None])
        sizes = np.abs(scaled.rows).max(axis=0) + 1e-300
        duals = (np.linalg.lstsq(scaled.rows / sizes, coordinates / (self.policy.spread or 1.0))[0] / sizes[:, None]).T
        return np.nan_to_num(duals)

    def prove(self, kind: int, nodes: np.ndarray, budget: float) -> TaskResult:
        return with_retry(self._subsets if kind == SUBSETS else self._cells, nodes, budget)

    def explore(self, known: np.ndarray, seed: int, budget: float) -> TaskResult:
        """Look for a violation by local search, which usually finds one sooner than the tree does."""
        found = search_widely(self.scaled.arrays, known, self.checker.table.radius, seed, budget)
        return TaskResult(found.work, violation=self._violation(found.directions, found.values))

    def _violation(self, directions: np.ndarray, values: np.ndarray) -> Violation | None:
        values = np.nan_to_num(values)
        violated = values > self.checker.table.radius * _CLEARLY + 2.0**-50
        if not violated.any():
            return None
        value = self.scaled.value_of(min(float(values[violated].max()), 1e300))
        return Violation(value, list(self.scaled.as_hints(directions[np.argsort(-values)[: violated.sum()]])))

    def climb_from(self, suspects: np.ndarray) -> Violation | None:
        found = local_maxima(self.scaled.arrays, suspects, budget=tuning.SUSPECT_CLIMB_WORK)
        return self._violation(found.directions, found.values)

    def checked(self, kind: int, nodes: np.ndarray, words: np.ndarray, work: float, visited: int) -> TaskResult:
        return TaskResult(work, visited, check_chunk(self.checker, Chunk(kind, len(nodes), words), nodes))

    def _cells(self, nodes: np.ndarray, budget: float, careful: bool) -> TaskResult:
        page = Page(self.checker, len(nodes), budget, careful)
        for most_suspects in (MOST_SUSPECTS, 0):  # False alarms spoil a chunk, so it is written again without alarms.
            work, suspects = search_cells(self.checker, self.anchors, self.policy, nodes, page, budget, most_suspects)
            if not len(suspects):
                break
            if violation := self.climb_from(suspects @ self._frame_duals()):
                return TaskResult(work, int(page.tally[NODES]), violation=violation)
        return self.checked(CELLS, nodes, page.written(), work, int(page.tally[NODES]))

    def _subsets(self, nodes: np.ndarray, budget: float, careful: bool) -> TaskResult:
        """Each run of nodes goes to the kernel that suits it. Those that the budget does not reach are deferred."""
        page, words, work, visited, opened = Page(self.checker, len(nodes), budget, careful), [], 0.0, 0, 0
        relaxed = self.semidefinite.takes(nodes) if self.semidefinite else np.zeros(len(nodes), bool)
        starts = np.flatnonzero(np.diff(relaxed)) + 1
        for start, run in zip([0, *starts], np.split(nodes, starts), strict=True):
            if start and (work >= budget or opened > page.most_open):
                words.append(np.full(len(nodes) - start, DEFER, np.uint32))
                break
            if self.semidefinite and relaxed[start]:
                work += self.semidefinite.run(run, budget - work, page)
            else:
                search = SubsetSearch(self.checker, self.scaled, run, page)
                draft = search.run(run, budget - work, Lemmas.none(self.scaled.K))
                work += draft.work
                if len(draft.suspects):
                    violation = self.climb_from(draft.suspects)
                    return TaskResult(work, visited + draft.nodes, violation=violation, stuck=violation is None)
            words.append(page.written())
            visited, opened = visited + int(page.tally[NODES]), opened + int(page.tally[OPENED])
        return self.checked(SUBSETS, nodes, np.concatenate(words), work, visited)
