"""The oracle for ellipsoids: min ‖Σ w_k z_k‖₂ over capped weights, by an active-set method.

The active blocks are those between their bounds. Their rows, each with its mass appended, are kept as QR,
which stays accurate when columns have very different scales, as a Gram matrix would not.

A state holds the point Σ w_k z_k, then per block the weights, eligibility and sides (−1 at zero, 0 active, +1 at
the cap), then the active set's size, threshold and members, then a column of Q and one of R per member.
"""

from __future__ import annotations

import numpy as np

from exactfl.certificate.format.encodings import encode_step
from exactfl.certificate.format.opcodes import BASE, DROPPED, FREE, OPCODE_BITS
from exactfl.certificate.rules.terms import Terms
from exactfl.numerics.compilation import step
from exactfl.numerics.simd import (
    LANES,
    Pointer,
    above,
    bytes_equal,
    choose,
    first_bit,
    fma,
    larger,
    largest,
    live,
    load,
    padded,
    root,
    shift,
    smaller,
    splat,
    store,
)
from exactfl.numerics.vectors import add_multiple, copy, dot, fill, find, scale
from exactfl.search.oracles.base import (
    ADMISSIBLE,
    OPEN,
    SHUT,
    WORK,
    Arrays,
    Layout,
    Oracle,
    halted,
    oracle_fields,
    scratch,
)
from exactfl.search.writer import LENGTH, Writer, draft_narrow

_WEIGHTS, _ELIGIBILITY, _SIDES, _ACTIVE = range(4)
_SIZE, _THRESHOLD, _MEMBERS = range(3)


@step
def _part(o: Oracle, state: Pointer, part: int) -> Pointer:
    return shift(state, o.row_stride + part * o.block_stride)


@step
def _factor(o: Oracle, state: Pointer, position: int) -> Pointer:
    return shift(state, o.state_size - (o.last - position) * o.stride)


@step
def _used_size(o: Oracle, state: Pointer) -> int:
    return o.state_size - (o.last - int(_part(o, state, _ACTIVE)[_SIZE])) * o.stride


@step
def _value_of(o: Oracle, state: Pointer) -> float:
    return np.sqrt(dot(state, state, o.row_stride))


@step
def _activate(o: Oracle, state: Pointer, k: int) -> bool:
    """Gram-Schmidt, repeated if it cancels. False if the block depends on the active ones."""
    active = _part(o, state, _ACTIVE)
    size = int(active[_SIZE])
    if size == o.last:
        return False
    new, overlaps = _factor(o, state, size), scratch(o, 2)
    triangle = shift(new, o.row_stride)
    copy(new, shift(o.rows, k * o.row_stride), o.row_stride)
    fill(triangle, 0.0, o.stride - o.row_stride)
    before = dot(new, new, o.row_stride)
    for _ in range(4):
        for i in range(size):
            overlaps[i] = dot(_factor(o, state, i), new, o.row_stride)
        for i in range(size):
            add_multiple(new, -overlaps[i], _factor(o, state, i), o.row_stride)
            triangle[i] += overlaps[i]
        after = dot(new, new, o.row_stride)
        if after > 1e-2 * before and after > 1e-60:
            triangle[size] = np.sqrt(after)
            scale(new, 1 / triangle[size], o.row_stride)
            active[_SIZE], active[_MEMBERS + size], _part(o, state, _SIDES)[k] = size + 1, k, 0.0
            _part(o, state, _ELIGIBILITY)[k] = OPEN
            return True
        before = after
    return False


