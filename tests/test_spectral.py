"""The spectral rule and its search, against brute force and closed forms."""

from dataclasses import replace

import brute_force
import hard_problems
import numpy as np
import pytest

import exactfl
from exactfl.certificate.bounds import LowerBound, Point, UpperBound
from exactfl.certificate.format.opcodes import DROPPED, KEPT
from exactfl.certificate.geometry import geometry_of
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.spectral import LEAF, SpectralTree, Witness, child, root_marks
from exactfl.errors import InvalidCertificate
from exactfl.numerics.rationals import nearest, rational
from exactfl.search.relaxation.node import Relaxation
from exactfl.search.relaxation.tree import SpectralSearch
from exactfl.sets import Ellipsoid, FiniteSet, Polytope
from exactfl.storage.certificate import Certificate

CONVEX = [name for name in hard_problems.SETS if name not in ("finite", "axes")]


def view_of(Y, S, trim):
    return View(geometry_of(S.description), np.array(Y, float), trim, np.zeros(len(Y[0])))


def certificate_of(view, radius, tree):
    point = Point(view.mu, LowerBound(), UpperBound(rational(radius), "spectral", spectral=tree))
    return Certificate(view.block_means, view.trim, view.geometry.description, (point,), None)


def searched(view, budget):
    with np.errstate(all="ignore"):
        search = SpectralSearch(view)
        search.advance(budget)
        return search.proof()


@pytest.mark.parametrize("objective", ["median", "interquartile"])
@pytest.mark.parametrize("name", CONVEX)
def test_the_bound_is_above_brute_force_and_comes_down_to_it(name, objective, tmp_path):
    K = 5 + CONVEX.index(name) % 2
    trial = hard_problems.make_trial(3, set_name=name, objective=objective, rows="continuous", scale="plain", K=K, d=3)
    view = view_of(trial.X, trial.S(), trial.trim)
    value = brute_force.value(trial.X, trial.kind.replace("metric", "factor"), trial.matrix, trial.trim, view.mu)
    radius, tree = searched(view, 2e8)
    assert value * (1 - 1e-7) <= nearest(radius) <= value * 1.1
    certificate_of(view, radius, tree).save(tmp_path / "proof")
    assert exactfl.verify(tmp_path / "proof").upper == nearest(radius)
    exactfl.verify(certificate_of(view, *searched(view, 1e6)), checker="reference")
    with pytest.raises(InvalidCertificate, match="does not reach"):
        exactfl.verify(certificate_of(view, nearest(radius) * 0.998, tree))


@pytest.mark.parametrize("trim", [15, 7])
def test_the_root_is_tight_for_orthogonal_blocks(trim):
    """The best direction is equal on K − t blocks, or on the t + K − 2t highest, which are as many."""
    radius, _ = searched(view_of(np.eye(31), Ellipsoid.ball(31), trim), 1e7)
    assert 1 <= nearest(radius) * np.sqrt(31 - trim) < 1.01


def test_it_scales_and_the_size_of_huge_blocks_up_to_the_trim_does_not_matter():
    Y, radii = np.random.default_rng(0).normal(size=(21, 6)), []
    for scale, size in [(1.0, 1e6), (1e-200, 1e200), (1e100, 1e200)]:
        view = view_of(Y * np.repeat([size, 1.0], [10, 11])[:, None] * scale, Polytope.box(6), 10)
        radii.append(nearest(searched(view, 1e7)[0]) / scale)
    assert radii == pytest.approx([radii[0]] * 3, rel=0.05)


@pytest.mark.parametrize("S", [Ellipsoid.ball(4), Polytope.box(4), Polytope(np.vander(np.arange(6.0) / 4, 4))])
@pytest.mark.parametrize("trim", [4, 2])
def test_the_gradient_is_that_of_the_smoothed_radius(S, trim):
    rng = np.random.default_rng(1)
    Y = rng.normal(size=(9, 4)) * np.append(30, np.ones(8))[:, None]
    for view in (view_of(Y, S, trim), view_of(Y, Polytope.cross(4), trim)):
        relaxation, marks = Relaxation(view), child(child(root_marks(9, trim), 0, KEPT, trim), 1, DROPPED, trim)
        start = relaxation.solve(marks, None, 1, 0.1).parameters
        start, way = start + 0.05 * rng.normal(size=len(start)), 1e-5 * rng.normal(size=len(start))
        below, here, above = (relaxation._radius(start + side * way, marks, 0.1)[0] for side in (-1, 0, 1))
        assert here.gradient @ way == pytest.approx((above.smoothed - below.smoothed) / 2, rel=1e-3)


