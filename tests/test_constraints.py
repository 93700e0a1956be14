"""Constraints on mu, against brute force and closed forms."""

import io
import pickle
from fractions import Fraction

import constrained
import hard_problems
import numpy as np
import pandas as pd
import pytest
import reference_checker
from drafts import handmade, lower, text, verify
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint

import exactfl
from exactfl import Ellipsoid, FiniteSet, InvalidArgument, InvalidCertificate, Polytope, Problem

INF = np.inf
SHARES = [Bounds(0, INF), LinearConstraint(np.ones(3), 1, 1)]
Y = np.random.default_rng(0).normal(size=(7, 3))
SETS = Polytope.box(3), Polytope.cross(3), Ellipsoid.ball(3), FiniteSet.axes(3)


def case(name, shape, **options):
    seed = 10 * hard_problems.SETS.index(name) + constrained.SHAPES.index(shape)
    trial = hard_problems.make_trial(seed, set_name=name, **options)
    constraints = constrained.constraints_for(shape, trial.X, np.random.default_rng(seed))
    return trial, constraints, (trial.X, trial.kind.replace("metric", "factor"), trial.matrix, trial.trim, constraints)


@pytest.mark.parametrize("shape", constrained.SHAPES[:-1])
@pytest.mark.parametrize("name", hard_problems.SETS)
def test_the_minimum_is_that_of_brute_force(name, shape):
    trial, constraints, plain = case(name, shape, scale="plain", rows="continuous", K=6, d=3)
    exact = trial.kind not in ("factor", "metric") and shape in ("shares", "degenerate")
    result = hard_problems.solve(trial, constraints=constraints, exact=exact)
    assert hard_problems.fault(trial, result, brute=False) is None
    assert result.upper == pytest.approx(constrained.minimum(*plain), abs=2e-6)
    stated = result.problem.constraints
    assert ((stated.lower[:3] <= result.mu) & (result.mu <= stated.upper[:3])).all()
    if shape == "shares":
        exactfl.verify(result.certificate, problem=result.problem, checker="reference")


@pytest.mark.parametrize("scale", ["scaled", "shifted", "outliers", "units"])
@pytest.mark.parametrize("name", hard_problems.SETS)
def test_awkward_scales_are_solved(name, scale):
    trial, constraints, _ = case(name, "shares" if scale != "units" else "box", scale=scale, K=7, d=3)
    assert hard_problems.fault(trial, hard_problems.solve(trial, constraints=constraints), brute=False) is None


@pytest.mark.parametrize("shape", ["positive", "shares", "rows"])
@pytest.mark.parametrize("name", hard_problems.SETS)
def test_a_range_is_that_of_brute_force(name, shape):
    trial, constraints, plain = case(name, shape, scale="plain", rows="continuous", K=5, d=3)
    v = np.array([1.0, -2.0, 0.5])
    found = hard_problems.solve(trial, constraints=constraints).minimizer_range(v, excess=0.25, tol=1e-7, threads=1)
    truth = [sign * constrained.extent(*plain, sign * v, found.level) for sign in (-1, 1)]
    assert (found.status, list(found)) == ("optimal", pytest.approx(truth, rel=1e-4, abs=1e-4))


def test_one_block_gives_its_projection_onto_the_simplex():
    result = exactfl.solve([[1.0, 0.5, -2.0]], Ellipsoid.ball(3), 1, constraints=SHARES, tol=1e-12)
    assert result.mu == pytest.approx([0.75, 0.25, 0.0], abs=1e-5)
    assert result.mu[2] == 0
    assert result.lower <= np.sqrt(4.125) <= result.upper


def test_an_exact_optimum_is_exactly_feasible():
    result = exactfl.solve([[0, 0, 0]], Polytope.cross(3), 1, constraints=SHARES, exact=True)
    assert (result.exact_mu, result.exact_value) == ((Fraction(1, 3),) * 3, Fraction(1, 3))


