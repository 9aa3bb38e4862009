"""Which pictures `report --figures` saves, and how. Choosing needs no Matplotlib."""

import re
from dataclasses import dataclass

from pinnsweep.support.errors import InputError, suggest

NAMES = (
    *("seeds", "costs", "convergence", "heat-map", "quantities"),
    *("solution", "peak", "surface", "vectors", "deformed", "subdomains"),
    *("function", "fit", "training", "held-out", "layers", "network"),
)
FILE_TYPES = ("png", "svg", "pdf")
UNITS = {"mm": 25.4, "cm": 2.54, "in": 1.0, "pt": 72.27}  # in an inch; the points are TeX's
NARROWEST, WIDEST = 2.0, 20.0  # inches


@dataclass(frozen=True)
class Choice:
    names: tuple[str, ...] = ()  # empty for all
    file_types: tuple[str, ...] = FILE_TYPES
    inches: float | None = None

    def includes(self, name: str) -> bool:
        """Return whether to draw it. `deformed` is opt-in: not every vector is a displacement."""
        return name in self.names if self.names else name != "deformed"


def choose(only: str | None, file_type: str | None, width: str | None) -> Choice:
    """Return the choice that the flags spell, or raise an InputError that names the wrong one."""
    names = () if only is None else tuple(name.strip().lower() for name in only.split(","))
    for name in names:
        if name not in NAMES:
            raise InputError(f"--only: there is no figure '{name}'. {suggest(name, NAMES)}")
    file_types = FILE_TYPES if file_type is None else (file_type.lower().lstrip("."),)
    if file_types[0] not in FILE_TYPES:
        raise InputError(f"--type {file_type} is not written. Give one of {', '.join(FILE_TYPES)}.")
    return Choice(names, file_types, None if width is None else _inches(width))


def _inches(width: str) -> float:
    length = re.fullmatch(rf"(\d*\.?\d+) ?({'|'.join(UNITS)})", width.strip().lower())
    inches = float(length[1]) / UNITS[length[2]] if length else 0
    if not NARROWEST <= inches <= WIDEST:
        raise InputError(
            f"--width {width} is not valid. Give a length from {NARROWEST:g}in to {WIDEST:g}in "
            "with its unit, such as 85mm, 8.5cm, 3.4in or 246pt."
        )
    return inches
