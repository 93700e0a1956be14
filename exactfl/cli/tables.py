"""The numbers in a text or .npy file."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from exactfl.cli.cells import MISSING, Layout, TextTable
from exactfl.cli.columns import choose_columns
from exactfl.data.arrays import as_numbers
from exactfl.data.labels import are_positions
from exactfl.errors import InvalidArgument, warn

_ROW_NAMES = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1|[Rr]ow\.?names")  # As pandas and R head them.
_NEARLY_NUMBER = re.compile(r"(?!.*\d:\d\d|\d+\.\d\d?\.\d+$)(.*\d[.,]\d.*|\W*\d[\d\s']*\D*)")  # $5 or 1,5, and no date.
_TOTAL = re.compile(r"(?i:(grand )?totals?|sum|mean|average):?|All")
_WORDS = {"true": 1.0, "false": 0.0}
_SWAP_MARKS = str.maketrans(",.", ".,")  # With decimal commas, a point becomes a comma and is refused.
_DROP = "Fill it in, or give --drop-incomplete to drop such rows."


@dataclass(frozen=True)
class FileMatrix:
    """A matrix, the names that its file gave it, each row's block label, and how many incomplete rows were dropped."""

    values: np.ndarray
    names: Sequence[str] | None = None
    row_names: Any = None
    blocks: Any = None
    dropped: int = 0

    def labelled(self, index: Sequence[str] | None = None) -> Any:
        """A DataFrame if there are names, which exactfl then aligns and reports. Otherwise the array."""
        if self.names is None and index is None:
            return self.values
        import pandas as pd

        return pd.DataFrame(self.values, columns=self.names, index=index, copy=False)


def read_table(
    path: Path,
    layout: Layout,
    *,
    blocks: str | None = None,
    drop: bool | None = None,
    expected: Sequence[str] = (),
    infinite: bool = False,
    named_rows: bool = False,
) -> FileMatrix:
    """Read a text table, or map a .npy file.

    Args:
        blocks: The column of block labels, which may be text.
        drop: For observations, whether to drop incomplete rows. None for any other file, which must be whole.
        expected: Names to take in place of all columns, if the file has every one of them.
        infinite: Whether a value may be infinite.
        named_rows: Whether the caller uses a first column of names, which then needs no warning.
    """
    if path.suffix.lower() == ".npy":
        return _read_array(path, layout, blocks, bool(drop))
    table = TextTable(path, layout)
    names = table.names or [""] * table.width
    taken, label = choose_columns(path, table.names, table.width, layout.columns, blocks)
    if layout.columns is None and expected and set(expected) <= set(names):
        taken = [at for at in taken if names[at] in expected]
    unnamed = len(list(takewhile(_ROW_NAMES.fullmatch, names[:-1]))) if table.names else 0
    aside = [at for at in range(max(unnamed, bool(layout.row_names))) if layout.row_names is not False and at != label]
    cells = table.read_columns(as_text=aside if label is None else [*aside, label])
    used = 0 if named_rows and layout.row_names is not False else None
    for at in set(aside) & set(taken):
        _check_row_names(table, cells[at], at, named=bool(names[at]), used=at == used)
    numbers = _numeric_columns(table, {at: cells[at] for at in taken if at not in aside}, used)
    faults = {at: np.isnan(column) if infinite else ~np.isfinite(column) for at, column in numbers.items()}
    incomplete = _incomplete_rows(table, cells, faults, label, drop)
    words = {at: column for at, column in enumerate(cells) if column.dtype == object and at not in numbers}
    if drop is not None:
        _check_observations(table, words, numbers)
    kept = _complete_rows(path, incomplete)
    row_names = [column[kept] for at, column in words.items() if at != label and column.any()]
    return FileMatrix(
        np.column_stack([column[kept] for column in numbers.values()]),
        [names[at] for at in numbers] if table.names and not are_positions(names[len(aside) :]) else None,
        row_names[0] if row_names and layout.row_names is not False else None,
        None if label is None else _labels(path, cells[label][kept], layout),
        int(incomplete.sum() + table.empty_rows),
    )


