"""Checking a certificate, and that it is about the caller's problem."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from exactfl.analysis.subject import check_data_and_set, check_same_problem, used_columns
from exactfl.certificate.format.constraints import Constraints
from exactfl.certificate.format.objectives import objective_of
from exactfl.data.blocks import block_sizes
from exactfl.data.labels import Labels, first_named, matching_order
from exactfl.errors import InvalidArgument, InvalidCertificate
from exactfl.numerics.float_mode import check_float_mode
from exactfl.problem import Problem
from exactfl.runtime.interrupts import keeping_interrupts
from exactfl.runtime.workers import Workers
from exactfl.sets import SymmetricSet, from_description
from exactfl.sets.base import check_set

if TYPE_CHECKING:
    from exactfl.certificate.bounds import Point
    from exactfl.storage.certificate import Certificate

_Stated = tuple[tuple[Fraction, ...], Fraction, Fraction]


@dataclass(frozen=True, eq=False, repr=False)
class Claim:
    """What a certificate proves. Every float bound holds at the float point beside it.

    A certificate may be about a point in rationals, as after `exact=True`. Then `mu` is the nearest float point, and
    its bounds are wider than the exact ones by the distance between the two.

    Attributes:
        about: `"minimum"` for `lower ≤ min H ≤ H(mu) ≤ upper`, or `"value"` for `lower ≤ H(mu) ≤ upper`.
        objective: `"median"`, `"interquartile"`, or `"trimmed"` for any other trim.
        smallest_block: The fewest rows in a block, or None if the certificate does not record the blocks.
        largest_block: The most rows in a block, likewise.
        columns: The names of the coordinates, or None. They are in the order of `X` or `problem`, if one was given.
        exact_lower: The lower bound that the certificate states, on min H or on H(exact_mu).
        exact_upper: The upper bound that it states on H(exact_mu).
        audited: For an audit, the audited points, one in each row. Otherwise it has no rows.
        minimum_upper: The least upper bound on min H that any of the points gives.
        violation: For each audited point, the most by which it misses a constraint, or 0.
        excess_lower: For each audited point, a lower bound on H there less min H.
        excess_upper: The upper bounds that go with them.
        relative_lower: Lower bounds on each excess divided by min H, where 0/0 is 0 and any other x/0 is infinite.
        relative_upper: The upper bounds that go with them.
        value_lower: Lower bounds on H at each audited point.
        value_upper: The upper bounds that go with them.
        certificate: What was checked. It holds no saved file open, so a large one needs its file to stay as it is.
    """

    about: str
    objective: str
    smallest_block: int | None
    largest_block: int | None
    columns: Labels | None
    lower: float
    upper: float
    mu: np.ndarray
    exact_lower: Fraction
    exact_upper: Fraction
    minimum_upper: float
    audited: np.ndarray
    violation: np.ndarray
    excess_lower: np.ndarray
    excess_upper: np.ndarray
    relative_lower: np.ndarray
    relative_upper: np.ndarray
    value_lower: np.ndarray
    value_upper: np.ndarray
    certificate: Certificate

    @cached_property
    def exact_mu(self) -> tuple[Fraction, ...]:
        """The point as the certificate states it."""
        return _as_stated(self.certificate.points[0], _order(self.certificate, self.columns))[0]

    @property
    def constraints(self) -> Constraints | None:
        """Those that min H is taken within, as in `Problem`. Whoever wrote the certificate chose them."""
        stated = self.certificate.constraints
        return stated and stated.reordered(_order(self.certificate, self.columns))

    @property
    def exact_value(self) -> Fraction | None:
        """H(exact_mu), if the exact bounds meet. For a claim about the minimum it is also min H."""
        return self.exact_upper if self.exact_lower == self.exact_upper else None

    @cached_property
    def exact_audited(self) -> tuple[_Stated, ...]:
        """Each audited point as the certificate states it, with the lower and upper bound on H there."""
        order = _order(self.certificate, self.columns)
        return tuple(_as_stated(point, order) for point in self.certificate.points[1 : 1 + len(self.audited)])

    @property
    def block_means(self) -> np.ndarray:
        """The K×d block means that the claim is about."""
        return self.certificate.block_means[:, _order(self.certificate, self.columns)]

    @property
    def trim(self) -> int:
        """How many values the trimmed mean drops at each end."""
        return self.certificate.trim

    @cached_property
    def S(self) -> SymmetricSet:
        """The set that the claim is about."""
        description, stored = self.certificate.description, self.certificate.columns
        if matching_order(stored, self.columns, "the certificate") is None:
            return from_description(description, self.columns)
        return from_description(description, stored).aligned_to(self.columns)

    def __repr__(self) -> str:
        K, d = self.certificate.block_means.shape
        middle = "min H ≤ H(mu)" if self.about == "minimum" else "H(mu)"
        audited = f", audited={len(self.audited)}" if len(self.audited) else ""
        blocks = f"smallest_block={self.smallest_block}, largest_block={self.largest_block}"
        problem = f"objective={self.objective!r}, K={K}, d={d}, trim={self.trim}, {blocks}"
        rounded = (
            ", mu rounded from exact_mu"
            if self.certificate.points[0].mu.dtype == object and self.exact_mu != tuple(self.mu.tolist())
            else ""
        )
        problem += f", constraints={self.constraints.count}" if self.constraints else ""
        return f"Claim({self.lower!r} ≤ {middle} ≤ {self.upper!r}{rounded}, {problem}{audited})"


def _order(certificate: Certificate, columns: Labels | None) -> list[int] | slice:
    return matching_order(certificate.columns, columns, "the certificate") or slice(None)


def claim_of(certificate: Certificate, columns: Labels | None = None, objective: str | None = None) -> Claim:
    """The claim as stated. It is true only if the certificate has been checked."""
    from exactfl.certificate.audit import figures_of
    from exactfl.numerics.rationals import fraction
    from exactfl.storage.certificate import with_chunks

    K, blocks, first = len(certificate.block_means), certificate.blocks, certificate.points[0]
    sizes = None if blocks is None else block_sizes(blocks, K)
    columns = first_named(columns, certificate.columns) if _order(certificate, columns) == slice(None) else columns
    order, figures = _order(certificate, columns), figures_of(certificate)
    return Claim(
        about="minimum" if certificate.minimum else "value",
        objective=objective or objective_of(K, certificate.trim),
        smallest_block=None if sizes is None else int(sizes.min()),
        largest_block=None if sizes is None else int(sizes.max()),
        columns=columns,
        exact_lower=fraction((certificate.minimum or first.lower).value),
        exact_upper=fraction(first.upper.value),
        certificate=with_chunks(certificate, lambda chunks: chunks.detached()),
        **figures._replace(mu=figures.mu[order], audited=figures.audited[:, order])._asdict(),
    )


def _as_stated(point: Point, order: list[int] | slice) -> _Stated:
    from exactfl.numerics.rationals import fraction

    mu = tuple(map(fraction if point.mu.dtype == object else Fraction, point.mu[order].tolist()))
    return mu, fraction(point.lower.value), fraction(point.upper.value)


@keeping_interrupts()
def verify(
    certificate: Certificate | str | os.PathLike[str],
    *,
    X: Any = None,
    S: SymmetricSet | None = None,
    problem: Problem | None = None,
    columns: Iterable[Hashable] | None = None,
    checker: Literal["compiled", "reference"] = "compiled",
    threads: int | None = None,
) -> Claim:
    """Check a certificate without the solver, and return what it proves.

    Args:
        certificate: A certificate, or the path of a saved one.
        X: If given, the certificate's block means must be those of these rows, in the blocks that it records.
            Whoever wrote it chose those blocks, the objective and any constraints, so look at them in the claim, or
            give `problem`.
        S: If given, the certificate's set must be this one. It is paired with X's columns as in `Problem`.
        problem: If given, the certificate must have its blocks, block means, set, objective and constraints.
        columns: The columns of X that were used, in order, if it has others: labels, or positions for an array.
        checker: `"reference"` uses the short checker in plain Fractions, which is far slower.
        threads: How many to use. The default is one for each core that the process may use.

    Raises:
        InvalidCertificate: With the reason, if any part of the claim is not proved.
        ExactFLError: If the processor does not round to nearest, or flushes subnormal numbers to zero.
    """
    from exactfl.certificate.claim import check, check_problem
    from exactfl.storage.certificate import Certificate

    check_float_mode()
    if S is not None:
        check_set(S)
    if problem is not None and not isinstance(problem, Problem):
        raise InvalidArgument(f"problem must be a Problem, not {type(problem).__name__}.")
    if not isinstance(checker, str) or checker not in ("compiled", "reference"):
        raise InvalidArgument(f"checker must be 'compiled' or 'reference', not {checker!r}.")
    if columns is not None:
        X = used_columns(X, columns)
    if isinstance(certificate, str | os.PathLike):
        certificate = Certificate.load(certificate)
    if not isinstance(certificate, Certificate):
        raise InvalidArgument(f"certificate must be a Certificate or a path, not {type(certificate).__name__}.")
    with Workers(threads) as workers:
        check_problem(certificate)
        names = check_data_and_set(certificate, X, S)
        if problem is not None:
            check_same_problem(certificate, problem)
            names = first_named(problem.columns, names)
        if checker == "compiled":
            check(certificate, workers)
        else:
            _check_by_reference(certificate)
    return claim_of(certificate, names, None if problem is None else problem.objective)


def _check_by_reference(certificate: Certificate) -> None:
    from exactfl.certificate import reference

    with tempfile.TemporaryDirectory() as folder:
        certificate.save(path := os.path.join(folder, "proof"))
        try:
            reference.check(path)
        except reference.Rejected as error:
            raise InvalidCertificate(f"the reference checker rejects it: {error}") from error
