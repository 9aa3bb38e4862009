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
            body, statements = _parsed(path.read_bytes())
            kept = [one for one in statements if not f"{next(imports(one))}.".startswith(skipped)]
            found[path] = digest([body, *map(ast.dump, kept)])
            for name in (name for statement in statements for name in imports(statement)):
                if name.startswith(f"{package.name}.") and not f"{name}.".startswith(skipped):
                    module = package.parent.joinpath(*name.split("."))
                    pending += [module.with_suffix(".py"), module / "__init__.py"]
    result = digest(sorted(found.values()))
    publish(file, result.encode())
    return result


@cache
def _parsed(source: bytes) -> tuple[str, list[ast.stmt]]:
    """Return the digest of a module without its import statements, and those statements."""
    statements: list[ast.stmt] = []
    return digest(_without_wording(ast.parse(source), statements)), statements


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


def _without_wording(node: Any, statements: list[ast.stmt]) -> Any:
    """Return a syntax tree as nested lists, with messages and other phrases left blank.

    Docstrings are dropped, and imports are moved to `statements`.
    """
    match node:
        case ast.Name(name):
            return name
        case list():
            parts = [_without_wording(part, statements) for part in node]
            return [part for part in parts if part is not None]
        case ast.Expr(ast.Constant(str())):
            return None
        case ast.Import() | ast.ImportFrom():
            statements.append(node)
            return None
        case ast.Attribute(ast.Constant(), "split"):  # a list of names
            return ast.dump(node)
        case ast.Call(ast.Name("InputError")):
            return ""
        case ast.Constant(value):
            return "" if isinstance(value, str) and _PHRASE.match(value) else [repr(value)]
        case ast.JoinedStr(parts) if _PHRASE.match("".join(map(_literal, parts))):
            return ""
        case ast.AST():
            fields = [_without_wording(getattr(node, key), statements) for key in node._fields]
            return [type(node).__name__, *fields]
    return repr(node)


def _literal(part: ast.expr) -> str:
    return str(part.value) if isinstance(part, ast.Constant) else "{}"
