"""The optimisers on offer, and the checking of a stage against its optimiser's class."""

from dataclasses import replace
from importlib import import_module

from pinnsweep.optimizers.base import Optimizer
from pinnsweep.settings.declare import declared, read, validated
from pinnsweep.settings.schema import Stage
from pinnsweep.support.errors import InputError, suggest

# Classes are imported when they are named, since some import SciPy.
OPTIMIZERS = {
    "adam": "adam.Adam",
    "adamw": "adam.AdamW",
    "sgd": "sgd.SGD",
    "soap": "soap.Soap",
    "lbfgs": "lbfgs.LBFGS",
    "ssbroyden": "ssbroyden.SSBroyden",
    "lm": "lm.LevenbergMarquardt",
    "auto": "auto.Auto",
}


def optimizer_class(name: str) -> type[Optimizer]:
    if not isinstance(name, str) or name not in OPTIMIZERS:
        raise InputError(f"Unknown optimiser '{name}'. {suggest(str(name), OPTIMIZERS)}")
    module, _, attribute = OPTIMIZERS[name].partition(".")
    found: type[Optimizer] = getattr(import_module(f"{__package__}.{module}"), attribute)
    return found


def create(stage: Stage) -> Optimizer:
    return optimizer_class(stage.optimizer)(stage, **stage.options)


def check(stage: Stage) -> Stage:
    """Return the stage with every option spelt out, and what does not apply at its default."""
    kind = optimizer_class(stage.optimizer)
    own = declared(kind)
    for key in stage.options.keys() - own.keys():
        known = [*own, *(declared(Stage) if kind.has_rate else ["steps"])]
        raise InputError(f"{stage.optimizer} has no option '{key}'. {suggest(str(key), known)}")
    options = {key: one.default for key, one in own.items()} | read(stage.options, own)
    stage = validated(
        replace(stage, options=options, lr=Stage.lr if stage.lr is None else stage.lr)
    )
    return stage if kind.has_rate else Stage(stage.optimizer, stage.steps, None, options=options)
