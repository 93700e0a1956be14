"""The constraints on mu that `--limits` and `--constraints` name. Each row has a lower and an upper side."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from exactfl.cli.inputs import layout_of, own_names
from exactfl.cli.tables import FileMatrix, read_table
from exactfl.errors import InvalidArgument

_SIDES = (("lower", "upper"), ("lb", "ub"))


def read_constraints(options: Namespace, d: int, names: Sequence[str] | None) -> list[tuple[np.ndarray, ...]]:
    """The arguments of a `Bounds` and of a `LinearConstraint`, as far as they are given, in the data's order."""
    found: list[tuple[np.ndarray, ...]] = []
    if path := options.limits:
        rest, sides = _read(options, "limits")
        if rest.values.size:
            raise InvalidArgument(f"{path} must have two columns of numbers, lower and upper. See also --constraints.")
        labels = own_names(rest.row_names, names)
        limits = np.tile([-np.inf, np.inf], (d, 1))
        for_all = len(sides) == 1 and (rest.row_names is None or (labels is None and rest.row_names[0].isdecimal()))
        limits[slice(None) if for_all else _places(path, labels, len(sides), d, names)] = sides
        found.append(tuple(limits.T))
    if path := options.constraints:
        rest, sides = _read(options, "constraints")
        if not rest.values.size or np.isinf(rest.values).any():
            raise InvalidArgument(f"{path} must have finite coefficients, then lower and upper. See also --limits.")
        matrix = np.zeros((len(sides), d))
        matrix[:, _places(path, own_names(rest.names, names), rest.values.shape[1], d, names)] = rest.values
        found.append((matrix, *sides.T))
    return found


def _read(options: Namespace, option: str) -> tuple[FileMatrix, np.ndarray]:
    """The table without its two sides, and those: the last columns with their names, or else simply the last two."""
    path = getattr(options, option)
    table = read_table(path, layout_of(options, f"{option}-"), infinite=True, named_rows=option == "limits")
    width, names = table.values.shape[1], own_names(table.names, None)
    sides = [width - 2, width - 1]
    if names is not None:
        places = {name.casefold(): at for at, name in enumerate(names)}
        sides = next(([places[side] for side in pair] for pair in _SIDES if places.keys() >= set(pair)), [-1])
    if min(sides) < 0:
        raise InvalidArgument(f"{path} needs the columns lower and upper. Write -inf or inf where there is no limit.")
    rest = [at for at in range(width) if at not in sides]
    others = FileMatrix(table.values[:, rest], names and [names[at] for at in rest], table.row_names)
    return others, table.values[:, sides]


def _places(path: Path, labels: Sequence[str] | None, count: int, d: int, names: Sequence[str] | None) -> list[int]:
    """Where the file's coordinates are in the data. Named ones may be only some of them."""
    if labels is None or names is None or list(labels) == list(names):
        if count != d:
            raise InvalidArgument(f"{path} is about {count} coordinates, but the data has {d}.")
        return list(range(d))
    for label in labels:
        if (times := names.count(label)) != 1 or labels.count(label) > 1:
            cause = f"the data has {times or 'no'} such columns" if times != 1 else "it does so twice"
            raise InvalidArgument(f"{path} names {label!r}, but {cause}.")
    return [names.index(label) for label in labels]
