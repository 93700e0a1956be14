"""How an outcome prints."""

from __future__ import annotations

from exactfl.data.arrays import KeepsReadOnly
from exactfl.data.text import html_table, plain


class Report(KeepsReadOnly):
    """A frozen outcome that prints as a short summary, and shows as a table in a notebook."""

    def _summary(self) -> dict[str, str]:
        raise NotImplementedError

    def __repr__(self) -> str:
        lines = (f"  {name:<8} {plain(text)}" for name, text in self._summary().items())
        return "\n".join([type(self).__name__, *lines])

    def _repr_html_(self) -> str:
        return html_table(list(self._summary().items()), type(self).__name__, header=False)
