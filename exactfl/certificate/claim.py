"""What a certificate holds, and the check of the whole."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from exactfl.certificate.bounds import (
    LowerBound,
    Point,
    check_lengths,
    is_floats,
    is_indices,
    is_numbers,
    proved_lower,
    proved_upper,
)
from exactfl.certificate.format.constraints import Constraints
from exactfl.certificate.format.container import demand
from exactfl.certificate.format.description import SetDescription
from exactfl.certificate.geometry import GEOMETRIES, geometry_of
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.constraints import check_constraints, check_feasible
from exactfl.numerics.float_mode import check_float_mode
from exactfl.runtime.blas import one_blas_thread
from exactfl.runtime.deadline import deadline
from exactfl.runtime.workers import Workers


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
    constraints: Constraints | None = None  # The minimum is over the points that meet them.


def check_problem(proof: Proof) -> None:
    means, description = proof.block_means, proof.description
    demand(is_floats(means, None, None) and means.size, "the block means are not a matrix of finite floats")
    K, d = means.shape
    demand(0 <= 2 * proof.trim < K, "the trim leaves no block")
    matrix, basis = description.matrix, description.basis
    fits = is_floats(matrix, None, d) and bool(len(matrix)) == GEOMETRIES[description.kind].has_matrix
    demand(fits, "the set's matrix is not finite floats with d columns")
    facets = len(matrix) if GEOMETRIES[description.kind].has_bounds else 0
    demand(is_floats(description.bounds, facets), "the set's bounds are malformed")
    demand(is_indices(basis, len(matrix)) and len(set(basis.tolist())) == len(basis), "the set's basis is malformed")
    demand(GEOMETRIES[description.kind].is_within_limits(K, *matrix.shape), "the problem is past the limits on size")
    demand(proof.blocks is None or is_indices(proof.blocks, K), "the rows' blocks are malformed")
    demand(proof.columns is None or len(proof.columns) == d, "the column names are malformed")
    if proof.constraints:
        check_constraints(proof.constraints, d)
    demand(proof.points, "the certificate claims nothing")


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
        demand(is_numbers(point.mu, proof.block_means.shape[1]), "a point is not d finite numbers")
        view = View(geometry, proof.block_means, proof.trim, point.mu)
        check_lengths(view, point.mu[None])
        if not checked and proof.minimum is not None:
            check_feasible(proof.constraints, point.mu)
            proved_lower(view, proof.minimum, balance=True, constraints=proof.constraints)
        proved_lower(view, point.lower, balance=False)
        proved_upper(view, point.upper, earlier=checked, nodes=workers)
        checked.append(point)
    check_float_mode()  # A library may have been loaded on the way.
