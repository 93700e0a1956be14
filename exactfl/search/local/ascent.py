"""Local ascent: sort the blocks along a direction, solve the oracle for the highest, and repeat."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.format.opcodes import DROPPED, KEPT
from exactfl.numerics.compilation import kernel, step
from exactfl.numerics.simd import LANES, Pointer, above, bytes_equal, first_bit, live, load, pointer, shift, splat
from exactfl.numerics.vectors import (
    add_multiple,
    copy,
    count_above,
    dot,
    ranked,
    scale,
    scramble,
    trimmed_mean,
)
from exactfl.runtime import tuning
from exactfl.search.oracles.base import (
    WORK,
    WORK_LIMIT,
    Arrays,
    Oracle,
    resume,
    squared_lengths,
    start,
)

_ROUNDING = 2.0**-49  # Of a shrunk block's height, relative to its size, when the direction is stored and used.


@step
def _doubt(o: Oracle, direction: Pointer, k: int) -> float:
    size = o.blur
    for j in range(o.width):
        size += abs(direction[j] * o.rows[k * o.row_stride + j])
    return _ROUNDING * size + 2.0**-985  # The floor covers underflow, and blocks larger than their cap says.


@step
def _heights(o: Oracle, direction: Pointer, heights: Pointer, benefit: float) -> None:
    """<z_k, direction>, giving shrunk blocks the benefit of their rounding, or with -1 the harm."""
    o.project(direction, heights)
    for k in range(o.K if o.shrunk else 0):
        if o.mass[k] < 1:
            heights[k] = (heights[k] + benefit * _doubt(o, direction, k)) * o.cap[k]


@step
def _normalise(o: Oracle, direction: Pointer) -> bool:
    gauge = o.gauge(direction)
    if not (1e-150 < gauge < np.inf and dot(direction, direction, o.row_stride) < np.inf):
        return False
    scale(direction, 1 / gauge, o.row_stride)
    return True


@step
def _nudge(o: Oracle, direction: Pointer, level: float) -> None:
    """A maximiser often leaves a huge block just at the threshold. Lift it clear of rounding."""
    for _ in range(30 if o.shrunk else 0):
        moved = False
        for k in range(o.K):
            if o.mass[k] < 1:
                row, doubt = shift(o.rows, k * o.row_stride), _doubt(o, direction, k)
                height = dot(row, direction, o.row_stride) - level * o.mass[k]
                if -1e-12 < height < 2 * doubt:
                    add_multiple(direction, (4 * doubt - height) / squared_lengths(o)[k], row, o.row_stride)
                    direction[o.width], moved = 0.0, True
        if not moved:
            return


@step
def _score(o: Oracle, direction: Pointer, heights: Pointer) -> float:
    """Scale a direction into S, and return its trimmed mean, erring low beside huge blocks."""
    if not _normalise(o, direction):
        return -np.inf
    _heights(o, direction, heights, 1e3)
    level = ranked(heights, o.K, o.trim)
    _nudge(o, direction, level if abs(level) < 1e3 else 0.0)
    _heights(o, direction, heights, -1.0)
    o.work[WORK] += 8 * o.K
    return trimmed_mean(heights, o.K, o.trim)


@step
def _keep_highest(o: Oracle, heights: Pointer) -> bool:
    """Keep the K − t highest blocks. True if that changes anything."""
    bound, changed = ranked(heights, o.K, o.K - o.trim - 1), 0
    ties = o.K - o.trim - count_above(heights, bound, o.K)
    for i in range(0, o.K, LANES):
        kept = above(load(heights, i), splat(bound)) & live(o.K, i)
        tied = ~(kept | above(splat(bound), load(heights, i))) & live(o.K, i)
        while tied and ties > 0:
            kept, tied, ties = kept | (tied & -tied), tied & (tied - 1), ties - 1
        wrong = ~(kept & bytes_equal(o.status, i, KEPT) | ~kept & bytes_equal(o.status, i, DROPPED)) & live(o.K, i)
        changed |= wrong
        while wrong:
            lane, wrong = first_bit(wrong), wrong & (wrong - 1)
            o.status[i + lane] = KEPT if kept >> lane & 1 else DROPPED
    o.work[WORK] += 100 + 2 * o.K
    return changed != 0


@step
def _ascend(o: Oracle, state: Pointer, direction: Pointer, workspace: Pointer, banned: int) -> float:
    """Climb from `direction`, in place. With a `banned` block, carry on from `state` and begin without that block."""
    heights, trial, best = workspace, shift(workspace, o.scratch_stride), -np.inf
    for count in range(100):
        _heights(o, direction, heights, 1e3)
        if count == 0 and banned >= 0:
            heights[banned] = -1e300
        if (count and o.work[WORK] > o.work[WORK_LIMIT]) or (not _keep_highest(o, heights) and count):
            break
        if count == 0 and banned < 0:
            start(o, state, heights, False)
        else:
            resume(o, state, False)
        value = o.improve(state, 0.0, False) / o.middle
        o.direction(state, trial)
        if not value > max(best * (1 + 1e-13), 1e-17) or not _normalise(o, trial):
            break
        copy(direction, trial, o.row_stride)
        best = value
    return best


@step
def _perturb(o: Oracle, state: Pointer, direction: Pointer, workspace: Pointer, seed: int) -> float:
    """Let go of one block that holds the direction back, move to the optimum without it, and climb from there."""
    _heights(o, direction, workspace, 1e3)
    _keep_highest(o, workspace)
    banned = o.K - o.trim - 1 - seed % min(o.width + 1, o.K - o.trim)
    height = ranked(workspace, o.K, banned)
    for k in range(o.K):
        if workspace[k] == height and o.status[k] == KEPT:
            banned = k
    o.status[banned] = DROPPED
    resume(o, state, False)
    o.improve(state, 0.0, False)
    trial = shift(workspace, o.scratch_stride)
    o.direction(state, trial)
    if _normalise(o, trial):
        copy(direction, trial, o.row_stride)
    return _ascend(o, state, direction, workspace, banned)


@step
def _is_new(values: np.ndarray, count: int, value: float) -> bool:
    repeats = 0
    for i in range(count):
        repeats += abs(values[i] - value) < 1e-12 * value
    return repeats == 0


@kernel
def climb(
    arrays: Arrays,
    starts: np.ndarray,
    ascend: bool,
    perturbations: int,
    floor: float,
    seed: int,
    budget: float,
    status: np.ndarray,
    oracle_workspace: np.ndarray,
    workspace: np.ndarray,
    state: np.ndarray,
    found: np.ndarray,
    values: np.ndarray,
) -> tuple[int, int]:
    """Score each start, after a climb if `ascend`, in the same row of `found`. Then walk on by `perturbations` moves.

    Maxima above `floor` that the walks meet follow the starts' rows. Returns the numbers of starts done
    within the budget and of rows filled.
    """
    o = arrays.open(pointer(status), oracle_workspace)
    o.work[WORK_LIMIT] = 2 * budget
    heights, current, trial, count = pointer(workspace[0]), pointer(workspace[2]), pointer(workspace[3]), len(starts)
    for number in range(len(starts)):
        if o.work[WORK] > budget:
            return number, count
        direction = pointer(found[number])
        for j in range(o.width):
            direction[j] = starts[number, j]
        if not _normalise(o, direction):
            values[number] = -np.inf
            continue
        value = 0.0
        if ascend:
            _heights(o, direction, heights, 1e3)  # A huge block at the threshold must not turn a maximiser round.
            if trimmed_mean(heights, o.K, o.trim) < 0:
                scale(direction, -1.0, o.row_stride)
            value = _ascend(o, pointer(state), direction, heights, -1)
        values[number] = _score(o, direction, heights)
        copy(current, direction, o.row_stride)
        for _ in range(perturbations if o.trim and value > 0 else 0):
            if o.work[WORK] > budget:
                break
            copy(trial, current, o.row_stride)
            seed = scramble(seed)
            reached = _perturb(o, pointer(state), trial, heights, seed >> 8)
            seed = scramble(seed)
            if reached > value * (1 + tuning.ACCEPTED_LOSS * np.log((seed + 1) / 2147483648)):
                copy(current, trial, o.row_stride)
                value = reached
            if reached > floor and count < len(found) and _is_new(values, count, reached):
                copy(pointer(found[count]), trial, o.row_stride)
                values[count] = _score(o, pointer(found[count]), heights)
                count += 1
    return len(starts), count
