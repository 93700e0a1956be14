"""H on a plane through the minimiser, estimated from below for drawing. Nothing here is proved."""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from exactfl.analysis import pool
from exactfl.certificate.rules.cuts import enclosed_cuts
from exactfl.runtime import tuning
from exactfl.solver.options import Options
from exactfl.solver.run import Run

if TYPE_CHECKING:
    from exactfl.result import Result


@np.errstate(all="ignore")
def sampled_objective(result: Result, pair: list[int], xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """A len(ys)×len(xs) grid of the highest of the solve's cuts, and of those found on a coarser grid."""
    minimum, values = result.certificate.minimum, np.zeros((len(ys), len(xs)))
    assert minimum is not None
    with Run(result.certificate, Options(tol=1e-6, threads=1, progress=False)) as run:
        view, geometry = run.view(result.mu), run.geometry
        directions = pool.rounded_from_solve(view, minimum, result.certificate.hints.cuts)
        if not len(directions):
            return values
        starts = pool.as_starts(geometry, directions)
        for probe in product(*(np.linspace(axis[0], axis[-1], tuning.PROBES_PER_SIDE) for axis in (xs, ys))):
            mu = result.mu.copy()
            mu[pair] = probe
            found = pool.search_at(run, run.view(mu), minimum.value, starts, widely=True).directions
            directions = np.vstack([directions, found[: tuning.KEPT_PER_PROBE]])
    slopes, heights, gauges = enclosed_cuts(view, directions)
    across, up = xs - result.mu[pair[0]], (ys - result.mu[pair[1]])[:, None]
    cuts = np.column_stack([heights, slopes.high[:, pair]]) / gauges[:, None]
    for height, first, second in np.unique(cuts[np.isfinite(cuts).all(axis=1)], axis=0):
        np.maximum(values, height + first * across + second * up, out=values)
    return values
