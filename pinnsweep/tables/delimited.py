"""The named columns of a text table, as coordinates and measurements."""

import io
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from pinnsweep.support.errors import InputError, about
from pinnsweep.support.text import decode
from pinnsweep.tables.bulk import read_in_bulk
from pinnsweep.tables.names import Snapshot, Wanted
from pinnsweep.tables.rows import TextOptions, TextTable

BULK_BYTES = 2**20  # a smaller file is read before pandas would be imported


def read_text_table(content: bytes, wanted: Wanted, options: TextOptions) -> dict[str, np.ndarray]:
    """Return the wanted columns of a text file.

    A large file is tried in bulk first. If that fails, `read_delimited` names the fault.
    """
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
    if text.count("\n") != len(head):  # the decoded text has other line ends
        return {}
    table = TextTable(text, wanted, options)
    header, titles, separator, first = table.layout
    if any(line.comment and line.number > header.number for line in table.head):
        return {}
    blocks, start = wanted.blocks(titles), sum(map(len, head[: first - 1]))
    positions = {position for block in blocks for position in block.positions.values()}
    mark = options.decimal or table.usual_mark
    columns = read_in_bulk(content, start, separator, len(titles), positions, mark)
    return _stacked(columns, blocks, wanted, range(first, first + len(content))) if columns else {}


def read_delimited(text: str, wanted: Wanted, options: TextOptions) -> dict[str, np.ndarray]:
    """Return the wanted columns, looking at every line and cell."""
    table = TextTable(text, wanted, options)
    with about(f"in line {table.layout.line.number}", ", "):
        blocks = wanted.blocks(table.layout.titles)
    names = {position: name for block in blocks for name, position in block.positions.items()}
    found = list(table.blocks(names, {}))
    if not found and 0 not in names:  # labels such as #1 open every row
        found = list(table.blocks(names, {}, labelled=True))
    if not found:
        raise table.no_rows()
    return _stacked(found[0].numbers, blocks, wanted, found[0].lines)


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
