"""Tables with a case in each row: any number of features, with classes and text beside them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pinnsweep.support import limits
from pinnsweep.support.errors import InputError
from pinnsweep.tables.array_files import Arrays
from pinnsweep.tables.names import Wanted
from pinnsweep.tables.numbers import is_missing, is_number
from pinnsweep.tables.rows import TextOptions, TextTable

BLOCK_CELLS = 2**18  # of a text table, which are converted at a time


class Selection(NamedTuple):
    """The titles of the columns to read."""

    features: Sequence[str]  # with a number in every row
    measured: Sequence[str] = ()  # numbers, with NaN in gaps
    words: Sequence[str] = ()
    rest: bool = False  # every other column is a feature too

    def positions(self, titles: Sequence[str]) -> tuple[dict[str, int], dict[str, int]]:
        """Return the column of each feature, and of each other title."""
        found = self.wanted.positions(titles)
        features = {name: found.pop(name) for name in self.features}
        taken = {*features.values(), *found.values()}
        for position, title in enumerate(titles if self.rest else ()):
            unread = title and position not in taken
            if unread and (title in found or features.setdefault(title, position) != position):
                raise InputError(f"two columns are named {title!r}. Rename one.")
        return features, found

    @property
    def wanted(self) -> Wanted:
        return Wanted((*self.measured, *self.words, *self.features), (), tuple(self.words))


class Cases(NamedTuple):
    matrix: np.ndarray  # [rows, numeric features]
    names: list[str]  # of its columns
    sources: list[str]  # the file's columns or arrays that they come from
    measured: dict[str, np.ndarray]
    words: dict[str, list[str]]


def check_size(rows: int, columns: int) -> None:
    sizes = (
        (rows, limits.ROWS, "rows"),
        (columns, limits.FEATURES, "features"),
        (rows * columns, limits.CELLS, "numbers"),
    )
    for size, limit, noun in sizes:
        if size > limit:
            raise InputError(f"it has {size:,} {noun}, and the limit is {limit:,}. Keep fewer.")


def check_file(path: Path) -> None:
    if (size := path.stat().st_size) > limits.TABLE_BYTES:
        raise InputError(
            f"it has {size / 1e9:.1f} GB, and the limit is {limits.TABLE_BYTES / 1e9:g} GB. Keep "
            "fewer rows."
        )


def narrowed(numbers: np.ndarray) -> np.ndarray:
    """Return the same values as bytes or in float32, if either holds them exactly."""
    for dtype in (np.uint8, np.float32):
        with np.errstate(all="ignore"):
            if (narrow := numbers.astype(dtype, copy=False)) is numbers or (
                narrow == numbers
            ).all():
                return narrow
    return numbers.astype(float, copy=False)


def text_cases(text: str, selection: Selection, options: TextOptions) -> Cases:
    table = TextTable(text, selection.wanted, options)
    features, others = selection.positions(table.layout.titles)
    quoted = '"' in text  # then a row may take several lines
    check_size(0 if quoted else text.count("\n") - table.layout.start + 1, len(features))
    numeric = features | {name: others[name] for name in selection.measured}
    names = {position: name for name, position in numeric.items()}
    words: dict[str, list[str]] = {name: [] for name in selection.words}
    parts, measured, count = [], [], 0
    for lines, numbers, texts in table.blocks(
        names,
        {others[name]: name for name in words},
        BLOCK_CELLS // len(table.layout.titles) + 1,
        labelled=0 not in names,
        check=lambda cells: _refuse_words(cells, names, selection),
    ):
        check_size(count := count + len(lines), len(features))
        block = np.array([numbers[at] for at in names]).reshape(len(names), len(lines)).T
        for row, column in np.argwhere(np.isnan(block[:, : len(features)]))[:1]:
            raise InputError(
                f"line {lines[row]} has no number in column '{list(features)[column]}'. Fill it "
                "in, remove the line, or leave the column out of `features`."
            )
        parts.append(narrowed(np.ascontiguousarray(block[:, : len(features)])))
        measured.append(block[:, len(features) :].copy())
        for name, found in words.items():
            found += texts[others[name]]
    if not parts:
        raise table.no_rows()
    values = dict(zip(selection.measured, np.concatenate(measured).T, strict=True))
    return Cases(np.concatenate(parts), list(features), list(features), values, words)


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


def array_cases(arrays: Arrays, selection: Selection) -> Cases:
    """Return the cases in arrays whose first axis is the row. Other axes are flattened."""
    titles = list(arrays)
    features, others = selection.positions(titles)
    found: dict[str, np.ndarray] = {}
    rows = width = 0
    for name, position in (others | features).items():
        array = arrays[titles[position]]()
        if array.dtype.kind not in ("biufUS" if name in selection.words else "biuf"):
            raise InputError(
                f"'{name}' is not an array of numbers. Save words with astype(str), and read them "
                "as classes or as text."
            )
        if not array.ndim or not array.size:
            raise InputError(f"'{name}' has no rows. List the arrays to use under `features`.")
        if len(array) != (rows := rows or len(array)):
            raise InputError(
                f"'{name}' has {len(array):,} rows, but '{next(iter(found))}' has {rows:,}. Give "
                "each array its rows along the first axis, or list those to use under `features`."
            )
        if name in others and array.size != rows:
            raise InputError(
                f"'{name}' has the shape {list(array.shape)}, but needs one value for each row. "
                "Turn one-hot classes into numbers with argmax."
            )
        found[name] = array.reshape(rows, -1)
        check_size(rows, width := width + array.size // rows * (name in features))
        if array.dtype.kind == "f":
            bad = np.isinf(found[name]) if name in others else ~np.isfinite(found[name])
            if bad.any():
                raise InputError(
                    f"'{name}' is not a finite number at index {bad.any(axis=1).argmax()}. Fill it "
                    "in, or remove that row."
                )
    blocks = [narrowed(found.pop(name)) for name in features] or [np.empty((rows, 0), np.uint8)]
    names = [
        f"{name}.{i}" if block.shape[1] > 1 else name
        for name, block in zip(features, blocks, strict=False)
        for i in range(block.shape[1])
    ]
    return Cases(
        np.ascontiguousarray(blocks[0]) if len(blocks) == 1 else np.hstack(blocks),
        names,
        list(features),
        {name: found[name].ravel().astype(float) for name in selection.measured},
        {name: list(map(_word, found[name].ravel().tolist())) for name in selection.words},
    )


def _word(value: object) -> str:
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()
