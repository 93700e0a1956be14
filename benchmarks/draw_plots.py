"""Write docs/images/plots.png, by running the code that docs/audit.md shows above it.

python benchmarks/draw_plots.py
"""

from __future__ import annotations

import contextlib
import io
import re
from pathlib import Path
from typing import Any

DOCS = Path(__file__).parent.parent / "docs"


def run_page(page: Path) -> dict[str, Any]:
    """The names that the page's Python blocks define."""
    names: dict[str, Any] = {}
    with contextlib.redirect_stdout(io.StringIO()):
        for block in re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL):
            exec(block, names)
    return names


def main() -> None:
    run_page(DOCS / "audit.md")  # Loads the kernels, which would otherwise fill the plot of bounds over time.
    run_page(DOCS / "audit.md")["figure"].savefig(DOCS / "images" / "plots.png", dpi=85)


if __name__ == "__main__":
    main()
