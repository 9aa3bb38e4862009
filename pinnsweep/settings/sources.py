"""Where configs are found: in the user's `./conf` first, then in ours.

Only groups are looked up in `./conf`, so that another project's `config.yaml` there is harmless.
"""

import re
from dataclasses import fields
from pathlib import Path
from typing import Any

from hydra.conf import HydraConf

from pinnsweep.settings.declare import read
from pinnsweep.settings.schema import DEFAULTS, KEYS
from pinnsweep.settings.yaml_file import OURS, shipped
from pinnsweep.support.errors import InputError, suggest

OF_A_RUN = ("pde", "net", "optimizer")
GROUPS = (*OF_A_RUN, "experiment", "via")
_FOLDERS = (*GROUPS, "field")
SUFFIXES = (".yaml", ".yml")

# What other tools call our keys. Suggesting the nearest spelling would mislead for these.
_ELSEWHERE = {
    **{other: key for key, one in KEYS.items() for other in one.elsewhere},
    **dict.fromkeys(("model", "arch", "architecture", "network"), "net"),
    **dict.fromkeys(("problem", "equation"), "pde"),
}


def places(config_path: str) -> list[Path]:
    theirs = [Path("conf", config_path)] if config_path.partition("/")[0] in _FOLDERS else []
    return [*theirs, OURS / config_path]


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if name.endswith(SUFFIXES) else name


def find(config_path: str) -> Path | None:
    """Return the file of a config such as `pde/heat`."""
    for place in places(_stem(config_path)):
        files = [file for end in SUFFIXES if (file := Path(f"{place}{end}")).is_file()]
        if len(files) > 1:
            raise InputError(f"Both {files[0]} and {files[1]} exist. Remove or rename one.")
        if files:
            return files[0]
    return None


def choices(group: str) -> list[str]:
    files = [file for place in places(group) for end in SUFFIXES for file in place.glob(f"*{end}")]
    return sorted({file.stem for file in files})


def choose(group: str, name: Any) -> str:
    """Return the name of a config in `group`, which must exist."""
    name = _stem(str(name))
    if Path(name).is_absolute() or ".." in name or not find(f"{group}/{name}"):
        hint = suggest(Path(name).name, choices(group))
        raise InputError(f"Unknown {group} '{name}'. {hint} Your own files go in ./conf/{group}/.")
    return name


def default_choice(group: str) -> str | None:
    entries = shipped("config")["defaults"]
    return next(entry[group] for entry in entries if isinstance(entry, dict) and group in entry)


def check_hydra_key(key: str) -> None:
    if key in ("hydra.run.dir", "hydra.sweep.dir"):
        raise InputError(f"{key} has no effect here. Use outputs=FOLDER and name=NAME.")
    if key in ("hydra.sweeper", "hydra.launcher"):
        raise InputError(f"{key} holds further keys. Choose one with {key.replace('.', '/')}=NAME.")


def check_key(key: str, where: str = "") -> None:
    if key not in DEFAULTS and key not in GROUPS:
        if key.partition(".")[0] in GROUPS:
            nested = ": ".join(key.split("."))
            raise InputError(f"{where}A file has no dotted keys. Nest '{key}' as {nested}: VALUE.")
        hint = suggest(_ELSEWHERE.get(key.lower(), key.lower()), [*DEFAULTS, *GROUPS])
        hint = hint if hint.startswith("Did") else "`pinnsweep --help` lists them."
        raise InputError(f"{where}Unknown setting '{key}'. {hint}")


def experiment(content: dict[str, Any]) -> dict[str, Any]:
    """Check an experiment's keys, and let `pde: heat` choose a group as on the command line."""
    if not content:
        raise InputError("The experiment is empty. Give it settings, such as 'steps: 1000'.")
    settings = {key: value for key, value in content.items() if key not in ("defaults", "hydra")}
    for key, value in settings.items():
        check_key(key)
        listed = isinstance(value, list) or re.search(r",|^range\(", str(value))
        if listed and key not in ("name", "outputs") and not isinstance(value, dict):
            raise InputError(
                f"{key} has several values. To sweep it, move it under hydra: sweeper: params:."
            )
    read({key: value for key, value in settings.items() if "${" not in str(value)}, KEYS)
    content["hydra"] = _for_hydra(content.get("hydra") or {})
    if not isinstance(content.get("defaults") or [], list):
        raise InputError("Give 'defaults:' a list, such as '- override /pde: heat'.")
    for key, value in settings.items():
        if key in GROUPS and not isinstance(value, dict):
            choice = {f"override /{key}": content.pop(key) and choose(key, value)}
            content["defaults"] = [*(content.get("defaults") or []), choice]
    return content


def _for_hydra(content: Any) -> dict[str, Any]:
    """Return an experiment's `hydra:` block, checked, and without sections that are left empty."""
    if not isinstance(content, dict):
        raise InputError("hydra must hold further keys, as in hydra: sweeper: params:.")
    known = [field.name for field in fields(HydraConf)]
    for key, section in content.items():
        if key not in known:
            raise InputError(f"hydra has no key '{key}'. {suggest(str(key), known)}")
        if isinstance(section, dict):
            for inner in section:
                check_hydra_key(f"hydra.{key}.{inner}")
        elif section is not None:
            check_hydra_key(f"hydra.{key}")
    return {key: section for key, section in content.items() if section is not None}
