"""The checker's floating-point bounds against Fractions, at every scale and at the edge of what they accept."""

import math
from collections import deque
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
import reference_checker as reference
from drafts import double, handmade, lower, narrow, op, single, text, wide
from reference_checker import ANCHOR, BASE, CHORD, CLOSE, CORNERS, DEFER, FIX, SIDES, STEP

from exactfl import InvalidCertificate
from exactfl.certificate.format.description import SetDescription
from exactfl.certificate.format.opcodes import CELLS, FREE, KEPT, PAIRS, SUBSETS, Chunk
from exactfl.certificate.geometry import geometry_of
from exactfl.certificate.geometry.base import EUCLIDEAN, MAX, SUM, norms_up
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules.bracket import trimmed_means_up
from exactfl.certificate.rules.directions import by_directions
from exactfl.certificate.rules.mirror import by_mirror
from exactfl.certificate.rules.nearby import by_distance, norm_of
from exactfl.certificate.rules.norms import by_norms
from exactfl.certificate.tree.checker import TreeChecker
from exactfl.numerics import rationals
from exactfl.numerics.enclosure import ROUNDOFF, Enclosure, inverse
from exactfl.solver.incumbent import claimable
from exactfl.storage.certificate import Certificate

SCALES = (-1074, -1050, -1000, -540, -100, 0, 100, 511, 990, 1023)
KINDS = ("facets", "vertices", "factor", "metric")
exact = np.frompyfunc(Fraction, 1, 1)


@pytest.fixture(autouse=True)
def quiet_floats():
    with np.errstate(all="ignore"):
        yield


def wild(rng, *shape, scale=None):
    """Floats near one scale, or spread far below it, with some zeros."""
    exponents = (rng.choice(SCALES) if scale is None else scale) - rng.integers(rng.choice([1, 60, 1200]), size=shape)
    return np.ldexp(rng.uniform(-1, 1, shape), exponents) * (rng.random(shape) < 0.9)


def enclosed(rng, high):
    """An enclosure, and a true matrix on its boundary."""
    low = np.spacing(high) * rng.uniform(-0.2, 0.2, high.shape) * rng.integers(2)
    radius = np.abs(high) * rng.choice([0, 0, 1e-30, 1e-16, 0.1])
    return Enclosure(high, low, radius), exact(high) + exact(low) + exact(radius * rng.choice([-1, 1], high.shape))


def assert_holds(enclosure, truth):
    """Returns the number of entries that did not overflow."""
    known = np.isfinite(enclosure.error)
    high, low, radius, error = (exact(part[known]) for part in (*enclosure, enclosure.error))
    assert (abs(truth[known] - high - low) <= radius).all()
    assert (abs(truth[known] - high) <= error).all()
    assert (abs(low) <= Fraction(ROUNDOFF) * abs(high)).all()
    return known.sum()


def test_sums_products_and_scalings_hold_the_truth():
    rng, checked = np.random.default_rng(0), 0
    for _ in range(250):
        inner = rng.integers(1, 12)
        (a, A), (b, B) = enclosed(rng, wild(rng, 2, inner)), enclosed(rng, wild(rng, inner, rng.choice([1, 2, 9])))
        c, C = enclosed(rng, a.high.copy() if rng.integers(2) else wild(rng, 1, inner))
        shifts = rng.choice([-5000, -2100, -1074, -60, -1, 1, 1074, 2000, 5000], 2)
        normalised, exponents = a.normalised()
        checked += assert_holds(a.times(b), A @ B) + assert_holds(a.plus(c), A + C)
        checked += assert_holds(a.plus(c, -1.0), A - C)
        for scaled, by in ((a.scaled(shifts), shifts), (normalised, -exponents)):
            checked += assert_holds(scaled, A * [[Fraction(2) ** int(e)] for e in by])
    assert checked > 10_000


