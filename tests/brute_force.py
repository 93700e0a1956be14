"""Independent truth for small, well-scaled problems (K ≤ 11, d ≤ 4): one program over all choices of blocks.

H(mu) ≤ r exactly when every set J of K − trim blocks has weights w, within [0, 1 / (K − 2·trim)] and summing to 1,
with ‖mu − Σ w_k Y_k‖_S ≤ r. Nothing of exactfl is used. `kind` says what `matrix` is:
"facets" {v : |Av| ≤ 1}, "vertices" conv(±rows), "factor" L·B_2, or "finite" {±rows}.
"""

from itertools import combinations

import clarabel
import numpy as np
from scipy import sparse
from scipy.optimize import linprog

KINDS = ("facets", "vertices", "factor", "finite")


def minimum(Y, kind, matrix, trim):
    """The least value of H."""
    Y = np.asarray(Y, dtype=float)
    return _least_radius(Y - np.median(Y, axis=0), kind, np.asarray(matrix, dtype=float), trim, moves=1.0)


def value(Y, kind, matrix, trim, mu):
    """H(mu)."""
    offsets = np.asarray(Y, dtype=float) - np.asarray(mu, dtype=float)
    return _least_radius(offsets, kind, np.asarray(matrix, dtype=float), trim, moves=0.0)


def _least_radius(Y, kind, matrix, trim, moves):
    """The least r over (r, m) with H(moves·m) ≤ r."""
    if kind == "finite":
        return _finite(Y, matrix, trim, moves)
    return {"facets": _facets, "vertices": _vertices, "factor": _factor}[kind](Y, matrix, trim, moves)


def _finite(Y, V, trim, moves):
    centres = np.sort(Y @ V.T, axis=0)[trim : len(Y) - trim].mean(axis=0)
    if not moves:
        return float(np.abs(centres).max())
    rows = np.column_stack([-np.ones(2 * len(V)), np.vstack([V, -V])])
    return _linear(A_ub=rows, b_ub=np.r_[centres, -centres], bounds=[(0, None)] + [(None, None)] * V.shape[1])


def _vertices(Y, V, trim, moves):
    # For each J: −r ≤ V(m − Yᵀw) ≤ r.
    kept, cap = _choices(Y, trim)
    signed = np.vstack([V, -V])
    rows = _repeat(np.column_stack([-np.ones(len(signed)), moves * signed]), -signed @ kept)
    sums = _repeat(np.zeros((1, 1 + Y.shape[1])), np.ones((len(kept), 1, kept.shape[2])))
    bounds = _bounds(Y.shape[1], [(0, cap)] * kept.shape[2], len(kept))
    return _linear(A_ub=rows, b_ub=np.zeros(rows.shape[0]), A_eq=sums, b_eq=np.ones(len(kept)), bounds=bounds)


def _facets(Y, A, trim, moves):
    # For each J, over (w, y⁺, y⁻): Yᵀw + Aᵀ(y⁺ − y⁻) = m, Σw = 1 and Σ(y⁺ + y⁻) ≤ r.
    kept, cap = _choices(Y, trim)
    count, d, size = kept.shape
    own = np.zeros((count, d + 1, size + 2 * len(A)))
    own[:, :d, :size], own[:, :d, size:], own[:, d, :size] = kept, np.hstack([A.T, -A.T]), 1
    shared = np.zeros((d + 1, 1 + d))
    shared[:d, 1:] = -moves * np.eye(d)
    lengths = np.tile(np.r_[np.zeros(size), np.ones(2 * len(A))], (count, 1, 1))
    return _linear(
        A_ub=_repeat(-np.eye(1, 1 + d), lengths),
        b_ub=np.zeros(count),
        A_eq=_repeat(shared, own),
        b_eq=np.tile(np.r_[np.zeros(d), 1], count),
        bounds=_bounds(d, [(0, cap)] * size + [(0, np.inf)] * (2 * len(A)), count),
    )


def _factor(Y, L, trim, moves):
    # In an orthonormal basis of the span of L, so that a flat set leaves no direction of m free.
    left, lengths, _ = np.linalg.svd(L, full_matrices=False)
    kept, cap = _choices(Y @ (left * lengths)[:, lengths > 1e-13 * lengths.max(initial=0)], trim)
    count, d, size = kept.shape
    # For each J, b − A·x lists 1 − Σw (zero), w and cap − w (non-negative), then (r, m − Yᵀw) (in the cone).
    own = np.zeros((count, 2 + 2 * size + d, size))
    own[:, : 1 + 2 * size] = np.vstack([np.ones(size), -np.eye(size), np.eye(size)])
    own[:, 2 + 2 * size :] = kept
    shared = np.vstack([np.zeros((1 + 2 * size, 1 + d)), -np.eye(1 + d)])[:, : 1 + d * bool(moves)]
    A = _repeat(shared, own)
    b = np.tile(np.r_[1, np.zeros(size), np.full(size, cap), np.zeros(1 + d)], count)
    cones = [clarabel.ZeroConeT(1), clarabel.NonnegativeConeT(2 * size), clarabel.SecondOrderConeT(1 + d)] * count
    return _conic(A, b, cones)


def _conic(A, b, cones):
    n = A.shape[1]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-10
    settings.reduced_tol_gap_abs = settings.reduced_tol_gap_rel = settings.reduced_tol_feas = 5e-9
    for step in (0.99, 0.9, 0.7, 0.5):  # Shorter steps get through where the optimum is degenerate.
        settings.max_step_fraction = step
        solution = clarabel.DefaultSolver(sparse.csc_matrix((n, n)), np.eye(1, n)[0], A, b, cones, settings).solve()
        if str(solution.status) in ("Solved", "AlmostSolved"):
            return max(solution.obj_val, 0.0)
    raise RuntimeError(f"Clarabel stopped with {solution.status}.")


def _choices(Y, trim):
    """The transposed block means of every J, as a count × d × (K − trim) array, and the cap on a weight."""
    K = len(Y)
    return Y[np.array(list(combinations(range(K), K - trim)))].transpose(0, 2, 1), 1 / (K - 2 * trim)


def _repeat(shared, own):
    """The rows of every J: `shared` on the common variables, and `own[J]` on the variables of J."""
    count = len(own)
    diagonal = sparse.bsr_matrix((np.ascontiguousarray(own), np.arange(count), np.arange(count + 1)))
    rows = sparse.hstack([sparse.csc_matrix(np.tile(shared, (count, 1))), diagonal.tocsc()], format="csc")
    rows.eliminate_zeros()
    return rows


def _bounds(d, own, count):
    return np.array([(0, np.inf)] + [(-np.inf, np.inf)] * d + own * count)


def _linear(**program):
    cost = np.eye(1, len(program["bounds"]))[0]
    tolerances = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10, "presolve": False}
    solution = linprog(cost, **program, method="highs-ds", options=tolerances)
    if not solution.success:
        raise RuntimeError(solution.message)
    return float(solution.fun)
