"""The bounds that need no tree. Enclosed floats bracket each, and rationals settle what falls inside the bracket."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from exactfl.certificate.geometry.base import Geometry, Norms, batches, exact_batches
from exactfl.certificate.geometry.view import View
from exactfl.errors import InvalidCertificate
from exactfl.numerics.enclosure import OUTWARD, ROUNDOFF, UNDERFLOW, Enclosure, Packed
from exactfl.numerics.rationals import (
    ZERO,
    Budget,
    Rational,
    TooMuchWork,
    array_of,
    enclose,
    exactly,
    is_longer,
    matrix_of,
    power_of_two,
    rational,
    round_down,
    trimmed_mean,
)

BOUND_ALLOWANCE = 1 << 25

Tick = Callable[[], None]  # Called between batches of long work, which it may end by raising.
Late = Callable[[], bool]  # Asked between batches of work whose first part is of use alone.


def never_stop() -> None:
    pass


def never_late() -> bool:
    return False


class Bracket(NamedTuple):
    """What a rule gives lies from `low` to `high`, which is None if floats overflow. `settle` finds it exactly."""

    low: Rational
    high: Rational | None
    settle: Callable[[Budget], Rational]

    def is_at_most(self, value: Rational, budget: Budget | None = None) -> bool:
        if self.high is not None and self.high <= value:
            return True
        return self.low <= value and self.settle(budget or Budget(BOUND_ALLOWANCE)) <= value

    def is_at_least(self, value: Rational) -> bool:
        if self.low >= value:
            return True
        return (self.high is None or self.high >= value) and self.settle(Budget(BOUND_ALLOWANCE)) >= value


def _claimable(geometry: Geometry, bracket: Bracket, *, up: bool, exact: bool) -> Rational | None:
    """A bound that the checker will confirm: the exact one if that is asked for and within its budget.

    A float inverse differs a little between machines. Where rationals may be refused, the bound leaves room for that.
    """
    low, high, settle = bracket
    if exact:
        try:
            return settle(Budget(BOUND_ALLOWANCE))
        except TooMuchWork:
            if up and high is None:
                raise
    if not geometry.needs_systems:
        return high if up else low
    if high is None:
        return None if up else low / 2
    return 2 * high - low if up else max(2 * low - high, low / 2)


def trimmed_means_up(values: np.ndarray, trim: int) -> np.ndarray:
    """Upper bounds on each row's trimmed mean. NaN counts as +∞."""
    middle = np.sort(values, axis=1)[:, trim : values.shape[1] - trim]
    count = middle.shape[1]
    if count == 1:
        means = middle[:, 0]
    else:
        size = np.abs(middle).sum(axis=1)
        means = middle.sum(axis=1) / count + (size * (3 * ROUNDOFF) + np.where(size > 0, 5e-323, 0.0))
    return np.where(np.isfinite(means), means, np.inf)


def _products(rows: Packed, exponents: np.ndarray, directions: Enclosure, trim: int) -> tuple[np.ndarray, np.ndarray]:
    """`projection_bounds`, for rows that are already transposed and packed."""
    products = directions.times(rows)
    error = products.error + 2 * ROUNDOFF * np.abs(products.high)
    tiny = np.where(error > 0, 5e-324, 0.0)
    highest = np.ldexp(products.high + error, exponents) + tiny
    lowest = np.ldexp(products.high - error, exponents) - tiny
    return -trimmed_means_up(-lowest, trim), trimmed_means_up(highest, trim)


