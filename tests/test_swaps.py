"""The tabu search over choices of blocks, against brute force."""

import brute_force
import numpy as np
import pytest

from exactfl.certificate.geometry import geometry_of
from exactfl.certificate.geometry.view import View
from exactfl.search.batch.swaps import swap_search
from exactfl.search.scaled import ScaledProblem
from exactfl.sets import Ellipsoid


def search(Y, trim, floor=0.0):
    d = Y.shape[1]
    model = ScaledProblem(View(geometry_of(Ellipsoid.ball(d).description), Y, trim, np.zeros(d)), 2)
    found = swap_search(model.arrays, np.zeros((0, model.width)), floor / 4, 1, 2e6)
    return model.to_normalised(found.directions), 4 * found.values


@pytest.mark.parametrize(("K", "d", "trim"), [(9, 20, 4), (10, 4, 4), (11, 30, 2), (11, 3, 2), (3, 5, 0), (1, 2, 0)])
def test_it_finds_the_maximum_and_its_values_are_those_of_its_directions(K, d, trim):
    Y = np.random.default_rng([K, d]).standard_t(3, (K, d))
    directions, values = search(Y, trim)
    assert values.max() == pytest.approx(brute_force.value(Y, "factor", np.eye(d), trim, np.zeros(d)), rel=1e-6)
    assert np.linalg.norm(directions, axis=1) == pytest.approx(1)
    assert np.sort(-directions @ Y.T)[:, trim : K - trim].mean(axis=1) == pytest.approx(values)
    assert search(Y, trim, values.max() * (1 - 1e-9))[1].max() == pytest.approx(values.max())
    assert not len(search(Y, trim, values.max() * (1 + 1e-9))[1])


@pytest.mark.parametrize("trim", [4, 2])
def test_the_size_of_a_huge_block_does_not_matter(trim):
    Y = np.random.default_rng(0).normal(size=(9, 12))
    values = [search(Y * np.append(size, np.ones(8))[:, None], trim)[1].max() for size in (1e8, 1e200)]
    Y[0] *= 200
    assert values == pytest.approx([brute_force.value(Y, "factor", np.eye(12), trim, np.zeros(12))] * 2, rel=1e-2)


def test_blocks_at_the_point_give_nothing():
    assert not len(search(np.zeros((7, 3)), 3)[1])
