"""The bound on <mu, v> over a level set of H."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.directions import Directions, exact_slopes, heights_and_gauges
from exactfl.certificate.geometry import View
from exactfl.certificate.rationals import Rational, exactly
from exactfl.errors import InvalidCertificate


def range_bound(view: View, v: np.ndarray, level: Rational, directions: Directions) -> Rational:
    """If Σ u_i = v, then H(mu) ≤ level implies <mu, v> ≤ Σ (level·γ(u_i) + TM(<Y_k, u_i>)).

    It is the sum of the cuts <mu, u_i> − TM(<Y_k, u_i>) ≤ γ(u_i)·H(mu), taken about the view's point.
    """
    summed, v = directions, exactly(v)
    if view.geometry.kind != "finite":  # The map is linear, and costly in rationals.
        summed = Directions(exactly(directions.coefficients).sum(axis=0)[None])
    if level < 0 or (exact_slopes(view.geometry, summed).sum(axis=0) != v).any():
        raise InvalidCertificate("a range needs a level of at least 0, and directions that sum to v")
    heights, gauges = heights_and_gauges(view, directions)
    return exactly(view.mu).dot(v) + (gauges * level - heights).sum()
