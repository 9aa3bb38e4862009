"""The type of every plain setting, as users type it.

Networks and optimisers check their own names and options, and the ranges that they depend on.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from math import inf, isfinite, nan
from pathlib import Path
from typing import Any

from pinnsweep.support.errors import InputError, suggest

Rule = Callable[[Any], Any]  # returns the typed value, or raises ValueError with the fix


@dataclass(frozen=True)
class Options:
    """The settings of a sweep as a whole. None of them is part of a run's hash."""

    workers: int | None = None
    stack: int | None = None
    cache: bool = True
    checkpoint_seconds: float = 60.0
    name: str | None = None
    outputs: str = "outputs"


def _numeric(value: Any) -> float:
    """NaN, which fails every comparison, unless it is a finite number, or one in quotes."""
    try:
        number = float(value) if type(value) in (int, float, str) else nan
    except (ValueError, OverflowError):
        return nan
    return number if isfinite(number) else nan


def _whole(least: int = 0, most: float = inf) -> Rule:
    def rule(value: Any) -> int:
        if not (least <= (number := _numeric(value)) <= most and number.is_integer()):
            span = f", {least} or more" if most == inf else f" from {least} to {most:,}"
            raise ValueError(f"Give a whole number{span}.")
        return int(number)

    return rule


def _number(value: Any) -> float:
    if not _numeric(value) >= 0:
        raise ValueError("Give a number, 0 or more, such as 0.5 or 1e-3.")
    return float(value)


def _rate(value: Any) -> float:
    if not _numeric(value) > 0:
        raise ValueError("Give a number above 0, such as 0.5 or 1e-3.")
    return float(value)


def _switch(value: Any) -> bool:
    word = str(value).lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("Give true or false.")
    return word in ("true", "yes", "on", "1")


def _word(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("Give a name; `pinnsweep --help` lists the usual ones.")
    return value


def _one_of(*names: str) -> Rule:
    def rule(value: Any) -> str:
        if value not in names:
            raise ValueError(suggest(str(value), names))
        return str(value)

    return rule


def _device(value: Any) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", str(value)):
        raise ValueError("Choose from: auto, cpu, cuda, cuda:N.")
    return str(value)


def _folder_name(value: Any) -> str:
    if not re.fullmatch(r"[^./\\\0-\x1f][^/\\\0-\x1f]{0,99}", str(value)):
        raise ValueError("Give a folder's name: up to 100 characters, no '/', no '.' in front.")
    return str(value)


def _folder(value: Any) -> str:
    if not str(value) or isinstance(value, list | dict):
        raise ValueError("Give a folder.")
    return str(Path(str(value)).expanduser())


def _or(words: Collection[str], meaning: Any, rule: Rule) -> Rule:
    return lambda value: meaning if str(value).lower() in words else rule(value)


def _or_off(rule: Rule, off: Any = 0) -> Rule:
    return _or(("off", "none", "false"), rule(off), rule)


def _or_auto(rule: Rule) -> Rule:
    return _or(("auto",), None, rule)


NET: dict[str, Rule] = {
    "width": _whole(1),
    "depth": _whole(1),
    "budget": _whole(1),
    "activation": _word,
    "init": _word,
    "embedding": _or_off(_word, "none"),
    "fourier_scale": _rate,
    "factorize": _switch,
    "layer_norm": _switch,
    "dropout": _or_off(_number),
}
STAGE: dict[str, Rule] = {
    "steps": _whole(),
    "lr": _rate,
    "schedule": _or_off(_word, "none"),
    "warmup": _or_off(_whole()),
    "decay_rate": _rate,
    "decay_steps": _whole(1),
    "clip": _or_off(_number),
    "weight_decay": _or_off(_number),
}
RUN: dict[str, Rule] = {
    "dtype": _one_of("float32", "float64"),
    "max_seconds": _or_off(_number),
    "patience": _or_off(_whole()),
    "keep": _one_of("last", "best"),
    "points": _or_auto(_whole(1)),
    "boundary_points": _or_auto(_whole(1)),
    "sampler": _or_auto(_word),
    "resample": _or_auto(_or_off(_whole())),
    "batch": _or_auto(_or_off(_whole())),
    "balance": _or_off(_word, "none"),
    "causal": _or_off(_number),
    "seed": _whole(0, 2**32 - 1),
    "engine": _one_of("auto", "native", "torch"),
    "device": _device,
    "tf32": _switch,
}
OPTIONS: dict[str, Rule] = {
    "workers": _or_auto(_whole(1, 1024)),
    "stack": _or_auto(_or_off(_whole(1, 1024), 1)),
    "cache": _switch,
    "checkpoint_seconds": _rate,
    "name": _folder_name,
    "outputs": _folder,
}
VIA: dict[str, Rule] = {
    "via.tasks": _or_auto(_whole(1)),
    "via.cpus_per_task": _whole(1),
    "via.timeout_min": _whole(1),
}
SEARCH: dict[str, Rule] = {"hydra.sweeper.n_trials": _whole(1), "hydra.sweeper.n_jobs": _whole(1)}
_RULES = NET | STAGE | RUN | OPTIONS

_CONTRADICTIONS = (("shape", "width"), ("shape", "depth"), ("shape", "budget"), ("budget", "width"))


def typed(values: Mapping[str, Any], rules: Mapping[str, Rule] = _RULES) -> dict[str, Any]:
    """Those of `values` that have a rule and are set, each in its own type."""
    found = {}
    for key, rule in rules.items():
        if values.get(key) is not None:
            try:
                found[key] = rule(values[key])
            except ValueError as error:
                raise InputError(f"{key}={values[key]} is not valid. {error}") from None
    return {key: value for key, value in found.items() if value is not None}


def refuse_contradictions(given: Collection[str]) -> None:
    for first, second in _CONTRADICTIONS:
        if first in given and second in given:
            size = "depth" if second == "depth" else "width"
            raise InputError(
                f"{first} and {second} contradict each other: both set the {size}. Leave one out "
                f"(or clear an experiment's with {first}=null or {second}=null)."
            )
