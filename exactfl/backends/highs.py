"""The master problem in HiGHS, started from the cuts that are likely to be active."""

from __future__ import annotations

import highspy
import numpy as np

from exactfl.backends.program import MasterProgram
from exactfl.runtime import tuning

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


def _basis(rows: int, columns: int, active: np.ndarray) -> highspy.HighsBasis:
    """It may have the wrong size or be singular. HiGHS mends a basis that is marked as alien."""
    basis, status = highspy.HighsBasis(), highspy.HighsBasisStatus
    basis.col_status = [status.kBasic] * columns
    basis.row_status = [status.kUpper if tight else status.kBasic for tight in np.isin(np.arange(rows), active)]
    basis.alien = basis.valid = True
    return basis


class Highs:
    has_oracle = False  # A call to HiGHS costs more than the compiled oracle's whole solve.

    def master(self, program: MasterProgram, seconds: float) -> tuple[np.ndarray, np.ndarray] | None:
        slopes, heights, reach, walls, likely = program
        if not (np.isfinite(slopes).all() and np.isfinite(heights).all()):
            return None
        (count, width), model = slopes.shape, highspy.Highs()
        rows = np.column_stack([slopes, -1.0 * (np.arange(count) >= walls)])
        limits, columns = np.append(np.full(width, reach), np.inf), np.arange(width + 1, dtype=np.int32)
        entries = rows.size, np.arange(count, dtype=np.int32) * (width + 1), np.tile(columns, count), rows.ravel()
        codes = [
            *(model.setOptionValue(name, value) for name, value in (_OPTIONS | {"time_limit": seconds}).items()),
            model.addVars(width + 1, -limits, limits),
            model.changeColCost(width, 1.0),
            model.addRows(count, np.full(count, -np.inf), -heights, *entries),
        ]
        if len(likely) >= tuning.FEWEST_WARM_ROWS:
            model.setBasis(_basis(count, width + 1, likely))
        codes.append(run_alone(model))
        if highspy.HighsStatus.kError in codes or model.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return self.master(program._replace(likely=likely[:0]), seconds / 2) if len(likely) else None
        solution = model.getSolution()
        return np.array(solution.col_value[:width]), -np.array(solution.row_dual)

    def directions(self, order: int, facets: np.ndarray, middle: int, choices: list[np.ndarray]) -> list[np.ndarray]:
        return []
