"""A second checker, in plain Fractions. It follows docs/certificate.md and shares no code with exactfl."""

# mypy: ignore-errors

import io
import itertools
import json
import math
import re
import struct
import traceback
import zipfile
from collections import deque
from fractions import Fraction
from pathlib import Path

import numpy as np

FREE, KEPT, DROPPED = 0, 1, -1
CLOSE, DEFER, SPLIT, NARROW, WIDE, EXACT, BASE, STEP, SIDES, ANCHOR, CHORD, FIX, PARALLELOGRAM, HULL = range(1, 15)
SEMIDEFINITE = 15
PAIRS, REFER, CORNERS = 13, 14, 15  # In chunks of cells.


class Rejected(Exception):
    """The file breaks a condition of the format."""


def check(file):
    """Return the proved claims, as (minimum or None, [(mu, lower, upper)]), or raise Rejected."""
    try:
        need(Fraction(5e-324) == Fraction(1, 2**1074))  # A processor can be set to read such floats as 0.
        return Checker(members_of(file.read() if hasattr(file, "read") else Path(file).read_bytes())).claims()
    except (AttributeError, NameError):  # Mistakes here, and not in the file.
        raise
    except Exception as error:  # A missing key or word, a wrong type, a NaN: all are rejections.
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == __file__]
        raise Rejected(f"{error!r} at the lines {lines} of reference.py") from error


def need(condition):
    if not condition:
        raise Rejected


def typed(value, kind):
    need(type(value) is kind)
    return value


def unique(pairs):
    need(len(dict(pairs)) == len(pairs))
    return dict(pairs)


def members_of(content):
    """Return the bytes of each member of a journal or a zip archive."""

    def extent(offset, length):
        return content[integer(offset, 0, len(content)) : offset + integer(length, 0, len(content) - offset)]

    if content.startswith(b"exactfl journal\n"):
        start, length = struct.unpack("<QQ", content[16:32])
        directory = json.loads(extent(start, length).decode(), object_pairs_hook=unique)
        content = content[: start + length]
        return {name: b"".join(extent(*pair) for pair in pairs) for name, pairs in typed(directory, dict).items()}
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for member in archive.filelist:
            need(member.compress_type == 0 and member.compress_size == member.file_size)
            if member.filename.startswith("words"):
                del member.CRC
        return unique([(member.filename, archive.read(member)) for member in archive.filelist])


def integer(value, low, high):
    need(low <= typed(value, int) <= high)
    return value


def number(text):
    need(re.fullmatch("-?[0-9a-f]+/[0-9a-f]+", text))
    return Fraction(*(int(part, 16) for part in text.split("/")))


def whole(value):
    return typed(value, int)


def exactly(array):
    return (np.frompyfunc(Fraction, 1, 1)(array) if array.dtype == float else array).tolist()


def dot(a, b):
    p, q = 0, 1  # Reduced only once, which is several times faster.
    for x, y in zip(a, b, strict=True):
        below = x.denominator * y.denominator
        p, q = p * below + x.numerator * y.numerator * q, q * below
    return Fraction(p, q)


def times(matrix, vector):
    return [dot(row, vector) for row in matrix]


def combine(weights, rows):
    return times(zip(*rows, strict=True), weights)


def minus(a, b):
    return combine([1, -1], [a, b])


def root(x):
    """Return the square root if it is rational, and otherwise a very close number above it."""
    square = x.numerator * x.denominator << 1024
    return Fraction(square and math.isqrt(square - 1) + 1, x.denominator << 512)


def identity(size):
    return [[Fraction(i == j) for j in range(size)] for i in range(size)]


def quadratic_form(weights, rows):
    """Return the matrix of Σ weight·<row, v>²."""
    return [combine([w * x for w, x in zip(weights, axis, strict=True)], rows) for axis in zip(*rows, strict=True)]


def within_caps(n, kept, free, missing, largest):
    """Do the weights of every choice sum to n times the largest? The lightest takes the least of the free ones."""
    return n == 1 or n * largest <= sum(kept) + sum(sorted(free)[:missing])


