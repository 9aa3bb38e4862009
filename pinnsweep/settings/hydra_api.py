"""The config files of one command, composed by Hydra into plain dictionaries.

This is the only file that uses Hydra's private API.

A full composition takes as long as a short run, nearly all of it for Hydra's own node. That is done
only if something can have changed that node, or a plugin needs it. For each choice of groups, Hydra
only lists the files, and they are merged here.
"""

import builtins
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import CachingConfigRepository
from hydra._internal.defaults_list import create_defaults_list
from hydra._internal.utils import create_config_search_path
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.types import Override, OverrideType, ValueType
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pinnsweep.settings import sources
from pinnsweep.settings.overrides import Argument
from pinnsweep.settings.problem_edits import refuse_misspelt
from pinnsweep.settings.schema import DEFAULTS
from pinnsweep.settings.yaml_file import read_yaml
from pinnsweep.support.errors import InputError, about, suggest

_EXTRAS = {
    "submitit_slurm": "slurm",
    "submitit_local": "slurm",
    "joblib": "joblib",
    "optuna": "optuna",
}


class Composed(NamedTuple):
    tree: dict[str, Any]
    names: dict[str, str]  # the chosen pde, net and optimizer
    problem: dict[str, Any]  # as its own file has it, before an experiment's changes


class ConfSource(ConfigSource):
    """A Hydra config source that looks in the user's `./conf`, and then in ours."""

    @staticmethod
    def scheme() -> str:
        return "pinnsweep"

    def load_config(self, config_path: str) -> ConfigResult:
        file = sources.find(config_path)
        assert file is not None
        text, content = read_yaml(file)
        try:
            header = self._get_header_dict(text)
        except ValueError:  # a comment that only looks like a header
            header = {"package": None}
        if config_path.startswith("experiment/"):
            header["package"] = "_global_"
            with about(str(file)):
                content = sources.experiment(content)
        elif sources.find("config") == file:
            content = DEFAULTS | content
        try:
            return ConfigResult(self.provider, self.full_path(), OmegaConf.create(content), header)
        except (OmegaConfBaseException, RecursionError) as error:
            raise InputError(f"{file}: {one_line(error)} Check each ${{...}} in it.") from None

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return config_path in sources.GROUPS or any(
            place.is_dir() for place in sources.places(config_path)
        )

    def is_config(self, config_path: str) -> bool:
        return sources.find(config_path) is not None

    def list(self, config_path: str, results_filter: ObjectType | None) -> builtins.list[str]:
        return [] if results_filter == ObjectType.GROUP else sources.choices(config_path)


class Configs:
    def __init__(self, shared: Mapping[str, str], for_hydra: Sequence[Argument]) -> None:
        """`shared` holds the choices of `experiment` and `via`."""
        version.setbase("1.3")
        setup_globals()
        Plugins.instance().register(ConfSource)
        self.loader = ConfigLoaderImpl(create_config_search_path("pinnsweep://"))
        self._repository = CachingConfigRepository(self.loader.repository)
        self._shared = {**shared, **{one.key: one.text for one in for_hydra if "/" in one.key}}
        self._composed: dict[str, Composed] = {}
        self._words = [f"{group}={name!r}" for group, name in shared.items() if group != "via"]
        self._words += map(str, for_hydra)

    @property
    def configures_hydra(self) -> bool:
        """Return whether an experiment or a typed key may choose a plugin or a callback."""
        return bool(self._words)

    @cached_property
    def master(self) -> DictConfig:
        words = ["via=[]", *self._words]  # Hydra would refuse our keys beside a launcher's own
        with explained("Check the settings under `hydra`, and each `defaults:` list."):
            return self.loader.load_configuration("config", words, RunMode.MULTIRUN)

    @cached_property
    def context(self) -> HydraContext:
        """Return what Hydra's plugins need."""
        return HydraContext(self.loader, Callbacks(self.master))

    def compose(self, choices: Mapping[str, str]) -> Composed:
        """Return the config for these choices, without Hydra's own node. Do not change it."""
        if repr(choices) not in self._composed:
            with explained():
                self._composed[repr(choices)] = self._compose(choices)
        return self._composed[repr(choices)]

    def _compose(self, choices: Mapping[str, str]) -> Composed:
        overrides = [
            Override(OverrideType.CHANGE, group, ValueType.ELEMENT, name)
            for group, name in {**self._shared, **choices}.items()
        ]
        found = create_defaults_list(self._repository, "config", overrides, True, False)
        tree: dict[str, Any] = {}
        problem: dict[str, Any] = {}
        for entry in found.defaults:
            path, package = str(entry.config_path), entry.package or ""
            if not package.startswith("hydra"):
                content: Any = OmegaConf.to_container(self._repository.load_config(path).config)  # type: ignore[union-attr]
                for part in reversed(package.split(".") if package else ()):
                    content = {part: content}
                content.pop("hydra", None)
                for key in content:
                    sources.check_key(key, f"{sources.find(path)}: ")
                own_stages = path.startswith("experiment/") and "stages" in content.get(
                    "optimizer", ()
                )
                if own_stages and "optimizer" in choices:
                    del content["optimizer"]  # or optimizer=adam would run the experiment's stages
                tree = merged(tree, content)
                if path.startswith("pde/") and isinstance(tree.get("pde"), dict):
                    problem = tree["pde"]
                elif problem and isinstance(content.get("pde"), dict):
                    with about(str(sources.find(path))):
                        refuse_misspelt(problem, tree)
        names = {group: found.overrides.known_choices.get(group) for group in sources.OF_A_RUN}
        for group, name in names.items():
            if not name or not isinstance(tree.get(group), dict) or not tree[group]:
                file = sources.find(f"{group}/{name}")
                raise InputError(f"{file or group}: no {group} is defined here. Fill it in.")
        return Composed(tree, {group: str(name) for group, name in names.items()}, problem)


def merged(first: Any, second: Any) -> Any:
    if not (isinstance(first, dict) and isinstance(second, dict)):
        return second
    return first | {key: merged(first.get(key), entry) for key, entry in second.items()}


def interpolated(tree: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    """Return the entries of `tree` under `keys`, with each `${...}` filled in."""
    found = {key: tree[key] for key in keys}
    if pending := [key for key in keys if "${" in repr(tree[key])]:
        with explained("Check each ${...} in the settings and in the files of ./conf."):
            config = OmegaConf.create(tree)
            for key in pending:
                entry = config[key]
                is_nested = OmegaConf.is_config(entry)
                found[key] = OmegaConf.to_container(entry, resolve=True) if is_nested else entry
    return found


@contextmanager
def explained(advice: str = "") -> Iterator[None]:
    """Turn the errors of Hydra and OmegaConf into an `InputError` of one line."""
    try:
        yield
    except InputError:
        raise
    except MissingConfigException as error:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        if group.startswith("hydra") and name in _EXTRAS:
            fix = f"In pinnsweep's folder, run: pip install '.[{_EXTRAS[name]}]'"
            raise InputError(f"Hydra's {name} plugin is missing. {fix}") from None
        hint = suggest(name, error.options or sources.choices(group))
        raise InputError(f"{one_line(error)} {hint}") from None
    except (HydraException, OmegaConfBaseException, ValueError) as error:
        cause = error if str(error) else error.__cause__ or error
        raise InputError(f"{one_line(cause)} {advice}".strip()) from None


def one_line(error: BaseException) -> str:
    """Return the start of a message from Hydra or OmegaConf, without their lists of paths."""
    lines = str(error).strip().split("\n")
    whole = " ".join(lines[:2]) if lines[0].endswith(":") else lines[0]
    return whole.rstrip(".") + "."
