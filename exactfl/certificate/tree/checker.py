"""Checking a tree proof of H(mu) ≤ radius + 2·residual, one chunk at a time."""

from __future__ import annotations

import secrets
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from exactfl.certificate.format.chunks import ChunkSource
from exactfl.certificate.format.encodings import exact_step, exact_terms
from exactfl.certificate.format.opcodes import (
    ANCHOR,
    HULL,
    MAX_CHUNK_NODE_BYTES,
    MAX_HALVINGS,
    OPCODE_MASK,
    SUBSETS,
    Chunk,
    node_bytes,
)
from exactfl.certificate.geometry.base import EUCLIDEAN, WithExactCaches
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules import faults, sides
from exactfl.certificate.rules.cell import LARGEST_COORDINATE, check_anchor, intervals_workspace
from exactfl.certificate.rules.core import check_core
from exactfl.certificate.rules.corners import corners_workspace
from exactfl.certificate.rules.hull import check_hull, integer_points
from exactfl.certificate.rules.marks import blocks_workspace, twins_of
from exactfl.certificate.rules.nearby import largest_norm
from exactfl.certificate.rules.semidefinite import EuclideanRows
from exactfl.certificate.rules.terms import ExactTerms, signed, term_table, terms_workspace
from exactfl.certificate.tree.cells import check_cells
from exactfl.certificate.tree.subsets import LEAVES, OPEN_CELLS, OPEN_SUBSETS, UNDECIDED, WITNESSES, check_subsets
from exactfl.errors import InvalidCertificate
from exactfl.numerics.enclosure import OUTWARD, ROUNDOFF, Enclosure, inverse
from exactfl.numerics.float_mode import check_float_mode
from exactfl.numerics.rationals import ZERO, Rational, rational
from exactfl.numerics.simd import pad_rows


@dataclass(frozen=True, eq=False)
class Frame:
    """Coordinates for cells: z_k = C_k·rows + (a rest of norm at most `residual`), C = z·P·(rows·P)⁻¹."""

    rows: np.ndarray
    projection: np.ndarray
    residual: Rational


@dataclass(frozen=True, eq=False)
class Tree:
    """A term of weight w stands for w·2^(−exponents[k]) of block k, or w·2^unit of a facet."""

    radius: Rational
    unit: int
    exponents: np.ndarray
    frame: Frame | None
    chunks: ChunkSource

    @property
    def bound(self) -> Rational:
        return self.radius + (2 * self.frame.residual if self.frame else ZERO)


class Opened(NamedTuple):
    """What a valid chunk leaves to prove, by kind, and how many nodes it closed."""

    subsets: np.ndarray
    cells: np.ndarray
    leaves: int


def frame_coordinates(view: View, rows: np.ndarray, projection: np.ndarray) -> tuple[Enclosure, float]:
    """C, and an upper bound on the norm of the rests."""
    frame, onto = Enclosure.of(rows), Enclosure.of(projection)
    offsets, exponents = view.offsets.normalised()
    coordinates = offsets.times(onto).times(inverse(frame.times(onto))).scaled(exponents)
    if rows.shape[0] == rows.shape[1]:
        return coordinates, 0.0
    return coordinates, largest_norm(view.geometry, view.offsets.plus(coordinates.times(frame), -1.0))


