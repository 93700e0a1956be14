"""The estimator for scikit-learn. It needs the `sklearn` extra."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from exactfl.data.labels import check_same_rows
from exactfl.errors import require
from exactfl.problem import solve
from exactfl.sets import Ellipsoid, SymmetricSet

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin  # noqa: E402
from sklearn.utils import check_array, check_random_state  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

_MANY_BLOCKS, _FEW_BLOCKS = 31, 15
_MOST_COLUMNS = {"median": 20, "interquartile": 5}  # Past these, a proof for many blocks is slow.
_FLOATS = [np.float64, np.float32]


class FenchelLegendreLocation(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """A robust location, solved exactly. As a transformer, it centres the data there.

    Args:
        S: The set whose pseudo-norm measures error. The default is the Euclidean ball.
        K: The number of blocks. The default is 31 for up to 20 columns (5 for the interquartile objective) and 15
            for more, or the number of rows if that is less.
        objective: `"median"` or `"interquartile"`.
        tol: The relative gap at which the result is optimal.
        time_limit: Seconds for the search and its check. `result_.status` says whether they ran out.
        search: `"local"` skips the complete search: a fast estimate with a loose upper bound.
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
        X = validate_data(self, X, dtype=_FLOATS)
        N, d = X.shape
        if hasattr(self, "feature_names_in_"):  # The names align a labelled S.
            X = pd.DataFrame(X, columns=self.feature_names_in_, copy=False)
        self.result_ = solve(
            X,
            Ellipsoid.ball(d) if self.S is None else self.S,
            self._default_K(N, d) if self.K is None and blocks is None else self.K,
            objective=self.objective,
            blocks=blocks.array if isinstance(blocks, pd.Series) else blocks,
            rng=self._seed(),
            tol=self.tol,
            time_limit=self.time_limit,
            search=self.search,
            solver=self.solver,
            threads=self.threads,
        )
        self.location_ = self.result_.mu.copy()
        return self

    def transform(self, X: Any) -> np.ndarray:
        """X less `location_`."""
        check_is_fitted(self, "location_")
        return validate_data(self, X, dtype=_FLOATS, reset=False) - self.location_

    def inverse_transform(self, X: Any) -> np.ndarray:
        """X plus `location_`."""
        check_is_fitted(self, "location_")
        X = check_array(X, dtype=_FLOATS)
        if X.shape[1] != len(self.location_):
            raise ValueError(f"X has {X.shape[1]} features, but the location has {len(self.location_)}.")
        return X + self.location_

    def _default_K(self, N: int, d: int) -> int:
        return min(N, _MANY_BLOCKS if d <= _MOST_COLUMNS.get(str(self.objective), 0) else _FEW_BLOCKS)

    def _seed(self) -> Any:
        """An integer gives the blocks that it gives `solve`."""
        state = self.random_state
        return state if isinstance(state, Integral) else check_random_state(state).randint(2**31)
