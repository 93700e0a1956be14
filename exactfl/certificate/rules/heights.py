"""A direction's *height*, TM(<z_k, u>), in enclosed floats and in rationals."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.geometry import wide
from exactfl.certificate.geometry.base import BATCH_ENTRIES, batches, exact_batches
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.bracket import trimmed_means_up
from exactfl.numerics.enclosure import ROUNDOFF, Enclosure
from exactfl.numerics.rationals import Budget, Rational, array_of, enclose, exactly, matrix_of, trimmed_mean
from exactfl.runtime.deadline import tick


def _trimmed(products: Enclosure, exponents: np.ndarray, trim: int) -> tuple[np.ndarray, np.ndarray]:
    error = products.error + 2 * ROUNDOFF * np.abs(products.high)
    tiny = np.where(error > 0, 5e-324, 0.0)
    highest = np.ldexp(products.high + error, exponents) + tiny
    lowest = np.ldexp(products.high - error, exponents) - tiny
    return -trimmed_means_up(-lowest, trim), trimmed_means_up(highest, trim)


def projection_bounds(
    rows: Enclosure, exponents: np.ndarray, directions: Enclosure, trim: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each direction, bounds on the trimmed mean of `<rows[k], direction>·2**exponents[k]`."""
    return _trimmed(directions.times(rows.transposed()), exponents, trim)


def height_bounds(view: View, slopes: Enclosure) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on TM(<z_k, u>) for directions u in the data's coordinates."""
    if view.is_wide:
        return wide_height_bounds(view, lambda part: wide.columns_of(slopes, part))
    columns, exponents = view.columns
    return _trimmed(slopes.times(columns), exponents, view.trim)


def wide_height_bounds(view: View, slopes: wide.Slabs) -> tuple[np.ndarray, np.ndarray]:
    offsets = wide.offsets(view.block_means, enclose(view.mu), exponents := view.norms.exponents)
    return _trimmed(wide.products(slopes, offsets, wide.slabs(*view.block_means.shape)), exponents, view.trim)


def heights_exactly(view: View, slopes: np.ndarray) -> list[Rational]:
    """TM(<z_k, u>) = <mu, u> − TM(<Y_k, u>) for each row u."""
    heights, mu = [], matrix_of(view.mu[:, None])
    for some in exact_batches(len(slopes), view.K):
        matrix, products = matrix_of(slopes[some]), []
        for part in exact_batches(view.K, len(view.mu)):
            if some.start or part.start:
                tick()
            products.append(array_of(matrix * view.means_exactly(part)))
        for shift, row in zip((matrix * mu).entries(), np.hstack(products), strict=True):
            heights.append(shift - trimmed_mean(row, view.trim))
    return heights


def exact_trimmed_means(view: View, directions: np.ndarray) -> list[Rational]:
    """TM(<z_k, u>) for rows of coefficients."""
    return heights_exactly(view, view.geometry.slopes_exactly(exactly(directions), Budget()))


def direction_batches(view: View, count: int) -> list[slice]:
    """Parts of some directions whose products with the blocks take little time and memory."""
    if view.is_wide:  # Each part costs a pass over the blocks.
        return batches(count, BATCH_ENTRIES // 32)
    return batches(count, (view.K + len(view.mu)) * (1 + len(view.mu) // 128))