class TreeChecker(WithExactCaches):
    """Everything about a tree that does not depend on its chunks."""

    def __init__(self, view: View, radius: Rational, unit: int, exponents: np.ndarray, frame: Frame | None) -> None:
        self.view, self.radius, self.unit, self.exponents, self.frame = view, radius, unit, exponents, frame
        self.identity = secrets.token_bytes(16)  # A copy on another machine keeps it.
        self.means, self.twins = np.array(view.block_means, order="C"), twins_of(view.block_means)
        self.core_terms = view.K + 2 * len(view.geometry.facets.high)
        self.axes = len(frame.rows) if frame else 0
        self.terms = ExactTerms(view, radius, unit, exponents, frame.rows if frame else np.zeros((0, 0)))
        self.table = term_table(*self.terms)
        self.coordinates, self.lifted = np.zeros((1, 0)), sides.Lifted(np.zeros((0, 0)), 0.0, 0)
        if frame:
            self.coordinates, self.lifted = self._coordinates(frame)

    def _coordinates(self, frame: Frame) -> tuple[np.ndarray, sides.Lifted]:
        coordinates, residual = frame_coordinates(self.view, frame.rows, frame.projection)
        sizes, errors = np.abs(coordinates.high).sum(axis=1), coordinates.error.sum(axis=1)
        if not ((sizes + errors).max() <= LARGEST_COORDINATE and np.isfinite(residual)):
            raise InvalidCertificate("the frame's coordinates overflow")
        if rational(residual) > frame.residual:
            raise InvalidCertificate("the block means are further from the frame than its residual says")
        allowances = (errors + (2 * self.axes + 8) * ROUNDOFF * sizes) * OUTWARD
        return pad_rows(np.vstack([coordinates.high.T, allowances])), sides.lift(coordinates)

    @cached_property
    def exact_points(self) -> np.ndarray:
        return integer_points(self.means)

    @cached_property
    def euclidean_rows(self) -> EuclideanRows:
        table, K = self.table, self.view.K
        if table.order != EUCLIDEAN:
            raise InvalidCertificate("a semidefinite witness needs an ellipsoid")
        rows = table.rows[:K], table.size[:K], table.cost[:K], table.mass[:K]
        return EuclideanRows(*rows, table.radius, self.view.trim)

    def roots(self, kind: int) -> Opened:
        """Every direction: the faces of a cube, or one node with all blocks free."""
        if kind == SUBSETS or not self.frame:
            return Opened(np.zeros((1, self.view.K), np.int8), np.zeros((0, 0)), 0)
        centres = signed(np.eye(self.axes)) + 0.0
        return Opened(np.zeros((0, self.view.K), np.int8), np.hstack([centres, 1 - np.abs(centres)]), 0)

    @np.errstate(all="ignore")
    def check(self, chunk: Chunk, nodes: np.ndarray) -> Opened:
        check_float_mode()  # Each thread has its own.
        K, trim, words = self.view.K, self.view.trim, np.require(chunk.words, np.uint32, ("C", "A", "W"))
        room = min(len(words), MAX_CHUNK_NODE_BYTES // node_bytes(K))
        subsets, cells = np.empty((room, K), np.int8), np.empty((room, 2 * self.axes))
        undecided, tally = np.empty((len(words) // 2 + 1, 2), np.int32), np.zeros(5, np.int64)
        starts, marks = np.empty(room, np.int64), np.empty((room, K), np.int8)
        common = words, nodes, self.table, self.core_terms
        if chunk.kind == SUBSETS:
            blocks = self.means, self.twins, trim, self.lifted
            rooms = (
                np.empty(sides.WORKSPACE),
                terms_workspace(self.table),
                blocks_workspace(K),
                np.zeros((3, K + 1), np.int64),
            )
            fault = check_subsets(*common, *blocks, *rooms, (starts, marks), subsets, undecided, tally)
        else:
            stack = np.empty((self.axes * MAX_HALVINGS + 2, 2 * self.axes))
            spaces = terms_workspace(self.table), intervals_workspace(self.coordinates), corners_workspace(), stack
            fault = check_cells(*common, self.coordinates, trim, *spaces, cells, subsets, starts, undecided, tally)
        if fault:
            raise InvalidCertificate(faults.REASONS[fault])
        if tally[WITNESSES]:
            self.euclidean_rows.check(words, starts[: tally[WITNESSES]], marks[: tally[WITNESSES]])
        self._decide(words, undecided[: tally[UNDECIDED]])
        return Opened(subsets[: tally[OPEN_SUBSETS]].copy(), cells[: tally[OPEN_CELLS]].copy(), int(tally[LEAVES]))

    def _decide(self, words: np.ndarray, undecided: np.ndarray) -> None:
        """Check in exact arithmetic what a kernel took on trust."""
        decided = set()  # Tight nodes often share one core.
        for start, other in undecided.tolist():
            is_step = other >= 0  # Then `other` is where the step is, and otherwise minus the end of the terms.
            key, opcode = (start, other) if is_step else words[start:-other].tobytes(), words[start] & OPCODE_MASK
            if key in decided:
                continue
            decided.add(key)
            if opcode == HULL:
                check_hull(self.exact_points, *np.split(words[start + 2 : -other], [words[start + 1]]))
            else:
                terms = exact_terms(words, start) + ([exact_step(words, other)] if is_step else [])
                (check_anchor if opcode == ANCHOR else check_core)(self.terms, terms)
