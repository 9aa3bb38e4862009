"""The `error` of a table of data: each reading's standard deviation."""

from collections.abc import Mapping
from math import inf
from typing import Any

import numpy as np

from pinnsweep.formulas.scope import Scope
from pinnsweep.formulas.tape import Points
from pinnsweep.formulas.tokens import spelling
from pinnsweep.problem.reading.entries import member, read_number
from pinnsweep.support.errors import InputError, about

_CHOICES = "Give a column of standard deviations, a number such as 0.05, or a share such as 5%."


def noise_columns(entry: Mapping[str, Any]) -> list[str]:
    """Return the names under the entry's `error` and `noise`, which may be those of columns."""
    error, noise = entry.get("error"), entry.get("noise")
    given = [*(error.values() if isinstance(error, Mapping) else [error])]
    given += [spelling(noise)] if isinstance(noise, str) else []
    titles = (one.strip() for one in given if isinstance(one, str) and _number(one) is None)
    return list(dict.fromkeys(filter(None, titles)))


def read_errors(entry: Mapping[str, Any], values: Points, columns: Points, scope: Scope) -> Points:
    """Return the deviation of each reading, for the measured quantities that are given one.

    `error` is one of `columns`, a number, a constant or a share, or maps quantities to these.
    """
    if (given := entry.get("error")) is None:
        return {}
    with about("error"):
        if entry.get("noise") is not None:
            raise InputError("it states the noise, which `noise` would learn. Keep one of the two.")
        if str(entry.get("likelihood") or "gaussian").lower() != "gaussian":
            raise InputError("it belongs to the gaussian likelihood. Remove it.")
        each = given if isinstance(given, Mapping) else dict.fromkeys(values, given)
        named = {member(key, list(values), "a measured column"): one for key, one in each.items()}
        return {k: _deviations(one, k, values[k], columns, scope) for k, one in named.items()}


def _deviations(
    given: object, quantity: str, values: np.ndarray, columns: Points, scope: Scope
) -> np.ndarray:
    if isinstance(given, bool) or not isinstance(given, str | int | float):
        raise InputError(f"it is {given}. {_CHOICES}")
    text = str(given).strip()
    if scope.kinds.get(spelling(text)) == "constant":
        if text in columns:
            raise InputError(f"'{text}' is both a column and a constant. Rename one of them.")
        text = str(read_number(text, scope))
    if text in columns:
        return _positive(columns[text], values, f"column '{text}'", "Fill in each reading's.")
    if (number := _number(text)) is None:
        if spelling(text) in scope.kinds:
            raise InputError(f"'{text}' is a name in the problem, so not an error. {_CHOICES}")
        raise InputError(f"the table has no column '{text}'. {_CHOICES}")
    if not 0 < number < inf:
        raise InputError(f"it is {text}, but a standard deviation must be a number above zero.")
    if not text.endswith("%"):
        return np.full(len(values), number)
    shares = number / 100 * abs(values)
    return _positive(shares, values, f"{text} of '{quantity}'", "Give a column or a number.")


def _number(text: str) -> float | None:
    try:
        return float(text.strip().removesuffix("%"))
    except ValueError:
        return None


def _positive(deviations: np.ndarray, values: np.ndarray, what: str, fix: str) -> np.ndarray:
    if (bad := ~np.isnan(values) & ~(deviations > 0)).any():
        row = int(bad.argmax())
        first = "empty" if np.isnan(deviations[row]) else f"{deviations[row]:g}"
        raise InputError(
            f"{what} is {first} in row {row + 1} of the data, but a standard deviation must be "
            f"above zero. {fix}"
        )
    return deviations
