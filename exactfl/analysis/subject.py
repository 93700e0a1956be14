"""Checking that a certificate is about the caller's data, set or problem.

The caller's X and S are paired first, as `Problem` pairs them. The certificate's column names can then only reorder
the coordinates of both at once, which leaves the problem the same.
"""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from exactfl.certificate.format.constraints import same_constraints
from exactfl.certificate.format.objectives import objective_of
from exactfl.data.blocks import block_means_of
from exactfl.data.labels import Labels, first_named, is_frame, matching_order
from exactfl.data.rows import Rows
from exactfl.errors import InvalidArgument, InvalidCertificate
from exactfl.problem import Problem
from exactfl.sets import SymmetricSet, from_description

if TYPE_CHECKING:
    from exactfl.storage.certificate import Certificate


def used_columns(X: Any, columns: Any) -> Any:
    """X's named columns, in the order given: a DataFrame's by their labels, and any other table's by position."""
    if X is None:
        raise InvalidArgument("columns names the columns of X that were used, but X is not given.")
    if isinstance(columns, str | bytes | set | frozenset) or not np.iterable(columns):
        raise InvalidArgument(f"columns must be a list of X's columns, not {columns!r:.40}.")
    wanted, table = list(columns), X if is_frame(X) else Rows.of(X).array
    labels = list(X.columns) if is_frame(X) else range(table.shape[1])
    if any(isinstance(name, bool | np.bool_) or not (is_frame(X) or isinstance(name, Integral)) for name in wanted):
        raise InvalidArgument("columns must hold labels if X is a DataFrame, and otherwise positions from 0.")
    places: dict[str, list[int]] = {}
    for position, label in enumerate(labels):
        places.setdefault(str(label), []).append(position)
    for name in wanted:
        if (count := len(places.get(str(name), ()))) != 1:
            raise InvalidArgument(f"columns names {name!r}, but X has {count or 'no'} such columns.")
    positions = [places[str(name)][0] for name in wanted]
    return table.iloc[:, positions] if is_frame(X) else table[:, positions]


def check_data_and_set(certificate: Certificate, X: Any, S: SymmetricSet | None) -> Labels | None:
    """Check whichever is given, and return the caller's names for the coordinates of X."""
    names = None
    if X is not None:
        if is_frame(X):  # Before it is read, since an unused column may hold text.
            _check_width(certificate, X.shape[1])
        rows = Rows.of(X)
        _check_width(certificate, rows.array.shape[1])
        names = rows.columns
    if S is not None:
        try:
            S = S.aligned_to(certificate.columns if X is None else names)
        except InvalidArgument as error:
            raise InvalidCertificate(f"the certificate is about another set than S: {error}") from error
        if X is not None and S.d == certificate.block_means.shape[1]:
            names = first_named(names, S.labels)
        _check_set(certificate, S, names, "S")
    if X is not None:
        blocks = _recorded_blocks(certificate, "X")
        try:
            means = block_means_of(rows.array, blocks, len(certificate.block_means))
        except InvalidArgument as error:
            raise InvalidCertificate(f"the certificate is about other data than X: {error}") from error
        _check_means(certificate, means, names, "X")
    return names


def check_same_problem(certificate: Certificate, problem: Problem) -> None:
    K, trim = len(certificate.block_means), certificate.trim
    if not np.array_equal(_recorded_blocks(certificate, "the problem"), problem.blocks) or K != problem.K:
        raise InvalidCertificate(
            f"the certificate is about other blocks than the problem's {problem.K} blocks of {problem.N} rows"
        )
    if trim != problem.trim:
        raise InvalidCertificate(
            f"the certificate is about another objective than the problem's: {objective_of(K, trim)} with trim {trim}, "
            f"and not {problem.objective} with trim {problem.trim}"
        )
    _check_means(certificate, problem.block_means, problem.columns, "the problem's")
    _check_set(certificate, problem.S, problem.columns, "the problem's")
    order = _file_order(certificate, problem.columns, "the problem's") or slice(None)
    if not same_constraints(problem.constraints and problem.constraints.reordered(order), certificate.constraints):
        raise InvalidCertificate(
            "the certificate is about other constraints than the problem's, or states them otherwise"
        )


def _check_width(certificate: Certificate, width: int) -> None:
    if width != (d := certificate.block_means.shape[1]):
        advice = ". If only some were used, name those with columns=" if width > d else ""
        widths = f"it has {d} columns, and X has {width}"
        raise InvalidCertificate(f"the certificate is about other data than X: {widths}{advice}")


def _recorded_blocks(certificate: Certificate, subject: str) -> np.ndarray:
    if certificate.blocks is None:
        raise InvalidCertificate(f"the certificate does not record the rows' blocks, so it cannot be tied to {subject}")
    return certificate.blocks


def _file_order(certificate: Certificate, names: Labels | None, subject: str) -> list[int] | None:
    try:
        return matching_order(names, certificate.columns, "it")
    except InvalidArgument as error:
        raise InvalidCertificate(f"the certificate is about other columns than {subject}: {error}") from error


def _check_means(certificate: Certificate, means: np.ndarray, names: Labels | None, subject: str) -> None:
    order = _file_order(certificate, names, subject)
    if not np.array_equal(means if order is None else means[:, order], certificate.block_means):
        raise InvalidCertificate(f"the certificate is about other data than {subject}: the block means differ")


def _check_set(certificate: Certificate, S: SymmetricSet, names: Labels | None, subject: str) -> None:
    if S.d == certificate.block_means.shape[1] and _file_order(certificate, names, subject) is not None:
        S = from_description(S.description, names).aligned_to(certificate.columns)
    if not S.description.same_as(certificate.description):
        raise InvalidCertificate(f"the certificate is about another set than {subject}, or describes it in another way")
