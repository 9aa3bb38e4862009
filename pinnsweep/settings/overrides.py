"""`KEY=VALUE[,VALUE...]` arguments in Hydra's grammar, and the grid of jobs that they span."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from itertools import islice, product
from math import prod
from typing import Any, NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override
from hydra.errors import HydraException

from pinnsweep.settings.sources import choices
from pinnsweep.support.errors import InputError

MAX_RUNS = 100_000

_FORM = re.compile(r"(\+\+|\+|~)?([\w./@-]+)(?:=(.*))?", re.DOTALL)
_NAMES = ("name", "outputs")  # taken as typed: `name=007` is no number, and a path may hold "="
_parser = cache(OverridesParser.create)


class Argument(NamedTuple):
    prefix: str  # "+" and "++" add a key, and "~" removes one
    key: str
    text: str

    def __str__(self) -> str:
        return f"~{self.key}" if self.prefix == "~" else f"{self.prefix}{self.key}={self.text}"

    @property
    def for_hydra(self) -> bool:
        return self.key.startswith(("hydra.", "hydra/"))


def split(argument: str) -> Argument:
    match = _FORM.fullmatch(argument.strip())
    if not match or (match[3] is None and match[1] != "~"):
        raise InputError(
            f"'{argument}' is not a setting. Type KEY=VALUE or KEY=VALUE,VALUE with no spaces, "
            "or see pinnsweep --help."
        )
    prefix, key = match[1] or "", match[2]
    if prefix != "~" and key.isidentifier():
        prefix = ""  # Hydra's users type +experiment=x and ++seed=1 by habit
    return Argument(prefix, key, (match[3] or "").strip())


def combine(params: Mapping[str, Any], typed: Iterable[Argument]) -> list[Argument]:
    """Return an experiment's sweep parameters, overridden by the typed arguments."""
    saved = [split(f"{key}={_as_text(value)}") for key, value in params.items()]
    return list({argument.key: argument for argument in (*saved, *typed)}.values())


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_as_text, value))
    return value if isinstance(value, str) else json.dumps(value)


def is_swept(argument: Argument) -> bool:
    parsed = _parse(argument)
    return parsed is not None and parsed.is_sweep_override()


def value(argument: Argument) -> Any:
    """Return the value of an argument, which must not be swept."""
    if argument.prefix == "~":
        return None
    if argument.key == "seed" and argument.text.isascii() and argument.text.isdecimal():
        return int(argument.text)  # the grammar takes a millisecond, and seeds come in thousands
    parsed = _parse(argument)
    if parsed is None:
        return None if argument.text == "null" else argument.text
    if parsed.is_sweep_override():
        raise InputError(
            f"{argument}: {argument.key} takes one value for the whole sweep. "
            "Run one command for each; `pinnsweep report` can merge them."
        )
    return parsed.value()


def alternatives(argument: Argument) -> list[Argument]:
    """Return one argument for each value of a swept argument."""
    parsed = _parse(argument)
    if parsed is None or not parsed.is_sweep_override():
        return [argument]
    if not parsed.is_discrete_sweep():
        raise InputError(
            f"{argument}: an interval needs a search, as in experiment=search. "
            "For a grid, list the values or use range(START,STOP,STEP)."
        )
    sweep = parsed.value()
    if isinstance(sweep, Glob):
        texts = sweep.filter(choices(argument.key))
    else:
        try:
            texts = list(islice(parsed.sweep_string_iterator(), MAX_RUNS + 1))
        except (HydraException, ValueError):
            texts = []
    if not texts:
        raise InputError(f"{argument} gives no values. Give at least one.")
    if len(texts) > MAX_RUNS:
        raise _too_many(f"{argument} gives more than {MAX_RUNS:,} values")
    return [argument._replace(text=text) for text in texts]


def grid(arguments: Iterable[Argument]) -> list[tuple[str, ...]]:
    """Return every combination of values, with the last argument changing fastest."""
    axes = [[str(one) for one in alternatives(argument)] for argument in arguments]
    if (runs := prod(map(len, axes))) > MAX_RUNS:
        raise _too_many(f"This sweep has {runs:,} runs")
    return list(product(*axes))


def _too_many(cause: str) -> InputError:
    return InputError(
        f"{cause}, and the limit is {MAX_RUNS:,} runs a sweep. Sweep fewer values, or split it: "
        "`pinnsweep report` merges sweeps."
    )


@lru_cache(maxsize=1024)
def _parse(argument: Argument) -> Override | None:
    """Parse an argument with Hydra's grammar. Return None for a name or a formula, kept as text."""
    text = argument.text
    if argument.prefix == "~" or (argument.key in _NAMES and not text.startswith(("'", '"'))):
        return None
    if not text:
        raise InputError(f"{argument} has no value. Give one, with no space after the '='.")
    if argument.key == "start_from" and text != "null" and not re.search(r"['\"]", text):
        text = ",".join(f"'{name}'" for name in text.split(","))  # a hash such as 12e4 is no number
    if re.fullmatch(r"(0|[1-9]\d*)(,\d+)*,0\d+(,\d+)*", text):
        raise InputError(
            f"{argument} would be a list of values, since a comma separates them. "
            "Type one number without commas, as in 10000 or 0.05."
        )
    # sort() and shuffle() expand a range while it is parsed, before it could be counted.
    if re.search(r"(sort|shuffle)\(.*range\(.*(\d{7}|\de\+?\d)", text):
        raise _too_many(f"{argument} may give too many values")
    text = text.replace("−", "-").replace("×", "x" if argument.key == "shape" else "*")
    try:
        return _parser().parse_override(f"key={text}")
    except (HydraException, RecursionError):
        if argument.key.startswith("pde.") or not re.search(r"[,()\[\]{}'\"]", text):
            return None
        raise InputError(
            f"Cannot read {argument}. Separate values by commas with no spaces, as in "
            "seed=0,1,2, or give a range, as in 'seed=range(10)'."
        ) from None
