"""Seeded small problems, plain and degenerate, each with an optimum that brute force can find."""

import warnings
from contextlib import contextmanager
from dataclasses import dataclass, replace
from unittest.mock import patch

import brute_force
import numpy as np

import exactfl
from exactfl.numerics.rationals import rational, round_up
from exactfl.runtime import tuning
from exactfl.solver import trees

SETS = ("ball", "factor", "metric", "flat factor", "flat metric", "box", "facets", "slack facets", "cross", "hull",
        "flat hull", "finite", "axes")  # fmt: skip
OBJECTIVES = ("median", "interquartile")


@dataclass
class Trial:
    """`X` and `matrix` go to the solver. The optimum is `factor` times that of the well-scaled twin."""

    name: str
    objective: str
    X: np.ndarray
    kind: str
    matrix: np.ndarray
    twin_X: np.ndarray
    twin_matrix: np.ndarray
    factor: float = 1.0
    accuracy: float = 1e-6  # of the twin's optimum; infinite where there is no twin

    @property
    def trim(self):
        return (len(self.X) - 1) // 2 if self.objective == "median" else len(self.X) // 4

    def S(self):
        return {
            "facets": exactfl.Polytope,
            "vertices": exactfl.Polytope.from_vertices,
            "finite": exactfl.FiniteSet,
            "factor": lambda L: exactfl.Ellipsoid(factor=L),
            "metric": lambda L: exactfl.Ellipsoid(metric=L @ L.T),
        }[self.kind](self.matrix)

    def optimum(self):
        return brute_force.minimum(self.twin_X, self.kind.replace("metric", "factor"), self.twin_matrix, self.trim)


def _set(name, d, rng):
    def integers(rows, columns):  # Small integers, so that products and flatness are exact.
        while np.linalg.matrix_rank(matrix := rng.integers(-4, 5, (rows, columns))) < min(rows, columns):
            pass
        return matrix.astype(float)

    low = max(d - 1, 1)
    return {
        "ball": lambda: ("factor", np.eye(d)),
        "factor": lambda: ("factor", rng.normal(size=(d, d + rng.integers(2)))),
        "metric": lambda: ("metric", integers(d, d)),
        "flat factor": lambda: ("factor", integers(d, low)),
        "flat metric": lambda: ("metric", integers(d, low)),
        "box": lambda: ("facets", np.eye(d)),
        "facets": lambda: ("facets", rng.normal(size=(2 * d + 1, d))),
        "slack facets": lambda: ("facets", np.vstack([np.eye(d), np.eye(d), np.eye(d) / 64, np.ones(d) / d])),
        "cross": lambda: ("vertices", np.eye(d)),
        "hull": lambda: ("vertices", rng.normal(size=(2 * d, d))),
        "flat hull": lambda: ("vertices", integers(d + 1, low) @ integers(low, d)),
        "finite": lambda: ("finite", rng.normal(size=(3 * d, d))),
        "axes": lambda: ("finite", np.eye(d)),
    }[name]()


