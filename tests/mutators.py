"""Ways to change a certificate. Each takes a `random.Random` last."""

import math
import struct
from fractions import Fraction

import numpy as np
from drafts import double, single, text, zipped
from reference_checker import (
    ANCHOR,
    BASE,
    CHORD,
    CLOSE,
    CORNERS,
    DEFER,
    EXACT,
    FIX,
    NARROW,
    SEMIDEFINITE,
    STEP,
    WIDE,
    number,
)

FLOATS = (0.0, -0.0, 1.0, -1.0, 5e-324, 2.0**-1022, 1e-160, 1e160, 2.0**1000, 1.7e308, math.inf, -math.inf, math.nan)
INTEGERS = (-1, 0, 1, 2, 3, 31, 32, 1075, 4400, 4401, -4400, 2**24, 2**31, 2**32 - 1, 2**63 - 1, -(2**63))
NAMES = ("facets", "vertices", "factor", "metric", "finite", "norms", "members", "mirror", "nearby", "tree")
NAMES += ("spectral", "ball")
JUNK = (None, True, 1.0, math.nan, 2**64, "", "1/0", "1/-1", "A/1", "0x1/1", "1/1\n", [], [[]], {}, ["0/1"], [0])
BYTES = b"\x00\x01\x7f\x80\xff0129af-/,:'\"()[]{} "


def _factor(rng):
    """From 1/2 or 3/2 to within a rounding error of 1."""
    return 1 + Fraction(rng.choice((-1, 1)), 2 ** rng.choice((1, 2, 4, rng.randint(1, 60))))


def _other_float(x, rng):
    nearby = math.nextafter(x, rng.choice((-math.inf, math.inf)))
    return rng.choice((nearby, -x, x * float(_factor(rng)), x + rng.gauss(0, 1), rng.choice(FLOATS)))


def _other_integer(n, rng):
    return rng.choice((n - 1, n + 1, rng.randrange(12), rng.choice(INTEGERS)))


def _rearrange(items, rng):
    """Lose, repeat or move a run of a list's items."""
    start = rng.randrange(len(items) or 1)
    part = slice(start, start + rng.choice((1, 1, 2, 3)))
    run, how = items[part], rng.choice(("lose", "repeat", "move"))
    items[part] = run * 2 if how == "repeat" else []
    if how == "move":
        at = rng.randint(0, len(items))
        items[at:at] = run


def _places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from _places(child)


def tighten_lower(draft, rng):
    point = rng.choice(draft.claim["points"])
    lower = rng.choice((point["lower"], draft.claim["minimum"] or point["lower"]))
    value, upper = number(lower["value"]), number(point["upper"]["value"])
    lower["value"] = text(value + (rng.choice((value, upper - value)) or 1) * 4 * abs(_factor(rng) - 1))


def tighten_upper(draft, rng):
    """The radius and the residual shrink with the bound, so that only the proof itself can object."""
    upper, factor = rng.choice(draft.claim["points"])["upper"], 1 - abs(_factor(rng) - 1)
    for key in ("value", "radius", "residual"):
        if upper.get(key):
            upper[key] = text(number(upper[key]) * factor)


def claim_value(draft, rng):
    leaves = [(node, key) for node, key in _places(draft.claim) if isinstance(node[key], str | int)]
    node, key = rng.choice(leaves)
    if isinstance(node[key], int):
        node[key] = _other_integer(node[key], rng)
    elif "/" in node[key]:
        x = number(node[key])
        node[key] = text(rng.choice((x * _factor(rng), x + _factor(rng) - 1, -x, 0, x * 2**1100, x / 2**1100)))
    else:
        node[key] = rng.choice(NAMES)


def claim_shape(draft, rng):
    node, key = rng.choice(list(_places(draft.claim)))
    if isinstance(node[key], list) and rng.random() < 0.6:
        _rearrange(node[key], rng)
    elif rng.random() < 0.2:
        del node[key]
    else:
        node[key] = rng.choice(JUNK)


def array_entry(draft, rng):
    array = rng.choice([array for array in draft.arrays.values() if array.size])
    at, change = rng.randrange(array.size), _other_float if array.dtype.kind == "f" else _other_integer
    value = change(array.item(at), rng)
    array.flat[at] = value if array.dtype.kind == "f" else np.uint64(value % 2**64).astype(array.dtype)


def array_shape(draft, rng):
    name = rng.choice(list(draft.arrays))
    array = draft.arrays.pop(name)
    rows = list(range(len(array)))
    _rearrange(rows, rng)
    with np.errstate(all="ignore"):
        recast = array.astype(rng.choice(("<f4", ">f8", "<f8", "<i8", "<u8", "<i4", object)))
    choices = *[array[rows]] * 4, array.T, array.ravel(), array[None], array[:0], array[..., :1], array.sum(), recast
    if rng.random() < 0.95:
        draft.arrays[name] = rng.choice(choices)


