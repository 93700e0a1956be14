"""Fast estimators that prove nothing, to be audited against the exact solution, and tools for writing more."""

from exactfl.heuristics.alternating import algorithm1
from exactfl.heuristics.classical import coordinate_median, geometric_median, mean
from exactfl.heuristics.directions import trimmed_mean, trimmed_mean_gradient
from exactfl.heuristics.estimate import Estimate, Stop
from exactfl.heuristics.minmax import minmax_mom
from exactfl.heuristics.spectral import spectral_filter
from exactfl.heuristics.transforms import F_star, G_star, Transform, regularised_transform

__all__ = [
    "Estimate",
    "F_star",
    "G_star",
    "Stop",
    "Transform",
    "algorithm1",
    "coordinate_median",
    "geometric_median",
    "mean",
    "minmax_mom",
    "regularised_transform",
    "spectral_filter",
    "trimmed_mean",
    "trimmed_mean_gradient",
]
