"""Lines of a text table: which ones hold cells, and how they split."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pinnsweep.support.errors import InputError

SEPARATORS = ("\t", ";", ",", "|", " ")

# Spreadsheets' errors, such as #DIV/0!, are cells even at the start of a line.
_COMMENT = re.compile(r"\s*(?!#(N/A|NV|[A-Z/0]+[!?])|#{3,}[,;\t])[#%]+\s*")
_TRAILING_COMMENT = re.compile(r' +[#%] [^"]*$')
_NO_CELLS = re.compile(r'[\s,;|"]*|[\s,;|+:]*[-=]{3}[-=\s,;|+:]*|```\w*\s*|"?sep=."?[\s,;]*')


class Line(NamedTuple):
    number: int
    text: str  # without the comment sign
    comment: bool


def content_lines(text: str) -> Iterator[Line]:
    """Yield the lines other than blank rows, rules, code fences and Excel's `sep=` line."""
    for number, line in enumerate(text.split("\n"), 1):
        if sign := _COMMENT.match(line):
            yield Line(number, line[sign.end() :], True)
        elif line.strip() == '"' or not _NO_CELLS.fullmatch(line):
            yield Line(number, line, False)


def split(lines: Sequence[Line], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Return each row's line number and cells. A quoted cell may span several lines."""
    texts = (_prepared(line.text, separator) + "\n" for line in lines)
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=True)
    start = 0
    try:
        for cells in reader:
            # Two stray quotes make one cell of all the rows between them.
            inner = lines[start + 1 : reader.line_num]
            if any(line.text.count(separator) >= len(cells) - 1 > 0 for line in inner):
                raise csv.Error
            yield lines[start].number, [cell.strip() for cell in cells]
            start = reader.line_num
    except csv.Error:
        raise InputError(
            f"line {lines[start].number} has a quote that does not close with its cell. "
            "Close it or remove it."
        ) from None


def split_one(line: Line, separator: str) -> list[str]:
    """Return the cells of a line that may be prose, and so may have stray quotes."""
    try:
        return next(split([line], separator))[1]
    except InputError:
        return []


def _prepared(text: str, separator: str) -> str:
    if "#" in text or "%" in text:
        text = _TRAILING_COMMENT.sub("", text)
    if separator == " ":
        return text.replace("\t", " ").strip()
    return re.sub(rf'" +(?=[{separator}]|$)', '"', text) if '"' in text else text
