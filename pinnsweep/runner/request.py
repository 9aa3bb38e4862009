"""A composed config as typed `Settings`, and back to the flat keys that label a row."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from pinnsweep.nets import names as nets
from pinnsweep.optimizers import names as optimizers
from pinnsweep.runner.calls import Resolution
from pinnsweep.settings import keys
from pinnsweep.settings.schema import NetSettings, Settings, Stage
from pinnsweep.support.errors import InputError, suggest

_STAGE_FIELDS = [field.name for field in fields(Stage) if field.name != "options"]
_STAGE_OPTIONS = {option for kind in optimizers.OPTIMIZERS.values() for option in kind.options}


@dataclass(frozen=True, eq=False)
class Request:
    """One configuration as it was asked for: `auto` and `budget` are still open."""

    settings: Settings
    typed: dict[str, Any]  # the job's overrides
    reads_seed: bool = False  # a file interpolates ${seed}, so no other seed can share this


def expand_shape(shape: Any) -> tuple[str | None, dict[str, Any]]:
    """The network that a shape names, if any, and the keys that it stands for."""
    if shape is None:
        return None, {}
    match = re.fullmatch(r"(?:(.+):)?(?:([0-9]+)[xX×]([0-9]+)|([0-9]+(?:-[0-9]+)+))", str(shape))
    if not match:
        raise InputError(
            f"shape={shape} is not valid. Give DEPTHxWIDTH as in 3x32, with a network as in "
            "modified:3x26, or each layer's width as in 40-40-20."
        )
    sizes = [int(size) for size in (match[4].split("-") if match[4] else match.group(2, 3))]
    if 0 in sizes:
        raise InputError(f"shape={shape} is not valid. Every number in it must be 1 or more.")
    if not match[4]:
        return match[1], {"depth": sizes[0], "width": sizes[1]}
    widths = tuple(sizes) if len(set(sizes)) > 1 else None
    return match[1], {"depth": len(sizes), "width": max(sizes), "widths": widths}


def build_request(
    tree: dict[str, Any],
    names: dict[str, str],
    files: dict[str, Path],
    typed: dict[str, Any],
    reads_seed: bool,
) -> Request:
    """`names` and `files` are those of the chosen pde, net and optimizer."""
    with _inside(files["optimizer"], typed, "optimizer."):
        stages = _stages(tree["optimizer"])
        searches = any(optimizers.OPTIMIZERS[stage.optimizer].lr is None for stage in stages)
        dtype = tree["optimizer"].get("dtype") or ("float64" if searches else None)
        run = keys.typed({"dtype": dtype})
    settings = Settings(
        pde=names["pde"],
        problem=tree["pde"],
        problem_file=str(files["pde"]),
        net=_net(tree, names["net"], files["net"]),
        optimizer=names["optimizer"],
        stages=_with_overrides(stages, keys.typed(tree, keys.STAGE)),
        **run | keys.typed(tree, keys.RUN),
    )
    return Request(settings, typed, reads_seed)


@contextmanager
def _inside(file: Path, typed: dict[str, Any], prefix: str) -> Iterator[None]:
    """Name the file in an error, unless the command line has changed its content."""
    try:
        yield
    except InputError as error:
        if any(key.startswith(prefix) for key in typed):
            raise
        raise InputError(f"{file}: {error}") from None


def _net(tree: dict[str, Any], name: str, file: Path) -> NetSettings:
    options = dict(tree["net"])
    target = options.pop("_target_", None)
    if not isinstance(target, str):
        raise InputError(f"{file} names no class. Add a line such as '_target_: my_module.MyNet'.")
    values = keys.typed(tree, keys.NET)
    return nets.check(NetSettings(name, target, options, widths=tree.get("widths"), **values))


def _stages(content: dict[str, Any]) -> list[Stage]:
    """The stages of an optimiser's file. An option beside them goes to each stage that takes it."""
    entries = content.get("stages")
    loose = {key: value for key, value in content.items() if key not in ("dtype", "stages")}
    for key in loose.keys() - _STAGE_OPTIONS - keys.STAGE.keys():
        hint = suggest(key, {"dtype", "stages", *_STAGE_OPTIONS})
        raise InputError(f"An optimiser has no key '{key}'. {hint}")
    listed = isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)
    if not entries or not listed:
        raise InputError("Give 'stages:' a list, such as '- {optimizer: adam, steps: 1000}'.")
    stages = []
    for entry in entries:
        options = {key: value for key, value in entry.items() if key not in _STAGE_FIELDS}
        if "optimizer" not in entry:
            raise InputError("A stage names no optimiser. Add a key such as 'optimizer: adam'.")
        defaults = optimizers.STAGE_DEFAULTS.get(str(entry["optimizer"]), {})
        values: dict[str, Any] = {"lr": None, **defaults, **keys.typed(entry, keys.STAGE)}
        stage = Stage(entry["optimizer"], options=options, **values)
        takes = optimizers.check(stage).options
        options |= {key: value for key, value in loose.items() if key in takes}
        stages.append(stage)
    return list(_with_overrides(stages, keys.typed(loose, keys.STAGE), checked=False))


def _with_overrides(
    stages: list[Stage], values: dict[str, Any], checked: bool = True
) -> tuple[Stage, ...]:
    """`steps` sets the last stage, and the other keys the last stage that has a learning rate."""
    stages = list(stages)
    rated = [i for i, stage in enumerate(stages) if optimizers.OPTIMIZERS[stage.optimizer].lr]
    for key, value in values.items():
        index = rated[-1] if rated and key != "steps" else -1
        stages[index] = replace(stages[index], **{key: value})
    return tuple(map(optimizers.check, stages) if checked else stages)


def labels(request: Request, resolution: Resolution) -> dict[str, Any]:
    """Every setting as users type it, with None where it does not apply."""
    resolved = resolution.settings
    net, last = resolved.net, resolved.stages[-1]
    rated = [stage for stage in resolved.stages if stage.lr is not None]
    row: dict[str, Any] = {"pde": resolved.pde, "net": net.name}
    row |= {key: getattr(net, key) for key in keys.NET}
    row["shape"] = "-".join(map(str, net.widths)) if net.widths else request.typed.get("shape")
    row["width"] = None if net.widths else net.width
    row["budget"] = request.settings.net.budget
    row["optimizer"] = resolved.optimizer
    row |= {key: getattr(rated[-1], key) if rated else None for key in keys.STAGE}
    row["steps"] = last.steps
    row |= {key: getattr(resolved, key) for key in keys.RUN}
    row |= dict.fromkeys(resolution.ignored)
    if {"width", "depth"} <= {*resolution.ignored}:
        row["shape"] = None
    if net.embedding != "fourier":
        row["fourier_scale"] = None
    if row["schedule"] != "exponential":
        row["decay_rate"] = row["decay_steps"] = None
    options = {f"net.{key}" for key in net.options}
    options |= {f"optimizer.{key}" for stage in resolved.stages for key in stage.options}
    for key, value in request.typed.items():
        droppable = key.startswith("net.") or key.removeprefix("optimizer.") in _STAGE_OPTIONS
        if "." in key:
            plain = json.dumps(value) if isinstance(value, list | dict) else value
            row[key] = None if droppable and key not in options else plain
    return row