@step
def _retire(o: Oracle, state: Pointer, position: int, side: float) -> None:
    """Take a member out at a bound, and restore the triangle by plane rotations."""
    active = _part(o, state, _ACTIVE)
    size, k = int(active[_SIZE]) - 1, int(active[_MEMBERS + position])
    _part(o, state, _SIDES)[k], _part(o, state, _WEIGHTS)[k] = side, o.cap[k] if side > 0 else 0.0
    active[_SIZE] = size
    for i in range(position, size):
        active[_MEMBERS + i] = active[_MEMBERS + i + 1]
        this, following = _factor(o, state, i), _factor(o, state, i + 1)
        a, b = following[o.row_stride + i], following[o.row_stride + i + 1]
        inverse = 1 / np.sqrt(a * a + b * b)
        cosine, sine = a * inverse, b * inverse
        for later in range(i + 1, size + 1):
            pair = shift(_factor(o, state, later), o.row_stride + i)
            pair[0], pair[1] = cosine * pair[0] + sine * pair[1], cosine * pair[1] - sine * pair[0]
        for j in range(0, o.row_stride, LANES):
            x, y = load(this, j), load(following, j)
            store(this, j, fma(splat(cosine), x, splat(sine) * y))
            store(following, j, fma(splat(cosine), y, splat(-sine) * x))
        for j in range(i + 1):
            this[o.row_stride + j] = following[o.row_stride + j]


@step
def _step(o: Oracle, state: Pointer, leaving: int) -> bool:
    """Move towards the best point of the active set, with `leaving` emptied. False if a bound cuts that short."""
    active, weights = _part(o, state, _ACTIVE), _part(o, state, _WEIGHTS)
    size, pending = int(active[_SIZE]), weights[leaving] if leaving >= 0 else 0.0
    target, change = o.scratch, scratch(o, 1)
    copy(target, state, o.row_stride)
    if leaving >= 0:
        add_multiple(target, -pending, shift(o.rows, leaving * o.row_stride), o.row_stride)
    pull, grip = -target[o.width], 0.0
    for i in range(size):
        column = _factor(o, state, i)
        change[i] = dot(column, target, o.row_stride)
        pull, grip = pull + column[o.width] * change[i], grip + column[o.width] * column[o.width]
    threshold = active[_THRESHOLD] = pull / grip  # The multiplier that keeps the total mass.
    for i in range(size):
        change[i] = threshold * _factor(o, state, i)[o.width] - change[i]
        add_multiple(target, change[i], _factor(o, state, i), o.row_stride)
    length, blocker = 1.0, -1
    for i in range(size - 1, -1, -1):
        triangle, k = shift(_factor(o, state, i), o.row_stride), int(active[_MEMBERS + i])
        rate = change[i] = change[i] / triangle[i]
        for j in range(i):
            change[j] -= rate * triangle[j]
        if o.shrunk and o.mass[k] == 1 and abs(rate) < 4e-15:  # A huge block's mass is lost in rounding.
            rate = change[i] = 0.0
        room = max(o.cap[k] - weights[k] if rate > 0 else weights[k], 0.0)
        if room < length * abs(rate) and (size > 1 or leaving >= 0):
            length, blocker = room / abs(rate), i
    for i in range(size):
        weights[int(active[_MEMBERS + i])] += length * change[i]
    if leaving >= 0:
        weights[leaving] = pending * (1 - length)
    target[o.width] = 0.0
    scale(state, 1 - length, o.row_stride)
    add_multiple(state, length, target, o.row_stride)
    if blocker >= 0:
        _retire(o, state, blocker, 1.0 if change[blocker] > 0 else -1.0)
    o.work[WORK] += 50 + size * (12 + o.row_stride / 2)
    return blocker < 0


@step
def _heights(o: Oracle, state: Pointer) -> Pointer:
    """<z_k, point> for each block."""
    heights = scratch(o, 3)
    o.project(state, heights)
    return heights


@step
def _price(o: Oracle, state: Pointer, heights: Pointer, standing: float) -> float:
    eligibility, sides, best = _part(o, state, _ELIGIBILITY), _part(o, state, _SIDES), splat(0.0)
    threshold = splat(-_part(o, state, _ACTIVE)[_THRESHOLD])
    for i in range(0, o.block_stride, LANES):
        gain = fma(threshold, load(o.mass, i), load(heights, i)) * load(sides, i)
        gain = choose(above(load(eligibility, i), splat(standing)), splat(0.0), gain)
        store(o.scratch, i, gain)
        best = larger(gain, best)
    return largest(best)


