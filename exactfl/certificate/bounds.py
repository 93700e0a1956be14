"""The gate that every bound passes, in a solve and in `verify`.

The caller brings a witness, and may choose the value after seeing what the witness brackets. The check is the same.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from exactfl.certificate.format.constraints import Constraints
from exactfl.certificate.format.container import demand
from exactfl.certificate.format.opcodes import MAX_CELL_DIMENSION
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.bracket import Bracket
from exactfl.certificate.rules.constraints import check_balance, pressure, row_sum
from exactfl.certificate.rules.directions import by_directions
from exactfl.certificate.rules.members import by_coarse_members, by_members, by_multiples
from exactfl.certificate.rules.mirror import by_mirror
from exactfl.certificate.rules.nearby import by_distance
from exactfl.certificate.rules.norms import by_norms
from exactfl.certificate.rules.spectral import SpectralTree, spectral_tree_proves
from exactfl.certificate.tree.checker import Tree
from exactfl.certificate.tree.nodes import OpenNodes, walk
from exactfl.errors import InvalidCertificate
from exactfl.numerics.rationals import ZERO, Rational, is_longer
from exactfl.runtime.workers import Workers

MAX_EXPONENT = 4400  # Any product of two floats lies within 2^±this.

Choice = Callable[[Bracket], Rational]


@dataclass(frozen=True, eq=False)
class LowerBound:
    """`value`, and the directions that prove it: rows of coefficients, or multiples of a finite set's `members`."""

    value: Rational = ZERO
    directions: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    members: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    multipliers: np.ndarray = field(
        default_factory=lambda: np.zeros(0)
    )  # None, or one for each row of the constraints.


@dataclass(frozen=True, eq=False)
class UpperBound:
    """`value`, and its proof. `partners` is a mirror's permutation, and `source` an earlier, nearby point."""

    value: Rational
    rule: Literal["norms", "members", "mirror", "nearby", "tree", "spectral"]
    tree: Tree | None = None
    partners: np.ndarray | None = None
    source: int = 0
    spectral: SpectralTree | None = None


@dataclass(frozen=True, eq=False)
class Point:
    """The claim `lower.value ≤ H(mu) ≤ upper.value`."""

    mu: np.ndarray
    lower: LowerBound
    upper: UpperBound


def is_numbers(array: np.ndarray, *shape: int | None) -> bool:
    """Whether it holds rationals or finite floats, in a shape where None stands for any size."""
    if array.ndim != len(shape) or any(want not in (None, have) for want, have in zip(shape, array.shape, strict=True)):
        return False
    return array.dtype == object or (array.dtype == np.float64 and bool(np.isfinite(array).all()))


def is_floats(array: np.ndarray, *shape: int | None) -> bool:
    return array.dtype == np.float64 and is_numbers(array, *shape)


def is_indices(array: np.ndarray, limit: int) -> bool:
    return array.ndim == 1 and array.dtype.kind in "iu" and (not len(array) or 0 <= array.min() <= array.max() < limit)


def check_lengths(view: View, rows: np.ndarray) -> None:
    if rows.dtype == object:
        demand(not any(is_longer(row, view.most_bits) for row in rows), "a number is past the limits on size")


def _lower_bracket(view: View, witness: LowerBound, balance: bool, constraints: Constraints | None) -> Bracket:
    geometry, directions, members, multipliers = view.geometry, witness.directions, witness.members, witness.multipliers
    # Each direction meets every block and facet, and d + 1 of them always suffice.
    demand(len(directions) <= 4 * len(view.mu) + 16, "a lower bound's directions are past the limits on size")
    if not (len(directions) or len(members) or len(multipliers)):
        return Bracket(ZERO, ZERO, lambda _: ZERO)
    if geometry.convex:
        demand(is_numbers(directions, None, geometry.coefficients), "a lower bound's directions are malformed")
        demand(not len(members), "a lower bound names members of a set that has none")
    else:
        demand(is_indices(members, len(geometry.description.matrix)), "a lower bound names no member")
        demand(is_numbers(directions, len(members), 1), "a lower bound's multiples are malformed")
    check_lengths(view, directions if geometry.convex else directions.T)
    extra = ZERO
    if len(multipliers):
        if not (balance and constraints and is_numbers(multipliers, len(constraints.lower))):
            raise InvalidCertificate("a lower bound's multipliers are not those of a constrained minimum")
        check_lengths(view, multipliers[None])
        check_balance(geometry, directions, members, row_sum(constraints, multipliers))
        balance, extra = False, pressure(constraints, multipliers, view.mu)
    if geometry.convex:
        return by_directions(view, directions, balance=balance, extra=extra)
    return by_multiples(view, members, directions[:, 0], balance=balance, extra=extra)


