"""The outcome of a benchmark."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from exactfl.data import text

_MOST_PRINTED_ROWS = 40


class Row(NamedTuple):
    """One estimator on one problem. A number that is not known is NaN.

    Attributes:
        problem: The problem's name.
        estimator: The estimator's name.
        status: The audit's status, or `"failed"`.
        excess_lower: This and the next three are the audit's proved bounds.
        seconds: The time that the estimator took.
        error: ‖mu − centre‖_S, where the centre is known.
        exact_error: The same for the solve's minimiser, if the solve ended optimal.
        solve_seconds: The time that the solve took.
        note: Why it failed, or that the estimator reported divergence.
        excess_estimate: This and `relative_estimate` are the audit's best guesses, which are not proved.
        solve_status: The solve's status, or `"failed"`.
        K: The problem's number of blocks.
        d: Its number of columns.
    """

    problem: str
    estimator: str
    status: str = "failed"
    excess_lower: float = math.nan
    excess_upper: float = math.nan
    relative_lower: float = math.nan
    relative_upper: float = math.nan
    seconds: float = math.nan
    error: float = math.nan
    exact_error: float = math.nan
    solve_seconds: float = math.nan
    note: str = ""
    excess_estimate: float = math.nan
    relative_estimate: float = math.nan
    solve_status: str = "failed"
    K: int = 0
    d: int = 0

    @property
    def is_loose(self) -> bool:
        """Whether the solve or the audit stopped early, so that neither bound stands for the excess."""
        return self.status not in ("optimal", "failed")


@dataclass(frozen=True, repr=False)
class Table:
    """A row for each problem and estimator. It prints them, or a summary if there are more than 40."""

    rows: tuple[Row, ...]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def by_estimator(self) -> dict[str, list[Row]]:
        """Each estimator's rows, in the order given."""
        groups: dict[str, list[Row]] = {}
        for row in self.rows:
            groups.setdefault(row.estimator, []).append(row)
        return groups

    def to_frame(self) -> Any:
        """The rows as a pandas DataFrame."""
        import pandas as pd

        return pd.DataFrame(list(self.rows), columns=list(Row._fields))

    def to_markdown(self, *, summary: bool = False) -> str:
        """The rows as a Markdown table or, with `summary=True`, a line for each estimator."""
        return text.markdown_table(self._summary_cells() if summary else self._cells())

    def _cells(self) -> list[list[str]]:
        names = ["problem", "estimator", "solve", "audit", "excess", "relative", "relative estimate"]
        cells = [[*names, "seconds", "error", "note"]]
        for row in self.rows:
            pairs = (row.excess_lower, row.excess_upper), (row.relative_lower, row.relative_upper)
            bounds = ["" if row.status == "failed" else text.interval(*pair, digits=4) for pair in pairs]
            numbers = map(_short, (row.relative_estimate if row.is_loose else math.nan, row.seconds, row.error))
            cells.append([row.problem, row.estimator, row.solve_status, row.status, *bounds, *numbers, row.note])
        return _without_empty_columns(cells)

    def _summary_cells(self) -> list[list[str]]:
        relative = [f"{which} relative excess" for which in ("least", "median", "largest")]
        counts = ["problems", "failed", "solves", "proved suboptimal"]
        cells = [["estimator", *counts, *relative, "median estimate", "median error / exact", "median seconds"]]
        loose = any(row.is_loose for row in self.rows)
        for name, rows in self.by_estimator().items():
            audited = [row for row in rows if row.status != "failed"]
            lowers, uppers = [row.relative_lower for row in audited], [row.relative_upper for row in audited]
            spread = [text.interval(pick(lowers), pick(uppers), 3) if audited else "" for pick in (min, _median, max)]
            ratios = [row.error / row.exact_error for row in audited if row.exact_error > 0]
            cells.append(
                [
                    name,
                    str(len(rows)),
                    str(len(rows) - len(audited)),
                    tally(row.solve_status for row in rows),
                    str(sum(row.excess_lower > 0 for row in audited)) if loose and audited else "",
                    *spread,
                    _short(_median([row.relative_estimate for row in audited])) if loose else "",
                    _short(_median(ratios)) + (f" (of {len(ratios)})" if 0 < len(ratios) < len(audited) else ""),
                    _short(_median([row.seconds for row in audited])),
                ]
            )
        return _without_empty_columns(cells)

    def _shown(self) -> tuple[list[list[str]], str]:
        if len(self.rows) <= _MOST_PRINTED_ROWS:
            return self._cells(), "Benchmark"
        return self._summary_cells(), f"Benchmark, summarised: to_frame() has all {len(self.rows)} rows"

    def __repr__(self) -> str:
        cells, caption = self._shown()
        return f"{caption}\n{text.plain_table(cells)}"

    def _repr_html_(self) -> str:
        return text.html_table(*self._shown())


def tally(statuses: Iterable[str]) -> str:
    """Such as `9 optimal, 3 time_limit`."""
    return ", ".join(f"{count} {status}" for status, count in Counter(statuses).most_common())


def _median(values: list[float]) -> float:
    return float(np.median(values)) if values else math.nan


def _short(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.3g}"


def _without_empty_columns(cells: list[list[str]]) -> list[list[str]]:
    columns = [column for column in zip(*cells, strict=True) if any(column[1:]) or len(cells) == 1]
    return [list(row) for row in zip(*columns, strict=True)]
