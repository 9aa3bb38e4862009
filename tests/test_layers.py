"""Imports run one way, down the table in docs/layout.md."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "pinnsweep"
LAYERS = [
    *("__main__", "__init__", "cli", "api", "runner", "trained", "report", "training"),
    *("optimizers", "backends", "compiler", "store", "problem", "nets", "settings", "support"),
]


def imported(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def files_of(layer):
    return [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]


def test_every_file_has_a_layer():
    assert {file for layer in LAYERS for file in files_of(layer)} == set(PACKAGE.rglob("*.py"))


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_none_above_it(layer):
    above = tuple(f"pinnsweep.{name}." for name in LAYERS[: LAYERS.index(layer)])
    upward = [
        f"{file.relative_to(PACKAGE)} imports {name}"
        for file in files_of(layer)
        for name in imported(file)
        if f"{name}.".startswith(above)
    ]
    assert not upward
