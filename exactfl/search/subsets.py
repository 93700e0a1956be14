"""The complete search over subsets of blocks."""

from __future__ import annotations

import numpy as np

from exactfl.certificate.blocks import begin_case, open_blocks
from exactfl.certificate.cores import Table, open_terms
from exactfl.certificate.jit import kernel
from exactfl.certificate.lanes import (
    pointer,
)
from exactfl.certificate.stream import DEFER
from exactfl.search.branching import Stack
from exactfl.search.hitting import hit_cores
from exactfl.search.keeping import keep_until_core
from exactfl.search.lattice import Lattice
from exactfl.search.model import RADIUS, WORK, Arrays, open_oracle
from exactfl.search.separation import Separation
from exactfl.search.writer import Writer, exhausted, write


@kernel
def search_subsets(
    cases: np.ndarray,
    arrays: Arrays,
    table: Table,
    twins: np.ndarray,
    lattice: Lattice,
    settings: tuple[int, float, int, bool],
    rooms: tuple,
    states: np.ndarray,
    ranks: np.ndarray,
    splits: np.ndarray,
    first_sides: np.ndarray,
    separations: np.ndarray,
    suspects: tuple[np.ndarray, np.ndarray, np.ndarray],
    words: np.ndarray,
    tally: np.ndarray,
) -> float:
    """Write a chunk that proves or defers each case. Returns the work done."""
    terms, blocks = open_terms(table, rooms[0]), open_blocks(twins, arrays.trim, rooms[1])
    o, out = open_oracle(arrays, blocks.status, rooms[2]), Writer(pointer(words), pointer(tally), *settings)
    stack = Stack(
        pointer(states),
        pointer(ranks),
        len(states),
        pointer(splits[0]),
        pointer(splits[1]),
        pointer(splits[2]),
        pointer(splits[3]),
        pointer(separations),
        Separation(max(len(first_sides) - 3, 0), first_sides.shape[1], first_sides.size),
        len(suspects[0]),
        pointer(suspects[0]),
        pointer(suspects[1]),
        pointer(suspects[2]),
    )
    o.work[RADIUS] = table.radius
    for case in cases:
        if exhausted(out, o.work[WORK], stack.most_suspects):
            write(out, DEFER, 0)
            continue
        begin_case(blocks, case)
        if o.middle <= 2:
            keep_until_core(o, out, terms, blocks, stack)
        else:
            hit_cores(o, out, terms, blocks, stack, lattice, pointer(first_sides))
    return o.work[WORK]
