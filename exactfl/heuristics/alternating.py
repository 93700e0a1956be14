"""The paper's Algorithm 1: alternating ascent and descent on the regularised transform."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np

from exactfl.data.rows import Rows
from exactfl.data.scalars import as_flag, as_generator, as_positive
from exactfl.errors import InvalidArgument
from exactfl.heuristics.classical import median_of
from exactfl.heuristics.estimate import Estimate, check_problem
from exactfl.heuristics.iteration import NUDGE, Iteration, StepSizes, limited_pulls, runaway_bound, schedule
from exactfl.heuristics.kernels import algorithm1_steps, shuffled_means
from exactfl.heuristics.normalisation import Normalisation, all_but, lengths
from exactfl.heuristics.regulariser import Regulariser, norm_within_ball, rounded
from exactfl.problem import Problem
from exactfl.sets import SymmetricSet
from exactfl.sets.compiled import norms_of_rows, refactor
from exactfl.sets.ellipsoid import Length

_ASCENT, _DESCENT, _PAPER_DESCENT = 4.0, 1.0, 0.25
_PAPER_EPSILON = 1e-4
_SHUFFLE_WORK = 8  # For each row, counted in additions.


def algorithm1(
    problem: Problem,
    *,
    variant: Literal["tuned", "paper"] = "tuned",
    steps: int = 4096,
    ascent_size: StepSizes | None = None,
    descent_size: StepSizes | None = None,
    start: Any = None,
    redraw: bool | None = None,
    average: bool | None = None,
    epsilon: float | None = None,
    trace: bool = False,
    rng: Any = 0,
) -> Estimate:
    """The paper's Algorithm 1, for either objective and any convex S. In general it does not reach the optimum.

    It ascends in ν and descends in μ on `<μ, ν> − TM(<Y_k, ν>) − penalty(ν)²/4`.

    | | `"tuned"` | `"paper"` |
    |---|---|---|
    | penalty | S's gauge, in coordinates that make S round | S's norm |
    | first ν | 0 | the first μ |
    | `redraw` | False | True |
    | `average` | True | False |
    | `epsilon` | 0 | 1e-4 times the S-norm spread of the block means |
    | `ascent_size`, `descent_size` | 4/√t, 1/√t | 4/(R²√t), min(1, R²)/(4√t), where R bounds S's radius |
    | a block's pull | at most 4 times the block means' spread | unlimited |
    | nudge out of false fixed points | 1e-4 times one block's pull | none |

    Args:
        problem: The problem. Its set must be convex.
        variant: `"tuned"` follows shifts and rescalings of the data. `"paper"` is as printed, less its misprints.
        steps: The most steps to take.
        ascent_size: The paper's η: a constant, a sequence, or a function of the step number t = 1, 2, …
        descent_size: The paper's θ, in the same forms.
        start: The first μ. The default is the coordinate-wise median of the block means.
        redraw: Deal the rows into new blocks, of the same sizes, at each step. This holds all rows in memory.
        average: After all `steps`, return the mean of the last half of the iterates, not the last one.
        epsilon: Stop when μ moves by less than this in the S-norm.
        trace: Keep every iterate in `Estimate.trace`.
        rng: The seed or numpy Generator for `redraw`.

    Warns:
        ExactFLWarning: If the iterates diverge.
    """
    check_problem(problem)
    if not isinstance(variant, str) or variant not in ("tuned", "paper"):
        raise InvalidArgument(f"variant must be 'tuned' or 'paper', not {variant!r}.")
    if not problem.S.convex:
        raise InvalidArgument(
            "problem.S must be convex: Algorithm 1 has no form for a finite set. Use problem.solve()."
        )
    printed = variant == "paper"
    iteration = Iteration.checked(problem, steps, not printed if average is None else average, trace)
    redraw = as_flag(printed if redraw is None else redraw, "redraw")
    generator = as_generator(rng)
    median = median_of(problem.block_means)
    start = median if start is None else problem.as_point(start, "start")

    form = (
        _printed_form(problem.S)
        if printed
        else _Form("algorithm1", rounded(problem.S.support, median), _ASCENT, _DESCENT)
    )
    regulariser, shrink = form.regulariser, form.shrink
    ascent = schedule(ascent_size, "ascent_size", iteration.steps, form.ascent, shrink * shrink)
    descent = schedule(descent_size, "descent_size", iteration.steps, form.descent, 1 / shrink / shrink)

    normalisation = regulariser.normalisation
    if isinstance(problem.S.support, Length) and not (printed or redraw):  # No step leaves the span.
        normalisation = normalisation.within_span(problem.block_means, start[None])
    normalisation = normalisation.fitted(problem.block_means, problem.trim, start)
    points, mu = normalisation.enter(problem.block_means), normalisation.enter(start[None])[0]
    spread = all_but(lengths(points), problem.trim)
    blocks = _Blocks(problem, normalisation, points, None if printed else spread, generator if redraw else None)
    bound = runaway_bound(spread, mu)
    nu = mu * shrink * shrink if printed else np.zeros_like(mu)
    if epsilon is not None:
        with np.errstate(over="ignore"):
            shortest = float(
                np.ldexp(as_positive(epsilon, "epsilon", or_zero=True), -normalisation.exponent) / form.radius
            )
    elif printed:
        shortest = _PAPER_EPSILON * all_but(norms_of_rows(regulariser.norm, points - median_of(points)), problem.trim)
    else:
        shortest = 0.0
    order = np.arange(problem.K)

    def advance(times: np.ndarray, iterates: np.ndarray) -> tuple[int, int]:
        refactor(regulariser.penalty)
        refactor(regulariser.norm)
        game = (*blocks.draw(len(times)), problem.trim, regulariser.penalty, regulariser.weight, form.nudge)
        stopping = (regulariser.norm, shortest, bound)
        return algorithm1_steps(*game, *stopping, times, ascent(times), descent(times), mu, nu, order, iterates)

    # An atomic norm passes over its matrix once for each pivot, and may replace its whole basis.
    work = blocks.work + regulariser.penalty.matrix.size * (1 + len(regulariser.penalty.basis))
    return iteration.run(problem, form.name, normalisation, mu, advance, work)


class _Form(NamedTuple):
    """What a variant gives the kernel: S/radius as `regulariser`, shrink²·ν for ν, and the default first step sizes."""

    name: str
    regulariser: Regulariser
    ascent: float
    descent: float
    nudge: float = NUDGE
    radius: float = 1.0
    shrink: float = 1.0


def _printed_form(S: SymmetricSet) -> _Form:
    """Scaled so that the kernel's μ is the printed one, while its ν is no larger than the data."""
    norm, radius = norm_within_ball(S.support)
    shrink, swell = min(radius, 1.0), max(radius, 1.0)
    regulariser = Regulariser(Normalisation.euclidean(np.zeros(S.d)), norm, norm, weight=swell * swell)
    ascent = _ASCENT / regulariser.weight
    return _Form("algorithm1 (paper)", regulariser, ascent, _PAPER_DESCENT, nudge=0.0, radius=radius, shrink=shrink)


class _Blocks:
    """Each step's block means, in the normalisation and laid out for the kernel.

    Pulls are limited if `spread` is given, and blocks are drawn anew if `generator` is.
    """

    def __init__(
        self,
        problem: Problem,
        normalisation: Normalisation,
        points: np.ndarray,
        spread: float | None,
        generator: np.random.Generator | None,
    ) -> None:
        self.spread = spread
        self.generator = generator if 1 < problem.K < problem.N else None
        if self.generator is None:
            self.fixed, self.work = self._laid_out(points[None]), points.size
        else:
            self.rows = np.concatenate([normalisation.enter(chunk) for _, chunk in Rows.of(problem.X).chunks()])
            self.labels, self.sizes = problem.blocks.astype(np.int64), np.bincount(problem.blocks)
            self.work = self.rows.size + _SHUFFLE_WORK * problem.N

    def draw(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        if self.generator is None:
            return self.fixed
        labels = np.tile(self.labels, (count, 1))
        return self._laid_out(
            shuffled_means(self.rows, self.generator.permuted(labels, axis=1, out=labels), self.sizes)
        )

    def _laid_out(self, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return means.transpose(0, 2, 1).copy(), means if self.spread is None else limited_pulls(means, self.spread)
