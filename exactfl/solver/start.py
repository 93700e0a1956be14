"""The point at which a solve begins."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.bounds import projection_bounds
from exactfl.certificate.geometry.view import View
from exactfl.numerics.enclosure import Enclosure
from exactfl.search.chart import Chart
from exactfl.solver import scales
from exactfl.solver.proving import offer_norms
from exactfl.solver.session import Session


def coordinate_median(block_means: np.ndarray) -> np.ndarray:
    ordered, K = np.sort(block_means, axis=0), len(block_means)
    return (ordered[(K - 1) // 2] + ordered[K // 2]) / 2


def starting_view(session: Session, chart: Chart) -> View:
    """The trimmed mean of each coordinate of the chart. It is within H of any minimiser, and is one if H is 0."""
    view = session.view(coordinate_median(session.problem.block_means))
    offer_norms(session, view)
    if not len(chart.lift) or not scales.ranked_norm(view, view.trim):
        return view
    (rows, exponents), unit = view.native, scales.choose_unit(view, scales.first_guess(view))
    axes = Enclosure.of(np.eye(rows.high.shape[1]) if chart.basis is None else chart.basis.T)
    lowest, highest = projection_bounds(rows, exponents - unit, axes, view.trim)
    sure = (lowest > 0) | (highest < 0)
    mu = view.mu - np.ldexp(np.where(sure, (lowest + highest) / 2, 0.0) @ chart.lift, unit)
    return session.view(mu) if sure.any() and np.abs(mu).max() < 1e307 else view
