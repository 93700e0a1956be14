"""Robust mean estimators of Depersin and Lecué, computed exactly and proved."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from exactfl.analysis.audit import Audit, audit
from exactfl.analysis.benchmark import benchmark
from exactfl.analysis.range import Range
from exactfl.analysis.verification import Claim, verify
from exactfl.errors import (
    ExactFLError,
    ExactFLWarning,
    Interrupted,
    InvalidArgument,
    InvalidCertificate,
    MissingDependency,
    SolverError,
    StorageError,
)
from exactfl.problem import Problem, solve
from exactfl.result import Evaluation, Result
from exactfl.runtime.status import Snapshot, Statistics, Status
from exactfl.sets import Ellipsoid, FiniteSet, Polytope, SymmetricSet
from exactfl.table import Table

if TYPE_CHECKING:
    from exactfl.storage.certificate import Certificate

__all__ = [
    "Audit",
    "Certificate",
    "Claim",
    "Ellipsoid",
    "Evaluation",
    "ExactFLError",
    "ExactFLWarning",
    "FiniteSet",
    "Interrupted",
    "InvalidArgument",
    "InvalidCertificate",
    "MissingDependency",
    "Polytope",
    "Problem",
    "Range",
    "Result",
    "Snapshot",
    "SolverError",
    "Statistics",
    "Status",
    "StorageError",
    "SymmetricSet",
    "Table",
    "audit",
    "benchmark",
    "solve",
    "verify",
]


def __getattr__(name: str) -> Any:
    """What needs numba or an optional package loads on first use, so that importing exactfl is quick."""
    if name == "Certificate":
        return import_module("exactfl.storage.certificate").Certificate
    if name in ("datasets", "heuristics", "plots", "sklearn", "theory"):
        return import_module(f"exactfl.{name}")
    raise AttributeError(f"module 'exactfl' has no attribute {name!r}")
