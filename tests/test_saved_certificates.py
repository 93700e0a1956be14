"""The files in certificates/ are each version as it was first written. Add to them, and never remake them."""

import json
from fractions import Fraction

import mutation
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


@pytest.mark.parametrize("name", sorted({*BOUNDS, *SAVED}))
def test_both_checkers_prove_the_recorded_bounds(name):
    (path,) = FOLDER.glob(f"{name}.*")
    claim = exactfl.verify(path, threads=1)
    assert [claim.exact_lower, claim.exact_upper] == list(map(Fraction, BOUNDS[name]))
    assert reference_checker.check(path) == mutation.claims_of(claim.certificate)


def test_a_saved_checkpoint_resumes():
    claim = exactfl.verify(FOLDER / "metric-unfinished.journal", threads=1)
    closed = claim.certificate.hints.unfinished.tree.chunks.index
    result = exactfl.Problem.from_block_means(claim.block_means, claim.S, claim.trim).solve(start=claim, threads=1)
    assert result.status == "optimal"
    assert result.certificate.points[0].upper.tree.chunks.index[: len(closed)].tolist() == closed.tolist()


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
