"""The method to beat: cutting planes, a local search, and a big-M mixed-integer oracle.

Each direction v gives the cuts r ≥ ±(<mu, v> − TM(Y·v)) to a warm HiGHS master. A local search supplies directions
while it can. Only then does the mixed-integer oracle run, and it stops at the first violated cut. The solve ends
when the oracle finds none.

Both oracles rest on one identity. With a_k = <mu − Y_k, v> and the t smallest a_k dropped,

    TM(a) = max over θ of θ − Σ_kept max(θ − a_k, 0) / (K − 2t),

and dropping any other t blocks gives no more. For the median with odd K, the hinges can all be taken as zero.

It takes exactfl's `Problem` and the norms of S, and nothing from its solver. It works in floats and proves nothing.
"""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

import numpy as np
from mip_solvers import FIND_FEASIBLE, OutOfTime, Program, add_highs_rows, highs_model, highs_optimum
from scipy.optimize import nnls

from exactfl.problem import Problem

CUTS_PER_ROUND = 3
RANDOM_STARTS = 500
ABSOLUTE_TOLERANCE = 1e-8


@dataclass
class Outcome:
    """`lower` is the master's value. If `finished`, it is the optimum to within the tolerance."""

    mu: np.ndarray
    lower: float = 0.0
    finished: bool = False
    seconds: float = 0.0
    rounds: int = 0
    oracle_calls: int = 0
    oracle_seconds: float = 0.0

    def __str__(self) -> str:
        work = f"{self.rounds} rounds, {self.oracle_calls} oracle calls in {self.oracle_seconds:.3g} s"
        return f"{'' if self.finished else '≥ '}{self.lower:.7f} in {self.seconds:.3g} s ({work})"


def solve(problem: Problem, solver: str, *, tol: float = 1e-6, time_limit: float = 600.0) -> Outcome:
    """Minimise H over a full-dimensional polytope or ellipsoid factor, with "highs", "scip" or "gurobi" as oracle."""
    started = time.perf_counter()
    oracles, master = Oracles(problem, solver, started + time_limit), Master(problem)
    outcome = Outcome(np.median(problem.block_means, axis=0))
    directions = list(np.diag(1 / problem.S.gauge(np.eye(problem.d))))
    try:
        while directions:
            outcome.mu, outcome.lower, active = master.add_and_solve(np.array(directions))
            outcome.rounds += 1
            threshold = outcome.lower + max(tol * outcome.lower, ABSOLUTE_TOLERANCE)
            directions = oracles.local_search(outcome.mu, threshold, active)
            if not directions:
                called = time.perf_counter()
                outcome.oracle_calls += 1
                try:
                    directions = oracles.complete_search(outcome.mu, threshold)
                finally:
                    outcome.oracle_seconds += time.perf_counter() - called
        outcome.finished = True
    except OutOfTime:
        pass
    outcome.seconds = time.perf_counter() - started
    return outcome


def trimmed_mean(values: np.ndarray, trim: int) -> np.ndarray:
    return np.sort(values)[..., trim : values.shape[-1] - trim].mean(axis=-1)


