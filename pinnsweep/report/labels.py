"""Which settings a table must show to tell its rows apart, and how they are written."""

from collections.abc import Sequence
from typing import Any

from pinnsweep.report.runs import shape

Keys = dict[str, Any]
NAMING = ("pde", "net", "shape", "budget", "depth", "width", "optimizer", "sweep")


def differing(rows: Sequence[Keys], chosen: Sequence[str]) -> list[str]:
    """Return the keys that vary, without those that merely follow from another.

    `chosen` are the keys that the user typed. A key follows from another if it is an optimiser's
    default, or if it varies only by not applying to some rows.
    """
    names = dict.fromkeys([*NAMING, *chosen, *(key for keys in rows for key in keys)])
    del names["seed"]
    cells = {name: [value(keys, name) for keys in rows] for name in names}

    def kinds(*keys: str) -> int:
        return len(set(zip(*(cells[key] for key in keys), strict=True)))

    shown = [key for key in names if kinds(key) > 1]
    paired = "shape" in chosen or any("-" in cell for cell in cells["shape"])
    spare = ["depth", "width"] if paired else ["shape"]
    for key in set(shown) - set(NAMING):
        is_default = key not in chosen and kinds("optimizer", key) == kinds("optimizer")
        if is_default or len(set(cells[key]) - {""}) == 1:
            spare.append(key)
    spare += [key for key in ("depth", "width") if len(set(cells[key]) - {""}) == 1]
    for key in reversed(shown):
        fewer = [other for other in shown if other != key]
        if key in spare and kinds(*fewer) == kinds(*shown):
            shown = fewer
    return shown


def naming(rows: Sequence[Keys], settings: Sequence[str]) -> list[str]:
    """Return the settings that name a row, without the engine and device where possible."""
    fewer = [key for key in settings if key not in ("engine", "device")]
    suffice = len({label(keys, fewer) for keys in rows}) == len(rows)
    return list(fewer if suffice else settings) or ["net", "shape"]


def value(keys: Keys, name: str) -> str:
    """Return a setting as users type it, or an empty string where it does not apply."""
    return shape(keys) if name == "shape" else written(keys.get(name))


def written(setting: Any) -> str:
    if isinstance(setting, bool):
        return str(setting).lower()
    if isinstance(setting, float):
        return f"{setting:.10g}".replace("e-0", "e-")
    return "" if setting is None else str(setting)


def label(keys: Keys, names: Sequence[str]) -> str:
    """Return the overrides that pick this row out of its table."""
    return " ".join(f"{name}={value(keys, name)}" for name in names if value(keys, name))
