"""The value of a list of weighted terms, which cores and anchors must keep within the radius.

A facet's normal h has abs(<h, u>) ≤ 1 on S, so for any weights y ≥ 0 on ± the normals, the triangle inequality gives

    ‖x‖_S ≤ ‖x − Σ y_i·h_i‖ + Σ y_i,

with the plain norm of normalised coordinates on the right. That is the value, for x the sum of the other terms.
Floats bound it with a rigorous error, and rationals decide what floats cannot confirm.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactfl.certificate.geometry.base import EUCLIDEAN, SMALL_DIMENSION, SUM, norms_up
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.nearby import norm_of
from exactfl.numerics.compilation import step
from exactfl.numerics.enclosure import OUTWARD, ROUNDOFF, Enclosure, row_sum_norm
from exactfl.numerics.rationals import ZERO, Budget, Rational, exactly, power_of_two, round_down
from exactfl.numerics.simd import (
    LANES,
    Pointer,
    fma,
    larger,
    largest,
    load,
    magnitude,
    pad_rows,
    pointer,
    splat,
    store,
    total,
)

SQUARES_UNDERFLOW = 2.0**-480  # More than a sum of squares can lose, after its root.
_EXACT_ALLOWANCE = 1 << 20  # Less than a bound's, since a single word can ask for a core.


class TermTable(NamedTuple):
    """What each term adds per unit of weight. Terms are the blocks, then ± each facet, then ± each frame row."""

    rows: np.ndarray  # (terms, padded width) normalised rows
    cost: np.ndarray  # 1 for a facet, plus the norm of the row's error
    size: np.ndarray  # at least the row's norm plus its cost
    mass: np.ndarray  # a block's weight per unit, and 0 for other terms
    order: int
    radius: float  # rounded down


class Terms(NamedTuple):
    """A table, and space for one list of terms and their sum."""

    rows: Pointer
    cost: Pointer
    size: Pointer
    mass: Pointer
    width: int
    order: int
    radius: float
    indices: Pointer
    weights: Pointer
    point: Pointer


def _compress(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Few long rows, in a nearly orthonormal basis of their span, and what that can add to a Euclidean norm."""
    basis = Enclosure.of(np.linalg.qr(rows.T)[0].T)
    short = rows @ basis.high.T
    rest = Enclosure.of(rows).plus(Enclosure.of(short).times(basis), -1.0)
    stretch = row_sum_norm(Enclosure.of(np.eye(len(rows))).plus(basis.times(basis.transposed()), -1.0))
    return short, norms_up(np.abs(rest.high) + rest.error, EUCLIDEAN) + stretch * norms_up(np.abs(short), EUCLIDEAN)


def signed(rows: np.ndarray) -> np.ndarray:
    return np.stack([rows, -rows], axis=1).reshape(-1, rows.shape[1])


def term_table(view: View, radius: Rational, unit: int, exponents: np.ndarray, frame: np.ndarray) -> TermTable:
    """`frame` has the rows of a frame, or none."""
    geometry, K = view.geometry, view.K
    normalised, sizes = view.normalised if len(frame) else view.compact[:2]
    blocks, facets = normalised.scaled(sizes - exponents - unit), geometry.facets
    rows, errors = [blocks.high], [blocks.error]
    if len(facets.high):
        rows.append(signed(-facets.high))
        errors.append(facets.error.repeat(2, axis=0))
    if len(frame):
        normalised, sizes = geometry.embed(Enclosure.of(frame))
        axes = normalised.scaled(sizes - unit)
        rows.append(signed(axes.high))
        errors.append(axes.error.repeat(2, axis=0))
    table = np.concatenate(rows)
    cost = norms_up(np.concatenate(errors), geometry.order)
    unusable = ~np.isfinite(cost + table.sum(axis=1))
    table[unusable], cost[unusable] = 0.0, np.inf
    if geometry.order == EUCLIDEAN and table.shape[1] > len(table):
        table, loss = _compress(table)
        cost += loss
    cost *= OUTWARD
    cost[K : K + 2 * len(facets.high)] = (1 + cost[K : K + 2 * len(facets.high)]) * (1 + 2 * ROUNDOFF)
    mass = np.zeros(len(table))
    mass[:K] = np.ldexp(1.0, -exponents)
    size = (norms_up(np.abs(table), geometry.order) + cost) * OUTWARD
    return TermTable(pad_rows(table), cost, size, mass, geometry.order, round_down(radius * power_of_two(-unit)))


