"""The structure of a problem file: its keys, and the entries under them. Needs no SymPy."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pinnsweep.settings.schema import PROBLEM_SECTIONS, SCORING_KEYS
from pinnsweep.support import limits
from pinnsweep.support.errors import InputError, suggest


def check_keys(entry: Mapping[str, Any], known: Iterable[str]) -> None:
    known = tuple(known)
    for key in entry:
        if key not in known:
            raise InputError(f"unknown key '{key}'. {suggest(str(key), known)}")


def unscored(content: Mapping[str, Any]) -> dict[str, Any]:
    """Return the problem without the keys that are only used for scoring."""
    return {key: value for key, value in content.items() if key not in SCORING_KEYS}


def section(content: Mapping[str, Any], key: str) -> dict[str, Any]:
    """Return the entries under one of `PROBLEM_SECTIONS`; none if the key is absent or empty."""
    entries = content.get(key)
    if entries is None or entries == []:
        return {}
    if not isinstance(entries, Mapping):
        raise InputError(
            f"`{key}` holds named entries, each on an indented line of its own, with no dash. "
            f"Write them as in '{PROBLEM_SECTIONS[key]}'."
        )
    if len(entries) > limits.ENTRIES:
        raise InputError(
            f"`{key}` has {len(entries)} entries, and the limit is {limits.ENTRIES}. Join some."
        )
    _refuse_split_formula(key, entries)
    return {str(name): value for name, value in entries.items()}


def exact_fields(content: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries of `exact`, without the true values of `quantities`."""
    quantities = section(content, "quantities")
    return {k: value for k, value in section(content, "exact").items() if k not in quantities}


def _refuse_split_formula(key: str, entries: Mapping[str, Any]) -> None:
    """YAML reads `{u: max(x, 0)}` as the entries `u: max(x` and `0):`, the second one empty."""
    previous = None
    for name, value in entries.items():
        if value is None:
            text = entries.get(previous) if previous else None
            if not _is_open(text) and str(text)[-1:].isdigit() and str(name)[:1].isdigit():
                hint = "Write decimals with a point, and quote a formula that has a comma."
                raise InputError(f"{key}.{previous}: YAML split '{text},{name}' in two. {hint}")
            if isinstance(text, str) and (_is_open(text) or not str(name).isidentifier()):
                raise InputError(
                    f"{key}.{previous}: inside braces, YAML split the formula at the comma in "
                    f"'{text}, {name}'. Write the entry on a line of its own, or quote it."
                )
            raise InputError(
                f"{key}.{name} is empty. Give it a value, as in '{PROBLEM_SECTIONS[key]}'."
            )
        previous = name


def _is_open(text: object) -> bool:
    return isinstance(text, str) and text.count("(") > text.count(")")


def formula_text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InputError(f"{str(value)[:60]} is not a formula. Write a number or a formula.")
    return str(value)


def pair(value: object) -> tuple[Any, Any]:
    if isinstance(value, list) and any(map(_is_open, value[:-1])):
        raise InputError("inside brackets, YAML split a formula at its comma. Quote the formula.")
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise InputError("a coordinate needs its two ends. Write them as in [0, 1].")
    return value[0], value[1]


def names(value: object) -> list[Any]:
    """Return a list of names, which may be typed without its brackets."""
    found = [name.strip() for name in value.split(",")] if isinstance(value, str) else value
    if not isinstance(found, list | tuple) or not 0 < len(found) <= limits.ENTRIES:
        raise InputError(f"it needs 1 to {limits.ENTRIES} names. List them in square brackets.")
    return list(found)


def table_entry(value: object) -> dict[str, Any]:
    """Return an entry of `data`, or `reference`, in its long form."""
    return dict(value) if isinstance(value, Mapping) else {"file": value}


def find_table(name: object, file: str) -> Path:
    """Return the path of a file beside the problem's file, or else in the working folder."""
    if not isinstance(name, str) or not name.strip():
        raise InputError("it names no table. Give one, as in 'file: probes.csv'.")
    folders = dict.fromkeys((Path(file).parent.absolute(), Path.cwd()))
    for folder in folders:
        try:
            if (path := folder / Path(name).expanduser()).is_file():
                return path
        except (OSError, RuntimeError):  # not a name that a file could have
            break
    raise InputError(
        f"there is no file '{name}' in {' or '.join(map(str, folders))}. Put it beside the "
        "problem's file, or correct the name."
    )