def _read_array(path: Path, layout: Layout, blocks: str | None, drop: bool) -> FileMatrix:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise InvalidArgument(f"{path} is not a whole .npy file of numbers: {error}") from error
    if array.ndim > 2 or array.size == 0:
        raise InvalidArgument(f"{path} must hold a vector or a matrix, not an array of shape {array.shape}.")
    matrix = as_numbers(array if array.ndim == 2 else array.reshape(-1, 1), str(path))
    taken, label = choose_columns(path, None, matrix.shape[1], layout.columns, blocks)
    adjacent = taken == list(range(taken[0], taken[-1] + 1))
    values = matrix[:, taken[0] : taken[-1] + 1] if adjacent else matrix[:, taken]  # Only a slice stays on disk.
    labels = None if label is None else matrix[:, label]
    if not drop:
        return FileMatrix(values, blocks=labels)
    incomplete = np.isnan(values).any(axis=1) | (labels is not None and np.isnan(labels))
    kept = _complete_rows(path, incomplete)
    return FileMatrix(values[kept], blocks=None if labels is None else labels[kept], dropped=int(incomplete.sum()))


def _number(cell: str, decimal_comma: bool) -> float:
    try:
        return math.nan if "_" in cell else float(cell.translate(_SWAP_MARKS) if decimal_comma else cell)
    except ValueError:
        return _WORDS.get(cell.lower(), math.nan)


def _numbers(column: np.ndarray, layout: Layout) -> np.ndarray:
    """NaN stands for each cell that is no number."""
    if column.dtype != object:
        return column
    values = {cell: _number(cell, layout.decimal_comma) for cell in set(column)}
    return np.array([values[cell] for cell in column])


def _are_missing(column: np.ndarray) -> np.ndarray:
    return np.array([cell in MISSING for cell in column]) if column.dtype == object else np.isnan(column)


def _numeric_columns(table: TextTable, cells: dict[int, np.ndarray], used: int | None) -> dict[int, np.ndarray]:
    """Leave out the columns with no number in them. Numbers with units, or in another notation, stay to be refused."""
    numbers = {at: _numbers(column, table.layout) for at, column in cells.items()}
    left = []
    for at, column in cells.items():
        if table.layout.columns is None and np.isnan(numbers[at]).all():
            sample = column[~_are_missing(column)][:100]
            if 2 * sum(bool(_NEARLY_NUMBER.fullmatch(cell)) for cell in sample) <= len(sample):
                del numbers[at]
                if at != used:
                    left.append(table.title(at))
    if not numbers:
        raise table.refusal(" has no column of numbers.", "Give --separator if it is no tab, semicolon or comma.")
    if left:
        warn(f"{table.path}: left out for holding no number: {', '.join(left):.200}.")
    return numbers


def _incomplete_rows(
    table: TextTable, cells: list[np.ndarray], faults: dict[int, np.ndarray], label: int | None, drop: bool | None
) -> np.ndarray:
    """Refuse each column's faulty cells, but for missing values where their rows are to be dropped."""
    if label is not None:
        faults[label] = _are_missing(cells[label])
    for at, faulty in faults.items():
        spoiled = faulty & ~_are_missing(cells[at]) if faulty.any() else faulty
        if spoiled.any() or (faulty.any() and not drop):
            raise _bad_cell(table, int((spoiled if spoiled.any() else faulty).argmax()), at, drop)
    return np.any(list(faults.values()), axis=0)


