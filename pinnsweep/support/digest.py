"""Digests of source code that ignore comments, docstrings, messages and file locations."""

import ast
import hashlib
import json
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pinnsweep.support.files import cache_dir, publish

PACKAGE = Path(__file__).parents[1]
_PHRASE = re.compile(r".*[A-Za-z'],? [a-z']+,? [a-z']")  # three words in a row, in a first line


def digest(content: object) -> str:
    """Return 16 hexadecimal digits of the SHA-256 of the content's JSON."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


@cache
def source_digest(package: Path = PACKAGE) -> str:
    """Return a digest of every byte of our code."""
    files = sorted(package.rglob("*.py"))
    names = repr([sys.version, [path.relative_to(package) for path in files]]).encode()
    return hashlib.sha256(b"".join([names, *map(Path.read_bytes, files)])).hexdigest()


@cache
def code_digest(*folders: str, without: tuple[str, ...] = (), package: Path = PACKAGE) -> str:
    """Return a digest of the modules in these folders, and of all of ours that they import.

    Imports are not followed into the modules and packages named in `without`. Parsing takes longer
    than a short run, so the answer is cached under the files' bytes.
    """
    file = cache_dir("digests") / digest([source_digest(package), folders, without])
    with suppress(OSError):
        if len(cached := file.read_text()) == 16:
            return cached
    pending = [path for folder in folders for path in _modules_in(package / folder)]
    skipped = tuple(f"{package.name}.{name}." for name in without)
    found: dict[Path, str] = {}
    while pending:
        if (path := pending.pop()) not in found and path.is_file():
            found[path], imported = _parsed(path.read_bytes(), skipped)
            for name in imported:
                if name.startswith(f"{package.name}.") and not f"{name}.".startswith(skipped):
                    module = package.parent.joinpath(*name.split("."))
                    pending += [module.with_suffix(".py"), module / "__init__.py"]
    result = digest(sorted(found.values()))
    publish(file, result.encode())
    return result


@cache
def _parsed(source: bytes, skipped: tuple[str, ...]) -> tuple[str, list[str]]:
    """Return a module's digest, and what it imports."""
    tree = _WithoutWording(skipped).visit(ast.parse(source))
    return digest(ast.dump(tree)), list(imports(tree))


def imports(tree: ast.AST) -> Iterator[str]:
    """Yield every name that an import statement may load. A relative one keeps its dots."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = "." * node.level + (node.module or "")
            yield base
            yield from (base + "." * bool(node.module) + alias.name for alias in node.names)


def _modules_in(folder: Path) -> list[Path]:
    if not (paths := list(folder.rglob("*.py"))):
        raise FileNotFoundError(f"{folder} holds no code. Name its new place in the digest.")
    return paths


class _WithoutWording(ast.NodeTransformer):
    """Drops docstrings and imports of `skipped` modules, and blanks messages and other phrases."""

    def __init__(self, skipped: tuple[str, ...]) -> None:
        self._skipped = skipped

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.Expr(ast.Constant(str())):
                return None
            case ast.ImportFrom(module) if f"{module}.".startswith(self._skipped):
                return None
            case ast.Attribute(ast.Constant(), "split"):  # a list of names
                return node
            case ast.Call(ast.Name("InputError")):
                return ast.Constant("")
            case ast.Constant(str() as text) if _PHRASE.match(text):
                return ast.Constant("")
            case ast.JoinedStr(parts) if _PHRASE.match("".join(map(_literal, parts))):
                return ast.Constant("")
        return self.generic_visit(node)


def _literal(part: ast.expr) -> str:
    return str(part.value) if isinstance(part, ast.Constant) else "{}"
