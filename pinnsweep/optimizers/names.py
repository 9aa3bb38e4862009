"""The optimisers on offer and the settings that each takes. Light enough for any command."""

from dataclasses import dataclass, field, replace
from math import isfinite
from typing import Any

from pinnsweep.settings.schema import Stage
from pinnsweep.support.errors import InputError, suggest


@dataclass(frozen=True)
class Kind:
    target: str  # the class, below pinnsweep.optimizers
    lr: float | None  # the default; None where the method finds its own step length
    options: dict[str, Any] = field(default_factory=dict)
    least_squares: bool = False


_MOMENTS = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8}

OPTIMIZERS = {
    "adam": Kind("adam.Adam", 1e-3, _MOMENTS),
    "adamw": Kind("adam.AdamW", 1e-3, _MOMENTS),
    "sgd": Kind("sgd.SGD", 1e-2, {"momentum": 0.9}),
    "soap": Kind("soap.Soap", 3e-3, {"beta1": 0.95, "beta2": 0.95, "eps": 1e-8, "refresh": 10}),
    "lbfgs": Kind("lbfgs.LBFGS", None, {"history": 50}),
    "ssbroyden": Kind("ssbroyden.SSBroyden", None),
    "lm": Kind(
        "lm.LevenbergMarquardt", None, {"damping": 1e-2, "geodesic": True, "corrections": 8}, True
    ),
}
# What a stage has unless it says otherwise, beyond `Stage`'s own: as in conf/optimizer/.
STAGE_DEFAULTS: dict[str, dict[str, Any]] = {
    "adamw": {"weight_decay": 1e-2},
    "sgd": {"clip": 1.0},
    "soap": {"schedule": "cosine", "warmup": 100},
    "ssbroyden": {"steps": 2000},
    "lm": {"steps": 150},
}
SCHEDULES = ("none", "exponential", "cosine")

_SHARE = (float, lambda v: 0 <= v < 1, "a number from 0 up to, but not including, 1")
_POSITIVE = (float, lambda v: v > 0, "a number above 0")
_SIZE = (float, lambda v: v >= 0, "a number, 0 or more")
_COUNT = (int, lambda v: v >= 1, "a whole number, 1 or more")
_STEPS = (int, lambda v: 0 <= v <= 10**12, "a whole number from 0 to 1e12")
_RULES = {
    "steps": _STEPS,
    "lr": _POSITIVE,
    "warmup": _STEPS,
    "decay_rate": (float, lambda v: 0 < v <= 1, "a number above 0 and at most 1"),
    "decay_steps": _COUNT,
    "clip": _SIZE,
    "weight_decay": _SIZE,
    "beta1": _SHARE,
    "beta2": _SHARE,
    "eps": _POSITIVE,
    "momentum": _SHARE,
    "refresh": _COUNT,
    "history": (int, lambda v: 1 <= v <= 1000, "a whole number from 1 to 1000"),
    "damping": _POSITIVE,
    "geodesic": (bool, lambda v: True, "true or false"),
    "corrections": (int, lambda v: 0 <= v <= 100, "a whole number from 0 to 100"),
}


def check(stage: Stage) -> Stage:
    """The stage with every option spelt out, and with what does not apply at its default."""
    name = stage.optimizer
    if not isinstance(name, str) or name not in OPTIMIZERS:
        raise InputError(f"Unknown optimiser '{name}'. {suggest(str(name), OPTIMIZERS)}")
    if stage.schedule not in SCHEDULES:
        raise InputError(
            f"Unknown schedule '{stage.schedule}'. {suggest(str(stage.schedule), SCHEDULES)}"
        )
    kind = OPTIMIZERS[name]
    keys = [key for key in _RULES if hasattr(stage, key)]
    for key in stage.options:
        if key not in kind.options:
            known = [*kind.options, "steps", *([*keys, "schedule"] if kind.lr else [])]
            raise InputError(f"{name} has no option '{key}'. {suggest(str(key), set(known))}")
    options = {key: _valid(key, value) for key, value in (kind.options | stage.options).items()}
    stage = replace(stage, lr=kind.lr if stage.lr is None else stage.lr)
    values = {key: _valid(key, v) for key in keys if (v := getattr(stage, key)) is not None}
    if kind.lr is None:
        return Stage(name, values["steps"], lr=None, options=options)
    if stage.schedule != "exponential":
        del values["decay_rate"], values["decay_steps"]
    return Stage(name, schedule=stage.schedule, options=options, **values)


def _valid(key: str, value: Any) -> Any:
    kind, holds, expected = _RULES[key]
    is_number = isinstance(value, int | float) and isinstance(value, bool) == (kind is bool)
    if not (is_number and isfinite(value) and kind(value) == value and holds(value)):
        raise InputError(f"{key}={value} is not valid: give {expected}.")
    return kind(value)
