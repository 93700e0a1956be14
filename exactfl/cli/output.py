"""A command's report, as JSON for programs or as text for people."""

from __future__ import annotations

import json
import math
import sys
from fractions import Fraction
from typing import Any

import numpy as np

from exactfl.data.text import plain

Report = dict[str, Any]

_FIRST = ("status", "lower", "upper", "gap", "excess_lower", "excess_upper", "relative_lower", "relative_upper")
_MOST_ENTRIES, _MOST_CHARACTERS = 10, 60


def as_json(report: Report) -> str:
    """One line of strict JSON. Floats keep every digit, and an infinite one is null."""
    return json.dumps(_plain(report, infinite=None), allow_nan=False)


def as_text(report: Report) -> str:
    """A line for each field that has a value, the status and bounds first, with long values shortened."""
    report = report | {"set": report.get("set_name") or report.get("set"), "set_name": None}
    text = "\n".join(_lines(_plain(report, infinite="inf")))
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _lines(report: Report) -> list[str]:
    lines = []
    for name, value in {**dict.fromkeys(_FIRST), **report}.items():
        if name == "estimates":
            for number, estimate in enumerate(report[name], 1):
                lines += [f"estimate {number}", *(f"  {line}" for line in _lines(estimate))]
        elif value is not None and name != "error":
            lines.append(f"{name:<17} {_shortened(value) if name != 'certificate' else plain(value)}")
    return lines


def _shortened(value: Any) -> str:
    if not isinstance(value, list):
        text = plain(value)
        return text if len(text) <= _MOST_CHARACTERS else f"{text[:20]}... ({len(text)} characters)"
    if len(value) <= _MOST_ENTRIES:
        return ", ".join(map(_shortened, value))
    return f"{_shortened(value[:3])}, ..., {_shortened(value[-2:])} ({len(value)} in all: see --json)"


def _plain(value: Any, infinite: str | None) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {name: _plain(entry, infinite) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry, infinite) for entry in value]
    if isinstance(value, Fraction):
        from flint import fmpq  # Python's own integers refuse to print more than 4300 digits.

        return str(fmpq(value.numerator, value.denominator))
    return infinite if isinstance(value, float) and not math.isfinite(value) else value
