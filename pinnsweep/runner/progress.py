"""Progress on standard error: a bar on a terminal, and otherwise an occasional plain line."""

import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Self

from pinnsweep.report.wording import counted
from pinnsweep.runner.heartbeat import Heartbeat

FIRST_LINE_SECONDS = 10
LONGEST_SILENCE_SECONDS = 300


def say(message: str) -> None:
    """Print to standard error. A closed terminal or a full disk must not end the training."""
    with suppress(OSError):
        print(message, file=sys.stderr, flush=True)


class ProgressBar:
    """Shows a sweep's progress. The time left is estimated from the runs' costs."""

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
                progress.BarColumn(bar_width=12),
                progress.TextColumn("{task.description}"),
                console=Console(stderr=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
            )
            self._task = self._bar.add_task(self.status(), total=cost)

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

    def show(self, beats: Sequence[Heartbeat] = ()) -> None:
        elapsed = time.monotonic() - self._start
        if elapsed < self._next_line:
            return
        if self._bar:
            done, status = self._completed(beats), self.status(beats)
            self._bar.update(self._task, completed=done, description=status)
            with suppress(OSError):
                self._bar.refresh()
            self._next_line = elapsed + 0.1
        else:
            say(self.status(beats))
            self._next_line = elapsed + min(elapsed, LONGEST_SILENCE_SECONDS)

    def status(self, beats: Sequence[Heartbeat] = ()) -> str:
        """Return the count of runs, the time left, and the state of the slowest running run."""
        elapsed = time.monotonic() - self._start
        status = f"{self._done:,} of {counted(self._runs, 'run')} in {_clock(elapsed)}"
        spent = self._completed(beats)
        last = max(beats, key=lambda beat: beat.left or 0, default=None)
        left = last.left if last else None
        if spent and self._done + len(beats) < self._runs:
            left = max(elapsed * (self._cost / spent - 1), left or 0)
        if left is not None:
            status += f", {'up to' if last and last.may_end_early else 'about'} {_clock(left)} left"
        return f"{status}: {last}" if last else status

    def _completed(self, beats: Sequence[Heartbeat]) -> float:
        return self._spent + sum(beat.spent for beat in beats)


class Countdown(ProgressBar):
    """Shows the progress of runs that share a time limit, which is passed as their `cost`."""

    def status(self, beats: Sequence[Heartbeat] = ()) -> str:
        """Return the time left, and the state of the run with the lowest loss."""
        status = f"Up to {_clock(self._cost - self._completed(beats))} left"
        best = min(beats, key=lambda beat: beat.loss, default=None)
        return f"{status}: {best}" if best else status

    def _completed(self, beats: Sequence[Heartbeat]) -> float:
        return time.monotonic() - self._start


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=max(0, round(seconds)))).removeprefix("0:")
