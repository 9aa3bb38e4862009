"""A job's overrides, applied to the composed config, become its request."""

import re
from collections.abc import Collection, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from pinnsweep.runner.request import Request, build_request, expand_shape
from pinnsweep.settings import keys, sources
from pinnsweep.settings.configs import Composed, Configs, interpolated, merged
from pinnsweep.settings.overrides import Argument, split, value
from pinnsweep.settings.problem_edits import refuse_misspelt, refuse_stale_reference
from pinnsweep.settings.sources import GROUPS
from pinnsweep.settings.yaml_file import read_yaml
from pinnsweep.support.errors import InputError, suggest

WHOLE_SWEEP = ("experiment", "via", "expect", *keys.OPTIONS)

# Sections whose keys are declared names. Elsewhere a new key needs no "+": its reader checks it.
_DECLARED = re.compile(r"pde\.(constants|domain|equations|conditions|unknowns|define|region)|via")


class Composer:
    """Composes the jobs of one command. `swept` names the keys that take several values."""

    def __init__(self, configs: Configs, swept: Collection[str]) -> None:
        self._configs, self._swept = configs, swept
        self._requests: dict[tuple[str, ...], Request] = {}

    def job(self, overrides: Sequence[str]) -> tuple[Request, int]:
        """What a job asks for, and its seed. Jobs that differ only in the seed share a request."""
        seeds = [split(one) for one in overrides if one.startswith("seed=")]
        rest = tuple(one for one in overrides if not one.startswith("seed="))
        seed = keys.typed({"seed": value(seeds[0])}).get("seed", 0) if seeds else None
        request = self._requests.get(rest)
        if request is None or request.reads_seed:
            request = self._requests[rest] = self._request([split(one) for one in overrides])
        return request, request.settings.seed if seed is None else seed

    def _request(self, arguments: list[Argument]) -> Request:
        typed = {one.key: value(one) for one in arguments}
        (base, names, saved), sizes = self._with_shape(chosen_groups(arguments), typed)
        tree = assigned(base, [one for one in arguments if not self._is_foreign(one, base)])
        given = {
            key
            for key, default in sources.defaults().items()
            if tree[key] is not None and (key in typed or tree[key] != default)
        }
        keys.refuse_contradictions(given)
        refuse_misspelt(base["pde"], tree, typed)
        for earlier in (saved, base["pde"]):
            refuse_stale_reference(earlier, tree["pde"], self._swept)
        for key in keys.NET:  # a network's file may bring its own defaults
            if (own := tree["net"].pop(key, None)) is not None and key not in given:
                tree[key] = own
        if sizes or "width" in given:
            tree["budget"] = None
        tree |= sizes
        reads_seed = "${seed}" in repr(tree)
        tree = interpolated(tree, [key for key in tree if key not in WHOLE_SWEEP])
        files = {group: sources.find(f"{group}/{name}") or Path() for group, name in names.items()}
        return build_request(tree, names, files, typed, reads_seed)

    def _with_shape(
        self, choices: dict[str, str], typed: dict[str, Any]
    ) -> tuple[Composed, dict[str, Any]]:
        """A shape such as `modified:3x26` chooses a group, so it comes before the other keys."""
        shape = typed.get("shape", self._configs.compose(choices).tree["shape"])
        net, sizes = expand_shape(shape)
        if net and choices.setdefault("net", sources.choose("net", net)) != net:
            raise InputError(
                f"net={choices['net']} contradicts shape={shape}. "
                "Name the network in only one of them."
            )
        return self._configs.compose(choices), sizes

    def _is_foreign(self, argument: Argument, tree: dict[str, Any]) -> bool:
        """In a sweep over networks, `net.form` is only for those whose file has a `form`."""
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
    """A copy of `tree` with the arguments applied, apart from those that choose a group."""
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
    """`probes: p.csv` is short for `probes: {file: p.csv}`, and can take further keys."""
    named = path == ["pde", "reference"] or path[:-1] == ["pde", "data"]
    return named and isinstance(present, str)
