"""Pictures of results, audits and benchmarks. Each draws on `ax`, or on a new pyplot figure, and returns the axes."""

from exactfl.plots.comparisons import benchmark, excess_against
from exactfl.plots.paths import bounds, excess_path
from exactfl.plots.plane import level_sets

__all__ = ["benchmark", "bounds", "excess_against", "excess_path", "level_sets"]
