"""One command line: the arguments of the sweep as a whole, and those that make up its jobs."""

import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, TaskFunction
from omegaconf import OmegaConf, open_dict

from pinnsweep.report import expect
from pinnsweep.runner import via_options
from pinnsweep.settings import keys, overrides, sources
from pinnsweep.settings.compose import WHOLE_SWEEP, Composer, assigned, chosen_groups
from pinnsweep.settings.configs import Configs, explained, interpolated
from pinnsweep.settings.overrides import Argument
from pinnsweep.support.errors import InputError, suggest

_SHIM = str(Path(__file__).with_name("shim"))
_PLUGINS = "hydra_plugins.pinnsweep_plugins"
_LAUNCHER = f"{_PLUGINS}.SweepLauncher"
_GRID = f"{_PLUGINS}.GridSweeper"
_BASIC = "hydra._internal.core_plugins."  # Hydra's own sweeper and launcher, which ours replace


class Command:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        typed = [overrides.split(word) for word in words if word not in ("-m", "--multirun")]
        for_hydra = [one for one in typed if one.for_hydra]
        shared = [one for one in typed if _is_shared(one)]
        per_job = [one for one in typed if one not in (*for_hydra, *shared)]

        for one in for_hydra:
            sources.check_hydra_key(one.key)

        groups = chosen_groups(shared)
        configs = Configs(groups, for_hydra)
        self.config = configs.master
        self.context = HydraContext(configs.loader, Callbacks(self.config))
        self.experiment: str | None = self.config.hydra.runtime.choices.get("experiment")
        sweeper: Any = OmegaConf.to_container(self.config.hydra.sweeper)
        self.is_search = not sweeper["_target_"].startswith((_GRID, _BASIC))

        arguments = overrides.combine(self._params(sweeper), per_job)
        self.swept = [one.key for one in arguments if overrides.is_swept(one)]
        if self.is_search:
            _check_search(sweeper, self.swept)
        self.composer = Composer(configs, self.swept)
        # A search must not choose its luckiest seed, so there the seeds repeat each trial.
        seeds = [one for one in arguments if one.key == "seed" and self.is_search]
        self.repeats = overrides.grid(seeds)
        self.arguments = [one for one in arguments if one not in seeds]

        tree = assigned(configs.compose({}).tree, shared)
        self.options = keys.Options(**keys.typed(interpolated(tree, list(keys.OPTIONS))))
        self.expect: dict[str, Any] = tree["expect"] or {}
        expect.parse(self.expect)
        switched_off = [overrides.value(one) for one in shared if one.key == "via"][-1:] == [None]
        file = sources.find(f"via/{groups['via']}") if "via" in groups else None
        via = None if switched_off else tree.get("via")
        self.via = self._other_launcher(via, f"{file}: " if file and not file.is_absolute() else "")

    def _params(self, sweeper: dict[str, Any]) -> dict[str, Any]:
        params = sweeper.get("params") or {}
        where = f"{sources.find(f'experiment/{self.experiment}')}: " if self.experiment else ""
        if sweeper["_target_"] == _GRID and (unknown := sweeper.keys() - {"_target_", "params"}):
            key = min(unknown)
            raise InputError(f"{where}hydra.sweeper has no key '{key}'. {suggest(key, ['params'])}")
        if not isinstance(params, dict):
            raise InputError(f"{where}List the sweep's params one a line, as in 'seed: 0,1,2'.")
        for key in params:
            argument = overrides.split(f"{key}=")
            sources.check_key(argument.key.partition(".")[0], where)
            if _is_shared(argument):
                raise InputError(
                    f"{where}{key} takes one value for the whole sweep. Move it out of params, "
                    "to the top level of the file."
                )
        return params

    def _other_launcher(self, via: dict[str, Any] | None, where: str) -> dict[str, Any] | None:
        """Another launcher would see one job at a time, so ours stays in front, as with `via`."""
        launcher: Any = OmegaConf.to_container(self.config.hydra.launcher)
        if not launcher["_target_"].startswith((_LAUNCHER, _BASIC)):
            if via:
                raise InputError("via and hydra/launcher both choose a launcher. Give only one.")
            via = launcher
        return via_options.checked(via, where) if via else None

    def sweep(self, launch_all: TaskFunction) -> None:
        """Let Hydra's sweeper call `launch_all` with every batch of jobs; a grid is one batch."""
        if _SHIM not in sys.path:
            sys.path.append(_SHIM)
        plugins, ours = Plugins.instance(), import_module(_PLUGINS)
        plugins.register(ours.GridSweeper)
        plugins.register(ours.SweepLauncher)
        with open_dict(self.config.hydra):
            self.config.hydra.launcher = {"_target_": _LAUNCHER}
            if self.is_search:
                self.config.hydra.sweeper.params = {}
            else:
                self.config.hydra.sweeper = {"_target_": _GRID}
        words = [str(argument) for argument in self.arguments]
        launched = False

        def launch(jobs: Sequence[Sequence[str]]) -> Any:
            nonlocal launched
            launched = True
            return launch_all(jobs)

        with explained():
            if self.is_search:  # another sweeper reads Hydra's grammar alone
                OverridesParser.create().parse_overrides(words)
            sweeper = plugins.instantiate_sweeper(
                hydra_context=self.context, task_function=launch, config=self.config
            )
        self.context.callbacks.on_multirun_start(config=self.config, config_name="config")
        try:
            sweeper.sweep(words)
        except Exception as error:
            if launched or not self.is_search:
                raise
            raise InputError(
                f"The search cannot start: {sources.one_line(error)} "
                "Check its intervals, and the keys under hydra.sweeper."
            ) from None
        self.context.callbacks.on_multirun_end(config=self.config, config_name="config")


def _check_search(sweeper: dict[str, Any], swept: Sequence[str]) -> None:
    keys.typed({f"hydra.sweeper.{key}": value for key, value in sweeper.items()}, keys.SEARCH)
    if "maximize" in str(sweeper.get("direction")):
        raise InputError("A trial's score is an error. Use hydra.sweeper.direction=minimize.")
    if "pde" in swept:
        raise InputError("A search over pde would pick the easiest. Run one for each problem.")


def _is_shared(argument: Argument) -> bool:
    return argument.key.partition(".")[0] in WHOLE_SWEEP
