"""Lets one of Hydra's sweepers, such as Optuna's, propose the jobs that our runner trains."""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from omegaconf import open_dict

from pinnsweep.runner.command import Command
from pinnsweep.settings.hydra_api import explained, one_line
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
    words = [str(argument) for argument in command.arguments]
    launched = False

    def launch(trials: Sequence[Sequence[str]]) -> list[float]:
        nonlocal launched
        launched = True
        return score(trials)

    with explained():
        OverridesParser.create().parse_overrides(words)  # a sweeper reads Hydra's grammar alone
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
