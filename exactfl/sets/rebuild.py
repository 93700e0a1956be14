"""From raw arrays back to a set."""

from __future__ import annotations

from collections.abc import Callable

from exactfl.certificate.format.description import SetDescription
from exactfl.data.labels import Labels
from exactfl.sets.base import SymmetricSet
from exactfl.sets.ellipsoid import Ellipsoid
from exactfl.sets.finite import FiniteSet
from exactfl.sets.polytope import Polytope

_BUILDERS: dict[str, Callable[[SetDescription], SymmetricSet]] = {
    "facets": lambda description: Polytope(description.matrix, description.bounds),
    "vertices": lambda description: Polytope.from_vertices(description.matrix),
    "factor": lambda description: Ellipsoid(factor=description.matrix.T),
    "metric": lambda description: Ellipsoid(metric=description.matrix),
    "finite": lambda description: FiniteSet(description.matrix),
}


def from_description(description: SetDescription, labels: Labels | None = None) -> SymmetricSet:
    """The set that a certificate describes. It is validated again, and its basis is found again."""
    S = _BUILDERS[description.kind](description)
    vars(S).update(labels=labels)
    return S