def inverse(matrix, definite=False):
    size = len(matrix)
    rows = [[*row, *unit] for row, unit in zip(matrix, identity(size), strict=True)]
    for j in range(size):
        need(len(rows[j]) == 2 * size and (rows[j][j] > 0 or not definite))
        pivot = rows.pop(next(i for i in range(j, size) if rows[i][j]))
        rows = [combine([1, -row[j] / pivot[j]], [row, pivot]) for row in rows]
        rows.insert(j, [x / pivot[j] for x in pivot])
    return [row[size:] for row in rows]


class Checker:
    def __init__(self, members):
        self.members, self.pools = members, {}
        self.claim = claim = json.loads(members["claim.json"].decode(), object_pairs_hook=unique)
        need(claim["format"] == "exactfl certificate")
        self.version = integer(claim["version"], 1, 2)
        self.Y, self.M = self.array("block_means", "<f8", 2), self.array("matrix", "<f8", 2)
        self.K, self.d, self.p = K, d, p = len(self.Y), len(self.Y[0]), len(self.M)
        self.t, self.kind = integer(claim["trim"], 0, (K - 1) // 2), claim["set"]
        self.is_ball = self.kind == "ball" and self.version > 1
        need(self.raw("matrix", "<f8", 2).shape == (0 if self.is_ball else max(p, 1), d) and d > 0)
        self.kind, self.p = ("factor", d) if self.is_ball else (self.kind, p)  # The factor I, which is not stored.
        need(self.kind in ("facets", "vertices", "factor", "metric", "finite"))
        if claim["columns"] is not None:
            need(len(typed(claim["columns"], list)) == d)
            need(all(type(name) in (str, int) for name in claim["columns"]))
        need("blocks.npy" not in members or all(k < K for k in self.array("blocks", "<u4", 1)))
        b, basis = self.array("bounds", "<f8", 1), self.array("basis", "<i8", 1)
        self.basis = basis
        need(len({integer(i, 0, p - 1) for i in basis}) == len(basis))
        self.f = p if self.kind == "facets" else 0
        need(len(b) == self.f and all(x > 0 for x in b))
        self.facets = [[x / bound for x in row] for row, bound in zip(self.M, b, strict=False)]
        if self.kind == "facets":
            need(len(basis) == d)
            self.inverse = inverse([self.facets[i] for i in basis])
        if self.kind == "metric":
            Q = self.M
            need([list(column) for column in zip(*Q, strict=True)] == Q)
            block = inverse([[Q[i][j] for j in basis] for i in basis], definite=True)
            sides = [[row[j] for j in basis] for row in Q]  # The Schur complement must be 0.
            need([times(sides, times(block, side)) for side in sides] == Q)

    def raw(self, name, dtype, dimensions):
        data = io.BytesIO(self.members[name + ".npy"])
        need(np.lib.format.read_magic(data) == (1, 0))
        shape, fortran, found = np.lib.format.read_array_header_1_0(data)
        need(found == dtype and not fortran and len(shape) == dimensions and min(shape) >= 0)
        return np.frombuffer(data.read(), dtype).reshape(shape)

    def array(self, name, dtype, dimensions):
        return exactly(self.raw(name, dtype, dimensions))

    def listed(self, entry, dimensions, read=number):
        """Return the numbers or integers that the claim lists, or that it names as a slice of a pool."""
        if type(entry) is dict and self.version > 1:
            if read not in self.pools:
                self.pools[read] = self.raw(*(("floats", "<f8") if read is number else ("integers", "<i8")), 1)
            pool = self.pools[read]
            start, shape = integer(entry["start"], 0, len(pool)), [integer(n, 1, len(pool)) for n in entry["shape"]]
            need(len(shape) == dimensions)
            return exactly(pool[start : start + math.prod(shape)].reshape(shape))
        if dimensions == 2:
            return [self.listed(typed(row, list), 1) for row in typed(entry, list)]
        return [read(item) for item in typed(entry, list)]

    def mean(self, values):
        return sum(sorted(values)[self.t : self.K - self.t]) / (self.K - 2 * self.t)

    def image(self, x):
        return x if self.is_ball else times(self.M, x)

    def norm(self, x):
        if self.kind == "facets":
            return sum(map(abs, combine(x, self.inverse)))
        image = self.image(x)
        if self.kind in ("vertices", "finite"):
            return max(map(abs, image))
        return root(dot(image, image if self.kind == "factor" else x))

    def direction(self, c):
        if self.kind == "facets":
            u = times(self.inverse, c)
            return u, max(map(abs, times(self.facets, u)))
        u = c if self.is_ball else combine(c, self.M)
        if self.kind == "vertices":
            return u, sum(map(abs, c))
        return u, root(dot(c, c if self.kind == "factor" else u))

    def claims(self):
        points, minimum = [], self.claim["minimum"]
        for point in typed(self.claim["points"], list):
            mu = self.listed(point["mu"], 1)
            need(len(mu) == self.d)
            lower, upper = self.lower(point["lower"], mu), number(point["upper"]["value"])
            need(upper >= self.upper(point["upper"], mu, points))
            points.append((mu, lower, upper))
        first = points[0][0]
        constraints = self.constraints() if self.version > 1 and "sides.npy" in self.members else []
        need(minimum is None or all(low <= dot(row, first) <= high for row, low, high in constraints))
        return None if minimum is None else self.lower(minimum, first, constraints), points

    def constraints(self):
        """Return each row with its two sides. Floats compare exactly with Fractions."""
        (lower, upper), rows = self.raw("sides", "<f8", 2).tolist(), self.array("constraints", "<f8", 2)
        need(all(x < math.inf for x in lower) and all(x > -math.inf for x in upper))
        need(self.raw("constraints", "<f8", 2).shape[1] == self.d)
        return list(zip(identity(self.d) + rows, lower, upper, strict=True))

    def lower(self, proof, mu, constraints=None):
        """Return a proved bound on H(mu), or given a list of constraints, on the minimum within them."""
        width = {"finite": 1, "facets": self.d}.get(self.kind, self.p)
        rows = self.listed(proof["directions"], 2)
        members = [self.M[integer(i, 0, self.p - 1)] for i in self.listed(proof["members"], 1, whole)]
        need(all(len(row) == width for row in rows))
        if self.kind == "finite":
            pairs = [(combine(c, [v]), abs(c[0])) for c, v in zip(rows, members, strict=True)]
        else:
            need(not members)
            pairs = [self.direction(c) for c in rows]
        total = 0
        if multipliers := self.listed(proof.get("multipliers", []) if self.version > 1 else [], 1):
            pressed = list(zip(multipliers, constraints, strict=True))
            need(combine([1] * len(rows), [u for u, _ in pairs]) == combine(multipliers, [c[0] for c in constraints]))
            total = sum(y * (Fraction(low if y > 0 else high) - dot(a, mu)) for y, (a, low, high) in pressed if y)
        elif constraints is not None and rows:
            balanced = not any(combine([1] * len(rows), [u for u, _ in pairs]))
            if self.kind == "finite":
                need(balanced)
            elif not (self.kind == "vertices" and balanced):
                pairs.append(self.direction(combine([-1] * len(rows), rows)))
        total += sum(self.mean([dot(minus(mu, y), u) for y in self.Y]) for u, _ in pairs)
        gauge, value = sum(g for _, g in pairs), number(proof["value"])
        need(0 <= value <= (total / gauge if total > 0 and gauge > 0 else 0))
        return value

    def upper(self, proof, mu, earlier):
        z, rule = [minus(mu, y) for y in self.Y], proof["rule"]
        if rule == "norms":
            return self.mean(map(self.norm, z))
        if rule == "members":
            need(self.kind == "finite")
            return max(abs(self.mean(times(z, v))) for v in self.M)
        if rule == "mirror":
            partners = self.listed(proof["partners"], 1, whole)
            need(sorted(partners) == list(range(self.K)))
            return max(self.norm(combine([1, 1], [z[k], z[j]])) for k, j in enumerate(partners)) / 2
        if rule == "nearby":
            source, _, value = earlier[integer(proof["source"], 0, len(earlier) - 1)]
            return value + self.norm(minus(mu, source))
        need(self.kind != "finite")
        if rule == "spectral" and self.version > 1:
            return self.spectral(z, number(proof["value"]), proof)
        need(rule == "tree")
        return Tree(self, z, proof, len(earlier)).bound()

    def spectral(self, z, r, proof):
        witnesses, pending = deque(self.listed(proof["witnesses"], 2)), [[FREE if self.t else KEPT] * self.K]
        for k in self.listed(proof["branches"], 1, whole):
            marks = pending.pop()
            if k == -1:
                self.spectral_leaf(z, r, marks, witnesses.popleft())
                continue
            need(k >= 0 and marks[k] == FREE)
            for mark, most in (DROPPED, self.t), (KEPT, self.K - self.t):
                child = [*marks[:k], mark, *marks[k + 1 :]]
                pending.append([x or -mark for x in child] if child.count(mark) == most else child)
        need(r > 0 and not pending and not witnesses)
        return r

    def spectral_leaf(self, z, r, marks, witness):
        K, m, (nu, kappa, *rest) = self.K, self.K - self.t, witness
        a, lam, shares = rest[:K], rest[K : 2 * K], rest[2 * K :]
        need(len(rest) == 2 * K + self.f and all(abs(x) <= 2**100 and x == float(x) for x in witness))
        need(min(kappa, *rest[K:], *filter(None, a)) >= 2**-100)
        kept, free = ([k for k in range(K) if marks[k] == mark] for mark in (KEPT, FREE))
        need(within_caps(K - 2 * self.t, [a[k] for k in kept], [a[k] for k in free], m - len(kept), max(a)))
        harmonic = sum(1 / lam[k] for k in free)
        centre = combine([a[k] / lam[k] / harmonic if k in free else 0 for k in range(K)], z)
        f = [combine([a[k], -1], [z[k], centre]) for k in range(K)]
        beta = [Fraction(1, 2) + (nu - a[k]) / lam[k] if k in free else int(k in kept) for k in range(K)]
        c = 2 * m * nu + 2 * sum(a[k] - nu for k in kept) - sum(lam[k] * beta[k] ** 2 for k in free)
        rows = [combine([m, *beta], [centre, *f]), *(f[k] for k in free)]
        weights, limit = [1 / kappa, *(1 / lam[k] for k in free)], r * r * (c - kappa)
        need(limit > 0)
        if self.kind == "vertices":
            need(all(dot(weights, [x * x for x in times(rows, v)]) <= limit for v in self.M))
            return
        if self.kind == "facets":
            unit = quadratic_form([share / sum(shares) for share in shares], self.facets)
        elif self.kind == "factor":
            rows = list(map(self.image, rows))
            if len(rows) < self.p:  # A matrix and its transpose have one norm, so the smaller form will do.
                unit = quadratic_form([1 / w for w in weights], identity(len(rows)))
                rows, weights = list(zip(*rows, strict=True)), [1] * self.p
            else:
                unit = identity(self.p)
        else:
            unit = [[self.M[i][j] for j in self.basis] for i in self.basis]
            rows = [times([self.M[i] for i in self.basis], row) for row in rows]
        form = quadratic_form(weights, rows)
        inverse([combine([limit, -1], pair) for pair in zip(unit, form, strict=True)], definite=True)


class Tree:
    def __init__(self, problem, z, proof, i):
        self.problem, self.z, self.K, self.t = problem, z, problem.K, problem.t
        self.n, self.indices = self.K - 2 * self.t, self.K + 2 * problem.f
        self.r, self.rho, self.B = number(proof["radius"]), 0, []
        self.unit = Fraction(2) ** integer(proof["unit"], -4400, 4400)
        self.scales = [2 ** integer(e, 0, 4400) for e in problem.array(f"exponents{i}", "<i8", 1)]
        self.chunks = problem.array(f"chunks{i}", "<i8", 2)
        self.words = deque(problem.array(f"words{i}", "<u4", 1))
        need(self.r >= 0 and len(self.scales) == self.K)
        if proof["residual"] is not None:
            self.rho, self.B = number(proof["residual"]), problem.array(f"frame{i}", "<f8", 2)
            P = problem.array(f"projection{i}", "<f8", 2)
            need(1 <= len(self.B) <= min(problem.d, 16))
            undo = inverse([combine(row, P) for row in self.B])
            self.C = [combine(combine(x, P), undo) for x in z]
            for x, c in zip(z, self.C, strict=True):
                need(problem.norm(minus(x, combine(c, self.B))) <= self.rho)
        self.e, self.fixed = len(self.B), []

    def bound(self):
        self.subsets, self.cells = queues = deque(), deque()
        if self.e and self.chunks[0][0] == 1:
            for axis in identity(self.e):
                self.cells += [([s * x for x in axis], [1 - x for x in axis]) for s in (1, -1)]
        else:
            self.subsets.append([FREE] * self.K)
        for kind, cases, words in self.chunks:
            queue, self.anchor, self.fixed = queues[integer(kind, 0, 1)], [0] * self.e, []
            left = len(self.words) - words
            for _ in range(integer(cases, 1, len(queue))):
                pending = [queue.popleft()]
                while pending:
                    pending += reversed((self.cell if kind else self.subset)(pending.pop()))
            need(len(self.words) == left)
        need(not (self.words or self.subsets or self.cells))
        return self.r + 2 * self.rho

    def word(self):
        return self.words.popleft()

    def long(self, count):
        return sum(self.word() << 32 * i for i in range(count))

    def real(self, code):
        size = struct.calcsize(code)
        return Fraction(*struct.unpack(code, self.long(size // 4).to_bytes(size, "little")))

    def mask(self):
        bits = self.long((self.K + 31) // 32)
        need(bits >> self.K == 0)
        return [k for k in range(self.K) if bits >> k & 1]

    def term(self, opcode):
        index = self.word()
        if opcode in (NARROW, BASE):
            return index >> 16, Fraction(index & 65535, 32768)
        if opcode != EXACT:
            return index, self.real("<d")
        count = self.word()
        weight = self.long(count)
        need(weight >> 32 * (count - 1))
        return index, Fraction(weight)

    def value(self, terms):
        x, cost = [0] * self.problem.d, 0
        for index, w in terms:
            need(w > 0)
            row, odd = divmod(index - self.K, 2)
            if index < self.K:
                x = combine([1, w / self.scales[index]], [x, self.z[index]])
            elif index < self.indices:
                x = combine([1, (w if odd else -w) * self.unit], [x, self.problem.facets[row]])
                cost += w * self.unit
            else:
                x = combine([1, -w if odd else w], [x, self.B[row - self.problem.f]])
        return self.problem.norm(x) + cost

    def blocks(self, terms):
        need(1 <= len(terms) <= self.indices and all(i < self.indices and w > 0 for i, w in terms))
        blocks = [k for k, _ in terms if k < self.K]
        need(len(set(blocks)) == len(blocks))
        return blocks

    def core(self, terms, marks):
        blocks, omega = self.blocks(terms), [w / self.scales[k] for k, w in terms if k < self.K]
        need(blocks and all(marks[k] != DROPPED for k in blocks))
        need(self.n * max(omega) <= sum(omega) and self.value(terms) <= self.r * sum(omega))
        return blocks

    def assign(self, marks, k, mark):
        need(marks[k] == FREE)
        marks[k] = mark
        for way, onward in (range(k - 1, -1, -1), KEPT), (range(k + 1, self.K), DROPPED):
            for j in way if mark == onward or self.n == 1 else ():
                if self.z[j] == self.z[k]:
                    if marks[j] != FREE:
                        break
                    marks[j] = mark
        return marks

    def parallelogram(self, marks, a, b, c, d):
        need(
            self.n > 1 and max(a, b, c, d) < self.K and marks[a] == marks[b] and {marks[a], marks[c]} == {KEPT, DROPPED}
        )
        need(any(minus(self.z[a], self.z[c])) and minus(self.z[a], self.z[c]) == minus(self.z[d], self.z[b]))
        if marks[d] == FREE:
            self.assign(marks, d, marks[a])
        return marks[d] != marks[a]

    def subset(self, marks):
        """Follow one node to its last instruction, and return the nodes that are proved next."""
        refuted, opcode, base = False, None, []
        while True:
            previous, (argument, opcode) = opcode, divmod(self.word(), 16)
            dropped = marks.count(DROPPED)
            if opcode == CLOSE:
                too_many_kept = self.n > 1 and marks.count(KEPT) > self.K - self.t
                need(refuted or dropped > self.t or too_many_kept)
                return []
            if opcode == DEFER:
                self.subsets.append(marks)
                return []
            if opcode == SPLIT:
                return [self.assign(marks[:], argument, mark) for mark in (KEPT, DROPPED)]
            if opcode == SIDES:
                refuted |= self.sides(marks, argument)
            elif opcode == PARALLELOGRAM:
                refuted |= self.parallelogram(marks, self.word(), self.word(), self.word(), argument)
            elif opcode == HULL:
                refuted |= self.hull(marks, argument)
            elif opcode == SEMIDEFINITE:
                refuted = self.semidefinite(marks, argument)
            elif opcode == BASE:
                base = [self.term(opcode) for _ in range(argument)]
                need(all(marks[k] == KEPT for k in self.blocks(base)))
            elif opcode == STEP:
                need(previous in (BASE, STEP))
                self.core([*base, (argument, self.real("<f"))], marks)
                self.assign(marks, argument, DROPPED)
            else:
                need(opcode in (NARROW, WIDE, EXACT))
                core = self.core([self.term(opcode) for _ in range(argument)], marks)
                free = [k for k in core if marks[k] == FREE]
                if not free or dropped >= self.t:
                    refuted = True
                elif len(free) == 1:
                    self.assign(marks, free[0], DROPPED)
                elif dropped == self.t - 1:
                    for k in range(self.K):
                        if k not in core and marks[k] == FREE:
                            self.assign(marks, k, KEPT)

    def sides(self, marks, count):
        corners, refuted = [self.word() for _ in range(self.e + 1)], False
        need(self.e and count and all(marks[i] != FREE for i in corners))
        undo = inverse([[*self.C[i], Fraction(1)] for i in corners])
        for k in (self.word() for _ in range(count)):
            shares = zip(combine([*self.C[k], 1], undo), corners, strict=True)
            (side,) = {(share * marks[i] > 0) - (share * marks[i] < 0) for share, i in shares}
            need(side)
            if marks[k] == FREE:
                self.assign(marks, k, side)
            refuted |= marks[k] != side
        return refuted

    def hull(self, marks, count):
        def marked(count):
            return [(k, DROPPED if odd else KEPT) for k, odd in (divmod(self.word(), 2) for _ in range(count))]

        corners, refuted = marked(self.word()), False
        need(self.problem.d <= 16 and corners and count and all(marks[i] == mark for i, mark in corners))
        rows = [[*self.z[i], Fraction(1)] for i, _ in corners]
        undo = inverse([times(rows, row) for row in rows])
        for k, side in marked(count):
            shares = times(undo, times(rows, [*self.z[k], 1]))
            need(combine(shares, rows) == [*self.z[k], 1] and sum(map(bool, shares)) >= 2)
            need(all(share * mark * side >= 0 for share, (_, mark) in zip(shares, corners, strict=True)))
            if marks[k] == FREE:
                self.assign(marks, k, side)
            refuted |= marks[k] != side
        return refuted

    def semidefinite(self, marks, length):
        problem, scales = self.problem, (self.real("<f"), self.real("<f"))
        codes = {k: divmod(self.word(), 65536) for k in range(self.K) if marks[k] != DROPPED}
        omega = {k: code * scales[0] / self.scales[k] for k, (code, _) in codes.items()}
        kept, free = ([k for k in codes if marks[k] == mark] for mark in (KEPT, FREE))
        missing, held = self.K - self.t - len(kept), sum(omega[k] for k in kept)
        need(problem.kind in ("factor", "metric") and length == 2 + len(codes) and min(scales) > 0)
        need(1 <= missing <= len(free) and not any(codes[k][1] for k in kept))
        need(within_caps(self.n, [held], [omega[k] for k in free], missing, max(omega.values())))
        # Where the free b_k sum to `missing`, the constant 1 is linear in them, so q(b) is a quadratic form.
        centre = combine([omega[k] / missing if k in kept else 0 for k in range(self.K)], self.z)
        rows = [combine([1 / self.r, omega[k] / self.r], [centre, self.z[k]]) for k in free]
        images = list(map(problem.image, rows))
        gram = [times(images, x) for x in (images if problem.kind == "factor" else rows)]
        lam = {k: ((codes[k][1] ^ 32768) - 32768) * scales[1] for k in free}
        share, edge = {k: omega[k] + Fraction(held, missing) for k in free}, {k: lam[k] / (2 * missing) for k in free}
        form = [[share[i] * share[j] + lam[i] * (i == j) - edge[i] - edge[j] for j in free] for i in free]
        inverse(list(map(minus, form, gram)), definite=True)
        return True

    def cell(self, cell):
        """Follow one instruction, and return the cells that are proved next."""
        (c, h), (argument, opcode), K, t = cell, divmod(self.word(), 16), self.K, self.t
        if opcode == ANCHOR:
            terms = [self.term(opcode) for _ in range(argument)]
            need(argument <= self.indices + 2 * self.e and all(i >= K for i, _ in terms))
            axes = [(i - self.indices, w) for i, w in terms if i >= self.indices]
            signed = {i // 2: -w if i % 2 else w for i, w in axes}
            need(len(signed) == len(axes) and self.value(terms) <= self.r)
            self.anchor = [signed.get(j, 0) for j in range(self.e)]
            return [cell]
        if opcode == SPLIT:
            need(h[argument] > 2**-50)
            step = [h[j] / 2 * (j == argument) for j in range(self.e)]
            return [(combine([1, sign], [c, step]), minus(h, step)) for sign in (-1, 1)]
        if opcode == DEFER:
            self.cells.append(cell)
            return []
        rows = [minus(row, self.anchor) for row in self.C]
        m, s = times(rows, c), [dot(map(abs, row), h) for row in rows]
        low, high = minus(m, s), combine([1, 1], [m, s])
        if opcode == CLOSE:
            need(sum(x > 0 for x in high) <= t or (self.n == 2 and self.problem.mean(high) <= 0))
        elif opcode == CHORD:
            theta, mask, sigma = self.real("<d"), self.mask(), [0] * K
            bound = -t * theta
            for k in set(range(K)) - set(mask):
                sigma[k] = min(1, max(0, (high[k] - theta) / (2 * s[k]))) if s[k] else m[k] > theta
                bound += sigma[k] * m[k] + max(theta - sigma[k] * low[k], (1 - sigma[k]) * high[k])
            need(len(mask) == t and bound + dot(h, map(abs, combine(sigma, rows))) <= 0)
        elif opcode == CORNERS:
            theta, mask = self.real("<d"), self.mask()
            need(len(mask) == t and sum(map(bool, h)) <= 11)
            for u in itertools.product(*({x - y, x + y} for x, y in zip(c, h, strict=True))):
                need(sum(max(dot(rows[k], u), theta) for k in range(K) if k not in mask) <= t * theta)
        elif opcode == PAIRS:
            pairs = [divmod(self.word(), 65536) for _ in range(argument)]
            need(all(some_mixture_is_not_positive(rows[j], rows[k], c, h) for j, k in pairs))
            need(argument + sum(high[k] > 0 for k in set(range(K)).difference(*pairs)) <= t)
        else:
            keep, drop = self.fixed[argument] if opcode == REFER else (self.mask(), self.mask())
            need(opcode in (FIX, REFER) and not set(keep) & set(drop))
            need(all(sum(x > high[k] for x in low) >= K - t for k in drop))
            need(all(sum(x < low[k] for x in high) >= t for k in keep))
            if opcode == FIX:
                self.fixed.append((keep, drop))
                self.subsets.append([(k in keep) - (k in drop) for k in range(K)])
        return []


def some_mixture_is_not_positive(a, b, c, h):
    """A mixture's highest value on the cell is convex in its share, and linear except where a coordinate is 0."""
    shares = [0, 1, *(y / (y - x) for x, y in zip(a, b, strict=True) if x * y < 0)]
    mixtures = (combine([share, 1 - share], [a, b]) for share in shares)
    return any(dot(row, c) + dot(map(abs, row), h) <= 0 for row in mixtures)
