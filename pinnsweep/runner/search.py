"""Lets one of Hydra's sweepers, such as Optuna's, propose the jobs that our runner trains."""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import RangeSweep
from hydra.core.plugins import Plugins
from omegaconf import open_dict

from pinnsweep.runner.command import Command
from pinnsweep.settings.hydra_api import explained, one_line
from pinnsweep.settings.overrides import Argument, alternatives
from pinnsweep.support.errors import InputError

_SHIM = str(Path(__file__).with_name("shim"))
_PLUGINS = "hydra_plugins.pinnsweep_plugins"


def search(command: Command, score: Callable[[Sequence[Sequence[str]]], list[float]]) -> None:
    """Call `score` with each batch of trials, as lists of overrides."""
    if _SHIM not in sys.path:
        sys.path.append(_SHIM)
    Plugins.instance().register(import_module(_PLUGINS).SearchLauncher)
    with open_dict(command.config.hydra):
        command.config.hydra.launcher = {"_target_": f"{_PLUGINS}.SearchLauncher"}
        command.config.hydra.sweeper.params = {}
    options = command.config.hydra.sweeper
    words = [str(argument) for argument in command.arguments]
    launched = False

    def launch(trials: Sequence[Sequence[str]]) -> list[float]:
        nonlocal launched
        launched = True
        return score(trials)

    with explained():
        parsed = OverridesParser.create().parse_overrides(words)  # a sweeper reads no other grammar
        if "Optuna" in options._target_:
            _check_storage(options.storage)
            on_grid = options.sampler._target_.endswith("GridSampler")
            pairs = zip(command.arguments, parsed, strict=True)
            words = [str(_for_optuna(one, read.value(), on_grid)) for one, read in pairs]
        sweeper = Plugins.instance().instantiate_sweeper(
            hydra_context=command.context, task_function=launch, config=command.config
        )
    try:
        sweeper.sweep(words)
    except Exception as error:
        if launched:
            raise
        raise InputError(
            f"The search cannot start: {one_line(error)} "
            "Check its intervals, and the keys under hydra.sweeper."
        ) from None


def _for_optuna(argument: Argument, value: object, on_grid: bool) -> Argument:
    """Rewrite a range so that Optuna draws the same values as a grid sweep would.

    Its samplers include a range's stop, and its grid sampler can leave out the value before it.
    """
    if not isinstance(value, RangeSweep) or value.shuffle:
        return argument
    steps = value.range()
    values = (
        steps if isinstance(steps, range) else [float(one.text) for one in alternatives(argument)]
    )
    if on_grid or len(values) < 2:
        return argument._replace(
            text=f"choice({','.join(one.text for one in alternatives(argument))})"
        )
    low, high = sorted((values[0], values[-1]))
    return argument._replace(text=f"range({low},{high},{abs(value.step)})")


def _check_storage(storage: object) -> None:
    if storage and not (found := version("sqlalchemy")).startswith("1."):
        raise InputError(
            f"hydra.sweeper.storage needs SQLAlchemy 1.4, as Hydra's sweeper needs Optuna 2, and "
            f"{found} is installed. In pinnsweep's folder, run: pip install '.[optuna]'"
        )
