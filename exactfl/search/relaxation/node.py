"""The search for one node's spectral witness: L-BFGS on a smoothed radius."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from exactfl.certificate.format.opcodes import FREE, KEPT
from exactfl.certificate.geometry.base import EUCLIDEAN, SUM
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.spectral import SMALLEST, Witness
from exactfl.runtime import tuning
from exactfl.runtime.deadline import tick
from exactfl.search.relaxation.quadratic import Quadratic
from exactfl.search.relaxation.shapes import Ball, Facets, Radius, Shape, Vertices
from exactfl.search.scaled import NUMPY_ORDERS

_LEAST_MASS = 2.0**-40  # A block that is farther still gets no weight.
_LARGEST_PARAMETER = 30.0
_LEAST_SPLIT = 1e-7  # Of the constant. The checker divides by it.
_INFEASIBLE = 1e3  # Above any log r².


class Solution(NamedTuple):
    radius: float  # as floats see it, in the relaxation's unit
    witness: np.ndarray
    parameters: np.ndarray
    branch: int  # the free block to branch on, if there is one
    work: float


class Relaxation:
    """The blocks at one point, in units of `2**unit`."""

    def __init__(self, view: View) -> None:
        (normalised, exponents), order, facets = view.compact[:2], view.geometry.order, view.geometry.facets.high
        self.K, self.trim = view.K, view.trim
        sizes = np.nan_to_num(
            exponents + np.log2(np.linalg.norm(normalised.high, NUMPY_ORDERS[order], axis=1)), nan=np.inf
        )
        typical = np.clip(np.sort(sizes)[-1 - self.trim], -5000, 5000)
        self.unit, self.far = int(typical), sizes > typical + np.log2(tuning.FAR_LENGTH)
        self.mass = np.where(self.far, np.exp2(typical - sizes) * tuning.FAR_LENGTH, 1.0)
        self.mass[self.mass < _LEAST_MASS] = 0.0
        rows = self.mass[:, None] * np.ldexp(normalised.high, (exponents - self.unit)[:, None])
        rows[self.mass == 0] = 0.0
        self.shape: Shape = (
            Ball(rows) if order == EUCLIDEAN else Facets(rows, facets) if order == SUM else Vertices(rows)
        )

    def _quadratic(self, parameters: np.ndarray, marks: np.ndarray) -> Quadratic:
        return Quadratic(parameters, self.mass, marks, self.trim)

    def _cold_start(self, marks: np.ndarray) -> np.ndarray:
        """Equal weights, but next to none on far blocks, and the largest equal multipliers that leave room."""
        logits = np.where(self.far, np.where(marks == KEPT, tuning.KEPT_FAR_LOGIT, tuning.FREE_FAR_LOGIT), 0.0)
        parameters = np.concatenate([logits, np.ones(self.K), np.zeros(self.shape.parameters)])
        a = self._quadratic(parameters, marks).a
        # With λ equal to the near blocks' weight, the constant is about that weight times their number in any choice.
        for times in (2.5, 1.6, 1.0):
            parameters[self.K : 2 * self.K] = np.log(times * a[~self.far].max(initial=a.mean()) / a.mean())
            if self._quadratic(parameters, marks).constant > 0.4 * np.sort(a)[: self.K - self.trim].sum():
                break
        return parameters

    def for_child(self, parameters: np.ndarray, block: int) -> np.ndarray:
        """A far block is of use only once it is kept."""
        parameters = parameters.copy()
        parameters[block] = tuning.KEPT_FAR_LOGIT if self.far[block] else parameters[block]
        return parameters

    def _radius(self, parameters: np.ndarray, marks: np.ndarray, smoothing: float) -> tuple[Radius, Quadratic] | None:
        """None for a wild trial step."""
        if not np.abs(parameters).max() <= _LARGEST_PARAMETER:
            return None
        quadratic = self._quadratic(parameters, marks)
        if not quadratic.constant > 0:
            return None
        try:
            radius = self.shape.radius(quadratic, parameters[2 * self.K :], smoothing)
        except (np.linalg.LinAlgError, ValueError):
            return None
        usable = radius.margin > 0 and np.isfinite([radius.value, radius.smoothed, radius.gradient.sum()]).all()
        return (radius, quadratic) if usable else None

    @np.errstate(all="ignore")
    def solve(self, marks: np.ndarray, start: np.ndarray | None, steps: int, smoothing: float) -> Solution | None:
        """The best witness among about that many radii. `start` holds the parameters of one for a similar node."""
        best: list[tuple[Radius, Quadratic, np.ndarray]] = []
        count = 0

        def smoothed(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal count
            tick()
            count += 1
            if (found := self._radius(parameters, marks, smoothing)) is None:
                return _INFEASIBLE, np.zeros(len(parameters))
            if not best or found[0].value < best[0][0].value:
                best[:] = [(*found, parameters.copy())]
            return found[0].smoothed, found[0].gradient

        if start is None or not self._quadratic(start, marks).constant > 0:
            start = self._cold_start(marks)
        if steps > 1:
            options = {"maxfun": steps - 1, "maxls": 6, "gtol": 0.0}
            minimize(smoothed, start, jac=True, method="L-BFGS-B", options=options)
        else:
            smoothed(start)
        return self._solution(marks, *best[0], count * self.shape.work) if best else None

    def _solution(
        self, marks: np.ndarray, radius: Radius, quadratic: Quadratic, parameters: np.ndarray, work: float
    ) -> Solution:
        witness = Witness(
            np.where(quadratic.a < SMALLEST, 0.0, quadratic.a),
            quadratic.multipliers,
            self.shape.shares(parameters[2 * self.K :]),
            quadratic.threshold,
            quadratic.constant - radius.margin * (1 - _LEAST_SPLIT),
        )
        candidates = (marks == FREE) & self.far & (self.mass > 0)
        if not candidates.any():
            candidates = marks == FREE
        ties = np.nan_to_num(quadratic.ties(radius.factor, radius.moments))
        branch = int(np.argmax(np.where(candidates, ties, -np.inf)))
        return Solution(float(radius.value * (1 + _LEAST_SPLIT)), witness.flat(), parameters, branch, work)
