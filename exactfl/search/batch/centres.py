"""Cheap robust centres of the block means, as shifts of a scaled problem's point."""

from __future__ import annotations

import numpy as np

from exactfl.runtime import tuning
from exactfl.search.scaled import ScaledProblem


def centres(scaled: ScaledProblem) -> list[np.ndarray]:
    """The mean of the blocks near the geometric median, and that median, in a norm in which S is roundish."""
    rows, mass = scaled.rows, scaled.mass
    lengths_of = np.linalg.pinv(scaled.facets) if len(scaled.facets) > scaled.width else None
    round_rows = rows if lengths_of is None else rows @ lengths_of
    weights = np.zeros(scaled.K)
    for _ in range(tuning.WEISZFELD_STEPS):
        distances = np.linalg.norm(round_rows - np.outer(mass, weights @ round_rows), axis=1)
        weights = 1 / (distances + 1e-9 * np.median(distances) + 1e-100)
        weights /= weights @ mass
    inliers = (distances <= tuning.INLIER_DISTANCE * np.median(distances)) & (mass == 1)
    return [*([-rows[inliers].mean(axis=0)] if inliers.any() else []), -weights @ rows]
