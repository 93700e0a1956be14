"""The subset search where floats are not enough.

The kernel still does what it can. It leaves a gap in its words for each node that it cannot finish, and each gap is
filled here: by exact sides, and then by the kernel again or by the exact oracle, whose core becomes a lemma.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np
from flint import fmpz

from exactfl.certificate.format.encodings import encode_exact
from exactfl.certificate.format.opcodes import (
    CLOSE,
    DEFER,
    DROPPED,
    FREE,
    KEPT,
    OPCODE_BITS,
    SPLIT,
    SUBSETS,
)
from exactfl.certificate.rules.hull import encode_hull
from exactfl.certificate.tree.checker import TreeChecker
from exactfl.numerics.rationals import power_of_two, rational
from exactfl.runtime import tuning
from exactfl.runtime.deadline import tick
from exactfl.search.method import most_separation_axes
from exactfl.search.oracles.exact import ExactAnswer, exact_oracle
from exactfl.search.subsets.exact_sides import ExactSides, Simplex
from exactfl.search.subsets.kernel import Draft, Gap, SubsetSearch
from exactfl.search.subsets.lemmas import Lemmas
from exactfl.search.tasks import Prover, TaskResult, Violation, with_retry
from exactfl.search.writer import Page

_CLOSE, _DEFER = np.array([CLOSE], np.uint32), np.array([DEFER], np.uint32)
_SHORT_BITS = 48  # Of a rounded weight, after the point.


@dataclass
class _Node:
    """A node, and its proof so far: `steps`, then what is still to come, then `endings`."""

    status: np.ndarray
    simplex: Simplex | None = None
    stuck: np.ndarray | None = None  # for a full choice of blocks with no core in floats, the direction reached
    steps: list[np.ndarray | _Node] = field(default_factory=list)
    endings: list[np.ndarray] = field(default_factory=list)


class ExactSearch:
    """It learns from task to task, so its tasks run one after another in the caller's thread."""

    def __init__(self, prover: Prover) -> None:
        self.prover, self.checker = prover, prover.checker
        view = self.view = prover.checker.view
        self.oracle, self.lemmas = exact_oracle(view, prover.scaled), Lemmas.none(view.K)
        self.can_separate = len(view.mu) <= most_separation_axes(view.K, view.middle)
        self.must_separate = False
        self.surprises = 0  # Cores that floats missed although they are not tight.
        self.work, self.nodes = 0.0, 0

    @cached_property
    def sides(self) -> ExactSides:
        return ExactSides(self.view.block_means)

    @property
    def whole_work(self) -> float:
        """About what a whole tree costs here, fitted to measurements. Without exact sides there is no such bound."""
        K, trim, d = self.view.K, self.view.trim, len(self.view.mu)
        return (
            4 * K * float(trim) ** max(d - 2, 0) * (tuning.EXACT_NODE_WORK + 2e3 * K) if self.can_separate else np.inf
        )

    def prove(self, nodes: np.ndarray, budget: float) -> TaskResult:
        return with_retry(self._prove, nodes, budget)

    def _prove(self, nodes: np.ndarray, budget: float, careful: bool) -> TaskResult:
        prover, work, visited = self.prover, self.work, self.nodes
        page = Page(self.checker, 1, tuning.KERNEL_BUDGET, careful)
        self.kernel = SubsetSearch(self.checker, prover.scaled, nodes, page, gaps=True)
        pending: list[np.ndarray | _Node] = [_Node(status.copy()) for status in nodes[::-1]]
        parts, length = [], 0
        while pending:
            item = pending.pop()
            if not isinstance(item, _Node):
                parts.append(item)
                length += len(item)
                continue
            tick()
            # A task always makes progress, and a stuck node would come back just as it is.
            full = self.work - work > budget or length > tuning.CHUNK_WORDS or len(pending) > page.most_open
            if full and self.nodes > visited and item.stuck is None:
                pending.append(_DEFER)
            elif violation := self._expand(item):
                return TaskResult(self.work - work, self.nodes - visited, violation=violation)
            else:
                pending += reversed([*item.steps, *item.endings])
        return prover.checked(SUBSETS, nodes, np.concatenate(parts), self.work - work, self.nodes - visited)

    def _expand(self, node: _Node) -> Violation | None:
        """Complete a node's steps, with smaller nodes in the gaps."""
        self.work, self.nodes = self.work + tuning.EXACT_NODE_WORK, self.nodes + 1
        separate = self._worth_separating(node)
        if separate and not self._follow_sides(node):
            node.steps.append(_CLOSE)
        elif node.stuck is not None:
            return self._close_by_core(node, node.stuck)
        else:
            budget = tuning.BLIND_KERNEL_BUDGET if separate else tuning.KERNEL_BUDGET
            draft = self.kernel.run(node.status[None], budget, self.lemmas)
            self.work, self.nodes = self.work + draft.work, self.nodes + draft.nodes
            if separate and len(draft.gaps) > 2:
                self._split(node, draft.gaps)
            else:
                self._fill(node, draft)
        return None

    def _worth_separating(self, node: _Node) -> bool:
        """Not for a few tight nodes. And a first simplex takes many pivots, which a few free blocks do not repay."""
        blind = self.surprises >= tuning.FEW_SURPRISES or not self.checker.radius  # Floats confirm no core of norm 0.
        if not (self.can_separate and (self.must_separate or blind)):
            return False
        return node.simplex is not None or (node.status == FREE).sum() > len(self.view.mu) + 2

    def _fill(self, node: _Node, draft: Draft) -> None:
        start = 0
        for gap in draft.gaps:
            node.steps += [draft.words[start : gap.position], _Node(gap.status, node.simplex, gap.stuck)]
            start = gap.position + 1
        node.steps.append(draft.words[start:])

    def _split(self, node: _Node, gaps: list[Gap]) -> None:
        """Take only the kernel's first split. Below it, exact sides would find most of its nodes impossible."""
        divided = (gaps[0].status == KEPT) & (gaps[-1].status == DROPPED)
        k = int(np.argmax((node.status == FREE) * (1 + divided)))
        node.steps.append(_split_word(k))
        for mark in (KEPT, DROPPED):
            status = node.status.copy()
            self.kernel.assign(status, [k], [mark])
            node.steps.append(_Node(status, node.simplex))

    def _follow_sides(self, node: _Node) -> bool:
        """Add the marks that follow. False if the node is then contradictory."""
        while self._follow_counts(node):
            sides = self.sides.follow(node.status, node.simplex or self.sides.first)
            node.simplex, self.work = sides.simplex, self.work + (1 + sides.pivots) * tuning.EXACT_PIVOT_WORK
            if not sides.blocks:
                return True
            corners = [(k, node.status[k]) for k in sides.simplex.corners.tolist() if k >= 0]
            node.steps.append(encode_hull(corners, list(zip(sides.blocks, sides.marks, strict=True))))
            self.kernel.assign(node.status, sides.blocks, sides.marks)
            if (node.status[sides.blocks] != sides.marks).any():
                break
        return False

    def _follow_counts(self, node: _Node) -> bool:
        """Once one side is full, put the free blocks on the other. False if a side is over full."""
        _, kept, dropped = np.bincount(node.status, minlength=3).tolist()
        drops_left, keeps_left = self.view.trim - dropped, self.view.K - self.view.trim - kept
        if min(drops_left, keeps_left) == 0:
            for k in np.flatnonzero(node.status == FREE).tolist():
                if node.status[k] == FREE:  # Split on it, and close the branch that is over full.
                    node.steps.append(_split_word(k))
                    (node.steps if drops_left else node.endings).append(_CLOSE)
                    self.kernel.assign(node.status, [k], [DROPPED if drops_left else KEPT])
        return min(drops_left, keeps_left) >= 0

    def _close_by_core(self, node: _Node, direction: np.ndarray) -> Violation | None:
        self.work += tuning.EXACT_ORACLE_WORK
        all_dropped = (node.status == DROPPED).sum() == self.view.trim
        kept = node.status != DROPPED if all_dropped else node.status == KEPT
        answer = self.oracle.solve(direction, kept, goal=self.checker.radius)
        if answer.value > self.checker.radius:
            if violation := self.prover.climb_from(direction[None]):
                return violation
            answer = self.oracle.climb(direction, answer.direction)
            return Violation(answer.value, exact=[answer.direction])
        self.surprises += answer.value < self.checker.radius
        core = _encode_core(self.checker, answer)
        self.lemmas = self.lemmas.plus([index for index in answer.terms if index < self.view.K], core)
        node.steps += [core, _CLOSE]
        return None


def _split_word(k: int) -> np.ndarray:
    return np.array([SPLIT | k << OPCODE_BITS], np.uint32)


def _encode_core(checker: TreeChecker, answer: ExactAnswer) -> np.ndarray:
    """The weights in integers: rounded up where the radius leaves room, since exact ones are long."""
    weights = {
        index: weight * power_of_two(checker.exponents[index] if index < checker.view.K else -checker.unit)
        for index, weight in answer.terms.items()
    }
    # In these units a weight of 1 adds at most the term's size, and each cap is a whole number.
    size = min(float(checker.table.size[list(weights)].sum()), 1e300)
    if answer.value + rational(size) * power_of_two(checker.unit - _SHORT_BITS) <= checker.radius:
        common = fmpz(1 << _SHORT_BITS)
    else:
        common = reduce(fmpz.lcm, (weight.q for weight in weights.values()))
    return encode_exact((index, -int(-weight.p * common // weight.q)) for index, weight in weights.items())
