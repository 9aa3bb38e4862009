"""YAML as people save it, with errors that name the file and the line."""

import re
from pathlib import Path
from typing import Any

import yaml

from pinnsweep.support.errors import InputError
from pinnsweep.support.text import read_text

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
        """Keys are always text, and appear once."""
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
    "single document": "Keep one document a file.",
}
# A formula whose first sign YAML takes for that of a list or a block of text.
_MISTAKEN_SIGN = re.compile(r"[^:#\n]+: +(- |\|[^-+\s]|\[.*\] *[-+*/^=])")


def read_yaml(path: Path) -> tuple[str, dict[str, Any]]:
    """The file's text, and the mapping that it holds.

    YAML forbids tabs. A file with any is read if the usual tab widths leave it only one meaning.
    """
    text = _as_typed(read_text(path))
    readings, errors = [], []
    for width in (2, 4, 8) if "\t" in text else (0,):
        try:
            readings.append(_parse(text.expandtabs(width), path))
        except InputError as error:
            errors.append(error)
    tab = re.search(r"(?m)^ *\t", text)
    if tab and (not readings or any(_spaced(one) != _spaced(readings[0]) for one in readings)):
        line = text.count("\n", 0, tab.start()) + 1
        if readings or re.search(r"(?m)^\t* ", text):
            raise InputError(
                f"{path}, line {line}: tabs and spaces are both used to indent, so the nesting "
                "is unclear. Indent with spaces only."
            )
    if not readings:
        raise errors[0]
    return text, readings[0]


def _spaced(content: dict[str, Any]) -> list[str]:
    return repr(content).split()


def _as_typed(text: str) -> str:
    """Without what comes along when pasting from a page: odd spaces, and a Markdown fence."""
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