def _check_row_names(table: TextTable, column: np.ndarray, at: int, *, named: bool, used: bool) -> None:
    if table.layout.columns is not None:
        advice = "Positions in --columns count it too. Leave it out, or give --no-row-names if it is data."
        raise table.refusal(f", {table.title(at)}, holds row names.", advice)
    if table.layout.row_names or not column.any():
        return
    numeric = [cell for cell in column if not math.isnan(_number(cell, table.layout.decimal_comma))]
    if not named and (len(set(numeric)) < len(numeric) or not all(map(str.isdecimal, numeric))):
        advice = "Give --row-names or --no-row-names. If the first line is a title, give --skip-lines 1."
        raise table.refusal(f", {table.title(at)}, has no name, so it could hold row names or data.", advice)
    if not used:
        warn(f"{table.path}: {table.title(at)} holds row names, and is not used as data.")


def _check_observations(table: TextTable, words: dict[int, np.ndarray], numbers: dict[int, np.ndarray]) -> None:
    """Refuse a row of totals, and point out row numbers."""
    for column in words.values():
        if len(column) > 2 and _TOTAL.fullmatch(column[-1]) and column[-1] not in column[:-1]:
            raise table.refusal(f" ends in a row called {column[-1]!r}.", "Remove it, or rename it if it is data.")
    at, first = next(iter(numbers.items()))
    doubtful = [at] if len(first) > 7 and first[0] in (0, 1) and (np.diff(first) == 1).all() else []
    doubtful += [at for at in numbers if table.names and _ROW_NAMES.fullmatch(table.names[at])]
    if doubtful and table.layout.columns is None and table.layout.row_names is None:
        warn(f"{table.path}: {table.title(doubtful[0])} is used as data. If it numbers the rows, give --columns.")


def _bad_cell(table: TextTable, row: int, at: int, drop: bool | None) -> InvalidArgument:
    line, cells = next(islice(table.rows(), row, None))
    cell, comma = "".join(cells[at : at + 1]), table.layout.decimal_comma
    fault = f"{cell[:40]!r} is not a number."
    if cell in MISSING:
        fault, advice = f"a value is missing ({cell!r}).", "Fill it in." if drop is None else _DROP
    elif math.isinf(_number(cell, comma)):
        fault, advice = f"{cell[:40]!r} is not a finite float64.", "Correct it."
    elif re.search(r"\d[,.\s]\d", cell) and (comma or re.search(r"\d[,\s]\d", cell)):
        advice = "Remove any thousands separators, and give --decimal-comma exactly when 1,5 means 1.5."
    else:
        advice = "Write numbers like -1234.5 or 1.2e-3, or leave the column out with --columns."
    if row == 0 and table.names is None:
        advice += f" If the line is a header, give --header, and if it is a title, --skip-lines {line}."
    elif row == 0 and cell not in MISSING:
        advice += f" If the line holds units, remove it. If it is the header, give --skip-lines {line - 1}."
    return table.refusal(f", line {line}, {table.title(at)}: {fault}", advice)


def _complete_rows(path: Path, incomplete: np.ndarray) -> np.ndarray | slice:
    if incomplete.all():
        raise InvalidArgument(f"{path} has no complete row. Leave out the columns with most gaps, with --columns.")
    if not incomplete.any():
        return slice(None)
    warn(f"{path}: dropped {incomplete.sum()} of {len(incomplete)} rows for missing values.")
    return ~incomplete


def _labels(path: Path, column: np.ndarray, layout: Layout) -> np.ndarray:
    """Numbers sort as numbers, which numbers the blocks as the same column does in Python."""
    texts = {cell: normalize("NFC", cell) for cell in sorted(set(column))}
    numbers = {cell: _number(cell, layout.decimal_comma) for cell in texts}
    numeric = all(map(math.isfinite, numbers.values())) and len(set(numbers.values())) == len(numbers)
    seen: dict[str, str] = {}
    for text in texts.values():
        if (other := seen.setdefault(normalize("NFKC", text).casefold().rstrip("."), text)) != text:
            warn(f"{path}: the labels {other!r} and {text!r} make different blocks. Spell them alike if they are one.")
            break
    return np.array([(numbers if numeric else texts)[cell] for cell in column])