def test_a_product_survives_cancellation():
    rng = np.random.default_rng(1)
    for scale in (-900, 0, 900):
        a = np.ldexp(rng.normal(size=(3, 40)), scale)
        b = np.linalg.svd(np.ldexp(a, -scale))[2][-2:].T
        product = Enclosure.of(a).times(Enclosure.of(b))
        assert assert_holds(product, exact(a) @ exact(b)) == 6
        assert product.radius.max() < 2.0 ** (scale - 80)


def test_an_inverse_holds_the_truth_or_is_refused():
    rng, checked = np.random.default_rng(2), 0
    for _ in range(150):
        size = rng.integers(1, 5)
        matrix = rng.normal(size=(size, size))
        matrix[-1] = matrix[0] + matrix[-1] * 10.0 ** -rng.integers(20)
        units = rng.integers(-500, 500, (2, size)) * rng.integers(2)
        matrix = np.ldexp(matrix, units[0] + units[1][:, None])
        try:
            enclosure = inverse(Enclosure.of(matrix))
        except InvalidCertificate:
            continue
        checked += assert_holds(enclosure, np.array(reference.inverse(exact(matrix).tolist())))
    assert checked > 500


def test_the_facets_of_a_thin_polytope_hold_the_truth_closely():
    rng = np.random.default_rng(8)
    for thinness in 10.0 ** -np.arange(13):
        matrix, sizes, basis = rng.normal(size=(7, 4)), rng.uniform(1, 2, 7), rng.permutation(7)[:4]
        matrix[:, -1] = matrix[:, 0] + thinness * matrix[:, -1]
        facets, normals = (
            geometry_of(SetDescription("facets", matrix, sizes, basis)).facets,
            exact(matrix.T) / exact(sizes),
        )
        assert assert_holds(facets, normals.T @ np.array(reference.inverse(normals.T[basis].tolist()))) == 28
        assert facets.radius.max() < 1e-13


