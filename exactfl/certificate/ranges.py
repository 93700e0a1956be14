"""The bound on <mu, v> over a level set of H, in rationals."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.directions import Directions, exact_cuts
from exactfl.certificate.geometry import View
from exactfl.certificate.rationals import Rational, exactly
from exactfl.errors import InvalidCertificate


def range_bound(view: View, v: np.ndarray, level: Rational, directions: Directions) -> Rational:
    """If Σ u_i = v, then H(mu) ≤ level implies <mu, v> ≤ Σ (level·γ(u_i) + TM(<Y_k, u_i>)).

    It is the sum of the cuts <mu, u_i> − TM(<Y_k, u_i>) ≤ γ(u_i)·H(mu), taken about the view's point.
    """
    cuts, v = exact_cuts(view, directions), exactly(v)
    if level < 0 or (cuts.slopes.sum(axis=0) != v).any():
        raise InvalidCertificate("a range needs a level of at least 0, and directions that sum to v")
    return exactly(view.mu).dot(v) + (cuts.gauges * level - cuts.heights).sum()
