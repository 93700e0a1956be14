"""The code in the README and the docs runs, page by page, in an empty folder with the sample data."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import matplotlib
import pytest

from exactfl.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    """Each fenced block, padded so that a traceback gives its line in the page."""
    text = page.read_text(encoding="utf-8")
    found = re.finditer(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, match.start(1)) + match[1] for match in found]


def commands(page):
    return [
        line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith(("exactfl ", "echo "))
    ]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "docs/data", tmp_path / "docs/data")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=name_of)
def test_python_blocks(page):
    names = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), names)


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=name_of)
def test_commands(page):
    for command in commands(page):
        program, *arguments = shlex.split(command, comments=True)
        if program == "exactfl":
            assert main(arguments) == 0, command
        else:
            subprocess.run(command, shell=True, check=True)


def test_the_readme_starts_with_a_solve():
    assert commands(PAGES[0])[0].startswith("exactfl solve")
