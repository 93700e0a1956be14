"""One small form of program, and its translation for each outside solver that the baseline uses."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import highspy
import numpy as np
from scipy import sparse

# A big-M row multiplies the integrality tolerance by M, so the solvers' default of 1e-6 or 1e-5 reports false cuts.
TOLERANCE = 1e-9


class OutOfTime(Exception):
    """The time cap was reached."""


class SolverFailed(Exception):
    """An outside solver gave no answer, for example because the model is too large for its licence."""


@dataclass(frozen=True)
class Program:
    """Maximise gain·x with rows·x ≤ limits and lower ≤ x ≤ upper.

    The first `in_ball` variables lie in the Euclidean unit ball, and the last `binaries` are 0 or 1.
    """

    gain: np.ndarray
    rows: np.ndarray
    limits: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    in_ball: int = 0
    binaries: int = 0

    @property
    def is_binary(self) -> np.ndarray:
        return np.arange(len(self.gain)) >= len(self.gain) - self.binaries


def highs_model(program: Program) -> Any:
    model: Any = highspy.Highs()
    model.setOptionValue("output_flag", False)
    for name in ("primal", "dual", "mip"):
        model.setOptionValue(f"{name}_feasibility_tolerance", TOLERANCE)
    columns = np.arange(len(program.gain))
    model.addVars(len(columns), program.lower, program.upper)
    model.changeColsCost(len(columns), columns, program.gain)
    model.changeObjectiveSense(highspy.ObjSense.kMaximize)
    if program.binaries:
        model.changeColsIntegrality(len(columns), columns, program.is_binary.astype(np.uint8))
    add_highs_rows(model, program.rows, program.limits)
    return model


def add_highs_rows(model: Any, rows: np.ndarray, limits: np.ndarray) -> None:
    packed = sparse.csr_array(rows)
    model.addRows(
        len(rows), np.full(len(rows), -np.inf), limits, packed.nnz, packed.indptr, packed.indices, packed.data
    )


def highs_optimum(model: Any) -> np.ndarray:
    """Solve a linear program, warm from the last solve."""
    for _ in ("warm", "cold"):
        model.run()
        if model.getModelStatus() == highspy.HighsModelStatus.kOptimal:
            return np.array(model.getSolution().col_value)
        model.clearSolver()
    raise SolverFailed("HiGHS did not solve a linear program.")


def feasible_by_highs(program: Program, seconds: float) -> np.ndarray | None:
    model = highs_model(program)
    model.setOptionValue("time_limit", seconds)
    model.setOptionValue("mip_max_improving_sols", 1)
    model.run()
    if model.getInfo().primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible:
        return np.array(model.getSolution().col_value)
    _expect_infeasible(model.getModelStatus().name, infeasible="kInfeasible", capped="kTimeLimit")
    return None


def feasible_by_scip(program: Program, seconds: float) -> np.ndarray | None:
    from pyscipopt import Model, quicksum

    model = Model()
    model.hideOutput()
    # SCIP's LP solver cannot go below 1e-10, and SCIP asks it for more than this when it meets trouble.
    model.setParams({"limits/time": seconds, "limits/solutions": 1, "numerics/feastol": 100 * TOLERANCE})
    x = [
        model.addVar(vtype="B" if binary else "C", lb=lower, ub=upper, obj=gain)
        for binary, lower, upper, gain in zip(
            program.is_binary, program.lower, program.upper, program.gain, strict=True
        )
    ]
    for row, limit in zip(program.rows, program.limits, strict=True):
        model.addCons(quicksum(row[j] * x[j] for j in np.flatnonzero(row)) <= limit)
    if program.in_ball:
        model.addCons(quicksum(entry * entry for entry in x[: program.in_ball]) <= 1)
    model.setMaximize()
    model.optimize()
    if model.getNSols():
        return np.array([model.getVal(entry) for entry in x])
    _expect_infeasible(model.getStatus(), infeasible="infeasible", capped="timelimit")
    return None


def feasible_by_gurobi(program: Program, seconds: float) -> np.ndarray | None:
    import gurobipy
    from gurobipy import GRB

    options = {"TimeLimit": seconds, "SolutionLimit": 1, "IntFeasTol": TOLERANCE, "FeasibilityTol": TOLERANCE}
    try:
        with gurobipy.Env(params={"OutputFlag": 0, **options}) as env, gurobipy.Model(env=env) as model:
            types = np.where(program.is_binary, GRB.BINARY, GRB.CONTINUOUS)
            x = model.addMVar(len(types), lb=program.lower, ub=program.upper, vtype=types)
            model.addConstr(sparse.csr_array(program.rows) @ x <= program.limits)
            if program.in_ball:
                model.addConstr(x[: program.in_ball] @ x[: program.in_ball] <= 1)
            model.setObjective(program.gain @ x, GRB.MAXIMIZE)
            model.optimize()
            if model.SolCount:
                return np.array(x.X)
            # The gain is bounded, so "infeasible or unbounded" means infeasible.
            status = GRB.INFEASIBLE if model.Status == GRB.INF_OR_UNBD else model.Status
    except gurobipy.GurobiError as error:
        raise SolverFailed(str(error)) from error
    _expect_infeasible(status, infeasible=GRB.INFEASIBLE, capped=GRB.TIME_LIMIT)
    return None


def _expect_infeasible(status: object, *, infeasible: object, capped: object) -> None:
    if status == capped:
        raise OutOfTime
    if status != infeasible:
        raise SolverFailed(f"The mixed-integer solver stopped with status {status}.")


# Each returns the first feasible point that it finds, or None once it has shown that there is none.
FIND_FEASIBLE: dict[str, Callable[[Program, float], np.ndarray | None]] = {
    "highs": feasible_by_highs,
    "scip": feasible_by_scip,
    "gurobi": feasible_by_gurobi,
}
