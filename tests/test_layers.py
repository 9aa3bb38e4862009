"""Imports run one way, down the table in docs/layout.md, and never in a circle."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from pinnsweep.support.digest import PACKAGE, imports

LAYERS = [
    *("__main__", "__init__", "cli", "api", "runner", "trained", "report", "training"),
    *("local", "optimizers", "backends", "compiler", "store", "scoring", "quantities"),
    *("problem", "geometry", "formulas", "tables", "nets", "settings", "support"),
]


def module_of(file):
    return ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


TREES = {module_of(file): ast.parse(file.read_bytes()) for file in PACKAGE.rglob("*.py")}
IMPORTS = {
    module: [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    for module, tree in TREES.items()
}


def imported(module):
    """Our modules that it names, lazily too. `from folder import module` names only the module."""
    for node in IMPORTS[module]:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in TREES)
        else:
            assert not node.level, f"{module} has a relative import, which digests do not follow"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from {name if name in TREES else node.module for name in names} & TREES.keys()


def depth(module):
    return LAYERS.index(f"{module}.__init__".split(".")[1])


def test_a_layer_imports_none_above_it():
    assert not [(m, name) for m in TREES for name in imported(m) if depth(name) < depth(m)]


def test_no_imports_run_in_a_circle():
    order = TopologicalSorter({module: set(imported(module)) for module in TREES}).static_order()
    assert len(list(order)) == len(TREES)


@pytest.mark.parametrize(
    ("library", "allowed"),
    [
        ("hydra._internal", "pinnsweep.settings.hydra_api"),
        ("llvmlite", "pinnsweep.backends.cpu"),
        ("numba", "pinnsweep.backends.cpu"),
    ],
)
def test_a_library_is_confined(library, allowed):
    named = ((m, name) for m in TREES for node in IMPORTS[m] for name in imports(node))
    users = {module for module, name in named if name.startswith(library)}
    assert users
    assert all(module.startswith(allowed) for module in users), users


def test_a_class_name_has_one_meaning():
    classes = (n for tree in TREES.values() for n in tree.body if isinstance(n, ast.ClassDef))
    counts = Counter(node.name for node in classes if not node.name.startswith("_"))
    assert not [name for name, count in counts.items() if count > 1]


def test_the_manual_lists_the_folders_in_this_order():
    page = (Path(__file__).parents[1] / "docs/layout.md").read_text(encoding="utf-8")
    assert re.findall(r"^\| `(\w+)/`", page, re.MULTILINE) == [
        layer for layer in LAYERS if (PACKAGE / layer).is_dir()
    ]
