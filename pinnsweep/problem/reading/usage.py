"""Which constants and definitions training uses. The others only score, so they are not hashed."""

from collections.abc import Collection, Mapping
from typing import Any

from pinnsweep.formulas.tokens import names_in, spelling
from pinnsweep.problem.outline import section
from pinnsweep.settings.schema import SCORING_KEYS


def unused_names(content: Mapping[str, Any], measured: Collection[str]) -> tuple[str, ...]:
    """Return the constants and definitions that no term depends on.

    `measured` are the quantities that data have columns of. Any word outside the scoring keys
    counts as a use. That errs towards training again, never towards reusing a wrong run.
    """
    left = section(content, "constants") | section(content, "define")
    skipped = (*SCORING_KEYS, "constants", "define")
    words = {
        *_words(list(measured)),
        *_words([value for key, value in content.items() if key not in skipped]),
    }
    # An integral of a field adds terms to the loss, even if it is only to be shown.
    integrals = (k for k, v in section(content, "define").items() if "integral" in _words(v))
    words |= set(map(spelling, integrals))
    while used := [
        name for name in left if any(f"{w}_".startswith(f"{spelling(name)}_") for w in words)
    ]:
        words = _words([left.pop(name) for name in used])
    return tuple(left)


def _words(entry: Any) -> set[str]:
    if isinstance(entry, Mapping | list):
        return set().union(*map(_words, entry.values() if isinstance(entry, Mapping) else entry))
    return names_in(str(entry))
