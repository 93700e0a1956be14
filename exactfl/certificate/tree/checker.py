"""Checking a tree proof of H(mu) ≤ radius + 2·residual, one chunk at a time."""

from __future__ import annotations

import secrets
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from exactfl.certificate.format.chunks import ChunkSource
from exactfl.certificate.format.opcodes import (
    ANCHOR,
    EXACT,
    HULL,
    MAX_CHUNK_CASE_BYTES,
    MAX_HALVINGS,
    NARROW_ONE,
    OPCODE_BITS,
    OPCODE_MASK,
    SUBSETS,
    WIDE,
    Chunk,
    case_bytes,
)
from exactfl.certificate.geometry.base import EUCLIDEAN, SMALL_DIMENSION, WithExactCaches, norms_up
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules import sides
from exactfl.certificate.rules.cell import room_for_intervals
from exactfl.certificate.rules.core import Table, room_for_terms
from exactfl.certificate.rules.hull import check_hull, integer_points
from exactfl.certificate.rules.marks import room_for_blocks, twins_of
from exactfl.certificate.rules.nearby import largest_norm, norm_of
from exactfl.certificate.rules.semidefinite import EuclideanRows
from exactfl.certificate.tree import faults
from exactfl.certificate.tree.cells import LARGEST_COORDINATE, check_cells
from exactfl.certificate.tree.subsets import LEAVES, OPEN_CELLS, OPEN_SUBSETS, UNDECIDED, WITNESSES, check_subsets
from exactfl.errors import InvalidCertificate
from exactfl.numerics.enclosure import OUTWARD, ROUNDOFF, Enclosure, inverse, row_sum_norm
from exactfl.numerics.rationals import ZERO, Budget, Rational, exactly, power_of_two, rational, round_down
from exactfl.numerics.simd import pad_rows

_CORE_ALLOWANCE = 1 << 20  # Less than a bound's, since a single word can ask for a core.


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
    """What a valid chunk leaves to prove, by kind, and how many cases it closed."""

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


