"""Excel workbooks. A sheet is read as the text table that Excel would save of it."""

import csv
import io
import warnings
from collections.abc import Iterable
from itertools import islice
from typing import Any

from pinnsweep.support.errors import InputError
from pinnsweep.tables.header import MAX_PREAMBLE, headers_in
from pinnsweep.tables.lines import content_lines
from pinnsweep.tables.names import Wanted


def sheet_as_text(content: bytes, wanted: Wanted, sheet: str | None, mark: str) -> str:
    """Return the sheet that is named, or else the only one with the wanted columns."""
    from openpyxl import load_workbook  # pandas would read #DIV/0! as a cell left empty

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and other features
            book = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            texts = {page.title: _text(_rows(page), mark) for page in book.worksheets}
    except Exception:  # zip, XML and openpyxl each have their own
        raise InputError("this is not a whole .xlsx file. Save it again, or as CSV.") from None
    if sheet is not None:
        if str(sheet) not in texts:
            raise InputError(f"there is no sheet '{sheet}'. Choose from: {', '.join(texts)}.")
        return texts[str(sheet)]
    filled = [title for title, text in texts.items() if text.strip()]
    fitting = [title for title in filled if _has_header(texts[title], wanted)] or filled
    if len(fitting) > 1:
        raise InputError(
            f"the table could be on the sheet {' or '.join(map(repr, fitting))}. Keep one, or in a "
            f'problem file, add `sheet: "{fitting[0]}"`.'
        )
    return texts[fitting[0]] if fitting else ""


def _rows(page: Any) -> list[tuple[Any, ...]]:
    page.reset_dimensions()  # some programs state a wrong size, which would hide cells
    rows = list(page.values)
    width = max(map(len, rows), default=0)
    return [(*row, *[None] * (width - len(row))) for row in rows]


def _text(rows: Iterable[tuple[Any, ...]], mark: str) -> str:
    """Return one line for each row, so that a message's line is the sheet's row."""

    def spelled(cell: object) -> str:
        if isinstance(cell, float):  # with an exponent, so that 1.234 cannot be 1234
            return f"{cell:.16e}".replace(".", mark)
        return "" if cell is None else " ".join(str(cell).splitlines())

    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(spelled, r) for r in rows)
    return text.getvalue()


def _has_header(text: str, wanted: Wanted) -> bool:
    """Return whether a row has the names in cells of their own, and not in a sentence."""
    lines = islice(content_lines(text), MAX_PREAMBLE)
    return any(own == "\t" for line in lines for _, own in headers_in(line, wanted))
