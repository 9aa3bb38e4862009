"""Finds a network's class, and the source files that decide what it computes. No torch."""

import ast
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from pinnsweep.nets.names import is_shipped
from pinnsweep.support.digest import imports
from pinnsweep.support.errors import InputError, suggest

_VERSIONED = ("pinnsweep", "torch")  # a run's hash covers these already


def load_target(target: str) -> Callable[..., Any]:
    """Import the class or function that `_target_` names, looking in the working folder first."""
    name, _, attribute = target.rpartition(".")
    with _working_folder_first():
        _require(target)
        try:
            module = import_module(name)
        except (Exception, SystemExit) as error:
            raise InputError(f"Importing {name} for _target_ failed: {explain(error)}") from error
    if not callable(found := getattr(module, attribute, None)):
        known = [n for n, v in vars(module).items() if getattr(v, "__module__", None) == name]
        advice = suggest(attribute, known) if known else "Define it there."
        raise InputError(f"_target_: {name} has no class '{attribute}'. {advice}")
    return found


def source_files(target: str) -> dict[str, Path]:
    """Return, by name, the user's module and what it imports of its package or of local code.

    Files are parsed, never run. Once the module has been imported, this also finds what it
    imported by way of a changed `sys.path`, or of `import_module`.
    """
    if is_shipped(target):
        return {}
    files: dict[str, Path] = {}
    with _working_folder_first():
        pending, seen = [_require(target)], set(_VERSIONED)
        while pending:
            name = pending.pop()
            top = name.partition(".")[0]
            if name in seen or top in _VERSIONED:
                continue
            seen.add(name)
            spec = _find(name)
            if not (spec and spec.has_location and spec.origin):
                continue
            if top == target.partition(".")[0] or not is_installed(Path(spec.origin)):
                files[name] = Path(spec.origin)
                parent = name.rpartition(".")[0]
                package = name if spec.submodule_search_locations else parent
                pending += [*_imports(files[name], package), *_held(name), parent]
    return dict(sorted(files.items()))


def explain(error: BaseException) -> str:
    """Return one line about an exception in the user's code, with its last place in that code."""
    lines = str(error).strip().splitlines()
    text = f"{type(error).__name__}: {lines[0].rstrip('.')}" if lines else type(error).__name__
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        ours = path.is_relative_to(Path(__file__).parents[1])
        if path.is_file() and not ours and not is_installed(path):
            return f"{text} ({path.name}, line {frame.lineno})"
    return text


@contextmanager
def _working_folder_first() -> Iterator[None]:
    """Put the working folder first on `sys.path`. Afterwards it stays last, for later imports.

    No bytecode is written: Python would miss an edit of equal length within the same second.
    """
    folder, before = str(Path.cwd()), sys.dont_write_bytecode
    sys.path.insert(0, folder)
    sys.path_importer_cache.pop(folder, None)
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.dont_write_bytecode = before
        sys.path.remove(folder)
        if folder not in sys.path:
            sys.path.append(folder)


def _require(target: str) -> str:
    """Return the name of the target's module, which must exist."""
    name = target.rpartition(".")[0]
    if not name or not all(part.isidentifier() for part in target.split(".")):
        raise InputError(f"_target_: {target} is not valid: write it as my_module.MyNet.")
    if not _find(name):
        raise InputError(
            f"_target_: cannot find the module '{name}'. Put {name.replace('.', '/')}.py in the "
            f"working folder ({Path.cwd()}), or install it."
        )
    return name


def _find(name: str) -> ModuleSpec | None:
    """Do as `find_spec`, but without importing the parent packages."""
    top, *rest = name.split(".")
    try:
        spec = find_spec(top) if top else None
    except ValueError:  # __main__ in a notebook
        return None
    for part in rest:
        if not (spec and spec.submodule_search_locations):
            return None
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations))
    return spec


def is_installed(path: Path) -> bool:
    """Return whether a file belongs to Python or to an installed package, and not to the user."""
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return in_packages or path.is_relative_to(sysconfig.get_path("stdlib"))


def _held(name: str) -> Iterator[str]:
    """Yield the modules that an imported module's global names come from."""
    for value in list(getattr(sys.modules.get(name), "__dict__", {}).values()):
        if isinstance(value, ModuleType | type | FunctionType):
            yield value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""


def _imports(path: Path, package: str) -> Iterator[str]:
    """Yield every name that the file may import, or none if it does not parse."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return
    for name in imports(tree):
        with suppress(ImportError):
            yield resolve_name(name, package)
