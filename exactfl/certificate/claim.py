"""What a certificate holds, and the check of the whole."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from exactfl.certificate import bounds
from exactfl.certificate.format.container import demand
from exactfl.certificate.format.description import SetDescription
from exactfl.certificate.format.opcodes import MAX_CELL_DIMENSION
from exactfl.certificate.geometry import geometry_of
from exactfl.certificate.geometry.view import View
from exactfl.certificate.tree.checker import Tree
from exactfl.certificate.tree.nodes import walk
from exactfl.errors import InvalidCertificate
from exactfl.numerics.float_mode import check_float_mode
from exactfl.numerics.rationals import ZERO, Rational, is_longer
from exactfl.runtime.blas import one_blas_thread
from exactfl.runtime.deadline import deadline
from exactfl.runtime.workers import Workers

MAX_EXPONENT = 4400  # Any product of two floats lies within 2^±this.
MAX_WIDTH = 2000
MAX_PRODUCT = 10**9
MAX_NATIVE_ENTRIES = 10**7  # Where the native rows, which are held whole, are wider than the block means.


@dataclass(frozen=True, eq=False)
class LowerBound:
    """`value`, and the directions that prove it: rows of coefficients, or multiples of a finite set's `members`."""

    value: Rational = ZERO
    directions: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    members: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))


@dataclass(frozen=True, eq=False)
class UpperBound:
    """`value`, and its proof. `partners` is a mirror's permutation, and `source` an earlier, nearby point."""

    value: Rational
    rule: Literal["norms", "members", "mirror", "nearby", "tree"]
    tree: Tree | None = None
    partners: np.ndarray | None = None
    source: int = 0


@dataclass(frozen=True, eq=False)
class Point:
    """The claim `lower.value ≤ H(mu) ≤ upper.value`."""

    mu: np.ndarray
    lower: LowerBound
    upper: UpperBound


@dataclass(frozen=True, eq=False, repr=False)
class Proof:
    """Claims about H at some points, and perhaps about its minimum, with their proofs."""

    block_means: np.ndarray
    trim: int
    description: SetDescription
    points: tuple[Point, ...]
    minimum: LowerBound | None
    blocks: np.ndarray | None = None
    columns: tuple[str | int, ...] | None = None


def _is_numbers(array: np.ndarray, *shape: int | None) -> bool:
    """Whether it holds rationals or finite floats, in a shape where None stands for any size."""
    if array.ndim != len(shape) or any(want not in (None, have) for want, have in zip(shape, array.shape, strict=True)):
        return False
    return array.dtype == object or (array.dtype == np.float64 and bool(np.isfinite(array).all()))


def _is_floats(array: np.ndarray, *shape: int | None) -> bool:
    return array.dtype == np.float64 and _is_numbers(array, *shape)


def _is_indices(array: np.ndarray, limit: int) -> bool:
    return array.ndim == 1 and array.dtype.kind in "iu" and (not len(array) or 0 <= array.min() <= array.max() < limit)


def _is_within_limits(K: int, description: SetDescription) -> bool:
    p, d = description.matrix.shape
    if description.kind in ("vertices", "factor") and p > d and K * p > MAX_NATIVE_ENTRIES:
        return False
    return d <= MAX_WIDTH and (description.kind == "finite" or p <= MAX_WIDTH) and K * p <= MAX_PRODUCT


def check_problem(proof: Proof) -> None:
    means, description = proof.block_means, proof.description
    demand(_is_floats(means, None, None) and means.size, "the block means are not a matrix of finite floats")
    K, d = means.shape
    demand(0 <= 2 * proof.trim < K, "the trim leaves no block")
    matrix, basis = description.matrix, description.basis
    demand(_is_floats(matrix, None, d) and len(matrix), "the set's matrix is not finite floats with d columns")
    facets = len(matrix) if description.kind == "facets" else 0
    demand(_is_floats(description.bounds, facets), "the set's bounds are malformed")
    demand(_is_indices(basis, len(matrix)) and len(set(basis.tolist())) == len(basis), "the set's basis is malformed")
    demand(_is_within_limits(K, description), "the problem is past the limits on size")
    demand(proof.blocks is None or _is_indices(proof.blocks, K), "the rows' blocks are malformed")
    demand(proof.columns is None or len(proof.columns) == d, "the column names are malformed")
    demand(proof.points, "the certificate claims nothing")


