"""One matrix inequality in place of a core for each choice of blocks that a node allows.

Let b mark a choice: 1 on the kept blocks, 0 on the dropped ones, and 1 on `missing` of the free ones, which makes
K − t in all. A witness gives each block a weight ω ≥ 0, and each free block a multiplier λ. Suppose that

    q(b) = (Σ ω_k·b_k)² − ‖Σ ω_k·b_k·z_k‖² / r² − Σ λ_k·b_k·(1 − b_k)  >  0

for all real values of the free b_k that sum to `missing`. At a choice the last sum is 0, so the weights ω∘b have a
positive sum s and a norm below r·s. They are a core if they are within the caps.

With one middle block a direction may keep more than K − t blocks. It then keeps all the blocks of some choice.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from exactfl.certificate.format.opcodes import DROPPED, FREE, KEPT, OPCODE_BITS
from exactfl.errors import InvalidCertificate
from exactfl.numerics.compilation import kernel, step
from exactfl.numerics.enclosure import OUTWARD, ROUNDOFF
from exactfl.numerics.simd import LANES, Pointer, aligned, fma, load, padded, pointer, read_single, shift, splat, store

MAX_BLOCKS = 4096  # The check holds two K×K matrices.
HEADER, CODE_BITS = 2, 16  # Two scales, and then a word for each block that is not dropped: weight, multiplier.
LARGEST_CODE = (1 << CODE_BITS) - 1
LARGEST_SIGNED = LARGEST_CODE >> 1  # A multiplier's code is in two's complement.
_FLOOR = 2.0**-400
_GRID = 2.0**16  # Weights rounded to multiples of 1/_GRID add up exactly.

HOLDS, MALFORMED, NO_CHOICE, OVER_THE_CAP, INDEFINITE = range(5)
REASONS = {
    MALFORMED: "a semidefinite witness has the wrong length, a bad scale, or a multiplier on a kept block",
    NO_CHOICE: "a semidefinite witness is for a node that leaves no block to choose",
    OVER_THE_CAP: "a semidefinite witness has weights over the cap",
    INDEFINITE: "a semidefinite witness has a matrix that is not positive definite",
}


class Gram(NamedTuple):
    """Rows in units of the radius."""

    form: np.ndarray  # (K, padded K): mass_i·mass_j − <row_i, row_j>
    size: np.ndarray  # at least a row's norm plus its error
    error: np.ndarray
    mass: np.ndarray
    width: int
    trim: int


class EuclideanRows:
    """For all real w, ‖Σ w_k·mass_k·z_k‖_S / r ≤ (‖Σ w_k·rows_k‖₂ + Σ |w_k|·error_k) / radius.

    `mass` is 2^(−exponent), which may underflow to 0, and `size` is at least a row's norm plus its error.
    """

    def __init__(
        self, rows: np.ndarray, size: np.ndarray, error: np.ndarray, mass: np.ndarray, radius: float, trim: int
    ) -> None:
        self.rows, self.size, self.error, self.mass, self.radius, self.trim = rows, size, error, mass, radius, trim

    @cached_property
    @np.errstate(all="ignore")
    def gram(self) -> Gram:
        """A radius of 0 makes the sizes infinite or NaN, and then no witness holds."""
        K, width = self.rows.shape
        if K > MAX_BLOCKS:
            raise InvalidCertificate(f"a semidefinite witness is past the limit of {MAX_BLOCKS} blocks")
        rows, form = self.rows / self.radius, aligned(K, padded(K))
        form[:, :K] = np.outer(self.mass, self.mass) - rows @ rows.T
        size, error = self.size / self.radius * OUTWARD, self.error / self.radius * OUTWARD
        return Gram(form, size, error, np.ascontiguousarray(self.mass), width, self.trim)

    def check(self, words: np.ndarray, starts: np.ndarray, marks: np.ndarray) -> None:
        """Check the SEMIDEFINITE instructions at `starts`, whose nodes have the rows of `marks`."""
        if fault := _first_fault(self.gram, words, starts, marks, workspace_for(len(self.rows))):
            raise InvalidCertificate(REASONS[fault])


class Workspace(NamedTuple):
    free: np.ndarray  # the free blocks
    vectors: np.ndarray
    matrix: np.ndarray


def workspace_for(K: int) -> Workspace:
    return Workspace(np.zeros(K, np.int64), aligned(6, padded(K)), aligned(padded(K) ** 2))


@step
def read_witness(
    payload: Pointer, length: int, marks: Pointer, K: int, codes: Pointer, weights: Pointer, multipliers: Pointer
) -> bool:
    """Fill in each block's weight, its code and its multiplier, all exactly. False if the payload is malformed."""
    if length < HEADER:
        return False
    weight_scale, multiplier_scale = np.float64(read_single(payload, 0)), np.float64(read_single(payload, 1))
    at = HEADER
    for k in range(K):
        word = 0
        if marks[k] != DROPPED:
            if at == length:
                return False
            word, at = int(np.int64(payload[at])), at + 1
        if marks[k] == KEPT and word & LARGEST_CODE:
            return False
        codes[k] = word >> CODE_BITS
        signed = (word & LARGEST_SIGNED) - (word & (LARGEST_SIGNED + 1))
        weights[k], multipliers[k] = codes[k] * weight_scale, signed * multiplier_scale
    return bool(at == length and 0 < weight_scale < np.inf and 0 < multiplier_scale < np.inf)


