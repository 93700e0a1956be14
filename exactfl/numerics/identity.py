"""An identity matrix that takes no memory."""

from __future__ import annotations

import numpy as np


class Identity:
    __array_ufunc__ = None  # So that numpy leaves `array @ identity` to this class.

    def __init__(self, size: int) -> None:
        self.shape = (size, size)

    def __len__(self) -> int:
        return self.shape[0]

    def __matmul__(self, other: np.ndarray) -> np.ndarray:
        return other

    __rmatmul__ = __matmul__

    @property
    def T(self) -> Identity:
        return self
