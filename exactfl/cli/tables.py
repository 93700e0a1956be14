"""Reading a table of numbers from a text or .npy file."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from exactfl.arrays import as_numbers
from exactfl.cli.cells import MISSING, Cells, Layout, counts_rows, is_number, read_cells
from exactfl.errors import InvalidArgument
from exactfl.labels import are_positions

_SWAP_MARKS = str.maketrans(",.", ".,")  # With decimal commas, a point becomes a comma and is refused.


@dataclass(frozen=True)
class Table:
    """A matrix, the names that its file gave it, and the column that was set aside as block labels."""

    values: np.ndarray
    names: Sequence[str] | None = None
    row_names: Sequence[str] | None = None
    blocks: Any = None

    def labelled(self) -> Any:
        """A DataFrame if there are names, which exactfl then aligns and reports. Otherwise the array."""
        if self.names is None and self.row_names is None:
            return self.values
        import pandas as pd

        return pd.DataFrame(self.values, columns=self.names, index=self.row_names, copy=False)


def read_table(
    path: Path,
    layout: Layout,
    *,
    columns: Sequence[str] | None = None,
    blocks: str | None = None,
    expected: Sequence[str] | None = None,
) -> Table:
    """Read the numbers of a file.

    Args:
        path: A .npy file, which is mapped and not loaded, or a text table.
        layout: How to read a text table.
        columns: The columns to take, by name or by position from 1. The default is all but `blocks`.
        blocks: The column of block labels, which may be text.
        expected: Names to take in place of all columns, if the file has every one of them.
    """
    if path.suffix.lower() == ".npy":
        array = _read_array(path)
        taken, labels = _choose(path, None, array.shape[1], columns, blocks)
        values = array if columns is None and blocks is None else array[:, taken]
        return Table(values, blocks=None if labels is None else array[:, labels])
    cells = read_cells(path, layout)
    if columns is None and expected and set(expected) <= set(cells.names or ()):
        columns = expected
    taken, labels = _choose(path, cells.names, len(cells.columns), columns, blocks)
    if columns is None and layout.row_names is None and len(taken) > 1 and counts_rows(cells.columns[taken[0]]):
        raise InvalidArgument(
            f"{path}, {_column_name(cells, taken[0])}, counts upwards like row numbers. Leave it out with "
            "--row-names or --columns, or keep it as data with --no-row-names."
        )
    values = np.column_stack([_numbers(path, cells, position, layout) for position in taken])
    names = None if cells.names is None or are_positions(cells.names) else [cells.names[index] for index in taken]
    if names and len(set(names)) < len(names):  # A certificate is tied to its data by name.
        raise InvalidArgument(f"{path} has several columns named {Counter(names).most_common(1)[0][0]!r}.")
    return Table(values, names, cells.row_names, None if labels is None else _labels(path, cells, labels))


def _read_array(path: Path) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise InvalidArgument(f"{path} is not a whole .npy file of numbers: {error}") from error
    if array.ndim > 2 or array.size == 0:
        raise InvalidArgument(f"{path} must hold a vector or a matrix, not an array of shape {array.shape}.")
    return as_numbers(array if array.ndim == 2 else array.reshape(-1, 1), str(path))


def _choose(
    path: Path, names: list[str] | None, width: int, columns: Sequence[str] | None, blocks: str | None
) -> tuple[list[int], int | None]:
    """The positions of the columns of data, and that of the block labels."""

    def position_of(column: str) -> int:
        if names and names.count(column) > 1:
            raise InvalidArgument(f"{path} has several columns named {column!r}.")
        if names and column in names:
            return names.index(column)
        if column.isdecimal() and 1 <= int(column) <= width:
            return int(column) - 1
        known = f"Its columns are {', '.join(names):.200}" if names else f"Its columns are numbered 1 to {width}"
        raise InvalidArgument(f"{path} has no column {column!r}. {known}.")

    labels = None if blocks is None else position_of(blocks)
    taken = [index for index in (range(width) if columns is None else map(position_of, columns)) if index != labels]
    if not taken:
        raise InvalidArgument(f"{path} has no column of data left.")
    return taken, labels


def _numbers(path: Path, cells: Cells, position: int, layout: Layout) -> np.ndarray:
    written = cells.columns[position]
    column = [cell.translate(_SWAP_MARKS) for cell in written] if layout.decimal_comma else written
    try:
        numbers = np.array(column, dtype=np.float64)
        if np.isfinite(numbers).all() and "_" not in "".join(column):
            return numbers
    except ValueError:
        pass
    row = next(row for row, cell in enumerate(column) if not (is_number(cell) and math.isfinite(float(cell))))
    raise InvalidArgument(f"{_place(path, cells, row, position)}: {_fault(written, row, layout)}")


def _fault(column: list[str], row: int, layout: Layout) -> str:
    cell = column[row]
    if cell in MISSING:
        title = " If the line is a title, give --skip-lines." if row == 0 else ""
        return f"a value is missing ({cell!r}). Remove the row, or fill it in.{title}"
    if is_number(cell) and not math.isfinite(float(cell)):
        return f"{cell!r} is not a finite float64."
    if re.search(r"\d[,.\s]\d", cell) and ("," in cell or layout.decimal_comma):
        advice = "Remove any thousands separators, and give --decimal-comma exactly when 1,5 means 1.5."
    elif len(column) > 1 and not any(re.search(r"^\W*\d", other) for other in column):
        advice = "Leave a column of text out with --columns or --row-names."
    else:
        advice = "Write numbers like -1234.5 or 1.2e-3."
        if row == 0:
            advice += " Remove a row of units, skip a title with --skip-lines, or mark a header with --header."
    return f"{cell[:40]!r} is not a number. {advice}"


def _labels(path: Path, cells: Cells, position: int) -> list[str] | list[int]:
    labels = cells.columns[position]
    for row, label in enumerate(labels):
        if label in MISSING:
            raise InvalidArgument(f"{_place(path, cells, row, position)}: the block label is missing ({label!r}).")
    # Plain integers sort as numbers, which numbers the blocks as the same column does in Python.
    return list(map(int, labels)) if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in labels) else labels


def _place(path: Path, cells: Cells, row: int, position: int) -> str:
    return f"{path}, line {cells.lines[row]}, {_column_name(cells, position)}"


def _column_name(cells: Cells, position: int) -> str:
    return f"column {cells.names[position]!r}" if cells.names and cells.names[position] else f"column {position + 1}"
