"""The cases of a text table, read a block of rows at a time so that cells never fill the memory."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from pinnsweep.support.errors import InputError
from pinnsweep.tables.cases import Cases, Selection, check_size, narrowed
from pinnsweep.tables.delimited import Cells, TextOptions
from pinnsweep.tables.header import headers_in
from pinnsweep.tables.lines import SEPARATORS, content_lines, split_one
from pinnsweep.tables.numbers import is_missing, is_number, to_numbers

BLOCK_CELLS = 2**18
_PREAMBLE = 100  # lines in which the header is looked for


def read_text_cases(text: str, selection: Selection, options: TextOptions) -> Cases:
    start, titles, separator = _header(text, selection, options.header)
    features, others = selection.positions(titles)
    quoted = '"' in text  # then a row may take several lines
    check_size(0 if quoted else text.count("\n") - start, len(features))
    names = {position: name for name, position in (features | others).items()}
    words: dict[str, list[str]] = {name: [] for name in selection.words}
    numeric = [*features.values(), *(others[name] for name in selection.measured)]
    may_start_with_sign = 0 not in numeric
    rows = _rows(text, start, titles, separator, may_start_with_sign)
    blocks: list[np.ndarray] = []
    measured, count = [], 0
    usual, decimal = "," if separator == ";" else ".", options.decimal
    while block := list(islice(rows, size := BLOCK_CELLS // len(titles) + 1)):
        check_size(count := count + len(block), len(features))
        lines, columns = [line for line, _ in block], list(zip(*(r for _, r in block), strict=True))
        cells = {position: list(columns[position]) for position in numeric}
        if not blocks:
            _refuse_words(cells, names, selection)
        numbers = to_numbers(cells, names, lines, usual, decimal)
        if decimal is None and len(block) == size:
            decimal = _shown_mark(cells, numbers, names, lines)
        table = np.array(list(numbers.values())).reshape(len(numeric), len(block)).T
        for row, column in np.argwhere(np.isnan(table[:, : len(features)]))[:1]:
            raise InputError(
                f"line {lines[row]} has no number in column '{names[numeric[column]]}'. Fill it "
                "in, remove the line, or leave the column out of `features`."
            )
        blocks.append(narrowed(np.ascontiguousarray(table[:, : len(features)])))
        measured.append(table[:, len(features) :].copy())
        for name, found in words.items():
            found += map(str.strip, columns[others[name]])
    if not blocks:
        raise InputError(f"there are no rows below the header in line {start}.")
    values = dict(zip(selection.measured, np.concatenate(measured).T, strict=True))
    return Cases(np.concatenate(blocks), list(features), list(features), values, words)


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in re.finditer(r"[^\n]*\n|[^\n]+", text))


def _header(text: str, selection: Selection, given: list[str] | None) -> tuple[int, list[str], str]:
    """Return the number of lines above the rows, the columns' titles and their separator."""
    lines = list(content_lines("".join(islice(_lines(text), _PREAMBLE))))
    if not (plain := [line for line in lines if not line.comment]):
        raise InputError("the file has no rows. Check that this is the right file.")
    if given:
        fitting = (s for s in SEPARATORS if len(split_one(plain[0], s)) == len(given))
        return 0, given, next(fitting, ",")
    found = []
    for line in lines:
        for titles, separator in headers_in(line, selection.wanted):
            found.append((line, titles, separator if len(titles) > 1 else ","))
        if any(not line.comment and separator != " " for line, _, separator in found):
            break
    if not found:
        splits = (split_one(line, s) for line in plain for s in SEPARATORS[:-1])
        titles = next((cells for cells in splits if len(cells) > 1), [plain[0].text])
        raise InputError(selection.wanted.complaint(titles))
    # A title or a comment may mention the names too.
    line, titles, separator = min(found, key=lambda f: (f[2] == " ", f[0].comment, -len(f[1])))
    return line.number, titles, separator


def _rows(
    text: str, start: int, titles: list[str], separator: str, may_start_with_sign: bool
) -> Iterator[Cells]:
    """Yield each row's line and cells, without blank rows, comments and repeats of the header."""
    lines: Iterator[str] = islice(_lines(text), start, None)
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    width, end = len(titles), start
    try:
        for cells in reader:
            line, end = end + 1, start + reader.line_num
            fits = len(cells) >= width and not "".join(cells[width:]).strip()
            if not any(map(str.strip, cells)) or cells[:width] == titles:
                continue
            may_be_comment = not fits or (cells[0][:1] in ("#", "%") and not may_start_with_sign)
            if may_be_comment and all(own.comment for own in content_lines(separator.join(cells))):
                continue
            if not fits:
                raise InputError(
                    f"line {line} has {len(cells)} cell{'s' * (len(cells) != 1)}, but the header "
                    f"names {width}. Give each column one cell, and put quotes around text."
                )
            yield line, cells[:width]
    except csv.Error:
        raise InputError(
            f"line {end + 1} has a quote that does not close with its cell, or a cell of more than "
            f"{csv.field_size_limit():,} characters. Put quotes around the cell, and double those "
            "inside it."
        ) from None


def _refuse_words(cells: dict[int, list[str]], names: dict[int, str], selection: Selection) -> None:
    for position, column in cells.items():
        if not any(map(is_number, column)) and not all(map(is_missing, column)):
            name = names[position]
            fix = (
                "If they are classes, add 'likelihood: categorical'."
                if name in selection.measured
                else f"Leave it out of `features`, or read it as text: {{{name}: {{text: 100}}}}."
            )
            raise InputError(f"the column '{name}' holds words, such as {column[0][:30]!r}. {fix}")


def _shown_mark(
    cells: dict[int, list[str]],
    numbers: dict[int, np.ndarray],
    names: dict[int, str],
    lines: Sequence[int],
) -> str | None:
    """Return the decimal mark that a block was read with, which then holds for the later ones."""
    joined = "".join(map("".join, cells.values()))
    for mark in (mark for mark in ".," if mark in joined):
        with suppress(InputError):
            again = to_numbers(cells, names, lines, mark, mark)
            if all(np.array_equal(again[at], numbers[at], equal_nan=True) for at in cells):
                return mark
    return None
