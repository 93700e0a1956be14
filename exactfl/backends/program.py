"""What an outside solver is given."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class MasterProgram(NamedTuple):
    """Minimise max(heights + slopes·x) over abs(x) ≤ reach."""

    slopes: np.ndarray
    heights: np.ndarray
    reach: float
    walls: int  # So many first rows are not in the maximum, but must be at most 0.
    likely: np.ndarray  # the rows that will probably be active
