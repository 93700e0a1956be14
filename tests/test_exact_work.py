"""Rationals decide only what floats cannot, within a budget that the solver keeps to as well."""

from fractions import Fraction

import numpy as np
import pytest
import reference_checker as reference
from drafts import handmade, lower, narrow, op, verify, wide
from reference_checker import ANCHOR, CLOSE
from verdicts import second_checker_fault

import exactfl
from exactfl import InvalidCertificate, Polytope, Problem
from exactfl.certificate.geometry import GEOMETRIES, facets
from exactfl.certificate.geometry import base as geometry
from exactfl.certificate.geometry import metric as metrics
from exactfl.certificate.geometry.factor import FactorGeometry
from exactfl.certificate.rules import bracket, directions, members, terms
from exactfl.numerics import rationals

D = geometry.SMALL_DIMENSION + 2
KINDS = ("facets", "vertices", "factor", "metric", "finite")
RULES = ("lower", "minimum", "norms", "mirror", "nearby", "members", "core", "anchor")
CASES = [
    (kind, rule)
    for kind in KINDS
    for rule in RULES
    if rule not in (("core", "anchor") if kind == "finite" else ("members",))
]
FAR = 10**9
exact = np.frompyfunc(Fraction, 1, 1)


def forbid(monkeypatch, *targets):
    for owner, name in targets:
        monkeypatch.setattr(owner, name, lambda *_, name=name, **__: pytest.fail(f"{name} was called"))


def no_budget(monkeypatch):
    monkeypatch.setattr(rationals, "_WORK_PER_WORD", 0)
    monkeypatch.setattr(bracket, "BOUND_ALLOWANCE", 0)
    monkeypatch.setattr(terms, "_EXACT_ALLOWANCE", 0)


class Claims:
    """The blocks are ±y. Every rule gives ‖y‖ or a simple multiple of it, which `draft` scales by a factor."""

    def __init__(self, kind, matrix=None):
        rng = np.random.default_rng(0)
        matrix = rng.normal(size=(D, D)) if matrix is None else matrix
        self.kind, self.y = kind, rng.normal(size=D)
        self.matrix = np.round(8 * matrix) @ np.round(8 * matrix).T if kind == "metric" else matrix
        M, y = exact(self.matrix), exact(self.y)
        native = y @ np.array(reference.inverse(M.tolist())) if kind == "facets" else M @ y
        top = int(np.argmax(abs(native)))
        if kind == "facets":
            self.norm, self.worst = sum(abs(native)), np.sign(native)
        elif kind in ("factor", "metric"):
            self.worst = native if kind == "factor" else y
            self.norm = reference.root(native @ self.worst)
        else:
            self.norm, self.worst = abs(native[top]), np.eye(D)[top] * int(np.sign(native[top]))
        self.members = [top] * (kind == "finite")
        self.worst = self.worst[self.members] if self.members else self.worst

    def _made(self, Y, value, rule="norms", **fields):
        return handmade(Y, 0, value, rule, kind=self.kind, matrix=self.matrix, **fields)

    def draft(self, rule, strength):
        """True for a strength below 1, and false above it."""
        upper, y = self.norm / strength, self.y
        if rule == "lower":
            return self._made([-y], FAR).changed(lower=lower(self.norm * strength, [self.worst], self.members))
        if rule == "minimum":  # The median of two blocks is their mean, so the minimum is 0.
            claim = lower(max(strength - 1, 0), [self.worst, -self.worst], 2 * self.members)
            return self._made([-y, y], FAR).changed(minimum=claim)
        if rule == "mirror":
            return self._made([y], upper, rule, partners=[0])
        if rule == "nearby":
            draft = self._made([y], 0, mu=y)
            draft.claim["points"] += self._made([y], upper, rule, source=0).claim["points"]
            return draft
        if rule == "core":
            return self._made([y], upper, "tree").with_chunks([0, 1, [narrow(0), op(CLOSE)]])
        if rule == "anchor":
            axis = 1 + 2 * D * (self.kind == "facets")
            faces = [wide((axis, 1.0), opcode=ANCHOR), op(CLOSE), wide((axis + 1, 1.0), opcode=ANCHOR), op(CLOSE)]
            draft = self._made([0 * y], FAR, "tree", frame=[y]).with_chunks([1, 2, faces])
            return draft.changed(radius=lower(upper)["value"], residual="1/1")
        return self._made([y], upper, rule)


@pytest.mark.parametrize(("kind", "rule"), CASES)
def test_floats_confirm_and_refute_every_rule(kind, rule, tmp_path, monkeypatch):
    claims, margin = Claims(kind), Fraction(1, 10**12)
    forbid(
        monkeypatch,
        (GEOMETRIES[kind], "normalised_exactly"),
        (directions, "heights_exactly"),
        (members, "heights_exactly"),
    )
    verify(claims.draft(rule, 1 - margin), tmp_path)
    with pytest.raises(InvalidCertificate, match=r"do not prove|does not reach|exceeds the radius"):
        verify(claims.draft(rule, 1 + margin), tmp_path)


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize(("kind", "rule"), CASES)
def test_rationals_decide_inside_the_margin_without_an_inverse(kind, rule, diagonal, tmp_path, monkeypatch):
    claims, margin = Claims(kind, np.diag(np.arange(1.0, D + 1) / 3) if diagonal else None), Fraction(1, 2**120)
    if diagonal:
        no_budget(monkeypatch)
    if diagonal or kind == "facets":
        monkeypatch.setattr(GEOMETRIES[kind], "exact_map", None)
    verify(claims.draft(rule, 1 - margin), tmp_path)
    with pytest.raises(InvalidCertificate, match=r"do not prove|does not reach|exceeds the radius"):
        verify(claims.draft(rule, 1 + margin), tmp_path)


