"""The cache of compiled kernels, on a package of its own that compiles in a moment."""

import gc
import importlib
import io
import sys

import numba
import pytest

from exactfl.numerics import compilation

SOURCES = {
    "limits.py": "OFFSET = 1\nTABLE = (10, 20)\n",
    "far/callee.py": """
from typing import NamedTuple
from exactfl.numerics.compilation import step
from toy import limits
from toy.limits import OFFSET

@step
def shifted(x):
    return x + OFFSET + limits.TABLE[0]

@step
def helper(x):
    return x * 100

class Base(NamedTuple):
    x: int

    @step
    def outer(self):
        return self.inner() + 1000

class Derived(Base):
    @step
    def inner(self):
        return helper(self.x)

class Other(Base):
    @step
    def inner(self):
        return -self.x
""",
    "near/caller.py": """
from exactfl.numerics.compilation import kernel
from toy.far.callee import shifted

@kernel
def run(records):
    return shifted(records[0].outer())
""",
}


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """Imports the package afresh, as a new process would. Returns the kernel's value, and whether it was compiled."""
    for name, source in SOURCES.items():
        (tmp_path / "toy" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "toy" / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def run(record="Derived"):
        try:
            kernel = importlib.import_module("toy.near.caller").run
            return kernel((getattr(sys.modules["toy.far.callee"], record)(2), 0.5)), bool(kernel.stats.cache_misses)
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
                del sys.modules[name]

    return run


def test_each_class_of_record_is_compiled_once_with_its_own_methods(toy):
    assert [toy(), toy("Other"), toy(), toy("Other")] == [(1211, True), (1009, True), (1211, False), (1009, False)]
    assert gc.isenabled()


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("limits.py", "OFFSET = 1", "OFFSET = 2", (1212, True)),
        ("limits.py", "(10, 20)", "(30, 20)", (1231, True)),
        ("far/callee.py", "x + OFFSET", "x - OFFSET", (1209, True)),
        ("far/callee.py", "+ 1000", "+ 2000", (2211, True)),
        ("far/callee.py", "helper(self.x)", "helper(-self.x)", (811, True)),
        ("far/callee.py", "x * 100", "x * 200", (1411, True)),
        ("far/callee.py", "@step\ndef helper", "# A comment.\n@step\ndef helper", (1211, False)),
        ("far/callee.py", "return -self.x", "return self.x", (1211, False)),
    ],
)
def test_a_kernel_is_compiled_again_just_when_something_in_it_changes(toy, tmp_path, name, old, new, expected):
    toy()
    (tmp_path / "toy" / name).write_text(SOURCES[name].replace(old, new))
    assert toy() == expected


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda data: data[: len(data) // 2], lambda data: data[:900] + bytes(64) + data[964:][::-1]],
)
def test_a_damaged_file_is_replaced(toy, tmp_path, damage):
    toy()
    [path] = (tmp_path / "cache").glob("*.nbc")
    path.write_bytes(damage(path.read_bytes()))
    assert [toy(), toy()] == [(1211, True), (1211, False)]


def test_a_file_that_cannot_be_written_is_done_without(toy, tmp_path):
    toy()
    [path] = (tmp_path / "cache").glob("*.nbc")
    path.unlink()
    path.mkdir()  # Permissions would not stop the superuser.
    assert [toy(), toy()] == [(1211, True), (1211, True)]
    assert not list((tmp_path / "cache").glob("*.tmp"))


def test_a_folder_that_cannot_be_made_raises_nothing(toy, tmp_path):
    (tmp_path / "cache").touch()
    assert [toy()[0], toy()[0]] == [1211, 1211]


@pytest.mark.parametrize("terminal", [True, False])
def test_only_a_terminal_is_told_of_compiling_and_only_once(toy, monkeypatch, terminal):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    compilation._announce.cache_clear()
    toy()
    toy("Other")
    assert screen.getvalue().count("compiling") == terminal