def _compress(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Few long rows, in a nearly orthonormal basis of their span, and what that can add to a Euclidean norm."""
    basis = Enclosure.of(np.linalg.qr(rows.T)[0].T)
    short = rows @ basis.high.T
    rest = Enclosure.of(rows).plus(Enclosure.of(short).times(basis), -1.0)
    stretch = row_sum_norm(Enclosure.of(np.eye(len(rows))).plus(basis.times(basis.transposed()), -1.0))
    return short, norms_up(np.abs(rest.high) + rest.error, EUCLIDEAN) + stretch * norms_up(np.abs(short), EUCLIDEAN)


def _signed(rows: np.ndarray) -> np.ndarray:
    return np.stack([rows, -rows], axis=1).reshape(-1, rows.shape[1])


class TreeChecker(WithExactCaches):
    """Everything about a tree that does not depend on its chunks."""

    def __init__(self, view: View, radius: Rational, unit: int, exponents: np.ndarray, frame: Frame | None) -> None:
        self.view, self.radius, self.unit, self.exponents, self.frame = view, radius, unit, exponents, frame
        self.identity = secrets.token_bytes(16)  # A copy on another machine keeps it.
        self.means, self.twins = np.array(view.block_means, order="C"), twins_of(view.block_means)
        self.core_terms = view.K + 2 * len(view.geometry.facets.high)
        self.axes = len(frame.rows) if frame else 0
        self.table = self._table()
        self.coordinates, self.lifted = np.zeros((1, 0)), sides.Lifted(np.zeros((0, 0)), 0.0, 0)
        if frame:
            self.coordinates, self.lifted = self._coordinates(frame)

    def _table(self) -> Table:
        geometry, K = self.view.geometry, self.view.K
        native, exponents = self.view.native if self.frame else self.view.compact[:2]
        blocks, facets = native.scaled(exponents - self.exponents - self.unit), geometry.facets
        rows, errors = [blocks.high], [blocks.error]
        if len(facets.high):
            rows.append(_signed(-facets.high))
            errors.append(facets.error.repeat(2, axis=0))
        if self.frame:
            native, exponents = geometry.embed(Enclosure.of(self.frame.rows))
            frame = native.scaled(exponents - self.unit)
            rows.append(_signed(frame.high))
            errors.append(frame.error.repeat(2, axis=0))
        table = np.concatenate(rows)
        cost = norms_up(np.concatenate(errors), geometry.order)
        unusable = ~np.isfinite(cost + table.sum(axis=1))
        table[unusable], cost[unusable] = 0.0, np.inf
        if geometry.order == EUCLIDEAN and table.shape[1] > len(table):
            table, loss = _compress(table)
            cost += loss
        cost *= OUTWARD
        cost[K : self.core_terms] = (1 + cost[K : self.core_terms]) * (1 + 2 * ROUNDOFF)
        mass = np.zeros(len(table))
        mass[:K] = np.ldexp(1.0, -self.exponents)
        size = (norms_up(np.abs(table), geometry.order) + cost) * OUTWARD
        radius = round_down(self.radius * power_of_two(-self.unit))
        return Table(pad_rows(table), cost, size, mass, geometry.order, radius)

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
        """Every direction: the faces of a cube, or one case with all blocks free."""
        if kind == SUBSETS or not self.frame:
            return Opened(np.zeros((1, self.view.K), np.int8), np.zeros((0, 0)), 0)
        centres = _signed(np.eye(self.axes)) + 0.0
        return Opened(np.zeros((0, self.view.K), np.int8), np.hstack([centres, 1 - np.abs(centres)]), 0)

    @np.errstate(all="ignore")
    def check(self, chunk: Chunk, cases: np.ndarray) -> Opened:
        K, trim, words = self.view.K, self.view.trim, np.require(chunk.words, np.uint32, ("C", "A", "W"))
        room = min(len(words), MAX_CHUNK_CASE_BYTES // case_bytes(K))
        subsets, cells = np.empty((room, K), np.int8), np.empty((room, 2 * self.axes))
        undecided, tally = np.empty((len(words) // 2 + 1, 2), np.int32), np.zeros(5, np.int64)
        starts, marks = np.empty(room, np.int64), np.empty((room, K), np.int8)
        common = words, cases, self.table, self.core_terms
        if chunk.kind == SUBSETS:
            blocks = self.means, self.twins, trim, self.lifted
            rooms = np.empty(sides.ROOM), room_for_terms(self.table), room_for_blocks(K), np.zeros((3, K + 1), np.int64)
            fault = check_subsets(*common, *blocks, *rooms, (starts, marks), subsets, undecided, tally)
        else:
            stack = np.empty((self.axes * MAX_HALVINGS + 2, 2 * self.axes))
            spaces = room_for_terms(self.table), room_for_intervals(self.coordinates), stack
            fault = check_cells(*common, self.coordinates, trim, *spaces, cells, subsets, undecided, tally)
        if fault:
            raise InvalidCertificate(faults.REASONS[fault])
        if tally[WITNESSES]:
            self.euclidean_rows.check(words, starts[: tally[WITNESSES]], marks[: tally[WITNESSES]])
        decided = set()  # Tight cases often share one core.
        for start, other in undecided[: tally[UNDECIDED]].tolist():
            is_step = other >= 0  # Then `other` is where the step is, and otherwise minus the end of the terms.
            key = (start, other) if is_step else words[start:-other].tobytes()
            if key in decided:
                continue
            decided.add(key)
            if words[start] & OPCODE_MASK == HULL:
                check_hull(self.exact_points, *np.split(words[start + 2 : -other], [words[start + 1]]))
            else:
                terms = _exact_terms(words, start) + ([_step_term(words, other)] if is_step else [])
                self._decide(terms, is_anchor=words[start] & OPCODE_MASK == ANCHOR)
        return Opened(subsets[: tally[OPEN_SUBSETS]].copy(), cells[: tally[OPEN_CELLS]].copy(), int(tally[LEAVES]))

    def _decide(self, terms: list[tuple[int, Rational]], *, is_anchor: bool) -> None:
        """Decide a core or an anchor that the kernel's floats could not confirm."""
        point, cost, weights = self._add_exactly(terms)
        if is_anchor:
            if not self._has_norm_within(point, self.radius - cost):
                raise InvalidCertificate("an anchor's norm exceeds the radius")
            return
        mass = sum(weights, ZERO)
        if not weights or self.view.middle * max(weights) > mass:
            raise InvalidCertificate("a core's weights are over the cap")
        if not self._has_norm_within(point, self.radius * mass - cost):
            raise InvalidCertificate("a core's norm exceeds the radius")

    def _has_norm_within(self, point: np.ndarray, limit: Rational) -> bool:
        geometry = self.view.geometry
        if len(point) <= SMALL_DIMENSION:
            return geometry.norms_exactly(point[None], Budget())[0] <= limit
        return norm_of(geometry, point).is_at_most(limit, Budget(_CORE_ALLOWANCE))

    def _add_exactly(self, terms: list[tuple[int, Rational]]) -> tuple[np.ndarray, Rational, list[Rational]]:
        """The point that some terms add up to, the cost of the facets among them, and the weights of the blocks."""
        view, cost, weights = self.view, ZERO, []
        point = np.full(len(view.mu), ZERO)
        for index, weight in terms:
            if index < view.K:
                weights.append(weight * power_of_two(-self.exponents[index]))
                point -= exactly(view.block_means[index]) * weights[-1]
            elif index < self.core_terms:
                facet, negative = divmod(index - view.K, 2)
                witness = weight * power_of_two(self.unit)
                point -= view.geometry.normals_exactly([facet])[0] * (-witness if negative else witness)
                cost += witness
            elif self.frame:
                axis, negative = divmod(index - self.core_terms, 2)
                point += exactly(self.frame.rows[axis]) * (-weight if negative else weight)
        return point + exactly(view.mu) * sum(weights, ZERO), cost, weights


def _step_term(words: np.ndarray, start: int) -> tuple[int, Rational]:
    return int(words[start]) >> OPCODE_BITS, rational(float(words[start + 1 : start + 2].view(np.float32)[0]))


def _exact_terms(words: np.ndarray, start: int) -> list[tuple[int, Rational]]:
    """Decode terms that a kernel has already found well formed."""
    opcode, at, terms = words[start] & OPCODE_MASK, start + 1, []
    for _ in range(int(words[start]) >> OPCODE_BITS):
        index, weight = int(words[at]), 0.0
        if opcode == EXACT:
            length = 2 + int(words[at + 1])
            weight = int.from_bytes(words[at + 2 : at + length].tobytes(), "little")
        elif opcode in (WIDE, ANCHOR):
            length, weight = 3, float(words[at + 1 : at + 3].view(np.float64)[0])
        else:
            length, index, weight = 1, index >> 16, (index & 0xFFFF) / NARROW_ONE
        terms.append((index, rational(weight)))
        at += length
    return terms
