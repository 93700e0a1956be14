"""Lower bounds from directions: Σ TM(<z_k, u_i>) / Σ γ(u_i) ≤ H(mu).

If the u_i sum to 0, the left side is the same at every mu, so it bounds min H.
"""

from __future__ import annotations

import numpy as np

from exactfl.certificate.geometry import wide
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.bracket import Bracket, positive_ratio
from exactfl.certificate.rules.heights import heights_exactly, projection_bounds, wide_height_bounds
from exactfl.numerics.enclosure import Enclosure
from exactfl.numerics.rationals import (
    ZERO,
    Budget,
    Rational,
    TooMuchWork,
    enclose,
    exactly,
    is_longer,
    rational,
    round_down,
)


def _total(values: np.ndarray) -> Rational | None:
    return exactly(values).sum() if np.isfinite(values).all() else None


def _enclosed(directions: np.ndarray, balance: bool) -> Enclosure:
    enclosed = enclose(directions)
    if not balance:
        return enclosed
    last = Enclosure.of(-np.ones((1, len(directions)))).times(enclosed)
    return Enclosure(*(np.concatenate(parts) for parts in zip(enclosed, last, strict=True)))


def _bounds(view: View, directions: np.ndarray, balance: bool) -> tuple[np.ndarray, ...]:
    """Lower and upper bounds on the directions' heights, and then on their gauges."""
    geometry, enclosed = view.geometry, _enclosed(directions, balance)
    if not geometry.has_exact_map:  # Its coefficients pair with z·Q, and not with the normalised rows.
        rows, before = view.offsets.normalised()
        rows, after = rows.times(geometry.to_slopes).normalised()
        exponents = before + after
    else:
        rows, exponents = view.normalised
    return *projection_bounds(rows, exponents, enclosed, view.trim), *geometry.gauges(enclosed)


def _wide_bounds(view: View, directions: np.ndarray, balance: bool) -> tuple[np.ndarray, ...]:
    """The same, a slab at a time. A length is the length of its slabs' lengths."""
    lengths = []

    def slab(part: slice) -> Enclosure:
        lengths.append(wide.length_bounds(enclosed := _enclosed(directions[:, part], balance)))
        return enclosed

    heights = wide_height_bounds(view, slab)
    least, most = np.transpose(lengths, (1, 2, 0))
    return *heights, wide.lengths(least)[0], wide.lengths(most)[1]


def by_directions(view: View, directions: np.ndarray, *, balance: bool, extra: Rational = ZERO) -> Bracket:
    """With `balance`, one more u cancels the sum. `extra` is added to the numerator."""
    geometry = view.geometry
    balance = balance and geometry.needs_balancing(directions)

    def settle(budget: Budget) -> Rational:
        rows = exactly(directions)
        if balance:
            rows = np.vstack([rows, -rows.sum(axis=0)])
            if is_longer(rows[-1], view.most_bits):
                raise TooMuchWork
        slopes = geometry.slopes_exactly(rows, budget)
        return positive_ratio(
            sum(heights_exactly(view, slopes), extra), sum(map(geometry.gauge_exactly, rows, slopes), ZERO)
        )

    bounds = (_wide_bounds if view.is_wide else _bounds)(view, directions, balance)
    lowest, highest, least, most = map(_total, bounds)
    low = ZERO if lowest is None or most is None else rational(round_down(positive_ratio(lowest + extra, most)))
    return Bracket(low, None if highest is None or not least else positive_ratio(highest + extra, least), settle)
