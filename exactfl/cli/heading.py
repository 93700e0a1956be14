"""Telling a table's title, header and row names from its data. A file that can be read in two ways is refused."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from exactfl.cli.cells import Row, TextFile
from exactfl.data.labels import are_positions
from exactfl.errors import InvalidArgument, warn

MISSING = frozenset(["", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "None", "missing", "<NA>", "#N/A"])
_ROW_NAME_HEADINGS = frozenset(["", "Unnamed: 0", "...1", "rownames", "row.names", "Row.names"])
_WORD_VALUE = re.compile(r"(?i:true|false)|#[A-Z/0]+[!?]")  # Truth values, and a spreadsheet's errors.
_LETTER, _LOOSE_DIGIT = re.compile(r"[^\W\d]"), re.compile(r"(?<![\w.])\d")
_RISING_BY_CHANCE = 7  # Data of more rows than this seldom rise all the way.


class Heading(NamedTuple):
    """What the top of a file says about the data below it."""

    lines: int  # Above the data.
    width: int
    names: list[str] | None
    row_names: bool  # Whether the first column is set aside.


def find_heading(file: TextFile) -> Heading:
    path, layout, rows = file.path, file.layout, file.first_rows
    width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]  # In a tie, a later row's.
    titles = _count_titles(rows, width)
    lines = rows[titles - 1].line if titles else layout.skip_lines
    rows = rows[titles:]
    if titles:
        warn(f"{path}: the text above the header on line {rows[0].line} is skipped as a title.")
    if not (_has_header(path, rows) if layout.header is None else layout.header):
        return Heading(lines, width, None, bool(layout.row_names))
    if len(rows) == 1:
        raise InvalidArgument(f"{path} has a header but no rows of data.")
    lines, names = rows[0]
    if len(names) == width - 1 and (width > 2 or layout.row_names):  # R's write.table leaves out the first name.
        names = ["", *names]
    unnamed = len(names) > 1 and names[0] in _ROW_NAME_HEADINGS
    return Heading(lines, len(names), names, unnamed if layout.row_names is None else layout.row_names)


def confirm_row_names(path: Path, column: Sequence[str]) -> None:
    """Refuse an unnamed first column that could be data, and say that any other is left out."""
    if len(set(column)) < len(column) or any(not cell.isdecimal() and is_number(cell) for cell in column):
        raise InvalidArgument(
            f"{path}: the first column has no name of its own, so it could hold row names or data. Give --row-names "
            "or --no-row-names. If the first line is a title, give --skip-lines."
        )
    warn(f"{path}: the first column holds row names, and is not used as data.")


def counts_rows(numbers: np.ndarray, first_cells: list[str]) -> bool:
    """Whether these look like row numbers: 1, 2, 3, …, the same from 0, or what a filter has left of many."""
    steps = np.diff(numbers) if all(map(str.isdecimal, first_cells)) else np.empty(0)
    if len(steps) < 2 or steps.min() <= 0:
        return False
    return len(numbers) > _RISING_BY_CHANCE or bool(numbers[0] <= 1 and steps.max() == 1)


def is_number(cell: str) -> bool:
    """Whether the cell is a decimal number, NaN or an infinity."""
    try:
        float(cell)
    except ValueError:
        return False
    return "_" not in cell


def _is_value(cell: str) -> bool:
    return cell in MISSING or is_number(cell) or not _LETTER.search(cell) or bool(_WORD_VALUE.fullmatch(cell))


def _is_name(cell: str) -> bool:
    """`x1` is a name. `12 kg` and `about 12` may be spoiled values."""
    return not _is_value(cell) and not _LOOSE_DIGIT.search(cell)


def _all_names(row: list[str]) -> bool:
    return any(map(_is_name, row)) and not any(cell and cell != "...1" and _is_value(cell) for cell in row)


def _count_titles(rows: list[Row], width: int) -> int:
    """Lines of a single cell of text count as a title only if a full header follows them."""
    count = next((index for index, (_, cells) in enumerate(rows) if len(cells) > 1 or _is_value(cells[0])), 0)
    header = rows[count].cells
    return count if len(header) >= width > 1 and _all_names(header) else 0


def _has_header(path: Path, rows: list[Row]) -> bool:
    line, first = rows[0]
    if _all_names(first) or (first[0] == "" and are_positions(first[1:])):
        return True
    below = [row.cells for row in rows[1:10]]
    pandas_names = len(first) > 1 and are_positions(first) and any("." in cell for row in below for cell in row[:2])
    if pandas_names or any(map(_is_name, first)):
        raise InvalidArgument(
            f"{path}, line {line} ({', '.join(first):.60}), could be a header or a row of data. "
            "Give --header or --no-header. If it is a title, give --skip-lines."
        )
    decimals_below = len(below) >= 3 and all("." in cell for row in below for cell in row)
    if decimals_below and len(set(first)) > 1 and all(map(str.isdecimal, first)):
        warn(f"{path}: line {line} is read as data. If its whole numbers are names, give --header.")
    return False
