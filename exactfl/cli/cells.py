"""The cells of a text table. pandas reads them. `csv` shows the first rows, or one at fault, as they are written."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from exactfl.errors import InvalidArgument, warn

_FIRST_ROWS = 1000  # Enough to see past a title.


@dataclass(frozen=True)
class Layout:
    """What the user has said about a text table. None leaves it to the file."""

    header: bool | None = None
    row_names: bool | None = None
    skip_lines: int = 0
    separator: str | None = None
    decimal_comma: bool = False
    encoding: str = "utf-8-sig"


class Row(NamedTuple):
    """A line number, and the cells there up to the last one that is not empty."""

    line: int
    cells: list[str]

    def cell(self, position: int) -> str:
        return self.cells[position] if position < len(self.cells) else ""


class TextFile:
    """A text table in memory. Rows that hold nothing are passed over."""

    def __init__(self, path: Path, layout: Layout) -> None:
        if layout.skip_lines < 0:
            raise InvalidArgument("--skip-lines must not be negative.")
        try:
            text = path.read_text(encoding=layout.encoding)
            if "\0" in text:  # pandas would drop the rest of the cell.
                raise UnicodeError("it holds a NUL character")
            self._content = text.encode()
        except (UnicodeError, LookupError) as error:
            raise InvalidArgument(
                f"{path} cannot be read as text ({error}). Save it as CSV in UTF-8, or name its --encoding."
            ) from error
        self.path, self.layout, self._separator = path, layout, _separator(text, layout)
        self.first_rows = list(islice(self.rows(layout.skip_lines), _FIRST_ROWS))
        if not self.first_rows:
            raise InvalidArgument(f"{path} is empty{' below the skipped lines' if layout.skip_lines else ''}.")

    def rows(self, skipped: int) -> Iterator[Row]:
        """The rows below the first `skipped` lines, one at a time."""
        for line, cells in self._records(skipped):
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(line, cells)

    def columns(self, skipped: int, width: int, as_text: list[int]) -> list[np.ndarray]:
        """The same rows as `width` columns: of numbers where pandas finds only those, and else of strings.

        An empty cell is NaN among numbers. The columns at the positions `as_text` are always strings.
        """
        import pandas as pd

        # Rows may end in separators, so there are spare columns, which have to stay empty.
        room = 1 + max(width, *(len(cells) for _, cells in islice(self._records(skipped), _FIRST_ROWS)))
        # Before pandas 3.1 the default loses digits. From then on it is exact, and this option is deprecated.
        version = tuple(map(int, pd.__version__.split(".")[:2]))
        exactly = {"float_precision": "round_trip"} if version < (3, 1) else {}
        try:
            frame = pd.read_csv(
                self._below(skipped),
                sep=self._separator,
                decimal="," if self.layout.decimal_comma else ".",
                names=range(room),
                dtype=dict.fromkeys(as_text, object),
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
                low_memory=False,  # One type for each whole column.
                **exactly,
            )
        except pd.errors.ParserError as error:
            self._refuse_long_rows(skipped, width)
            raise InvalidArgument(f"{self.path}, counting from line {skipped + 1}: {str(error).strip()}.") from error
        columns = [_numbers_or_text(frame[position]) for position in range(room)]
        filled = np.array([column != "" if column.dtype == object else ~np.isnan(column) for column in columns])
        if filled[width:].any():
            self._refuse_long_rows(skipped, width)
        kept = filled.any(axis=0)
        if not kept.all() and self._separator != " ":  # A line of spaces is just a blank line.
            warn(f"{self.path}: rows whose cells are all empty are skipped ({np.count_nonzero(~kept)} of them).")
        return [column[kept] for column in columns[:width]]

    def _refuse_long_rows(self, skipped: int, width: int) -> None:
        for line, cells in self.rows(skipped):
            if len(cells) > width:
                raise InvalidArgument(
                    f"{self.path}, line {line}, has {len(cells)} cells, but the table has {width}. Skip a title with "
                    "--skip-lines, remove any thousands separators, or see --separator and --row-names."
                )

    def _records(self, skipped: int) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(map(bytes.decode, self._below(skipped)), delimiter=self._separator, skipinitialspace=True)
        try:
            for cells in reader:
                yield skipped + reader.line_num, list(map(str.strip, cells))
        except csv.Error as error:
            raise InvalidArgument(f"{self.path}, line {skipped + reader.line_num}: {error}.") from error

    def _below(self, skipped: int) -> io.BytesIO:
        stream = io.BytesIO(self._content)
        list(islice(stream, skipped))
        return stream


def _numbers_or_text(column: Any) -> np.ndarray:
    if column.dtype.kind in "iuf":
        return column.to_numpy(np.float64)
    return np.array([str(cell).strip() for cell in column.to_numpy(object, na_value="")], dtype=object)


def _separator(text: str, layout: Layout) -> str:
    if layout.separator is None:
        # The last line is data and not a title. Beside a tab or a semicolon, a comma is part of a number.
        filled = text.rstrip()
        last_line = filled[filled.rfind("\n") + 1 :]
        candidates = "\t; " if layout.decimal_comma else "\t;, "
        return next((mark for mark in candidates if mark in last_line), ";" if layout.decimal_comma else ",")
    separator = layout.separator.replace("\\t", "\t")
    if len(separator) != 1 or not separator.isascii() or separator.isalnum() or separator in '."+-\r\n':
        raise InvalidArgument(
            f"--separator must be one ASCII character that is no part of a number, not {separator!r}."
        )
    return separator
