"""Tables for a terminal, within 100 columns."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich.cells import cell_len, set_cell_size

from pinnsweep.report.conclusion import Conclusion
from pinnsweep.report.formats import printable
from pinnsweep.report.table import Column, Table

WIDTH = 100
WIDEST_CELL = 90
RULE = "─"
BOLD, DIM, YELLOW, GREEN = "1", "2", "33", "1;32"

StyledLine = tuple[str, str]  # text, and its style on a terminal


def render(tables: Sequence[Table], colour: bool = False) -> str:
    """Return the tables as text. A command that several suggest is printed once, at the last."""
    pages, last = [], {tuple(table.verdict.commands): table for table in tables}
    for table in tables:
        if last[tuple(table.verdict.commands)] is not table:
            table = replace(table, verdict=Conclusion(table.verdict.finding))
        lines = (f"\x1b[{s}m{text}\x1b[0m" if colour and s else text for text, s in _lines(table))
        pages.append("\n".join(lines) + "\n")
    return "\n\n".join(pages)


def _lines(table: Table) -> Iterator[StyledLine]:
    yield from _wrapped(f"{table.title} ({table.subtitle})", BOLD)
    for block in _blocks(table.columns):
        gap = " " * (3 if _width(block, 3) <= WIDTH else 2)
        header, *rows = (" " + gap.join(cells).rstrip() for cells in zip(*block, strict=True))
        yield "", ""
        yield header, BOLD
        yield RULE * min(WIDTH, _width(block, len(gap)) + 1), DIM
        for number, row in enumerate(rows):
            yield row, GREEN if table.has_winner and number == 0 else ""
    if table.notes:
        yield "", ""
    for note in table.notes:
        yield from _wrapped(note, DIM, " ", "   ")
    for warning in table.warnings:
        yield "", ""
        yield from _wrapped(f"Warning: {warning}", YELLOW)
    yield "", ""
    yield from _wrapped(table.verdict.sentence, "")
    for command in table.verdict.commands:
        yield from ((line, BOLD) for line in _continued(printable(command)))


def _wrapped(text: str, style: str, first: str = "", later: str = "") -> Iterator[StyledLine]:
    text = printable(text)
    width = WIDTH if cell_len(text) == len(text) else WIDTH // 2  # wide letters fill two columns
    lines = textwrap.wrap(
        text, width, initial_indent=first, subsequent_indent=later, break_on_hyphens=False
    )
    return ((line, style) for line in lines)


def _continued(command: str) -> list[str]:
    """Break a command between its words, so that it can still be pasted into a shell."""
    lines = [" "]
    for word in re.findall(r"""(?:'[^']*'|"[^"]*"|\S)+""", command):
        if lines[-1].strip() and cell_len(f"{lines[-1]} {word} \\") > WIDTH:
            lines[-1:] = [f"{lines[-1]} \\", "   "]
        lines[-1] += f" {word}"
    return lines


def _blocks(columns: Sequence[Column]) -> list[list[list[str]]]:
    """Lay out padded columns, in several blocks with numbered rows if one would be too wide."""
    padded = [_padded(column) for column in columns]
    if _width(padded, 2) <= WIDTH:
        return [padded]
    numbers = _padded(Column("#", [str(n + 1) for n in range(len(columns[0].cells))]))
    settings = sum(column.is_setting for column in columns)
    apart = _width([numbers, *padded[: settings + 5]], 2) > WIDTH  # keep the errors side by side
    blocks = [[numbers]]
    for index, column in enumerate(padded):
        if _width([*blocks[-1], column], 2) > WIDTH or (apart and index == settings):
            blocks.append([numbers])
        blocks[-1].append(column)
    return blocks


def _padded(column: Column) -> list[str]:
    cells = [column.header + "  " * any(column.marks), *column.marked(" ")]
    cells = [printable(cell) for cell in cells]
    cells = [
        set_cell_size(cell, WIDEST_CELL - 3) + "..." if cell_len(cell) > WIDEST_CELL else cell
        for cell in cells
    ]
    width = max(map(cell_len, cells))
    spaces = (" " * (width - cell_len(cell)) for cell in cells)
    pairs = zip(cells, spaces, strict=True)
    return [cell + space if column.is_setting else space + cell for cell, space in pairs]


def _width(block: Sequence[list[str]], gap: int) -> int:
    return 1 + sum(cell_len(column[0]) for column in block) + gap * (len(block) - 1)
