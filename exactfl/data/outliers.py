"""Gross outliers: finding them, the number of blocks that outvotes them, and noticing when there are too few."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from exactfl.data.blocks import block_sizes, trim_of
from exactfl.data.bulk import RUNGS, Bulk, plateau_start, rungs_passed
from exactfl.data.rows import Rows
from exactfl.errors import warn

Lengths = Callable[[np.ndarray], np.ndarray]

# The exponent of the heaviest clean tail. A false alarm costs a choice of K only time, but misleads in a message.
SUSPECT, PLAIN = 1.25, 0.75
_SKEW, _NOISE = 0.1, 2.0  # A symmetric block of m rows has its mean within _SKEW + _NOISE/√m radii of the median.
_STANDARD_ERRORS = 5
_TRIM_PER_OUTLIER = 3  # The less trim there is to spare, the nearer the estimate sits to the edge of the clean blocks.
_SUMMARIES = 4


@np.errstate(all="ignore")
def gross_outliers(rows: Rows, lengths: Lengths, tail: float) -> np.ndarray:
    """Whether each row stands apart: in a column, over all columns, along the mean's drift, or in its `lengths`."""
    sample = rows.sample()
    bulk = Bulk.of(sample)
    drift = bulk.offsets(sample).clip(-10, 10).mean(axis=1)
    drift /= np.linalg.norm(drift) or 1.0

    def length(chunk: np.ndarray) -> np.ndarray:
        return lengths(np.where(bulk.tied, 0.0, chunk - bulk.centre))

    usual_length = np.median(length(sample)) or math.inf

    def summaries(chunk: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        sizes = np.linalg.norm(offsets, axis=0), np.abs(offsets).max(axis=0), length(chunk) / usual_length
        return np.fmin(np.column_stack([*sizes, drift @ offsets]), 2.0**RUNGS)

    overall = Bulk.of(summaries(sample, bulk.offsets(sample)))
    overall = Bulk(overall.centre, np.maximum(overall.radii, 1.0), overall.tied)

    def rungs(chunk: np.ndarray) -> np.ndarray:
        offsets = bulk.offsets(chunk)
        return rungs_passed(np.vstack([offsets, overall.offsets(summaries(chunk, offsets))]))

    N, d = rows.array.shape
    counts = np.zeros((d + _SUMMARIES, RUNGS + 1), dtype=np.int64)
    places = (RUNGS + 1) * np.arange(len(counts))[:, None]
    for start, chunk in rows.chunks():
        rows.check(start, chunk)
        np.add.at(counts.ravel(), (rungs(chunk) + places).ravel(), 1)
    starts = np.full(len(counts), RUNGS + 1)
    for view in np.flatnonzero(counts[:, 3:].any(axis=1)):  # Two rungs are too short a stretch to tell.
        starts[view] = plateau_start(counts[view], tail, _SUMMARIES * (d if view < d else 1))
    if starts.min() > RUNGS:
        return np.zeros(N, dtype=bool)
    return np.concatenate([(rungs(chunk) >= starts[:, None]).any(axis=0) for _, chunk in rows.chunks()])


def outvotes(K: int, outliers: int, N: int, share: float, fullest: float = 0.9) -> bool:
    """Whether the blocks that so many of N rows spoil fit in the trim, and fill no more than `fullest` of it.

    `share` is that of the blocks which the objective trims at each end. Outliers share blocks, so a shuffle spoils
    fewer blocks than there are outliers.
    """
    trim = trim_of(K, share)
    if K == N:
        return outliers <= trim
    size, larger = divmod(N, K)
    spoiled = K * (1 - (1 - outliers / N) ** size * (1 - larger / K * outliers / N))
    return spoiled <= fullest * trim and min(outliers, spoiled + 1.5 * math.sqrt(spoiled)) <= trim


def blocks_needed(outliers: int, N: int, most: int, share: float, fullest: float = 0.9) -> int | None:
    """A K that `outvotes` the outliers amply, or else as well as `most` blocks can. None if they cannot."""
    K = min(math.ceil(_TRIM_PER_OUTLIER * outliers / share) | 1, N, most)
    return K if outvotes(K, outliers, N, share, fullest) else None


def advice_on(outliers: int, N: int, most: int, share: float) -> str:
    needed = blocks_needed(outliers, N, most, share)
    if needed is None:
        return f"No K up to {min(N, most)} would do. Drop those rows, or gather them in one block with blocks=."
    return f"K={needed} would do. If its proof is out of reach, use a local search."


@np.errstate(all="ignore")
def warn_if_spoiled(
    rows: Rows, blocks: np.ndarray, means: np.ndarray, share: float, lengths: Lengths, most: int
) -> None:
    """Warn if outliers have plainly moved more block means than are trimmed.

    The rows are read again only if so many means lie far from a sample's median, and from its clean rows' mean too.
    """
    K, trim, sample = len(means), trim_of(len(means), share), rows.sample()
    bulk = Bulk.of(sample)
    offsets = bulk.offsets(means)
    distances = np.abs(offsets).max(axis=0)
    if np.count_nonzero(distances > _SKEW) <= trim:
        return
    sizes = block_sizes(blocks, K)
    moved = distances > _SKEW + _NOISE / np.sqrt(sizes)
    if np.count_nonzero(moved) <= trim:
        return
    clean = bulk.offsets(sample[~gross_outliers(Rows.of(sample), lengths, PLAIN)])
    errors = clean.std(axis=1, keepdims=True) * np.sqrt(1 / sizes + 1 / clean.shape[1])
    moved &= (np.abs(offsets - clean.mean(axis=1, keepdims=True)) > _STANDARD_ERRORS * errors).any(axis=0)
    if np.count_nonzero(moved) <= trim:
        return
    outliers = gross_outliers(rows, lengths, PLAIN)
    spoiled, count = np.count_nonzero(moved[np.unique(blocks[outliers])]), np.count_nonzero(outliers)
    if spoiled > trim:
        warn(
            f"Gross outliers in about {count:,} rows spoil {spoiled} of the {K} blocks, but the objective trims only "
            f"{trim} at each end, so they can move the estimate. {advice_on(int(count), len(blocks), most, share)}"
        )
