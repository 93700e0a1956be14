"""The estimator for scikit-learn. It needs the `sklearn` extra."""

from __future__ import annotations

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from exactfl.data.arrays import refuse_masked
from exactfl.data.blocks import shuffled_blocks, trimmed_share
from exactfl.data.labels import check_same_rows
from exactfl.data.outliers import SUSPECT, blocks_needed, gross_outliers
from exactfl.data.rows import Rows
from exactfl.errors import require
from exactfl.problem import Problem, set_for
from exactfl.sets import Ellipsoid, SymmetricSet
from exactfl.solver.options import Options

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin  # noqa: E402
from sklearn.utils import check_array, check_random_state  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

_MANY_BLOCKS, _FEW_BLOCKS = 31, 15
_MOST_COLUMNS = {"median": 20, "interquartile": 5}  # Past these, a proof for many blocks is slow.
# Up to each rank of S, the most blocks whose proof takes about a second.
_IN_REACH = {
    "median": {1: 200_000, 2: 20_001, 3: 4001, 4: 1023, 5: 255, 6: 127, 8: 75, 10: 63, 15: 41, 30: 31},
    "interquartile": {1: 200_000, 2: 20_001, 3: 2001, 4: 255, 5: 127, 6: 47, 10: 31, 30: 23},
}
_FAR_OUT_OF_REACH = 3  # Past so many times those blocks, a proof is not tried.
_MOST_WORK = 5e9  # In the solver's own count, of about a nanosecond each, so that a fit repeats exactly.
_FULLEST_TRIM = 0.75  # A proof is not worth an estimate on the edge of the clean blocks.
_LOCAL_BLOCKS, _LOCAL_ENTRIES = 1023, 2**19  # A local search takes seconds up to this K, or up to this K·d.
_FLOATS = [np.float64, np.float32]


class FenchelLegendreLocation(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """A robust location, solved exactly. As a transformer, it centres the data there.

    Args:
        S: The set whose pseudo-norm measures error. The default is the Euclidean ball.
        K: The number of blocks. By default it is chosen from the data: 31, or 15 past 20 columns (5 for the
            interquartile objective), and more if gross outliers need it. With no `time_limit`, the work is then
            limited to some seconds' worth, and `result_.status` says whether the proof was finished.
        objective: `"median"` or `"interquartile"`.
        tol: The relative gap at which the result is optimal.
        time_limit: Seconds for the search and its check. `result_.status` says whether they ran out.
        search: `"local"` skips branch and bound: a fast estimate with a loose upper bound.
        solver: A cvxpy solver to use in place of HiGHS.
        threads: How many to use. The default is one for each core that the process may use.
        random_state: The seed or `RandomState` of the shuffle that makes the blocks.

    Attributes:
        location_ (np.ndarray): The estimate, with an entry for each column.
        result_ (exactfl.Result): The bounds, the status and the certificate.
        n_features_in_ (int): The number of columns.
        feature_names_in_ (np.ndarray): Their names, if they had any.
    """

    def __init__(
        self,
        S: SymmetricSet | None = None,
        K: int | None = None,
        objective: str = "median",
        *,
        tol: float = 1e-9,
        time_limit: float | None = None,
        search: str = "complete",
        solver: str | None = None,
        threads: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.S = S
        self.K = K
        self.objective = objective
        self.tol = tol
        self.time_limit = time_limit
        self.search = search
        self.solver = solver
        self.threads = threads
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, blocks: Any = None) -> FenchelLegendreLocation:
        """Estimate the location of the rows of X. `y` is ignored. `blocks` is a label for each row, in place of K."""
        check_same_rows(blocks, X, "blocks", "X")
        refuse_masked(X, "X")
        X = validate_data(self, X, dtype=_FLOATS)
        if hasattr(self, "feature_names_in_"):  # The names align a labelled S.
            X = pd.DataFrame(X, columns=self.feature_names_in_, copy=False)
        S = Ellipsoid.ball(X.shape[1]) if self.S is None else self.S
        K, blocks, seed = self.K, blocks.array if isinstance(blocks, pd.Series) else blocks, self._seed()
        options = Options(
            tol=self.tol, time_limit=self.time_limit, search=self.search, solver=self.solver, threads=self.threads
        )
        if K is None and blocks is None:
            rows = Rows.of(X)
            S = set_for(S, rows)
            K, blocks = _default_blocks(rows, S, self.objective, seed)
            if self.time_limit is None:
                is_far = _FAR_OUT_OF_REACH * _most_in_reach(S, self.objective) < K
                options = replace(options, search="local") if is_far else replace(options, work_limit=_MOST_WORK)
        self.result_ = Problem(X, S, K, objective=self.objective, blocks=blocks, rng=seed)._solve(options)
        self.location_ = self.result_.mu.copy()
        return self

    def transform(self, X: Any) -> np.ndarray:
        """X less `location_`."""
        check_is_fitted(self, "location_")
        refuse_masked(X, "X")
        return validate_data(self, X, dtype=_FLOATS, reset=False) - self.location_

    def inverse_transform(self, X: Any) -> np.ndarray:
        """X plus `location_`."""
        check_is_fitted(self, "location_")
        refuse_masked(X, "X")
        X = check_array(X, dtype=_FLOATS)
        if X.shape[1] != len(self.location_):
            raise ValueError(f"X has {X.shape[1]} features, but the location has {len(self.location_)}.")
        return X + self.location_

    def _seed(self) -> Any:
        """An integer gives the blocks that it gives `solve`."""
        state = self.random_state
        return state if isinstance(state, Integral) else check_random_state(state).randint(2**31)


def _most_in_reach(S: SymmetricSet, objective: str) -> int:
    if not S.convex:
        return S.most_blocks
    return min(S.most_blocks, max([_FEW_BLOCKS, *(K for rank, K in _IN_REACH[objective].items() if S.rank <= rank)]))


def _default_blocks(rows: Rows, S: SymmetricSet, objective: str, seed: Any) -> tuple[int, np.ndarray | None]:
    """A K that outvotes the gross outliers. If that takes too many blocks, blocks of which one holds them all."""
    (N, d), share = rows.array.shape, trimmed_share(objective)
    usual = min(N, _MANY_BLOCKS if d <= _MOST_COLUMNS[objective] else _FEW_BLOCKS)
    outliers = gross_outliers(rows, S.rough_norm, SUSPECT)
    count, most = int(np.count_nonzero(outliers)), min(S.most_blocks, max(_LOCAL_BLOCKS, _LOCAL_ENTRIES // d))
    for limit in (_most_in_reach(S, objective), most):
        if K := blocks_needed(count, N, limit, share, _FULLEST_TRIM):
            return max(K, usual), None
    if 2 * count >= N or N - count < usual:
        return min(N, most), None
    blocks = np.full(N, usual - 1)
    blocks[~outliers] = shuffled_blocks(N - count, usual - 1, seed)
    return usual, blocks
