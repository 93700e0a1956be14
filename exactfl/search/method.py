"""Which kind of branch and bound is faster."""

from __future__ import annotations

from exactfl.certificate.geometry.base import EUCLIDEAN
from exactfl.runtime import tuning


def most_cell_axes(K: int, middle: int, order: int) -> int:
    """The largest dimension of the data at which cells beat subsets. 0 if they never do."""
    thresholds = tuning.CELLS_FROM[
        "median" if middle <= 2 else "smooth", "ellipsoid" if order == EUCLIDEAN else "polytope"
    ]
    return sum(threshold <= K for threshold in thresholds)


def most_separation_axes(K: int, middle: int) -> int:
    """The largest dimension at which the subset search gains by asking for a separating hyperplane."""
    return min(K // 3, 15) if middle > 2 and K > 16 else 0


def can_relax(K: int, order: int, width: int) -> bool:
    """Is the semidefinite search worth a trial? With many blocks in few dimensions it never wins."""
    most = tuning.MOST_RELAXED_BLOCKS if 8 * width > K else tuning.MOST_NARROW_RELAXED_BLOCKS
    return order == EUCLIDEAN and most >= K


def relaxation_wins(K: int, middle: int, width: int) -> bool:
    """Does it beat the subset search, on data that fill their `width` dimensions? These are measured crossovers."""
    return K >= tuning.FEWEST_RELAXED_BLOCKS and width >= (6 if middle > 2 else max(17, 9 + K / 6))