@pytest.mark.parametrize("S", [Ellipsoid(factor=[[1.0], [0.0]]), Polytope.from_vertices([[1, 0]]), FiniteSet([[1, 0]])])
def test_a_coordinate_that_the_set_cannot_see_moves_to_meet_a_constraint(S):
    far = LinearConstraint([1, 1], 1e12, INF)
    free = exactfl.solve([[1, 0], [2, 0], [3, 0]], S, 3, constraints=far)
    assert (free.status, free.mu[0]) == ("optimal", pytest.approx(2))
    assert list(free.minimizer_range([0, 1])) == [pytest.approx(1e12 - 2, abs=1e-3), INF]
    held = exactfl.solve([[1, 0], [2, 0], [3, 0]], S, 3, constraints=[far, Bounds(-INF, [INF, 1e12 - 7])])
    assert (held.status, held.upper, held.mu[1]) == ("optimal", pytest.approx(5), 1e12 - 7)


@pytest.mark.parametrize("S", SETS)
def test_every_way_to_solve_agrees(S, tmp_path):
    problem = pickle.loads(pickle.dumps(Problem(Y, S, 7, constraints=SHARES)))
    result, free = problem.solve(), exactfl.solve(Y, S, 7)
    assert result.lower > free.upper
    starts = free, [9, -9, 9], problem.evaluate(free.mu), problem.solve(time_limit=0), problem.solve(search="local")
    others = [problem.solve(start=start) for start in starts]
    others += [problem.solve(solver="CLARABEL"), *(problem.solve(checkpoint=tmp_path / "proof") for _ in range(2))]
    for other in others:
        assert exactfl.verify(other.certificate, problem=problem).upper == pytest.approx(result.upper, rel=1e-8)
    assert result.to_cvxpy().solve("CLARABEL") == pytest.approx(result.upper, rel=1e-6)
    assert exactfl.solve(Y, S, 7, start=result).upper == pytest.approx(free.upper, rel=1e-8)
    with pytest.raises(InvalidArgument, match="other constraints"):
        free.problem.solve(checkpoint=tmp_path / "proof")


@pytest.mark.filterwarnings("ignore:.*nearly flat")
@pytest.mark.parametrize("seed", [264, 296, 328, 502, 544, 618, 670, 809, 816, 1068, 1364, 1502, 1937, 2029])
def test_walls_that_floats_cannot_separate_are_solved(seed):
    """These have columns in wild units, a thin or flat ellipsoid, or H exactly 0 along a null space."""
    rng, trial = np.random.default_rng(seed), hard_problems.make_trial(seed, scale="plain" if seed % 2 else None)
    constraints = constrained.constraints_for(constrained.SHAPES[rng.integers(9)], trial.X, rng)
    assert hard_problems.fault(trial, hard_problems.solve(trial, constraints=constraints), brute=False) is None


def test_a_wide_ball_leaves_the_span_of_the_blocks():
    X = np.random.default_rng(1).normal(size=(5, 40))
    for constraints in ([Bounds(0, INF)], [LinearConstraint(np.ones(40), 30, 30)]):
        result = exactfl.solve(X, Ellipsoid.ball(40), 5, constraints=constraints)
        truth = constrained.minimum(X, "factor", np.eye(40), 2, constraints)
        assert (result.status, result.upper) == ("optimal", pytest.approx(truth, rel=1e-6))


@pytest.mark.parametrize("S", SETS)
def test_an_audit_reports_an_infeasible_estimate(S, tmp_path):
    result, free = exactfl.solve(Y, S, 7, constraints=SHARES), exactfl.solve(Y, S, 7)
    result.certificate.save(tmp_path / "proof")
    for source in (result, tmp_path / "proof"):
        report = exactfl.audit(source, [result.mu, [1, 0, 0], [-0.25, 0.5, 0.75], free.mu])
        assert report.feasible.tolist() == [True, True, False, False]
        assert report.violation[:3] == pytest.approx([0, 0, 0.25])
        assert report.excess_lower[3] <= free.upper - result.lower
        assert free.lower - result.upper <= report.excess_upper[3] < 0
        assert report.relative_lower[3] == pytest.approx(free.upper / result.upper - 1, abs=1e-5)
        assert report.minimum_lower <= result.upper <= report.minimum_upper * (1 + 1e-9)
        assert "infeasible, by" in repr(report)
        assert exactfl.verify(report.certificate).violation.tolist() == report.violation.tolist()


