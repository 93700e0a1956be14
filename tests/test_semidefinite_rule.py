"""The semidefinite rule on witnesses whose least radius is known in closed form."""

from fractions import Fraction

import numpy as np
import pytest
from drafts import handmade, op, verify

from exactfl import InvalidCertificate
from exactfl.certificate.format.opcodes import CLOSE, SUBSETS
from exactfl.certificate.rules.semidefinite import encode_witness


def test_one_witness_proves_the_optimum_of_orthogonal_blocks(tmp_path):
    """Any 4 of 7 unit vectors have a mean of length 1/2."""
    witness = encode_witness(np.zeros(7, np.int8), np.full(7, 1 / 4), np.full(7, 1 / 4)).tolist()

    def claim(radius):
        return handmade(np.eye(7), 3, radius, "tree").with_chunks([SUBSETS, 1, [witness, op(CLOSE)]])

    verify(claim(Fraction(5001, 10000)), tmp_path)
    with pytest.raises(InvalidCertificate, match="not positive definite"):
        verify(claim(Fraction(4999, 10000)), tmp_path)
