"""A quick slice of the stress command, and proof that it notices each kind of failure."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

import hard_problems
import pytest

from exactfl import Status


@pytest.fixture
def stress(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return import_module("stress")


def test_a_quick_slice(stress, capsys):
    assert stress.main(problems=60, mutants=30) == 0
    assert " 60  right" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("spoil", "outcome"),
    [
        (lambda result: replace(result, lower=result.upper + 1), "wrong bounds"),
        (lambda result: replace(result, status=Status.STALLED), "stalls"),
        (lambda result: replace(result, status=Status.STALLED, upper=-1.0), "wrong bounds"),
        (lambda result: 1 / 0, "crashes"),
    ],
)
def test_failures_are_counted(stress, spoil, outcome, monkeypatch, capsys):
    solve = hard_problems.solve
    monkeypatch.setattr(hard_problems, "solve", lambda trial, **options: spoil(solve(trial, **options)))
    assert stress.main(problems=2, mutants=0) == 2
    assert f" 2  {outcome}" in capsys.readouterr().out
