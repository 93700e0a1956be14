"""What is wrong with a result, by every judge that can tell: `verify`, brute force, and the second checker."""

import io
import tempfile
from fractions import Fraction
from pathlib import Path

import hard_problems
import numpy as np
import reference_checker

RATIONAL_KINDS = ("facets", "vertices", "finite")


def saved_bytes(certificate):
    with tempfile.TemporaryDirectory() as folder:
        certificate.save(path := Path(folder) / "proof")
        return path.read_bytes()


def second_checker_fault(result):
    try:
        lower, [(mu, _, upper)] = reference_checker.check(io.BytesIO(saved_bytes(result.certificate)))
    except reference_checker.Rejected as error:
        return f"the second checker rejects the certificate: {error!r}"
    if not result.lower <= lower <= upper <= result.upper or list(map(float, mu)) != result.mu.tolist():
        return "the second checker proves another claim"
    if result.exact_value is not None and not (lower == result.exact_value == upper and tuple(mu) == result.exact_mu):
        return "the second checker proves another exact optimum"
    return None


def exactness_fault(result):
    if result.exact_mu is None or not all(type(x) is Fraction for x in (result.exact_value, *result.exact_mu)):
        return "the exact answer is not in Fractions"
    return second_checker_fault(result)


def fault(trial, result, *, exact=False):
    """Like `hard_problems.fault`, with the second checker wherever brute force is too coarse or gives up."""
    try:
        found, judged = hard_problems.fault(trial, result), np.isfinite(trial.accuracy)
    except RuntimeError:  # Only brute force raises it, after the other checks have passed.
        found, judged = None, False
    if found:
        return found
    if exact:
        return exactness_fault(result)
    return None if judged else second_checker_fault(result)
