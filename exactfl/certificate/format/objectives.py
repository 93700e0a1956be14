"""The objectives' names. A certificate records only the trim."""

from __future__ import annotations

from collections.abc import Callable

TRIMS: dict[str, Callable[[int], int]] = {"median": lambda K: (K - 1) // 2, "interquartile": lambda K: K // 4}


def objective_of(K: int, trim: int) -> str:
    return next((name for name, trim_of in TRIMS.items() if trim_of(K) == trim), "trimmed")
