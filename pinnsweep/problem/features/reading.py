"""The key `features`, and the table that it chooses columns of."""

import unicodedata
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from pinnsweep.formulas.tape import Points
from pinnsweep.problem.outline import check_keys
from pinnsweep.problem.reading.files import column_titles
from pinnsweep.support import limits
from pinnsweep.support.errors import InputError, about
from pinnsweep.tables import read_cases
from pinnsweep.tables.cases import Cases, Selection, check_size
from pinnsweep.tables.numbers import is_missing, is_number, to_numbers

_ENTRY_KEYS = ("file", "columns", "decimal", "header", "sheet", "likelihood", "noise", "holdout")
_FORMS = "Write 'all', a list such as [age, height], or {review: {text: 1000}}."


class FeatureReader:
    """Reads a table's features, and keeps them in `cases`.

    `texts` has the size of each text column's vocabulary, and `classes` the words that each
    field's classes 0, 1, 2 stand for. `dates` has day 0 of each column of dates.
    """

    cases: Cases

    def __init__(self, typed: object) -> None:
        self.numbers: list[str] = []
        self.texts: dict[str, int] = {}
        self.classes: dict[str, list[str]] = {}
        self.dates: dict[str, str] = {}
        self.rest = False
        items = [item.strip() for item in typed.split(",")] if isinstance(typed, str) else typed
        with about("features"):
            for item in items if isinstance(items, list) else [items]:
                self._add(item)
            if not (self.rest or self.numbers or self.texts):
                raise InputError(f"it names no column. {_FORMS}")
            check_size(0, len(self.numbers) + sum(self.texts.values()))

    def _add(self, item: object) -> None:
        if item == "all":
            self.rest = True
        elif isinstance(item, Mapping):
            for name, kind in item.items():
                most = kind.get("text") if isinstance(kind, Mapping) and len(kind) == 1 else None
                if type(most) is not int or most < 1:
                    raise InputError(
                        f"'{name}' needs its number of words, as in {{{name}: {{text: 1000}}}}. "
                        "Columns of numbers go in a list: [age, {review: {text: 1000}}]."
                    )
                self.texts[str(name)] = most
        elif isinstance(item, str | int) and not isinstance(item, bool) and item != "":
            self.numbers.append(str(item))
        else:
            raise InputError(f"{str(item)[:60]!r} is not a column's name. {_FORMS}")

    def read(self, entry: Mapping[str, Any], path: Path, fields: Sequence[str]) -> Points:
        """Return each field's column, with NaN for missing values."""
        check_keys(entry, _ENTRY_KEYS)
        titles = column_titles(entry.get("columns") or {}, fields)
        seen: set[str] = set()
        for title in (*titles.values(), *self.numbers, *self.texts):
            if title in seen:
                raise InputError(f"'{title}' is named twice in `features` and `fields`. Keep one.")
            seen.add(title)
        targets = list(titles.values())
        if str(entry.get("likelihood")).lower() == "categorical":
            selection = Selection(self.numbers, (), [*targets, *self.texts], self.rest)
        else:
            selection = Selection(self.numbers, targets, list(self.texts), self.rest)
        options = {key: entry.get(key) for key in ("decimal", "header", "sheet")}
        cases = self.cases = read_cases(path, selection, origin=self._origin, **options)
        with about(str(path)):
            if not (cases.names or self.texts):
                raise InputError("it has no column beside the fields. Add the features.")
            check_size(0, len(cases.names) + sum(self.texts.values()))
            values = {}
            for name, title in titles.items():
                is_measured = title in cases.measured
                values[name] = cases.measured[title] if is_measured else self._coded(name, title)
                if np.isnan(values[name]).all():
                    raise InputError(f"every cell of '{title}' is empty. Fill in the values.")
        return values

    def _origin(self, name: str, earliest: datetime) -> datetime:
        self.dates[name] = earliest.isoformat()
        return earliest

    def _coded(self, field: str, title: str) -> np.ndarray:
        """Return a column of classes as numbers. Words are numbered in alphabetical order."""
        cells = [unicodedata.normalize("NFKC", cell) for cell in self.cases.words[title]]
        # Among classes, "none" and "-" are answers.
        labels = sorted(c for c in set(cells) if c.lower() in ("none", "-") or not is_missing(c))
        if all(map(is_number, labels)):
            mark = "," if any("," in label for label in labels) else "."
            codes = to_numbers({0: labels}, {0: title}, [0] * len(labels), mark, mark)[0][0]
        else:
            _check_words(title, labels)
            codes, self.classes[field] = np.arange(len(labels)), labels
        known = dict(zip(labels, codes.tolist(), strict=True))
        return np.array([known.get(cell, np.nan) for cell in cells], float)


def _check_words(title: str, labels: Sequence[str]) -> None:
    if not 2 <= len(labels) <= limits.CLASSES:
        raise InputError(
            f"categorical needs 2 to {limits.CLASSES} classes in '{title}', which has "
            f"{len(labels):,}, such as {labels[0][:30]!r}. Check the column, or merge classes."
        )
    spellings: dict[str, str] = {}
    for label in labels:
        if (other := spellings.setdefault(label.casefold().rstrip("."), label)) != label:
            raise InputError(
                f"'{title}' has both {other!r} and {label!r}. Spell one class in one way, or give "
                "two classes different names."
            )
