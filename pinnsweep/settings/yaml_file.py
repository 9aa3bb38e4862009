"""YAML as people save it, with errors that name the file and the line."""

import re
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from pinnsweep.support.digest import PACKAGE
from pinnsweep.support.errors import InputError
from pinnsweep.support.text import read_text

OURS = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"

# Plain words are typed as in YAML 1.2: NO stays a gas, 010 is ten, and 1e-3 is a number.
_PLAIN = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]+(_[0-9]+)*",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?|[-+]?\.inf|\.nan",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(f"({p})$")) for tag, p in _PLAIN.items()]
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Construct a mapping whose keys are all text, and refuse a key that is given twice."""
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key is no name", problem_mark=key.start_mark)
            if key.value in seen:
                problem = f"'{key.value}' is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
            if key.value != "<<":
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


_Loader.add_constructor("tag:yaml.org,2002:int", lambda loader, node: int(node.value))

_ADVICE = {
    "given twice": "Remove or rename one.",
    "mapping values are not allowed": "Check the indentation, and quote text that holds ': '.",
    "could not find expected ':'": "Write 'key: value', with a space after the colon.",
    "but got '['": "Inside brackets or braces, put quotes round a formula that holds '['.",
    "single document": "Keep one document a file.",
}
# A formula whose first sign YAML takes for that of a list or a block of text.
_MISTAKEN_SIGN = re.compile(r"[^:#\n]+: +(- |\|[^-+\s]|\[.*\] *[-+*/^=])")


def read_yaml(path: Path) -> tuple[str, dict[str, Any]]:
    """Return the file's text, and the mapping that it holds."""
    text = path.read_text("utf-8") if path.is_relative_to(OURS) else _as_typed(read_text(path))
    return text, _parse(_without_tabs(text, path), path)


def _without_tabs(text: str, path: Path) -> str:
    """Expand tabs, which YAML forbids, unless the nesting could depend on their width."""
    lines = list(re.finditer(r"(?m)^([ \t]*)([^\s#][^#\n]*)", text))
    width = min((len(line[1]) for line in lines if set(line[1]) == {" "}), default=2)
    for above, line in pairwise(lines):
        if above[1].startswith(line[1]) or line[1].startswith(above[1]):
            continue
        outermost = above[1].expandtabs(width) == line[1].expandtabs(width) == " " * width
        if not outermost or above[2].rstrip().endswith(":"):
            number = text.count("\n", 0, line.start()) + 1
            raise InputError(
                f"{path}, line {number}: tabs and spaces are both used to indent, so the nesting "
                "is unclear. Indent with spaces only."
            )
    return text.expandtabs(width)


def _as_typed(text: str) -> str:
    """Remove what comes along when pasting from a page: odd spaces, and a Markdown fence."""
    text = re.sub("[\u00a0\u2000-\u200a\u202f\u3000]", " ", text.replace("\u200b", ""))
    return re.sub(r"\A\s*```\w*$|^```\s*\Z", "", text, flags=re.MULTILINE)


def _parse(text: str, path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark if "expected ':'" in str(error.problem) else error.problem_mark
        advice = [advice for cause, advice in _ADVICE.items() if cause in str(error)]
        if mark and _MISTAKEN_SIGN.match(text, mark.index - mark.column):
            advice.append("Put quotes round a formula that starts with '- ', '|' or '['.")
        advice.append("Check the indentation, brackets and quotes there.")
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise InputError(f"{where}: not valid YAML ({error.problem}). {advice[0]}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: not valid YAML ({cause}). Save it as plain text.") from None
    if content is not None and not isinstance(content, dict):
        raise InputError(f"{path}: expected lines of 'key: value', with a space after the colon.")
    return content or {}


@cache
def shipped(config_path: str) -> dict[str, Any]:
    """Return the content of one of our own configs, whatever the user's folder holds."""
    return read_yaml(OURS / f"{config_path}.yaml")[1]
