"""One interface to both oracles. For the blocks that their gates allow, each lowers ‖Σ w_k z_k‖_S."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.format.opcodes import DROPPED, KEPT
from exactfl.certificate.geometry.base import EUCLIDEAN
from exactfl.certificate.rules.core import Terms
from exactfl.numerics.compilation import step
from exactfl.numerics.simd import Pointer, shift
from exactfl.numerics.vectors import copy, ranked
from exactfl.search.oracles import nearest, simplex
from exactfl.search.scaled import WORK, Oracle

SHRUNK_LAST = 1e100  # Added to a shrunk block's key, since full weight on it would swamp the digits of the rest.


@step
def follow_status(o: Oracle, state: Pointer) -> bool:
    return nearest.follow_status(o, state) if o.order == EUCLIDEAN else simplex.follow_status(o, state)


@step
def start(o: Oracle, state: Pointer, keys: Pointer, admit: bool) -> None:
    """Begin on the kept blocks with the lowest keys, or with `admit` on any that are not dropped."""
    order, chosen = shift(o.scratch, o.scratch_stride), shift(o.scratch, 3 * o.scratch_stride)
    for k in range(o.K):
        usable = o.status[k] == KEPT or (admit and o.status[k] != DROPPED)
        key = min(max(-SHRUNK_LAST, keys[k]), SHRUNK_LAST) + (2 - o.mass[k]) * SHRUNK_LAST * (o.mass[k] < 1)
        order[k] = -1e300 if not usable else -key if key == key else 0.0
    bound, count = ranked(order, o.K, o.middle - 1), 0
    for ties in range(2):
        for k in range(o.K):
            if count < o.middle and (order[k] == bound if ties else order[k] > bound):
                chosen[count], count = k, count + 1
    if o.order == EUCLIDEAN:
        nearest.start(o, state, chosen)
    else:
        simplex.start(o, state, chosen)
    follow_status(o, state)
    o.work[WORK] += 4 * o.K


@step
def squared_lengths(o: Oracle) -> Pointer:
    return shift(o.mass, o.block_stride)


@step
def resume(o: Oracle, state: Pointer, admit: bool) -> None:
    """Carry on from a state after the blocks' status has changed."""
    if not follow_status(o, state):
        start(o, state, squared_lengths(o), admit)


@step
def improve(o: Oracle, state: Pointer, goal: float, admit: bool) -> float:
    """Lower the value until it reaches the goal or its minimum. With `admit`, free blocks join when they must."""
    value = nearest.improve(o, state, goal, admit) if o.order == EUCLIDEAN else simplex.improve(o, state, goal, admit)
    return value if value == value else np.inf


@step
def support(o: Oracle, state: Pointer, terms: Terms) -> int:
    return nearest.support(o, state, terms) if o.order == EUCLIDEAN else simplex.support(o, state, terms, 0, 0.0)


@step
def direction(o: Oracle, state: Pointer, result: Pointer) -> None:
    if o.order == EUCLIDEAN:
        copy(result, state, o.row_stride)
    else:
        simplex.direction(o, state, result)


@step
def clone(o: Oracle, target: Pointer, source: Pointer) -> None:
    size = nearest.used_size(o, source) if o.order == EUCLIDEAN else o.state_size
    copy(target, source, size)
    o.work[WORK] += 20 + size / 12
