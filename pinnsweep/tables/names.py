"""Matches the columns of a file to the names that are asked for."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from pinnsweep.support.errors import InputError

_UNIT = re.compile(r"\s*(\([^\[\]]*\)|\[[^\[\]]*\])$")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200c\u200d\u200e\u200f\u2060\u00ad"))
_LONGEST_TITLE = 200  # a longer one is a whole line, split at the wrong separator
# COMSOL writes a column for each value of a parameter or of time, as in `u (m/s) @ t=0.1, Re=100`.
_SETTING = re.compile(r"(\w+) ?= ?([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?![\w.]|,\d)")

# What a letter usually stands for. A title with this meaning makes a match in the wrong case
# ambiguous, as `time` does for the column `T` and the name `t`.
_TIME = "time|zeit|temps|tiempo|dat(e|um)|(second|minute|hour|day|week|month|year)s?$|secs?$"
_MEANINGS = {
    "t": _TIME,
    "T": "temp(?!s)",
    "x": "pos|dist",
    "r": "radi",
    "p": "press|druck",
    "u": "vel|displ",
    "v": "vel",
    "c": "conc",
}


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).translate(_INVISIBLE).strip().strip("'")


@lru_cache(maxsize=2**16)
def _bare(name: str) -> str:
    """Return a title without its unit and with Greek spelled out: `θ (rad)` is `theta`."""
    if len(name) > _LONGEST_TITLE:
        return name
    plain = _plain(name)
    if axis := re.fullmatch("Points[_:]([012])", plain):  # ParaView's coordinates
        return "xyz"[int(axis[1])]
    quantity = plain.partition("@")[0].rstrip() if _settings(name) else plain
    return re.sub("[Α-ω]", _spelled, _UNIT.sub("", quantity))


def _settings(title: str) -> dict[str, float]:
    """Return the values that follow a title's `@`."""
    return {key: float(value) for key, value in _SETTING.findall(title.partition("@")[2])}


def _spelled(letter: re.Match[str]) -> str:
    word = unicodedata.name(letter[0], "?").split()[-1].replace("LAMDA", "LAMBDA")
    return word.lower() if letter[0].islower() else word.capitalize()


# Exact case comes first, since `t` and `T` can both be there.
_SPELLINGS: tuple[Callable[[str], str], ...] = (_plain, _bare, lambda name: _bare(name).casefold())


def _matches(names: Sequence[str], titles: Sequence[str]) -> dict[str, list[int]]:
    """Return, for each name among the titles, the positions that match it most closely."""
    found: dict[str, list[int]] = {}
    for spell in _SPELLINGS:
        taken = {position for positions in found.values() for position in positions}
        free = defaultdict(list)
        for position, title in enumerate(titles):
            if position not in taken and (spelled := spell(title)):
                free[spelled].append(position)
        for name in names:
            # A name with its own `@` asks for just that column.
            may_match = name not in found and (spell is _plain or not _settings(name))
            if may_match and (positions := free.get(spell(name))):
                found[name] = positions
    return found


class Snapshot(NamedTuple):
    """The columns that belong together. COMSOL's files have one such set for each time."""

    positions: dict[str, int]
    constants: dict[str, float]


@dataclass(frozen=True)
class Wanted:
    """A table must have every `required` column, and one of the `optional` ones if any is named."""

    required: tuple[str, ...]
    optional: tuple[str, ...]
    words: tuple[str, ...] = ()  # those of `required` that hold text, where the rest hold numbers

    def candidates(self, titles: Sequence[str]) -> dict[str, list[int]]:
        """Return the closest columns of each name, other than those that follow an `@`."""
        in_titles = set(self._in_titles(titles).values())
        return _matches([n for n in self.required + self.optional if n not in in_titles], titles)

    def _in_titles(self, titles: Sequence[str]) -> dict[str, str]:
        """Return the wanted names that have no column but follow an `@`, by their spelling."""
        keys = list({key: None for title in titles if "@" in title for key in _settings(title)})
        if not keys:
            return {}
        plain = [title for title in titles if not _settings(title)]
        found = _matches(self.required + self.optional, [*plain, *keys])
        quantities = {_bare(title) for title in titles if _settings(title)}
        spellings = {
            name: keys[at[0] - len(plain)] for name, at in found.items() if at[0] >= len(plain)
        }
        return {key: n for n, key in spellings.items() if n == key or _bare(n) not in quantities}

    def lacking(self, titles: Sequence[str]) -> list[str]:
        """Return the reasons why these titles cannot be the header, as phrases."""
        found = {*self.candidates(titles), *self._in_titles(titles).values()}
        lacking = [f"'{name}'" for name in self.required if name not in found]
        if self.optional and not any(name in found for name in self.optional):
            lacking.append(" or ".join(f"'{name}'" for name in self.optional))
        return lacking

    def complaint(self, titles: Sequence[str]) -> str:
        shown = ", ".join(repr(title[:30]) for title in titles[:12] if title)
        return (
            f"no column is named {', nor '.join(self.lacking(titles)[:12])}; "
            f"found {shown or 'none'}. Rename it in the file, or give its name under `columns`."
        )

    def positions(self, titles: Sequence[str]) -> dict[str, int]:
        """Return each name's column, refusing a match that is ambiguous or shared."""
        return self.blocks(titles)[0].positions

    def blocks(self, titles: Sequence[str]) -> list[Snapshot]:
        """Return the columns for each value of the names that follow an `@`, or else one block."""
        if self.lacking(titles):
            raise InputError(self.complaint(titles))
        found, in_titles = self.candidates(titles), self._in_titles(titles)
        _check_owners(found, titles)
        shared: dict[str, int] = {}
        own: defaultdict[tuple[float, ...], dict[str, int]] = defaultdict(dict)
        for name in self.required + self.optional:
            for position in found.get(name, ()):
                settings = _settings(titles[position])
                values = tuple(settings[key] for key in in_titles if key in settings)
                if 0 < len(values) < len(in_titles):
                    raise InputError(
                        f"{titles[position]!r} gives only some of {', '.join(in_titles)}. Give all."
                    )
                columns = own[values] if values else shared
                if (rival := columns.setdefault(name, position)) != position:
                    raise _ambiguous(titles[rival], titles[position], name)
        if in_titles and not own:
            raise InputError(
                f"'{next(iter(in_titles))}' is named only in the titles of columns that are not "
                "asked for. Add a column of its own."
            )
        constants = (dict(zip(in_titles.values(), values, strict=True)) for values in own)
        pairs = zip(own.values(), constants, strict=True)
        return [Snapshot(shared | columns, at) for columns, at in pairs] or [Snapshot(shared, {})]


def _check_owners(found: dict[str, list[int]], titles: Sequence[str]) -> None:
    """Refuse a column that two names match, or whose case is wrong while another may be meant."""
    owners: dict[int, str] = {}
    for name, positions in found.items():
        if (owner := owners.setdefault(positions[0], name)) != name:
            raise InputError(
                f"the column {titles[positions[0]]!r} could be '{owner}' or '{name}'. "
                "Spell it exactly as one of them."
            )
    for name, meaning in _MEANINGS.items():
        if name in found and _bare(title := titles[found[name][0]]) != name:
            for position, other in enumerate(titles):
                if position not in owners and re.match(meaning, _bare(other).casefold()):
                    raise _ambiguous(other, title, name)


def _ambiguous(first: str, second: str, name: str) -> InputError:
    return InputError(
        f"both {first!r} and {second!r} could be the column '{name}'. "
        + ("Rename one." if first == second else "Rename one, or choose one under `columns`.")
    )