def terms_workspace(table: TermTable) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.zeros(len(table.rows) + 1, np.int64), np.zeros(len(table.rows) + 1), np.zeros(table.rows.shape[1])


@step
def open_terms(table: TermTable, workspace: tuple[np.ndarray, np.ndarray, np.ndarray]) -> Terms:
    return Terms(
        pointer(table.rows),
        pointer(table.cost),
        pointer(table.size),
        pointer(table.mass),
        table.rows.shape[1],
        table.order,
        table.radius,
        pointer(workspace[0]),
        pointer(workspace[1]),
        pointer(workspace[2]),
    )


@step
def add_up(terms: Terms, count: int) -> float:
    """Leave Σ weight·row in `point`. Returns what to add to its computed norm to bound the true cost.

    A sum of m products errs by at most m·u·Σ weight·size, and the norm of n numbers by n·u of itself.
    """
    for column in range(0, terms.width, LANES):
        part = splat(0.0)
        for i in range(count):
            part = fma(splat(terms.weights[i]), load(terms.rows, terms.indices[i] * terms.width + column), part)
        store(terms.point, column, part)
    cost = size = 0.0
    for i in range(count):
        cost += terms.weights[i] * terms.cost[terms.indices[i]]
        size += terms.weights[i] * terms.size[terms.indices[i]]
    return cost + (count + 2) * ROUNDOFF * (size + cost) + SQUARES_UNDERFLOW


@step
def norm_after(terms: Terms, index: int, weight: float) -> float:
    """An upper bound on the norm of `point` plus one more term."""
    norm = splat(0.0)
    for column in range(0, terms.width, LANES):
        part = fma(splat(weight), load(terms.rows, index * terms.width + column), load(terms.point, column))
        if terms.order == EUCLIDEAN:
            norm = fma(part, part, norm)
        elif terms.order == SUM:
            norm = norm + magnitude(part)
        else:
            norm = larger(norm, magnitude(part))
    value = np.sqrt(total(norm)) if terms.order == EUCLIDEAN else total(norm) if terms.order == SUM else largest(norm)
    extra = weight * terms.cost[index] if weight else 0.0
    return (value + extra) * (1 + (terms.width // LANES + 12) * ROUNDOFF)


@step
def within_radius(terms: Terms, cost: float, mass: float) -> bool:
    return cost * (1 + 8 * ROUNDOFF) <= terms.radius * mass < np.inf


class ExactTerms(NamedTuple):
    """What the terms of a table stand for."""

    view: View
    radius: Rational
    unit: int
    exponents: np.ndarray
    frame: np.ndarray

    def block_weights(self, terms: list[tuple[int, Rational]]) -> list[Rational]:
        return [weight * power_of_two(-self.exponents[k]) for k, weight in terms if k < self.view.K]

    def within_radius(self, terms: list[tuple[int, Rational]], mass: Rational) -> bool:
        """Is their value at most `mass` times the radius?"""
        view, geometry, limit, weights = self.view, self.view.geometry, self.radius * mass, self.block_weights(terms)
        point, facets = exactly(view.mu) * sum(weights, ZERO), len(geometry.facets.high)
        for index, weight in terms:
            row, negative = divmod(index - view.K, 2)
            if index < view.K:
                point -= exactly(view.block_means[index]) * (weight * power_of_two(-self.exponents[index]))
            elif row < facets:
                witness = weight * power_of_two(self.unit)
                point -= geometry.normals_exactly([row])[0] * (-witness if negative else witness)
                limit -= witness
            else:
                point += exactly(self.frame[row - facets]) * (-weight if negative else weight)
        if len(point) <= SMALL_DIMENSION:
            return geometry.norms_exactly(point[None], Budget())[0] <= limit
        return norm_of(geometry, point).is_at_most(limit, Budget(_EXACT_ALLOWANCE))
