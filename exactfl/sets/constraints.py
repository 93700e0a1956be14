"""Reading the caller's constraints on mu."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from exactfl.certificate.format.constraints import MAX_COLUMNS, MAX_ENTRIES, MAX_ROWS, Constraints
from exactfl.data.arrays import as_numbers, as_vectors, read_only
from exactfl.data.labels import Labels, is_pandas, labels_of, matching_order
from exactfl.data.limits import check_limit
from exactfl.errors import InvalidArgument


def _is_constraint(value: Any) -> bool:
    return isinstance(value, Constraints) or (hasattr(value, "keep_feasible") and not is_pandas(value))


def _parts(value: Any, d: int) -> Iterator[tuple[Any, ...]]:
    """Each as (lower, upper) or (A, lower, upper)."""
    for entry in (
        value if isinstance(value, list) or (isinstance(value, tuple) and all(map(_is_constraint, value))) else [value]
    ):
        if isinstance(entry, Constraints):
            yield entry.lower[:d], entry.upper[:d]
            yield entry.matrix, entry.lower[d:], entry.upper[d:]
        elif _is_constraint(entry) and not hasattr(entry, "fun"):
            yield (entry.A, entry.lb, entry.ub) if hasattr(entry, "A") else (entry.lb, entry.ub)
        elif isinstance(entry, tuple) and len(entry) in (2, 3):
            yield entry
        else:
            raise InvalidArgument(
                "constraints must be scipy's LinearConstraint or Bounds, a tuple of the arguments of one, "
                f"or a list of those, not {type(entry).__name__}."
            )


def _side(value: Any, name: str, size: int, labels: Any) -> np.ndarray:
    side = as_numbers(value, name).astype(np.float64)
    if side.shape not in ((), (1,), (size,)) or np.isnan(side).any():
        raise InvalidArgument(f"{name} must be one number or {size}, with ±inf where there is no limit, and no NaN.")
    order = matching_order(labels_of(value), labels, name)
    return np.broadcast_to(side if order is None else side[order], size)


def _rows(A: Any, d: int, columns: Labels | None) -> np.ndarray:
    name = "the constraints' matrix"
    if hasattr(A, "toarray"):
        check_limit(f"The number of entries in {name}", int(np.prod(A.shape)), MAX_ENTRIES)
        A = A.toarray()
    if (matrix := np.atleast_2d(as_vectors(A, name, d, columns))).ndim > 2:
        raise InvalidArgument(f"{name} must have one or two dimensions, but its shape is {matrix.shape}.")
    return matrix


def row_name(row: int, d: int, columns: Labels | None) -> str:
    if row >= d:
        return f"row {row - d} of the constraints' matrix"
    return f"the bounds on mu[{row if columns is None else repr(columns[row])}]"


def as_constraints(value: Any, d: int, columns: Labels | None) -> Constraints | None:
    """None if nothing is constrained. Bounds are intersected, and rows are stacked in the order given."""
    matrices, lowers, uppers = [np.zeros((0, d))], [np.full(d, -np.inf)], [np.full(d, np.inf)]
    parts = list(_parts(value, d))
    if isinstance(value, list) and sum(isinstance(entry, tuple) and len(entry) == 2 for entry in value) > 1:
        raise InvalidArgument(
            "constraints has several pairs. For a pair for each coordinate, give Bounds(lows, highs)."
        )
    for *A, lower, upper in parts:
        if A:
            matrices.append(_rows(A[0], d, columns))
            labels = list(A[0].index) if is_pandas(A[0]) and A[0].ndim == 2 else None
            lowers.append(_side(lower, "a constraint's lower side", len(matrices[-1]), labels))
            uppers.append(_side(upper, "a constraint's upper side", len(matrices[-1]), labels))
        else:
            lowers[0] = np.maximum(lowers[0], _side(lower, "the constraints' lower bound", d, columns))
            uppers[0] = np.minimum(uppers[0], _side(upper, "the constraints' upper bound", d, columns))
    constraints = Constraints(*(read_only(np.concatenate(parts)) for parts in (matrices, lowers, uppers)))
    lower, upper = constraints.lower, constraints.upper
    for row in np.flatnonzero((lower > upper) | (lower == np.inf) | (upper == -np.inf))[:1].tolist():
        name = row_name(row, d, columns)
        raise InvalidArgument(
            f"The constraints are infeasible: no number lies from {lower[row]} to {upper[row]}, for {name}."
        )
    if not constraints.count:
        return None
    check_limit("With constraints, d", d, MAX_COLUMNS)
    check_limit("The number of the constraints' rows", len(constraints.matrix), MAX_ROWS)
    check_limit("The number of entries in the constraints' matrix", constraints.matrix.size, MAX_ENTRIES)
    return constraints


@np.errstate(all="ignore")
def holds_to_rounding(constraints: Constraints | None, points: np.ndarray) -> np.ndarray:
    """For each point, whether it is within the bounds, and as near to meeting each row as floats can tell."""
    if constraints is None:
        return np.ones(len(points), bool)
    matrix = constraints.matrix
    values = np.hstack([points, points @ matrix.T])
    rounding = (matrix.shape[1] + 2) * np.finfo(float).eps * np.hstack([0 * points, np.abs(points) @ np.abs(matrix).T])
    return ((constraints.lower - values <= rounding) & (values - constraints.upper <= rounding)).all(axis=1)
