"""The rows of a text table: split, checked to line up with the header, and converted in blocks."""

import csv
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np

from pinnsweep.support.errors import InputError
from pinnsweep.tables.dates import Origin, holds_dates, to_days
from pinnsweep.tables.header import MAX_PREAMBLE, find_layout, headers_in, is_value, row_separator
from pinnsweep.tables.lines import Line, cells_of, content_lines, split_one, uncommented
from pinnsweep.tables.names import Wanted
from pinnsweep.tables.numbers import is_missing, is_number, to_numbers

# Before a cell's address, this marks a workbook's formula that has no saved value.
UNSAVED = "\0"

Row = tuple[int, list[str]]  # its line, and its cells


class TextOptions(NamedTuple):
    """What the user has said about a table, and a list for what the user should hear about it."""

    decimal: str | None
    header: list[str] | None
    notices: list[str]
    origin: Origin | None = None


class RowBlock(NamedTuple):
    """Consecutive rows, with their columns by position."""

    lines: list[int]
    numbers: dict[int, np.ndarray]
    words: dict[int, list[str]]


class TextTable:
    def __init__(self, text: str, wanted: Wanted, options: TextOptions) -> None:
        self._text, self._wanted, self._options = text, wanted, options
        self.head = list(islice(content_lines(text), 2 * MAX_PREAMBLE))
        self.layout = find_layout(self.head, wanted, options.header)
        self.usual_mark = "," if self.layout.separator == ";" else "."

    def blocks(
        self,
        numeric: Mapping[int, str],
        words: Mapping[int, str],
        size: int | None = None,
        labelled: bool = False,
        check: Callable[[dict[int, list[str]]], None] | None = None,
    ) -> Iterator[RowBlock]:
        """Yield these named columns, `size` rows at a time, so that cells never fill the memory.

        If `labelled`, a line that starts with # or % and fits the header is a row. `check` may
        refuse the first block's cells before they are converted.
        """
        names, decimal, skipped = {**numeric, **words}, self._options.decimal, list[int]()
        last = max(names)
        free = last + (last in words)  # the first column in which a comment may start
        rows, done = self._rows(free, labelled, skipped), 0
        days: dict[int, np.ndarray] = {}
        while block := list(islice(rows, size)):
            self._check_alignment(block, last, last in words)
            lines = [line for line, _ in block]
            columns = list(zip(*(row for _, row in block), strict=False))
            cells = {position: list(columns[position]) for position in names}
            if UNSAVED in self._text:
                _refuse_unsaved(cells)
            if not done:
                dated = {at: name for at, name in numeric.items() if holds_dates(cells[at])}
                days = self._days(dated, self._rows(free, labelled, []))
            plain = {at: cells[at] for at in numeric if at not in days}
            if check and not done:
                check(plain)
            numbers, decimal = to_numbers(plain, names, lines, self.usual_mark, decimal)
            numbers |= {at: column[done : done + len(block)] for at, column in days.items()}
            done += len(block)
            yield RowBlock(lines, numbers, {at: cells[at] for at in words})
        if done and skipped:
            self._options.notices.append(
                f"skipped {len(skipped):,} of the lines as comments, although they fit the header, "
                f"the first being line {skipped[0]}. Remove their # or % to read them."
            )

    def no_rows(self) -> InputError:
        return InputError(f"there are no rows below the header in line {self.layout.line.number}.")

    def fits(self, line: Line) -> bool:
        """Return whether a line would be a row of this table."""
        _, titles, separator, _ = self.layout
        return row_separator(line, titles, separator, self._wanted) == separator

    def _days(self, names: Mapping[int, str], rows: Iterator[Row]) -> dict[int, np.ndarray]:
        """Convert columns of dates whole, since any row may settle the order of day and month."""
        if not names:
            return {}
        found = ((line, *(row[at] if at < len(row) else "" for at in names)) for line, row in rows)
        lines, *columns = zip(*found, strict=True)
        days = {}
        for (position, name), cells in zip(names.items(), columns, strict=True):
            days[position], notice = to_days(cells, lines, name, self._options.origin)
            self._options.notices.append(notice)
        return days

    def _rows(self, free: int, labelled: bool, skipped: list[int]) -> Iterator[Row]:
        """Yield the rows, without comments and repeats of the header, as in concatenated files."""
        header, titles, separator, start = self.layout
        current: list[Line] = []  # the lines of the row that is being split

        def texts() -> Iterator[str]:
            for line in content_lines(self._text):
                if not current and line.comment:
                    if line.number <= header.number or line.whole.text == header.whole.text:
                        continue
                    self._refuse_second_header(line)
                    if not (labelled and self.fits(line.whole)):
                        skipped.extend([line.number] * self.fits(line))
                        continue
                elif line.number < start:
                    continue
                current.append(line)
                yield line.comment + line.text

        try:
            for cells in cells_of(texts(), separator):
                # Two stray quotes make one cell of all the rows between them.
                if len(current) > 1 and any(map(self._is_swallowed, current[1:])):
                    raise csv.Error
                number, text, _ = current[0]
                current.clear()
                if "#" in text or "%" in text:
                    cells = uncommented(cells, free, len(titles))
                if any(own := cells[: len(titles)]) and own != titles and text != header.text:
                    yield number, cells
        except csv.Error:
            raise InputError(
                f"line {current[0].number} has a quote that does not close with its cell, or a "
                f"cell of more than {csv.field_size_limit():,} characters. Put quotes around the "
                "cell, and double those inside it."
            ) from None

    def _is_swallowed(self, line: Line) -> bool:
        """Return whether a line inside a quoted cell looks like a row, unless text is wanted."""
        gaps = len(self.layout.titles) - 1
        return not self._wanted.words and line.text.count(self.layout.separator) >= gaps > 0

    def _refuse_second_header(self, line: Line) -> None:
        wanted, (header, titles, *_) = self._wanted, self.layout
        # A commented header may come back with the same coordinates, over another quantity.
        telling = Wanted(wanted.required, ()) if header.comment and wanted.required else wanted
        for others, _ in headers_in(line, telling) if not wanted.words else ():
            if len(others) == len(titles) and wanted.candidates(others) != wanted.candidates(
                titles
            ):
                raise InputError(
                    f"line {line.number} reads as a second header, with other columns or "
                    "another order. Split the file there, or remove the line."
                )

    def _check_alignment(self, rows: list[Row], last: int, last_is_text: bool) -> None:
        """Refuse a row with too few or too many cells, unless only notes beside it differ."""
        header, titles, separator, _ = self.layout
        width = len(titles)
        # A spreadsheet pads its header with empty cells, as far as anything beside the table goes.
        padded = len(split_one(header, separator)) if separator != " " else width
        uneven = [
            (number, row)
            for number, row in rows
            if len(row) < width or (len(row) > max(width, padded) and row[width])
        ]
        if not uneven:
            return
        notes = 1 + max(
            column
            for column in range(last, width)
            if column == last or any(is_number(row[column]) for _, row in rows if column < len(row))
        )
        for number, row in uneven:
            if len(row) < width:
                is_aligned = len(row) >= notes
            elif notes < width:
                is_aligned = bool(row[notes])
            else:
                follows_number = last == width - 1 and not last_is_text
                is_aligned = follows_number and _is_note(row[width])
            if not is_aligned:
                raise _misaligned(number, len(row), width, separator)


def _is_note(cell: str) -> bool:
    return cell[0].isalpha() and not (is_value(cell) or is_missing(cell))


def _misaligned(line: int, cells: int, width: int, separator: str) -> InputError:
    fix = "Give each column a cell, or start the line with # to skip it."
    if separator == " ":
        fix = "Between spaces, write nan for an empty cell and quote text with spaces."
    elif separator == "," and cells > width:
        fix = "With decimal commas, separate the cells by semicolons. Put quotes around text."
    return InputError(
        f"line {line} has {cells} cell{'s' * (cells != 1)}, but the header names {width} "
        f"column{'s' * (width != 1)}. {fix}"
    )


def _refuse_unsaved(cells: dict[int, list[str]]) -> None:
    for column in cells.values():
        if found := re.search(rf"{UNSAVED}(\w+)", " ".join(column)):
            raise InputError(
                f"cell {found[1]} has a formula, but its value was not saved. Open the workbook "
                "in Excel or LibreOffice, recalculate it and save it."
            )
