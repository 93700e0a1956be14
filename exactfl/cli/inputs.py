"""The data, the set and the estimates that the arguments name."""

from __future__ import annotations

import re
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from exactfl.cli.cells import Layout
from exactfl.cli.tables import FileMatrix, read_table
from exactfl.data.labels import matching_order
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
SIDE_FILES = ("bounds", "start", "limits", "constraints")  # Each has its own options for reading a table.
_ZIP_MAGIC = b"PK\x03\x04"
_DEFAULT_NAME = re.compile(r"(?:V|X|x|Var|Column)?(\d+)")  # As R, Julia and MATLAB number rows and columns.


def read_data(options: Namespace) -> FileMatrix | None:
    """The observations, if they are given, and their block labels. `solve` and `verify` read them alike."""
    if options.seed is not None and options.K is None and options.blocks is None:
        raise InvalidArgument("--seed goes with --K.")
    if options.data is None:
        if options.K is not None or options.blocks or options.drop_incomplete or layout_of(options) != Layout():
            raise InvalidArgument("--K, --blocks and the options for reading the data go with --data.")
        return None
    return read_table(options.data, layout_of(options), blocks=options.blocks, drop=options.drop_incomplete)


def read_set(options: Namespace, d: int, names: Sequence[str] | None) -> SymmetricSet | None:
    """The set that the options give, if any, for data with these d columns."""
    kind = next((kind for kind in SET_FILES if getattr(options, kind)), None)
    if options.bounds and not options.facets:
        raise InvalidArgument("--bounds goes with --facets.")
    if kind is None and (options.rank is not None or layout_of(options, "set-") != Layout("set-")):
        raise InvalidArgument("--rank and the --set-… options go with a set that is read from a file.")
    if options.set:
        return NAMED_SETS[options.set](d)
    if kind is None:
        return None
    path = getattr(options, kind)
    table = read_table(path, layout_of(options, "set-"))
    columns, rows = own_names(table.names, names), own_names(table.row_names, names)
    if kind == "factor" and rows is None and columns and set(columns) == set(names or ()):
        raise InvalidArgument(f"The rows of --factor are the coordinates, but {path} has their names on its columns.")
    matrix = FileMatrix(table.values, columns).labelled(rows if kind in ("factor", "metric") else None)
    bounds = _read_bounds(options, rows) if options.bounds else 1
    builders: dict[str, Callable[..., SymmetricSet]] = {
        "facets": partial(Polytope, matrix, bounds),
        "vertices": partial(Polytope.from_vertices, matrix),
        "factor": partial(Ellipsoid, factor=matrix),
        "metric": partial(Ellipsoid, metric=matrix),
        "finite": partial(FiniteSet, matrix),
    }
    try:
        return builders[kind](**({} if options.rank is None else {"rank": options.rank}))
    except InvalidArgument as error:
        raise InvalidArgument(f"{path}: {error}") from error


def read_estimates(options: Namespace, d: int, names: Sequence[str] | None) -> Any:
    """An estimate in each row."""
    return _read_points(options.estimates, layout_of(options), d, names).labelled()


def read_start(options: Namespace, d: int, names: Sequence[str] | None) -> Any:
    """The path of a certificate, or the one point in a table."""
    from exactfl.certificate.format.container import JOURNAL_MAGIC

    if options.start is None:
        return None
    with options.start.open("rb") as stream:
        if stream.read(len(JOURNAL_MAGIC)).startswith((JOURNAL_MAGIC, _ZIP_MAGIC)):
            return options.start
    points = _read_points(options.start, layout_of(options, "start-"), d, names)
    if len(points.values) > 1:
        raise InvalidArgument(f"{options.start} has {len(points.values)} points, but --start takes one.")
    return points.values[0] if points.names is None else points.labelled().iloc[0]


def check_files(options: Namespace) -> None:
    """Refuse, before any work, options for a file that is not given, and outputs that cannot or must not be written."""
    for name in SIDE_FILES:
        if (
            hasattr(options, name)
            and not getattr(options, name)
            and layout_of(options, f"{name}-") != Layout(f"{name}-")
        ):
            raise InvalidArgument(f"The --{name}-… options go with --{name}.")
    paths = {name: path for name, path in vars(options).items() if isinstance(path, Path)}
    for output in [name for name in ("certificate", "checkpoint") if name in paths]:
        target = paths.pop(output)
        if not target.resolve().parent.is_dir() or (target.exists() and not target.is_file()):
            raise InvalidArgument(f"--{output} must name a file in a folder that exists, not {target}.")
        for path in paths.values():
            if target.resolve() == path.resolve() or (target.exists() and path.exists() and target.samefile(path)):
                raise InvalidArgument(f"--{output} {target} would overwrite {path}. Choose another name.")


def _read_points(path: Path, layout: Layout, d: int, names: Sequence[str] | None) -> FileMatrix:
    """A point in each row. A single column of d numbers, as R and numpy write a vector, is one point."""
    table = read_table(path, layout, expected=names or ())
    values, labels = table.values, table.names
    if d > 1 and values.shape == (d, 1):
        values, labels = values.T, table.row_names
    if values.shape[1] != d:
        raise InvalidArgument(f"{path} has {len(values)} rows of {values.shape[1]} numbers, but an estimate has {d}.")
    return FileMatrix(values, own_names(labels, names) if d > 1 else None)


def layout_of(options: Namespace, prefix: str = "") -> Layout:
    return Layout(prefix, *(getattr(options, prefix.replace("-", "_") + field.name) for field in fields(Layout)[1:]))


def _read_bounds(options: Namespace, facets: Sequence[str] | None) -> Any:
    """A row or a column of bounds, matched to the facets by name if both have names."""
    table = read_table(options.bounds, layout_of(options, "bounds-"))
    labels = own_names(table.row_names if table.values.shape[1] == 1 else table.names, facets)
    order = matching_order(labels, facets, str(options.bounds)) if 1 in table.values.shape else None
    return table.values.squeeze() if order is None else table.values.ravel()[order]


def own_names(labels: Sequence[str] | None, names: Sequence[str] | None) -> Sequence[str] | None:
    """The labels, unless they only number the coordinates and are not the data's own names."""
    if labels is None or set(labels) <= set(names or ()):
        return labels if labels is None else list(labels)
    numbers = [int(match[1]) if (match := _DEFAULT_NAME.fullmatch(label)) else None for label in labels]
    counting = any(numbers == list(range(first, first + len(labels))) for first in (0, 1))
    return None if counting else list(labels)
