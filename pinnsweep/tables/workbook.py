"""Excel workbooks. A sheet is read as the text table that Excel would save of it."""

import csv
import io
import warnings
import zipfile
from collections import defaultdict
from itertools import islice
from typing import Any

from pinnsweep.support.errors import InputError
from pinnsweep.tables.header import MAX_PREAMBLE, headers_in
from pinnsweep.tables.lines import content_lines
from pinnsweep.tables.names import Wanted
from pinnsweep.tables.rows import UNSAVED

_NEAR = 100  # empty columns beyond this one are left out

Cells = dict[tuple[int, int], Any]  # by row and column, counting from 1


def sheet_as_text(content: bytes, wanted: Wanted, sheet: str | None, mark: str) -> str:
    """Return the sheet that is named, or else the only one with the wanted columns."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and other features
            texts = {title: _text(cells, mark) for title, cells in _sheets(content).items()}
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


def _sheets(content: bytes) -> dict[str, Cells]:
    """Return the cells that hold something. A formula gives the value that was saved with it."""
    from openpyxl import load_workbook  # pandas would read #DIV/0! as a cell left empty

    typed, saved = (
        load_workbook(io.BytesIO(content), read_only=True, data_only=only) for only in (False, True)
    )
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        books = (archive.read(name) for name in archive.namelist() if name.endswith("workbook.xml"))
        asks_to_calculate = any(b'fullCalcOnLoad="1"' in book for book in books)
    sheets = {}
    for page in typed.worksheets:
        cells = {at: cell for at, cell in _cells(page).items() if cell.value is not None}
        values = sheets[page.title] = {at: cell.value for at, cell in cells.items()}
        formulas = [at for at, cell in cells.items() if cell.data_type == "f"]
        results = _cells(saved[page.title]) if formulas else {}
        # XlsxWriter cannot calculate, so it saves 0 with every formula and asks Excel to.
        are_uncalculated = asks_to_calculate and not any(results[at].value for at in formulas)
        for at in formulas:
            values[at], is_text = results[at].value, results[at].data_type == "str"
            if (values[at] is None or are_uncalculated) and not is_text:
                values[at] = UNSAVED + cells[at].coordinate
    return sheets


def _cells(page: Any) -> Cells:
    from openpyxl.cell.read_only import EMPTY_CELL

    page.reset_dimensions()  # some programs state a wrong size, which would hide cells
    return {(c.row, c.column): c for row in page.rows for c in row if c is not EMPTY_CELL}


def _text(cells: Cells, mark: str) -> str:
    """Return one line for each row, so that a message's line is the sheet's row."""

    def spelled(cell: object) -> str:
        if isinstance(cell, float):  # with an exponent, so that 1.234 cannot be 1234
            return f"{cell:.16e}".replace(".", mark)
        return "" if cell is None else " ".join(str(cell).splitlines())

    rows: defaultdict[int, dict[int, Any]] = defaultdict(dict)
    for (row, column), value in cells.items():
        rows[row][column] = value
    used = {column for _, column in cells}
    columns = sorted(used.union(range(1, min(max(used, default=0), _NEAR))))
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        [spelled(rows[row].get(column)) for column in columns] if row in rows else []
        for row in range(1, max(rows, default=0) + 1)
    )
    return text.getvalue()


def _has_header(text: str, wanted: Wanted) -> bool:
    """Return whether a row has the names in cells of their own, and not in a sentence."""
    lines = islice(content_lines(text), MAX_PREAMBLE)
    return any(own == "\t" for line in lines for _, own in headers_in(line, wanted))
