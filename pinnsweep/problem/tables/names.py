"""Matches the columns of a file to the names that are asked for."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pinnsweep.support.errors import InputError

_UNIT = re.compile(r"\s*(\([^\[\]]*\)|\[[^\[\]]*\])$")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200c\u200d\u200e\u200f\u2060\u00ad"))


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).translate(_INVISIBLE).strip().strip("'")


def _bare(name: str) -> str:
    """Return a title without its unit and with Greek spelled out: `θ (rad)` is `theta`."""
    return re.sub("[Α-ω]", _spelled, _UNIT.sub("", _plain(name)))


def _spelled(letter: re.Match[str]) -> str:
    word = unicodedata.name(letter[0], "?").split()[-1].replace("LAMDA", "LAMBDA")
    return word.lower() if letter[0].islower() else word.capitalize()


# Exact case comes first, since `t` and `T` can both be there.
_SPELLINGS: tuple[Callable[[str], str], ...] = (_plain, _bare, lambda name: _bare(name).casefold())


@dataclass(frozen=True)
class Wanted:
    """A table must have every `required` column, and one of the `optional` ones if any is named."""

    required: tuple[str, ...]
    optional: tuple[str, ...]

    def candidates(self, titles: Sequence[str]) -> dict[str, list[int]]:
        """Return, for each name among the titles, the positions that match it most closely."""
        found: dict[str, list[int]] = {}
        for spell in _SPELLINGS:
            taken = {position for positions in found.values() for position in positions}
            free = {i: spell(title) for i, title in enumerate(titles) if i not in taken}
            for name in self.required + self.optional:
                positions = [i for i, title in free.items() if title == spell(name)]
                if positions and name not in found:
                    found[name] = positions
        return found

    def lacking(self, titles: Sequence[str]) -> list[str]:
        """Return the reasons why these titles cannot be the header, as phrases."""
        found = self.candidates(titles)
        lacking = [f"'{name}'" for name in self.required if name not in found]
        if self.optional and not any(name in found for name in self.optional):
            lacking.append(" or ".join(f"'{name}'" for name in self.optional))
        return lacking

    def complaint(self, titles: Sequence[str]) -> str:
        shown = ", ".join(repr(title[:30]) for title in titles[:12] if title)
        return (
            f"no column is named {', nor '.join(self.lacking(titles))}; found {shown or 'none'}. "
            "Rename it in the file, or give its name under `columns`."
        )

    def positions(self, titles: Sequence[str]) -> dict[str, int]:
        """Return each name's column, refusing a match that is ambiguous or shared."""
        if self.lacking(titles):
            raise InputError(self.complaint(titles))
        found = self.candidates(titles)
        for name, positions in found.items():
            if len(positions) > 1:
                first, second = (titles[i] for i in positions[:2])
                raise InputError(
                    f"both {first!r} and {second!r} could be the column '{name}'. Rename one."
                )
            if rivals := [other for other in found if other != name and found[other] == positions]:
                raise InputError(
                    f"the column {titles[positions[0]]!r} could be '{name}' or '{rivals[0]}'. "
                    "Spell it exactly as one of them."
                )
        return {name: found[name][0] for name in self.required + self.optional if name in found}
