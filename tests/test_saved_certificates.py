"""The files in certificates/ are each version as it was first written. Add to them, and never remake them."""

import hashlib
import io
import json
import shutil
import struct
import zipfile
from fractions import Fraction

import mutation
import numpy as np
import pytest
import reference_checker
from drafts import FOLDER, SAVED, Draft
from mutators import NAMES
from reference_checker import (
    ANCHOR,
    CHORD,
    CLOSE,
    CORNERS,
    DEFER,
    FIX,
    HULL,
    PAIRS,
    PARALLELOGRAM,
    REFER,
    SEMIDEFINITE,
    SIDES,
    SPLIT,
)

import exactfl
import exactfl.certificate

BOUNDS = json.loads((FOLDER / "bounds.json").read_text())
PATHS = {path.stem: path for path in sorted([*SAVED.values(), *FOLDER.glob("*.journal")])}


def draft_of(path):
    """Read from the file's own bytes, in either container, without exactfl's reader."""
    members = reference_checker.members_of(path.read_bytes())
    claim = json.loads(members.pop("claim.json"))
    return Draft(claim, {name.removesuffix(".npy"): np.load(io.BytesIO(data)) for name, data in members.items()})


def opcodes(draft, kind, trees=None):
    chunks = [chunk for tree in trees or draft.trees for chunk in draft.chunks(tree)]
    return {words[0] % 16 for own, _, proof in chunks if own == kind for words in proof}


def has_slice(entry):
    if isinstance(entry, dict):
        return entry.keys() == {"start", "shape"} or has_slice(list(entry.values()))
    return isinstance(entry, list) and any(map(has_slice, entry))


def has_spectral_tree(draft):
    upper = draft.claim["points"][0]["upper"]
    return upper["rule"] == "spectral" and len(upper["witnesses"]) == upper["branches"].count(-1) > 1


def has_multipliers(draft):
    multipliers = draft.claim["minimum"]["multipliers"]
    return draft.arrays["sides"].shape == (2, len(multipliers)) and set(multipliers) != {"0/1"}


def has_unfinished_tree(draft):
    """Every word of it holds, and it leaves nodes open."""
    saved, number = draft.claim["hints"]["unfinished"], len(draft.claim["points"])
    checker = reference_checker.Checker(draft.members())
    z = [reference_checker.minus(checker.listed(saved["mu"], 1), y) for y in checker.Y]
    tree = reference_checker.Tree(checker, z, saved, number)
    with pytest.raises(reference_checker.Rejected):
        tree.bound()
    return len(tree.chunks) and not tree.words and (tree.subsets or tree.cells)


def has_rank_of_contrasts(draft):
    """They were made with `rank=2` from contrasts among three columns, which had rank 3 in floats."""
    rows = reference_checker.exactly(draft.arrays["matrix"])
    with pytest.raises(StopIteration):  # No pivot: it is singular, exactly.
        reference_checker.inverse(reference_checker.quadratic_form([1] * len(rows), rows))
    return len(draft.arrays["basis"]) == 2 and np.allclose(draft.arrays["matrix"].sum(axis=1), 0)


# What a word in the name of a version 2 file promises.
PARTS = {
    "plain": lambda draft: draft.arrays["matrix"].shape == (0, 3) and draft.claim["hints"]["cuts"],
    "pooled": lambda draft: has_slice([draft.claim["minimum"], draft.claim["points"]]),
    "spectral": has_spectral_tree,
    "semidefinite": lambda draft: SEMIDEFINITE in opcodes(draft, 0),
    "caps": lambda draft: len(draft.arrays["block_means"]) - 2 * draft.claim["trim"] > 2,
    "outlier": lambda draft: draft.arrays["exponents0"].any(),
    "pairs": lambda draft: {PAIRS, REFER} <= opcodes(draft, 1),
    "corners": lambda draft: CORNERS in opcodes(draft, 1),
    "constrained": has_multipliers,
    "flat": lambda draft: len(draft.arrays["basis"]) < draft.arrays["block_means"].shape[1],
    "audit": lambda draft: len(draft.claim["points"]) > 1,
    "unfinished": has_unfinished_tree,
    "cells": lambda draft: "frame1" in draft.arrays and opcodes(draft, 1, trees=[1]),
    "rank": has_rank_of_contrasts,
}
VERSIONS = {name: draft_of(path).claim["version"] for name, path in PATHS.items()}


@pytest.mark.parametrize("name", sorted({*BOUNDS, *PATHS}))
def test_both_checkers_prove_the_recorded_bounds(name):
    (path,) = FOLDER.glob(f"{name}.*")
    claim = exactfl.verify(path, threads=1)
    assert [claim.exact_lower, claim.exact_upper] == list(map(Fraction, BOUNDS[name]))
    assert reference_checker.check(path) == mutation.claims_of(claim.certificate)


def test_version_1_is_byte_for_byte_as_released():
    content = b"".join(path.read_bytes() for name, path in PATHS.items() if VERSIONS[name] == 1)
    assert hashlib.sha256(content).hexdigest() == "2c9e31a5feae101e6d9ed69ebbdeb6f9e50f4d5a24d4be2709d74cf1729ecdb3"


