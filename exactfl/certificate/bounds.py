"""The bounds that need no tree. Each is found in enclosed floats, or with `exact=True` in rationals."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.enclosure import OUTWARD, ROUNDOFF, UNDERFLOW, Enclosure
from exactfl.certificate.geometry import Geometry, View, batches, norms_up, sizes_up
from exactfl.certificate.rationals import (
    ZERO,
    Rational,
    array_of,
    enclose,
    exactly,
    matrix_of,
    rational,
    round_down,
    trimmed_mean,
)
from exactfl.errors import InvalidCertificate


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


def projection_bounds(
    rows: Enclosure, exponents: np.ndarray, directions: Enclosure, trim: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each direction, bounds on the trimmed mean of `<rows[k], direction>·2**exponents[k]`."""
    products = directions.times(rows.transposed())
    error = products.error + 2 * ROUNDOFF * np.abs(products.high)
    tiny = np.where(error > 0, 5e-324, 0.0)
    highest = np.ldexp(products.high + error, exponents) + tiny
    lowest = np.ldexp(products.high - error, exponents) - tiny
    return -trimmed_means_up(-lowest, trim), trimmed_means_up(highest, trim)


def exact_trimmed_means(view: View, directions: np.ndarray) -> list[Rational]:
    products = array_of(matrix_of(directions) * view.exact_rows.transpose())
    return [trimmed_mean(row, view.trim) for row in products]


def _ratio(numerator: Rational, denominator: Rational) -> Rational:
    return numerator / denominator if numerator > 0 and denominator > 0 else ZERO


def directions_bound(view: View, directions: np.ndarray, *, balance: bool, exact: bool) -> Rational:
    """Σ TM(<z_k, u_i>) / Σ γ(u_i) ≤ H(mu). With `balance`, one more u cancels the sum, so it bounds min H."""
    geometry = view.geometry
    if not len(directions):
        return ZERO
    if balance and geometry.kind == "vertices":  # Coefficients need not cancel for the directions to.
        balance = any((matrix_of(exactly(directions).sum(axis=0)) * matrix_of(geometry.description.matrix)).entries())
    if exact:
        directions = exactly(directions)
        if balance:
            directions = np.vstack([directions, -directions.sum(axis=0)])
        gauges = sum(map(geometry.gauge_exactly, directions), ZERO)
        return _ratio(sum(exact_trimmed_means(view, directions), ZERO), gauges)
    enclosed = enclose(directions)
    if balance:
        last = Enclosure.of(-np.ones((1, len(directions)))).times(enclosed)
        enclosed = Enclosure(*(np.concatenate(parts) for parts in zip(enclosed, last, strict=True)))
    if geometry.kind == "metric":
        rows, exponents = geometry.embed(view.offsets, Enclosure.of(geometry.description.matrix))
    else:
        rows, exponents = view.native
    lowest, gauges = projection_bounds(rows, exponents, enclosed, view.trim)[0], geometry.gauges_up(enclosed)
    if not (np.isfinite(lowest).all() and np.isfinite(gauges).all()):
        return ZERO
    return rational(round_down(_ratio(exactly(lowest).sum(), exactly(gauges).sum())))


def exact_member_values(view: View, members: np.ndarray) -> list[Rational]:
    """TM(<z_k, v>) for some members v of a finite set."""
    matrix, offsets = view.geometry.description.matrix, matrix_of(view.exact_offsets).transpose()
    products = (array_of(matrix_of(matrix[members[part]]) * offsets) for part in batches(len(members), view.K))
    return [trimmed_mean(row, view.trim) for rows in products for row in rows]


def members_bound(view: View, members: np.ndarray, multiples: np.ndarray, *, balance: bool) -> Rational:
    """The same for a finite set, where u_i = λ_i·(a member) and γ_i = abs(λ_i). The λ must balance as given."""
    if not len(members):
        return ZERO
    multiples = exactly(multiples)
    if balance and any((matrix_of(multiples) * matrix_of(view.geometry.description.matrix[members])).entries()):
        raise InvalidCertificate("the members of the lower bound do not sum to zero")
    return _ratio(multiples.dot(exact_member_values(view, members)), sum(map(abs, multiples), ZERO))


def member_values(view: View) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on TM(<z_k, v>) for every member v of a finite set."""
    members = view.geometry.description.matrix
    rows, exponents = view.offsets.normalised()
    parts = [
        projection_bounds(rows, exponents, Enclosure.of(members[part]), view.trim)
        for part in batches(len(members), view.K)
    ]
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def finite_objective(view: View, enclosures: tuple[np.ndarray, np.ndarray]) -> tuple[Rational, int]:
    """H(mu) exactly for a finite set, from its `member_values`, and a member that attains it up to sign."""
    lowest, highest = enclosures
    contenders = np.flatnonzero(np.maximum(highest, -lowest) >= np.maximum(lowest, -highest).max())
    contenders = contenders[np.unique(view.geometry.description.matrix[contenders], axis=0, return_index=True)[1]]
    if not (highest[contenders].any() or lowest[contenders].any()):
        return ZERO, 0
    return max(zip(map(abs, exact_member_values(view, contenders)), contenders.tolist(), strict=True))


def norms_bound(view: View, *, exact: bool) -> Rational | None:
    """H(mu) ≤ TM(‖z_k‖_S). None if floats overflow."""
    if exact:
        return trimmed_mean(map(view.geometry.norm_exactly, view.exact_offsets), view.trim)
    bound = float(trimmed_means_up(view.norms[None], view.trim)[0])
    return rational(bound) if np.isfinite(bound) else None


def mirror_bound(view: View, partners: np.ndarray) -> Rational:
    """If ‖z_k + z_π(k)‖_S ≤ 2r for a permutation π, then a_k ≤ 2r − a_π(k), so TM(a) ≤ 2r − TM(a)."""
    if not np.array_equal(np.sort(partners), np.arange(view.K)):
        raise InvalidCertificate("the partners of a mirror proof are not a permutation")
    return max(map(view.geometry.norm_exactly, view.exact_offsets + view.exact_offsets[partners])) / 2


def distance_bound(geometry: Geometry, first: np.ndarray, second: np.ndarray) -> Rational:
    """H is 1-Lipschitz, so H(first) ≤ H(second) + this."""
    return geometry.norm_exactly(exactly(first) - exactly(second))


def largest_norm(geometry: Geometry, points: Enclosure) -> float:
    rows, exponents = geometry.embed(points)
    return float(np.ldexp(norms_up(sizes_up(rows), geometry.order), exponents).max() + UNDERFLOW) * OUTWARD
