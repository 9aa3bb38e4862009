"""The exceptions for bad input and for a failed CUDA graph, and helpers for their messages."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the cause and the fix; the command exits 2 with no traceback."""


class CaptureFailed(Exception):
    """A step could not be captured as a CUDA graph. A new process can still take it eagerly."""


def suggest(given: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the known name nearest to `given`, or lists them all."""
    names = sorted(known)
    nearest = get_close_matches(given, names, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."


@contextmanager
def about(subject: str, joint: str = ": ") -> Iterator[None]:
    """Prefix the message of any `InputError` with what the mistake was found in."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}{joint}{error}") from None
