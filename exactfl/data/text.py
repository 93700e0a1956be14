"""Text for people to read. Names that users chose stay text wherever they are shown."""

from __future__ import annotations

import html
import math
import re
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

Cells = Sequence[Sequence[str]]

_MARKDOWN_SYNTAX = re.compile(
    r"[\\`*{}<>|&~$^@]"
    r"|\[(?![-+.,0-9einf ]+\]$)"  # An interval that ends its cell is no link.
    r"|(?<![^\W_])_|_(?![^\W_])"  # An underscore inside a word is no emphasis.
    r"|:(?=\S)|(?<=www)\.",  # Bare addresses and emoji.
    re.IGNORECASE,
)


def plain(value: Any) -> str:
    """One line, with control characters spelt out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(value))


def for_markdown(value: Any) -> str:
    """Character references are the one escape that every dialect reads alike."""
    return _MARKDOWN_SYNTAX.sub(lambda match: f"&#{ord(match[0])};", plain(value))


def for_html(value: Any) -> str:
    return html.escape(plain(value))


def for_matplotlib(value: Any) -> str:
    return plain(value).replace("$", r"\$")


def bound(value: float, digits: int, *, up: bool) -> str:
    """A proved bound in few digits, rounded so that it stays one."""
    if not math.isfinite(value):
        return str(value)
    context = Context(prec=digits, rounding=ROUND_CEILING if up else ROUND_FLOOR)
    return f"{float(context.create_decimal_from_float(value)):.{digits}g}"


def interval(lower: float, upper: float, digits: int = 8) -> str:
    return f"[{bound(lower, digits, up=False)}, {bound(upper, digits, up=True)}]"


def plain_table(cells: Cells) -> str:
    """The first row is the header, here and in the other tables."""
    rows = [[plain(cell) for cell in row] for row in cells]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def markdown_table(cells: Cells) -> str:
    lines = ["| " + " | ".join(map(for_markdown, row)) + " |" for row in cells]
    return "\n".join([lines[0], "|" + "---|" * len(cells[0]), *lines[1:]])


def html_table(cells: Cells, caption: str, *, header: bool = True) -> str:
    """The classes keep a notebook's MathJax away from dollar signs."""
    rows = []
    for number, row in enumerate(cells):
        tag = "th" if header and not number else "td"
        rows.append("".join(f'<{tag} style="text-align:left">{for_html(cell)}</{tag}>' for cell in row))
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table class="tex2jax_ignore mathjax_ignore"><caption>{for_html(caption)}</caption>{body}</table>'