def _tied(X, rng):
    X[rng.permutation(len(X))[: len(X) // 2 + rng.integers(2)]] = X[0] * rng.integers(2)
    return X


def _with_column(X, column):
    X[:, -1] = column
    return X


ROWS = {
    "continuous": lambda X, rng: X,
    "identical rows": lambda X, rng: np.tile(X[0], (len(X), 1)),
    "most rows tied": _tied,
    "repeated rows": lambda X, rng: X[rng.integers(len(X) // 2 + 1, size=len(X))],
    "zeros and ones": lambda X, rng: (X > 0) * 1.0,
    "small integers": lambda X, rng: X.round(),
    "constant column": lambda X, rng: _with_column(X, 0.1),
    "dependent columns": lambda X, rng: _with_column(X, X[:, :-1].sum(axis=1)),
    "rows on a line": lambda X, rng: X[:, :1] * X[0] + X[-1],
    "symmetric rows": lambda X, rng: X - X[::-1] + rng.integers(2) * X[0],
    "near ties": lambda X, rng: X.round() + X * 10.0 ** -rng.integers(6, 15),
}


def _units(trial, rng):
    units = 2.0 ** (rng.permutation(np.linspace(-20, 20, trial.X.shape[1]).round()) * rng.choice([1, 10]))
    dual = {"facets": units, "vertices": 1 / units, "finite": 1 / units}.get(trial.kind, 1 / units[:, None])
    return replace(trial, X=trial.X * units, matrix=trial.matrix * dual)


def _outliers(trial, rng):
    """Brute force has no accuracy to offer beside them, so the second checker and the status are the test."""
    X, count = trial.X.copy(), rng.integers(1, max((len(trial.X) + 1) // 2, 2))
    sizes = 10.0 ** rng.choice([4, 8, 12, 30, 200, 300], size=(count if rng.integers(2) else 1, 1))
    shape = rng.normal(size=(count, X.shape[1]))
    shape = [shape, shape[:1] + 0 * shape, shape.round(), np.sign(shape[:, :1]) * np.eye(X.shape[1])[0]][
        rng.integers(4)
    ]
    X[:count] += sizes * shape
    return replace(trial, X=X, accuracy=np.inf)


def _scaled(trial, rng):
    factor = 2.0 ** rng.choice([-400, 400])
    return replace(trial, X=trial.X * factor, factor=factor)


def _shifted(trial, rng):
    X = trial.X + 1e9
    return replace(trial, X=X, twin_X=X - 1e9)


def _thin(trial, rng):
    """The set is squeezed along a skew direction while the data stay round."""
    d, matrix = trial.X.shape[1], trial.matrix
    squeeze = np.eye(d) + np.tril(np.ones((d, d)), -1)
    squeeze[-1] = squeeze[max(d - 2, 0)] + 2.0 ** -rng.integers(8, 12 if trial.kind == "metric" else 30) * np.eye(d)[-1]
    if min(matrix.shape) == d == np.linalg.matrix_rank(matrix):
        matrix = squeeze @ matrix if trial.kind in ("factor", "metric") else matrix @ squeeze
    return replace(trial, matrix=matrix, accuracy=np.inf)


SCALES = {
    "plain": lambda trial, rng: trial,
    "scaled": _scaled,
    "shifted": _shifted,
    "units": _units,
    "mismatched units": lambda trial, rng: replace(
        trial, X=trial.X * np.logspace(-6, 6, trial.X.shape[1]), accuracy=np.inf
    ),
    "outliers": _outliers,
    "thin": _thin,
}


def make_trial(seed, *, set_name=None, objective=None, rows=None, scale=None, K=None, d=None):
    rng = np.random.default_rng(seed)
    drawn = [
        rng.choice(options)
        for options in (SETS, OBJECTIVES, [*ROWS, *["continuous"] * 4], [*SCALES, "plain", "outliers"])
    ]
    set_name, objective, rows, scale = (
        given or str(x) for given, x in zip((set_name, objective, rows, scale), drawn, strict=True)
    )
    K, d = K or int(rng.choice([1, 2, 3, 4, 5, 5, 6, 6, 7, 7, 8, 8, 9])), d or int(rng.choice([1, 2, 2, 3, 3, 4]))
    X = ROWS[rows](rng.standard_t(3, size=(K, d)), rng)
    kind, matrix = _set(set_name, d, rng)
    name = f"seed {seed}: {set_name}, {objective}, {rows}, {scale}, {K}×{d}"
    return SCALES[scale](Trial(name, objective, X, kind, matrix, X, matrix), rng)


@contextmanager
def only_search(semidefinite):
    """Every tree of an ellipsoid is semidefinite, or none is."""
    choices = {"relaxation_wins": lambda *_: True, "most_cell_axes": lambda *_: 0}
    choices = choices if semidefinite else {"can_relax": lambda *_: False}
    with patch.multiple(trees, **choices), patch.object(tuning, "FIRST_TRIAL", np.inf):
        yield


def solve(trial, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        options = {"time_limit": 60, "threads": 1} | options
        return exactfl.solve(trial.X, trial.S(), len(trial.X), objective=trial.objective, **options)


def fault(trial, result, *, brute=True):
    """What is wrong with a result, or None."""
    if result.status != "optimal":
        return f"status {result.status}, bounds [{result.lower!r}, {result.upper!r}]"
    claim = exactfl.verify(result.certificate, X=trial.X, threads=1)
    stated = claim.upper if result.exact_mu is None else round_up(rational(claim.exact_upper))
    if claim.lower != result.lower or result.upper not in (stated, claim.upper) or result.lower > result.upper:
        return "the certificate proves other bounds"
    if brute and np.isfinite(trial.accuracy):
        optimum, lower, upper = trial.optimum(), result.lower / trial.factor, result.upper / trial.factor
        slack = trial.accuracy * (optimum + 1)
        if not (lower - slack <= optimum <= upper + slack and upper - lower <= 20 * slack):
            return f"bounds [{lower!r}, {upper!r}], optimum {optimum!r}"
    return None
