"""The master problem in HiGHS, kept between solves so that each starts from the last basis."""

from __future__ import annotations

import highspy
import numpy as np

_OPTIONS: dict[str, bool | float | str] = {
    "output_flag": False,
    "solver": "simplex",
    "presolve": "off",
    "parallel": "off",
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
    "small_matrix_value": 1e-12,
}


def run_alone(model: highspy.Highs) -> highspy.HighsStatus:
    """Solve on one thread. A thread's scheduler keeps its first size and refuses others, so none is met or left."""
    model.setOptionValue("threads", 1)
    highspy.Highs.resetGlobalScheduler(False)
    try:
        return model.run()
    finally:
        highspy.Highs.resetGlobalScheduler(False)


class Highs:
    has_oracle = False  # A call to HiGHS costs more than the compiled oracle's whole solve.

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._model: highspy.Highs | None = None

    def master(
        self, slopes: np.ndarray, heights: np.ndarray, reach: float, seconds: float, walls: int = 0
    ) -> tuple[np.ndarray, np.ndarray] | None:
        if not (np.isfinite(slopes).all() and np.isfinite(heights).all()):
            return None
        for _ in range(1 + (self._model is not None)):  # A warm start that fails gets a cold one.
            if answer := self._solve(slopes, heights, reach, seconds, walls):
                return answer
            self.reset()
        return None

    def _solve(
        self, slopes: np.ndarray, heights: np.ndarray, reach: float, seconds: float, walls: int
    ) -> tuple[np.ndarray, np.ndarray] | None:
        (count, width), model, codes = slopes.shape, self._model, []
        if model is None:
            model = self._model = highspy.Highs()
            codes += [model.setOptionValue(name, value) for name, value in _OPTIONS.items()]
            codes.append(model.addVars(width + 1, np.full(width + 1, -np.inf), np.full(width + 1, np.inf)))
            codes.append(model.changeColCost(width, 1.0))
        old, columns = model.getNumRow(), np.arange(width + 1, dtype=np.int32)
        new, floor = np.column_stack([slopes[old:], -1.0 * (np.arange(old, count) >= walls)]), np.full(count, -np.inf)
        starts = np.arange(len(new), dtype=np.int32) * (width + 1)
        codes += [
            model.changeColsBounds(width, columns[:width], np.full(width, -reach), np.full(width, reach)),
            *(model.changeRowBounds(row, -np.inf, -heights[row]) for row in range(old)),
            model.addRows(
                len(new), floor[old:], -heights[old:], new.size, starts, np.tile(columns, len(new)), new.ravel()
            ),
            model.setOptionValue("time_limit", model.getRunTime() + seconds),  # Its clock adds up over runs.
            run_alone(model),
        ]
        if highspy.HighsStatus.kError in codes or model.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return None
        solution = model.getSolution()
        return np.array(solution.col_value[:width]), -np.array(solution.row_dual)

    def directions(self, order: int, facets: np.ndarray, middle: int, choices: list[np.ndarray]) -> list[np.ndarray]:
        return []
