"""The semidefinite rule at the edge of what it proves, against closed forms and the checker in rationals."""

import io
from fractions import Fraction

import numpy as np
import pytest
import reference_checker
from drafts import handmade, op, single, verify

from exactfl import InvalidCertificate
from exactfl.certificate.format.opcodes import CLOSE, SEMIDEFINITE, SUBSETS


def witnessed(Y, trim, radius, weights, multipliers, scales, **options):
    """The claim H(0) ≤ radius, by one witness at the root."""
    codes = [
        int(weight) << 16 | int(multiplier) % 65536 for weight, multiplier in zip(weights, multipliers, strict=True)
    ]
    witness = op(SEMIDEFINITE, 2 + len(codes), *single(scales[0]), *single(scales[1]), *codes)
    draft = handmade(Y, trim, radius, "tree", **options).changed(version=2)
    return draft.with_chunks([SUBSETS, 1, [witness, op(CLOSE)]])


def holds_exactly(draft):
    try:
        reference_checker.check(io.BytesIO(bytes(draft)))
    except reference_checker.Rejected:
        return False
    return True


def test_one_witness_proves_the_optimum_of_orthogonal_blocks(tmp_path):
    """Any 4 of 7 unit vectors have a mean of length 1/2."""

    def claim(radius):
        return witnessed(np.eye(7), 3, radius, [1] * 7, [1] * 7, (1 / 4, 1 / 4))

    verify(claim(Fraction(1, 2) + Fraction(1, 10**11)), tmp_path)
    assert holds_exactly(claim(Fraction(1, 2) + Fraction(1, 10**40)))
    for radius in (Fraction(1, 2), np.nextafter(0.5, 0), 0.4999):
        assert not holds_exactly(claim(radius))
        with pytest.raises(InvalidCertificate, match="not positive definite"):
            verify(claim(radius), tmp_path)


@pytest.mark.parametrize("seed", range(10))
def test_a_matrix_that_is_indefinite_by_one_unit_in_the_last_place_is_rejected(seed, tmp_path):
    """Bisection finds the two neighbouring floats between which the witness begins to hold."""
    rng = np.random.default_rng(seed)
    K, d = (5, 6, 7)[seed % 3], (2, 8)[seed % 2]
    Y, scale = rng.normal(size=(K, d)) + 1000 * (seed > 7), 2.0 ** rng.integers(-20, 20)
    witness = rng.integers(60000, 65536, K), rng.integers(30000, 32768, K), (scale / 65536, scale**2 / 32768)
    options = {"kind": "metric", "matrix": np.diag(rng.uniform(1, 3, d))} if seed % 4 == 3 else {}

    def claim(radius):
        return witnessed(Y, (K - 1) // 2, radius, *witness, **options)

    fails, holds = 1e-3, 1e5
    while np.nextafter(fails, np.inf) < holds:
        middle = (fails + holds) / 2
        fails, holds = (fails, middle) if holds_exactly(claim(middle)) else (middle, holds)
    assert 1e-3 < holds < 1e5
    with pytest.raises(InvalidCertificate, match="not positive definite"):
        verify(claim(fails), tmp_path)
    verify(claim(holds * (1 + 1e-7 + 1e-4 * (seed > 7))), tmp_path)


@pytest.mark.parametrize(("heaviest", "accepted"), [(250, True), (251, False)])
def test_the_cap_is_on_the_lightest_choice(heaviest, accepted, tmp_path):
    """Of 4 blocks with 2 in the middle, the lightest 3 weigh 500."""
    draft = witnessed(np.eye(4), 1, 100, [heaviest, 200, 200, 100], [1] * 4, (1 / 512, 1 / 16))
    assert holds_exactly(draft) == accepted
    if accepted:
        verify(draft, tmp_path)
    else:
        with pytest.raises(InvalidCertificate, match="over the cap"):
            verify(draft, tmp_path)