@pytest.mark.parametrize("rule", ["lower", "norms", "mirror", "nearby", "core", "anchor"])
def test_a_claim_inside_the_margin_is_refused_past_the_budget(rule, tmp_path, monkeypatch):
    no_budget(monkeypatch)
    with pytest.raises(InvalidCertificate, match="limit on exact work"):
        verify(Claims("facets").draft(rule, 1), tmp_path)


def test_the_budget_refuses_a_large_system_before_solving_it(tmp_path, monkeypatch):
    monkeypatch.setattr(rationals, "fmpz_mat", None)
    matrix = np.random.default_rng(0).normal(size=(300, 300))
    with pytest.raises(InvalidCertificate, match="limit on exact work"):
        verify(handmade([matrix[0]], 0, 1, kind="facets", matrix=matrix), tmp_path)


@pytest.mark.parametrize("transposed", [False, True])
def test_a_linear_system_is_solved_exactly(transposed):
    rng = np.random.default_rng(1)
    matrix = np.ldexp(rng.normal(size=(6, 6)), rng.integers(-300, 300, (6, 6))) * (rng.random((6, 6)) < 0.8)
    rights = rationals.exactly(rng.normal(size=(3, 6)) * [[1], [0], [1]]) / np.arange(3, 9).astype(object)
    solved = rationals.LinearSystem(matrix).solve(rights, rationals.Budget(), transposed=transposed)
    assert (solved.dot(rationals.exactly(matrix if transposed else matrix.T)) == rights).all()


def test_only_the_blocks_that_may_be_in_the_middle_are_worked_out(tmp_path, monkeypatch):
    seen, norms_exactly = [], FactorGeometry.norms_exactly
    monkeypatch.setattr(
        FactorGeometry, "norms_exactly", lambda *given: seen.append(len(given[1])) or norms_exactly(*given)
    )
    verify(handmade([*range(50), *[50] * 9, *range(51, 101)], 54, 50), tmp_path)
    assert seen == [1]


def flat_metric(change=0.0):
    factor = np.random.default_rng(0).integers(-9, 10, (D, D - 3)).astype(float)
    metric = factor @ factor.T
    metric[-1, -1] += change
    return handmade(np.zeros((1, D)), 0, 0, kind="metric", matrix=metric).changed(basis=range(D - 3))


def test_a_false_rank_is_refuted_without_a_solve(tmp_path, monkeypatch):
    forbid(monkeypatch, (metrics, "LinearSystem"))
    with pytest.raises(InvalidCertificate, match="rank is not the size"):
        verify(flat_metric(2.0**-40), tmp_path)


def test_a_rank_is_proved_by_a_solve_and_not_by_a_prime(tmp_path, monkeypatch):
    monkeypatch.setattr(metrics, "modular_rank", lambda _: 0)
    verify(flat_metric(), tmp_path)
    with pytest.raises(InvalidCertificate, match="rank is not the size"):
        verify(flat_metric(2.0**-40), tmp_path)


def test_a_rank_has_a_budget_that_zero_and_repeated_rows_do_not_need(tmp_path, monkeypatch):
    no_budget(monkeypatch)
    monkeypatch.setattr("exactfl.certificate.geometry.metric._RANK_ALLOWANCE", 0)
    metric = [[2, 1, 2, 0], [1, 3, 1, 0], [2, 1, 2, 0], [0, 0, 0, 0]]
    verify(handmade(np.zeros((1, 4)), 0, 0, kind="metric", matrix=metric).changed(basis=[0, 1]), tmp_path)
    with pytest.raises(InvalidCertificate, match="rank is past the limit on exact work"):
        verify(flat_metric(), tmp_path)


@pytest.mark.filterwarnings("ignore:The solver could not close")
@pytest.mark.parametrize("thinness", [1, 1e-10])
@pytest.mark.parametrize("K", [1, 2, 3, 4])
@pytest.mark.parametrize("budget", [True, False])
def test_the_solver_claims_only_what_the_budget_lets_the_checker_confirm(K, thinness, budget, monkeypatch):
    if not budget:
        no_budget(monkeypatch)
    rng = np.random.default_rng(K)
    A = rng.normal(size=(D + K % 2, D))
    A[:, -1] = A[:, 0] + thinness * A[:, -1]
    problem = Problem(rng.normal(size=(K, D)), Polytope(A, rng.uniform(1, 2, len(A))), K)
    result, points = problem.solve(), rng.normal(size=(3, D))
    for outcome in result, problem.evaluate(points[0]), exactfl.audit(result, points, time_limit=0):
        exactfl.verify(outcome.certificate)
    if budget or thinness == 1:
        assert result.status == "optimal"
    else:  # Floats alone cannot reach tol on so thin a set, and the status must say so.
        assert (result.status == "optimal") == (result.gap <= 1e-9 * result.upper + result.resolution)
        assert result.gap <= np.spacing(np.abs(result.mu)) @ list(map(problem.S.norm, np.eye(D)))


@pytest.mark.parametrize("K", [2, 3, 8, 9])
def test_an_exact_solve_is_confirmed_by_linear_systems(K, monkeypatch):
    for module in facets, terms:
        monkeypatch.setattr(module, "SMALL_DIMENSION", 0)
    rng = np.random.default_rng(K)
    result = exactfl.solve(rng.normal(size=(K, 3)), Polytope(rng.normal(size=(5, 3)), [1, 2, 3, 4, 5]), K, exact=True)
    assert exactfl.verify(result.certificate).exact_lower == result.exact_value
    assert second_checker_fault(result) is None
