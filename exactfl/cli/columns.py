"""The columns that `--columns` and `--blocks` name."""

from __future__ import annotations

import re
from pathlib import Path
from unicodedata import normalize

from exactfl.errors import InvalidArgument


def choose_columns(
    path: Path, names: list[str] | None, width: int, columns: str | None, blocks: str | None
) -> tuple[list[int], int | None]:
    """The indices of the columns that may be data, and that of the block labels."""
    label, *more = [None] if blocks is None else _find(path, names, width, blocks)
    if more:
        raise InvalidArgument(f"--blocks takes one column, not {blocks!r}.")
    wanted = range(width) if columns is None else _find(path, names, width, columns)
    if not (taken := [at for at in wanted if at != label]):
        raise InvalidArgument(f"{path} has no column of data left.")
    return taken, label


def _find(path: Path, names: list[str] | None, width: int, wanted: str) -> list[int]:
    """The indices of a list such as `a,3,5-7`, where positions count all of the file's columns from 1."""
    known, wanted = names or [], normalize("NFC", wanted).strip()
    items = [wanted] if wanted in known else [item.strip() for item in wanted.split(",")]
    by_name = [[at for at, name in enumerate(known) if item and name == item] for item in items]
    by_position = [_span(item, width) for item in items]
    if all(by_name) and all(by_position) and by_name != by_position:
        raise InvalidArgument(
            f"{wanted!r} could be names or positions in {path}. Write {_ranges(by_name)} for the columns with "
            f"those names, or {_ranges(by_position)} for those positions."
        )
    found: list[int] = []
    for item, named, placed in zip(items, by_name, by_position, strict=True):
        if placed and (all(by_position) or not named):
            found += placed
        elif len(named) == 1:
            found += named
        elif named:
            positions = ", ".join(str(at + 1) for at in named)
            raise InvalidArgument(f"{path} has several columns named {item!r}. Choose by position: {positions}.")
        else:
            listed = f", and named {', '.join(known):.200}" if known else ""
            raise InvalidArgument(f"{path} has no column {item!r}. Its columns are numbered 1 to {width}{listed}.")
    if len(set(found)) < len(found):
        raise InvalidArgument(f"{wanted!r} takes a column of {path} twice.")
    return found


def _span(item: str, width: int) -> list[int]:
    match = re.fullmatch(r"(\d{1,9})(?: *- *(\d{1,9}))?", item)
    first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    return list(range(first - 1, last)) if first >= 1 and last <= width else []


def _ranges(groups: list[list[int]]) -> str:
    return ",".join(f"{at + 1}-{at + 1}" for group in groups for at in group)
