"""The two norms that the rows of a matrix M define, each the dual of the other."""

from __future__ import annotations

from typing import Any

import numpy as np

from exactfl.data.limits import MAX_POLYTOPE_ROWS
from exactfl.errors import SolverError
from exactfl.sets.base import Norm
from exactfl.sets.span import normalised

_PRODUCTS_AT_ONCE = 2**22
_ROWS_PER_ROUND = 100
_WORTH_COMPILING = 200  # So many programs go to the compiled simplex method first, as a call to HiGHS is slow.
_TOLERANCE = 1e-10


class LargestProduct(Norm):
    """‖M·x‖_∞: the norm of the hull of ±rows, and the gauge of the polytope with these facets."""

    def values(self, vectors: np.ndarray) -> np.ndarray:
        return np.abs(self._largest(vectors)[1])

    def subgradients(self, vectors: np.ndarray) -> np.ndarray:
        rows, products = self._largest(vectors)
        return np.sign(products)[:, None] * self.span.matrix[rows]

    def rough_values(self, vectors: np.ndarray) -> np.ndarray:
        return np.abs(vectors @ self.span.matrix[self.span.basis].T).max(axis=1, initial=0.0)

    def _largest(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, largest = np.empty(len(vectors), dtype=np.intp), np.empty(len(vectors))
        batch = _PRODUCTS_AT_ONCE // len(self.span.matrix)
        for start in range(0, len(vectors), batch):
            products = self.span.products(vectors[start : start + batch])
            rows[start : start + batch] = best = np.abs(products).argmax(axis=1)
            largest[start : start + batch] = products[np.arange(len(best)), best]
        return rows, largest


class LeastCombination(Norm):
    """min {‖c‖_1 : Mᵀc = x}: the gauge of the hull of ±rows, and the norm of the polytope with these facets.

    By duality it is max {<x, y> : ‖M·y‖_∞ ≤ 1}. In the basis's coordinates that is a cube cut by the other rows.
    """

    def values(self, vectors: np.ndarray) -> np.ndarray:
        coordinates, inside = self.span.coordinates(vectors)
        values = np.full(len(vectors), np.inf)
        values[inside] = np.vecdot(coordinates[inside], self._maximisers(coordinates[inside]))
        return values

    def subgradients(self, vectors: np.ndarray) -> np.ndarray:
        coordinates = self.span.coordinates_inside(vectors)
        return self.span.with_products(self._maximisers(coordinates))

    def rough_values(self, vectors: np.ndarray) -> np.ndarray:
        return np.abs(self.span.coordinates(vectors)[0]).sum(axis=1)

    def _maximisers(self, coordinates: np.ndarray) -> np.ndarray:
        points = np.sign(coordinates)
        cuts = self.span.other_rows
        cuts = cuts[np.abs(cuts).sum(axis=1) > 1 + _TOLERANCE]
        if not len(cuts):
            return points
        objectives = normalised(coordinates)[0]
        unsolved = np.flatnonzero(points.any(axis=1) & np.isfinite(objectives).all(axis=1))
        if len(unsolved) >= _WORTH_COMPILING and len(cuts) <= MAX_POLYTOPE_ROWS:
            from exactfl.sets.compiled import ATOMIC, checked_subgradients, compiled_norm

            norm = compiled_norm(ATOMIC, cuts.shape[1], np.vstack([np.eye(cuts.shape[1]), cuts]))
            points[unsolved], optimal = checked_subgradients(norm, objectives[unsolved])
            unsolved = unsolved[~optimal]
        if len(unsolved):
            program = _CutCube(cuts)
            points[unsolved] = [program.maximise(objective) for objective in objectives[unsolved]]
        return points


class _CutCube:
    """One warm HiGHS model of {y : ‖y‖_∞ ≤ 1, ‖cuts·y‖_∞ ≤ 1}. Of many cuts, it holds only those that have mattered."""

    def __init__(self, cuts: np.ndarray) -> None:
        import highspy

        self.cuts = cuts
        self.waiting = np.ones(len(cuts), dtype=bool)
        self.columns = np.arange(cuts.shape[1], dtype=np.int32)
        self.optimal, self.failed = highspy.HighsModelStatus.kOptimal, highspy.HighsStatus.kError
        self.model = highspy.Highs()
        self._set(output_flag=False, presolve="off", small_matrix_value=1e-12)
        ones = np.ones(len(self.columns))
        self._check(self.model.addVars(len(ones), -ones, ones))
        self._add(np.arange(min(len(cuts), _ROWS_PER_ROUND)))

    def maximise(self, objective: np.ndarray) -> np.ndarray:
        self._check(self.model.changeColsCost(len(self.columns), self.columns, -objective))
        while True:
            point = self._solve()
            heights = np.abs(self.cuts @ point)
            violated = np.flatnonzero(self.waiting & (heights > 1 + _TOLERANCE))
            if len(violated) == 0:
                return point / max(1.0, heights.max(), np.abs(point).max())
            self._add(violated[np.argsort(-heights[violated])[:_ROWS_PER_ROUND]])

    def _solve(self) -> np.ndarray:
        from exactfl.backends.highs import run_alone

        # A warm start, then cold ones. Nearly equal facets can make the tightest tolerance too tight.
        for tolerance in (_TOLERANCE, _TOLERANCE, 1e-9, 1e-8, 1e-7):
            self._set(primal_feasibility_tolerance=tolerance, dual_feasibility_tolerance=tolerance)
            run_alone(self.model)
            status = self.model.getModelStatus()
            if status == self.optimal:
                return np.array(self.model.getSolution().col_value)
            self.model.clearSolver()
        raise SolverError(f"HiGHS could not compute a norm of S: {self.model.modelStatusToString(status)}.")

    def _add(self, rows: np.ndarray) -> None:
        self.waiting[rows] = False
        entries, ones = self.cuts[rows].ravel(), np.ones(len(rows))
        starts = np.arange(0, len(entries), len(self.columns), dtype=np.int32)
        columns = np.tile(self.columns, len(rows))
        self._check(self.model.addRows(len(rows), -ones, ones, len(entries), starts, columns, entries))

    def _set(self, **options: Any) -> None:
        for name, value in options.items():
            self._check(self.model.setOptionValue(name, value))

    def _check(self, status: Any) -> None:
        if status == self.failed:
            raise SolverError("HiGHS refused the program for a norm of S.")