def test_labels_are_aligned_in_tuples_and_in_verify():
    frame, A = pd.DataFrame(Y, columns=list("abc")), pd.DataFrame([[1, 2, 3], [0, 0, 1]], ["x", "y"], list("cab"))
    labelled = [(pd.Series({"c": 1, "b": 0, "a": -1}), INF), (A, -INF, pd.Series({"y": 5, "x": -1}))]
    plain = [Bounds([-1, 0, 1]), LinearConstraint(sparse.csr_array([[2, 3, 1], [0, 1, 0]]), ub=[-1, 5])]
    result = exactfl.solve(frame, SETS[0], 7, constraints=labelled)
    exactfl.verify(result.certificate, problem=Problem(frame, SETS[0], 7, constraints=plain))
    S = Polytope(pd.DataFrame(np.eye(3), columns=list("abc")))
    claim = exactfl.verify(result.certificate, problem=Problem(frame[list("cba")], S, 7, constraints=labelled))
    assert claim.constraints.matrix[0].tolist() == [1, 3, 2]
    assert "constraints=5" in repr(claim)
    for other in (None, plain[:1], SHARES):
        with pytest.raises(InvalidCertificate, match="other constraints"):
            exactfl.verify(result.certificate, problem=Problem(frame, SETS[0], 7, constraints=other))


@pytest.mark.parametrize(
    ("constraints", "reason"),
    [
        (Bounds([0, 2, 0], 1), r"infeasible: no number lies from 2.0 to 1.0, for the bounds on mu\[1\]"),
        ([Bounds(0.5), SHARES[1]], "infeasible.* misses by 0.5: row 0 of the constraints' matrix; the bounds on mu"),
        (LinearConstraint([[1, 1, 0], [2, 2, 0]], [1, -INF], [INF, 1]), "infeasible"),
        (LinearConstraint([0, 0, 0], 1, 2), "infeasible"),
        (LinearConstraint([[1, 0, 0], [0, 1, 0], [1, 1, 0]], *[[0.1, 0.2, 0.3]] * 2), "misses by 2.78e-17.*rounding"),
        (LinearConstraint([1e-300, 0, 0], 1e300), "past 1e307"),
        (Bounds([0, 0]), "one number or 3"),
        (Bounds(np.nan), "no NaN"),
        (LinearConstraint([1, 1]), "3 entries"),
        (LinearConstraint([1, INF, 0]), "matrix"),
        (LinearConstraint(np.ones((10_001, 3)), 0), "past the limit"),
        (NonlinearConstraint(sum, 0, 1), "not NonlinearConstraint"),
        ([(0, 1)] * 3, "Bounds"),
        ({"type": "eq"}, "not dict"),
    ],
)
@pytest.mark.parametrize("S", SETS[2:])
def test_bad_constraints_are_refused(constraints, reason, S):
    with pytest.raises(InvalidArgument, match=reason):
        exactfl.solve(Y, S, 7, constraints=constraints)


def test_a_conflict_among_many_rows_is_found():
    A = np.random.default_rng(0).normal(size=(400, 12))
    with pytest.raises(InvalidArgument, match=r"infeasible.*and 7 more"):
        exactfl.solve(np.zeros((1, 12)), Ellipsoid.ball(12), 1, constraints=LinearConstraint(A, ub=-1))


