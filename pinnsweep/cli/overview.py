"""The groups and settings for `--help`, read from the configs themselves."""

import json
import textwrap
from collections.abc import Iterable

from pinnsweep.nets.names import ACTIVATIONS, EMBEDDINGS, INITS
from pinnsweep.optimizers.names import SCHEDULES
from pinnsweep.settings import sources

_NAMES = {"activation": ACTIVATIONS, "init": INITS, "embedding": EMBEDDINGS, "schedule": SCHEDULES}


def groups() -> str:
    return "\n".join(_lines(group, sources.choices(group)) for group in sources.GROUPS)


def settings() -> str:
    pairs = (f"{key}={json.dumps(value)}" for key, value in sources.defaults().items())
    listing = _lines("", (pair.replace('"', "") for pair in pairs))
    return "\n".join([listing, "", *(_lines(key, names) for key, names in _NAMES.items())])


def _lines(title: str, words: Iterable[str]) -> str:
    first = f"  {title:12}" if title else "  "
    return textwrap.fill(
        "  ".join(words), 100, initial_indent=first, subsequent_indent=" " * len(first)
    )
