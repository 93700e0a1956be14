"""Tiny true certificates, written out so that a test can break exactly one rule of each."""

from fractions import Fraction

import numpy as np
from drafts import double, handmade, lower, narrow, op, single, text, wide
from reference_checker import (
    ANCHOR,
    BASE,
    CHORD,
    CLOSE,
    CORNERS,
    DEFER,
    EXACT,
    FIX,
    HULL,
    PAIRS,
    PARALLELOGRAM,
    REFER,
    SIDES,
    SPLIT,
    STEP,
)

END, LATER = op(CLOSE), op(DEFER)
ROW, CROSS, CORNER = [-2, -1, 0, 1, 2], [[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]], [[0, 0], [1, 0], [0, 1]]

# On the corner with the box, the minimum is 1/3, at (1/3, 1/3). Three of the box's directions prove it.
THIRD = Fraction(1, 3)
BOX = handmade(CORNER, 1, 1, kind="facets", mu=[THIRD] * 2).changed(
    minimum=lower(THIRD, [[1, 0], [0, 1]]), lower=lower(THIRD, [[1, 0]])
)
FINITE = handmade(CORNER, 1, THIRD, "members", kind="finite", matrix=[[1, 0], [0, 1], [1, 1]], mu=[THIRD] * 2).changed(
    minimum=lower(THIRD, [[1], [1], [-1]], [0, 1, 2])
)
METRIC = handmade(CORNER, 1, 1, kind="metric")
MIRROR = handmade(ROW, 1, 0, "mirror", partners=[4, 3, 2, 1, 0])
NEARBY = MIRROR.copy()
NEARBY.claim["points"] += handmade(ROW, 1, 1, "nearby", mu=[1], source=0).claim["points"]

MEDIAN_PROOF = [narrow(1), narrow(2), narrow(3), END]
TRIMMED_PROOF = [narrow(1, 2, 3), op(SPLIT, 1), narrow(0, 1, 4), END, narrow(0, 2, 4), END]
FACES = [[wide((5 + face, 2.0), opcode=ANCHOR), END] for face in range(4)]
ANCHORED = FACES[0][0]


def median(*first, proof=MEDIAN_PROOF, **options):
    """H(0) ≤ 1 on the row, where blocks 1 to 3 are cores. `first` goes before the proof."""
    return handmade(ROW, 2, 1, "tree", **options).with_chunks([0, 1, [*first, *proof]])


def trimmed(*first):
    return handmade(ROW, 1, 1, "tree").with_chunks([0, 1, [*first, *TRIMMED_PROOF]])


def based(*steps):
    """With block 4 kept, any step to block 0 with a weight from 1/3 to 3 is a core."""
    return median(op(SPLIT, 4), *steps, *MEDIAN_PROOF)


def sided(instruction):
    """Blocks 1 and 3 are both kept in the first branch, and so then is block 2."""
    first = op(SPLIT, 1), op(SPLIT, 3), instruction, narrow(1), END, narrow(1), END
    return median(*first, proof=MEDIAN_PROOF[1:], frame=[[1]])


def hulled(corners, *blocks, Y=ROW):
    """Like `sided`, with no frame. A block is twice its number, plus 1 if it is dropped."""
    hull = op(HULL, len(blocks), len(corners), *corners, *blocks)
    first = op(SPLIT, 1), op(SPLIT, 3), hull, narrow(1), END, narrow(1), END
    return handmade(Y, 2, 1, "tree").with_chunks([0, 1, [*first, *MEDIAN_PROOF[1:]]])


def squared(*corners, Y=ROW, trim=1):
    """With block 2 kept and block 1 dropped, block 3 is kept, since 0 + 0 = −1 + 1."""
    core, (*words, last) = narrow(0, 2, 4), corners
    dropped = [op(PARALLELOGRAM, last, *words), core, END]
    proof = [op(SPLIT, 2), op(SPLIT, 1), narrow(1, 2, 3), narrow(0, 2, 4), END, *dropped, narrow(0, 1, 4), END]
    return handmade(Y, trim, 1, "tree").with_chunks([0, 1, proof])


def cells(*first, then=(), faces=FACES):
    """H(0) ≤ 2 on the cross. `first` proves the face +e_0, where the heights are 0, −1, ±1, 1 and ±1."""
    proof = [*(first or faces[0]), *(instruction for face in faces[1:] for instruction in face)]
    return handmade(CROSS, 1, 2, "tree", frame=np.eye(2)).with_chunks([1, 4, proof], *then)


def fixed(keep, drop):
    """In the cell round (1, 1/8), block 1 is lowest and block 3 is highest."""
    splits = [ANCHORED, op(SPLIT, 1), END, op(SPLIT, 1), op(SPLIT, 1), op(FIX, 0, keep, drop), END, END]
    return cells(*splits, then=[[0, 1, [narrow(0, 2, 3), END]]])


def referring(first=END, second=None, last=END):
    """The same, with that cell in two halves. The lower one is fixed, and by default the upper one refers to it."""
    halves = [op(SPLIT, 1), op(FIX, 0, 0b01000, 0b00010), second or op(REFER, 0)]
    splits = [ANCHORED, op(SPLIT, 1), first, op(SPLIT, 1), op(SPLIT, 1), *halves, END, last]
    return cells(*splits, then=[[0, 1, [narrow(0, 2, 3), END]]]).changed(version=2)


def paired(*pairs, height=1.5):
    """On the face +e_0, blocks 0 and 1 pass the anchor at opposite ends."""
    faces = [[wide((3 + face, 2.0), opcode=ANCHOR), END] for face in range(4)]
    faces[0][1] = op(PAIRS, len(pairs), *(j << 16 | k for j, k in pairs))
    draft = handmade([[-height, -1], [-height, 1], [0, 0]], 1, 2, "tree", frame=np.eye(2))
    return draft.with_chunks([1, 4, [instruction for face in faces for instruction in face]]).changed(version=2)


FLAT = handmade([[y, 0.25 * y] for y in ROW], 2, 3, "tree", frame=[[1, 0]]).with_chunks([0, 1, MEDIAN_PROOF])
FLAT = FLAT.changed(radius=text(1.5), residual=text(0.75))
_WITNESS = median(wide((1, 1.0), (5, 1.0)), kind="facets", proof=MEDIAN_PROOF[1:])
HONEST = [
    *(BOX, FINITE, METRIC, MIRROR, NEARBY, FLAT, _WITNESS, median(), trimmed(), cells(), fixed(0b01000, 0b00010)),
    based(narrow(4, opcode=BASE), op(STEP, 0, *single(1))),
    sided(op(SIDES, 1, 1, 3, 2)),
    squared(2, 2, 1, 3),
    *(referring(), paired((0, 1)), paired((1, 0))),
    *(hulled([2, 6], 4, Y=[[y] + [0] * more for y in ROW]) for more in (0, 15)),
    cells(ANCHORED, op(CHORD, 0, *double(-2), 0b01000)),
    cells(ANCHORED, op(CORNERS, 0, *double(-2), 0b01000)).changed(version=2),
    median(op(EXACT, 1, 1, 2, 0, 1), proof=MEDIAN_PROOF[1:]),
    median().with_chunks([0, 1, [LATER]], [0, 1, MEDIAN_PROOF]),
]
