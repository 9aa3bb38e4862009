"""Progress on standard error: a bar on a terminal, and otherwise an occasional plain line."""

import sys
import time
from contextlib import suppress
from datetime import timedelta
from typing import Self

from pinnsweep.report.wording import counted

FIRST_LINE_SECONDS = 10
LONGEST_SILENCE_SECONDS = 300


def say(message: str) -> None:
    """A terminal that has gone, or a log on a full disk, must not end a night's training."""
    with suppress(OSError):
        print(message, file=sys.stderr, flush=True)


class ProgressBar:
    """Time left is reckoned from the runs' estimated costs, since the longest go first."""

    def __init__(self, runs: int, cost: float) -> None:
        self._runs, self._cost = runs, cost
        self._done, self._spent = 0, 0.0
        self._start = time.monotonic()
        self._next_line: float = FIRST_LINE_SECONDS
        self._bar = None
        if sys.stderr.isatty():
            from rich import progress
            from rich.console import Console

            self._bar = progress.Progress(
                progress.BarColumn(),
                progress.TextColumn("{task.description}"),
                console=Console(stderr=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
            )
            self._task = self._bar.add_task(self._status(), total=cost)

    def __enter__(self) -> Self:
        if self._bar:
            with suppress(OSError):
                self._bar.start()
            self._next_line = 0
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            with suppress(OSError):
                self._bar.stop()

    def advance(self, cost: float) -> None:
        self._done += 1
        self._spent += cost

    def show(self) -> None:
        elapsed = time.monotonic() - self._start
        if elapsed < self._next_line:
            return
        if self._bar:
            self._bar.update(self._task, completed=self._spent, description=self._status())
            with suppress(OSError):
                self._bar.refresh()
            self._next_line = elapsed + 0.1
        else:
            say(self._status())
            self._next_line = elapsed + min(elapsed, LONGEST_SILENCE_SECONDS)

    def _status(self) -> str:
        elapsed = time.monotonic() - self._start
        status = f"{self._done:,} of {counted(self._runs, 'run')} in {_clock(elapsed)}"
        if not self._spent:
            return status
        return f"{status}, about {_clock(elapsed * (self._cost / self._spent - 1))} left"


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=max(0, round(seconds)))).removeprefix("0:")