def test_norms_and_trimmed_means_are_rounded_up():
    rng = np.random.default_rng(3)
    for _ in range(400):
        row = wild(rng, 1, count := int(rng.integers(1, 20)))
        trim, values = int(rng.integers((count + 1) // 2)), exact(row[0])
        assert float(trimmed_means_up(row, trim)[0]) >= np.mean(np.sort(values)[trim : count - trim])
        truths = {SUM: sum(abs(values)), MAX: max(abs(values)), EUCLIDEAN: reference.root(values @ values)}
        assert all(float(norms_up(np.abs(row), order)[0]) >= truth for order, truth in truths.items())


def test_rationals_are_rounded_the_right_way():
    rng = np.random.default_rng(4)
    for _ in range(400):
        x = Fraction(*rng.integers(1, 2**62, 2).tolist()) * Fraction(2) ** int(rng.choice([*SCALES, -3000, 3000]))
        root = rationals.fraction(rationals.root_up(rationals.rational(x)))
        assert x <= root**2 <= x * (1 + Fraction(1, 2**126))
        assert rationals.fraction(rationals.root_up(rationals.rational(x * x))) == x
        for signed in (x, -x):
            number = rationals.rational(signed)
            down, up = rationals.round_down(number), rationals.round_up(number)
            assert down <= signed <= up <= math.nextafter(down, math.inf)
            assert_holds(rationals.enclose(np.array([number], object)), np.array([[signed]]))


class Pair:
    """Both checkers' states for a random problem, with a tree that has no chunks yet."""

    def __init__(self, rng, path, kind, Y, trim, frame=None, exponents=0):
        d = Y.shape[1]
        matrix = rng.normal(size=(d + rng.choice([0, 2, 9]), d))
        matrix = matrix.T @ matrix if kind == "metric" else matrix
        mu = exact(Y[0] * rng.random()) / 3
        draft = handmade(Y, trim, 2**5000, "tree", kind=kind, matrix=matrix, mu=mu, frame=frame).with_chunks()
        draft = draft.changed(bounds=rng.uniform(0.5, 2, len(draft.arrays["bounds"])), residual=frame and text(0))
        draft.arrays["exponents0"] += exponents
        path.write_bytes(bytes(draft))
        certificate = Certificate.load(path)
        self.view = View(geometry_of(certificate.description), Y, trim, certificate.points[0].mu)
        self.tree = certificate.points[0].upper.tree
        self.checker = self.at_radius(2**5000, 0)
        self.problem = reference.Checker(draft.members())
        self.mu, z = mu.tolist(), (mu - exact(Y)).tolist()
        self.exact = reference.Tree(self.problem, z, draft.claim["points"][0]["upper"], 0)
        self.exact.subsets, self.exact.cells, self.exact.fixed = [], [], []

    def at_radius(self, radius, unit):
        return TreeChecker(self.view, rationals.rational(radius), unit, self.tree.exponents, self.tree.frame)


def accepts(checker, kind, case, words):
    try:
        checker.check(Chunk(kind, 1, np.array(words, np.uint32)), np.array([case], float if kind else np.int8))
    except InvalidCertificate:
        return False
    return True


def boldest(accepted, safe, unsafe):
    """The float nearest to `unsafe` that bisection finds accepted."""
    assert accepted(safe) and not accepted(unsafe)
    while (middle := (safe + unsafe) / 2) not in (safe, unsafe):
        safe, unsafe = (middle, unsafe) if accepted(middle) else (safe, middle)
    return safe


@pytest.mark.parametrize("kind", KINDS)
def test_float_bounds_without_a_tree_are_on_the_safe_side(kind, tmp_path):
    rng = np.random.default_rng(5)
    for scale in SCALES * 3:
        pair = Pair(rng, tmp_path / "draft", kind, wild(rng, 5, 2, scale=scale), int(rng.integers(3)))
        upper = claimable(pair.view.geometry, by_norms(pair.view), up=True, exact=False)
        assert upper is None or rationals.fraction(upper) >= pair.problem.upper({"rule": "norms"}, pair.mu, [])
        brackets = [
            by_norms(pair.view),
            by_mirror(pair.view, rng.permutation(5)),
            by_distance(pair.view.geometry, pair.view.mu, pair.view.block_means[0]),
            norm_of(pair.view.geometry, rationals.exactly(pair.view.mu) * rationals.power_of_two(3 * scale)),
        ]
        for balance in (False, True):
            directions = wild(rng, 2, pair.view.geometry.coefficients, scale=rng.choice([0, 0, -1060, 1000]))
            value = rationals.fraction(
                claimable(
                    pair.view.geometry, by_directions(pair.view, directions, balance=balance), up=False, exact=False
                )
            )
            pair.problem.lower(lower(value, directions.tolist()), pair.mu, [] if balance else None)
            brackets.append(by_directions(pair.view, directions, balance=balance))
        for bracket in brackets:
            low, high, value = bracket.low, bracket.high, bracket.settle(rationals.Budget())
            assert low <= value and (high is None or value <= high)


@pytest.mark.parametrize("kind", KINDS)
def test_a_core_is_accepted_exactly_down_to_its_norm(kind, tmp_path):
    rng = np.random.default_rng(6)
    for scale in SCALES * 2:
        exponents = rng.choice([0, 0, 0, 40, 1080], 3)
        pair = Pair(rng, tmp_path / "draft", kind, wild(rng, 3, 2, scale=scale), 1, exponents=exponents)
        unit = int(scale + rng.choice([0, 0, 0, -600, 600]))
        pair.exact.unit, witness = Fraction(2) ** unit, [(3, 0.25)] * (kind == "facets")
        weights = np.ldexp(rng.uniform(0.5, 1, 3), rng.choice([0, 0, -1060, 1023])).tolist()
        terms, stepped = [*enumerate(weights), *witness], [(0, 1.0), (1, 1.0), (2, 0.75)]
        steps = [*narrow(0, 1, opcode=BASE), *op(STEP, 2, *single(0.75))]
        for listed, words in ((terms, wide(*terms)), (stepped, steps)):
            listed = [(index, Fraction(w)) for index, w in listed]
            norm = pair.exact.value(listed) / sum(w / pair.exact.scales[k] for k, w in listed[:3])
            for change in (Fraction(1, 2**120), -Fraction(1, 2**120)):
                checker = pair.at_radius(norm * (1 + change), unit)
                assert accepts(checker, SUBSETS, [KEPT, KEPT, FREE], [*words, DEFER]) == (change > 0 or not norm)


@pytest.mark.parametrize(
    ("K", "d", "trim", "opcode"),
    [
        (9, 3, 4, CLOSE),
        (10, 3, 4, CLOSE),
        (11, 3, 2, CHORD),
        (3, 3, 0, CHORD),
        (5, 3, 2, PAIRS),
        (5, 6, 2, PAIRS),
        (11, 3, 2, CORNERS),
        (11, 6, 2, CORNERS),
        (3, 2, 0, CORNERS),
    ],
)
def test_the_least_anchor_that_closes_a_cell_really_closes_it(K, d, trim, opcode, tmp_path):
    rng = np.random.default_rng(7)
    for scale in (-980, -500, 0, 0, 0, 0, 500, 980) * 3:
        Y = np.ldexp(rng.normal([-20] + [0] * (d - 1), size=(K, d)), scale)
        pair = Pair(rng, tmp_path / "draft", "factor", Y, trim, frame=(np.eye(d) + rng.random((d, d)) / 50).tolist())
        cell = [*[1, 0.5, -0.25, 0.25, -0.5, 0.75][:d], 0, *2.0 ** -rng.choice([2, 2, 20, 50], d - 1)]
        heights = np.array(pair.exact.C, float) @ cell[:d]
        order = np.argsort(heights).tolist()
        top, pair_word = sum(1 << k for k in order[K - trim :]), order[-2] << 16 | order[-3]

        def words(anchor, level=heights[order[trim]], raised=top, pairing=pair_word):
            leaf = op(opcode, 0, *double(level - anchor), raised) if opcode in (CHORD, CORNERS) else op(CLOSE)
            leaf = op(PAIRS, 1, pairing) if opcode == PAIRS else leaf
            return [*wide((K, anchor), opcode=ANCHOR), *leaf]

        closes = partial(accepts, pair.checker, CELLS, cell)
        pair.exact.words = deque(words(boldest(lambda x: closes(words(x)), 2.0 ** (scale + 7), 2.0**scale)))  # noqa: B023
        while pair.exact.words:
            pair.exact.cell((exact(cell[:d]).tolist(), exact(cell[d:]).tolist()))


@pytest.mark.parametrize("instruction", ["keep", "drop", "sides"])
def test_the_closest_order_that_is_accepted_really_holds(instruction, tmp_path):
    """Block 3 moves towards the line through blocks 0 and 1, and towards block 2's height in a narrow cell."""
    kind, case, words = {
        "keep": (CELLS, [0, -1, 2.0**-40, 0], op(FIX, 0, 0b1000, 0)),
        "drop": (CELLS, [0, 1, 2.0**-40, 0], op(FIX, 0, 0, 0b1000)),
        "sides": (SUBSETS, [KEPT, KEPT, KEPT, FREE], [*op(SIDES, 1, 0, 1, 2, 3), DEFER]),
    }[instruction]
    for seed, scale in enumerate((-950, 0, 0, 0, 950)):
        corners = np.array([[-3, 0], [3, 0], [0, 5]]) + np.random.default_rng(seed).random((3, 2))

        def placed(height, seed=seed, scale=scale, corners=corners):
            Y = np.ldexp([*corners, [0.5, height]], scale)
            return Pair(np.random.default_rng(seed), tmp_path / "draft", "factor", Y, 1, frame=[[1, 0], [0, 3]])

        safe = 7.0 if instruction == "drop" else 3.0
        pair = placed(boldest(lambda height: accepts(placed(height).checker, kind, case, words), safe, -2.0))
        pair.exact.words, pair.exact.anchor = deque(words), [0, 0]
        if kind == CELLS:
            pair.exact.cell((exact(case[:2]).tolist(), exact(case[2:]).tolist()))
        else:
            pair.exact.subset(case[:])
