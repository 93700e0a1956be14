"""The three commands. Each takes the parsed arguments and returns a report."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from typing import Any

import exactfl
from exactfl.analysis.subject import check_data_and_set
from exactfl.analysis.verification import claim_of
from exactfl.certificate.format.description import SetDescription
from exactfl.certificate.format.objectives import TRIMS, objective_of
from exactfl.cli.constraints import read_constraints
from exactfl.cli.inputs import read_data, read_estimates, read_set, read_start
from exactfl.cli.output import Report
from exactfl.cli.tables import FileMatrix
from exactfl.errors import warn
from exactfl.sets import SymmetricSet, from_description

_NAMES_OF_IDENTITY = {"facets": "box", "vertices": "cross", "finite": "axes", "factor": "ball", "metric": "ball"}


def solve(options: Namespace) -> Report:
    """Minimise H on the rows of a file."""
    if options.K is None and options.blocks is None:
        raise exactfl.InvalidArgument("Give --K, the number of blocks, or --blocks, the column of block labels.")
    table = read_data(options)
    assert table is not None
    S = read_set(options, table.values.shape[1], table.names)
    assert S is not None
    problem = _problem(options, table, S)
    settings = _pick(options, "tol", "time_limit", "threads", "solver", "search", "exact", "progress", "checkpoint")
    start = read_start(options, problem.d, table.names)
    result = _so_far(lambda: problem.solve(start=start, **settings))
    return (
        {"status": result.status, "columns": table.names}
        | _pick(result, "mu", "lower", "upper", "gap", "exact_mu", "exact_value")
        | _pick(problem, "objective", "N", "K", "trim")
        | _constraints(problem)
        | _set(problem.S.description)
        | {"dropped": table.dropped, "seconds": round(result.statistics.seconds, 3)}
        | _save(result.certificate, options)
    )


def verify(options: Namespace) -> Report:
    """Check a certificate, and that it is about as much of the problem as the options give."""
    certificate = exactfl.Certificate.load(options.proof)
    d, names = _coordinates(certificate)
    table = read_data(options)
    X = None if table is None else table.labelled()
    S = read_set(options, d, names) if table is None else read_set(options, table.values.shape[1], table.names or names)
    subject: dict[str, Any] = {"X": X, "S": S}
    if table is not None and (options.K is not None or options.blocks is not None):
        if S is None:
            check_data_and_set(certificate, X, None)  # Other columns make the proof invalid, and are no bad input.
        own_set = from_description(certificate.description, certificate.columns) if S is None else S
        subject = {"problem": _problem(options, table, own_set)}
    elif options.limits or options.constraints:
        raise exactfl.InvalidArgument("--limits and --constraints go with --data, and with --K or --blocks.")
    elif options.objective:
        _check_objective(certificate, options.objective)
    checker: Any = "reference" if options.reference else "compiled"
    claim = exactfl.verify(certificate, **subject, checker=checker, threads=options.threads)
    if claim.constraints and "problem" not in subject:
        warn("The minimum is under constraints that the proof chose. To check them, give --data, --K and their files.")
    rational = claim.exact_value is not None or claim.exact_mu != tuple(claim.mu.tolist())
    return (
        {"status": "valid", "about": claim.about, "columns": claim.columns and list(map(str, claim.columns))}
        | _pick(claim, "mu", "lower", "upper")
        | {"gap": claim.upper - claim.lower}
        | {"exact_mu": claim.exact_mu if rational else None, "exact_value": claim.exact_value}
        | {"objective": options.objective or claim.objective, "K": len(claim.block_means)}
        | _pick(claim, "trim", "smallest_block", "largest_block")
        | _constraints(claim)
        | _set(certificate.description)
        | {"data_checked": X is not None, "set_checked": S is not None}
        | {"blocks_checked": "problem" in subject, "dropped": table.dropped if table else None}
        | _estimates(claim)
    )


def audit(options: Namespace) -> Report:
    """Prove how far the estimates in a file are from the minimum that a certificate bounds."""
    certificate = exactfl.Certificate.load(options.proof)
    d, names = _coordinates(certificate)
    estimates = read_estimates(options, d, names)
    settings = _pick(options, "tol", "time_limit", "threads", "search")
    found = _so_far(lambda: exactfl.audit(certificate, estimates, **settings))
    claim = claim_of(found.certificate)
    feasible = ["feasible"] if claim.constraints else []
    return (
        {"status": found.status, "columns": names}
        | _pick(claim, "mu", "lower", "upper", "objective", "smallest_block", "largest_block")
        | _constraints(claim)
        | _estimates(claim, status=found.statuses, **_pick(found, "excess_estimate", "relative_estimate", *feasible))
        | _save(found.certificate, options)
    )


def _problem(options: Namespace, table: FileMatrix, S: SymmetricSet) -> exactfl.Problem:
    objective, seed = options.objective or "median", options.seed or 0
    names = table.names or (None if S.labels is None else list(map(str, S.labels)))
    constraints = read_constraints(options, table.values.shape[1], names) or None
    return exactfl.Problem(
        table.labelled(), S, options.K, objective=objective, blocks=table.blocks, rng=seed, constraints=constraints
    )


def _check_objective(certificate: exactfl.Certificate, objective: str) -> None:
    K, trim = len(certificate.block_means), certificate.trim
    if trim != TRIMS[objective](K):
        raise exactfl.InvalidCertificate(f"the certificate's objective is {objective_of(K, trim)}, not {objective}")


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
    except KeyboardInterrupt:
        return {"status": "interrupted", "certificate": None, "error": "Interrupted while saving the certificate."}
    return {"certificate": str(options.certificate)}


def _set(description: SetDescription) -> Report:
    """Its kind, and its name in `--set` if it has one."""
    name = "ball" if description.is_ball else None
    if description.is_identity and (description.bounds == 1).all():
        name = _NAMES_OF_IDENTITY[description.kind]
    return {"set": description.kind, "set_name": name}


def _constraints(subject: exactfl.Problem | exactfl.Claim) -> Report:
    return {"constraints": subject.constraints.count if subject.constraints else 0}


def _estimates(claim: exactfl.Claim, **more: Any) -> Report:
    names = [f"{bound}_{end}" for bound in ("excess", "relative", "value") for end in ("lower", "upper")]
    columns = {"mu": claim.audited} | _pick(claim, *names, *(["violation"] if claim.constraints else [])) | more
    return {"estimates": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]}


def _coordinates(certificate: exactfl.Certificate) -> tuple[int, list[str] | None]:
    """The dimension and the column names of a certificate that has not been checked yet."""
    from exactfl.certificate.claim import check_problem

    check_problem(certificate)
    columns = certificate.columns
    return certificate.block_means.shape[1], None if columns is None else list(map(str, columns))


def _pick(source: Any, *names: str) -> Report:
    return {name: getattr(source, name) for name in names}
