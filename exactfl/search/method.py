"""Which complete search is faster."""

from __future__ import annotations

import os


def most_cell_axes(K: int, middle: int, order: int) -> int:
    """The largest dimension of the data at which cells beat subsets. 0 if they never do."""
    if "FORCE" in os.environ:
        return int(os.environ["FORCE"])
    thresholds = (16, 40, 60, 90, 130, 250, 400) if middle <= 2 else (12, 18, 22, 26, 34, 44, 56)
    return sum(K >= threshold for threshold in thresholds)


def most_separation_axes(K: int, middle: int) -> int:
    """The largest dimension at which the subset search gains by asking for a separating hyperplane."""
    if "SEP" in os.environ:
        return int(os.environ["SEP"])
    return min(K // 3, 15) if middle > 2 and K > 16 else 0
