"""Best-first branch and bound on spectral witnesses. It has a proof at every moment, and the proof only gets better."""

from __future__ import annotations

import heapq
import math
from dataclasses import dataclass

import numpy as np

from exactfl.certificate.format.opcodes import DROPPED, FREE, KEPT
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.spectral import LEAF, SpectralTree, child, closes, root_marks
from exactfl.errors import InvalidCertificate
from exactfl.numerics.rationals import Rational, power_of_two, rational
from exactfl.runtime import tuning
from exactfl.search.relaxation.node import Relaxation, Solution

_SLACKS = (1e-6, 1e-3)  # For the checker's rounding. A claim has twice the slack that passed, for other machines.
_MOST_ENTRIES = 1 << 22  # In all the witnesses.


@dataclass(eq=False)
class _Node:
    marks: np.ndarray
    solution: Solution | None = None
    radius: float = math.inf  # at which the checker accepts its own witness
    children: tuple[_Node, ...] = ()
    least: float = math.inf  # the lesser of that and what its children prove


class SpectralSearch:
    """Upper bounds on H at one point."""

    def __init__(self, view: View, nearby: SpectralSearch | None = None) -> None:
        """`nearby` is a search at another point of the same problem."""
        self.view, self._relaxation, self.work = view, Relaxation(view), 0.0
        self._nodes, self._stages = [_Node(root_marks(view.K, view.trim))], list(tuning.SPECTRAL_ROOT_STAGES)
        self._open = [(0.0, 0)]
        self._start: np.ndarray | None = None
        if (
            nearby
            and (earlier := nearby._nodes[0].solution)
            and len(nearby._stages) < len(tuning.SPECTRAL_ROOT_STAGES) - 1
        ):
            self._start, self._stages = earlier.parameters, nearby._stages[:] or self._stages[-1:]

    @property
    def is_at_root(self) -> bool:
        return bool(self._stages)

    @property
    def is_exhausted(self) -> bool:
        """Is the worst node past branching, or the proof as large as it may be?"""
        worst = self._nodes[self._open[0][1]]
        if self._stages:
            return False
        if worst.solution is None or not (worst.marks == FREE).any():
            return True
        return len(self._nodes) * len(worst.solution.witness) > _MOST_ENTRIES

    def advance(self, budget: float) -> None:
        """Take at least one step, and go on while the budget lasts."""
        end = self.work + budget
        while not self.is_exhausted:
            if self._stages:
                root = self._nodes[0]
                self._solve(root, root.solution.parameters if root.solution else self._start, *self._stages[0])
                del self._stages[0]
            else:
                self._branch()
            if self.work >= end:
                break

    def _branch(self) -> None:
        node = self._nodes[self._open[0][1]]
        assert node.solution is not None
        block = node.solution.branch
        children = tuple(_Node(child(node.marks, block, mark, self.view.trim)) for mark in (KEPT, DROPPED))
        for new in children:
            self._solve(
                new,
                self._relaxation.for_child(node.solution.parameters, block),
                tuning.SPECTRAL_STEPS,
                tuning.SPECTRAL_SMOOTHING,
            )
        heapq.heappop(self._open)
        self._nodes += children
        node.children = children
        for number in range(len(self._nodes) - 2, len(self._nodes)):
            heapq.heappush(self._open, (-self._nodes[number].radius, number))

    def _solve(self, node: _Node, start: np.ndarray | None, steps: int, smoothing: float) -> None:
        solution = self._relaxation.solve(node.marks, start, steps, smoothing)
        self.work += self._relaxation.shape.work + (solution.work if solution else 0.0)
        for slack in _SLACKS if solution else ():
            assert solution is not None
            if (radius := solution.radius * (1 + 2 * slack)) >= node.radius:
                return
            try:
                accepted = closes(self.view, node.marks, solution.witness, self._value(solution.radius * (1 + slack)))
            except InvalidCertificate:  # Floats put a weight over its cap, or a number out of range.
                return
            if accepted:
                node.solution, node.radius = solution, radius
                return

    def _value(self, radius: float) -> Rational:
        return rational(radius) * power_of_two(self._relaxation.unit)

    def proof(self) -> tuple[Rational, SpectralTree] | None:
        """The least radius so far, and the smallest part of the tree that proves it."""
        for node in reversed(self._nodes):
            node.least = min(node.radius, max((new.least for new in node.children), default=math.inf))
        if math.isinf(least := self._nodes[0].least):
            return None
        waiting, branches, witnesses = self._nodes[:1], [], []
        while waiting:
            node = waiting.pop()
            assert node.solution is not None
            branches.append(LEAF if node.radius <= least else node.solution.branch)
            if node.radius <= least:
                witnesses.append(node.solution.witness)
            else:
                waiting += reversed(node.children)
        return self._value(least), SpectralTree(np.array(branches, np.int64), np.array(witnesses))