# The blocks 1, 1, 1 on a line have H = 1. With a = 1, λ = 3/2 and ν = 5/4, β = 2/3, c = 3, l = 2 and f = 0.
# So κ = 3/2 proves the radius 4/3.
def line(S=None, trim=1, radius=1.3334, branches=(LEAF,), leaves=1, shares=(), **changes):
    witness = Witness(np.ones(3), np.full(3, 1.5), np.array(shares), 1.25, 1.5)._replace(**changes)
    tree = SpectralTree(np.array(branches), np.tile(witness.flat(), (leaves, 1)))
    return certificate_of(view_of(-np.ones((3, 1)), S or Ellipsoid.ball(1), trim), radius, tree)


HONEST = [
    {},
    {"S": Polytope.cross(1)},
    {"S": Ellipsoid(metric=np.eye(1))},
    {"S": Polytope.box(1), "shares": [7.0]},
    {"S": Polytope([[1.0], [0.5]]), "shares": [1.0, 1e-6]},
]


@pytest.mark.parametrize("options", HONEST)
@pytest.mark.parametrize("checker", ["compiled", "reference"])
def test_a_witness_by_hand_proves_its_radius_and_no_less(options, checker):
    assert exactfl.verify(line(**options), checker=checker).upper == 1.3334
    with pytest.raises(InvalidCertificate, match=r"does not reach|reference checker rejects"):
        exactfl.verify(line(radius=1.3333, **options), checker=checker)


FORGERIES = [
    ("does not reach", {"radius": 0.0}),
    ("does not reach", {"radius": -2.0}),
    ("does not reach", {"split": 3.0, "radius": 100.0}),
    ("does not reach", {"weights": np.zeros(3), "radius": 100.0}),
    ("does not reach", {"S": Polytope([[1.0], [0.5]]), "shares": [1e-6, 1.0]}),
    ("out of range", {"split": -1.5}),
    ("out of range", {"multipliers": np.array([1.5, 1.5, -1.5])}),
    ("out of range", {"weights": np.array([1.0, 1.0, -1.0])}),
    ("out of range", {"threshold": np.nan}),
    ("out of range", {"S": Polytope([[1.0], [0.5]]), "shares": [2.0, -1.0]}),
    ("wrong length", {"S": Polytope.box(1)}),
    ("over the cap", {"trim": 0, "weights": np.array([1.0, 1.0, 1 - 2.0**-53]), "radius": 9.0}),
    ("finite set", {"S": FiniteSet(np.eye(1))}),
    ("one witness for each leaf", {"leaves": 2}),
    ("node open", {"branches": [0, LEAF], "radius": 9.0}),
    ("left over", {"branches": [LEAF, LEAF], "leaves": 2}),
    ("not free", {"branches": [0, 0, LEAF, LEAF, LEAF], "leaves": 3, "radius": 9.0}),
    ("not free", {"branches": [0, LEAF, 1, LEAF, LEAF], "leaves": 3, "radius": 9.0}),
    ("not free", {"branches": [-2, LEAF, LEAF], "leaves": 2, "radius": 9.0}),
]


@pytest.mark.parametrize(("reason", "options"), FORGERIES)
def test_forgeries_are_rejected(reason, options):
    with pytest.raises(InvalidCertificate, match=reason):
        exactfl.verify(line(**options))
    with pytest.raises(InvalidCertificate):
        exactfl.verify(line(**options), checker="reference")


def test_a_leaf_is_checked_with_its_own_marks():
    view = view_of(np.random.default_rng(2).normal(size=(7, 3)), Ellipsoid.ball(3), 3)
    radius, tree = searched(view, 2e8)
    honest = certificate_of(view, radius, tree)
    assert len(tree.witnesses) > 2 and exactfl.verify(honest)
    upper = replace(honest.points[0].upper, spectral=tree._replace(witnesses=tree.witnesses[::-1]))
    with pytest.raises(InvalidCertificate, match="does not reach"):
        exactfl.verify(replace(honest, points=(replace(honest.points[0], upper=upper),)))