@step
def _improve(o: Oracle, state: Pointer, goal: float, admit: bool) -> float:
    value = _value_of(o, state)
    settled = not np.isnan(_part(o, state, _ACTIVE)[_THRESHOLD])
    for _ in range(20 * (o.last + o.middle) + 100):
        if not value > goal + 1e-17 or halted(o):
            break
        if settled:
            heights, allowance = _heights(o, state), value * (1e-14 * value / o.middle + 4e-16)
            best = _price(o, state, heights, OPEN)
            if admit and best <= allowance:
                best = _price(o, state, heights, ADMISSIBLE)
            if not best > allowance or not _activate(o, state, find(o.scratch, best, o.block_stride)):
                break
        before, whole = value, _step(o, state, -1)
        value = _value_of(o, state)
        settled = whole and value > 0.05 * before  # After heavy cancellation one more step restores the digits.
    if not settled:
        _part(o, state, _ACTIVE)[_THRESHOLD] = np.nan
    return value if value == value else np.inf


@step
def _start(o: Oracle, state: Pointer, chosen: Pointer) -> None:
    fill(state, 0.0, o.state_size - o.last * o.stride)
    fill(_part(o, state, _SIDES), -1.0, o.block_stride)
    fill(_part(o, state, _ELIGIBILITY), SHUT, o.block_stride)
    for i in range(o.middle):
        k = int(chosen[i])
        _part(o, state, _WEIGHTS)[k], _part(o, state, _SIDES)[k] = o.cap[k], 1.0
        add_multiple(state, o.cap[k], shift(o.rows, k * o.row_stride), o.row_stride)
    state[o.width], _part(o, state, _ACTIVE)[_THRESHOLD] = 0.0, np.nan
    _activate(o, state, int(chosen[0]))
    o.work[WORK] += 50 + o.K + o.middle * o.row_stride / 4


@step
def _empty(o: Oracle, state: Pointer, leaving: int) -> bool:
    active, eligibility, sides = _part(o, state, _ACTIVE), _part(o, state, _ELIGIBILITY), _part(o, state, _SIDES)
    if sides[leaving] == 0:
        weight = _part(o, state, _WEIGHTS)[leaving]
        _retire(o, state, find(shift(active, _MEMBERS), float(leaving), o.last), -1.0)
        _part(o, state, _WEIGHTS)[leaving] = weight
    sides[leaving], eligibility[leaving] = -1.0, SHUT
    for _ in range(0 if halted(o) else 4 * (o.last + o.middle)):
        if _part(o, state, _WEIGHTS)[leaving] < 1e-14 and active[_SIZE]:  # Too little to move against rounding.
            _part(o, state, _WEIGHTS)[leaving], active[_THRESHOLD] = 0.0, np.nan
            return True
        grip = 0.0
        for i in range(int(active[_SIZE])):
            grip += _factor(o, state, i)[o.width] ** 2
        if grip < 1e-4:  # No active block can take the mass: call the lowest one that can.
            heights, best, taker = _heights(o, state), np.inf, -1
            for k in range(o.K):
                height = heights[k] + eligibility[k] * 1e6
                if sides[k] < 0 and eligibility[k] < SHUT and o.mass[k] == 1 and height < best:
                    best, taker = height, k
            if taker < 0 or not _activate(o, state, taker):
                return False
        if _part(o, state, _WEIGHTS)[leaving] >= 1e-14:
            _step(o, state, leaving)
    return False