def _check_lengths(view: View, rows: np.ndarray) -> None:
    if rows.dtype == object:
        demand(not any(is_longer(row, view.most_bits) for row in rows), "a number is past the limits on size")


def _check_lower(view: View, lower: LowerBound, *, balance: bool) -> None:
    geometry, directions = view.geometry, lower.directions
    demand(lower.value >= 0, "a lower bound is negative")
    # Each direction meets every block and facet, and d + 1 of them always suffice.
    demand(len(directions) <= 4 * len(view.mu) + 16, "a lower bound's directions are past the limits on size")
    if not len(directions) and not len(lower.members):
        holds = lower.value == 0
    elif geometry.kind == "finite":
        demand(_is_indices(lower.members, len(geometry.description.matrix)), "a lower bound names no member")
        demand(_is_numbers(directions, len(lower.members), 1), "a lower bound's multiples are malformed")
        _check_lengths(view, directions.T)
        holds = bounds.by_multiples(view, lower.members, directions[:, 0], balance=balance).is_at_least(lower.value)
    else:
        demand(_is_numbers(directions, None, geometry.coefficients), "a lower bound's directions are malformed")
        demand(not len(lower.members), "a lower bound names members of a set that has none")
        _check_lengths(view, directions)
        holds = bounds.by_directions(view, directions, balance=balance).is_at_least(lower.value)
    demand(holds, "the directions do not prove the lower bound")


def _check_tree_header(view: View, tree: Tree) -> None:
    demand(view.geometry.kind != "finite", "a finite set has no tree proof")
    demand(tree.radius >= 0 and abs(tree.unit) <= MAX_EXPONENT, "a tree's radius or unit is out of range")
    fits = tree.exponents.shape == (view.K,) and tree.exponents.dtype.kind == "i"  # They get negated.
    demand(fits and _is_indices(tree.exponents, MAX_EXPONENT + 1), "bad exponents in a tree")
    if frame := tree.frame:
        d = len(view.mu)
        demand(_is_floats(frame.rows, None, d) and 1 <= len(frame.rows) <= min(d, MAX_CELL_DIMENSION), "a bad frame")
        demand(_is_floats(frame.projection, d, len(frame.rows)) and frame.residual >= 0, "a bad frame")


def _check_upper(view: View, upper: UpperBound, earlier: list[Point], workers: Workers) -> None:
    if upper.rule == "norms":
        holds = bounds.by_norms(view).is_at_most(upper.value)
    elif upper.rule == "members" and view.geometry.kind == "finite":
        holds = bounds.by_members(view, *bounds.member_values(view)).is_at_most(upper.value)
    elif upper.rule == "mirror" and upper.partners is not None:
        holds = bounds.by_mirror(view, upper.partners).is_at_most(upper.value)
    elif upper.rule == "nearby" and 0 <= upper.source < len(earlier):
        source = earlier[upper.source]
        holds = bounds.by_distance(view.geometry, view.mu, source.mu).is_at_most(upper.value - source.upper.value)
    elif upper.rule == "tree" and upper.tree is not None:
        _check_tree_header(view, upper.tree)
        if holds := upper.tree.bound <= upper.value:
            walk(view, upper.tree, workers).confirm(view, upper.tree)
    else:
        raise InvalidCertificate("an upper bound has no proof that applies")
    demand(holds, f"the {upper.rule} proof does not reach the upper bound")


@np.errstate(all="ignore")
@deadline()
@one_blas_thread()  # BLAS's own threads have float modes that cannot be tested from here.
def check(proof: Proof, workers: Workers) -> None:
    """Raise InvalidCertificate unless every claim is proved."""
    check_float_mode()
    check_problem(proof)
    geometry = geometry_of(proof.description)
    checked: list[Point] = []
    for point in proof.points:
        demand(_is_numbers(point.mu, proof.block_means.shape[1]), "a point is not d finite numbers")
        view = View(geometry, proof.block_means, proof.trim, point.mu)
        _check_lengths(view, point.mu[None])
        if not checked and proof.minimum is not None:
            _check_lower(view, proof.minimum, balance=True)
        _check_lower(view, point.lower, balance=False)
        _check_upper(view, point.upper, checked, workers)
        checked.append(point)
    check_float_mode()  # A library may have been loaded on the way.
