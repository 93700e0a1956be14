"""Blocks that are nearly symmetric about mu. With a_k = <z_k, v> for a v in S:

If ‖z_k + z_π(k)‖_S ≤ 2r for a permutation π, then a_k ≤ 2r − a_π(k), so TM(a) ≤ 2r − TM(a). So H(mu) ≤ r.
"""

from __future__ import annotations

import numpy as np

from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.bracket import Bracket, distinct_rows, finite_rational
from exactfl.certificate.rules.norms import batched_norms, unit_for
from exactfl.errors import InvalidCertificate
from exactfl.numerics.rationals import Budget, Rational


def by_mirror(view: View, partners: np.ndarray) -> Bracket:
    if not np.array_equal(np.sort(partners), np.arange(view.K)):
        raise InvalidCertificate("the partners of a mirror proof are not a permutation")
    norms = view.geometry.norms(view.offsets.plus(view.offsets.pick(partners)))
    low, high = norms.in_unit(unit := unit_for(norms, 0))

    def settle(budget: Budget) -> Rational:
        blocks = np.flatnonzero(high >= low.max())
        blocks = blocks[distinct_rows(np.hstack([view.block_means[blocks], view.block_means[partners[blocks]]]))[0]]

        def sums(part: slice) -> np.ndarray:
            return view.offsets_exactly(blocks[part]) + view.offsets_exactly(partners[blocks[part]])

        return max(batched_norms(view.geometry, len(blocks), sums, budget)) / 2

    return Bracket(finite_rational(low.max(), unit - 1), finite_rational(high.max(), unit - 1), settle)
