"""The oracle for polytopes: min ‖Σ w_k z_k‖_S over capped weights, by the primal simplex method.

Every basis gives feasible weights, so a search stops as soon as the value is small enough.

A state is a dense tableau with one row per equation, x_basic = value − Σ entry·x_column, then rows for the
reduced costs, the gates, the widths and the columns' variables, then the basic variables and their caps.
Variable k is block k, and −1 − k is its distance below its cap. Variables K + 2i and K + 2i + 1 are ± the
multiplier of facet i, or the slacks of ± vertex i. A multiplier costs its absolute value, so its column also
serves its negative, whose reduced cost is the width (2) less its own.
"""

from __future__ import annotations

import numpy as np

from exactfl.certificate.format.opcodes import DROPPED, KEPT
from exactfl.certificate.geometry.base import SUM
from exactfl.certificate.rules.core import Terms
from exactfl.numerics.compilation import step
from exactfl.numerics.simd import (
    LANES,
    Pointer,
    above,
    choose,
    first_bit,
    fma,
    larger,
    largest,
    load,
    shift,
    smaller,
    splat,
    store,
)
from exactfl.numerics.vectors import add_multiple, copy, fill, find, scale, scramble
from exactfl.search.scaled import ADMISSIBLE, OPEN, RADIUS, SHUT, WORK, Oracle, halted

_COSTS, _GATES, _WIDTHS, _VARIABLES, _BASIC = range(5)
_ADMISSION_PRICE = 20.0  # Each free block in a core is a branch, so kept ones are preferred.


@step
def _part(o: Oracle, state: Pointer, part: int) -> Pointer:
    return shift(state, (o.equations + part) * o.stride)


