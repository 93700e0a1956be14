"""The oracle in rationals, for a choice of blocks on which floats cannot decide."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from flint import fmpq_mat

from exactfl.certificate.geometry import EUCLIDEAN, SUM, View
from exactfl.certificate.rationals import ONE, ZERO, Rational, array_of, identity, matrix_of, root_up
from exactfl.search.exact_simplex import minimise, solve_columns
from exactfl.search.model import Model


class ExactAnswer(NamedTuple):
    """The least norm over the capped weights, rounded up if irrational, and the direction in S that shows it."""

    value: Rational
    terms: dict[int, Rational]  # weights that sum to the number of middle blocks, and the facets' multipliers
    direction: np.ndarray


def _constant(value: Rational, *shape: int) -> np.ndarray:
    return np.full(shape, value, dtype=object)


def exact_oracle(
    view: View, model: Model, direction: np.ndarray, tick: Callable[[], None], allowed: np.ndarray | None = None
) -> ExactAnswer:
    """Solve for the allowed blocks, or else the highest along a direction, starting from that direction.

    The model's arrays must be at the view's point.
    """
    heights = model.heights(direction)
    order = np.argsort(heights)
    order = order[view.trim :] if allowed is None else order[allowed[order]]
    blocks, threshold = order.tolist(), heights[order[view.middle - 1]]
    offsets = view.exact_offsets[blocks]
    rows = array_of(matrix_of(offsets) * view.geometry.exact_map)
    if view.geometry.order == EUCLIDEAN:
        return _nearest_point(view, blocks, rows, offsets if view.geometry.kind == "metric" else rows, tick)
    signed = np.outer(model.facets @ direction, [1, -1]).ravel()
    slacks = 1 - signed if model.order == SUM else np.concatenate([direction, -direction, [0.0]]).clip(0)
    reduced = np.concatenate([(heights[order] - threshold) * model.mass[order] / (abs(threshold) + 1e-3), slacks])
    return _linear_program(view, blocks, rows, reduced, tick)


def _guess_basis(
    matrix: np.ndarray, target: np.ndarray, capped: int, reduced: np.ndarray
) -> tuple[list[int], set[int]] | None:
    """The basis that floats' reduced costs point to, if it is feasible."""
    basis = np.argsort(np.abs(reduced))[: len(matrix)].tolist()
    full = set(np.flatnonzero(reduced[:capped] < 0).tolist()).difference(basis)
    try:
        values = solve_columns(matrix, basis, target - matrix[:, sorted(full)].sum(axis=1))
    except ZeroDivisionError:
        return None
    return (
        (basis, full) if all(x >= 0 and (j >= capped or x <= 1) for j, x in zip(basis, values, strict=True)) else None
    )


def _linear_program(
    view: View, blocks: list[int], rows: np.ndarray, reduced: np.ndarray, tick: Callable[[], None]
) -> ExactAnswer:
    (count, width), middle, by_facets = rows.shape, view.middle, view.geometry.order == SUM
    point = rows[:middle].sum(axis=0)
    if by_facets:  # Σ w·row − Σ y·facet = 0, at the cost Σ y, with a column for each sign of a facet.
        facets = array_of(view.geometry.exact_facets)
        body = np.hstack([rows.T, np.stack([-facets, facets], axis=1).reshape(-1, width).T])
        costs = _constant(ONE, 2 * len(facets))
        basis = [count + 2 * int(i) + (x < 0) for i, x in zip(view.geometry.description.basis, point, strict=True)]
    else:  # ±Σ w·row + slack − s = 0, at the cost s.
        body = np.hstack([np.vstack([rows.T, -rows.T]), identity(2 * width), _constant(-ONE, 2 * width, 1)])
        costs = np.append(_constant(ZERO, 2 * width), ONE)
        tight = int(np.argmax(np.concatenate([point, -point])))
        basis = [count + i for i in range(2 * width + 1) if i != tight]
    matrix = np.vstack([body, np.append(_constant(ONE, count), _constant(ZERO, len(costs)))])
    costs, target = np.append(_constant(ZERO, count), costs), np.append(_constant(ZERO, len(body)), ONE * middle)
    start = _guess_basis(matrix, target, count, reduced) or ([*basis, 0], set(range(1, middle)))
    solution, duals = minimise(matrix, target, costs, count, *start, tick)
    terms = {blocks[j] if j < count else view.K + j - count: x for j, x in solution.items() if j < count or by_facets}
    direction = -duals[:width] if by_facets else duals[width:-1] - duals[:width]
    return ExactAnswer(sum((costs[j] * x for j, x in solution.items()), ZERO) / middle, terms, direction)


def _nearest_point(
    view: View, blocks: list[int], rows: np.ndarray, duals: np.ndarray, tick: Callable[[], None]
) -> ExactAnswer:
    """An active-set method, where <z_j, z_k> = rows[j]·duals[k]."""
    weights = np.append(_constant(ONE, view.middle), _constant(ZERO, len(blocks) - view.middle))
    active, point, all_rows = [0], duals[: view.middle].sum(axis=0), matrix_of(rows)
    while True:
        tick()
        heights = np.array((all_rows * matrix_of(point).transpose()).entries(), dtype=object)
        first, rest = active[0], active[1:]
        if any(heights[k] != heights[first] for k in rest):
            edges = duals[rest] - duals[first]
            gram = matrix_of(rows[rest] - rows[first]) * matrix_of(edges).transpose()
            moves = gram.solve(fmpq_mat(len(rest), 1, list(heights[first] - heights[rest]))).entries()
            rates = dict(zip(active, [-sum(moves, ZERO), *moves], strict=True))
            stops = [(((rate > 0) * ONE - weights[k]) / rate, k) for k, rate in rates.items() if rate]
            length, blocker = min([(ONE, -1), *stops])
            weights[active] += np.array(list(rates.values()), dtype=object) * length
            point = point + array_of(fmpq_mat(1, len(rest), moves) * matrix_of(edges) * length)[0]
            active = [k for k in active if k != blocker]
            continue
        gain, entering = max(((heights[first] - heights[k]) * (1 - 2 * weights[k]), k) for k in range(len(blocks)))
        if gain <= 0:
            length = root_up(weights.dot(heights))
            terms = {blocks[k]: weight for k, weight in enumerate(weights) if weight}
            return ExactAnswer(length / view.middle, terms, point / length if length else point * ZERO)
        active.append(entering)
