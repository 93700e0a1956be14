"""H(mu) ≤ TM(‖z_k‖_S), since <z_k, v> ≤ ‖z_k‖_S for each v in S."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from exactfl.certificate.geometry.base import Geometry, Norms, exact_batches
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.bracket import Bracket, distinct_rows, finite_rational, trimmed_means_up
from exactfl.numerics.rationals import ZERO, Budget, Rational


def unit_for(norms: Norms, rank: int) -> int:
    """0, or a unit in which the norm that `rank` others exceed does not overflow."""
    return max(int(np.sort(norms.exponents)[-1 - rank]) - 900, 0)


def batched_norms(geometry: Geometry, count: int, points: Callable[[slice], np.ndarray], budget: Budget) -> np.ndarray:
    parts = exact_batches(count, max(geometry.description.matrix.shape))
    return np.array([norm for part in parts for norm in geometry.norms_exactly(points(part), budget)], dtype=object)


def by_norms(view: View) -> Bracket:
    trim, unit = view.trim, unit_for(view.norms, view.trim)
    low, high = view.norms.in_unit(unit)

    def settle(budget: Budget) -> Rational:
        below, above = high < np.sort(low)[trim], low > np.sort(high)[-1 - trim]  # These are surely trimmed.
        blocks = np.flatnonzero(~below & ~above)
        first, places = distinct_rows(view.block_means[blocks])
        norms = batched_norms(view.geometry, len(first), lambda part: view.offsets_exactly(blocks[first[part]]), budget)
        start = trim - int(below.sum())
        return sum(sorted(norms[places])[start : start + view.middle], ZERO) / view.middle

    least, most = trimmed_means_up(np.array([-low, high]), trim)
    return Bracket(finite_rational(-least, unit) or ZERO, finite_rational(most, unit), settle)
