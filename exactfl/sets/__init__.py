"""The symmetric sets S whose pseudo-norms measure error."""

from exactfl.sets.base import SymmetricSet, from_description
from exactfl.sets.ellipsoid import Ellipsoid
from exactfl.sets.finite import FiniteSet
from exactfl.sets.polytope import Polytope

__all__ = ["Ellipsoid", "FiniteSet", "Polytope", "SymmetricSet", "from_description"]
