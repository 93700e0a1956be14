"""A command's report, as JSON for programs or as text for people."""

from __future__ import annotations

import json
import math
import sys
from fractions import Fraction
from typing import Any

import numpy as np

Report = dict[str, Any]


def as_json(report: Report) -> str:
    """One line of strict JSON. Floats keep every digit, and an infinite one is null."""
    return json.dumps(_plain(report, infinite=None), allow_nan=False)


def as_text(report: Report) -> str:
    """A line for each field that has a value, in characters that standard output can encode."""
    text = "\n".join(_lines(_plain(report, infinite="inf")))
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _lines(report: Report) -> list[str]:
    lines = []
    for name, value in report.items():
        if name == "estimates":
            for number, estimate in enumerate(value, 1):
                lines += [f"estimate {number}", *(f"  {line}" for line in _lines(estimate))]
        elif value is not None and name != "error":
            lines.append(f"{name:<14} {', '.join(map(str, value)) if isinstance(value, list) else value}")
    return lines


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
