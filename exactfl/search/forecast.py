"""How much work a search has left, from a few weighted random descents through its open nodes."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import gammaln

from exactfl.certificate.format.opcodes import CELLS, DROPPED, FREE, SUBSETS
from exactfl.runtime import tuning
from exactfl.runtime.deadline import tick
from exactfl.search.queue import BranchAndBound
from exactfl.search.subsets.exact import ExactSearch
from exactfl.search.tasks import Prover, TaskResult


def _log_sizes(kind: int, nodes: np.ndarray, trim: int) -> np.ndarray:
    """A guess at each node's cost. It only steers the sampling, so a poor one adds noise and no bias."""
    if kind == CELLS:
        widths = nodes[:, nodes.shape[1] // 2 :]
        return 0.5 * np.log(np.where(widths > 0, widths, 1.0)).sum(axis=1) + 10
    free = (nodes == FREE).sum(axis=1)
    left = np.clip(trim - (nodes == DROPPED).sum(axis=1), 0, free)
    return 0.45 * (gammaln(free + 1) - gammaln(left + 1) - gammaln(free - left + 1))


def _sampled_work(
    prove: Callable[[int, np.ndarray], TaskResult],
    groups: list[tuple[int, np.ndarray, float]],
    trim: int,
    most: float = np.inf,
    budget: float = np.inf,
) -> float:
    """Groups are nodes of one kind, with a weight. Sampling stops once the total passes `most`, or its budget ends."""
    rng, total, growth, spent = np.random.default_rng(0), 0.0, 1.0, 0.0
    while groups := [group for group in groups if len(group[1])]:
        if total > min(most, 1e18) or spent > budget:  # Suppose that it goes on growing for a few more generations.
            return total * growth**8
        before = total
        scores = np.concatenate([np.log(weight) + _log_sizes(kind, nodes, trim) for kind, nodes, weight in groups])
        chances = np.exp(scores - scores.max())
        chances *= tuning.WALKERS / chances.sum()
        chosen = np.unique(np.searchsorted(np.cumsum(chances), (np.arange(tuning.WALKERS) + rng.random()) * (1 - 1e-9)))
        ends = np.cumsum([len(group[1]) for group in groups])
        sampled, groups = groups, []
        for index, owner in zip(chosen, np.searchsorted(ends, chosen, side="right"), strict=True):
            kind, nodes, weight = sampled[owner]
            weight /= min(chances[index], 1.0)
            tick()
            done = prove(kind, nodes[[index - ends[owner]]])
            total, spent = total + weight * done.work, spent + done.work + tuning.PROBE_OVERHEAD
            if done.checked:
                opened = done.checked.opened
                groups += [(CELLS, opened.cells, weight), (SUBSETS, opened.subsets, weight)]
        growth = total / before if before else 1.0
    return total


def _probe(prover: Prover, exact_only: bool) -> Callable[[int, np.ndarray], TaskResult]:
    exact = ExactSearch(prover)  # Its own, since what it learns would change the proof.
    exact.must_separate = exact_only

    def prove(kind: int, node: np.ndarray) -> TaskResult:
        done = None if exact_only else prover.prove(kind, node, tuning.PROBE_BUDGET)
        return exact.prove(node, tuning.PROBE_BUDGET) if done is None or done.stuck else done

    return prove


def work_left(search: BranchAndBound, budget: float) -> float:
    groups = [(task.kind, task.nodes, 1.0) for task in search.tasks if task.kind in (CELLS, SUBSETS)]
    prove = _probe(search.prover, search.exact_only)
    return _sampled_work(prove, groups, search.prover.scaled.trim, budget=budget)


def whole_work(prover: Prover, most: float) -> float:
    """The work of a whole tree. Sampling stops as soon as it is known to pass `most`."""
    roots = prover.checker.roots(prover.root)
    groups = [(CELLS, roots.cells, 1.0), (SUBSETS, roots.subsets, 1.0)]
    return _sampled_work(_probe(prover, False), groups, prover.scaled.trim, most)
