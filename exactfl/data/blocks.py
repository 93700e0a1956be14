"""Splitting rows into blocks, and the blocks' means."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from exactfl.data.arrays import read_only, refuse_masked
from exactfl.data.labels import are_positions, is_frame, is_instance, is_pandas, matching_order
from exactfl.data.limits import check_block_means
from exactfl.data.rows import Rows
from exactfl.data.scalars import as_generator, as_integer
from exactfl.errors import InvalidArgument
from exactfl.runtime.interrupts import keeping_interrupts

TRIMMED_SHARES = {"median": 1 / 2, "interquartile": 1 / 4}  # Of the blocks, at each end.
_EXACT_SUMS_PER_PASS = 2**17  # About 90 MB of digits.
_LABELS_AT_ONCE = 2**18  # numpy widens or copies labels, and all at once they could outweigh narrow rows.


def trimmed_share(objective: Any) -> float:
    if not isinstance(objective, str) or objective not in TRIMMED_SHARES:
        raise InvalidArgument(f"objective must be 'median' or 'interquartile', not {objective!r}.")
    return TRIMMED_SHARES[objective]


def trim_of(K: int, share: float) -> int:
    """How many of K values the trimmed mean drops at each end."""
    return min(int(K * share), (K - 1) // 2)


@keeping_interrupts()
def shuffled_blocks(N: int, K: int, rng: Any) -> np.ndarray:
    """The block of each of N rows: a seeded shuffle into K blocks whose sizes differ by at most one."""
    generator = as_generator(rng)
    if K == N:
        return read_only(np.arange(N, dtype=np.int32))
    from exactfl.data.block_kernels import deal

    blocks = np.empty(N, dtype=np.int32)
    deal(blocks, K, int(generator.integers(2**63)))
    return read_only(blocks)


def labelled_blocks(labels: Any, N: int) -> tuple[np.ndarray, int]:
    """The block of each row, and their number. Blocks are numbered in the sorted order of their labels."""
    try:
        values = np.asarray(labels)
    except ValueError as error:
        raise InvalidArgument("blocks is ragged: it must hold one label for each row of X.") from error
    if values.shape != (N,):
        raise InvalidArgument(f"blocks must hold one label for each of the {N} rows of X, not shape {values.shape}.")
    missing = _missing_labels(labels, values)
    if missing.any():
        raise InvalidArgument(f"blocks has a missing label at row {missing.argmax()}.")
    parts = _parts(N)
    try:
        distinct = np.unique(np.concatenate([np.unique(values[part]) for part in parts]))
    except TypeError as error:
        raise InvalidArgument(f"blocks must hold labels of one kind, which can be sorted ({error}).") from error
    blocks = np.empty(N, dtype=np.int32)
    for part in parts:
        blocks[part] = np.searchsorted(distinct, values[part])
    return read_only(blocks), len(distinct)


def block_sizes(blocks: np.ndarray, K: int) -> np.ndarray:
    """The number of rows in each block."""
    sizes = np.zeros(K, dtype=np.int64)
    for part in _parts(len(blocks)):
        sizes += np.bincount(blocks[part], minlength=K)
    return sizes


def block_means_of(X: Any, blocks: Any, K: int, columns: Sequence[Hashable] | None = None) -> np.ndarray:
    """The K×d block means of X, bit for bit as `Problem` computes them on any machine.

    Args:
        X: Anything that `Problem` accepts.
        blocks: The block of each row, from 0 to K − 1.
        K: The number of blocks. None of them may be empty.
        columns: If X is a DataFrame, the columns to take from it, in order.
    """
    rows = Rows.of(_pick_columns(X, columns) if columns is not None and is_frame(X) else X)
    N, d = rows.array.shape
    K = as_integer(K, "K", 1, N)
    check_block_means(K, d)
    refuse_masked(blocks, "blocks")
    blocks = np.asarray(blocks)
    if blocks.shape != (N,):
        raise InvalidArgument(f"X has {N} rows, but blocks has shape {blocks.shape}.")
    if blocks.dtype.kind not in "iu" or blocks.min() < 0 or blocks.max() >= K:
        raise InvalidArgument(f"blocks must hold integers between 0 and {K - 1}.")
    if blocks.dtype == np.uint32:  # As a saved certificate has them. The bits are the same, so they need no copy.
        blocks = blocks.view(np.int32)
    blocks = read_only(np.ascontiguousarray(blocks, dtype=np.int32))
    if not block_sizes(blocks, K).all():
        raise InvalidArgument(f"blocks leaves one of the {K} blocks empty.")
    return average(rows, blocks, K)


@keeping_interrupts()
def average(rows: Rows, blocks: np.ndarray, K: int) -> np.ndarray:
    """Each block's mean, to within a unit in its last place. `blocks` must be valid, as nothing here checks it.

    One pass checks the entries and keeps compensated sums. Only a sum that overflows, or that loses digits when
    outliers of several sizes cancel, takes a second pass in integers.
    """
    N, d = rows.array.shape
    means = np.empty((K, d))
    if K == N:
        for start, chunk in rows.chunks():
            rows.check(start, chunk)
            means[blocks[start : start + len(chunk)]] = chunk
        return read_only(means)
    from exactfl.data.block_kernels import add_rows, divide

    sums, sizes = np.zeros((K, 3, d)), np.zeros(K, dtype=np.int64)
    for start, chunk in rows.chunks():
        if not add_rows(chunk, blocks[start:], sums, sizes):
            rows.check(start, chunk)
    divide(sums, sizes, means)
    doubtful = np.flatnonzero(~np.isfinite(means))
    for first in range(0, len(doubtful), _EXACT_SUMS_PER_PASS):
        entries = doubtful[first : first + _EXACT_SUMS_PER_PASS]
        means.flat[entries] = _exact_means(rows, blocks, sizes, entries)
    return read_only(means)


def _exact_means(rows: Rows, blocks: np.ndarray, sizes: np.ndarray, entries: np.ndarray) -> list[float]:
    """The correctly rounded block means at these flat positions."""
    from exactfl.data.block_kernels import DIGIT_BITS, DIGITS, SUBNORMAL_BITS, add_exactly

    d = rows.array.shape[1]
    slots = np.full((len(sizes), d), -1, dtype=np.int32)
    slots.flat[entries] = np.arange(len(entries))
    digits = np.zeros((len(entries), DIGITS), dtype=np.int64)
    for start, chunk in rows.chunks():
        add_exactly(chunk, blocks[start:], slots, digits)
    means = []
    for number, size in zip(digits, sizes[entries // d].tolist(), strict=True):
        total = sum(digit << (DIGIT_BITS * place) for place, digit in enumerate(number.tolist()) if digit)
        means.append(total / (size << SUBNORMAL_BITS))  # Python rounds a quotient of integers correctly.
    return means


def _parts(N: int) -> list[slice]:
    return [slice(start, start + _LABELS_AT_ONCE) for start in range(0, N, _LABELS_AT_ONCE)]


def _missing_labels(labels: Any, values: np.ndarray) -> np.ndarray:
    if is_pandas(labels) or is_instance(labels, "pandas.api.extensions", "ExtensionArray"):
        return np.asarray(labels.isna())
    if is_instance(labels, "numpy.ma", "MaskedArray"):
        return np.ma.getmaskarray(labels)
    if values.dtype.kind == "O" or (values.dtype.kind == "U" and isinstance(labels, list | tuple)):
        return np.array([label is None or (isinstance(label, float) and np.isnan(label)) for label in labels])
    return values != values  # NaN or NaT.


def _pick_columns(frame: Any, columns: Sequence[Hashable]) -> Any:
    wanted = {str(label) for label in columns}
    present = [str(label) in wanted for label in frame.columns]
    if any(present) or not are_positions(frame.columns):
        absent = wanted.difference(map(str, frame.columns))
        if absent:
            raise InvalidArgument(f"X has no column {min(absent)!r}.")
        frame = frame.loc[:, present]
    order = matching_order(frame.columns, columns, "X")
    return frame if order is None else frame.iloc[:, order]