def projection_bounds(
    rows: Enclosure, exponents: np.ndarray, directions: Enclosure, trim: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each direction, bounds on the trimmed mean of `<rows[k], direction>·2**exponents[k]`."""
    return _products(rows.transposed().packed(), exponents, directions, trim)


def _heights_exactly(view: View, slopes: np.ndarray, tick: Tick = never_stop) -> list[Rational]:
    """TM(<z_k, u>) = <mu, u> − TM(<Y_k, u>) for each row u."""
    heights, mu = [], matrix_of(view.mu[:, None])
    for some in exact_batches(len(slopes), view.K):
        matrix, products = matrix_of(slopes[some]), []
        for part in exact_batches(view.K, len(view.mu)):
            tick()
            products.append(array_of(matrix * view.means_exactly(part)))
        for shift, row in zip((matrix * mu).entries(), np.hstack(products), strict=True):
            heights.append(shift - trimmed_mean(row, view.trim))
    return heights


def exact_trimmed_means(view: View, directions: np.ndarray) -> list[Rational]:
    """TM(<z_k, u>) for rows of coefficients."""
    return _heights_exactly(view, view.geometry.slopes_exactly(exactly(directions), Budget()))


def _ratio(numerator: Rational, denominator: Rational) -> Rational:
    return numerator / denominator if numerator > 0 and denominator > 0 else ZERO


def _total(values: np.ndarray) -> Rational | None:
    return exactly(values).sum() if np.isfinite(values).all() else None


def by_directions(view: View, directions: np.ndarray, *, balance: bool) -> Bracket:
    """Σ TM(<z_k, u_i>) / Σ γ(u_i) ≤ H(mu). With `balance`, one more u cancels the sum, so it bounds min H."""
    geometry = view.geometry
    if balance and geometry.kind == "vertices":  # Coefficients need not cancel for the directions to.
        balance = any(geometry.slopes_exactly(exactly(directions).sum(axis=0)[None], Budget())[0])

    def settle(budget: Budget) -> Rational:
        rows = exactly(directions)
        if balance:
            rows = np.vstack([rows, -rows.sum(axis=0)])
            if is_longer(rows[-1], view.most_bits):
                raise TooMuchWork
        slopes = geometry.slopes_exactly(rows, budget)
        return _ratio(sum(_heights_exactly(view, slopes), ZERO), sum(map(geometry.gauge_exactly, rows, slopes), ZERO))

    enclosed = enclose(directions)
    if balance:
        last = Enclosure.of(-np.ones((1, len(directions)))).times(enclosed)
        enclosed = Enclosure(*(np.concatenate(parts) for parts in zip(enclosed, last, strict=True)))
    if geometry.kind == "metric":  # Its coefficients pair with z·Q, and not with the native rows.
        rows, before = view.offsets.normalised()
        rows, after = rows.times(geometry.to_slopes).normalised()
        exponents = before + after
    else:
        rows, exponents = view.native
    lowest, highest = map(_total, projection_bounds(rows, exponents, enclosed, view.trim))
    least, most = map(_total, geometry.gauges(enclosed))
    low = ZERO if lowest is None or most is None else rational(round_down(_ratio(lowest, most)))
    return Bracket(low, None if highest is None or not least else _ratio(highest, least), settle)


def directions_bound(view: View, directions: np.ndarray, *, balance: bool, exact: bool) -> Rational:
    if not len(directions):
        return ZERO
    return _claimable(view.geometry, by_directions(view, directions, balance=balance), up=False, exact=exact)


def exact_member_values(view: View, members: np.ndarray, tick: Tick = never_stop) -> list[Rational]:
    """TM(<z_k, v>) for some members v of a finite set."""
    matrix = view.geometry.description.matrix
    parts = exact_batches(len(members), matrix.shape[1])
    return [value for part in parts for value in _heights_exactly(view, matrix[members[part]], tick)]


def height_bounds(view: View, slopes: Enclosure) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on TM(<z_k, u>) for directions u in the data's coordinates."""
    return _products(*view.columns, slopes, view.trim)


def direction_batches(view: View, count: int, late: Late = never_late) -> Iterator[slice]:
    """Parts of some directions whose products with the blocks take little time and memory. The first always comes."""
    for part in batches(count, (view.K + len(view.mu)) * (1 + len(view.mu) // 128)):
        if part.start and late():
            return
        yield part


def member_values(
    view: View, members: np.ndarray | None = None, late: Late = never_late
) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on TM(<z_k, v>) for some members v of a finite set, or for all. Once `late`, the rest are left out."""
    matrix = view.geometry.description.matrix
    matrix = matrix if members is None else matrix[members]
    parts = [height_bounds(view, Enclosure.of(matrix[part])) for part in direction_batches(view, len(matrix), late)]
    lowest, highest = map(np.concatenate, zip(*parts, strict=True))
    return lowest, highest


def by_multiples(
    view: View, members: np.ndarray, multiples: np.ndarray, *, balance: bool, tick: Tick = never_stop
) -> Bracket:
    """`by_directions` for a finite set, where u_i = λ_i·(a member) and γ_i = abs(λ_i). The λ must balance as given."""
    multiples = exactly(multiples)
    if balance and any((matrix_of(multiples) * matrix_of(view.geometry.description.matrix[members])).entries()):
        raise InvalidCertificate("the members of the lower bound do not sum to zero")
    gauges = sum(map(abs, multiples), ZERO)

    def ratio(heights: np.ndarray) -> Rational:
        return _ratio(multiples.dot(exactly(heights)), gauges)

    def settle(_: Budget) -> Rational:
        return ratio(np.array(exact_member_values(view, members, tick), dtype=object))

    lowest, highest = member_values(view, members)
    if not np.isfinite([lowest, highest]).all():
        return Bracket(ZERO, None, settle)
    positive = multiples > ZERO
    return Bracket(ratio(np.where(positive, lowest, highest)), ratio(np.where(positive, highest, lowest)), settle)


def contenders(view: View, lowest: np.ndarray, highest: np.ndarray) -> np.ndarray:
    """The distinct members that may attain H(mu) up to sign, from `member_values`. One if all their values are 0."""
    members = np.flatnonzero(np.maximum(highest, -lowest) >= np.maximum(lowest, -highest).max())
    if not (highest[members].any() or lowest[members].any()):
        return members[:1]
    return members[_distinct(view.geometry.description.matrix[members])[0]]


def by_members(view: View, lowest: np.ndarray, highest: np.ndarray) -> Bracket:
    """H(mu) itself for a finite set, from its `member_values`."""

    def settle(_: Budget) -> Rational:
        return max(map(abs, exact_member_values(view, contenders(view, lowest, highest))))

    low, high = np.maximum(lowest, -highest).max(initial=0.0), np.maximum(highest, -lowest).max()
    return Bracket(rational(float(low)), _finite(high), settle)


def coarse_norms(geometry: Geometry, points: np.ndarray, source: np.ndarray) -> np.ndarray:
    """For a finite set, ‖x‖_S ≤ Σ_j abs(x_j)·max abs(v_j) at each x = point − source. It needs no product with V."""
    members = geometry.description.matrix
    reach = np.maximum(members.max(axis=0), -members.min(axis=0))
    sizes = np.concatenate([np.abs(points[part] - source) @ reach for part in batches(*points.shape)])
    return np.where(np.isnan(sizes), np.inf, (sizes + UNDERFLOW) * OUTWARD)


def coarse_members_bound(view: View) -> Rational | None:
    """At least `by_members`, since abs(TM(<z_k, v>)) ≤ TM(‖z_k‖_S). The view's point must be floats."""
    return _finite(trimmed_means_up(coarse_norms(view.geometry, view.block_means, view.mu)[None], view.trim)[0])


def _distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One of each kind of row, and for each row its place among those."""
    whole = np.ascontiguousarray(rows).view(np.dtype((np.void, rows.itemsize * rows.shape[1])))
    return np.unique(whole.ravel(), return_index=True, return_inverse=True)[1:]


def _finite(value: float, unit: int = 0) -> Rational | None:
    return rational(float(value)) * power_of_two(unit) if np.isfinite(value) else None


def _unit_for(norms: Norms, rank: int) -> int:
    """0, or a unit in which the norm that `rank` others exceed does not overflow."""
    return max(int(np.sort(norms.exponents)[-1 - rank]) - 900, 0)


def _norms_exactly(geometry: Geometry, count: int, points: Callable[[slice], np.ndarray], budget: Budget) -> np.ndarray:
    parts = exact_batches(count, max(geometry.description.matrix.shape))
    return np.array([norm for part in parts for norm in geometry.norms_exactly(points(part), budget)], dtype=object)


def by_norms(view: View) -> Bracket:
    """H(mu) ≤ TM(‖z_k‖_S)."""
    trim, unit = view.trim, _unit_for(view.norms, view.trim)
    low, high = view.norms.in_unit(unit)

    def settle(budget: Budget) -> Rational:
        below, above = high < np.sort(low)[trim], low > np.sort(high)[-1 - trim]  # These are surely trimmed.
        blocks = np.flatnonzero(~below & ~above)
        first, places = _distinct(view.block_means[blocks])
        norms = _norms_exactly(
            view.geometry, len(first), lambda part: view.offsets_exactly(blocks[first[part]]), budget
        )
        start = trim - int(below.sum())
        return sum(sorted(norms[places])[start : start + view.middle], ZERO) / view.middle

    least, most = trimmed_means_up(np.array([-low, high]), trim)
    return Bracket(_finite(-least, unit) or ZERO, _finite(most, unit), settle)


def norms_bound(view: View, *, exact: bool) -> Rational | None:
    """None only without `exact`, if floats overflow."""
    return _claimable(view.geometry, by_norms(view), up=True, exact=exact)


def by_mirror(view: View, partners: np.ndarray) -> Bracket:
    """If ‖z_k + z_π(k)‖_S ≤ 2r for a permutation π, then a_k ≤ 2r − a_π(k), so TM(a) ≤ 2r − TM(a)."""
    if not np.array_equal(np.sort(partners), np.arange(view.K)):
        raise InvalidCertificate("the partners of a mirror proof are not a permutation")
    norms = view.geometry.norms(view.offsets.plus(view.offsets.pick(partners)))
    low, high = norms.in_unit(unit := _unit_for(norms, 0))

    def settle(budget: Budget) -> Rational:
        blocks = np.flatnonzero(high >= low.max())
        blocks = blocks[_distinct(np.hstack([view.block_means[blocks], view.block_means[partners[blocks]]]))[0]]

        def sums(part: slice) -> np.ndarray:
            return view.offsets_exactly(blocks[part]) + view.offsets_exactly(partners[blocks[part]])

        return max(_norms_exactly(view.geometry, len(blocks), sums, budget)) / 2

    return Bracket(_finite(low.max(), unit - 1), _finite(high.max(), unit - 1), settle)


def mirror_bound(view: View, partners: np.ndarray) -> Rational:
    return _claimable(view.geometry, by_mirror(view, partners), up=True, exact=True)


def _one_norm(geometry: Geometry, enclosed: Enclosure, unit: int, point: Callable[[], np.ndarray]) -> Bracket:
    """The norm of a point that is `enclosed·2**unit`."""
    (low,), (high,), (exponent,) = geometry.norms(enclosed)
    low, high = _finite(low, unit + exponent), _finite(high, unit + exponent)
    return Bracket(low, high, lambda budget: geometry.norms_exactly(point()[None], budget)[0])


def norm_of(geometry: Geometry, point: np.ndarray) -> Bracket:
    """The native norm of a rational point of any size."""
    unit = max((x.p.bit_length() - x.q.bit_length() for x in point if x), default=0)
    return _one_norm(geometry, enclose(point * power_of_two(-unit)), unit, lambda: point)


def by_distance(geometry: Geometry, first: np.ndarray, second: np.ndarray) -> Bracket:
    """H is 1-Lipschitz, so H(first) ≤ H(second) + this."""
    return _one_norm(geometry, enclose(-first).plus(enclose(second)), 0, lambda: exactly(first) - exactly(second))


def distance_bound(geometry: Geometry, first: np.ndarray, second: np.ndarray, *, exact: bool = True) -> Rational:
    bracket = by_distance(geometry, first, second)
    return _claimable(geometry, bracket, up=True, exact=exact or bracket.high is None)


def largest_norm(geometry: Geometry, points: Enclosure) -> float:
    norms = geometry.norms(points)
    return float(np.ldexp(norms.high, norms.exponents).max() + UNDERFLOW) * OUTWARD
