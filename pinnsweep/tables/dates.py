"""Columns of dates, as days since an origin. The cells must show the order of day and month."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache

import numpy as np

from pinnsweep.support.errors import InputError
from pinnsweep.tables.numbers import is_missing

Origin = Callable[[str, datetime], datetime]  # a column's day 0, given its name and earliest date

_MONTH = r"[A-Za-z]{3,9}\.?"
_DATE = re.compile(
    rf"(?P<day>\d{{1,4}}(?P<mark>[-/.])\d\d?(?P=mark)\d{{1,4}}"
    rf"|\d{{1,4}}[- ]{_MONTH}[- ]\d{{1,4}}|{_MONTH} \d\d?,? \d{{4}})"
    r"(?:(?:T|,? +)(?P<clock>\d\d?:\d\d(?::\d\d(?:\.\d+)?)?)"
    r" ?(?P<half>[AaPp][Mm])? ?(?P<zone>Z|UTC|[+-]\d\d:?\d\d)?)?"
)
_ORDERS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d"),
    *("%Y %b %d", "%d %b %Y", "%b %d %Y", "%d %b %y"),
)


def is_date(cell: str) -> bool:
    return _DATE.fullmatch(cell) is not None


def holds_dates(cells: Sequence[str]) -> bool:
    return is_date(next((cell for cell in cells if not is_missing(cell)), ""))


def to_days(
    cells: Sequence[str], lines: Sequence[int], name: str, origin: Origin | None
) -> tuple[np.ndarray, str]:
    """Return the days since the origin, or else the earliest date, and a notice that names it."""
    dates: dict[str, int] = {}  # each with its first line
    for cell, line in zip(cells, lines, strict=True):
        dates.setdefault(cell, line)
    readings: dict[str, dict[str, datetime]] = {order: {} for order in _ORDERS}
    for cell, line in dates.items():
        if is_missing(cell):
            continue
        for order in list(readings):
            if moment := _moment(cell, order):
                readings[order][cell] = moment
            else:
                del readings[order]
        if not readings:
            raise InputError(
                f"line {line} has {cell[:40]!r} in column '{name}', which is no date, or not in "
                "the form of those above it. Write every date as in 2020-03-10."
            )
    moments, *others = readings.values()
    for other in others:
        if cell := next((cell for cell in moments if moments[cell] != other[cell]), ""):
            raise InputError(
                f"line {dates[cell]} has {cell!r} in column '{name}', which could be "
                f"{moments[cell]:%d %B %Y} or {other[cell]:%d %B %Y}. Write the dates year first, "
                f"as in {moments[cell]:%Y-%m-%d}."
            )
    if len({moment.tzinfo is None for moment in moments.values()}) > 1:
        raise InputError(f"only some dates in column '{name}' have a time zone. Give all or none.")
    earliest = min(moments.values())
    first = origin(name, earliest) if origin else earliest
    spelled = str(first).removesuffix(" 00:00:00")
    if (first.tzinfo is None) != (earliest.tzinfo is None):
        raise InputError(
            f"the dates in column '{name}' count from {spelled}, but have "
            f"{'a' if earliest.tzinfo else 'no'} time zone. Give one in all files or in none."
        )
    days = {cell: (moment - first) / timedelta(days=1) for cell, moment in moments.items()}
    notice = f"the dates in column '{name}' are read as days since {spelled}."
    return np.array([days.get(cell, np.nan) for cell in cells]), notice


def _moment(cell: str, order: str) -> datetime | None:
    if not (found := _DATE.fullmatch(cell)) or not (day := _day(found["day"], order)):
        return None
    hours, _, rest = (found["clock"] or "0:00").partition(":")
    hour = int(hours)
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].lower() == "pm")
    zone = (found["zone"] or "").replace("UTC", "Z")
    with suppress(ValueError):
        return datetime.fromisoformat(f"{day:%Y-%m-%d}T{hour:02}:{rest}{zone}")
    return None


@lru_cache(maxsize=1024)
def _day(text: str, order: str) -> datetime | None:
    words = (word if word.isdecimal() else word[:3] for word in re.findall(r"\w+", text))
    with suppress(ValueError):
        return datetime.strptime(" ".join(words), order)
    return None
