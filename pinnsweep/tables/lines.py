"""Lines of a text table: which ones hold cells, and how they split."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

SEPARATORS = ("\t", ";", ",", "|", " ")

# Spreadsheets' errors, such as #DIV/0!, are cells even at the start of a line.
_COMMENT = re.compile(r"\s*(?!#(N/A|NV|[A-Z/0]+[!?])|#{3,}[,;\t])[#%]+\s*")
TRAILING_COMMENT = re.compile(r' +[#%] [^"]*$')
_NO_CELLS = re.compile(r'[\s,;|"]*|[\s,;|+:]*[-=]{3}[-=\s,;|+:]*|```\w*\s*|"?sep=."?[\s,;]*')


class Line(NamedTuple):
    number: int
    text: str  # without the comment sign
    comment: str = ""  # the sign, with the blanks around it

    @property
    def whole(self) -> "Line":
        """Return the line with its comment sign as part of its cells."""
        return Line(self.number, self.comment + self.text)


def content_lines(text: str) -> Iterator[Line]:
    """Yield the lines other than blank rows, rules, code fences and Excel's `sep=` line."""
    for number, found in enumerate(re.finditer(r"^.*$", text, re.MULTILINE), 1):
        if sign := _COMMENT.match(line := found[0]):
            yield Line(number, line[sign.end() :], sign[0])
        elif not _NO_CELLS.fullmatch(line) or line.count('"') % 2:
            yield Line(number, line)


def cells_of(texts: Iterator[str], separator: str) -> Iterator[list[str]]:
    """Yield the cells of each row. A quoted cell may span several texts, and must close."""
    prepared = (_prepared(text, separator) + "\n" for text in texts)
    for cells in csv.reader(prepared, delimiter=separator, skipinitialspace=True, strict=True):
        yield list(map(str.strip, cells))


def split_one(line: Line, separator: str) -> list[str]:
    """Return the cells of a line that may be prose, and so may have stray quotes."""
    try:
        return next(cells_of(iter([line.text]), separator))
    except csv.Error:
        return []


def uncommented(cells: list[str], first: int, width: int) -> list[str]:
    """Return a row without a trailing comment. Before column `first`, # and % are plain text."""
    for position in range(first, len(cells)):
        if comment := TRAILING_COMMENT.search(cells[position]):
            kept = [*cells[:position], cells[position][: comment.start()]]
            return kept + [""] * (width - len(kept))
    return cells


def _prepared(text: str, separator: str) -> str:
    if separator == " ":
        return TRAILING_COMMENT.sub("", text).replace("\t", " ").strip()
    if '"' not in text:
        return text
    return re.sub(rf'" +(?=[{separator}]|$)|" +[#%] [^"]*$', '"', text)
