"""Text tables: the rows below the header, checked to line up with it."""

import io
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from pinnsweep.support.errors import InputError, about
from pinnsweep.support.text import decode
from pinnsweep.tables.bulk import read_in_bulk
from pinnsweep.tables.dates import holds_dates, to_days
from pinnsweep.tables.header import (
    Header,
    find_layout,
    given_layout,
    headers_in,
    row_separator,
)
from pinnsweep.tables.lines import Line, content_lines, split
from pinnsweep.tables.names import Snapshot, Wanted
from pinnsweep.tables.numbers import is_number, to_numbers

BULK_BYTES = 2**20  # a smaller file is read before pandas would be imported

Cells = tuple[int, list[str]]


class TextOptions(NamedTuple):
    """What the user has said about a table, and a list for what the user should hear about it."""

    decimal: str | None
    header: list[str] | None
    notices: list[str]


def read_text_table(content: bytes, wanted: Wanted, options: TextOptions) -> dict[str, np.ndarray]:
    """Return the wanted columns of a text file. A fault is always found by `read_delimited`."""
    if len(content) >= BULK_BYTES:
        with suppress(InputError):
            if columns := _read_clean(content, wanted, options):
                return columns
    return read_delimited(decode(content), wanted, options)


def _read_clean(content: bytes, wanted: Wanted, options: TextOptions) -> dict[str, np.ndarray]:
    """Find the header in the file's start, and read the rest in bulk. Return {} if that fails."""
    file = io.BytesIO(content)
    head = file.readlines(BULK_BYTES // 64)
    head += islice(file, 20)
    text = decode(b"".join(head))
    if text.count("\n") != len(head):  # these lines are not the text's
        return {}
    lines = list(content_lines(text))
    layout, blocks = _layout(lines, wanted, options)
    if layout.start == len(lines) or _skipped_rows(lines[: layout.start], layout, wanted):
        return {}
    first = lines[layout.start].number
    start = sum(map(len, head[: first - 1]))
    positions = {position for block in blocks for position in block.positions.values()}
    mark = options.decimal or _usual_mark(layout)
    columns = read_in_bulk(content, start, layout.separator, len(layout.titles), positions, mark)
    return _stacked(columns, blocks, wanted, range(first, first + len(content))) if columns else {}


def read_delimited(text: str, wanted: Wanted, options: TextOptions) -> dict[str, np.ndarray]:
    """Return the wanted columns, looking at every line and cell."""
    lines = list(content_lines(text))
    layout, blocks = _layout(lines, wanted, options)
    names = {position: name for block in blocks for name, position in block.positions.items()}
    rows, skipped = (
        _rows(lines[layout.start :], layout, wanted),
        _skipped_rows(lines, layout, wanted),
    )
    if not rows and 0 not in names:  # labels such as #1 open every row
        rows, skipped = list(split(skipped, layout.separator)), []
    if not rows:
        raise InputError(f"there are no rows below the header in line {layout.line.number}.")
    if skipped:
        options.notices.append(
            f"skipped {len(skipped):,} of the lines as comments, although they fit the header, "
            f"the first being line {skipped[0].number}. Remove their # or % to read them."
        )
    _check_alignment(rows, layout, max(names))
    numbers = [number for number, _ in rows]
    cells = {position: [row[position] for _, row in rows] for position in names}
    columns = {}
    for position in [position for position in names if holds_dates(cells[position])]:
        columns[position], notice = to_days(cells.pop(position), numbers, names[position])
        options.notices.append(notice)
    columns |= to_numbers(cells, names, numbers, _usual_mark(layout), options.decimal)
    return _stacked(columns, blocks, wanted, numbers)


def _layout(
    lines: list[Line], wanted: Wanted, options: TextOptions
) -> tuple[Header, list[Snapshot]]:
    if options.header is None:
        layout = find_layout(lines, wanted)
    else:
        layout = given_layout(lines, options.header, wanted)
    with about(f"in line {layout.line.number}", ", "):
        return layout, wanted.blocks(layout.titles)


def _usual_mark(layout: Header) -> str:
    return "," if layout.separator == ";" else "."


def _stacked(
    columns: dict[int, np.ndarray], blocks: list[Snapshot], wanted: Wanted, lines: Sequence[int]
) -> dict[str, np.ndarray]:
    """Return the blocks one below another, without the rows in which nothing is filled in."""
    empty = {position: np.isnan(column) for position, column in columns.items()}
    filled = ~np.all(list(empty.values()), axis=0)
    present = {name for block in blocks for name in (*block.positions, *block.constants)}
    names = [name for name in wanted.required + wanted.optional if name in present]
    if not (count := int(filled.sum())):
        raise InputError(f"the columns {', '.join(names)} hold no numbers. Fill in the values.")
    required = set(wanted.required)
    for block in blocks:
        for name in (name for name in names if name in required and name not in block.constants):
            gaps = empty[block.positions[name]] & filled if name in block.positions else filled
            if gaps.any():
                raise InputError(
                    f"line {lines[gaps.argmax()]} has no number in column '{name}', so its place "
                    "is not known. Fill it in, or start the line with # to skip it."
                )
    kept = slice(None) if count == len(filled) else filled

    def part(block: Snapshot, name: str) -> np.ndarray:
        if name in block.positions:
            return columns[block.positions[name]][kept]
        return np.full(count, block.constants.get(name, np.nan))

    if len(blocks) == 1:
        return {name: part(blocks[0], name) for name in names}
    return {name: np.concatenate([part(block, name) for block in blocks]) for name in names}


def _skipped_rows(lines: Sequence[Line], layout: Header, wanted: Wanted) -> list[Line]:
    """Return the comments below the header that would be rows without their sign."""
    below = (line for line in lines if line.comment and line.number > layout.line.number)
    return [
        line
        for line in below
        if row_separator(line, layout.titles, layout.separator, wanted) == layout.separator
    ]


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
