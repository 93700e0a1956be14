"""A problem: the block means of the data, the set S and the trim."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from exactfl.certificate.format.constraints import Constraints
from exactfl.data.arrays import KeepsReadOnly, as_vectors, read_only
from exactfl.data.blocks import TRIMMED_SHARES, average, labelled_blocks, shuffled_blocks, trim_of, trimmed_share
from exactfl.data.labels import Labels, check_same_rows, first_named, is_frame
from exactfl.data.outliers import warn_if_spoiled
from exactfl.data.rows import Rows, is_dask
from exactfl.data.scalars import as_integer
from exactfl.errors import InvalidArgument
from exactfl.result import Evaluation, Result
from exactfl.runtime.interrupts import keeping_interrupts
from exactfl.runtime.status import conclude
from exactfl.sets import Ellipsoid, SymmetricSet
from exactfl.sets.base import check_set
from exactfl.sets.constraints import as_constraints
from exactfl.solver.options import Options

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from exactfl.storage.certificate import Certificate

Objective = Literal["median", "interquartile"]

_MOST_PICKLED_BYTES = 2**26


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Problem(KeepsReadOnly):
    """Minimise H(mu) = sup over v in S of the trimmed mean of <mu − Y_k, v>, where Y_k are the block means of X.

    Args:
        X: N×d, a row per observation: an array, list, DataFrame, memory map or Dask array. A vector is one column.
        S: The set whose pseudo-norm measures error. If it and X are labelled, it is put in the order of X's columns.
        K: The number of blocks, from 1 to N. With K = N the block means are the rows, in their order.
        objective: `"median"` (the paper's g) or `"interquartile"` (its f).
        blocks: In place of K, a label for each row, or the name of the column of X that holds the labels.
        rng: The seed or numpy Generator of the shuffle that makes the blocks.
        constraints: scipy's `LinearConstraint` or `Bounds` on mu, or a list of them. The minimum is then over the
            points that meet them. scipy drops pandas labels, so to have those aligned, give its arguments as a tuple.

    Attributes:
        S: The set.
        blocks: The block of each row, from 0 to K − 1. Labels are numbered in sorted order.
        block_means: K×d, read-only.
        trim: How many values the trimmed mean drops at each end.
        objective: The objective's name, or `"trimmed"` for a trim that belongs to neither.
        columns: The column names of X, or else of S, or None.
        constraints: None, or `lower ≤ (mu, matrix·mu) ≤ upper` as an object with those three arrays.
    """

    S: SymmetricSet
    blocks: np.ndarray
    block_means: np.ndarray
    trim: int
    objective: str
    columns: Labels | None
    constraints: Constraints | None
    _rows: Rows | None

    def __init__(
        self,
        X: Any,
        S: SymmetricSet,
        K: int | None = None,
        *,
        objective: Objective | str = "median",
        blocks: Any = None,
        rng: Any = 0,
        constraints: Any = None,
    ) -> None:
        share = trimmed_share(objective)
        X, labels = _split_off_labels(X, blocks)
        rows = Rows.of(X)
        N, S = len(rows.array), set_for(S, rows)
        blocks, K = _given_blocks(N, K, labels)
        S.check_blocks(K)
        columns = first_named(rows.columns, S.labels)
        constraints = None if constraints is None else as_constraints(constraints, S.d, columns)
        if blocks is None:
            blocks = shuffled_blocks(N, K, rng)
        vars(self).update(
            S=S,
            blocks=blocks,
            block_means=average(rows, blocks, K),
            trim=trim_of(K, share),
            objective=objective,
            columns=columns,
            constraints=constraints,
            _rows=rows,
        )

    @classmethod
    def from_block_means(cls, block_means: Any, S: SymmetricSet, trim: int, *, constraints: Any = None) -> Problem:
        """The problem with these K×d block means, and any trim from 0 to (K − 1) // 2."""
        problem = cls(block_means, S, len(Rows.of(block_means).array), constraints=constraints)
        trim = as_integer(trim, "trim", 0, problem.trim)
        names = (name for name, share in TRIMMED_SHARES.items() if trim_of(problem.K, share) == trim)
        vars(problem).update(trim=trim, objective=next(names, "trimmed"), _rows=Rows.of(problem.block_means))
        return problem

    @property
    def N(self) -> int:
        """The number of rows."""
        return len(self.blocks)

    @property
    def K(self) -> int:
        """The number of blocks."""
        return self.block_means.shape[0]

    @property
    def d(self) -> int:
        """The number of columns."""
        return self.block_means.shape[1]

    @property
    def X(self) -> Any:
        """The N×d rows, for methods that draw new blocks: a Dask array, or a read-only array in the caller's dtype.

        It is a view of the caller's data where possible. A pickle leaves out rows that take more than 64 MiB.
        """
        if self._rows is None:
            raise InvalidArgument("X was too large to be pickled with this problem. Build the Problem again from X.")
        return self._rows.array

    def as_point(self, mu: Any, name: str = "mu", *, stack: bool = False) -> np.ndarray:
        """A checked, read-only float64 copy of `mu` in the order of `columns`.

        Its shape is (d,). With `stack=True` it may also be (n, d), and keeps the shape it came in.
        """
        point = as_vectors(mu, name, self.d, self.columns)
        if point.ndim > (2 if stack else 1) or point.size == 0:
            shapes = f"({self.d},) or (n, {self.d}) with n ≥ 1" if stack else f"({self.d},)"
            raise InvalidArgument(f"{name} must have shape {shapes}, not {point.shape}.")
        return read_only(point.copy())

    def solve(
        self,
        *,
        tol: float = 1e-9,
        time_limit: float | None = None,
        threads: int | None = None,
        solver: str | None = None,
        search: str = "complete",
        exact: bool = False,
        progress: bool | Callable[..., Any] | None = None,
        executor: Executor | None = None,
        start: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Result:
        """Minimise H. Whatever the status, the checker has proved `lower ≤ min H ≤ H(mu) ≤ upper`.

        Args:
            tol: The gap, relative to `upper`, at which the result is optimal.
            time_limit: Seconds for the search and its check. The best complete proof stands when they run out.
            threads: How many to use. The default is one for each core that the process may use.
            solver: A cvxpy solver to use in place of HiGHS, such as `"CLARABEL"` or `"MOSEK"`.
            search: `"local"` skips branch and bound: a fast estimate with a loose upper bound.
            exact: Also find the optimum in rationals, with no gap. For polytopes and finite sets.
            progress: False for no progress bar, or a function to call in its place.
            executor: A `concurrent.futures.Executor` to spread the search over.
            start: A point, a result, a certificate or its path. Work on the same problem is checked and then reused,
                and its bounds never get worse. Anything else is only a hint. It is only read.
            checkpoint: A path at which to save the work as it goes, and from which to resume if the file is there.
                A file for another problem is refused, and left as it is.

        Warns:
            ExactFLWarning: If gross outliers plainly spoil more blocks than are trimmed. It names a K that would do.
        """
        options = Options(
            tol=tol,
            time_limit=time_limit,
            threads=threads,
            solver=solver,
            search=search,
            exact=exact,
            progress=progress,
            executor=executor,
            checkpoint=checkpoint,
        )
        return self._solve(options, start)

    @keeping_interrupts()
    def _solve(self, options: Options, start: Any = None) -> Result:
        from exactfl.solver import api, outcome
        from exactfl.storage.start import read_start

        if self._rows is not None and self.K < self.N:
            share = trimmed_share(self.objective)
            warn_if_spoiled(self._rows, self.blocks, self.block_means, share, self.S.rough_norm, self.S.most_blocks)
        instance, earlier = read_start(self._instance(), start, self.as_point)
        result = Result(problem=self, **outcome.result_fields(api.minimise(instance, options, earlier)))
        return conclude(result, result.status)

    def _instance(self) -> Certificate:
        """The problem as the solver takes it: a certificate that claims nothing yet."""
        from exactfl.storage.certificate import Certificate

        columns = None if self.columns is None else tuple(map(str, self.columns))
        description = self.S.description
        if self.constraints and description.kind == "ball":  # Constraints can push mu out of the blocks' span.
            description = Ellipsoid(factor=np.eye(self.d)).description
        return Certificate(self.block_means, self.trim, description, (), None, self.blocks, columns, self.constraints)

    @keeping_interrupts()
    def evaluate(
        self,
        mu: Any,
        *,
        tol: float = 1e-9,
        time_limit: float | None = None,
        threads: int | None = None,
        search: str = "complete",
    ) -> Evaluation:
        """Prove `lower ≤ H(mu) ≤ upper`, and find the worst direction.

        The options are those of `solve`. `mu` need not meet the constraints.
        """
        from exactfl.solver import api, outcome

        instance, options = self._instance(), Options(tol=tol, time_limit=time_limit, threads=threads, search=search)
        solution = api.evaluate(instance, self.as_point(mu), options)
        evaluation = Evaluation(problem=self, **outcome.evaluation_fields(solution))
        return conclude(evaluation, evaluation.status)

    def __repr__(self) -> str:
        limits = f", constraints={self.constraints.count}" if self.constraints else ""
        return f"Problem(N={self.N}, d={self.d}, K={self.K}, objective={self.objective!r}, S={self.S!r}{limits})"

    def __getstate__(self) -> dict[str, Any]:
        # A result holds its problem, and must not carry gigabytes of rows from one process to another.
        small = self._rows is None or is_dask(self.X) or self.X.nbytes <= _MOST_PICKLED_BYTES
        return vars(self) | {"_rows": self._rows if small else None}


def solve(
    X: Any,
    S: SymmetricSet,
    K: int | None = None,
    *,
    objective: Objective | str = "median",
    blocks: Any = None,
    rng: Any = 0,
    constraints: Any = None,
    tol: float = 1e-9,
    time_limit: float | None = None,
    threads: int | None = None,
    solver: str | None = None,
    search: str = "complete",
    exact: bool = False,
    progress: bool | Callable[..., Any] | None = None,
    executor: Executor | None = None,
    start: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Result:
    """Estimate the mean of the rows of X, with proved bounds on the objective.

    This is `Problem(X, S, K, objective=…, blocks=…, rng=…, constraints=…).solve(…)`: see those two for the arguments.
    """
    return Problem(X, S, K, objective=objective, blocks=blocks, rng=rng, constraints=constraints).solve(
        tol=tol,
        time_limit=time_limit,
        threads=threads,
        solver=solver,
        search=search,
        exact=exact,
        progress=progress,
        executor=executor,
        start=start,
        checkpoint=checkpoint,
    )


def set_for(S: Any, rows: Rows) -> SymmetricSet:
    """S in the order of the rows' columns, if it fits them."""
    check_set(S)
    N, d = rows.array.shape
    if d != S.d:
        raise InvalidArgument(f"S has dimension {S.d}, but X has {d} columns (its shape is {N}×{d}).")
    return S.aligned_to(rows.columns)


def _split_off_labels(X: Any, blocks: Any) -> tuple[Any, Any]:
    """The data and the label of each row, where `blocks` may name a column of X."""
    if blocks is None or not is_frame(X):
        if isinstance(blocks, str):
            raise InvalidArgument(f"blocks={blocks!r} names a column, but X is not a DataFrame.")
        return X, blocks
    if isinstance(blocks, Hashable) and np.ndim(np.asarray(blocks, dtype=object)) == 0:
        if blocks not in X.columns:
            raise InvalidArgument(f"blocks={blocks!r} is not a column of X.")
        return X.drop(columns=[blocks]), X[blocks]
    check_same_rows(blocks, X, "blocks", "X")
    return X, blocks


def _given_blocks(N: int, K: Any, labels: Any) -> tuple[np.ndarray | None, int]:
    """The blocks that the labels make, if there are labels, and the number of blocks."""
    if labels is None:
        if K is None:
            raise InvalidArgument(f"Give K, the number of blocks (from 1 to {N}), or a label for each row in blocks=.")
        return None, as_integer(K, "K", 1, N)
    blocks, count = labelled_blocks(labels, N)
    if K is not None and as_integer(K, "K", 1, N) != count:
        raise InvalidArgument(f"K is {K}, but blocks has {count} distinct labels. Give only one of them.")
    return blocks, count