@pytest.mark.parametrize("name", [name for name in PATHS if VERSIONS[name] == 2])
def test_a_file_holds_the_parts_that_it_is_named_for(name):
    (kind, *parts), draft = name.split("-"), draft_of(PATHS[name])
    assert draft.claim["set"] == kind and parts
    assert [part for part in parts if not PARTS[part](draft)] == []


def test_every_part_of_version_2_has_a_file():
    names = [name for name in PATHS if VERSIONS[name] == 2]
    assert {part for name in names for part in name.split("-")[1:]} == set(PARTS)
    assert {f"{kind}-spectral" for kind in ("facets", "vertices", "factor", "metric", "ball")} <= set(names)
    assert {"floats", "integers"} <= draft_of(PATHS["finite-pooled"]).arrays.keys()


@pytest.mark.parametrize(("name", "torn"), [("metric-unfinished", False), ("vertices-unfinished-constrained", True)])
def test_a_journal_was_appended_to(name, torn):
    """One ends in the first bytes of a save that a kill cut short."""
    content = PATHS[name].read_bytes()
    start, length = struct.unpack("<QQ", content[16:32])
    assert content.startswith(b"exactfl journal\n") and (start + length < len(content)) == torn
    assert torn or len(json.loads(content[start:])["words1.npy"]) > 2  # A header, and chunks from two saves.


@pytest.mark.parametrize("how", ["start", "checkpoint"])
@pytest.mark.parametrize("name", [name for name in PATHS if "unfinished" in name])
def test_a_saved_checkpoint_resumes(name, how, tmp_path):
    claim, path = exactfl.verify(PATHS[name], threads=1), shutil.copy(PATHS[name], tmp_path)
    closed = np.concatenate([chunk.words for chunk in claim.certificate.hints.unfinished.tree.chunks])
    problem = exactfl.Problem.from_block_means(claim.block_means, claim.S, claim.trim, constraints=claim.constraints)
    result = problem.solve(threads=1, **{how: path})
    assert result.status == "optimal" and claim.lower <= result.lower <= result.upper < claim.upper
    words = np.concatenate([chunk.words for chunk in result.certificate.points[0].upper.tree.chunks])
    assert len(words) > len(closed) and words[: len(closed)].tolist() == closed.tolist()
    if how == "checkpoint":
        assert reference_checker.check(path) == mutation.claims_of(result.certificate)


@pytest.mark.parametrize(
    ("name", "is_accepted"),
    [
        ("finite-pooled", False),
        ("ball-plain", False),
        ("facets-spectral", False),
        ("facets-constrained-audit", False),  # With its multipliers ignored, its minimum is not proved.
        ("facets-unfinished-cells", True),
        ("metric-semidefinite-caps", True),
    ],
)
def test_new_parts_under_version_1_are_treated_as_specified(name, is_accepted, tmp_path):
    (path := tmp_path / "proof").write_bytes(bytes(draft_of(PATHS[name]).changed(version=1)))
    if is_accepted:
        certificate = exactfl.verify(path, threads=1).certificate
        assert reference_checker.check(path) == mutation.claims_of(certificate) and not certificate.hints.unfinished
    else:
        with pytest.raises(exactfl.InvalidCertificate):
            exactfl.verify(path, threads=1)
        with pytest.raises(reference_checker.Rejected):
            reference_checker.check(path)


def test_they_use_every_set_rule_and_opcode():
    drafts = [Draft.load(path) for path in SAVED.values()]
    rules = {point["upper"]["rule"] for draft in drafts for point in draft.claim["points"]}
    assert rules | {draft.claim["set"] for draft in drafts} == set(NAMES)
    chunks = [chunk for draft in drafts for point in draft.trees for chunk in draft.chunks(point)]
    used = [{words[0] % 16 for kind, _, proof in chunks if kind == cells for words in proof} for cells in (0, 1)]
    assert used == [
        {*range(CLOSE, SIDES + 1), PARALLELOGRAM, HULL, SEMIDEFINITE},
        {CLOSE, DEFER, SPLIT, ANCHOR, CHORD, FIX, PAIRS, REFER, CORNERS},
    ]
    assert any(draft.arrays[f"exponents{point}"].any() for draft in drafts for point in draft.trees)


def test_no_mutant_fools_or_crashes_a_checker(tmp_path):
    outcomes, failures = mutation.run(2000, 0, tmp_path)
    assert not failures
    assert outcomes["rejected by both"] > 1400
    assert outcomes["accepted, true by brute force"] > 10


def test_brute_force_would_catch_a_false_claim():
    for original in mutation.originals():
        minimum, points = original.claims
        if len(original.certificate.block_means) <= 11:
            assert mutation.by_brute_force(original.certificate, original.claims) == "accepted, true by brute force"
            lowered = minimum, [(mu, lower, lower - Fraction(1, 1000)) for mu, lower, _ in points]
            assert mutation.by_brute_force(original.certificate, lowered) == "false claim"


def test_a_hint_with_a_broken_header_is_named_as_the_cause(tmp_path):
    saved = SAVED["facets-unfinished-cells"]
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(tmp_path / "proof", "w") as new:
        for name in old.namelist():
            content = old.read(name)
            new.writestr(name, content.replace(b"}", b"\0", 1) if name.startswith("words") else content)
    with pytest.raises(exactfl.InvalidCertificate, match="hints for a later solve are damaged"):
        exactfl.verify(tmp_path / "proof")
