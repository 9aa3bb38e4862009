"""A composed config as typed `Settings`, and back to the flat keys that label a row."""

import json
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

from pinnsweep.nets import names as nets
from pinnsweep.optimizers.names import OPTIMIZERS, check, optimizer_class
from pinnsweep.settings.compose import JobConfig, expand_shape
from pinnsweep.settings.declare import declared, read
from pinnsweep.settings.schema import (
    KEYS,
    LOCAL,
    LOCAL_KEYS,
    NetSettings,
    Resolution,
    Settings,
    Stage,
)
from pinnsweep.settings.yaml_file import shipped
from pinnsweep.support.errors import InputError, about, suggest


@dataclass(frozen=True, eq=False)
class Request:
    """One configuration as it was asked for: `auto` and `budget` are still open."""

    settings: Settings
    typed: dict[str, Any]  # the job's overrides
    reads_seed: bool = False


def build_request(config: JobConfig) -> Request:
    tree, names, files, typed, reads_seed = config
    edited = any(key.startswith("optimizer.") for key in typed)
    with nullcontext() if edited else about(str(files["optimizer"])):
        stages = _stages(tree["optimizer"])
        precise = any(optimizer_class(stage.optimizer).compares_losses for stage in stages)
        inherited: dict[str, Any] = {"dtype": "float64"} if precise else {}
        inherited |= read(tree["optimizer"], declared(Settings))
    options = dict(tree["net"])
    if not isinstance(target := options.pop("_target_", None), str):
        raise InputError(
            f"{files['net']} names no class. Add a line such as '_target_: my_module.MyNet'."
        )
    if target == LOCAL:
        return Request(_local(config, options), typed, reads_seed)
    sizes = read(tree, declared(NetSettings))
    settings = Settings(
        pde=names["pde"],
        problem=tree["pde"],
        problem_file=str(files["pde"]),
        net=nets.check(
            NetSettings(names["net"], target, options, widths=tree.get("widths"), **sizes)
        ),
        optimizer=names["optimizer"],
        stages=tuple(map(check, _overridden(stages, tree))),
        **inherited | read(tree, declared(Settings)),
    )
    return Request(settings, typed, reads_seed)


def _local(config: JobConfig, options: dict[str, Any]) -> Settings:
    """Return the settings of local networks. Keys that do not apply are checked, and dropped."""
    tree, names = config.tree, config.names
    if options:
        raise InputError(f"net={names['net']} has no option '{next(iter(options))}'. Leave it out.")
    given = read(tree | ({"width": None} if tree["width"] == "auto" else {}), KEYS)
    own = {key: given[key] for key in LOCAL_KEYS if key in given}
    fixed: dict[str, Any] = {
        "dtype": "float64",
        "engine": "torch",
        "device": "cpu",
        "uncertainty": "auto",
    }
    sizes: dict[str, Any] = {"width": 0} | {
        key: own.pop(key) for key in declared(NetSettings) if key in own
    }
    return Settings(
        pde=names["pde"],
        problem=tree["pde"],
        problem_file=str(config.files["pde"]),
        net=NetSettings(names["net"], LOCAL, depth=1, **sizes),
        **fixed | own,
    )


def _stages(content: dict[str, Any]) -> list[Stage]:
    """Return the stages of an optimiser's file. A top-level option goes to all that take it."""
    entries = content.get("stages")
    known = {"stages", *declared(Stage), *(key for key, one in KEYS.items() if one.inherited)}
    loose = {key: value for key, value in content.items() if key not in known}
    for key in loose:
        if key not in (options := declared(*map(optimizer_class, OPTIMIZERS))):
            raise InputError(f"An optimiser has no key '{key}'. {suggest(key, {*known, *options})}")
    listed = isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)
    if not entries or not listed:
        raise InputError("Give 'stages:' a list, such as '- {optimizer: adam, steps: 1000}'.")
    stages = []
    for entry in entries:
        if "optimizer" not in entry:
            raise InputError("A stage names no optimiser. Add a key such as 'optimizer: adam'.")
        name, keys = entry["optimizer"], declared(Stage)
        takes = declared(optimizer_class(name))
        own = {key: value for key, value in entry.items() if key not in (*keys, "optimizer")}
        own |= {key: value for key, value in loose.items() if key in takes}
        (usual,) = shipped(f"optimizer/{name}")["stages"]
        stages.append(Stage(name, options=own, **read(usual, keys) | read(entry, keys)))
        check(stages[-1])
    return _overridden(stages, content)


def _overridden(stages: list[Stage], given: dict[str, Any]) -> list[Stage]:
    """Return the stages with the given keys applied.

    `steps` goes to the last stage, and the other keys to the last stage that has a learning rate.
    """
    stages = list(stages)
    for key, value in read(given, declared(Stage)).items():
        index = -1 if key == "steps" else _last_with_rate(stages)
        stages[index] = replace(stages[index], **{key: value})
    return stages


def _last_with_rate(stages: Sequence[Stage]) -> int:
    rated = (i for i, stage in enumerate(stages) if optimizer_class(stage.optimizer).has_rate)
    return max(rated, default=-1)


def labels(request: Request, resolution: Resolution) -> dict[str, Any]:
    """Return every setting as users type it, with None where it does not apply."""
    resolved = resolution.settings
    net, stages, rated = resolved.net, resolved.stages, _last_with_rate(resolved.stages)
    row: dict[str, Any] = {"pde": resolved.pde, "net": net.name}
    row |= {key: getattr(net, key) for key in declared(NetSettings)}
    row["shape"] = "-".join(map(str, net.widths)) if net.widths else request.typed.get("shape")
    row["width"] = None if net.widths else net.width
    row["budget"] = request.settings.net.budget
    row["optimizer"] = resolved.optimizer
    row |= {key: getattr(stages[rated], key) if rated >= 0 else None for key in declared(Stage)}
    row["steps"] = stages[-1].steps
    row |= {key: getattr(resolved, key) for key in declared(Settings)}
    row |= dict.fromkeys(resolution.ignored)
    if net.is_local:
        row |= {key: None for key in ("optimizer", *KEYS) if key in row and key not in LOCAL_KEYS}
        shape = request.typed.get("shape")  # only one of a single layer sets their width
        row |= {"depth": 1, "shape": shape if expand_shape(shape)[1].get("depth") == 1 else None}
    row |= {key: None for key, one in KEYS.items() if not one.applies(row)}
    if {"width", "depth"} <= {*resolution.ignored}:
        row["shape"] = None
    options = {"net": net.options, "optimizer": [key for s in stages for key in s.options]}
    for key, value in request.typed.items():
        group, _, part = key.partition(".")
        if part:
            is_option = group in options and part.partition(".")[0] not in ("stages", *KEYS)
            dropped = (is_option or group == "net") and part not in options[group]
            plain = json.dumps(value) if isinstance(value, list | dict) else value
            row[key] = None if dropped else plain
    return row
