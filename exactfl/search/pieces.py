"""One independent piece of a complete search: prove some cases within a budget, and check what was written.

A piece depends only on its arguments, so it may run in any thread or on any machine.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from exactfl.certificate.blocks import room_for_blocks
from exactfl.certificate.cores import room_for_terms
from exactfl.certificate.intervals import room_for_intervals
from exactfl.certificate.lanes import LANES, aligned, padded
from exactfl.certificate.rationals import Rational, power_of_two, rational
from exactfl.certificate.stream import (
    CELLS,
    DROPPED,
    FREE,
    KEPT,
    MAX_CHUNK_CASE_BYTES,
    MAX_HALVINGS,
    SUBSETS,
    Chunk,
    case_bytes,
    encode_exact,
)
from exactfl.certificate.tree import Opened, TreeChecker
from exactfl.errors import InvalidCertificate
from exactfl.search.cells import search_cells
from exactfl.search.exact_oracle import exact_oracle
from exactfl.search.frames import anchors_for, opposed_blocks, policy_for
from exactfl.search.lattice import Lattice
from exactfl.search.local import local_maxima, wander
from exactfl.search.model import Model, room_for_oracle
from exactfl.search.separation import first_state
from exactfl.search.subsets import search_subsets
from exactfl.search.writer import LENGTH, NODES, SUSPECTS

_CHUNK_WORDS = 1 << 21
_STACK_BYTES = 1 << 26
_MOST_SUSPECTS, _MOST_TIGHT = 16, 512
_CLEARLY = 1 + 2.0**-44
_EXACT_WORK = 1e6


@dataclass
class Violation:
    """Directions above the radius: native floats, highest first, or exact ones where floats could not show it."""

    value: Rational  # about the highest trimmed mean among them
    directions: list[np.ndarray] = field(default_factory=list)
    exact: list[np.ndarray] = field(default_factory=list)


@dataclass
class Piece:
    """A checked chunk and the cases that it leaves open, or a violation, or neither for a local search."""

    work: float
    nodes: int = 0
    chunk: Chunk | None = None
    opened: Opened | None = None
    violation: Violation | None = None


class Prover:
    """What every piece of one tree shares."""

    def __init__(self, checker: TreeChecker, model: Model, lattice: Lattice, root: int) -> None:
        self.checker, self.model, self.lattice, self.root = checker, model, lattice, root
        self.most_cases = MAX_CHUNK_CASE_BYTES // case_bytes(model.K) // 4
        if root == CELLS:
            self.anchors, self.policy = anchors_for(checker), policy_for(checker, opposed_blocks(model))

    def _frame_duals(self) -> np.ndarray:
        """Row j is a direction whose heights are the blocks' coordinates on axis j, in least squares."""
        model = self.model
        coordinates = np.ldexp(self.checker.coordinates[:-1, : model.K].T, -model.exponents[:, None])
        sizes = np.abs(model.rows).max(axis=0) + 1e-300
        duals = (np.linalg.lstsq(model.rows / sizes, coordinates / (self.policy.spread or 1.0))[0] / sizes[:, None]).T
        return np.nan_to_num(duals)

    @np.errstate(all="ignore")
    def prove(self, kind: int, cases: np.ndarray, budget: float, tick: Callable[[], None] | None = None) -> Piece:
        search = self._subsets if kind == SUBSETS else self._cells
        try:
            return search(cases, budget, False, tick)
        except InvalidCertificate:  # A tableau drifted. The second try checks each core as it goes.
            return search(cases, budget, True, tick)

    def explore(self, known: np.ndarray, seed: int, budget: float) -> Piece:
        """Look for a violation by local search, which usually finds one sooner than the tree does."""
        found = wander(self.model.arrays, known, self.checker.table.radius, seed, budget)
        return Piece(found.work, violation=self._violation(found.directions, found.values))

    def _violation(self, directions: np.ndarray, values: np.ndarray) -> Violation | None:
        values = np.nan_to_num(values)
        violated = values > self.checker.table.radius * _CLEARLY + 2.0**-50
        if not violated.any():
            return None
        value = rational(min(float(values[violated].max()), 1e300)) * power_of_two(self.model.unit)
        return Violation(value, list(self.model.to_native(directions[np.argsort(-values)[: violated.sum()]])))

    def _climb_from(self, suspects: np.ndarray) -> Violation | None:
        found = local_maxima(self.model.arrays, suspects, budget=3e7)
        return self._violation(found.directions, found.values)

    def _writer(self, cases: np.ndarray, budget: float, careful: bool) -> tuple[tuple, np.ndarray, np.ndarray]:
        K = self.model.K
        limit = int(min(_CHUNK_WORDS, max(budget / 2, 1 << 12))) + 8 * (K + self.checker.core_terms)
        words = np.empty(limit + len(cases) + 8 * K + 2000, np.uint32)
        return (limit, float(budget), self.most_cases, careful), words, np.zeros(4, np.int64)

    def _finish(self, kind: int, cases: np.ndarray, words: np.ndarray, work: float, tally: np.ndarray) -> Piece:
        chunk = Chunk(kind, len(cases), words.copy())
        return Piece(work, int(tally[NODES]), chunk, self.checker.check(chunk, cases))

    def _cells(self, cases: np.ndarray, budget: float, careful: bool, _: object) -> Piece:
        checker, K = self.checker, self.model.K
        for most_suspects in (_MOST_SUSPECTS, 0):  # False alarms spoil a chunk, so it is written again without alarms.
            settings, words, tally = self._writer(cases, budget, careful)
            suspects = np.zeros((most_suspects, checker.axes))
            rooms = (
                room_for_intervals(checker.coordinates),
                aligned(2 * LANES + self.anchors.points.shape[1]),
                aligned(padded(K)),
                np.zeros(K // 32 + 1, np.uint32),
            )
            stack = np.empty((checker.axes * MAX_HALVINGS + 2, 2 * checker.axes))
            problem = checker.coordinates, K, self.model.trim, self.anchors, self.policy
            work = search_cells(cases, *problem, settings, rooms, stack, suspects, words, tally)
            if not tally[SUSPECTS]:
                break
            if violation := self._climb_from(suspects[: tally[SUSPECTS]] @ self._frame_duals()):
                return Piece(work, int(tally[NODES]), violation=violation)
        return self._finish(CELLS, cases, words[: tally[LENGTH]], work, tally)

    def _subsets(
        self,
        cases: np.ndarray,
        budget: float,
        careful: bool,
        tick: Callable[[], None] | None,
        most: int = _MOST_SUSPECTS,
    ) -> Piece:
        checker, arrays, K = self.checker, self.model.arrays, self.model.K
        settings, words, tally = self._writer(cases, budget, careful)
        free = int((cases == FREE).sum(axis=1).max())
        level_bytes = 8 * (arrays.state_size + padded(K))
        levels = max(min(free + 1, K - arrays.trim, _STACK_BYTES // level_bytes, self.most_cases), 1) + 3
        rooms = room_for_terms(checker.table), room_for_blocks(K), room_for_oracle(arrays)
        spaces = aligned(levels, arrays.state_size), aligned(max(levels, 4), padded(K)), np.zeros((4, K + 1), np.int64)
        sides = np.zeros((0, 0))
        if checker.frame and not careful and checker.view.middle > 2 and free * K * checker.axes < _STACK_BYTES // 16:
            sides = first_state(checker.lifted.points, checker.axes)
        separations = sides, aligned((free + 2) * sides.size)
        positions, status = np.zeros(most, np.int64), np.zeros((most, K), np.int8)
        directions = np.zeros((most, arrays.rows.shape[1]))
        suspects = positions, status, directions
        work = search_subsets(
            cases,
            arrays,
            checker.table,
            checker.twins,
            self.lattice,
            settings,
            rooms,
            *spaces,
            *separations,
            suspects,
            words,
            tally,
        )
        count, written = tally[SUSPECTS], words[: tally[LENGTH]]
        if count:
            directions = np.nan_to_num(directions[:count, : arrays.width])
            violation = self._climb_from(directions)
            if not violation and count == most == _MOST_SUSPECTS:  # They are only tight, and many will share a core.
                return self._subsets(cases, budget, careful, tick, max(min(_MOST_TIGHT, self.most_cases), most + 1))
            settled = violation or self._settle(status[:count], directions, tick or (lambda: None))
            if isinstance(settled, Violation):
                return Piece(work, int(tally[NODES]), violation=settled)
            gaps = np.split(written, positions[:count])
            written = np.concatenate(
                [gaps[0], *(part for core, gap in zip(settled, gaps[1:], strict=True) for part in (core, gap[1:]))]
            )
            work += len(set(map(id, settled))) * _EXACT_WORK
        return self._finish(SUBSETS, cases, written, work, tally)

    def _settle(
        self, cases: np.ndarray, directions: np.ndarray, tick: Callable[[], None]
    ) -> list[np.ndarray] | Violation:
        """An exact core for each full choice of blocks, unless one has none."""
        checker, K = self.checker, self.model.K
        known: list[tuple[list[int], np.ndarray]] = []
        cores = []
        for status, direction in zip(cases, directions, strict=True):
            allowed = status != DROPPED if (status == DROPPED).sum() == self.model.trim else status == KEPT
            core = next((words for support, words in known if allowed[support].all()), None)
            if core is None:
                answer = exact_oracle(checker.view, self.model, direction, tick, allowed)
                if answer.value > checker.radius:
                    return Violation(answer.value, exact=[answer.direction])
                weights = {
                    index: weight * power_of_two(checker.exponents[index] if index < K else -checker.unit)
                    for index, weight in answer.terms.items()
                }
                common = reduce(lambda multiple, weight: multiple.lcm(weight.q), weights.values(), answer.value.q**0)
                core = encode_exact((index, int((weight * common).p)) for index, weight in weights.items())
                known.append(([index for index in weights if index < K], core))
            cores.append(core)
        return cores
