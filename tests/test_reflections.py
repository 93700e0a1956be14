"""The median's wide search finds the narrow maxima that branch and bound proves to be the highest."""

import numpy as np
import pytest

import exactfl
from exactfl import Ellipsoid, Polytope, Problem

G = np.random.default_rng
CASES = {
    "box": (63, Polytope.box(6)),
    "even": (48, Polytope.box(6)),
    "wide box": (17, Polytope.box(40)),
    "facets": (31, Polytope(G(0).normal(size=(30, 10)))),
    "cross": (41, Polytope.cross(8)),
    "vertices": (31, Polytope.from_vertices(G(0).normal(size=(24, 8)))),
    "ball": (127, Ellipsoid.ball(5)),
    "flat": (63, Ellipsoid(factor=G(0).normal(size=(8, 6)))),
}


def problem(name, seed, outlier):
    K, S = CASES[name]
    X = G([seed, K]).standard_t(5, size=(K, S.d))
    X[: K // 10] *= outlier
    return Problem(X, S, K)


@pytest.mark.parametrize("outlier", [1, 1e4, 1e100])
@pytest.mark.parametrize("name", CASES)
def test_a_local_search_reaches_the_proved_value(name, outlier):
    """At a minimiser many maxima tie. Far from it, the blocks differ little beside their common offset."""
    subject = problem(name, 0, outlier)
    mu = subject.solve(threads=1).mu
    for distance in (0.01, 0.3, 5):
        point = mu + distance * np.cos(np.arange(len(mu)))
        local, proved = (subject.evaluate(point, search=search, threads=1) for search in ("local", "complete"))
        assert local.lower == pytest.approx(proved.upper, rel=1e-6)


def test_few_trees_are_begun_in_vain():
    results = [problem(name, seed, 1).solve(threads=1) for name in CASES for seed in (1, 2)]
    assert all(result.status == exactfl.Status.OPTIMAL for result in results)
    assert np.mean([result.statistics.searches for result in results]) < 1.8