@step
def _caps(o: Oracle, state: Pointer) -> Pointer:
    return shift(_part(o, state, _BASIC), (o.equations + LANES - 1) // LANES * LANES)


@step
def value_of(o: Oracle, state: Pointer) -> float:
    return -_part(o, state, _COSTS)[o.last]


@step
def _cap_of(o: Oracle, variable: float) -> float:
    return np.inf if variable >= o.K else o.cap[int(variable if variable >= 0 else -1 - variable)]


@step
def _opposite(o: Oracle, variable: float) -> float:
    return float(o.K + ((int(variable) - o.K) ^ 1)) if variable >= o.K else -1 - variable


@step
def _reverse_column(o: Oracle, state: Pointer, column: int) -> None:
    """Send a block to its other bound, or swap a multiplier for its negative."""
    variables = _part(o, state, _VARIABLES)
    multiplier = variables[column] >= o.K
    distance = 0.0 if multiplier else _cap_of(o, variables[column])
    for at in range(0, (o.equations + 1) * o.stride, o.stride):
        state[at + o.last] -= distance * state[at + column]
        state[at + column] = -state[at + column]
    _part(o, state, _COSTS)[column] += 2.0 * multiplier
    variables[column] = _opposite(o, variables[column])


@step
def _reverse_row(o: Oracle, state: Pointer, row: int) -> None:
    basic, entries = _part(o, state, _BASIC), shift(state, row * o.stride)
    if basic[row] >= o.K:
        add_multiple(_part(o, state, _COSTS), 2.0, entries, o.stride)
    scale(entries, -1.0, o.stride)
    if basic[row] < o.K:
        entries[o.last] += _caps(o, state)[row]
    basic[row] = _opposite(o, basic[row])


@step
def _pivot(o: Oracle, state: Pointer, row: int, column: int) -> None:
    entries, lane = shift(state, row * o.stride), 1 << (column % LANES)
    group, inverse = column - column % LANES, 1 / entries[column]
    scale(entries, inverse, o.stride)
    store(entries, group, choose(lane, splat(inverse), load(entries, group)))
    for other in range(o.equations + 1):
        target = shift(state, other * o.stride)
        factor = -target[column]
        if other != row and factor != 0:
            add_multiple(target, factor, entries, o.stride)
            target[column] = factor * inverse
    basic, variables = _part(o, state, _BASIC), _part(o, state, _VARIABLES)
    leaving = basic[row]
    basic[row], variables[column] = variables[column], leaving
    _caps(o, state)[row] = _cap_of(o, basic[row])
    _part(o, state, _WIDTHS)[column] = 2.0 if o.order == SUM and leaving >= o.K else np.inf
    _part(o, state, _GATES)[column] = SHUT if 0 <= leaving < o.K and o.status[int(leaving)] == DROPPED else OPEN
    if basic[row] < 0:
        _reverse_row(o, state, row)
    o.work[WORK] += 40 + o.equations * (4 + o.stride / 16)


@step
def _enter(o: Oracle, state: Pointer, column: int) -> bool:
    """Raise a variable until something blocks. The allowance prefers large pivots among near ties."""
    basic, caps, costs = _part(o, state, _BASIC), _caps(o, state), _part(o, state, _COSTS)
    allowance = 1e-12 * min(max(abs(value_of(o, state)) / o.middle, o.work[RADIUS]), 1.0) + 1e-30
    for _ in range(0 if halted(o) else o.equations + 1):
        row, length = -1, _cap_of(o, _part(o, state, _VARIABLES)[column])
        for j in range(o.equations):
            rate, value = state[j * o.stride + column], state[j * o.stride + o.last]
            ratio = (max(value if rate > 0 else caps[j] - value, 0.0) + allowance) / abs(rate)
            row, length = (j, ratio) if ratio < length else (row, length)
        if row < 0:
            if length == np.inf:
                return False
            _reverse_column(o, state, column)
            _part(o, state, _GATES)[column] = OPEN
            o.work[WORK] += 40 + 4 * o.equations
            return True
        rate = state[row * o.stride + column]
        passes_zero = o.order == SUM and basic[row] >= o.K and costs[column] + 2 * rate < 0
        if passes_zero or rate < 0:
            _reverse_row(o, state, row)
        if not passes_zero:
            state[row * o.stride + o.last] = max(state[row * o.stride + o.last], 0.0)
            _pivot(o, state, row, column)
            return True
    return False


@step
def _price(o: Oracle, state: Pointer, gate: float) -> float:
    """Write each column's rate of improvement to the scratch, and return the best."""
    costs, gates, widths = _part(o, state, _COSTS), _part(o, state, _GATES), _part(o, state, _WIDTHS)
    best = splat(0.0)
    for i in range(0, o.stride, LANES):
        cost = load(costs, i)
        gain = larger(splat(0.0) - cost, cost - load(widths, i))
        gain = choose(above(load(gates, i), splat(gate)), splat(0.0), gain)
        store(o.scratch, i, gain)
        best = larger(gain, best)
    return largest(best)


@step
def improve(o: Oracle, state: Pointer, goal: float, admit: bool) -> float:
    patience, seed = 4 * (o.equations + o.middle) + 40, 1
    for count in range(8 * patience):
        if not value_of(o, state) > goal + 1e-17:
            break
        allowance = 1e-13 * min(value_of(o, state) / o.middle, 1.0)
        best = _price(o, state, OPEN)
        if admit and best <= allowance:
            best = _price(o, state, ADMISSIBLE)
        if not best > allowance:
            break
        column = find(o.scratch, best, o.stride)
        if count > patience:  # A random choice breaks a cycle.
            seed = scramble(seed)
            column = seed % o.stride
            while not o.scratch[column] > allowance:
                column = (column + 1) % o.stride
        if _part(o, state, _COSTS)[column] > 0:
            _reverse_column(o, state, column)
        if not _enter(o, state, column):
            break
    return value_of(o, state)


@step
def start(o: Oracle, state: Pointer, chosen: Pointer) -> None:
    """Give full weight to the `middle` chosen blocks."""
    copy(state, o.tableau, o.state_size)
    costs, basic = _part(o, state, _COSTS), _part(o, state, _BASIC)
    for j in range(o.width):
        coordinates = shift(o.columns, j * o.block_stride)
        if o.order == SUM:
            add_multiple(shift(state, j * o.stride), -1.0, coordinates, o.block_stride)
            add_multiple(costs, 1.0, coordinates, o.block_stride)
        else:
            add_multiple(shift(state, 2 * j * o.stride), 1.0, coordinates, o.block_stride)
            add_multiple(shift(state, (2 * j + 1) * o.stride), -1.0, coordinates, o.block_stride)
    for i in range(1, o.middle):
        _reverse_column(o, state, int(chosen[i]))
        _part(o, state, _GATES)[int(chosen[i])] = OPEN
    _pivot(o, state, o.equations - 1, int(chosen[0]))
    _part(o, state, _GATES)[int(chosen[0])] = SHUT
    lowest = 0
    for j in range(o.equations - 1):
        if o.order == SUM and state[j * o.stride + o.last] < 0 and basic[j] >= o.K:
            _reverse_row(o, state, j)
        lowest = j if state[j * o.stride + o.last] < state[lowest * o.stride + o.last] else lowest
    if o.order != SUM:
        _pivot(o, state, lowest, o.K)
    o.work[WORK] += o.state_size / 4 + o.middle * o.equations


@step
def _drive_out(o: Oracle, state: Pointer, row: int) -> bool:
    """Bring in the column that lowers a basic variable at the least cost."""
    entries, costs = shift(state, row * o.stride), _part(o, state, _COSTS)
    gates, widths, best = _part(o, state, _GATES), _part(o, state, _WIDTHS), splat(-np.inf)
    for i in range(0, o.stride, LANES):
        rate, cost, gate = load(entries, i), load(costs, i), load(gates, i)
        backward = above(splat(0.0), rate)
        cost = choose(backward, load(widths, i) - cost, fma(gate, splat(_ADMISSION_PRICE), cost))
        rate = choose(backward, splat(0.0) - rate, rate)
        usable = above(rate, splat(1e-7)) & above(splat(SHUT), gate)
        score = choose(usable, (splat(-1e-9) - larger(cost, splat(0.0))) / rate, splat(-np.inf))
        store(o.scratch, i, score)
        best = larger(score, best)
    if not largest(best) > -np.inf:
        return False
    column = find(o.scratch, largest(best), o.stride)
    if entries[column] < 0:
        _reverse_column(o, state, column)
    if entries[o.last] > 1e-13:
        return _enter(o, state, column)
    _pivot(o, state, row, column)
    return True


@step
def follow_status(o: Oracle, state: Pointer) -> bool:
    """Set the gates from the blocks' status, and take all weight off the dropped ones. False if that fails."""
    variables, gates, basic = _part(o, state, _VARIABLES), _part(o, state, _GATES), _part(o, state, _BASIC)
    for _ in range(4 * (o.equations + o.middle) + 20):
        full = -1
        for column in range(o.last):
            k = int(variables[column])
            if 0 <= k < o.K:
                gates[column] = OPEN if o.status[k] == KEPT else SHUT if o.status[k] == DROPPED else ADMISSIBLE
            elif k < 0 and o.status[-1 - k] == DROPPED:
                full = column
        o.work[WORK] += o.last
        if full >= 0 and not _enter(o, state, full):
            return False
        for row in range(o.equations):
            for attempt in range(4 * (o.equations + o.middle)):
                if basic[row] >= o.K or o.status[int(basic[row])] != DROPPED:
                    break
                if attempt > 3 * (o.equations + o.middle) or not _drive_out(o, state, row):
                    return False
                full = 0
        if full < 0:
            return True
    return False


@step
def _is_term(o: Oracle, variable: int) -> bool:
    """A slack is none. Nor is the multiplier of a facet in the basis, which the native norm already counts."""
    return variable < o.K or (o.order == SUM and o.facet_axes[(variable - o.K) >> 1] < 0)


@step
def support(o: Oracle, state: Pointer, terms: Terms, column: int, length: float) -> int:
    """List the positive weights and multipliers, after raising `column` by `length` if that is positive."""
    basic, variables, count = _part(o, state, _BASIC), _part(o, state, _VARIABLES), 0
    for j in range(o.equations):
        weight = state[j * o.stride + o.last] - length * state[j * o.stride + column]
        terms.indices[count], terms.weights[count] = int(basic[j]), weight
        count += (weight > 1e-17) & _is_term(o, int(basic[j]))
    for i in range(0, o.stride, LANES):
        full = above(splat(0.0), load(variables, i))
        while full:
            k = -1 - int(variables[i + first_bit(full)])
            terms.indices[count], terms.weights[count] = k, o.cap[k]
            count, full = count + 1, full & (full - 1)
    if length > 0:
        terms.indices[count], terms.weights[count] = int(variables[column]), length
        count += 1
    return count


@step
def look_ahead(o: Oracle, state: Pointer, after: Pointer, lengths: Pointer) -> None:
    """For each block that has never had weight, the value after one pivot, and the weight it would take."""
    caps, costs, value = _caps(o, state), _part(o, state, _COSTS), splat(value_of(o, state))
    down, up = o.scratch, shift(o.scratch, o.scratch_stride)
    for j in range(o.equations):
        current = state[j * o.stride + o.last]
        down[j], up[j] = 1 / max(current, 1e-30), -1 / max(caps[j] - current, 1e-30)
    for i in range(0, o.block_stride, LANES):
        falling, rising = load(o.mass, i), splat(1e-30)
        for j in range(o.equations):
            rate = load(state, j * o.stride + i)
            falling, rising = larger(rate * splat(down[j]), falling), larger(rate * splat(up[j]), rising)
        length, cost = splat(1.0) / larger(falling, rising), load(costs, i)
        store(lengths, i, length)
        # The last term orders the blocks that a degenerate basis, or their own height, keeps from helping.
        store(after, i, fma(smaller(cost, splat(0.0)), length, fma(cost, splat(1e-9), value)))
    o.work[WORK] += 20 + o.equations * o.block_stride / 16


@step
def direction(o: Oracle, state: Pointer, result: Pointer) -> None:
    """The dual solution."""
    costs, variables, basic = _part(o, state, _COSTS), _part(o, state, _VARIABLES), _part(o, state, _BASIC)
    fill(result, 0.0, o.row_stride)
    for i in range(o.last + o.equations):
        variable = int(variables[i] if i < o.last else basic[i - o.last]) - o.K
        cost, sign = costs[i] if i < o.last else 0.0, 1 - 2 * (variable & 1)
        if o.order != SUM and 0 <= variable < 2 * o.width:
            result[variable >> 1] += sign * cost
        elif o.order == SUM and 0 <= variable < 2 * (o.last - o.K + o.width) and o.facet_axes[variable >> 1] >= 0:
            result[o.facet_axes[variable >> 1]] = sign * (1 - cost)
