"""Which kind of branch and bound is faster."""

from __future__ import annotations

from exactfl.certificate.geometry.base import EUCLIDEAN

# The least K at which cells win, in 1, 2, … dimensions. Up to 8 these are measured crossovers, and then extrapolated.
_CELLS_FROM = {
    ("median", "polytope"): (20, 40, 44, 48, 50, 52, 58, 68, 80, 96, 116),
    ("median", "ellipsoid"): (20, 40, 44, 48, 52, 60, 74, 90, 110, 135),
    ("smooth", "polytope"): (12, 18, 24, 26, 28, 31, 37, 44, 52, 62),
    ("smooth", "ellipsoid"): (12, 18, 24, 27, 32, 38, 45, 54, 64),
}
_FEWEST_RELAXED_BLOCKS = 21  # With fewer, enumeration takes milliseconds.
_MOST_RELAXED_BLOCKS = 512  # With more, one node outlasts a task.
_MOST_NARROW_BLOCKS = 100


def most_cell_axes(K: int, middle: int, order: int) -> int:
    """The largest dimension of the data at which cells beat subsets. 0 if they never do."""
    thresholds = _CELLS_FROM["median" if middle <= 2 else "smooth", "ellipsoid" if order == EUCLIDEAN else "polytope"]
    return sum(threshold <= K for threshold in thresholds)


def most_separation_axes(K: int, middle: int) -> int:
    """The largest dimension at which the subset search gains by asking for a separating hyperplane."""
    return min(K // 3, 15) if middle > 2 and K > 16 else 0


def can_relax(K: int, order: int, width: int) -> bool:
    """Is the semidefinite search worth a trial? With many blocks in few dimensions it never wins."""
    most = _MOST_RELAXED_BLOCKS if 8 * width > K else _MOST_NARROW_BLOCKS
    return order == EUCLIDEAN and most >= K


def relaxation_wins(K: int, middle: int, width: int) -> bool:
    """Does it beat the subset search, on data that fill their `width` dimensions? These are measured crossovers."""
    return K >= _FEWEST_RELAXED_BLOCKS and width >= (6 if middle > 2 else max(17, 9 + K / 6))
