"""Work that a certificate carries for a later solve. It claims nothing, and is checked before it counts."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from exactfl.certificate.tree.checker import Tree


class Unfinished(NamedTuple):
    """A tree at mu that still has open nodes, and which search had been chosen for it."""

    mu: np.ndarray
    tree: Tree
    float_work: int = 0
    exact_sides: bool = False
    relaxed: bool = False


@dataclass(frozen=True, eq=False)
class Hints:
    """The point that the master had reached, and its highest cuts there, each as a direction's coefficients."""

    centre: np.ndarray = field(default_factory=lambda: np.zeros(0))
    cuts: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    unfinished: Unfinished | None = None
