"""The three commands. Each takes the parsed arguments and returns a report."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from typing import Any

import exactfl
from exactfl.analysis.verification import claim_of
from exactfl.cli.inputs import check_output, read_estimates, read_rows, read_set
from exactfl.cli.output import Report


def solve(options: Namespace) -> Report:
    """Minimise H on the rows of a file."""
    if options.K is None and options.blocks is None:
        raise exactfl.InvalidArgument("Give --K, the number of blocks, or --blocks, the column of block labels.")
    check_output(options)
    table = read_rows(options.data, options, blocks=options.blocks)
    S = read_set(options, table.values.shape[1], table.names)
    assert S is not None
    problem = exactfl.Problem(
        table.labelled(), S, options.K, objective=options.objective, blocks=table.blocks, rng=options.seed
    )
    settings = _pick(options, "tol", "time_limit", "threads", "solver", "search", "exact", "progress")
    result = _so_far(lambda: problem.solve(**settings))
    return (
        {"status": result.status, "columns": table.names}
        | _pick(result, "mu", "lower", "upper", "gap", "exact_mu", "exact_value")
        | _pick(problem, "objective", "N", "K", "trim")
        | {"set": problem.S.description.kind, "seconds": round(result.statistics.seconds, 3)}
        | _save(result.certificate, options)
    )


def verify(options: Namespace) -> Report:
    """Check a certificate, and that it is about the data and the set, if they are given."""
    certificate = exactfl.Certificate.load(options.proof)
    d, names = _coordinates(certificate)
    X = read_rows(options.data, options, expected=names).labelled() if options.data else None
    S = read_set(options, d, names)
    claim = exactfl.verify(certificate, X=X, S=S, threads=options.threads)
    closed = claim.exact_lower == claim.exact_upper
    return (
        {"status": "valid", "about": claim.about, "columns": names}
        | _pick(claim, "mu", "lower", "upper")
        | {"gap": claim.upper - claim.lower, "exact_value": claim.exact_upper if closed else None}
        | {"K": len(claim.block_means), "trim": claim.trim, "set": certificate.description.kind}
        | {"data_checked": X is not None, "set_checked": S is not None}
        | _estimates(claim)
    )


def audit(options: Namespace) -> Report:
    """Prove how far the estimates in a file are from the minimum that a certificate bounds."""
    check_output(options)
    certificate = exactfl.Certificate.load(options.proof)
    d, names = _coordinates(certificate)
    estimates = read_estimates(options, d, names)
    found = _so_far(lambda: exactfl.audit(certificate, estimates, **_pick(options, "tol", "time_limit", "threads")))
    claim = claim_of(found.certificate)
    return (
        {"status": found.status, "columns": names}
        | _pick(claim, "mu", "lower", "upper")
        | _estimates(claim)
        | _save(found.certificate, options)
    )


def _so_far(work: Callable[[], Any]) -> Any:
    """What the work returns, or what it had proved when Ctrl-C came."""
    try:
        return work()
    except exactfl.Interrupted as interrupt:
        return interrupt.result


def _save(certificate: exactfl.Certificate, options: Namespace) -> Report:
    """A failure to save is reported beside the answer, which may have taken hours."""
    if options.certificate is None:
        return {"certificate": None}
    try:
        certificate.save(options.certificate)
    except exactfl.StorageError as error:
        return {"status": "failed", "certificate": None, "error": str(error)}
    return {"certificate": str(options.certificate)}


def _estimates(claim: exactfl.Claim) -> Report:
    names = [f"{bound}_{end}" for bound in ("excess", "relative", "value") for end in ("lower", "upper")]
    columns = {"mu": claim.audited} | _pick(claim, *names)
    return {"estimates": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]}


def _coordinates(certificate: exactfl.Certificate) -> tuple[int, list[str] | None]:
    """The dimension and the column names of a certificate that has not been checked yet."""
    from exactfl.certificate.claim import check_problem

    check_problem(certificate)
    columns = certificate.columns
    return certificate.block_means.shape[1], None if columns is None else list(map(str, columns))


def _pick(source: Any, *names: str) -> Report:
    return {name: getattr(source, name) for name in names}
