"""Finding the header among titles and comments, and the separator of the rows below it."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from pinnsweep.support.errors import InputError, about
from pinnsweep.tables.dates import is_date
from pinnsweep.tables.lines import SEPARATORS, TRAILING_COMMENT, Line, split_one, uncommented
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
    start: int  # the number of the first line that may be a row


def find_layout(lines: Sequence[Line], wanted: Wanted, given: list[str] | None) -> Header:
    """Return the header, which is `given` for a file that has none."""
    for line in takewhile(lambda line: line.comment.startswith("%"), lines):
        if line.text.strip() in ("Grid", "Coordinates"):
            raise InputError(
                "this is COMSOL's Sectionwise or Grid format, which is not one table. Export it "
                "again, with Spreadsheet as its data format."
            )
    if given is not None:
        return _given(lines, given, wanted)
    found = _found(lines, wanted)
    return _with_sign_as_title(found, lines, wanted) if "\t" in found.line.comment else found


def _found(lines: Sequence[Line], wanted: Wanted) -> Header:
    """Find the nearest header above the first row of numbers.

    A title or a comment may mention all the names too, so a header must also fit that row. If the
    table has columns of text, its rows may mention the names as well, so the first line that has
    them as cells is taken.
    """
    headers: list[tuple[Line, list[str], str]] = []
    for index, line in enumerate(lines[:MAX_PREAMBLE]):
        if readings := list(headers_in(line, wanted)):
            titles, separator = readings[0]
            if wanted.words and not line.comment and (separator != " " or len(titles) == 1):
                separator = "," if len(titles) == 1 else separator
                units = [
                    below.number
                    for below in lines[index + 1 : index + 2]
                    if _are_units(below, titles, separator, wanted)
                ]
                return Header(line, titles, separator, max([line.number, *units]) + 1)
            headers += [(line, titles, separator) for titles, separator in readings]
        elif headers and not line.comment:
            fitting = [
                Header(header, titles, gap, line.number)
                for header, titles, own in headers
                if (gap := row_separator(line, titles, own, wanted))
            ]
            if fitting:
                return _nearest(fitting, wanted)
            if any(_are_units(line, titles, own, wanted) for _, titles, own in headers):
                continue
            if any(not later.comment for later in _headers_below(lines, index, wanted)):
                headers = []  # what mentioned the names was a title
                continue
            header, titles, own = next(found for found in headers if found[0] == headers[-1][0])
            return Header(header, titles, own, line.number)  # reading this row will name its fault
    if headers:
        header, titles, own = next(found for found in headers if found[0] == headers[-1][0])
        return Header(header, titles, own, header.number + 1)  # only comments follow
    raise _no_header(lines, wanted)


def _with_sign_as_title(header: Header, lines: Sequence[Line], wanted: Wanted) -> Header:
    """Decide whether the # of `#<tab>t<tab>u` marks a comment or names a column of labels."""
    line, cells = header.line.whole, split_one(header.line.whole, "\t")
    below = [row for row in lines if row.number >= header.start and not row.comment]
    rows = [split_one(row, "\t") for row in below]
    titles, width = _trimmed(cells), len(header.titles)
    if header.separator != "\t" or not rows or wanted.lacking(titles):
        return header
    as_title = Header(line, titles, "\t", header.start)
    if any(any(row[width:]) for row in rows):
        return as_title
    column = next(position for position, title in enumerate(titles) if title)
    labels = (row[column] for row in rows if column < len(row))
    if any(is_value(label) and not label.isdecimal() for label in labels):
        return header
    # The labels could be a column of whole numbers. As labels, they leave the last column empty.
    is_padded = all(len(row) >= len(cells) for row in rows)
    is_last_wanted = [len(titles) - 1] in wanted.candidates(titles).values()
    if is_padded == is_last_wanted:
        raise InputError(
            f"in line {line.number}, {titles[column]!r} could mark a comment, or name a column "
            f"while '{titles[-1]}' is empty. Remove it, or give that column a name."
        )
    return as_title if is_padded else header


def _given(lines: Sequence[Line], titles: list[str], wanted: Wanted) -> Header:
    """Find the first row in a file whose columns the user names."""
    with about("in `header`", ", "):
        wanted.positions(titles)
    for line in lines[:MAX_PREAMBLE]:
        own = "," if wanted.words else "\t"
        separator = None if line.comment else row_separator(line, titles, own, wanted)
        if separator or _is_row(line):
            most = max(SEPARATORS, key=lambda s: sum(map(is_number, split_one(line, s))))
            return Header(Line(0, "", "#"), titles, separator or most, line.number)
        if wanted.words and not line.comment and line.text.count('"') % 2:  # its text goes on below
            return Header(Line(0, "", "#"), titles, own, line.number)
    raise InputError("there are no rows of numbers. Check that this is the right file.")


def headers_in(line: Line, wanted: Wanted) -> Iterator[tuple[list[str], str]]:
    """Find each way to split the line that gives the wanted names, with its separator."""
    for titles, separator in _splittings(line):
        if not wanted.lacking(titles):
            yield titles, separator


def _splittings(line: Line) -> Iterator[tuple[list[str], str]]:
    for text in dict.fromkeys((TRAILING_COMMENT.sub("", line.text), line.text)):
        for separator in SEPARATORS[:-1]:
            if len(titles := split_one(Line(0, text), separator)) > 1:
                yield _trimmed(titles), separator
    yield [word.strip('"') for word in _WORD.findall(line.text)], " "
    yield re.split(r"\s{2,}", line.text.strip()), " "  # wide gaps allow names with spaces


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((position + 1 for position, cell in enumerate(cells) if cell), default=0)]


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
    columns = wanted.candidates(titles)
    numeric = [found[0] for name, found in columns.items() if name not in wanted.words]
    last = len(titles) if wanted.words else max(numeric, default=0)
    for separator in (own, *SEPARATORS):
        cells = uncommented(split_one(line, separator), last, len(titles))
        if (
            len(cells) >= len(titles) >= len(_trimmed(cells))
            and all(is_value(cells[i]) or is_missing(cells[i]) for i in numeric)
            and (any(is_value(cells[i]) for i in numeric) or bool(wanted.words))
            and not _are_units(line, titles, separator, wanted)
        ):
            return separator
    return None


def is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _are_units(line: Line, titles: list[str], separator: str, wanted: Wanted) -> bool:
    """Return whether the line is a row of units, judging by the columns that hold numbers."""
    cells = split_one(line, separator)
    if sum(map(bool, cells)) > len(titles) or not all(map(_UNIT.fullmatch, cells)):
        return False
    texts = [found[0] for name, found in wanted.candidates(titles).items() if name in wanted.words]
    return any(not (is_number(c) or is_missing(c)) for i, c in enumerate(cells) if i not in texts)


def _nearest(fitting: list[Header], wanted: Wanted) -> Header:
    """Choose the header nearest to the rows. Of its splittings, that at spaces comes last."""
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
