"""The largest problems that exactfl accepts. Larger ones are refused before any work is done."""

from __future__ import annotations

from exactfl.errors import InvalidArgument

MAX_BLOCKS = 200_000
MAX_DIMENSION = 2_000
MAX_BLOCK_MEAN_ENTRIES = 10_000_000
MAX_BALL_DIMENSION = 4_000_000
MAX_BALL_ENTRIES = 100_000_000  # Of the block means.
MAX_POLYTOPE_ROWS = 2_000
MAX_FACTOR_COLUMNS = 2_000
MAX_GENERATOR_PROJECTIONS = 10_000_000  # The checker holds every block's product with every vertex or factor column.
MAX_FINITE_ROWS = 1_000_000
MAX_FINITE_PROJECTIONS = 1_000_000_000
MAX_MAGNITUDE = 1e307  # Of an entry of X, so that the difference of two block means is finite.


def check_limit(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise InvalidArgument(f"{what} is {size:,}, past the limit of {limit:,}.")


def check_block_means(K: int, d: int, most_entries: int = MAX_BALL_ENTRIES) -> None:
    check_limit("K, the number of blocks,", K, MAX_BLOCKS)
    check_limit("d, the number of columns,", d, MAX_BALL_DIMENSION)
    check_limit("K·d, the size of the block means,", K * d, most_entries)
