"""The data, the set and the estimates that the arguments name."""

from __future__ import annotations

import re
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from exactfl.cli.cells import Layout
from exactfl.cli.tables import Table, read_table
from exactfl.errors import InvalidArgument
from exactfl.sets import Ellipsoid, FiniteSet, Polytope, SymmetricSet

NAMED_SETS: dict[str, Callable[[int], SymmetricSet]] = {
    "box": Polytope.box,
    "cross": Polytope.cross,
    "ball": Ellipsoid.ball,
    "axes": FiniteSet.axes,
}
SET_FILES = {
    "facets": "A, for the polytope {v : |Av| <= b}",
    "vertices": "V, for the convex hull of its rows and their negatives",
    "factor": "L, with a row for each coordinate, for the image of the unit ball under L",
    "metric": "Q, for the ellipsoid whose squared norm is x'Qx",
    "finite": "V, for its rows and their negatives, without their hull",
}
_DEFAULT_NAME = re.compile(r"(?:V|X|x|Var|Column)?(\d+)")  # As R, Julia and MATLAB number rows and columns.


def read_rows(path: Path, options: Namespace, **choices: Any) -> Table:
    """The command's main table, which is the one that the options on layout are about."""
    layout = Layout(**{field.name: getattr(options, field.name) for field in fields(Layout)})
    columns = None if options.columns is None else [name.strip() for name in options.columns.split(",")]
    return read_table(path, layout, columns=columns, **choices)


def read_set(options: Namespace, d: int, names: Sequence[str] | None) -> SymmetricSet | None:
    """The set that the options give, if any, for data with these d columns."""
    if options.bounds and not options.facets:
        raise InvalidArgument("--bounds goes with --facets.")
    if options.set:
        return NAMED_SETS[options.set](d)
    kind = next((kind for kind in SET_FILES if getattr(options, kind)), None)
    if kind is None:
        return None
    path = getattr(options, kind)
    table = _read_plain(path)
    columns, rows = _own_names(table.names, names), _own_names(table.row_names, names)
    if kind == "factor" and rows is None and columns and set(columns) == set(names or ()):
        raise InvalidArgument(f"The rows of --factor are the coordinates, but {path} has their names on its columns.")
    matrix = Table(table.values, columns, rows if kind in ("factor", "metric") else None).labelled()
    bounds = _read_plain(options.bounds).values.squeeze() if options.bounds else 1
    builders: dict[str, Callable[[], SymmetricSet]] = {
        "facets": lambda: Polytope(matrix, bounds),
        "vertices": lambda: Polytope.from_vertices(matrix),
        "factor": lambda: Ellipsoid(factor=matrix),
        "metric": lambda: Ellipsoid(metric=matrix),
        "finite": lambda: FiniteSet(matrix),
    }
    try:
        return builders[kind]()
    except InvalidArgument as error:
        raise InvalidArgument(f"{path}: {error}") from error


def read_estimates(options: Namespace, d: int, names: Sequence[str] | None) -> Any:
    """An estimate in each row. A single column of d numbers, as R and numpy write a vector, is one estimate."""
    table = read_rows(options.estimates, options, expected=names)
    values, labels = table.values, table.names
    if d > 1 and values.shape == (d, 1):
        values, labels = values.T, table.row_names
    if values.shape[1] != d:
        raise InvalidArgument(
            f"{options.estimates} has {len(values)} rows of {values.shape[1]} numbers, but an estimate has {d}."
        )
    return Table(values, _own_names(labels, names) if d > 1 else None).labelled()


def check_output(options: Namespace) -> None:
    """Refuse, before any work, a certificate that could not be saved or that would replace an input."""
    target = options.certificate
    if target is None:
        return
    if not target.resolve().parent.is_dir() or (target.exists() and not target.is_file()):
        raise InvalidArgument(f"--certificate must name a file in a folder that exists, not {target}.")
    for name, path in vars(options).items():
        if name != "certificate" and isinstance(path, Path) and target.exists() and target.samefile(path):
            raise InvalidArgument(f"--certificate {target} would overwrite the input {path}. Choose another name.")


def _read_plain(path: Path) -> Table:
    try:
        return read_table(path, Layout())
    except InvalidArgument as error:
        raise InvalidArgument(
            f"{error} (Options on reading do not apply to a set's file: edit it, with numbers like 1.0, or use .npy.)"
        ) from error


def _own_names(labels: Sequence[str] | None, names: Sequence[str] | None) -> Sequence[str] | None:
    """The labels, unless they only number the coordinates and are not the data's own names."""
    if labels is None or set(labels) == set(names or ()):
        return labels
    numbers = [int(match[1]) if (match := _DEFAULT_NAME.fullmatch(label)) else None for label in labels]
    counting = any(numbers == list(range(first, first + len(labels))) for first in (0, 1))
    return None if counting else labels
