"""What the oracles for polytopes share: the primal simplex method with steepest edges, on a dense tableau.

Every basis gives feasible weights, so a search stops as soon as the value is small enough.

A state has one row per equation, x_basic = value − Σ entry·x_column. Then come rows for the reduced costs, the
eligibility, the widths, the edges' squared lengths and the columns' variables. Last are the basic variables and caps.
Variable k is block k, and −1 − k is its distance below its cap. Those from K on belong to the set, in ± pairs.
A multiplier costs its absolute value, so its column also serves its negative, whose reduced cost is the width (2)
less its own.
"""

from __future__ import annotations

import numpy as np

from exactfl.certificate.format.opcodes import DROPPED, KEPT
from exactfl.certificate.rules.terms import Terms
from exactfl.numerics.compilation import step
from exactfl.numerics.simd import (
    LANES,
    Pointer,
    above,
    aligned,
    choose,
    first_bit,
    fma,
    larger,
    largest,
    load,
    padded,
    shift,
    smaller,
    splat,
    store,
)
from exactfl.numerics.vectors import add_multiple, copy, find, scale, scramble
from exactfl.runtime import tuning
from exactfl.search.oracles.base import (
    ADMISSIBLE,
    OPEN,
    RADIUS,
    SHUT,
    WORK,
    Layout,
    Oracle,
    halted,
    scratch,
)
from exactfl.search.writer import Writer, write_core

COSTS, _ELIGIBILITY, WIDTHS, _NORMS, VARIABLES, BASIC = range(6)


@step
def part(o: TableauOracle, state: Pointer, part: int) -> Pointer:
    return shift(state, (o.equations + part) * o.stride)


