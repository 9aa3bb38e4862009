"""Finding the header among titles and comments, and the separator of the rows below it."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pinnsweep.support.errors import InputError, about
from pinnsweep.tables.dates import is_date
from pinnsweep.tables.lines import SEPARATORS, Line, split_one
from pinnsweep.tables.names import Wanted
from pinnsweep.tables.numbers import is_missing, is_number

MAX_PREAMBLE = 1000  # lines

_SYMBOL = (
    r"([pnuµμmcdhkMG]?(m|s|g|K|A|V|W|J|N|Pa|Hz|mol|M|[lL]|C|F|S|T|Ω|[Oo]hm|bar|rad|eV)"
    r"|°[CFK]?|deg[CF]?|sec|min|h|hr|d|days?|yr|years?|in|ft|lb|psi|atm|pp[mb]|rpm|dB|%|1)"
    r"(\^?-?[0-9]|⁻?[¹²³⁴])?"
)
_BRACKETED = r"[(\[](1|.*[^\d.,].*|)[)\]]"  # but (5) is an accountant's -5, in a row of data
# Between spaces, a unit belongs to the name before it, and so does COMSOL's `@ t=0.1, Re=100`.
_WORD = re.compile(
    r'"[^"]*"|[^\s(\[]+(?:\s*(?:\(.{0,80}?\)+|\[.{0,80}?\]))?'
    r"(?: @ (?:\d+: )?\w+=[^\s,;]+(?:[,;] ?\w+=[^\s,;]+)*)?"
)
_UNIT = re.compile(rf"|-|a\.u\.|{_BRACKETED}|{_SYMBOL}([ */·.(]+{_SYMBOL}\)?)*")


class Header(NamedTuple):
    line: Line  # the header
    titles: list[str]
    separator: str  # of the rows, which a commented header need not share
    start: int  # index of the first line that may be a row


def find_layout(lines: Sequence[Line], wanted: Wanted) -> Header:
    """Find the nearest header above the first row of numbers.

    A title or a comment may mention all the names too, so a header must also fit that row.
    """
    headers: list[tuple[Line, list[str], str]] = []
    for index, line in enumerate(lines[:MAX_PREAMBLE]):
        if readings := list(headers_in(line, wanted)):
            headers += [(line, titles, separator) for titles, separator in readings]
        elif headers and not line.comment:
            fitting = [
                Header(header, titles, separator, index)
                for header, titles, own in headers
                if (separator := row_separator(line, titles, own, wanted))
            ]
            if fitting:
                return _nearest(fitting, wanted)
            if any(_are_units(line, titles, own) for _, titles, own in headers):
                continue
            if any(not later.comment for later in _headers_below(lines, index, wanted)):
                headers = []  # what mentioned the names was a title
                continue
            header, titles, own = next(found for found in headers if found[0] == headers[-1][0])
            return Header(header, titles, own, index)  # reading this row will name its fault
    if headers:
        header, titles, own = next(found for found in headers if found[0] == headers[-1][0])
        return Header(header, titles, own, lines.index(header) + 1)  # only comments follow
    raise _no_header(lines, wanted)


def given_layout(lines: Sequence[Line], titles: list[str], wanted: Wanted) -> Header:
    """Find the first row of numbers in a file whose columns the user names."""
    with about("in `header`", ", "):
        wanted.positions(titles)
    for index, line in enumerate(lines[:MAX_PREAMBLE]):
        if _is_row(line):
            separator = row_separator(line, titles, "\t", wanted) or max(
                SEPARATORS, key=lambda s: sum(map(is_number, split_one(line, s)))
            )
            return Header(Line(0, "", True), titles, separator, index)
    raise InputError("there are no rows of numbers. Check that this is the right file.")


def headers_in(line: Line, wanted: Wanted) -> Iterator[tuple[list[str], str]]:
    """Find each way to split the line that gives the wanted names, with its separator."""
    for titles, separator in _splittings(line):
        if not wanted.lacking(titles):
            yield titles, separator


def _splittings(line: Line) -> Iterator[tuple[list[str], str]]:
    for separator in SEPARATORS[:-1]:
        titles = split_one(line, separator)
        if len(titles) > 1:
            while titles and not titles[-1]:
                titles.pop()
            yield titles, separator
    yield [word.strip('"') for word in _WORD.findall(line.text)], " "
    yield re.split(r"\s{2,}", line.text.strip()), " "  # wide gaps allow names with spaces


def _headers_below(lines: Sequence[Line], index: int, wanted: Wanted) -> Iterator[Line]:
    """Find headers further down, provided that no row of numbers comes first."""
    for line in lines[index:MAX_PREAMBLE]:
        if any(headers_in(line, wanted)):
            yield line
        elif _is_row(line):
            return


def _is_row(line: Line) -> bool:
    """Return whether the line is mostly numbers under some separator."""
    splits = (split_one(line, separator) for separator in SEPARATORS)
    return not line.comment and any(
        2 * sum(map(is_number, cells)) > sum(map(bool, cells)) - sum(map(is_date, cells))
        for cells in splits
    )


def row_separator(line: Line, titles: list[str], own: str, wanted: Wanted) -> str | None:
    """Return the separator under which the line is a row below these titles, if there is one."""
    positions = [found[0] for found in wanted.candidates(titles).values()]
    for separator in (own, *SEPARATORS):
        cells = split_one(line, separator)
        while len(cells) > len(titles) and not cells[-1]:
            cells.pop()
        if (
            len(cells) == len(titles)
            and all(_is_value(cells[i]) or is_missing(cells[i]) for i in positions)
            and any(_is_value(cells[i]) for i in positions)
            and not _are_units(line, titles, separator)
        ):
            return separator
    return None


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _are_units(line: Line, titles: list[str], separator: str) -> bool:
    cells = split_one(line, separator)
    return (
        sum(map(bool, cells)) <= len(titles)
        and all(_UNIT.fullmatch(cell) for cell in cells)
        and not all(is_number(cell) or is_missing(cell) for cell in cells)
    )


def _nearest(fitting: list[Header], wanted: Wanted) -> Header:
    """Choose the nearest header. Its first split counts, so spaces are the last resort."""
    nearest, *others = {layout.line: layout for layout in reversed(fitting)}.values()
    if nearest.line.comment:
        for other in others:
            if wanted.candidates(other.titles) != wanted.candidates(nearest.titles):
                raise InputError(
                    f"line {other.line.number} and line {nearest.line.number} could each be the "
                    "header, and order the columns differently. Remove one."
                )
    return nearest


def _no_header(lines: Sequence[Line], wanted: Wanted) -> InputError:
    names = wanted.required + wanted.optional
    if not lines:
        return InputError(f"the file is empty. It needs the columns {', '.join(names)}.")
    above = []
    for line in lines[:MAX_PREAMBLE]:
        if _is_row(line):
            break
        above += [(line, titles) for titles, _ in _splittings(line)]
    if not above:
        return InputError(
            f"line {lines[0].number} holds numbers, and no header names the columns. Add one, or "
            f"list the names in their order, such as `header: [{', '.join(names)}]`."
        )
    line, titles = max(
        above, key=lambda found: (len(wanted.candidates(found[1])), found[0].number, len(found[1]))
    )
    return InputError(f"in line {line.number}, {wanted.complaint(titles)}")
