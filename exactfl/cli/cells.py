"""A text table's header and cells. pandas reads them. `csv` shows the first rows, or one at fault, as written."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any
from unicodedata import normalize

import numpy as np

from exactfl.data.labels import are_positions
from exactfl.errors import InvalidArgument, warn

MISSING = frozenset(["", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "None", "missing", "<NA>", "#N/A"])
_VALUE = re.compile(r"(?i:[\W\d]*([\d.]e\W?\d+\W*)?|[-+]?(inf|infinity|nan)|true|false)|#[A-Z/0]+[!?]")  # No name.
_FIRST_ROWS = 200


@dataclass(frozen=True)
class Layout:
    """What the user has said about a file, in options that start with `prefix`. None leaves it to the file."""

    prefix: str = ""
    columns: str | None = None
    header: bool | None = None
    row_names: bool | None = None
    skip_lines: int = 0
    separator: str | None = None
    decimal_comma: bool = False
    encoding: str = "utf-8-sig"

    def advice(self, text: str) -> str:
        """The text, with its options spelt as they are for this file."""
        return re.sub(r"--(no-)?", rf"\g<0>{self.prefix}", text)


class TextTable:
    """The `names` in a file's header, if it has one, and the `width` of the rows below it."""

    def __init__(self, path: Path, layout: Layout) -> None:
        self.path, self.layout, self._skipped = path, layout, layout.skip_lines
        try:
            self._bytes = path.read_text(encoding=layout.encoding).encode()
            if b"\0" in self._bytes:  # pandas would drop the rest of the cell.
                raise UnicodeError("it holds a NUL character")
        except (UnicodeError, LookupError) as error:
            raise self.refusal(f" is not text ({error}).", "Save it as UTF-8 CSV, or give its --encoding.") from error
        self.separator = layout.separator or self._find_separator()
        if self.separator == " ":
            self._bytes = self._bytes.replace(b"\t", b" ")
        elif self.separator == "\t" and not layout.separator and self._tabs_only_align():
            self._bytes = re.sub(rb"(?m)(^|\t)\t+", rb"\1", self._bytes)
        self.names = self._read_header()

    def refusal(self, fault: str, advice: str = "") -> InvalidArgument:
        return InvalidArgument(f"{self.path}{fault} {self.layout.advice(advice)}".strip())

    def title(self, at: int) -> str:
        return f"column {self.names[at]!r}" if self.names and self.names[at] else f"column {at + 1}"

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """The line number and the cells of each row below the header that holds something."""
        reader = csv.reader(map(bytes.decode, self._lines()), delimiter=self.separator, skipinitialspace=True)
        try:
            for cells in ([cell.strip() for cell in cells] for cells in reader):
                if any(cells):
                    yield self._skipped + reader.line_num, _trimmed(cells) if self.separator == " " else cells
        except csv.Error as error:
            raise self.refusal(f", line {self._skipped + reader.line_num}: {error}.", "Close any quote.") from error

    def read_columns(self, as_text: list[int]) -> list[np.ndarray]:
        """The same rows as columns: of floats where pandas finds only those and NaN for empty cells, else of str."""
        import pandas as pd

        # Before pandas 3.1 the default loses digits. From then on it is exact, and this option is deprecated.
        exactly = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}
        try:
            frame = pd.read_csv(
                self._lines(),
                sep=self.separator,
                decimal="," if self.layout.decimal_comma else ".",
                names=range(self._widest + 1),  # Rows may end in separators.
                dtype=dict.fromkeys(as_text, object),
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
                low_memory=False,  # One type for each whole column.
                **exactly,
            )
        except pd.errors.ParserError as error:
            raise self._ragged() or self.refusal(f", below line {self._skipped}: {str(error).strip()}.") from error
        columns = [_floats_or_text(column) for _, column in frame.items()]
        filled = np.array([column != "" if column.dtype == object else ~np.isnan(column) for column in columns])
        kept = filled.any(axis=0)
        doubtful = filled[self.width :].any() or (self.separator == " " and (kept & ~filled[self.width - 1]).any())
        if doubtful and (refusal := self._ragged()):
            raise refusal
        self.empty_rows = 0 if self.separator == " " else int((~kept).sum())
        if self.width == 1:  # A spreadsheet saves a single column's empty cell as a blank line.
            self.empty_rows = max(self._lines().read().rstrip().count(b"\n") + 1 - int(kept.sum()), 0)
        if self.empty_rows:
            warn(f"{self.path}: rows whose cells are all empty are skipped ({self.empty_rows} of them).")
        return columns[: self.width] if kept.all() else [column[kept] for column in columns[: self.width]]

    def _lines(self) -> io.BytesIO:
        stream = io.BytesIO(self._bytes)
        list(islice(stream, self._skipped))
        return stream

    def _find_separator(self) -> str:
        """The first of tab, semicolon, comma and space that most lines hold outside quotes."""
        text = b"".join(islice((line for line in self._lines() if line.strip()), _FIRST_ROWS)).decode()
        lines = [line.strip() for line in re.sub(r'"[^"]*"', '"', text).splitlines()]
        commas = not self.layout.decimal_comma or re.search(r'"[-+]?\d*,\d', text)
        for marks in ["\t", ";", *([","] if commas else []), " \t"]:
            if 2 * sum(any(mark in line for mark in marks) for line in lines) > len(lines):
                return marks[0]
        return "," if commas else ";"

    def _tabs_only_align(self) -> bool:
        """Whether each row holds as many cells, and doubled tabs are not the empty cells of a regular table."""
        lines = filter(bytes.strip, self._lines()) if b"\t\t" in self._bytes else ()
        shapes = {tuple(map(bool, line.rstrip(b"\n").split(b"\t"))) for line in lines}
        return len(set(map(sum, shapes))) == 1 and (len(shapes) == 1 or len(set(map(len, shapes))) > 1)

    def _read_header(self) -> list[str] | None:
        rows, header = list(islice(self.rows(), _FIRST_ROWS)), self.layout.header
        if not rows:
            raise self.refusal(f" is empty{' below the skipped lines' if self._skipped else ''}.")
        top = next((at for at, (_, cells) in enumerate(rows) if any(cells[1:]) or _is_value(cells[0])), 0)
        if top and header is not False and _are_names(rows[top][1]) and len(rows[top][1]) >= len(_trimmed(rows[-1][1])):
            warn(f"{self.path}: the text above the header on line {rows[top][0]} is skipped as a title.")
            rows = rows[top:]
        line, first = rows[0]
        below = [cells for _, cells in rows[1:]]
        header = self._is_header(line, _trimmed(first), below) if header is None else header
        body = below if header else [first, *below]
        if not body:
            raise self.refusal(" has a header but no rows of data.", "If it is a row of data, give --no-header.")
        usual = mode(map(len, reversed(body)))
        self.width = max(len(_trimmed(cells)) for cells in body if len(cells) == usual)
        self._widest = max(len(cells) for _, cells in rows)
        if not header:
            return None
        if len(first) == self.width - 1 and (self.width > 2 or self.layout.row_names or self.separator == " "):
            first = ["", *first]  # R's write.table leaves out the heading of the row names.
        self._skipped, self.width = line, max(len(_trimmed(first)), min(len(first), self.width))
        return [normalize("NFC", name) for name in first[: self.width]]

    def _is_header(self, line: int, first: list[str], below: list[list[str]]) -> bool:
        title = len(first) == 1 and any(any(cells[1:]) for cells in below)  # Or one name beside R's row names.
        if _are_names(first) and (not title or self.separator == " " or self.layout.row_names):
            return True
        if below and not first[0] and are_positions(first[1:]):
            return True
        others = [cells for cells in below if _trimmed(cells) != first]
        words = [(at, cell) for at, cell in enumerate(first) if not _is_value(cell)]
        lone = any(all(cells[at : at + 1] != [word] for cells in others) for at, word in words)  # Unlike a species.
        start = int(first[0]) if len(first) > 1 and re.fullmatch(r"(19|20)\d\d", first[0]) else 0
        counts = first == [str(start + step) for step in range(len(first))]  # pandas' 0, 1, 2, or years.
        if lone or (below and (counts or (not first[0] and all(cells[0] for cells in below)))):
            raise self.refusal(
                f", line {line} ({', '.join(first):.60}), could be a header or a row of data.",
                f"Give --header or --no-header. If it is a title, give --skip-lines {line}."
                + (" If 1,5 means 1.5, give --decimal-comma." if title and self.separator == "," else ""),
            )
        decimals = len(below) >= 3 and all("." in cell for cells in below for cell in _trimmed(cells))
        if decimals and len(set(first)) > 1 and all(map(str.isdecimal, first)):
            warn(f"{self.path}: line {line} is read as data. " + self.layout.advice("If it is names, give --header."))
        return False

    def _ragged(self) -> InvalidArgument | None:
        """A row that is too long or, since spaces cannot show which cell is missing, too short."""
        for row, (line, cells) in enumerate(self.rows()):
            if any(cells[self.width :]) or (self.separator == " " and len(cells) < self.width):
                return self.refusal(
                    f", line {line}, has {len(_trimmed(cells))} cells, but the table has {self.width}.",
                    (f"If what is above is a title, give --skip-lines {line - 1}. " if line > 1 and not row else "")
                    + "Remove thousands separators, quote text that holds the separator, and write NA for a missing "
                    "value. See also --separator, --decimal-comma and --row-names.",
                )
        return None


def _is_value(cell: str) -> bool:
    return cell in MISSING or bool(_VALUE.fullmatch(cell))


def _are_names(cells: list[str]) -> bool:
    """A lone `12 kg` may be a spoiled value. `...1` is readr's name for a column of row names."""
    names = [cell for cell in cells if cell not in ("", "...1")]
    return not any(map(_is_value, names)) and (len(names) > 1 or not re.search(r"(?<![\w.])\d", "".join(names)))


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max(at for at, cell in enumerate(cells) if cell) + 1]


def _floats_or_text(column: Any) -> np.ndarray:
    if column.dtype.kind in "iufb":
        return column.to_numpy(np.float64)
    return np.array([str(cell).strip() for cell in column.to_numpy(object, na_value="")], dtype=object)