@step
def _follow_status(o: Oracle, state: Pointer) -> bool:
    eligibility, sides = _part(o, state, _ELIGIBILITY), _part(o, state, _SIDES)
    for i in range(0, o.block_stride, LANES):
        unused = above(splat(0.0), load(sides, i))
        standing = choose(bytes_equal(o.status, i, FREE) & unused, splat(ADMISSIBLE), splat(OPEN))
        store(eligibility, i, choose(bytes_equal(o.status, i, DROPPED) | ~live(o.K, i), splat(SHUT), standing))
    for i in range(0, o.block_stride, LANES):
        leaving = bytes_equal(o.status, i, DROPPED) & above(load(sides, i), splat(-1.0))
        while leaving:
            k, leaving = i + first_bit(leaving), leaving & (leaving - 1)
            if sides[k] >= 0 and not _empty(o, state, k):
                return False
    o.work[WORK] += o.K
    return True


@step
def _support(o: Oracle, state: Pointer, terms: Terms) -> int:
    weights, count = _part(o, state, _WEIGHTS), 0
    for i in range(0, o.block_stride, LANES):
        used = above(load(weights, i), splat(1e-17))
        while used:
            k = i + first_bit(used)
            terms.indices[count], terms.weights[count] = k, weights[k]
            count, used = count + 1, used & (used - 1)
    return count


@step
def _look_ahead(o: Oracle, state: Pointer, after: Pointer, lengths: Pointer) -> None:
    """For each block, the value after adding the best weight of it alone, and that weight."""
    heights, zero, n = _heights(o, state), splat(0.0), splat(float(o.middle))
    square = splat(dot(state, state, o.row_stride) / o.middle**2)
    most = splat(0.999 if o.middle == 1 else 0.999 / (o.middle + 1))
    for i in range(0, o.block_stride, LANES):
        mass, height = load(o.mass, i), load(heights, i) / n
        slope = mass * square - height
        curve = load(o.mass, o.block_stride + i) - mass * (height - slope) + splat(1e-300)
        share = smaller(larger(slope / curve, zero), most / mass)
        store(lengths, i, n * share / (splat(1.0) - share * mass))
        left = square - share * (slope + slope - share * curve) - splat(1e-9) * slope
        store(after, i, n * root(larger(left, zero)))


@step
def _write_step(
    o: Oracle, out: Writer, terms: Terms, state: Pointer, k: int, length: float, value: float, first: bool
) -> bool:
    """The other weights keep their proportions, so they are written once, as the base of all the steps."""
    rounding = scratch(o, 4)
    if first:
        count = _support(o, state, terms)
        rounding[0] = np.inf if out.careful else draft_narrow(out, terms, count, BASE)
    if not value + rounding[0] < terms.radius * o.middle * (1 - 1e-6):
        return False
    at = out.tally[LENGTH]
    out.tally[LENGTH] = encode_step(out.words, at + (1 + (np.int64(out.words[at]) >> OPCODE_BITS)) * first, k, length)
    return True


class EllipsoidOracle(Oracle):
    start_on, follow_status, improve, support = _start, _follow_status, _improve, _support
    look_ahead, write_step, used_size = _look_ahead, _write_step, _used_size

    @step
    def direction(self, state: Pointer, result: Pointer) -> None:
        copy(result, state, self.row_stride)

    @step
    def gauge(self, direction: Pointer) -> float:
        return _value_of(self, direction)


class EllipsoidArrays(Arrays):
    @staticmethod
    def layout(mass: np.ndarray, middle: int, width: int, rank: int, facets: np.ndarray, axes: np.ndarray) -> Layout:
        row, blocks, most = padded(width + 1), padded(len(mass)), min(width + 1, len(mass))
        stride = row + padded(most)
        return np.zeros(0), 0, stride, most, row + blocks, row + 3 * blocks + padded(most + 2) + most * stride

    @step
    def open(self, status: Pointer, workspace: np.ndarray) -> Oracle:
        return EllipsoidOracle(*oracle_fields(self, status, workspace))