def test_a_result_prints_how_many_constraints_it_has():
    for limits, ending in ((None, "axes(2)"), (([0, -np.inf], np.inf), ", 1 constraint"), ((0, 1), ", 2 constraints")):
        assert f"{ending}\n" in repr(exactfl.solve([[1, 2]], exactfl.FiniteSet.axes(2), K=1, constraints=limits))


def test_constraints_that_limit_nothing_are_none():
    assert Problem(Y, SETS[0], 7, constraints=[Bounds()]).constraints is None


def pressed(multipliers=(0, 0, 1), directions=((1, 1),), value=2, mu=(2, 2), sides=(4, INF), kind="vertices", **more):
    """One block at 0, with x + y ≥ 4. The largest coordinate is then at least 2."""
    minimum = lower(value, directions, **more) | {"multipliers": list(map(text, multipliers))}
    return handmade([[0, 0]], 0, 9, kind=kind, mu=mu).changed(
        version=2,
        minimum=minimum,
        constraints=np.ones((1, 2)),
        sides=np.array([[-INF, -INF, sides[0]], [INF, INF, sides[1]]], float),
    )


HAIR = Fraction(1, 2**100)
MEMBERS = {"kind": "finite", "directions": [[1], [1]], "members": [0, 1]}
FORGERIES = {
    "do not prove the lower bound": [
        pressed(value=2 + HAIR),
        pressed(value=2 + HAIR, mu=(3, 4)),
        pressed(value=2 + HAIR, **MEMBERS),
        pressed(multipliers=()),
        pressed().changed(version=1),
    ],
    "do not sum to the multiples": [
        pressed(directions=[(1, 1 + HAIR)], value=1),
        pressed(directions=[(1, 0)], kind="facets"),
        pressed(multipliers=(0, 0, 1 + HAIR), **MEMBERS),
    ],
    "a side that its constraint does not have": [pressed((1, 1, 0)), pressed((0, 0, -1), [(-1, -1)], 0)],
    "is not feasible": [pressed(mu=(2, 2 - HAIR)), pressed(sides=(4, 3))],
    "not those of a constrained minimum": [
        pressed(multipliers=(0, 1)),
        pressed().changed(lower=pressed().claim["minimum"]),
    ],
    "the constraints are malformed": [
        *(pressed(sides=sides) for sides in ((np.nan, INF), (INF, INF), (4, np.nan))),
        *(pressed().changed(constraints=matrix) for matrix in ([[1, INF]], [[1, 1, 1]], [1, 1])),
        pressed().changed(sides=np.zeros(3)),
    ],
}


@pytest.mark.parametrize("checker", ["compiled", "reference"])
@pytest.mark.parametrize("options", [{}, {"mu": (3, 4)}, MEMBERS, {"kind": "facets", "value": 4}, {"sides": (4, 4)}])
def test_multipliers_by_hand_prove_their_bound(options, checker, tmp_path):
    assert verify(pressed(**options), tmp_path, checker=checker).lower == options.get("value", 2)


@pytest.mark.parametrize(("reason", "n"), [(reason, n) for reason in FORGERIES for n in range(len(FORGERIES[reason]))])
def test_a_forgery_is_rejected(reason, n, tmp_path):
    with pytest.raises(InvalidCertificate, match=reason):
        verify(FORGERIES[reason][n], tmp_path)
    with pytest.raises(reference_checker.Rejected):
        reference_checker.check(io.BytesIO(bytes(FORGERIES[reason][n])))


def test_a_stack_and_a_benchmark_mark_each_infeasible_estimate():
    result = exactfl.solve(np.random.default_rng(0).normal(size=(7, 2)), Polytope.box(2), 7, constraints=Bounds(1))
    assert "2 (1 infeasible)" in repr(exactfl.audit(result, [[0.75, 1], [1, 1]]))
    table = exactfl.benchmark({"outside": lambda _: [0.75, 1], "inside": lambda _: [1, 1]}, [result])
    assert [row.note for row in table.rows] == ["infeasible, by 0.25", ""]
