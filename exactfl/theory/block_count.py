"""Choosing the number of blocks, from Theorem 5 or from the data."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from exactfl.data.blocks import trimmed_share
from exactfl.data.limits import MAX_BLOCKS
from exactfl.data.outliers import PLAIN, SUSPECT, advice_on, blocks_needed, gross_outliers, outvotes
from exactfl.data.rows import Rows
from exactfl.data.scalars import MAX_COUNT, as_integer, as_probability
from exactfl.errors import InvalidArgument
from exactfl.problem import Problem, set_for
from exactfl.sets import SymmetricSet
from exactfl.theory.guarantees import BLOCKS_PER_NAT, BLOCKS_PER_OUTLIER

_VALUE_GROWTH = 1.2
_NOISE_GROWTH = 2.0
_NOISE_MULTIPLE = 2.0
_TOLERANCE = 1e-2  # Values are only compared with one another, so rough ones do.
_FEWEST_BLOCKS, _FIRST_BLOCKS = 5, 1023


@dataclass(frozen=True, eq=False)
class Trial:
    """One number of blocks that the data rule tried.

    Attributes:
        K: The number of blocks.
        mu: The estimate from a local search.
        value: A lower bound on the least value of the objective, from the same search.
        noise: The median S-norm distance from the block means to `mu`, over √K.
    """

    K: int
    mu: np.ndarray
    value: float
    noise: float


@dataclass(frozen=True, eq=False)
class Scan:
    """The data rule's choice, and its evidence.

    Attributes:
        K: The choice.
        trials: What it tried, from the most blocks to the fewest.
    """

    K: int
    trials: tuple[Trial, ...]


def choose_K(
    X: Any = None,
    S: SymmetricSet | None = None,
    *,
    delta: float | None = None,
    outliers: int | None = None,
    N: int | None = None,
    **options: Any,
) -> int:
    """A number of blocks: `choose_K(delta=…, outliers=…)` by Theorem 5, or `choose_K(X, S)` from the data.

    Theorem 5 asks for the least K with `K > 16·outliers` and `exp(−K/512) ≤ delta`. The data rule is `scan_K`.

    Args:
        X: The rows, for the data rule.
        S: The set, for the data rule.
        delta: The probability with which Theorem 5's bound may fail.
        outliers: How many rows an adversary may change.
        N: The number of rows, to refuse a K from Theorem 5 that exceeds it.
        **options: Those of `scan_K`.
    """
    if X is not None or S is not None:
        if X is None or S is None:
            raise InvalidArgument("The data rule needs both X and S. For Theorem 5, name delta= and outliers=.")
        if delta is not None or outliers is not None or N is not None:
            raise InvalidArgument("delta, outliers and N belong to Theorem 5. With X and S, give min_K= instead.")
        return scan_K(X, S, **options).K
    if options:
        raise InvalidArgument(f"{min(options)} is not an argument of Theorem 5. The data rule needs X and S.")
    if delta is None and outliers is None:
        raise InvalidArgument("Give delta= or outliers= for Theorem 5, or X and S for the data rule.")

    K = 1 if outliers is None else BLOCKS_PER_OUTLIER * as_integer(outliers, "outliers", 0, MAX_COUNT) + 1
    if delta is not None:
        K = max(K, math.ceil(-BLOCKS_PER_NAT * math.log(as_probability(delta, "delta"))))
    if N is not None and as_integer(N, "N", 1, MAX_COUNT) < K:
        raise InvalidArgument(f"Theorem 5 needs {K} blocks for this delta and these outliers, but N is {N}.")
    return K


def scan_K(
    X: Any,
    S: SymmetricSet,
    *,
    objective: str = "median",
    min_K: int | None = None,
    max_K: int | None = None,
    rng: Any = 0,
    threads: int | None = None,
) -> Scan:
    """Choose K from the data in Lepski's manner. It is a heuristic, with a measured record and no theorem.

    Fewer blocks remove the bias that skew gives a median, until outliers or heavy tails spoil too many of them.
    Both faults raise the least value of the objective. So the rule halves K until that value exceeds 1.2 times
    the least so far, and returns the K that had the least. It also stops if `Trial.noise` doubles, because the
    value falls again once most blocks are spoiled alike.

    If S is finite or a segment, that value can be 0 whatever the data. The rule then halves K only while that
    moves the estimate by more than twice its noise.

    It tries no K at which plain gross outliers would spoil more blocks than are trimmed, and refuses if none is left.

    Each trial is one pass over X and one local search. No branch and bound is run.

    Args:
        X: The rows.
        S: The set.
        objective: As for `Problem`.
        min_K: The fewest blocks to try. The default is 5, or the first K if that is less.
        max_K: The first K, unless N is less. The default is 1023, or more if gross outliers need it.
        rng: The seed of each trial's blocks.
        threads: As for `Problem.solve`.
    """
    rows, share = Rows.of(X), trimmed_share(objective)
    N, S = len(rows.array), set_for(S, rows)
    most = min(N, S.most_blocks)
    if max_K is None:
        suspects = int(gross_outliers(rows, S.rough_norm, SUSPECT).sum())
        first = min(most, max(_FIRST_BLOCKS, blocks_needed(suspects, N, most, share) or most))
    else:
        first = min(N, as_integer(max_K, "max_K", 1, MAX_BLOCKS))
    least = min(_FEWEST_BLOCKS, first) if min_K is None else as_integer(min_K, "min_K", 1, first)
    outliers = int(gross_outliers(rows, S.rough_norm, PLAIN).sum())
    if not outvotes(first, outliers, N, share):
        raise InvalidArgument(
            f"Gross outliers in about {outliers:,} rows would spoil too many of {first} blocks. "
            + advice_on(outliers, N, most, share)
        )

    chosen = _trial(Problem(X, S, first, objective=objective, rng=rng), threads)
    trials = [chosen]
    while (K := _halved(trials[-1].K)) >= least and outvotes(K, outliers, N, share):
        previous, trial = trials[-1], _trial(Problem(X, S, K, objective=objective, rng=rng), threads)
        trials.append(trial)
        if trial.noise > _NOISE_GROWTH * previous.noise or _is_worse(trial, chosen, S):
            break
        if not _value_informs(S) or trial.value < chosen.value:
            chosen = trial
    return Scan(chosen.K, tuple(trials))


def _halved(K: int) -> int:
    """The largest odd number up to K/2, so that a median is one block."""
    return (K // 2 - 1) | 1


def _trial(problem: Problem, threads: int | None) -> Trial:
    result = problem.solve(search="local", tol=_TOLERANCE, threads=threads, progress=False)
    with np.errstate(over="ignore"):
        distances = problem.S.support.values(problem.block_means - result.mu)
    return Trial(problem.K, result.mu, result.lower, float(np.median(distances)) / math.sqrt(problem.K))


def _value_informs(S: SymmetricSet) -> bool:
    return S.convex and S.rank > 1


def _is_worse(trial: Trial, chosen: Trial, S: SymmetricSet) -> bool:
    """Whether fewer blocks have stopped paying."""
    if _value_informs(S):
        return trial.value >= _VALUE_GROWTH * chosen.value
    return bool(S.norm(trial.mu - chosen.mu) <= _NOISE_MULTIPLE * trial.noise)
