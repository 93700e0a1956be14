"""The core rule. Weights w ≥ 0 on blocks that a direction u keeps, with n·max w ≤ Σw for n middle blocks, give

    TM(<z_k, u>)·Σw ≤ <Σ w_k·z_k, u> ≤ ‖Σ w_k·z_k‖_S.

They are a core if that is at most radius·Σw. A direction above the radius then drops some block of each core.
"""

from __future__ import annotations

import numpy as np

from exactfl.certificate.format.opcodes import (
    DROPPED,
    FREE,
    KEPT,
)
from exactfl.certificate.rules.marks import Blocks, assign, drops_left
from exactfl.certificate.rules.terms import SQUARES_UNDERFLOW, ExactTerms, Terms, add_up, norm_after, within_radius
from exactfl.errors import InvalidCertificate
from exactfl.numerics.compilation import step
from exactfl.numerics.enclosure import ROUNDOFF, UNDERFLOW
from exactfl.numerics.rationals import ZERO, Rational
from exactfl.numerics.simd import (
    Pointer,
)


@step
def mass_within_caps(terms: Terms, count: int, middle: int) -> float:
    """A lower bound on the blocks' total weight, or NaN unless it is surely `middle` times each weight."""
    full, partial = 0, 0.0
    for i in range(count):
        weight = terms.weights[i] * terms.mass[terms.indices[i]]
        if middle > 1 and weight > 1:
            return np.nan
        full += weight == 1
        partial += 0.0 if weight == 1 else weight
    partial = max(partial * (1 - (count + 2) * ROUNDOFF) - SQUARES_UNDERFLOW, 0.0)
    return full + partial if middle == 1 or partial >= middle - full else np.nan


@step
def is_core(terms: Terms, count: int, middle: int) -> bool:
    extra = add_up(terms, count)
    return within_radius(terms, norm_after(terms, 0, 0.0) + extra, mass_within_caps(terms, count, middle))


@step
def is_core_with(terms: Terms, extra: float, base_mass: float, block: int, weight: float, middle: int) -> bool:
    """The same for terms that are already added up, and one more block."""
    mass, value = weight * terms.mass[block], norm_after(terms, block, weight) + extra
    return within_radius(terms, value, base_mass + mass - UNDERFLOW) and (middle == 1 or mass <= 1)


def check_core(exact: ExactTerms, terms: list[tuple[int, Rational]]) -> None:
    """Decide in rationals what floats could not confirm."""
    weights = exact.block_weights(terms)
    mass = sum(weights, ZERO)
    if not weights or exact.view.middle * max(weights) > mass:
        raise InvalidCertificate("a core's weights are over the cap")
    if not exact.within_radius(terms, mass):
        raise InvalidCertificate("a core's norm exceeds the radius")


@step
def all_kept(blocks: Blocks, indices: Pointer, count: int, seen: Pointer, stamp: int) -> bool:
    for i in range(count):
        k = indices[i]
        if k < blocks.K:
            if blocks.status[k] != KEPT or seen[k] == stamp:
                return False
            seen[k] = stamp
    return True


@step
def apply_core(blocks: Blocks, indices: Pointer, count: int, seen: Pointer, stamp: int) -> int:
    """Draw the consequences of dropping some block of a core.

    Returns 1 if that is impossible, 0 if it is not, and -1 if the core repeats a block or uses a dropped one.
    """
    free, last = 0, 0
    for i in range(count):
        k = indices[i]
        if k < blocks.K:
            if blocks.status[k] == DROPPED or seen[k] == stamp:
                return -1
            seen[k] = stamp
            if blocks.status[k] == FREE:
                free, last = free + 1, k
    if free == 0 or drops_left(blocks) <= 0:
        return 1
    if free == 1:
        assign(blocks, last, DROPPED)
    elif drops_left(blocks) == 1:
        for k in range(blocks.K):
            if blocks.status[k] == FREE and seen[k] != stamp:
                assign(blocks, k, KEPT)
    return 0
