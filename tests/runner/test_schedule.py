"""Order, stacks, GPU slots, batches and progress, without training anything."""

import errno
import io
import sys
from dataclasses import replace

import pytest

from pinnsweep.runner import progress, schedule
from pinnsweep.runner.calls import Pending
from pinnsweep.runner.via_batches import pack
from pinnsweep.settings.schema import NetSettings, Options, Resolution, Settings, Stage

NATIVE = Settings("p", {}, engine="native", device="cpu")
TORCH = replace(NATIVE, engine="torch")


def runs(settings, seeds, seconds=1.0):
    resolution = Resolution(settings, (), 1, seconds, 0)
    return [Pending(f"{settings}{seconds}{seed}", seed, resolution) for seed in range(seeds)]


def sizes(pending, **options):
    return [len(one.runs) for one in schedule.assignments(pending, Options(**options))]


def test_the_longest_runs_go_first():
    work = schedule.assignments(
        runs(NATIVE, 2, 1) + runs(NATIVE, 1, 9) + runs(NATIVE, 1, 3), Options()
    )
    assert [one.seconds for one in work] == [9, 3, 1, 1]


def test_only_seeds_and_rates_of_one_shape_share_a_stack():
    faster, wider = (
        replace(TORCH, stages=(Stage(lr=0.1),)),
        replace(TORCH, net=NetSettings(width=9)),
    )
    assert sizes(runs(TORCH, 3) + runs(faster, 2) + runs(wider, 2) + runs(NATIVE, 2)) == [
        5,
        2,
        1,
        1,
    ]
    assert sizes(runs(TORCH, 17)) == sizes(runs(TORCH, 17), workers=9) == [9, 8]
    assert sizes(runs(replace(TORCH, device="cuda"), 17)) == [17]
    assert sizes(runs(TORCH, 3), stack=1) == [1, 1, 1]
    double = runs(replace(TORCH, dtype="float64"), 2)
    assert (sizes(double), sizes(double, stack=8)) == ([1, 1], [2])


def test_batches_are_balanced_and_never_empty():
    work = schedule.assignments(runs(NATIVE, 1, 10) + runs(NATIVE, 20, 1), Options())
    assert [sum(one.seconds for one in batch) for batch in pack(work, 3)] == [10, 10, 10]
    assert len(pack(work[:2], 50)) == 2


def test_without_a_terminal_progress_is_an_occasional_line(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    with progress.ProgressBar(100, 100.0) as shown:
        for second in range(1, 51):
            now[0] = second
            shown.advance(1.0)
            shown.show()
    assert capsys.readouterr().err.splitlines() == [
        "10 of 100 runs in 00:10, about 01:30 left",
        "20 of 100 runs in 00:20, about 01:20 left",
        "40 of 100 runs in 00:40, about 01:00 left",
    ]


def test_a_terminal_gets_a_bar(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with progress.ProgressBar(4, 4.0) as shown:
        shown.advance(1.0)
        shown.show()
    text = capsys.readouterr().err
    assert "━" in text
    assert "1 of 4 runs" in text


@pytest.mark.parametrize("terminal", [False, True])
def test_a_terminal_that_has_gone_stops_nothing(monkeypatch, terminal):
    class Gone(io.StringIO):
        def write(self, text):
            raise OSError(errno.EIO, "Input/output error")

        def isatty(self):
            return terminal

    monkeypatch.setattr(sys, "stderr", Gone())
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "FIRST_LINE_SECONDS", 0)
    with progress.ProgressBar(4, 4.0) as shown:
        shown.advance(1.0)
        shown.show()
        progress.say("a notice")
