"""The walls in floats, in a master's coordinates, and the feasible point at which a solve begins."""

from __future__ import annotations

import numpy as np

from exactfl.backends.highs import Highs
from exactfl.backends.program import MasterProgram
from exactfl.numerics.rationals import ZERO, exactly, exponent_of, floats, power_of_two
from exactfl.numerics.simd import pad_rows
from exactfl.solver.feasible.region import Region, unit_rows
from exactfl.solver.master.projection import Projection

_TOUCHING = 2.0**-46
_FARTHEST = 1e12  # In multiples of the distance to the furthest wall that the point is past.
_CHEAPER = 2.0**20  # So many times, a step that S cannot see.


class Walls:
    """`normals·x ≤ slacks` for the point `mu + x·lift·2**unit`. The normals have length 1."""

    def __init__(self, region: Region, mu: np.ndarray, lift: np.ndarray, unit: int) -> None:
        self.region, (self.normals, self.lengths) = region, unit_rows(region.normals @ lift.T)
        self.slacks = np.clip(floats(region.slacks(mu) * power_of_two(-unit) / exactly(self.lengths)), -1e100, 1e100)
        self.planes = pad_rows(self.normals, 2)

    def gaps(self, x: np.ndarray) -> np.ndarray:
        """A point that is past a wall by rounding counts as on it, so that staying there is always allowed."""
        return np.maximum(self.slacks - self.normals @ x, 0.0)

    def touched(self, x: np.ndarray) -> np.ndarray:
        return self.gaps(x) <= _TOUCHING * np.abs(x).max(initial=0.0)

    def nearest(self, x: np.ndarray) -> np.ndarray:
        """The nearest point within the walls, up to rounding, if there is one."""
        excesses = self.normals @ x - self.slacks
        if not (size := excesses.max()) > 0:
            return x
        step = Projection(len(x) + 1).solve(self.planes, np.maximum(excesses / size, -1e100), _TOUCHING)[0]
        return x + step[: len(x)] * size


def feasible_start(region: Region, mu: np.ndarray) -> np.ndarray:
    """A feasible point that is about as near to mu as any, in the norm of S."""
    if not (misses := np.maximum(-region.slacks(mu), ZERO)).any():
        return mu
    lift = np.vstack([region.reduction.lift, region.hidden * _CHEAPER])
    unit = exponent_of((misses / exactly(unit_rows(region.normals @ lift.T)[1])).max())
    walls = Walls(region, mu, lift, unit)
    x = walls.nearest(np.zeros(len(lift)))
    moved = mu + np.ldexp(x @ lift, unit)
    size = np.abs(x).max(initial=1.0)
    if size < _FARTHEST and np.isfinite(moved).all() and (walls.normals @ x - walls.slacks).max() < 1e-9 * size:
        return region.feasible(moved, walls.touched(x))
    # Floats find no feasible point. Exact arithmetic confirms that far sooner on the few rows that they blame.
    program = MasterProgram(walls.normals, -np.minimum(walls.slacks, _FARTHEST), 1e9, 0, np.zeros(0, np.int64))
    if answer := Highs().master(program, np.inf):
        region.check_rows(mu, region.rows[answer[1] > 0])
    return region.feasible(mu, np.zeros(len(misses), bool))
