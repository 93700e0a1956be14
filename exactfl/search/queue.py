"""The driver of branch and bound: a queue of open nodes, worked off in tasks of bounded cost."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from itertools import islice

import numpy as np

from exactfl.certificate.format.opcodes import CELLS, MAX_OPEN_NODE_BYTES, SUBSETS, Chunk, node_bytes
from exactfl.certificate.tree.checker import Opened, Tree
from exactfl.certificate.tree.nodes import OpenNodes
from exactfl.errors import StorageError, warn
from exactfl.runtime import tuning
from exactfl.runtime.deadline import Stop
from exactfl.runtime.status import Status
from exactfl.runtime.workers import Job, Workers
from exactfl.search.subsets.exact import ExactSearch
from exactfl.search.tasks import Prover, TaskResult, Violation
from exactfl.search.writer import most_nodes
from exactfl.storage.hints import Unfinished
from exactfl.storage.spool import Spool

MAX_PROOF_BYTES = 16 << 30
_EXPLORE = -1


class ProofTooLarge(Exception):
    """The proof has reached the stated limit on its size."""


@dataclass
class _Task:
    kind: int
    nodes: np.ndarray
    budget: float
    seed: int = 0
    job: Job[list[TaskResult]] | None = None
    place: int = 0


def _carry_out(prover: Prover, orders: list[tuple]) -> list[TaskResult]:
    return [
        prover.explore(nodes, seed, budget) if kind == _EXPLORE else prover.prove(kind, nodes, budget)
        for kind, nodes, budget, seed in orders
    ]


class BranchAndBound:
    """Tasks are made and their results taken in one order, so the proof is the same wherever they run."""

    def __init__(self, prover: Prover, workers: Workers, known: np.ndarray) -> None:
        self.prover, self.workers, self.known = prover, workers, known
        self.exact = ExactSearch(prover)
        self.work = self.expected_work = self.explored = self.seconds = 0.0
        self.nodes = self._earlier_waste = 0
        self.violations: list[Violation] = []
        self._give_up_at = np.inf
        self._begin(prover.root)

    @property
    def _least_gathering(self) -> float:
        """About what it costs the master to begin again."""
        scaled = self.prover.scaled
        return min(tuning.GATHERING_EFFORT * scaled.K * (scaled.width + 4) ** 2, tuning.MOST_GATHERING_WORK)

    def _begin(self, root: int) -> None:
        """`open_count` only says when to stop. Whether the tree is whole is for `open_nodes` to say."""
        self.spool, self.open_nodes = Spool(), OpenNodes(self.prover.checker, root)
        self.tasks: deque[_Task] = deque()
        self.open_count = 0
        self._queue(self.prover.checker.roots(root))

    def resume(self, saved: Unfinished, nodes: OpenNodes) -> None:
        """Go on from a tree whose chunks have left these nodes open."""
        self.spool, self.open_nodes = Spool(earlier=saved.tree.chunks), nodes
        self.tasks, self.open_count, self._earlier_waste = deque(), 0, saved.float_work
        self.exact.must_separate = saved.exact_sides and self.exact.can_separate
        none = np.zeros((0, 0))
        for batch in nodes.queues[CELLS].batches:
            self._queue(Opened(none, batch, 0))
        for batch in nodes.queues[SUBSETS].batches:
            self._queue(Opened(batch, none, 0))

    def unfinished(self) -> Unfinished:
        mu, relaxed = self.prover.checker.view.mu, self.prover.semidefinite is not None
        return Unfinished(mu, self.tree(), int(self._waste), self.exact_only, relaxed)

    @property
    def finished(self) -> bool:
        return not self.open_count or self.work >= self._give_up_at

    @property
    def exact_only(self) -> bool:
        return self.exact.must_separate

    @property
    def most_work_left(self) -> float:
        """About the most that is left, since a tree that runs on is begun again with exact sides."""
        return np.inf if self.exact_only else 4 * self.exact.whole_work

    def tree(self) -> Tree:
        checker = self.prover.checker
        return Tree(checker.radius, checker.unit, checker.exponents, checker.frame, self.spool)

    def _queue(self, opened: Opened, *, are_handed_over: bool = False) -> None:
        budget = min(max((self._earlier_waste + self.work) / 16, tuning.FIRST_TASK_WORK), tuning.MOST_TASK_WORK)
        is_root, most = not (self.work or self._earlier_waste), most_nodes(self.prover.scaled.K)
        for kind, nodes in ((CELLS, opened.cells), (SUBSETS, opened.subsets)):
            # Later nodes are nearer the root and larger, so they go in smaller batches. Handed-over ones are alike.
            is_flat = is_root or (kind == SUBSETS and are_handed_over)
            tails = np.array(() if is_flat else tuning.TAIL_BATCHES, np.int64)
            for batch in np.split(nodes, len(nodes) - tails[tails < len(nodes)]):
                for start in range(0, len(batch), most):
                    self.tasks.append(_Task(kind, batch[start : start + most], budget))
            self.open_count += len(nodes)
        due = tuning.EXPLORING * (self._least_gathering * max(self.work, self.expected_work)) ** 0.5
        if self.open_count and self.explored < due - budget:
            self.explored += budget
            self.tasks.insert(tuning.EXPLORE_PLACE, _Task(_EXPLORE, self.known, budget, 1 + self.nodes % 2**30))

    def _start(self, tasks: list[_Task], inline: bool) -> None:
        orders = [(task.kind, task.nodes, task.budget, task.seed) for task in tasks]
        job = self.workers.submit(_carry_out, self.prover, orders, inline=inline)
        for place, task in enumerate(tasks):
            task.job, task.place = job, place

    def _start_ahead(self) -> None:
        """An executor pays for each call, so it gets tasks in groups, and a short group only when it runs dry."""
        window = list(islice(self.tasks, self.workers.window))
        waiting, size = [task for task in window if task.job is None], self.workers.group
        for start in range(0, len(waiting), size):
            if start + size <= len(waiting) or len(window) - len(waiting) + start < 2 * size:
                self._start(waiting[start : start + size], inline=False)

    def _result(self, task: _Task) -> TaskResult:
        if self.exact_only and task.kind == SUBSETS:
            return self.exact.prove(task.nodes, tuning.EXACT_TASK_WORK)
        if self.work > self.workers.worthwhile and not self.exact_only:
            self._start_ahead()
        if task.job is None:
            self._start([task], inline=True)
        assert task.job is not None
        done = task.job.result()[task.place]
        if done.stuck:  # Other workers wait for it, so it runs long only if floats fail often.
            return self.exact.prove(task.nodes, min(task.budget + self.exact.work / 8, tuning.EXACT_TASK_WORK))
        return done

    @property
    def _waste(self) -> float:
        """The work that exact sides might have saved."""
        return self._earlier_waste + self.work - (self.exact.work if self.prover.root == SUBSETS else 0.0)

    def _runs_on(self) -> bool:
        """Is this tree larger than one with exact sides would be? Cells may hand over one node many times."""
        return max(self._waste, self.open_count * tuning.OPEN_NODE_WORK) > self.exact.whole_work

    def _begin_again_exactly(self) -> None:
        """Near ties that floats cannot order make a tree grow without bound. With exact sides it stays polynomial."""
        self.pause()
        self.exact.must_separate = True
        self._begin(SUBSETS)

    def advance(self) -> None:
        """Take the result of the oldest task."""
        if not (self.exact_only or self.violations) and self._runs_on():
            self._begin_again_exactly()
        task = self.tasks[0]
        done = self._result(task)
        self.tasks.popleft()
        self.nodes += done.nodes
        if task.kind != _EXPLORE:
            self.work += done.work
            self.open_count -= len(task.nodes)
        if done.violation:
            # More violations make the next point better, so go on for a share of the work already lost.
            more = max(tuning.GATHERING_SHARE * self.work * (task.kind != _EXPLORE), self._least_gathering)
            self._give_up_at = min(self._give_up_at, self.work + more)
            self.violations.append(done.violation)
        elif done.checked:
            self._queue(done.checked.opened, are_handed_over=task.kind == CELLS)
            open_bytes = self.open_count * node_bytes(self.prover.scaled.K)
            if self.spool.bytes + done.checked.chunk.words.nbytes > MAX_PROOF_BYTES or open_bytes > MAX_OPEN_NODE_BYTES:
                raise ProofTooLarge
            if not self.violations:
                self.open_nodes.close(done.checked)
                self._keep(done.checked.chunk)

    def _keep(self, chunk: Chunk) -> None:
        try:
            self.spool.append(chunk)
        except StorageError as error:
            warn(f"The search stops, because it {error}")
            raise Stop(Status.PROOF_LIMIT) from error

    def pause(self) -> None:
        """Withdraw the tasks that were started ahead."""
        for task in self.tasks:
            if task.job is not None:
                task.job.cancel()
                task.job = None
