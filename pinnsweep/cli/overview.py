"""The groups and settings for `--help`, read from their declarations."""

import json
import textwrap

from pinnsweep.settings import sources
from pinnsweep.settings.schema import DEFAULTS, KEYS


def groups() -> str:
    return "\n".join(_entry(name, "  ".join(sources.choices(name)), 12) for name in sources.GROUPS)


def settings() -> str:
    texts = {
        "shape": "DEPTHxWIDTH as in 3x32, or modified:3x26, or 40-40-20",
        **{
            key: ": ".join(filter(None, [s.help, ", ".join(s.values.names)]))
            for key, s in KEYS.items()
        },
        "expect": "what `pinnsweep check` holds the sweep to",
    }
    typed = {key: json.dumps(DEFAULTS[key]).strip('"').removesuffix(".0") for key in texts}
    return "\n".join(_entry(f"{key}={typed[key]}", text, 24) for key, text in texts.items())


def _entry(title: str, text: str, width: int) -> str:
    first = f"  {title:{width}}"
    return textwrap.fill(text, 100, initial_indent=first, subsequent_indent=" " * len(first))