@step
def within_caps(codes: Pointer, mass: np.ndarray, marks: Pointer, middle: int, missing: int, spare: Pointer) -> bool:
    """Is `middle` times the largest weight at most the sum over the lightest choice?"""
    heaviest, lightest, free = 0.0, 0.0, 0
    for k in range(len(mass)):
        weight = codes[k] * mass[k] * _GRID
        if codes[k]:
            heaviest = max(heaviest, np.ceil(weight), 1.0)
        if marks[k] == KEPT:
            lightest += np.floor(weight)
        elif marks[k] == FREE:
            spare[free], free = np.floor(weight), free + 1
    for i in range(free):
        if lightest >= middle * heaviest:
            break
        lighter = 0
        for j in range(free):
            lighter += (spare[j] < spare[i]) | ((spare[j] == spare[i]) & (j < i))
        lightest += spare[i] if lighter < missing else 0.0
    return lightest >= middle * heaviest


@step
def _eliminate_above(matrix: Pointer, order: int, stride: int, top: int) -> None:
    """Subtract from the four rows at `top` what all the factored rows above them contribute."""
    for column in range(top - top % LANES, order, LANES):
        at = top * stride + column
        first, second = load(matrix, at), load(matrix, at + stride)
        third, fourth = load(matrix, at + 2 * stride), load(matrix, at + 3 * stride)
        for k in range(top):
            factors, entries = shift(matrix, k * stride + top), splat(0.0) - load(matrix, k * stride + column)
            first, second = fma(splat(factors[0]), entries, first), fma(splat(factors[1]), entries, second)
            third, fourth = fma(splat(factors[2]), entries, third), fma(splat(factors[3]), entries, fourth)
        store(matrix, at, first)
        store(matrix, at + stride, second)
        store(matrix, at + 2 * stride, third)
        store(matrix, at + 3 * stride, fourth)


@step
def _cholesky_succeeds(matrix: Pointer, order: int, stride: int) -> bool:
    """Factor the upper triangle in place. Each entry is squared into a later pivot, so an overflow fails.

    The matrix has `stride` rows. What lies outside its upper triangle is worked on too, but reaches no pivot.
    """
    for j in range(order):
        row, top, first = shift(matrix, j * stride), j - j % 4, j - j % LANES
        if j == top:
            _eliminate_above(matrix, order, stride, top)
        pivot = row[j]
        for k in range(top, j):
            pivot -= matrix[k * stride + j] * matrix[k * stride + j]
        if not 0 < pivot < np.inf:
            return False
        reciprocal = splat(1 / np.sqrt(pivot))
        for column in range(first, order, LANES):
            rest = load(row, column)
            for k in range(top, j):
                rest = fma(splat(-matrix[k * stride + j]), load(matrix, k * stride + column), rest)
            store(row, column, rest * reciprocal)
    return True


