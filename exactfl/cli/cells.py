"""The cells of a text table, and which of them are names. Where a file can be read in two ways, it is refused."""

from __future__ import annotations

import csv
import re
import warnings
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from exactfl.errors import ExactFLWarning, InvalidArgument
from exactfl.labels import are_positions

MISSING = frozenset(["", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "None", "missing", "<NA>", "#N/A"])
_ROW_NAME_HEADINGS = frozenset(["", "Unnamed: 0", "...1", "rownames", "row.names", "Row.names"])
_WORD_VALUE = re.compile(r"(?i:true|false)|#[A-Z/0]+[!?]")  # Truth values, and a spreadsheet's errors.
_LETTER, _LOOSE_DIGIT = re.compile(r"[^\W\d]"), re.compile(r"(?<![\w.])\d")


@dataclass(frozen=True)
class Layout:
    """What the user has said about a text table. None leaves it to the file."""

    header: bool | None = None
    row_names: bool | None = None
    skip_lines: int = 0
    separator: str | None = None
    decimal_comma: bool = False
    encoding: str = "utf-8-sig"


@dataclass(frozen=True)
class Cells:
    """The data of a table as text, column by column, with the line of the file that each row is on."""

    columns: list[list[str]]
    lines: list[int]
    names: list[str] | None
    row_names: list[str] | None


def read_cells(path: Path, layout: Layout) -> Cells:
    """Split a file into cells, and set aside its title, its header and its row names."""
    lines, rows = _filled_rows(path, layout)
    width = Counter(map(len, rows[-100:][::-1])).most_common(1)[0][0]
    if titles := _count_titles(rows, width):
        _note(f"{path}: the text above the header on line {lines[titles]} is skipped as a title.")
        del lines[:titles], rows[:titles]
    names = None
    if _has_header(path, lines, rows) if layout.header is None else layout.header:
        names, _ = rows.pop(0), lines.pop(0)
        if not rows:
            raise InvalidArgument(f"{path} has a header but no rows of data.")
        if len(names) == width - 1 and (width > 2 or layout.row_names):  # R's write.table leaves out the first name.
            names.insert(0, "")
        width = len(names)
    for line, row in zip(lines, rows, strict=True):
        if len(row) > width:
            raise InvalidArgument(
                f"{path}, line {line}, has {len(row)} cells, but {'the header has' if names else 'most rows have'} "
                f"{width}. Skip a title with --skip-lines, remove any thousands separators, or see --separator "
                "and --row-names."
            )
        row += [""] * (width - len(row))
    columns = [[row[position] for row in rows] for position in range(width)]
    if not (_has_row_names(path, names, columns[0]) if layout.row_names is None else layout.row_names):
        return Cells(columns, lines, names, None)
    return Cells(columns[1:], lines, names and names[1:], columns[0])


def is_number(cell: str) -> bool:
    """Whether the cell is a decimal number, NaN or an infinity."""
    try:
        float(cell)
    except ValueError:
        return False
    return "_" not in cell


def counts_rows(column: list[str]) -> bool:
    """Whether these look like row numbers: 1, 2, 3, …, the same from 0, or what a filter has left of many."""
    if len(column) < 3 or not all(cell.isdecimal() and len(cell) < 20 for cell in column):
        return False
    steps = {int(second) - int(first) for first, second in pairwise(column)}
    return min(steps) > 0 and (len(column) >= 8 or (steps == {1} and int(column[0]) <= 1))