@step
def _caps(o: TableauOracle, state: Pointer) -> Pointer:
    return shift(part(o, state, BASIC), (o.equations + LANES - 1) // LANES * LANES)


@step
def value_of(o: TableauOracle, state: Pointer) -> float:
    return -part(o, state, COSTS)[o.last]


@step
def _cap_of(o: TableauOracle, variable: float) -> float:
    return np.inf if variable >= o.K else o.cap[int(variable if variable >= 0 else -1 - variable)]


@step
def opposite(o: TableauOracle, variable: float) -> float:
    return float(o.K + ((int(variable) - o.K) ^ 1)) if variable >= o.K else -1 - variable


@step
def _reverse_column(o: TableauOracle, state: Pointer, column: int) -> None:
    """Send a block to its other bound, or swap a multiplier for its negative."""
    variables = part(o, state, VARIABLES)
    multiplier = variables[column] >= o.K
    distance = 0.0 if multiplier else _cap_of(o, variables[column])
    for at in range(0, (o.equations + 1) * o.stride, o.stride):
        state[at + o.last] -= distance * state[at + column]
        state[at + column] = -state[at + column]
    part(o, state, COSTS)[column] += 2.0 * multiplier
    variables[column] = opposite(o, variables[column])


@step
def reverse_row(o: TableauOracle, state: Pointer, row: int) -> None:
    basic, entries = part(o, state, BASIC), shift(state, row * o.stride)
    if basic[row] >= o.K:
        add_multiple(part(o, state, COSTS), 2.0, entries, o.stride)
    scale(entries, -1.0, o.stride)
    if basic[row] < o.K:
        entries[o.last] += _caps(o, state)[row]
    basic[row] = opposite(o, basic[row])


@step
def pivot(o: TableauOracle, state: Pointer, row: int, column: int) -> None:
    entries, factors, zero = shift(state, row * o.stride), scratch(o, 4), splat(0.0)
    inverse, costs = splat(1 / entries[column]), part(o, state, COSTS)
    for j in range(o.equations + 1):
        factors[j] = 0.0 if j == row else -state[j * o.stride + column]
    for i in range(0, o.stride, LANES):
        lane = 1 << (column - i) if i <= column < i + LANES else 0
        scaled = choose(lane, inverse, inverse * load(entries, i))
        store(entries, i, scaled)
        first, second, third = splat(1.0), choose(lane, scaled * scaled, zero), zero  # Three sums hide their latency.
        for j in range(o.equations):
            entry = fma(splat(factors[j]), scaled, choose(lane, zero, load(state, j * o.stride + i)))
            store(state, j * o.stride + i, entry)
            first, second, third = second, third, fma(entry, entry, first)
        store(entries, i, scaled)
        store(costs, i, fma(splat(factors[o.equations]), scaled, choose(lane, zero, load(costs, i))))
        store(part(o, state, _NORMS), i, first + second + third)
    basic, variables = part(o, state, BASIC), part(o, state, VARIABLES)
    leaving = basic[row]
    basic[row], variables[column] = variables[column], leaving
    _caps(o, state)[row] = _cap_of(o, basic[row])
    part(o, state, WIDTHS)[column] = 2.0 if o.is_multiplier(leaving) else np.inf
    part(o, state, _ELIGIBILITY)[column] = SHUT if 0 <= leaving < o.K and o.status[int(leaving)] == DROPPED else OPEN
    if basic[row] < 0:
        reverse_row(o, state, row)
    o.work[WORK] += 40 + o.equations * (4 + o.stride / 16)


@step
def _ratios(o: TableauOracle, state: Pointer, column: int, ratios: Pointer) -> None:
    """Minus the step at which each row blocks. The allowance prefers large pivots among near ties."""
    caps, allowance = _caps(o, state), 1e-12 * min(max(abs(value_of(o, state)) / o.middle, o.work[RADIUS]), 1.0) + 1e-30
    store(ratios, (o.equations - 1) // LANES * LANES, splat(-np.inf))
    for j in range(o.equations):
        rate, value = state[j * o.stride + column], state[j * o.stride + o.last]
        ratios[j] = (max(value if rate > 0 else caps[j] - value, 0.0) + allowance) / -abs(rate)


@step
def _enter(o: TableauOracle, state: Pointer, column: int) -> bool:
    """Raise a variable until something blocks. A multiplier passes through zero while the value still falls."""
    basic, costs, ratios = part(o, state, BASIC), part(o, state, COSTS), scratch(o, 5)
    cap, shortest = _cap_of(o, part(o, state, VARIABLES)[column]), np.inf
    _ratios(o, state, column, ratios)
    for _ in range(0 if halted(o) else o.equations + 2 * o.width):
        nearest = splat(-cap)
        for j in range(0, o.equations, LANES):
            nearest = larger(load(ratios, j), nearest)
        length = -largest(nearest)
        if length < shortest and o.add_blocking_row(state, column, length):  # Rows that tie could take turns for ever.
            _ratios(o, state, column, ratios)
            shortest = length
            continue
        if length == np.inf:
            return False
        if length == cap:
            _reverse_column(o, state, column)
            part(o, state, _ELIGIBILITY)[column] = OPEN
            o.work[WORK] += 40 + 4 * o.equations
            return True
        row = find(ratios, -length, o.equations)
        rate = state[row * o.stride + column]
        passes_zero = o.is_multiplier(basic[row]) and costs[column] + 2 * rate < 0
        if passes_zero or rate < 0:
            reverse_row(o, state, row)
        if not passes_zero:
            state[row * o.stride + o.last] = max(state[row * o.stride + o.last], 0.0)
            pivot(o, state, row, column)
            return True
        ratios[row] = -np.inf
        o.work[WORK] += 15 + (o.equations + o.stride) / 8
    return False


@step
def _price(o: TableauOracle, state: Pointer, standing: float, allowance: float) -> float:
    """Write the squared slope of each edge that falls to the scratch, and return the steepest."""
    costs, eligibility, widths = part(o, state, COSTS), part(o, state, _ELIGIBILITY), part(o, state, WIDTHS)
    best = splat(0.0)
    for i in range(0, o.stride, LANES):
        cost = load(costs, i)
        gain = larger(splat(0.0) - cost, cost - load(widths, i))
        falls = above(gain, splat(allowance)) & ~above(load(eligibility, i), splat(standing))
        slope = choose(falls, gain * gain / load(part(o, state, _NORMS), i) + splat(1e-300), splat(0.0))
        store(o.scratch, i, slope)
        best = larger(slope, best)
    return largest(best)


@step
def _improve(o: TableauOracle, state: Pointer, goal: float, admit: bool) -> float:
    patience, seed = 4 * (o.equations + o.middle) + 40, 1
    for count in range(8 * patience):
        if not value_of(o, state) > goal + 1e-17:
            break
        allowance = 1e-13 * min(value_of(o, state) / o.middle, 1.0)
        best = _price(o, state, OPEN, allowance)
        if admit and best <= 0:
            best = _price(o, state, ADMISSIBLE, allowance)
        if not best > 0:
            break
        column = find(o.scratch, best, o.stride)
        if count > patience:  # A random choice breaks a cycle.
            seed = scramble(seed)
            column = seed % o.stride
            while not o.scratch[column] > 0:
                column = (column + 1) % o.stride
        if part(o, state, COSTS)[column] > 0:
            _reverse_column(o, state, column)
        if not _enter(o, state, column):
            break
    return np.inf if np.isnan(value_of(o, state)) else value_of(o, state)


@step
def _start(o: TableauOracle, state: Pointer, chosen: Pointer) -> None:
    copy(state, o.tableau, o.state_size)
    o.load_blocks(state)
    for i in range(1, o.middle):
        _reverse_column(o, state, int(chosen[i]))
        part(o, state, _ELIGIBILITY)[int(chosen[i])] = OPEN
    pivot(o, state, o.equations - 1, int(chosen[0]))
    part(o, state, _ELIGIBILITY)[int(chosen[0])] = SHUT
    o.make_feasible(state)
    o.work[WORK] += o.state_size / 4 + o.middle * o.equations


@step
def _drive_out(o: TableauOracle, state: Pointer, row: int) -> bool:
    """Bring in the column that lowers a basic variable at the least cost."""
    entries, costs = shift(state, row * o.stride), part(o, state, COSTS)
    eligibility, widths, best = part(o, state, _ELIGIBILITY), part(o, state, WIDTHS), splat(-np.inf)
    for i in range(0, o.stride, LANES):
        rate, cost, standing = load(entries, i), load(costs, i), load(eligibility, i)
        backward = above(splat(0.0), rate)
        cost = choose(backward, load(widths, i) - cost, fma(standing, splat(tuning.ADMISSION_COST), cost))
        rate = choose(backward, splat(0.0) - rate, rate)
        usable = above(rate, splat(1e-7)) & above(splat(SHUT), standing)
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
    pivot(o, state, row, column)
    return True


@step
def _follow_status(o: TableauOracle, state: Pointer) -> bool:
    variables, eligibility, basic = part(o, state, VARIABLES), part(o, state, _ELIGIBILITY), part(o, state, BASIC)
    for _ in range(4 * (o.equations + o.middle) + 20):
        full = -1
        for column in range(o.last):
            k = int(variables[column])
            if 0 <= k < o.K:
                eligibility[column] = OPEN if o.status[k] == KEPT else SHUT if o.status[k] == DROPPED else ADMISSIBLE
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
def _support_after(o: TableauOracle, state: Pointer, terms: Terms, column: int, length: float) -> int:
    """List the positive weights and multipliers, after raising `column` by `length` if that is positive."""
    basic, variables, count = part(o, state, BASIC), part(o, state, VARIABLES), 0
    for j in range(o.equations):
        weight = state[j * o.stride + o.last] - length * state[j * o.stride + column]
        variable = int(opposite(o, basic[j]) if weight < 0 and o.is_multiplier(basic[j]) else basic[j])
        terms.indices[count], terms.weights[count] = variable, abs(weight) if o.is_multiplier(basic[j]) else weight
        count += (terms.weights[count] > 1e-17) & o.is_term(variable)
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
def _look_ahead(o: TableauOracle, state: Pointer, after: Pointer, lengths: Pointer) -> None:
    caps, costs, value = _caps(o, state), part(o, state, COSTS), splat(value_of(o, state))
    down, up = o.scratch, scratch(o, 1)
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


class TableauOracle(Oracle):
    start_on, follow_status, improve, look_ahead = _start, _follow_status, _improve, _look_ahead

    def load_blocks(self, state: Pointer) -> None:
        """Put the blocks' coordinates into an empty tableau."""
        raise NotImplementedError

    def make_feasible(self, state: Pointer) -> None:
        """Balance the equations for the first weights."""
        raise NotImplementedError

    def is_multiplier(self, variable: float) -> bool:
        raise NotImplementedError

    def is_term(self, variable: int) -> bool:
        """Does a core have to list it?"""
        raise NotImplementedError

    @step
    def add_blocking_row(self, state: Pointer, column: int, length: float) -> bool:
        """Bring in a row that the tableau lacks, if such a step would break one."""
        return False

    @step
    def value_after(self, state: Pointer, column: int, length: float, estimate: float) -> float:
        """The true value after a step, given what the tableau's own rows make of it."""
        return estimate

    @step
    def support(self, state: Pointer, terms: Terms) -> int:
        return _support_after(self, state, terms, 0, 0.0)

    @step
    def write_step(
        self, out: Writer, terms: Terms, state: Pointer, k: int, length: float, value: float, first: bool
    ) -> bool:
        value = self.value_after(state, k, length, value) + 1e-8
        return write_core(out, terms, _support_after(self, state, terms, k, length), value, self.middle)


def empty_tableau(
    mass: np.ndarray, middle: int, equations: int, last: int, unused: int
) -> tuple[Layout, np.ndarray, np.ndarray]:
    """A state with only the equation of the weights' sum, and views of its rows and of its basic variables."""
    K, stride = len(mass), padded(last + 1)
    state = aligned((equations + BASIC) * stride + 2 * padded(equations))
    table = state[: (equations + BASIC) * stride].reshape(-1, stride)
    basic, caps = state[table.size :].reshape(2, -1)
    _, eligibility, widths, _, variables = table[equations:]
    eligibility[:], widths[:], variables[:], basic[:], caps[:] = SHUT, np.inf, unused, unused, np.inf
    variables[:K], eligibility[K:last] = np.arange(K), OPEN
    table[equations - 1, :K], table[equations - 1, last] = mass, middle
    return (state, equations, stride, last, (equations + _ELIGIBILITY) * stride, len(state)), table, basic
