"""Checking a certificate, and that it is about the caller's problem."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from exactfl.errors import InvalidArgument, InvalidCertificate
from exactfl.sets import SymmetricSet, from_description

if TYPE_CHECKING:
    from exactfl.certificate.claim import Certificate


@dataclass(frozen=True, eq=False, repr=False)
class Claim:
    """What a certificate proves. Its floats are rounded outwards.

    Attributes:
        about: `"minimum"` for `lower ≤ min H ≤ H(mu) ≤ upper`, or `"value"` for `lower ≤ H(mu) ≤ upper`.
        exact_lower: `lower` as it is stated in the certificate. `exact_upper` and `exact_mu` are likewise.
        audited: For an audit, the audited points, one in each row. Otherwise it has no rows.
        excess_lower: For each audited point, a lower bound on H there less min H.
        excess_upper: The upper bounds that go with them.
        relative_lower: Lower bounds on each excess divided by min H, where 0/0 is 0 and any other x/0 is infinite.
        relative_upper: The upper bounds that go with them.
        value_lower: Lower bounds on H at each audited point.
        value_upper: The upper bounds that go with them.
    """

    about: str
    lower: float
    upper: float
    mu: np.ndarray
    exact_lower: Fraction
    exact_upper: Fraction
    exact_mu: tuple[Fraction, ...]
    audited: np.ndarray
    excess_lower: np.ndarray
    excess_upper: np.ndarray
    relative_lower: np.ndarray
    relative_upper: np.ndarray
    value_lower: np.ndarray
    value_upper: np.ndarray
    certificate: Certificate

    @property
    def block_means(self) -> np.ndarray:
        """The K×d block means that the claim is about."""
        return self.certificate.block_means

    @property
    def trim(self) -> int:
        """How many values the trimmed mean drops at each end."""
        return self.certificate.trim

    @cached_property
    def S(self) -> SymmetricSet:
        """The set that the claim is about."""
        return from_description(self.certificate.description, self.certificate.columns)

    def __repr__(self) -> str:
        K, d = self.block_means.shape
        middle = "min H ≤ H(mu)" if self.about == "minimum" else "H(mu)"
        audited = f", audited={len(self.audited)}" if len(self.audited) else ""
        return f"Claim({self.lower!r} ≤ {middle} ≤ {self.upper!r}, K={K}, d={d}, trim={self.trim}{audited})"


def claim_of(certificate: Certificate) -> Claim:
    """The claim as stated. It is true only if the certificate has been checked."""
    from exactfl.numerics.rationals import ZERO, exactly, floats, fraction, round_down, round_up

    first, minimum = certificate.points[0], certificate.minimum
    lower, upper = (minimum or first.lower).value, first.upper.value
    others = certificate.points[1:] if minimum else ()
    least = min(point.upper.value for point in certificate.points)
    lowest = [max(point.lower.value - least, ZERO) for point in others]
    highest = [point.upper.value - lower for point in others]

    def ratios(excesses: list[Any], optimum: Any, rounding: Callable[[Any], float]) -> np.ndarray:
        if not optimum:
            return np.array([math.inf if excess else 0.0 for excess in excesses])
        return np.array([rounding(excess / optimum) for excess in excesses])

    return Claim(
        about="minimum" if minimum else "value",
        lower=round_down(lower),
        upper=round_up(upper),
        mu=floats(first.mu).copy(),
        exact_lower=fraction(lower),
        exact_upper=fraction(upper),
        exact_mu=tuple(map(fraction, exactly(first.mu))),
        audited=np.array([floats(point.mu) for point in others]).reshape(len(others), len(first.mu)),
        excess_lower=np.array(list(map(round_down, lowest))),
        excess_upper=np.array(list(map(round_up, highest))),
        relative_lower=ratios(lowest, least, round_down),
        relative_upper=ratios(highest, lower, round_up),
        value_lower=np.array([round_down(point.lower.value) for point in others]),
        value_upper=np.array([round_up(point.upper.value) for point in others]),
        certificate=certificate,
    )


def _check_subject(certificate: Certificate, X: Any, S: SymmetricSet | None) -> None:
    from exactfl.data.blocks import block_means_of

    if S is not None:
        try:
            same = S.aligned_to(certificate.columns).description.same_as(certificate.description)
        except InvalidArgument as error:
            raise InvalidCertificate(f"the certificate is about another set than S: {error}") from error
        if not same:
            raise InvalidCertificate("the certificate is about another set than S, or describes it in another way")
    if X is None:
        return
    K, blocks = len(certificate.block_means), certificate.blocks
    if blocks is None:
        raise InvalidCertificate("the certificate does not record the rows' blocks, so it cannot be tied to X")
    try:
        means = block_means_of(X, blocks, K, certificate.columns)
    except InvalidArgument as error:
        raise InvalidCertificate(f"the certificate is about other data than X: {error}") from error
    if not np.array_equal(means, certificate.block_means):
        raise InvalidCertificate("the certificate is about other data than X: the block means differ")


def verify(
    certificate: Certificate | str | os.PathLike[str],
    *,
    X: Any = None,
    S: SymmetricSet | None = None,
    threads: int | None = None,
) -> Claim:
    """Check a certificate without the solver, and return what it proves.

    Args:
        certificate: A certificate, or the path of a saved one.
        X: If given, the certificate's block means must be those of these rows, in the blocks that it records.
        S: If given, the certificate's set must be this one.
        threads: How many to use. The default is one for each core that the process may use.

    Raises:
        InvalidCertificate: With the reason, if any part of the claim is not proved.
    """
    from exactfl.certificate.claim import Certificate, check, check_problem
    from exactfl.runtime.workers import Workers

    if S is not None and not isinstance(S, SymmetricSet):
        raise InvalidArgument(f"S must be a Polytope, an Ellipsoid or a FiniteSet, not {type(S).__name__}")
    if isinstance(certificate, str | os.PathLike):
        certificate = Certificate.load(certificate)
    if not isinstance(certificate, Certificate):
        raise InvalidArgument(f"certificate must be a Certificate or a path, not {type(certificate).__name__}")
    with Workers(threads) as workers:
        check_problem(certificate)
        _check_subject(certificate, X, S)
        check(certificate, workers)
    return claim_of(certificate)
