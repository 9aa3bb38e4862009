"""Find out which neural network solves your differential equation best.

`sweep`, `solve`, `race` and `results` return DataFrames, and `load` a trained network. Each is
imported when first used, since the command line starts here too.
"""

from importlib import import_module
from typing import Any

from pinnsweep.support.errors import InputError

__all__ = ["InputError", "load", "race", "results", "solve", "sweep"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'pinnsweep' has no attribute '{name}'")
    module = "trained.solution" if name == "load" else "api"
    return getattr(import_module(f"pinnsweep.{module}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
