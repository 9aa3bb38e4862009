"""Text tables: the rows below the header, checked to line up with it."""

from collections.abc import Sequence

import numpy as np

from pinnsweep.problem.tables.header import Header, find_layout, given_layout, headers_in
from pinnsweep.problem.tables.lines import Line, content_lines, split
from pinnsweep.problem.tables.names import Wanted
from pinnsweep.problem.tables.numbers import is_number, to_numbers
from pinnsweep.support.errors import InputError, about

Cells = tuple[int, list[str]]


def read_delimited(
    text: str, wanted: Wanted, decimal: str | None, header: Sequence[str] | None
) -> dict[str, np.ndarray]:
    if decimal not in (None, ".", ","):
        raise InputError(f'`decimal` is {decimal!r}, but must be "." or ",", with the quotes.')
    lines = content_lines(text)
    if header is None:
        layout = find_layout(lines, wanted)
    else:
        layout = given_layout(lines, [str(title) for title in header], wanted)
    with about(f"in line {layout.line.number}", ", "):
        positions = wanted.positions(layout.titles)

    rows = _rows(lines[layout.start :], layout, wanted)
    _check_alignment(rows, layout, max(positions.values()))
    numbers = [number for number, _ in rows]
    cells = {name: [row[position] for _, row in rows] for name, position in positions.items()}
    columns = to_numbers(cells, numbers, "," if layout.separator == ";" else ".", decimal)

    filled = ~np.all([np.isnan(column) for column in columns.values()], axis=0)
    if not filled.any():
        raise InputError(f"the columns {', '.join(columns)} hold no numbers. Fill in the values.")
    for name in wanted.required:
        if (gaps := np.flatnonzero(np.isnan(columns[name]) & filled)).size:
            raise InputError(
                f"line {numbers[gaps[0]]} has no number in column '{name}', so its place is not "
                "known. Fill it in, or start the line with # to skip it."
            )
    return {name: column[filled] for name, column in columns.items()}


def _rows(lines: Sequence[Line], layout: Header, wanted: Wanted) -> list[Cells]:
    """Read the rows, skipping repeats of the header, as in concatenated files."""
    columns = wanted.candidates(layout.titles)
    # A commented header may come back with the same coordinates, over another quantity.
    telling = Wanted(wanted.required, ()) if layout.line.comment and wanted.required else wanted
    for line in lines:
        for titles, _ in headers_in(line, telling) if line.comment else ():
            if len(titles) == len(layout.titles) and wanted.candidates(titles) != columns:
                raise InputError(
                    f"line {line.number} reads as a second header, with other columns or "
                    "another order. Split the file there, or remove the line."
                )
    repeated = layout.line.text
    kept = [line for line in lines if not line.comment and line.text != repeated]
    return list(split(kept, layout.separator))


def _check_alignment(rows: list[Cells], layout: Header, last_wanted: int) -> None:
    """Refuse a row with too few or too many cells, unless only trailing notes differ."""
    width = len(layout.titles)
    uneven = [(number, row) for number, row in rows if len(row) < width or any(row[width:])]
    if not uneven:
        return
    notes = 1 + max(
        column
        for column in range(last_wanted, width)
        if column == last_wanted
        or any(is_number(row[column]) for _, row in rows if column < len(row))
    )
    for number, row in uneven:
        overflows = len(row) > width
        if len(row) < notes or (overflows and (notes == width or not row[notes])):
            fixes = {
                ",": "With decimal commas, separate the cells by semicolons.",
                " ": "Between spaces, write nan for an empty cell and quote text with spaces.",
            }
            fix = fixes.get(layout.separator) if overflows or layout.separator == " " else None
            raise InputError(
                f"line {number} has {len(row)} cell{'s' * (len(row) != 1)}, but the header names "
                f"{width} column{'s' * (width != 1)}. "
                + (fix or "Give each column a cell, or start the line with # to skip it.")
            )