class Master:
    """Minimise r over (mu, r), subject to the cuts so far."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.directions = np.empty((0, problem.d))
        gain, free = np.append(np.zeros(problem.d), -1), np.full(problem.d + 1, np.inf)
        self.model = highs_model(Program(gain, np.empty((0, len(gain))), np.empty(0), -free, free))

    def add_and_solve(self, directions: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        """The new mu and r, and the directions whose cuts hold them in place."""
        both = np.vstack([directions, -directions])
        self.directions = np.vstack([self.directions, both])
        centres = trimmed_mean(both @ self.problem.block_means.T, self.problem.trim)
        add_highs_rows(self.model, np.c_[both, -np.ones(len(both))], centres)
        optimum = highs_optimum(self.model)
        return optimum[:-1], optimum[-1], self.directions[np.flatnonzero(self.model.getSolution().row_dual)]


class Oracles:
    """Searches for directions in S along which the trimmed mean exceeds a threshold.

    S is {u·generators : u is feasible for `self.region`}.
    """

    def __init__(self, problem: Problem, solver: str, deadline: float) -> None:
        self.problem, self.find_feasible, self.deadline = problem, FIND_FEASIBLE[solver], deadline
        self.generators, self.region = _parametrise(problem)
        if self.region.in_ball and solver == "highs":
            raise ValueError("HiGHS takes no mixed-integer program over an ellipsoid.")
        self.averaged = problem.K - 2 * problem.trim
        self.rng = np.random.default_rng(0)
        # θ − a_k is also at most the (t + 1)th largest distance from block k to a block, whatever mu is.
        distances = problem.S.norm(problem.block_means[:, None] - problem.block_means)
        self.spreads = np.sort(distances)[:, problem.K - problem.trim - 1]
        if not self.region.in_ball:
            # With <mu, v> moved from the rows to the gain, one warm model serves every mu and every choice of blocks.
            self.linear = self._trimmed_program(-problem.block_means, -np.inf, np.inf)
            self.model = highs_model(self.linear)

    def local_search(self, mu: np.ndarray, threshold: float, active: np.ndarray) -> list[np.ndarray]:
        """Climb from the active directions. If that finds nothing, climb from perturbed and random ones."""
        seen: set[bytes] = set()
        found = []
        for start in self.rng.permutation(active):
            found += self._climb(mu, threshold, self._dropped(mu, start), seen)
            if len(found) == CUTS_PER_ROUND:
                break
        for _ in range(RANDOM_STARTS):
            if found:
                break
            near = active[self.rng.integers(len(active))]
            noise = self.rng.normal(size=len(mu)) * np.linalg.norm(near) / np.sqrt(len(mu))
            found += self._climb(mu, threshold, self._dropped(mu, near + self.rng.choice([0.3, 1, 10]) * noise), seen)
        return found

    def complete_search(self, mu: np.ndarray, threshold: float) -> list[np.ndarray]:
        """One violated direction, or none if there is none."""
        program, K = self._big_m_program(mu, threshold), self.problem.K
        while (point := self.find_feasible(program, self._seconds_left())) is not None:
            dropped = point[-K:] > 0.5
            if found := self._climb(mu, threshold, dropped, set()):
                return found
            # The violation was within the solver's tolerances. Rule out this choice of blocks, and go on.
            row = np.append(np.zeros(len(point) - K), dropped)
            program = _with_rows(program, row[None], [self.problem.trim - 1])
        return []

    def _climb(self, mu: np.ndarray, threshold: float, dropped: np.ndarray, seen: set[bytes]) -> list[np.ndarray]:
        """Find the best direction for the kept blocks, sort along it, and repeat. Return it if it is violated."""
        best, found = threshold, []
        while dropped.tobytes() not in seen:
            self._seconds_left()
            seen.add(dropped.tobytes())
            v = self._nearest_point(mu, dropped) if self.region.in_ball else self._linear_optimum(mu, dropped)
            value = float(trimmed_mean((mu - self.problem.block_means) @ v, self.problem.trim))
            if value > best:
                best, found = value, [v]
            dropped = self._dropped(mu, v)
        return found

    def _dropped(self, mu: np.ndarray, v: np.ndarray) -> np.ndarray:
        return ((mu - self.problem.block_means) @ v).argsort().argsort() < self.problem.trim

    def _linear_optimum(self, mu: np.ndarray, dropped: np.ndarray) -> np.ndarray:
        K, n = len(dropped), len(self.generators)
        self.model.changeColsCost(n, np.arange(n), self.generators @ mu)
        self.model.changeRowsBounds(K, np.arange(K), np.full(K, -np.inf), np.where(dropped, np.inf, 0))
        return highs_optimum(self.model)[:n] @ self.generators

    def _nearest_point(self, mu: np.ndarray, dropped: np.ndarray) -> np.ndarray:
        """The direction of the point nearest to 0 in the hull of all means of K − 2t kept blocks.

        Those means are generated as they are needed, and non-negative least squares finds the nearest point.
        """
        kept = (mu - self.problem.block_means[~dropped]) @ self.generators.T
        corners = kept if self.averaged == 1 else kept.mean(axis=0, keepdims=True)
        target, last = np.append(np.zeros(kept.shape[1]), 1), np.inf
        while True:
            weights = nnls(np.vstack([corners.T, np.ones(len(corners))]), target)[0]
            point = weights @ corners / weights.sum()
            length = float(np.linalg.norm(point))
            if length < ABSOLUTE_TOLERANCE:
                return np.zeros(len(mu))
            lowest = kept[np.argsort(kept @ point)[: self.averaged]].mean(axis=0)
            if lowest @ point >= (1 - 1e-9) * length**2 or length >= last:
                return point / length @ self.generators
            corners, last = np.vstack([corners[weights > 0], lowest]), length

    def _trimmed_program(self, residuals: np.ndarray, least: float, most: float) -> Program:
        """Maximise θ − Σ hinge_k / (K − 2t) over (u, θ, hinges). The first K rows are θ − a_k − hinge_k ≤ 0."""
        K, region = len(residuals), self.region
        hinges = K if self.averaged > 1 else 0
        block_rows = np.c_[-residuals @ self.generators.T, np.ones(K), -np.eye(K, hinges)]
        return Program(
            gain=np.r_[region.gain, 1, np.full(hinges, -1 / self.averaged)],
            rows=np.vstack([block_rows, np.pad(region.rows, ((0, 0), (0, 1 + hinges)))]),
            limits=np.r_[np.zeros(K), region.limits],
            lower=np.r_[region.lower, least, np.zeros(hinges)],
            upper=np.r_[region.upper, most, np.full(hinges, np.inf)],
            in_ball=region.in_ball,
        )

    def _big_m_program(self, mu: np.ndarray, threshold: float) -> Program:
        """Add a binary for each block that lifts its row, drop t blocks, and ask for a gain of at least `threshold`."""
        K, trim = self.problem.K, self.problem.trim
        residuals = mu - self.problem.block_means
        norms = self.problem.S.norm(residuals)
        # The best θ is the (t + 1)th largest a_k, and abs(a_k) ≤ norms[k]. With no hinges, θ = threshold is enough.
        most = threshold if self.averaged == 1 else max(threshold, np.sort(norms)[K - trim - 1])
        base = self._trimmed_program(residuals, threshold, most)
        program = replace(
            base,
            gain=np.r_[base.gain, np.zeros(K)],
            rows=np.c_[base.rows, -np.eye(len(base.rows), K) * np.minimum(most + norms, self.spreads)],
            lower=np.r_[base.lower, np.zeros(K)],
            upper=np.r_[base.upper, np.ones(K)],
            binaries=K,
        )
        count = program.is_binary.astype(float)
        return _with_rows(program, np.array([count, -count, -program.gain]), [trim, -trim, -threshold])

    def _seconds_left(self) -> float:
        left = self.deadline - time.perf_counter()
        if left <= 0:
            raise OutOfTime
        return left


def _parametrise(problem: Problem) -> tuple[np.ndarray, Program]:
    description = problem.S.description
    kind, M = ("factor", np.eye(problem.d)) if description.kind == "ball" else (description.kind, description.matrix)
    ones = np.ones(len(M))
    match kind:
        case "facets":
            axes = np.eye(problem.d)
            reach = problem.S.norm(axes)
            slanted = np.count_nonzero(M, axis=1) > 1  # The others are no more than the variables' bounds.
            rows, limits = np.vstack([M[slanted], -M[slanted]]), np.tile(description.bounds[slanted], 2)
            return axes, Program(np.zeros(problem.d), rows, limits, -reach, reach)
        case "vertices":
            ones = np.tile(ones, 2)
            return np.vstack([M, -M]), Program(0 * ones, ones[None], np.ones(1), 0 * ones, ones)
        case "factor":
            return M, Program(0 * ones, np.empty((0, len(M))), np.empty(0), -ones, ones, in_ball=len(M))
    raise ValueError(f"The baseline takes no set of kind {description.kind!r}.")


def _with_rows(program: Program, rows: np.ndarray, limits: list[float]) -> Program:
    return replace(program, rows=np.vstack([program.rows, rows]), limits=np.r_[program.limits, limits])