def _filled_rows(path: Path, layout: Layout) -> tuple[list[int], list[list[str]]]:
    """The rows that are not empty, without their trailing empty cells, and their line numbers."""
    try:
        text = path.read_text(encoding=layout.encoding)
    except (UnicodeError, LookupError) as error:
        raise InvalidArgument(
            f"{path} cannot be read as text ({error}). Save it as CSV in UTF-8, or name its --encoding."
        ) from error
    source = [f"{line}\n" for line in text.split("\n")[layout.skip_lines :]]
    reader = csv.reader(source, delimiter=_separator(text, layout), skipinitialspace=True)
    lines, rows, cleared = [], [], 0
    try:
        for cells in reader:
            row = list(map(str.strip, cells))
            while row and not row[-1]:
                row.pop()
            if row:
                lines.append(layout.skip_lines + reader.line_num)
                rows.append(row)
            else:
                cleared += not source[reader.line_num - 1].isspace()
    except csv.Error as error:
        raise InvalidArgument(f"{path}, line {layout.skip_lines + reader.line_num}: {error}.") from error
    if not rows:
        raise InvalidArgument(f"{path} is empty{' below the skipped lines' if layout.skip_lines else ''}.")
    if cleared:
        _note(f"{path}: rows whose cells are all empty are skipped ({cleared} of them).")
    return lines, rows


def _separator(text: str, layout: Layout) -> str:
    if layout.skip_lines < 0:
        raise InvalidArgument("--skip-lines must not be negative.")
    if layout.separator is None:
        # The last line is data and not a title. Beside a tab or a semicolon, a comma is part of a number.
        last_line = text.rstrip().rpartition("\n")[2]
        candidates = "\t; " if layout.decimal_comma else "\t;, "
        return next((mark for mark in candidates if mark in last_line), ";" if layout.decimal_comma else ",")
    separator = layout.separator.replace("\\t", "\t")
    if len(separator) != 1 or separator.isalnum() or separator in '."+-\r\n':
        raise InvalidArgument(f"--separator must be one character that is no part of a number, not {separator!r}.")
    return separator


def _is_value(cell: str) -> bool:
    return cell in MISSING or is_number(cell) or not _LETTER.search(cell) or bool(_WORD_VALUE.fullmatch(cell))


def _is_name(cell: str) -> bool:
    """`x1` is a name. `12 kg` and `about 12` may be spoiled values."""
    return not _is_value(cell) and not _LOOSE_DIGIT.search(cell)


def _all_names(row: list[str]) -> bool:
    return any(map(_is_name, row)) and not any(cell and cell != "...1" and _is_value(cell) for cell in row)


def _count_titles(rows: list[list[str]], width: int) -> int:
    """Lines of a single cell of text count as a title only if a full header follows them."""
    count = next((index for index, row in enumerate(rows) if len(row) > 1 or _is_value(row[0])), 0)
    return count if len(rows[count]) >= width > 1 and _all_names(rows[count]) else 0


def _has_header(path: Path, lines: list[int], rows: list[list[str]]) -> bool:
    first = rows[0]
    if _all_names(first) or (first[0] == "" and are_positions(first[1:])):
        return True
    pandas_names = (
        len(first) > 1 and are_positions(first) and any("." in cell for row in rows[1:10] for cell in row[:2])
    )
    if pandas_names or any(map(_is_name, first)):
        raise InvalidArgument(
            f"{path}, line {lines[0]} ({', '.join(first):.60}), could be a header or a row of data. "
            "Give --header or --no-header. If it is a title, give --skip-lines."
        )
    below = [cell for row in rows[1:10] for cell in row]
    if len(set(first)) > 1 and all(map(str.isdecimal, first)) and len(rows) > 3 and all("." in cell for cell in below):
        _note(f"{path}: line {lines[0]} is read as data. If its whole numbers are names, give --header.")
    return False


def _has_row_names(path: Path, names: list[str] | None, column: list[str]) -> bool:
    if names is None or names[0] not in _ROW_NAME_HEADINGS or len(names) == 1:
        return False
    if len(set(column)) < len(column) or any(is_number(cell) and not cell.isdecimal() for cell in column):
        raise InvalidArgument(
            f"{path}: the first column has no name of its own, so it could hold row names or data. Give --row-names "
            "or --no-row-names. If the first line is a title, give --skip-lines."
        )
    _note(f"{path}: the first column holds row names, and is not used as data.")
    return True


def _note(message: str) -> None:
    warnings.warn(message, ExactFLWarning, stacklevel=2)
