"""How a setting is declared, and how a typed value is read against its declaration."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache
from math import inf, isfinite, nan
from typing import Any, NamedTuple, TypeVar

from pinnsweep.support.errors import InputError, suggest

T = TypeVar("T")


class Values(NamedTuple):
    """The values that a setting takes. `parse` returns one in its own type, or else None."""

    parse: Callable[[Any], Any]
    advice: str = ""
    names: tuple[str, ...] = ()  # offered in `--help`, and suggested after a misspelling


@dataclass(frozen=True)
class Setting:
    values: Values
    help: str = ""
    default: Any = None
    words: Mapping[str, Any] = field(default_factory=dict)  # other values, such as `off`
    only_if: tuple[str, Any] | None = None  # it applies only where that key has that value
    hashed: bool = True
    inherited: bool = False  # unless it is typed, the optimiser's file decides it
    elsewhere: tuple[str, ...] = ()  # what other tools call it, for suggestions

    def read(self, key: str, value: Any) -> Any:
        """Return the value in its own type, or raise `InputError` with the fix."""
        if (word := str(value).lower()) in self.words:
            return self.words[word]
        if (found := self.values.parse(value)) is None:
            advice = self.values.advice or suggest(str(value), self.values.names)
            raise InputError(f"{key}={value} is not valid. {advice}")
        return found

    def applies(self, others: Mapping[str, Any]) -> bool:
        return not self.only_if or others.get(self.only_if[0]) == self.only_if[1]


def setting(default: Any, values: Values, help: str, **traits: Any) -> Any:
    """Return a dataclass field that is a setting. `traits` are further fields of `Setting`."""
    return field(default=default, metadata={"setting": Setting(values, help, default, **traits)})


@cache
def declared(*classes: type) -> dict[str, Setting]:
    """Return the settings that these dataclasses declare, by key."""
    members = (member for owner in classes for member in fields(owner))
    return {member.name: member.metadata["setting"] for member in members if member.metadata}


def read(given: Mapping[str, Any], settings: Mapping[str, Setting]) -> dict[str, Any]:
    """Return the entries of `given` that are among the settings and are set, each in its type."""
    present = (key for key in settings if given.get(key) is not None)
    found = {key: settings[key].read(key, given[key]) for key in present}
    return {key: value for key, value in found.items() if value is not None}


def validated(instance: T) -> T:
    """Return a copy with every setting checked, and those that do not apply at their defaults."""
    owner: type = type(instance)
    settings = declared(owner)
    values = read(vars(instance), settings)
    idle = {key: one.default for key, one in settings.items() if not one.applies(values)}
    return replace(instance, **values | idle)  # type: ignore[type-var]


def off(value: Any) -> dict[str, Any]:
    """Return the words that switch a setting off, which all mean `value`."""
    return dict.fromkeys(("off", "none", "false"), value)


def number(holds: Callable[[float], bool], advice: str, kind: type = float) -> Values:
    def parse(value: Any) -> Any:
        try:
            found = float(value) if type(value) in (int, float, str) else nan
        except (ValueError, OverflowError):
            return None
        return kind(found) if isfinite(found) and holds(found) and kind(found) == found else None

    return Values(parse, f"Give {advice}.")


def whole(least: int = 0, most: float = inf) -> Values:
    span = f", {least} or more" if most == inf else f" from {least} to {most:,}"
    return number(lambda value: least <= value <= most, f"a whole number{span}", int)


def one_of(*names: str) -> Values:
    return Values(lambda value: value if value in names else None, names=names)


def matching(pattern: str, advice: str, *names: str) -> Values:
    def parse(value: Any) -> str | None:
        fits = not isinstance(value, list | dict) and re.fullmatch(pattern, str(value))
        return str(value) if fits else None

    return Values(parse, advice, names)


_TRUTH = dict.fromkeys(("true", "yes", "on", "1"), True)
_TRUTH |= dict.fromkeys(("false", "no", "off", "0"), False)

SWITCH = Values(lambda value: _TRUTH.get(str(value).lower()), "Give true or false.")
POSITIVE = number(lambda value: value > 0, "a number above 0, such as 0.5 or 1e-3")
NONNEGATIVE = number(lambda value: value >= 0, "a number, 0 or more, such as 0.5 or 1e-3")
SHARE = number(lambda value: 0 <= value < 1, "a number from 0 up to, but not including, 1")
