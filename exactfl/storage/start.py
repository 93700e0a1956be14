"""What `start=` may be: a point, anything with a `certificate` or a `mu`, a certificate, or the path of one."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from exactfl.certificate.bounds import is_floats, is_numbers
from exactfl.certificate.claim import check_problem
from exactfl.certificate.format.container import demand
from exactfl.data.labels import is_pandas, matching_order
from exactfl.errors import InvalidArgument
from exactfl.numerics.rationals import floats
from exactfl.storage.certificate import Certificate
from exactfl.storage.hints import Hints


def read_start(
    instance: Certificate, start: Any, as_point: Callable[[Any, str], np.ndarray]
) -> tuple[Certificate, Certificate | None]:
    """The problem with the start's point as its hint, and the start's certificate if it has one."""
    if start is None:
        return instance, None
    if isinstance(start, str | os.PathLike):
        start = Certificate.load(start)
    elif not is_pandas(start):  # pandas would answer with an entry of that name.
        start = getattr(start, "certificate", None) or getattr(start, "mu", start)
    if not isinstance(start, Certificate):
        return replace(instance, hints=Hints(as_point(start, "start"))), None
    check_problem(start)
    if (d := start.block_means.shape[1]) != instance.block_means.shape[1]:
        raise InvalidArgument(f"start has {d} coordinates, but the problem has {instance.block_means.shape[1]}.")
    demand(is_numbers(start.points[0].mu, d), "a point is not d finite numbers")
    centre = start.hints.centre if is_floats(start.hints.centre, d) else floats(start.points[0].mu)
    order = matching_order(start.columns, instance.columns, "start")
    return replace(instance, hints=Hints(centre[order or slice(None)])), start