# Write h = Σ_free b_k / missing, which is 1 where it matters, for each constant 1 in q. Then q(b) = bᵀMb over the f
# free blocks, and the claim is that M is positive definite. With the form F, weights a_k = ω_k/mass_k and
# p_i = Σ_kept a_k·F_ki,
#
#     M_ij = λ_i·[i = j] + a_i·a_j·F_ij + e_i + e_j
#     e_i = (a_i·p_i − λ_i/2) / missing + Σ_kept a_k·p_k / (2·missing²)
#
# Rounding. Take ‖b‖₂ = 1, so that h² and each b_k² are at most f, even with |b| for b. Let u be the roundoff,
# S = Σ a_k·size_k, E = Σ a_k·error_k and T = 2^−400 + (Σω)² + S² + 2·Σ|λ|.
#
# 1. The rows' errors add at most √f·E to a norm that is then at most √f·S, and so at most 2f·S·E to its square.
# 2. Expand bᵀMb into products of the inputs. Their absolute values sum to at most f·T, and each passes through fewer
#    than width + 2K + 16 roundings, in whatever order the sums are taken.
# 3. If Cholesky's method runs to its end on A, then RᵀR = A + Δ with |Δ| ≤ γ·|R|ᵀ|R|, where γ counts f + 4 roundings
#    (Higham, Accuracy and Stability of Numerical Algorithms, Theorem 10.3, with a reciprocal for each division).
#    So bᵀAb ≥ −γ·trace(RᵀR), as in Rump, Verification of positive definiteness, 2006. The trace of A is at most f·T.
#
# So M is positive definite if the method succeeds on M − margin·I, for margin = 2f·(S·E + (width + 3K + 20)·u·T).
# The spare factor 2 covers the terms of second order and the rounding of the margin and of its subtraction. It covers
# underflow too: the weights, which are below 2^144, cannot lift a loss of 2^−1074 to anywhere near u·T.
@step
def witness_fault(gram: Gram, payload: Pointer, length: int, marks: Pointer, workspace: Workspace) -> int:
    K, free, vectors, matrix = len(gram.mass), workspace.free, workspace.vectors, pointer(workspace.matrix)
    codes, weights, multipliers = pointer(vectors[0]), pointer(vectors[1]), pointer(vectors[2])
    along_kept, edge, free_weights = pointer(vectors[3]), pointer(vectors[4]), pointer(vectors[5])
    form, stride = pointer(gram.form), gram.form.shape[1]
    if not read_witness(payload, length, marks, K, codes, weights, multipliers):
        return MALFORMED
    f, missing, middle = 0, K - gram.trim, K - 2 * gram.trim
    for k in range(K):
        free[f] = k
        f, missing = f + (marks[k] == FREE), missing - (marks[k] == KEPT)
    if not 1 <= missing <= f:
        return NO_CHOICE
    if middle > 1 and not within_caps(codes, gram.mass, marks, middle, missing, edge):
        return OVER_THE_CAP

    for column in range(0, stride, LANES):
        store(along_kept, column, splat(0.0))
    size = error = mass = spread = 0.0
    for k in range(K):
        mass, spread = mass + weights[k] * gram.mass[k], spread + abs(multipliers[k])
        if weights[k]:
            size, error = size + weights[k] * gram.size[k], error + weights[k] * gram.error[k]
        if weights[k] and marks[k] == KEPT:
            for column in range(0, stride, LANES):
                part = fma(splat(weights[k]), load(form, k * stride + column), load(along_kept, column))
                store(along_kept, column, part)
    terms = _FLOOR + mass * mass + size * size + 2 * spread
    margin = 2 * f * (size * error * OUTWARD + (gram.width + 3 * K + 20) * ROUNDOFF * terms)

    constant = 0.0
    for k in range(K):
        if marks[k] == KEPT:
            constant += weights[k] * along_kept[k]
    for i in range(f):
        k = free[i]
        edge[i] = (weights[k] * along_kept[k] - multipliers[k] / 2) / missing
        edge[i], free_weights[i] = edge[i] + constant / (2 * missing * missing), weights[k]
    span = (f + LANES - 1) // LANES * LANES
    for i in range(f):
        row, source = shift(matrix, i * span), shift(form, free[i] * stride)
        store(row, i - i % LANES, splat(0.0))
        store(row, span - LANES, splat(0.0))
        for j in range(i, f):
            row[j] = edge[i] + edge[j] + free_weights[i] * free_weights[j] * source[free[j]]
        row[i] = row[i] + multipliers[free[i]] - margin
    return HOLDS if _cholesky_succeeds(matrix, f, span) else INDEFINITE


@kernel
def _first_fault(gram: Gram, words: np.ndarray, starts: np.ndarray, marks: np.ndarray, workspace: Workspace) -> int:
    for i in range(len(starts)):
        payload, length = shift(pointer(words), starts[i] + 1), int(np.int64(words[starts[i]]) >> OPCODE_BITS)
        fault = witness_fault(gram, payload, length, pointer(marks[i]), workspace)
        if fault:
            return fault
    return HOLDS
