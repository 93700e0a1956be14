"""The point at which a solve begins."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.heights import projection_bounds
from exactfl.numerics.enclosure import ROUNDOFF, Enclosure
from exactfl.numerics.rationals import floats
from exactfl.solver import scales
from exactfl.solver.incumbent import Incumbent


def starting_view(incumbent: Incumbent) -> View:
    """The trimmed mean of each coordinate of the reduction. It is within H of any minimiser, and is one if H is 0."""
    run, reduction = incumbent.run, incumbent.run.reduction
    view = run.feasible_view(scales.coordinate_median(run.instance.block_means))
    if not incumbent.exists:
        incumbent.offer_norms(view)
    if not len(reduction.lift) or not scales.ranked_norm(view, view.trim):
        return view
    if not run.geometry.has_matrix:  # The coordinates are the data's, so no product has to be enclosed.
        if view.middle <= 2:
            return view
        middle = np.sort(view.mu - view.block_means, axis=0)[view.trim : view.K - view.trim]
        shift = middle.mean(axis=0)
        shift[np.abs(shift) <= view.middle * ROUNDOFF * np.abs(middle).mean(axis=0)] = 0.0
    else:
        (rows, exponents), unit = view.normalised, scales.choose_unit(view, scales.first_guess(view))
        axes = Enclosure.of(np.eye(rows.high.shape[1]) if reduction.basis is None else reduction.basis.T)
        lowest, highest = projection_bounds(rows, exponents - unit, axes, view.trim)
        shift = np.ldexp(np.where((lowest > 0) | (highest < 0), (lowest + highest) / 2, 0.0) @ reduction.lift, unit)
    mu = floats(view.mu) - shift
    return run.feasible_view(mu) if shift.any() and np.abs(mu).max() < 1e307 else view
