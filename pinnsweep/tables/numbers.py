"""Cells to numbers. One decimal mark holds for a whole file, and the cells must show which."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from pinnsweep.support.errors import InputError

_NOT_MEASURED = {"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-"}
_OTHER_MARK = {".": ",", ",": "."}
_MARK_NAMES = {".": "point", ",": "comma"}

# Not NFKC, which would turn 10² into 102.
_TYPOGRAPHY = (
    {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # full-width ASCII
    | dict.fromkeys(map(ord, "\u2212\u2012\u2013\u2014"), ord("-"))
    | dict.fromkeys(map(ord, "\u00a0\u2009\u202f\u2019'"), ord(" "))  # between thousands
    | dict.fromkeys(map(ord, "\u200b\u200e\u200f"))
)
_EXPONENT = r"([eEdD][+-]?[0-9]+)?"
_UNGROUPED = {
    mark: re.compile(rf"[+-]?([0-9]+([{mark}][0-9]*)?|[{mark}][0-9]+){_EXPONENT}") for mark in ".,"
}
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9][0-9]{{0,2}}([ {other}][0-9]{{3}})+([{mark}][0-9]*)?")
    for mark, other in _OTHER_MARK.items()
}


def _tidy(cell: str) -> str:
    return cell.translate(_TYPOGRAPHY).strip()


def _read(cell: str, mark: str) -> float | None:
    """Return the cell's value with `mark` as the decimal mark, or None if it is no number."""
    if not (_UNGROUPED[mark].fullmatch(cell) or _GROUPED[mark].fullmatch(cell)):
        return None
    digits = cell.replace(_OTHER_MARK[mark], "").replace(" ", "").replace(mark, ".")
    return float(digits.lower().replace("d", "e"))


def is_number(cell: str) -> bool:
    return any(_read(_tidy(cell), mark) is not None for mark in ".,")


def is_missing(cell: str) -> bool:
    return _tidy(cell).lower() in _NOT_MEASURED


def to_numbers(
    columns: dict[int, list[str]],
    names: Mapping[int, str],
    lines: Sequence[int],
    usual_mark: str,
    decimal: str | None,
) -> tuple[dict[int, np.ndarray], str | None]:
    """Return the columns in float64, with NaN for gaps, and the decimal mark if it is now known.

    `decimal` is the user's word on the decimal mark. `usual_mark` is the one that goes with the
    file's separator; it decides only where every cell reads both ways and uses just that mark.
    """
    if (plain := _plain_numbers(columns, decimal or usual_mark)) is not None:
        is_shown = not decimal and any(usual_mark in "".join(cells) for cells in columns.values())
        return plain, usual_mark if is_shown else decimal
    tidied = {at: [_tidy(cell) for cell in cells] for at, cells in columns.items()}
    first_lines: dict[str, int] = {}
    for line, row in zip(lines, zip(*tidied.values(), strict=True), strict=True):
        for at, cell in zip(tidied, row, strict=True):
            if cell not in first_lines and cell.lower() not in _NOT_MEASURED:
                _check(cell, names[at], line, decimal)
                first_lines[cell] = line
    mark = decimal or _decimal_mark(first_lines, usual_mark)
    values = {cell: _read(cell, mark) for cell in first_lines}
    numbers = {
        at: np.array([values.get(cell, math.nan) for cell in cells], np.float64)
        for at, cells in tidied.items()
    }
    return numbers, mark if any(mark in cell for cell in first_lines) else decimal


def _plain_numbers(columns: dict[int, list[str]], mark: str) -> dict[int, np.ndarray] | None:
    """Return the columns if all their numbers are plainly written, which saves checking each."""
    if any(re.search(rf"[^0-9eE{mark}+\- ]", "".join(cells)) for cells in columns.values()):
        return None
    try:
        arrays = {
            at: np.array([float(cell.replace(mark, ".") or "nan") for cell in cells])
            for at, cells in columns.items()
        }
    except ValueError:
        return None
    return None if any(np.isinf(array).any() for array in arrays.values()) else arrays


def _check(cell: str, name: str, line: int, decimal: str | None) -> None:
    readings = (_read(cell, mark) for mark in decimal or ".,")
    if not any(value is not None and math.isfinite(value) for value in readings):
        style = f" with a decimal {_MARK_NAMES[decimal]}" if decimal else ""
        raise InputError(
            f"line {line} has {cell[:40]!r} in column '{name}', which is not a finite number"
            f"{style}. Correct it, leave the cell empty, or start the line with # to skip it."
        )


def _decimal_mark(first_lines: dict[str, int], usual_mark: str) -> str:
    proof: dict[str, str] = {}  # for each mark, a cell that reads only with it
    either: dict[str, str] = {}  # for each mark, a cell such as 1,234 that holds it
    grouping = False
    for cell in first_lines:
        point, comma = _read(cell, "."), _read(cell, ",")
        if point is None or comma is None:
            mark = "," if point is None else "."
            proof.setdefault(mark, cell)
            grouping |= _OTHER_MARK[mark] in cell
        elif point != comma:
            either.setdefault("." if "." in cell else ",", cell)
    if len(proof) == 2:
        point_cell, comma_cell = proof["."], proof[","]
        raise InputError(
            f"line {first_lines[point_cell]} has a decimal point ({point_cell!r}), but line "
            f"{first_lines[comma_cell]} a decimal comma ({comma_cell!r}). Use one throughout."
        )
    shown = next(iter(proof), usual_mark)
    doubtful = [cell for mark, cell in either.items() if mark != shown]
    if doubtful and not grouping:
        cell = doubtful[0]
        raise InputError(
            f"line {first_lines[cell]} has {cell!r}, which could be {_read(cell, '.'):g} or "
            f"{_read(cell, ','):g}. Drop the mark if it groups thousands, and else append a 0; or "
            'in a problem file, add `decimal: "."` or `decimal: ","`.'
        )
    return shown
