"""The rows of X, wherever they are stored, read as float64 a chunk at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from exactfl.data.arrays import KeepsReadOnly, as_numbers, check_finite, read_only, refuse_masked, to_float64
from exactfl.data.labels import Labels, is_frame, is_instance, labels_of
from exactfl.data.limits import MAX_MAGNITUDE
from exactfl.errors import InvalidArgument

_CHUNK_ENTRIES = 2**16  # A converted chunk stays in the processor's cache.
_DASK_ENTRIES = 2**22  # Smaller Dask chunks are computed several at a time.
_SAMPLE_ROWS, _FEWEST_SAMPLE_ROWS, _SAMPLE_ENTRIES = 2048, 128, 2**19
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True, eq=False)
class Rows(KeepsReadOnly):
    """An N×d numpy or Dask array of real numbers. Its entries are checked as they are read."""

    array: Any
    columns: Labels | None
    _sampled: dict[int, np.ndarray] = field(default_factory=dict)  # From each band of a Dask array, once computed.

    @classmethod
    def of(cls, X: Any) -> Rows:
        refuse_masked(X, "X")
        if not is_dask(X):
            array = read_only(as_numbers(X, "X"))
        elif np.isnan(X.shape).any():
            array = X.copy().compute_chunk_sizes()
        else:
            array = X
        if array.ndim not in (1, 2) or 0 in array.shape:
            raise InvalidArgument(f"X must be a matrix with at least one row and column, not of shape {array.shape}.")
        return cls(array[:, None] if array.ndim == 1 else array, labels_of(X) if is_frame(X) else None)

    def chunks(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each chunk in turn, read-only and in C order, with the number of its first row."""
        height = max(1, _CHUNK_ENTRIES // self.array.shape[1])
        for offset, band in self._bands():
            for start in range(0, len(band), height):
                chunk = to_float64(band[start : start + height], "X", self.columns, offset + start)
                yield offset + start, read_only(chunk)

    def check(self, first_row: int, chunk: np.ndarray) -> None:
        check_finite(chunk, "X", self.columns, first_row, MAX_MAGNITUDE)

    def sample(self) -> np.ndarray:
        """Rows from all over the array, unchecked. A Dask array that has been read once is not computed again."""
        positions = _sample_positions(*self.array.shape)
        if not is_dask(self.array):
            return self.array[positions].astype(np.float64, copy=False)
        if sum(map(len, self._sampled.values())) < len(positions):
            for _ in self._bands():
                pass
        return np.concatenate(list(self._sampled.values()), dtype=np.float64)

    def _bands(self) -> Iterator[tuple[int, np.ndarray]]:
        if not is_dask(self.array):
            yield 0, self.array
            return
        N, d = self.array.shape
        start, positions = 0, _sample_positions(N, d)
        for stop in np.cumsum(self.array.chunks[0]).tolist():
            if (stop - start) * d >= _DASK_ENTRIES or start < stop == N:
                band = as_numbers(self.array[start:stop].compute(), "X")
                self._sampled[start] = band[positions[(start <= positions) & (positions < stop)] - start]
                yield start, band
                start = stop


def _sample_positions(N: int, d: int) -> np.ndarray:
    """One row from each of many equal stretches, at places that follow no period which the rows may have."""
    count = min(N, _SAMPLE_ROWS, max(_FEWEST_SAMPLE_ROWS, _SAMPLE_ENTRIES // d))
    ends = np.arange(count + 1) * N // count
    return ends[:-1] + (np.arange(count) ** 2 * _GOLDEN_RATIO % 1 * np.diff(ends)).astype(np.int64)


def is_dask(value: Any) -> bool:
    return is_instance(value, "dask.array", "Array")
