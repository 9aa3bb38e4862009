"""Digests of source code that change with what it does, and not with its comments or its place."""

import ast
import hashlib
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from pinnsweep.support.files import cache_dir, publish

PACKAGE = Path(__file__).parents[1]


def digest(content: object) -> str:
    """Return 16 hexadecimal digits of the SHA-256 of the content's JSON."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


@cache
def code_digest(*folders: str, package: Path = PACKAGE) -> str:
    """Return a digest of the modules in these folders, and of all of ours that they import.

    Parsing them takes longer than a short run, so the answer is cached under the files' bytes.
    """
    sources = {path: path.read_bytes() for path in sorted(package.rglob("*.py"))}
    names = repr([sys.version, folders, [path.relative_to(package) for path in sources]])
    key = hashlib.sha256(b"".join([names.encode(), *sources.values()])).hexdigest()
    file = cache_dir("digests") / key
    with suppress(OSError):
        if len(cached := file.read_text()) == 16:
            return cached
    pending = [path for folder in folders for path in _modules_in(package / folder)]
    found: dict[Path, str] = {}
    while pending:
        if (path := pending.pop()) in sources and path not in found:
            tree = ast.parse(sources[path])
            found[path] = digest(_without_docstrings(tree))
            for parts in (name.split(".") for name in imports(tree)):
                module = package.parent.joinpath(*parts)
                pending += [module.with_suffix(".py"), module / "__init__.py"] * (len(parts) > 1)
    result = digest(sorted(found.values()))
    publish(file, result.encode())
    return result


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


def _without_docstrings(tree: ast.Module) -> str:
    for node in ast.walk(tree):
        documented = ast.Module | ast.ClassDef | ast.FunctionDef
        if isinstance(node, documented) and ast.get_docstring(node, clean=False) is not None:
            del node.body[0]
    return ast.dump(tree)
