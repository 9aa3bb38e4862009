"""What SIGINT and SIGTERM do to the command."""

import os
import signal
from collections.abc import Callable
from typing import NoReturn

INTERRUPTED = "Interrupted. Finished runs are kept, and the same command goes on from there.\n"


def handle(handler: Callable[[int, object], None]) -> None:
    signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGTERM, handler)


def leave_at_once(number: int, _: object) -> NoReturn:
    """Exit at once, as nothing needs saving yet. An import could swallow an exception."""
    os.write(2, INTERRUPTED.encode())
    os._exit(128 + number)


def unwind(number: int, _: object) -> NoReturn:
    raise KeyboardInterrupt(number)
