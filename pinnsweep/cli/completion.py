"""`pinnsweep completion`: what the Tab key offers, read from the settings' declarations."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pinnsweep.cli.arguments import COMMANDS, WITH_SETTINGS, Parser
from pinnsweep.settings import sources
from pinnsweep.settings.schema import DEFAULTS, KEYS
from pinnsweep.settings.yaml_file import read_yaml
from pinnsweep.support.errors import InputError

SCRIPT = "complete -o nospace -o default -C 'pinnsweep completion' pinnsweep"


def run(words: list[str]) -> int:
    if words and "COMP_LINE" in os.environ:  # bash adds the command, the word and the one before
        line = os.environ["COMP_LINE"][: int(os.environ["COMP_POINT"])]
        for found in candidates(line):
            print(found)
        return 0
    description = 'Complete commands, keys and names in bash: eval "$(pinnsweep completion)"'
    Parser("completion", description, reads_store=False).parse(words)
    print(SCRIPT)
    return 0


def candidates(line: str) -> list[str]:
    """Return the completions of the line's last word. Bash starts a new word after "="."""
    *before, word = f"{line}.".split()[1:] or ["."]
    key, equals, text = word[:-1].rpartition("=")
    command = before[0] if before and before[0] in COMMANDS else "sweep"
    typed = dict(one.partition("=")[::2] for one in before)
    sweeps = [path.name for path in Path(typed.get("outputs", "outputs")).glob("sweeps/*")]
    if before[-1:] == ["--from"]:
        names = sources.choices("pde")
    elif command not in WITH_SETTINGS:
        runs = ["best"] if command in ("show", "predict", "export") else []
        takes_one = runs or command in ("report", "check", "remove")
        names = [*runs, *sweeps] if takes_one and not equals else []
    elif equals:
        earlier = text[: text.rfind(",") + 1]
        values = ["best", *sweeps] if key == "start_from" else _values(key)
        return sorted({earlier + one for one in values if (earlier + one).startswith(text)})
    else:
        keys = [*DEFAULTS, *sources.GROUPS, *(_constants(typed.get("pde")) if "." in text else ())]
        names = [*(f"{one}=" for one in keys), *(() if before else COMMANDS)]
    return sorted(one + " " * (one[-1] != "=") for one in names if one.startswith(text))


def _values(key: str) -> Iterable[str]:
    if key in (*sources.GROUPS, "field"):
        return sources.choices(key)
    if key not in KEYS:
        return ()
    setting = KEYS[key]
    if isinstance(setting.default, bool):
        return "true", "false"
    return *setting.values.names, *(word for word in ("auto", "off") if word in setting.words)


def _constants(pde: str | None) -> list[str]:
    with suppress(InputError, KeyError, TypeError):
        if file := sources.find(f"pde/{pde or sources.default_choice('pde')}"):
            return [f"pde.constants.{name}" for name in read_yaml(file)[1]["constants"]]
    return []
