"""Changes to a problem, from an experiment or the command line, that would go wrong silently."""

import re
from collections.abc import Collection
from typing import Any

from pinnsweep.settings.schema import PROBLEM_KEYS
from pinnsweep.support.errors import InputError, suggest


def refuse_misspelt(
    saved: dict[str, Any], tree: dict[str, Any], declared: Collection[str] = ()
) -> None:
    """Refuse an unknown problem key, or a new constant that is neither used nor `declared`."""
    problem = tree["pde"]
    for key in problem.keys() - saved.keys() - {*PROBLEM_KEYS}:
        raise InputError(f"pde has no key '{key}'. {suggest(str(key), PROBLEM_KEYS)}")
    known = _constants(saved)
    for name in _constants(problem).keys() - known.keys():
        mentioned = re.search(
            rf"\b{re.escape(str(name))}\b(?!':)", repr(tree).replace("\\n", " ")
        )  # not as a key
        if not mentioned and f"pde.constants.{name}" not in declared:
            hint = suggest(str(name), map(str, known)) if known else "Leave it out."
            raise InputError(f"The problem neither has nor uses a constant '{name}'. {hint}")


def refuse_stale_reference(
    saved: dict[str, Any], problem: dict[str, Any], swept: Collection[str] = ()
) -> None:
    """Refuse a changed constant if the reference table stays that of the old value."""
    reference = problem.get("reference")
    if (
        not reference
        or reference == "auto"
        or (isinstance(reference, dict) and "solver" in reference)
    ):
        return
    for name, new in _constants(problem).items():
        if new == _constants(saved).get(name):
            continue
        key = f"pde.constants.{name}"
        follows = f"constants.{name}}}" in str(reference)
        varies = key in swept or "pde.constants" in swept
        if not follows and (varies or reference == saved.get("reference")):
            raise InputError(
                f"{key}={new} changes the problem, but its reference table stays the same and "
                f"would score the wrong solution. Give a table for each value, as in "
                f"'reference: table_${{{key}}}.csv', or drop it with '~pde.reference'."
            )


def _constants(problem: dict[str, Any]) -> dict[str, Any]:
    found = problem.get("constants")
    return found if isinstance(found, dict) else {}
