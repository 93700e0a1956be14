"""Reading a table of numbers from a text or .npy file."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from exactfl.cli.cells import Layout, TextFile
from exactfl.cli.heading import MISSING, confirm_row_names, counts_rows, find_heading, is_number
from exactfl.data.arrays import as_numbers
from exactfl.data.labels import are_positions
from exactfl.errors import InvalidArgument

_SWAP_MARKS = str.maketrans(",.", ".,")  # With decimal commas, a point becomes a comma and is refused.
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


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
        adjacent = taken == list(range(taken[0], taken[-1] + 1))
        values = array[:, taken[0] : taken[-1] + 1] if adjacent else array[:, taken]  # Only a slice stays on disk.
        return Table(values, blocks=None if labels is None else array[:, labels])
    return _TextTable(TextFile(path, layout)).read(columns, blocks, expected)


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


class _TextTable:
    """The data of a text file. Positions count from the first column that does not hold row names."""

    def __init__(self, file: TextFile) -> None:
        self.file, self.path, self.layout = file, file.path, file.layout
        self.heading = find_heading(file)
        self.offset = int(self.heading.row_names)
        self.names = self.heading.names and self.heading.names[self.offset :]

    def read(self, columns: Sequence[str] | None, blocks: str | None, expected: Sequence[str] | None) -> Table:
        if columns is None and expected and set(expected) <= set(self.names or ()):
            columns = expected
        taken, labels = _choose(self.path, self.names, self.heading.width - self.offset, columns, blocks)
        row_names, cells = self._read_columns(labels)
        values = np.column_stack([self._numbers(cells[position], position) for position in taken])
        may_be_row_numbers = columns is None and self.layout.row_names is None and len(taken) > 1
        if may_be_row_numbers and counts_rows(values[:, 0], self._first_cells(taken[0])):
            raise InvalidArgument(
                f"{self.path}, {self._column_name(taken[0])}, counts upwards like row numbers. Leave it out with "
                "--row-names or --columns, or keep it as data with --no-row-names."
            )
        names = None if self.names is None or are_positions(self.names) else [self.names[index] for index in taken]
        if names and len(set(names)) < len(names):  # A certificate is tied to its data by name.
            raise InvalidArgument(f"{self.path} has several columns named {Counter(names).most_common(1)[0][0]!r}.")
        return Table(values, names, row_names, None if labels is None else self._labels(cells[labels], labels))

    def _read_columns(self, labels: int | None) -> tuple[list[str] | None, list[np.ndarray]]:
        """The row names, if there are any, and the other columns."""
        as_text = [0] if self.heading.row_names else []
        if labels is not None:
            as_text.append(self.offset + labels)
        columns = self.file.columns(self.heading.lines, self.heading.width, as_text)
        if not self.heading.row_names:
            return None, columns
        row_names = columns[0].tolist()
        if self.layout.row_names is None:
            confirm_row_names(self.path, row_names)
        return row_names, columns[1:]

    def _numbers(self, column: np.ndarray, position: int) -> np.ndarray:
        if column.dtype == object:
            cells = [cell.translate(_SWAP_MARKS) for cell in column] if self.layout.decimal_comma else column
            column = np.array([float(cell) if is_number(cell) else math.nan for cell in cells])
        finite = np.isfinite(column)
        if not finite.all():
            row = int(finite.argmin())
            place, cell = self._locate(row, position)
            raise InvalidArgument(f"{place}: {_fault(cell, row, self._first_cells(position), self.layout)}")
        return column

    def _labels(self, column: np.ndarray, position: int) -> np.ndarray:
        distinct = set(column)
        if distinct & MISSING:
            place, label = self._locate(next(row for row, label in enumerate(column) if label in MISSING), position)
            raise InvalidArgument(f"{place}: the block label is missing ({label!r}).")
        # Plain integers sort as numbers, which numbers the blocks as the same column does in Python.
        return column.astype(np.int64 if all(map(_PLAIN_INTEGER.fullmatch, distinct)) else str)

    def _first_cells(self, position: int) -> list[str]:
        return [row.cell(self.offset + position) for row in self.file.first_rows if row.line > self.heading.lines]

    def _locate(self, row: int, position: int) -> tuple[str, str]:
        """Where a cell is in the file, and what is written there."""
        found = next(islice(self.file.rows(self.heading.lines), row, None))
        return f"{self.path}, line {found.line}, {self._column_name(position)}", found.cell(self.offset + position)

    def _column_name(self, position: int) -> str:
        return f"column {self.names[position]!r}" if self.names and self.names[position] else f"column {position + 1}"


def _fault(cell: str, row: int, column: list[str], layout: Layout) -> str:
    """Why a cell is no finite number, and the likely cure, judging by the first cells of its column."""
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