def proved_lower(
    view: View,
    witness: LowerBound,
    choose: Choice | None = None,
    *,
    balance: bool,
    constraints: Constraints | None = None,
) -> LowerBound:
    """A bound on H at the view's point, or with `balance` on min H. Its value is the witness's, or else is chosen."""
    bracket = _lower_bracket(view, witness, balance, constraints)
    value = choose(bracket) if choose else witness.value
    demand(value >= 0, "a lower bound is negative")
    demand(bracket.is_at_least(value), "the directions do not prove the lower bound")
    return replace(witness, value=value)


def check_tree_header(view: View, tree: Tree) -> None:
    demand(view.geometry.convex, "a finite set has no tree proof")
    demand(tree.radius >= 0 and abs(tree.unit) <= MAX_EXPONENT, "a tree's radius or unit is out of range")
    fits = tree.exponents.shape == (view.K,) and tree.exponents.dtype.kind == "i"  # They get negated.
    demand(fits and is_indices(tree.exponents, MAX_EXPONENT + 1), "bad exponents in a tree")
    if frame := tree.frame:
        d = len(view.mu)
        demand(is_floats(frame.rows, None, d) and 1 <= len(frame.rows) <= min(d, MAX_CELL_DIMENSION), "a bad frame")
        demand(is_floats(frame.projection, d, len(frame.rows)) and frame.residual >= 0, "a bad frame")


def _upper_bracket(view: View, witness: UpperBound, earlier: Sequence[Point], coarse: bool) -> Bracket:
    if witness.rule == "norms":
        return by_norms(view)
    if witness.rule == "members" and not view.geometry.convex:
        return by_coarse_members(view) if coarse and view.mu.dtype != object else by_members(view)
    if witness.rule == "mirror" and witness.partners is not None:
        return by_mirror(view, witness.partners)
    if witness.rule == "nearby" and 0 <= witness.source < len(earlier):
        source = earlier[witness.source]
        return by_distance(view.geometry, view.mu, source.mu).plus(source.upper.value)
    if witness.rule == "tree" and (tree := witness.tree):
        check_tree_header(view, tree)
        return Bracket(tree.bound, tree.bound, lambda _: tree.bound)
    if witness.rule == "spectral" and witness.spectral is not None:
        holds = spectral_tree_proves(view, witness.spectral, witness.value)
        demand(holds, "the spectral proof does not reach the upper bound")
        return Bracket(witness.value, witness.value, lambda _: witness.value)
    raise InvalidCertificate("an upper bound has no proof that applies")


def proved_upper(
    view: View,
    witness: UpperBound,
    choose: Choice | None = None,
    *,
    earlier: Sequence[Point] = (),
    nodes: OpenNodes | Workers | None = None,
    coarse: bool = False,
) -> UpperBound:
    """A bound on H at the view's point. Its value is the witness's, or else is chosen.

    A tree comes with the `nodes` that its checked chunks have closed, or else is walked here, on those workers.
    """
    bracket = _upper_bracket(view, witness, earlier, coarse)
    value = choose(bracket) if choose else witness.value
    demand(bracket.is_at_most(value), f"the {witness.rule} proof does not reach the upper bound")
    if witness.rule == "tree" and (tree := witness.tree):
        closed = nodes if isinstance(nodes, OpenNodes) else walk(view, tree, nodes or Workers(1))
        closed.confirm(view, tree)
    return replace(witness, value=value)
