"""From directions to a proved lower bound."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.bounds import directions_bound
from exactfl.certificate.claim import LowerBound
from exactfl.certificate.geometry.view import View
from exactfl.numerics.rationals import ZERO, Rational, exactly, matrix_of
from exactfl.solver.session import Session

_BALANCE_SECONDS = 1e-7  # Times d³, what an exact solve takes.
_MOST_EXACT_PRODUCTS = 1e6


def balanced(session: Session, view: View, directions: np.ndarray) -> np.ndarray:
    """Dependent vertices' coefficients do not cancel when their directions do, so the last direction is stated."""
    matrix, basis = view.geometry.description.matrix, view.geometry.description.basis
    dependent = view.geometry.kind == "vertices" and len(basis) < len(matrix)
    if not dependent or _BALANCE_SECONDS * len(view.mu) ** 3 > session.remaining + 0.1:
        return directions
    directions, independent = exactly(directions), matrix_of(matrix[basis])
    rest = (matrix_of(directions.sum(axis=0)) * matrix_of(matrix)).transpose()
    if len(basis) == len(view.mu):
        solved = independent.transpose().solve(rest)
    else:
        solved = (independent * independent.transpose()).solve(independent * rest)
    last = np.full(directions.shape[1], ZERO)
    last[basis] = (-solved).entries()
    return np.vstack([directions, last])


def proved_lower(session: Session, view: View, directions: np.ndarray, hoped: Rational, *, balance: bool) -> LowerBound:
    """What the checker makes of some directions. Exact arithmetic is tried if floats fall short of `hoped`."""
    value = ZERO if session.exact else directions_bound(view, directions, balance=balance, exact=False)
    if value < hoped and (session.exact or directions.size * view.K < _MOST_EXACT_PRODUCTS):
        value = directions_bound(view, directions, balance=balance, exact=True)
    return LowerBound(session.stated(value, up=False), directions)
