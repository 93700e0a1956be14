"""Checks of scalar arguments. An error names the argument."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

from exactfl.errors import InvalidArgument

MAX_COUNT = 2**53  # A float holds every count up to here.


def as_integer(value: Any, name: str, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InvalidArgument(f"{name} must be an integer, not {value!r}.")
    if not low <= int(value) <= high:
        raise InvalidArgument(f"{name} must be between {low} and {high}, not {value}.")
    return int(value)


def as_positive(value: Any, name: str, *, or_zero: bool = False) -> float:
    """A finite float above 0, or from 0."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InvalidArgument(f"{name} must be a number, not {value!r}.")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if not math.isfinite(number) or number < 0 or (number == 0 and not or_zero):
        raise InvalidArgument(f"{name} must be finite and {'at least' if or_zero else 'above'} 0, not {number}.")
    return number


def as_probability(value: Any, name: str) -> float:
    """A float strictly between 0 and 1."""
    number = as_positive(value, name)
    if number >= 1:
        raise InvalidArgument(f"{name} must be a probability below 1, not {number}.")
    return number


def as_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InvalidArgument(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def as_generator(rng: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise InvalidArgument(f"rng must be a seed or a numpy Generator, not {rng!r}.") from error
