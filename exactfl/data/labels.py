"""Column names: reading them from pandas objects, and matching one order to another."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Sequence
from typing import Any

from exactfl.errors import InvalidArgument

Labels = tuple[Hashable, ...]


def is_instance(value: Any, module: str, *classes: str) -> bool:
    """`isinstance` for an optional package. If nobody has imported it, the value is not one of its objects."""
    package = sys.modules.get(module)
    return any(isinstance(value, getattr(package, name, ())) for name in classes)


def is_frame(value: Any) -> bool:
    return is_instance(value, "pandas", "DataFrame")


def is_pandas(value: Any) -> bool:
    return is_instance(value, "pandas", "DataFrame", "Series")


def labels_of(value: Any, axis: int = -1) -> Labels | None:
    """The labels along an axis of a DataFrame or Series, and None for anything else."""
    return tuple(value.axes[axis]) if is_pandas(value) else None


def are_positions(labels: Sequence[Hashable]) -> bool:
    """Whether these are the 0, 1, 2, … that pandas gives to columns that nobody has named."""
    return all(str(label) == str(position) for position, label in enumerate(labels))


def first_named(labels: Labels | None, others: Labels | None) -> Labels | None:
    """The labels, or the others if those say more: pandas' 0, 1, 2, … name nothing."""
    return others if labels is None or (others is not None and are_positions(labels)) else labels


def matching_order(labels: Sequence[Hashable] | None, wanted: Sequence[Hashable] | None, name: str) -> list[int] | None:
    """The position in `labels` of each wanted label, or None if nothing has to move.

    Labels are compared as text, which is how a certificate stores them.
    """
    if labels is None or wanted is None:
        return None
    given, needed = [str(label) for label in labels], [str(label) for label in wanted]
    if given == needed:
        return None
    positions = {label: position for position, label in enumerate(given)}
    if len(positions) == len(given) == len(needed) and positions.keys() == set(needed):
        return [positions[label] for label in needed]
    if are_positions(given) or are_positions(needed):
        return None
    raise InvalidArgument(f"{name} has the labels {_some(given)}, which do not match {_some(needed)} one to one.")


def check_same_rows(value: Any, table: Any, name: str, table_name: str) -> None:
    """Refuse to pair two pandas objects by position when their indexes pair them otherwise."""
    if is_pandas(value) and is_pandas(table) and not value.index.equals(table.index):
        raise InvalidArgument(
            f"{name} and {table_name} have different indexes. Reindex {name}, or pass an array to pair by position."
        )


def _some(labels: list[str], shown: int = 12) -> str:
    rest = ", …" if len(labels) > shown else ""
    return f"[{', '.join(map(repr, labels[:shown]))}{rest}]"
