"""Where the bulk of the rows lies, and which rows stand apart from it.

Size alone makes no outlier, since heavy tails hold large values too. But a tail thins out as it goes, while outliers
leave a plateau: nearly all the rows beyond one distance are beyond a far larger one too. So distances are counted on
a ladder, whose first rung is the edge of the bulk and whose later ones are each √2 times as far.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

RUNGS = 48
_DEVIATIONS = 3  # The bulk's radius in median deviations. From 3 steps on, a lattice has a point between any two rungs.
_WIDEST_MIXTURE = 100  # In median deviations. A quarter of the rows any nearer than this are a second mode.
_EVIDENCE = 7.0  # The logarithm of the odds against a plateau's arising by chance.
_PLATEAU = 0.4  # A plateau's exponent is at most this share of the tail's.
_LEVEL = 1.1
_INDICATOR_RADIUS = 1.5


@dataclass(frozen=True, eq=False)
class Bulk:
    """For each column: its median, a radius that holds most rows, and whether three quarters of them are equal."""

    centre: np.ndarray
    radii: np.ndarray
    tied: np.ndarray

    @classmethod
    def of(cls, sample: np.ndarray) -> Bulk:
        centre, last = np.median(sample, axis=0), len(sample) - 1
        deviations = np.sort(np.abs(sample - centre), axis=0)
        half, most = deviations[last // 2], deviations[3 * last // 4]
        radii = np.where(half > 0, np.clip(most, _DEVIATIONS * half, _WIDEST_MIXTURE * half), _DEVIATIONS * most)
        tied = radii == 0
        if tied.any():
            usual = _INDICATOR_RADIUS if tied.all() else float(np.median(radii[~tied]))
            radii[tied] = [_tied_radius(column, usual) for column in deviations.T[tied]]
        return cls(centre, radii, tied)

    def offsets(self, rows: np.ndarray) -> np.ndarray:
        """d×n: each entry's offset from the centre in radii, cut off beyond the last rung."""
        offsets = np.subtract(rows.T, self.centre[:, None], order="C")
        offsets /= self.radii[:, None]
        return offsets.clip(-(2.0**RUNGS), 2.0**RUNGS, out=offsets)


def _tied_radius(deviations: np.ndarray, usual: float) -> float:
    """A column with no spread of its own is judged by the others, unless it is an indicator, raw or standardised."""
    others = deviations[deviations > 0]
    step = float(others[len(others) // 2]) if len(others) else 1.0
    indicator = step == 1 or step * math.sqrt(len(others) / len(deviations)) <= usual
    return max(_DEVIATIONS * step, usual) if indicator else usual


def rungs_passed(distances: np.ndarray) -> np.ndarray:
    """How many rungs each distance, in radii, has reached."""
    return np.frexp(np.fmin(distances * distances, 2.0 ** (RUNGS - 1)))[1].clip(0)


def plateau_start(counts: np.ndarray, tail: float, tests: int = 1) -> int:
    """The fewest rungs that an outlier has passed. It is past the ladder if there is no outlier.

    Args:
        counts: How many rows have passed exactly 0, 1, …, RUNGS rungs.
        tail: The exponent α of the heaviest tail that is clean: a share ρ^−α of the rows beyond r is beyond ρ·r.
        tests: How many such counts of these rows are tested, each with its chance of a false alarm.
    """
    start = RUNGS + 1
    while len(filled := np.flatnonzero(counts[1:start])):  # Nearer outliers show once the farther are set aside.
        beyond = np.cumsum(counts[filled[-1] + 1 : 0 : -1])[::-1]
        near, far = np.triu_indices(len(beyond), 1)
        share, log_expected = beyond[far] / beyond[near], -tail * math.log(2) / 2 * (far - near)
        rest = np.maximum(1 - share, 1e-300)
        # Chernoff's bound: so large a share has probability at most exp(−n·KL(share ‖ expected)).
        divergence = share * (np.log(share) - log_expected) + rest * np.log(rest / -np.expm1(log_expected))
        evidence = np.where(np.log(share) >= _PLATEAU * log_expected, beyond[near] * divergence, 0.0)
        if evidence.max(initial=0.0) < _EVIDENCE + math.log(tests):
            break
        # The stretch may begin in the clean tail. Twice as far out as where it levels off, that tail has died away.
        end = int(far[evidence.argmax()])
        start = min(int(np.argmax(beyond <= _LEVEL * beyond[end])) + 2, end) + 1
    return start
