"""Which module may import which."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import exactfl

ROOT = Path(exactfl.__file__).parents[1]
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(ROOT.glob("exactfl/**/*.py"))
}


def imports_of(module):
    """The modules of exactfl that it imports anywhere, in functions too."""
    for node in ast.walk(ast.parse(FILES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in FILES)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level
            for alias in node.names if node.module in FILES else ():
                yield name if (name := f"{node.module}.{alias.name}") in FILES else node.module


def package_of(module):
    return [*module.split("."), "__init__"][1]


@pytest.mark.parametrize("module", [module for module in FILES if package_of(module) == "certificate"])
def test_the_checker_imports_nothing_of_the_solver(module):
    assert set(map(package_of, imports_of(module))) <= {"certificate", "errors", "numerics", "runtime"}


def test_no_imports_form_a_circle():
    order = TopologicalSorter({module: set(imports_of(module)) - {module} for module in FILES}).static_order()
    assert set(order) == set(FILES)


# Each may import only from those before it.
LAYERS = ["errors", "numerics", "runtime", "data", "certificate", "storage", "backends", "sets", "search", "solver"]


@pytest.mark.parametrize("module", [module for module in FILES if package_of(module) in LAYERS])
def test_each_layer_imports_only_from_below(module):
    assert set(map(package_of, imports_of(module))) <= set(LAYERS[: LAYERS.index(package_of(module)) + 1])
