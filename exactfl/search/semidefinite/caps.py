"""The cap on a witness's weights: `middle` times the largest may not pass the sum over the lightest choice."""

from __future__ import annotations

import numpy as np

from exactfl.numerics.compilation import step
from exactfl.numerics.singles import LANES, fma, if_above, larger, smaller, splat, total
from exactfl.search.semidefinite.node import (
    CAP,
    CAP_DUAL,
    IS_FREE,
    IS_LISTED,
    LIGHT,
    MASS,
    SPARE,
    TARGET,
    WEIGHT,
    WEIGHTED,
    Node,
)

_ROOM = 1 + 1e-4  # For the rounding of weights to their codes.
_SHARES, _IN_CHOICE = WEIGHTED, WEIGHTED + 1  # Rows that are idle between products.


@step
def _lightest_choice(node: Node) -> None:
    """Mark the blocks of the lightest choice. Blocks that tie for its last places share them."""
    one, shares, missing = splat(1.0), node.row(_SHARES), splat(node.missing)
    for j in range(0, node.listed, LANES):
        node.put(_SHARES, j, node.get(WEIGHT, j) * node.get(MASS, j))
        node.put(_IN_CHOICE, j, node.get(IS_LISTED, j))
    for j in range(0, node.free, LANES):
        own, lighter, heavier = node.get(_SHARES, j), splat(0.0), splat(0.0)
        low, high = own * splat(1 - 1e-6), own * splat(1 + 1e-6)
        for i in range(node.free):
            lighter = lighter + if_above(low, splat(shares[i]), one)
            heavier = heavier + if_above(splat(shares[i]), high, one)
        part = larger(smaller((missing - lighter) / (splat(node.free) - lighter - heavier), one), splat(0.0))
        node.put(_IN_CHOICE, j, fma(node.get(IS_FREE, j), part - one, node.get(IS_LISTED, j)))


@step
def project_on_caps(node: Node) -> None:
    """Move the targets to near the closest weights within the cap, in the metric of the step lengths in SPARE.

    Those are `clip(target + dual·length·light·mass, 0, cap/mass)`. The cap and its dual weight take one Newton step.
    `light` follows the lightest choice with a lag, which damps the changes in it.
    """
    _lightest_choice(node)
    zero, one, cap, dual = splat(0.0), splat(1.0), splat(node.scalars[CAP]), splat(node.scalars[CAP_DUAL])
    lag = splat(node.fitted.choice_lag)
    inner_sum = inner_give = capped_light = capped_sum = capped_give = zero
    for j in range(0, node.listed, LANES):
        light, now = node.get(LIGHT, j), node.get(_IN_CHOICE, j)
        light = fma(lag + if_above(zero, light, one - lag), now - light, light)
        node.put(LIGHT, j, light)
        mass = node.get(MASS, j)
        target, give = node.get(TARGET, j) * mass, node.get(SPARE, j) * mass * mass
        share = fma(dual * give, light, target)
        capped, resistance = if_above(share, cap, one), if_above(share, cap, one / larger(give, splat(1e-20)))
        inner = if_above(share, zero, one - capped) * light
        inner_sum, inner_give = fma(inner, target, inner_sum), fma(inner * light, give, inner_give)
        capped_light = fma(capped, light, capped_light)
        capped_sum, capped_give = fma(resistance, target, capped_sum), capped_give + resistance
    rest, first, second = node.middle * _ROOM - total(capped_light), total(inner_sum), total(capped_sum)
    determinant = total(inner_give) * total(capped_give) + rest * rest + 1e-12
    new_dual = max((rest * second - total(capped_give) * first) / determinant, 0.0)
    new_cap = (total(inner_give) * second + rest * first) / determinant
    node.scalars[CAP], node.scalars[CAP_DUAL] = new_cap if new_cap > 0 else np.inf, new_dual
    cap, dual = splat(node.scalars[CAP]), splat(new_dual)
    for j in range(0, node.listed, LANES):
        mass = node.get(MASS, j)
        raised = fma(dual * node.get(SPARE, j), node.get(LIGHT, j) * mass, node.get(TARGET, j))
        node.put(TARGET, j, smaller(raised, cap / mass))


@step
def clip_to_caps(node: Node) -> None:
    """Lower the heaviest weights until they are within the cap, by Newton's method on a concave function."""
    cap = 0.0
    for i in range(node.listed):
        cap = max(cap, node.row(WEIGHT)[i] * node.row(MASS)[i])
    _lightest_choice(node)
    for _ in range(4):
        below, capped = splat(0.0), splat(0.0)
        for j in range(0, node.listed, LANES):
            chosen, share = node.get(_IN_CHOICE, j), node.get(_SHARES, j)
            top = if_above(share, splat(cap * (1 - 1e-6)), chosen)
            below, capped = fma(chosen - top, share, below), capped + top
        rest = node.middle * _ROOM - total(capped)
        if total(below) >= rest * cap * (1 - 1e-6):
            break
        cap = total(below) / rest
    for j in range(0, node.listed, LANES):
        node.put(WEIGHT, j, smaller(splat(cap) / node.get(MASS, j), node.get(WEIGHT, j)))