def _on_chunks(change):
    def mutate(draft, rng):
        point = rng.choice(draft.trees)
        chunks = draft.chunks(point)
        change(chunks, rng)
        draft.set_chunks(chunks, point)

    mutate.__name__ = change.__name__
    return mutate


def _instruction(chunks, rng, *opcodes):
    """One with any of the opcodes, if there is one. Rare opcodes are picked as often as common ones."""
    by_opcode = {}
    for _, _, instructions in chunks:
        for words in instructions:
            by_opcode.setdefault(words[0] % 16, []).append(words)
    return rng.choice(by_opcode[rng.choice(sorted(by_opcode.keys() & opcodes or by_opcode))])


@_on_chunks
def word(chunks, rng):
    words = _instruction(chunks, rng)
    at = rng.randrange(len(words))
    choices = words[at] ^ 1 << rng.randrange(32), _other_integer(words[at], rng), words[at] + 65536, rng.getrandbits(32)
    words[at] = rng.choice(choices) % 2**32


@_on_chunks
def opcode(chunks, rng):
    words = _instruction(chunks, rng)
    argument, code = divmod(words[0], 16)
    words[0] = rng.choice((16 * argument + rng.randrange(16), 16 * _other_integer(argument, rng) + code)) % 2**32


@_on_chunks
def weight(chunks, rng):
    words = _instruction(chunks, rng, NARROW, WIDE, EXACT, BASE, STEP, ANCHOR, CHORD, SEMIDEFINITE)
    count, code = divmod(words[0], 16)
    code = CHORD if code == CORNERS and not count else code  # It has a witness's opcode, and a chord's words.
    if code == CHORD or (code in (WIDE, ANCHOR) and count):
        at = 1 if code == CHORD else 2 + 3 * rng.randrange(count)
        words[at : at + 2] = double(_other_float(*struct.unpack("<d", struct.pack("<II", *words[at : at + 2])), rng))
    elif code == STEP or (code == SEMIDEFINITE and rng.random() < 0.3):
        at = 1 if code == STEP else rng.choice([1, 2])
        other = _other_float(*struct.unpack("<f", struct.pack("<I", words[at])), rng)
        words[at : at + 1] = single(math.inf if abs(other) > 3e38 else other)
    elif code == SEMIDEFINITE:
        at, place = rng.randrange(3, len(words)), rng.choice([0, 16])
        half = words[at] >> place & 65535
        words[at] += (int(half * _factor(rng)) % 65536 - half) << place
    elif code in (NARROW, BASE):
        at = 1 + rng.randrange(count)
        words[at] = words[at] >> 16 << 16 | int(words[at] % 65536 * _factor(rng)) % 65536
    else:
        words[-1] = int(words[-1] * _factor(rng)) % 2**32


@_on_chunks
def mask(chunks, rng):
    words = _instruction(chunks, rng, CHORD, FIX)
    at = rng.choice((-1, -2)) if words[0] % 16 == FIX else -1
    for _ in range(rng.randint(1, 2)):  # Two flips can keep the number of blocks.
        words[at] ^= 1 << rng.randrange(8)


@_on_chunks
def subtree(chunks, rng):
    instructions = rng.choice(chunks)[2]
    if rng.random() < 0.7:
        _rearrange(instructions, rng)
    else:
        at = rng.randrange(len(instructions))
        instructions[at : at + rng.randint(1, 5)] = [[rng.choice((CLOSE, CLOSE, DEFER))]]


@_on_chunks
def chunk(chunks, rng):
    at, how = rng.randrange(len(chunks)), rng.randrange(5)
    if how == 0:
        chunks[at][0] ^= 1
    elif how == 1:
        chunks[at][1] += rng.choice((-1, 1))
    elif how == 2 and at:
        _, cases, instructions = chunks.pop(at)
        chunks[at - 1][1] += cases
        chunks[at - 1][2] += instructions
    else:
        _rearrange(chunks, rng)


def _damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice((1, 1, 2, 4))):
        at, how = rng.randrange(len(content) or 1), rng.randrange(10)
        if how == 0:
            del content[at:]
        elif how == 1:
            content[at : at + rng.randrange(8)] = rng.randbytes(rng.randrange(8))
        elif how == 2:
            content[at : at + 4] = rng.choice((b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", bytes(4)))
        elif content:
            content[at] = rng.choice((content[at] ^ 1 << rng.randrange(8), rng.choice(BYTES)))
    return bytes(content)


def file_bytes(content, rng):
    """Half the time in the archive's directory, which no checksum covers."""
    start = rng.choice((0, content.index(b"PK\x01\x02")))
    return content[:start] + _damaged(content[start:], rng)


def member_bytes(members, rng):
    """With a right checksum, so that the damage reaches the parsers."""
    name = rng.choice(["claim.json", rng.choice(list(members))])
    return zipped((members | {name: _damaged(members[name], rng)}).items())


OF_CLAIMS = (tighten_lower, tighten_upper, claim_value, claim_shape)
OF_ARRAYS = (array_entry, array_shape)
OF_TREES = (word, opcode, weight, mask, subtree, chunk)
