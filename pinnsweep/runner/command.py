"""One command line: the arguments of the sweep as a whole, and those that make up its jobs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from pinnsweep.report import expect
from pinnsweep.runner import via_options
from pinnsweep.runner.parents import Parents, refuse_in_solve
from pinnsweep.runner.request import Request, build_request
from pinnsweep.settings import overrides, sources
from pinnsweep.settings.compose import WHOLE_SWEEP, Composer, assigned, chosen_groups
from pinnsweep.settings.declare import Setting, declared, read, whole
from pinnsweep.settings.hydra_api import Configs, interpolated
from pinnsweep.settings.overrides import Argument
from pinnsweep.settings.schema import KEYS, Options
from pinnsweep.support.errors import InputError, suggest

_GRID = "grid"
_BASIC = ("BasicSweeper", "BasicLauncher")  # Hydra's own, whose work our runner does
_SEARCH = {f"hydra.sweeper.{key}": Setting(whole(1)) for key in ("n_trials", "n_jobs")}


class Command:
    def __init__(self, words: Sequence[str], kind: str = "sweep") -> None:
        self.words, self.kind = list(words), kind
        typed = [overrides.split(word) for word in words if word not in ("-m", "--multirun")]
        for_hydra = [one for one in typed if one.for_hydra]
        shared = [one for one in typed if _is_shared(one)]
        per_job = [one for one in typed if one not in (*for_hydra, *shared)]

        for one in for_hydra:
            sources.check_hydra_key(one.key)

        groups = chosen_groups(shared)
        configs = self._configs = Configs(groups, for_hydra)
        self.configures_hydra = configs.configures_hydra
        self.experiment: str | None = None
        sweeper: Any = {"_target_": _GRID}
        launcher: Any = {"_target_": _BASIC[1]}
        if self.configures_hydra:
            hydra = self.config.hydra
            self.experiment = hydra.runtime.choices.get("experiment")
            sweeper, launcher = map(OmegaConf.to_container, (hydra.sweeper, hydra.launcher))
        self.is_search = not sweeper["_target_"].endswith((_GRID, *_BASIC))

        arguments = overrides.combine(self._params(sweeper), per_job)
        self.swept = [one.key for one in arguments if overrides.is_swept(one)]
        if self.is_search and kind != "sweep":
            raise InputError(
                f"A search chooses its own trials, and cannot be a {kind}. Leave out '{kind}', or "
                "list values in place of the search's experiment."
            )
        if self.is_search:
            _check_search(sweeper, self.swept)
        self._composer = Composer(configs, self.swept)
        self._requests: dict[tuple[str, ...], Request] = {}
        # A search repeats each trial over all the seeds, so that it cannot pick a lucky one. A race
        # chooses its own seeds.
        apart = self.is_search or kind == "race"
        seeds = [one for one in arguments if one.key == "seed" and apart]
        self.repeats = overrides.grid(seeds)
        self.arguments = [one for one in arguments if one not in seeds]

        tree = assigned(configs.compose({}).tree, shared)
        options = Options(**read(interpolated(tree, list(declared(Options))), declared(Options)))
        self.options = replace(options, outputs=str(Path(options.outputs).expanduser()))
        self.parents = Parents(self.words, self.options.outputs)
        self.expect: dict[str, Any] = tree["expect"] or {}
        expect.parse(self.expect)
        switched_off = [overrides.value(one) for one in shared if one.key == "via"][-1:] == [None]
        file = sources.find(f"via/{groups['via']}") if "via" in groups else None
        via = None if switched_off else tree.get("via")
        where = f"{file}: " if file and not file.is_absolute() else ""
        self.via = _other_launcher(launcher, via, where)

    @property
    def config(self) -> DictConfig:
        return self._configs.master

    @property
    def context(self) -> HydraContext:
        return self._configs.context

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

    def job(self, words: Sequence[str]) -> tuple[Request, int]:
        """Return a job's request and seed. Jobs that differ only in the seed share a request."""
        seeds = [overrides.value(overrides.split(w)) for w in words if w.startswith("seed=")]
        rest = tuple(word for word in words if not word.startswith("seed="))
        request = self._requests.get(rest)
        if request is None or request.reads_seed:
            words = [*(() if self.experiment else self.parents.default_problem(rest)), *words]
            request = build_request(self._composer.compose(list(map(overrides.split, words))))
            if self.kind == "solve":
                refuse_in_solve(request.settings)
            request = self._requests[rest] = self.parents.adopt(request)
        return request, KEYS["seed"].read(
            "seed", 0 if seeds[0] is None else seeds[0]
        ) if seeds else request.settings.seed

    def grid(self) -> list[tuple[Request, int]]:
        """Return the job of every combination of values."""
        return [self.job(words) for words in overrides.grid(self.arguments)]


def _other_launcher(
    launcher: dict[str, Any], via: dict[str, Any] | None, where: str
) -> dict[str, Any] | None:
    """Return the options of the launcher that `via` or hydra/launcher chooses, if any."""
    if not launcher["_target_"].endswith(_BASIC):
        if via:
            raise InputError("via and hydra/launcher both choose a launcher. Give only one.")
        via = launcher
    return via_options.checked(via, where) if via else None


def _check_search(sweeper: dict[str, Any], swept: Sequence[str]) -> None:
    read({f"hydra.sweeper.{key}": value for key, value in sweeper.items()}, _SEARCH)
    if "maximize" in str(sweeper.get("direction")):
        raise InputError("A trial's score is an error. Use hydra.sweeper.direction=minimize.")
    if "pde" in swept:
        raise InputError("A search over pde would pick the easiest. Run one for each problem.")


def _is_shared(argument: Argument) -> bool:
    return argument.key.partition(".")[0] in WHOLE_SWEEP
