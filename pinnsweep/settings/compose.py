"""A job's overrides, applied to the composed config, give the values of its settings."""

import re
from collections.abc import Collection, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

from pinnsweep.settings import sources
from pinnsweep.settings.declare import declared
from pinnsweep.settings.hydra_api import Composed, Configs, interpolated, merged
from pinnsweep.settings.overrides import Argument, value
from pinnsweep.settings.problem_edits import refuse_misspelt, refuse_stale_reference
from pinnsweep.settings.schema import DEFAULTS, LOCAL, NetSettings, Options
from pinnsweep.settings.sources import GROUPS
from pinnsweep.settings.yaml_file import read_yaml
from pinnsweep.support.errors import InputError, suggest

WHOLE_SWEEP = ("experiment", "via", "expect", *declared(Options))

# Sections whose keys are declared names. Elsewhere a new key needs no "+": its reader checks it.
_DECLARED = re.compile(r"pde\.(constants|domain|equations|conditions|unknowns|define|region)|via")
_CONTRADICTIONS = (("shape", "width"), ("shape", "depth"), ("shape", "budget"), ("budget", "width"))


class JobConfig(NamedTuple):
    tree: dict[str, Any]
    names: dict[str, str]  # of the chosen pde, net and optimizer
    files: dict[str, Path]  # of the same three
    typed: dict[str, Any]  # the job's overrides
    reads_seed: bool  # a file interpolates ${seed}, so no other seed can share this


class Composer:
    """Composes the jobs of one command. `swept` names the keys that take several values."""

    def __init__(self, configs: Configs, swept: Collection[str]) -> None:
        self._configs, self._swept = configs, swept

    def compose(self, arguments: list[Argument]) -> JobConfig:
        typed = {one.key: value(one) for one in arguments}
        (base, names, saved), sizes = self._with_shape(chosen_groups(arguments), typed)
        tree = assigned(base, [one for one in arguments if not self._is_foreign(one, base)])
        given = {
            key
            for key, default in DEFAULTS.items()
            if tree[key] is not None and (key in typed or tree[key] != default)
        }
        is_local = tree["net"].get("_target_") == LOCAL  # it has one layer, and a budget of its own
        _refuse_contradictions(given - {"budget"} if is_local else given)
        sizes = {} if is_local and sizes.get("depth") != 1 else sizes
        refuse_misspelt(base["pde"], tree, typed)
        for earlier in (saved, base["pde"]):
            refuse_stale_reference(earlier, tree["pde"], self._swept)
        for key in declared(NetSettings):  # a network's file may bring its own defaults
            if (own := tree["net"].pop(key, None)) is not None and key not in given:
                tree[key] = own
        if (sizes or "width" in given) and not is_local:
            tree["budget"] = None
        tree |= sizes
        reads_seed = "${seed}" in repr(tree)
        tree = interpolated(tree, [key for key in tree if key not in WHOLE_SWEEP])
        files = {group: sources.find(f"{group}/{name}") or Path() for group, name in names.items()}
        return JobConfig(tree, names, files, typed, reads_seed)

    def _with_shape(
        self, choices: dict[str, str], typed: dict[str, Any]
    ) -> tuple[Composed, dict[str, Any]]:
        """Compose the groups, and return them with the sizes that `shape` stands for.

        A shape such as `modified:3x26` chooses the network, so it is read before the other keys.
        """
        shape = typed.get("shape", self._configs.compose(choices).tree["shape"])
        net, sizes = expand_shape(shape)
        if net and choices.setdefault("net", sources.choose("net", net)) != net:
            raise InputError(
                f"net={choices['net']} contradicts shape={shape}. "
                "Name the network in only one of them."
            )
        return self._configs.compose(choices), sizes

    def _is_foreign(self, argument: Argument, tree: dict[str, Any]) -> bool:
        """Return whether this option, such as `net.form`, is meant for another swept network."""
        option = argument.key.removeprefix("net.")
        if option == argument.key or option in tree["net"] or argument.prefix:
            return False
        files = (sources.find(f"net/{name}") for name in sources.choices("net"))
        several = "net" in self._swept or "shape" in self._swept
        return several and any(file and option in read_yaml(file)[1] for file in files)


def chosen_groups(arguments: Sequence[Argument]) -> dict[str, str]:
    names = {one.key: value(one) for one in arguments if one.key in GROUPS}
    names |= {group: sources.default_choice(group) for group in names if names[group] is None}
    return {group: sources.choose(group, name) for group, name in names.items() if name is not None}


def assigned(tree: dict[str, Any], arguments: Sequence[Argument]) -> dict[str, Any]:
    """Return a copy of `tree` with the arguments applied, apart from those that choose a group."""
    tree = deepcopy(tree)
    for argument in arguments:
        head, *path = argument.key.split(".")
        sources.check_key(head)
        if head in GROUPS and not path:
            continue
        if head == "via" and "via" not in tree:
            raise InputError(f"{argument} needs a launcher. Add via=slurm.")
        if path and head not in (*sources.OF_A_RUN, "via", "expect"):
            raise InputError(f"{head} has no parts, so {argument} means nothing. Use {head}=VALUE.")
        _assign(tree, [head, *path], argument)
    return tree


def _assign(node: Any, path: list[str], argument: Argument) -> None:
    for depth, name in enumerate(path):
        parent = ".".join(path[:depth])
        key: Any = name
        if isinstance(node, list):
            if not name.isdecimal() or (key := int(name)) >= len(node):
                raise InputError(f"{argument}: {parent} has the entries 0 to {len(node) - 1}.")
        elif key not in node:
            if argument.prefix == "~" or (_DECLARED.fullmatch(parent) and not argument.prefix):
                hint = suggest(name, node) if node else f"Add it with +{argument}."
                raise InputError(f"{argument}: {parent} has no '{name}'. {hint}")
            node[key] = None
        if depth < len(path) - 1:
            if not isinstance(node[key], dict | list):
                node[key] = {"file": node[key]} if _is_table(path[: depth + 1], node[key]) else {}
            node = node[key]
        elif argument.prefix == "~" and depth:
            del node[key]
        else:
            node[key] = merged(node[key], value(argument))


def _is_table(path: list[str], present: Any) -> bool:
    """Return whether this entry is a table's short form: `p.csv` for `{file: p.csv}`."""
    named = path == ["pde", "reference"] or path[:-1] == ["pde", "data"]
    return named and isinstance(present, str)


def expand_shape(shape: Any) -> tuple[str | None, dict[str, Any]]:
    """Return the network that a shape names, if any, and the keys that it stands for."""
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


def _refuse_contradictions(given: Collection[str]) -> None:
    for first, second in _CONTRADICTIONS:
        if first in given and second in given:
            size = "depth" if second == "depth" else "width"
            raise InputError(
                f"{first} and {second} contradict each other: both set the {size}. Leave one out "
                f"(or clear an experiment's with {first}=null or {second}=null)."
            )
