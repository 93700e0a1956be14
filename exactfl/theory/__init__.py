"""The quantities in the paper's theorems, with its misprints mended, and the choice of K."""

from exactfl.theory.block_count import Scan, Trial, choose_K, scan_K
from exactfl.theory.guarantees import Guarantee, cauchy_rate, location_rate, rademacher_rate
from exactfl.theory.rates import Rate, euclidean_lower_bound, mean_upper_bound, minimax_lower_bound, minimax_rate
from exactfl.theory.variance import Interval, weak_variance
from exactfl.theory.width import Expectation, entropy_bound, gaussian_width, rademacher_complexity

__all__ = [
    "Expectation",
    "Guarantee",
    "Interval",
    "Rate",
    "Scan",
    "Trial",
    "cauchy_rate",
    "choose_K",
    "entropy_bound",
    "euclidean_lower_bound",
    "gaussian_width",
    "location_rate",
    "mean_upper_bound",
    "minimax_lower_bound",
    "minimax_rate",
    "rademacher_complexity",
    "rademacher_rate",
    "scan_K",
    "weak_variance",
]
