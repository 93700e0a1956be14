"""Time the checker on false claims about dense facets: `python tests/time_exact_work.py [d …]`."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from drafts import handmade, verify

from exactfl import InvalidCertificate


def rejection(d, value, folder):
    """The CPU seconds and the reason, for a claim on a norm that is within about 2^−120 of 1."""
    A = np.random.default_rng(0).normal(size=(d, d))
    content = bytes(handmade([A[0]], 0, value, kind="facets", matrix=A, mu=np.eye(d)[0] * 2.0**-120))
    began = time.process_time()
    try:
        verify(content, folder)
    except InvalidCertificate as error:
        return f"{time.process_time() - began:.3f} s, {error}"
    raise AssertionError("a false claim was accepted")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        rejection(20, 1, Path(name))  # It loads the compiled code.
        for d in map(int, sys.argv[1:] or (100, 200, 300, 1000, 2000)):
            for value in 0.5, 1:
                print(f"d = {d}, claim {value}: {rejection(d, value, Path(name))}", flush=True)
