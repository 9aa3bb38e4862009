"""The groups and settings for `--help`, read from their declarations."""

import json
import textwrap
from collections.abc import Sequence

from pinnsweep.settings import sources
from pinnsweep.settings.schema import DEFAULTS, KEYS

# What each command that takes settings does, and the keys that matter most to it.
_COMMANDS = {
    "solve": (
        """\
usage: pinnsweep solve KEY=VALUE ...

Try several networks, and give the best solution in the time with an estimate of its error.
It exits 1 if it cannot vouch for one. A setting that you type holds for every network.

  pinnsweep solve pde=burgers time_limit=120""",
        ("time_limit", "field", "workers", "cache", "name", "outputs"),
    ),
    "race": (
        """\
usage: pinnsweep race KEY=VALUE[,VALUE...] ...

Compare every combination, drop the poor ones early, and test the rest on fresh seeds.

  pinnsweep race pde=heat optimizer=lm net=mlp,modified shape=2x16,3x12""",
        ("time_limit", "reference", "workers", "cache", "name", "outputs"),
    ),
    "describe": (
        """\
usage: pinnsweep describe KEY=VALUE[,VALUE...] ... [--figure FILE]

Show how the problem was read, and each configuration's shape, weights and engine. Train nothing.
--figure draws the shape, with the place of each condition in its own colour.

  pinnsweep describe pde=heat net=mlp,modified budget=1000""",
        ("shape", "budget", "points"),
    ),
}


def command_help(command: str) -> str:
    text, keys = _COMMANDS[command]
    problems = _entry("pde", "  ".join(sources.choices("pde")), 24)
    return f"{text}\n\n{problems}\n{settings(keys)}\n\n`pinnsweep --help` lists all settings.\n"


def groups() -> str:
    return "\n".join(_entry(name, "  ".join(sources.choices(name)), 12) for name in sources.GROUPS)


def settings(keys: Sequence[str] = ()) -> str:
    texts = {
        "shape": "DEPTHxWIDTH as in 3x32, or modified:3x26, or 40-40-20",
        **{
            key: ": ".join(filter(None, [s.help, ", ".join(s.values.names)]))
            for key, s in KEYS.items()
        },
        "expect": "what `pinnsweep check` holds the sweep to",
    }
    typed = {key: json.dumps(DEFAULTS[key]).strip('"').removesuffix(".0") for key in texts}
    return "\n".join(_entry(f"{key}={typed[key]}", texts[key], 24) for key in keys or texts)


def _entry(title: str, text: str, width: int) -> str:
    first = f"  {title:{width}}"
    return textwrap.fill(text, 100, initial_indent=first, subsequent_indent=" " * len(first))
