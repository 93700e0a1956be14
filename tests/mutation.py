"""Put seeded mutants of the saved certificates to both checkers, and judge each claim that they accept."""

import io
import random
import warnings
from collections import Counter
from functools import cache, lru_cache

import brute_force
import constrained
import mutators
import numpy as np
import reference_checker
from drafts import SAVED, Draft
from scipy.optimize import LinearConstraint

import exactfl
from exactfl.certificate.format.constraints import same_constraints
from exactfl.numerics.rationals import exactly, fraction

# The reasons for which docs/certificate.md lets a checker refuse a true certificate.
REFUSALS = (
    "a cell is closed although",
    "whose rank it does not settle",
    "a simplex does not settle the side",
    "further from the frame",
    "a basis is singular",
    "coordinates overflow",
    "hints for a later solve are damaged",
    "the spectral proof does not reach",
    "past the limits on size",
)
FAILURES = ("crashed", "accepted by exactfl alone", "rejected by exactfl alone", "read differently", "false claim")
_FAR = 1e6


class Original:
    def __init__(self, path):
        self.content, self.draft = path.read_bytes(), Draft.load(path)
        self.members, self.claims = self.draft.members(), reference_checker.check(path)
        self.certificate = exactfl.verify(path, threads=1).certificate
        self.weight = 1000 / max(self.certificate.proof_bytes, 1000)  # The reference checker is slow on long proofs.


@cache
def originals():
    return [Original(path) for path in SAVED.values()]


def mutant(seed, number):
    """The original, the mutator's name and the mutated file."""
    rng = random.Random(f"{seed} {number}")
    (original,) = rng.choices(originals(), [original.weight for original in originals()])
    if (share := rng.random()) < 0.12:
        return original, "file_bytes", mutators.file_bytes(original.content, rng)
    if share < 0.24:
        return original, "member_bytes", mutators.member_bytes(original.members, rng)
    draft = original.draft.copy()
    mutate = rng.choice(mutators.OF_CLAIMS + mutators.OF_ARRAYS + (mutators.OF_TREES if draft.trees else ()))
    if rng.random() < 0.1:  # A damaged proof does harm only beside a false claim.
        mutators.tighten_upper(draft, rng)
    mutate(draft, rng)
    return original, mutate.__name__, bytes(draft)


def claims_of(certificate):
    """In the form that the reference checker returns."""
    points = [
        (list(map(fraction, exactly(point.mu))), fraction(point.lower.value), fraction(point.upper.value))
        for point in certificate.points
    ]
    return certificate.minimum and fraction(certificate.minimum.value), points


def _same_problem(first, second):
    same_means = np.array_equal(first.block_means, second.block_means)
    same_means &= same_constraints(first.constraints, second.constraints)
    return same_means and first.trim == second.trim and first.description.same_as(second.description)


def _follows(claims, known):
    (minimum, points), (known_minimum, known_points) = claims, known
    return (minimum or 0) <= (known_minimum or 0) and all(
        any(mu == at and lower <= low and high <= upper for at, low, high in known_points)
        for mu, lower, upper in points
    )


def _for_brute_force(certificate):
    """The problem, rounded so that near copies share an answer, and a tolerance. None if it is too large or wild."""
    Y, description, tolerance = certificate.block_means.copy(), certificate.description, 1e-6
    kind, matrix, sizes = description.kind, description.matrix, np.abs(Y).max(axis=1)
    if (sizes > _FAR).sum() == 1 and certificate.trim:  # A trimmed outlier acts only through its direction.
        Y[np.abs(Y) > _FAR] *= _FAR / sizes.max()  # Its small entries still count along directions that miss the rest.
        tolerance = 1e-4
    if kind == "ball":
        kind, matrix = "factor", np.eye(Y.shape[1])
    elif kind == "facets":
        matrix = matrix / description.bounds[:, None]
    elif kind == "metric":
        values, vectors = np.linalg.eigh(matrix)
        kind, matrix = "factor", vectors * np.sqrt(values * (values > 1e-13 * values.max()))
    elif kind == "factor":
        matrix = matrix.T
    if len(Y) > 11 or not (np.abs(Y).max() <= 2 * _FAR and np.abs(matrix).max() < 1e3):
        return None
    return (_rounded(Y), kind, _rounded(matrix), certificate.trim), tolerance


def _rounded(matrix):
    return tuple(map(tuple, np.round(matrix, 9).tolist()))


@lru_cache(4096)
def _truth(problem, mu=None):
    return brute_force.minimum(*problem) if mu is None else brute_force.value(*problem, mu[0])


def _least(problem, stated):
    if stated is None:
        return _truth(problem)
    (Y, kind, matrix, trim), rows = problem, np.vstack([np.eye(stated.matrix.shape[1]), stated.matrix])
    sides = np.concatenate([stated.lower, stated.upper])
    if max(np.abs(rows).max(), np.abs(sides[np.isfinite(sides)]).max(initial=0)) > 1e3 or np.abs(Y).max() > 1e3:
        raise RuntimeError("too wild for brute force")
    return constrained.minimum(
        np.array(Y), kind, np.array(matrix), trim, [LinearConstraint(rows, stated.lower, stated.upper)]
    )


def by_brute_force(certificate, claims):
    (minimum, points), tame = claims, _for_brute_force(certificate)
    if tame is None or any(abs(x) > 1e3 for mu, _, _ in points for x in mu):
        return "accepted, beyond brute force"
    problem, tolerance = tame
    try:
        true = not minimum or minimum <= _least(problem, certificate.constraints) + tolerance
        for mu, lower, upper in points:
            value = _truth(problem, _rounded(np.array([mu], float)))
            true &= lower <= value + tolerance and value - tolerance <= upper
    except RuntimeError:
        return "accepted, beyond brute force"
    return "accepted, true by brute force" if true else "false claim"


def judge(original, content, path):
    """What became of one mutant, and exactfl's error if it raised one."""
    path.write_bytes(content)
    try:
        claims = reference_checker.check(io.BytesIO(content))
    except reference_checker.Rejected:
        claims = None
    try:
        certificate = exactfl.verify(path, threads=1).certificate
    except exactfl.InvalidCertificate as error:
        if claims is None:
            return "rejected by both", error
        allowed = any(reason in str(error) for reason in REFUSALS)
        return "refused as the format allows" if allowed else "rejected by exactfl alone", error
    except Exception as error:
        return "crashed", error
    if claims is None:
        return "accepted by exactfl alone", None
    if claims != claims_of(certificate):
        return "read differently", None
    if _same_problem(certificate, original.certificate) and _follows(claims, original.claims):
        return "accepted, no stronger than the original", None
    return by_brute_force(certificate, claims), None


def run(count, seed, folder):
    """The number of mutants with each outcome, and a line for each failure. `mutant` remakes any of them."""
    outcomes, failures = Counter(), []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # NumPy remarks on some damaged headers.
        for number in range(count):
            original, name, content = mutant(seed, number)
            path = folder / f"{number}.cert"
            outcome, error = judge(original, content, path)
            path.unlink()
            outcomes[outcome] += 1
            if outcome in FAILURES:
                failures.append(f"mutant({seed}, {number}), by {name}: {outcome} ({error!r})")
    return outcomes, failures
