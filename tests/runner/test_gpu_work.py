"""How runs for a GPU are handed out, with a stand-in for the pool of workers."""

from dataclasses import replace
from unittest.mock import Mock

import pytest

from pinnsweep.backends.torch import devices
from pinnsweep.runner import schedule, worker
from pinnsweep.runner.calls import Assignment, Call, Failure, Pending
from pinnsweep.settings.schema import Options, Resolution, Settings
from pinnsweep.support import machine
from pinnsweep.support.errors import CaptureFailed

SMALL = Settings("p", {}, engine="native", device="cpu")
LARGE = replace(SMALL, engine="torch", device="cuda")


def runs(settings, seeds):
    resolution = Resolution(settings, (), 1, 1.0, 0)
    return [Pending(f"{settings.device}{seed}", seed, resolution) for seed in range(seeds)]


def handed_out(pending, outcome=lambda assignment: None):
    """Return the slots, and the assignments in the order that they were tried."""
    places, tried = [], []

    def run(queues, slots, tick):
        places.extend(slots)
        while queue := next(filter(None, queues.values()), None):
            call = queue.popleft()
            tried.append(call.argument)
            yield call, outcome(call.argument) or [one.run for one in call.argument.runs]

    pool = Mock(run=run, map=Mock(return_value=[1]))
    assert schedule.train(schedule.assignments(pending, Options()), pool, None) == 0
    return places, tried


@pytest.mark.parametrize(("small", "workers", "threads"), [(40, 15, 1), (3, 3, 5)])
def test_small_runs_take_the_cores_that_a_gpu_leaves(small, workers, threads, monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 16)
    monkeypatch.setattr(machine, "workers", lambda memory: 16)
    places, tried = handed_out(runs(SMALL, small) + runs(LARGE, 4))
    assert [slot.gpu for slot in places] == [None] * workers + [0]
    assert {one.threads for one in tried} == {threads}


def test_after_a_failed_capture_the_whole_stack_is_tried_eagerly(monkeypatch, capsys):
    def train(assignment):
        raise CaptureFailed("not permitted")

    monkeypatch.setitem(worker.FUNCTIONS, "train", train)
    connection = Mock(recv=Mock(side_effect=[(Call("train", None), None), EOFError]))
    with monkeypatch.context() as patch:  # what a worker changes in its process
        patch.setattr(worker, "sys", Mock())
        patch.setattr(worker, "faulthandler", Mock())
        worker.serve(connection)
    (failure,) = connection.send.call_args.args
    assert isinstance(failure, Failure)  # at which the pool ends the worker

    _, tried = handed_out(runs(LARGE, 4), lambda one: None if one.eager else failure)
    assert [(len(one.runs), one.eager, one.failures) for one in tried] == [(4, 0, 0), (4, 1, 0)]
    assert "takes the steps eagerly: not permitted" in capsys.readouterr().err


def test_a_worker_that_is_told_so_captures_nothing(monkeypatch, tmp_path):
    monkeypatch.setattr(devices, "_capturing", True)
    monkeypatch.setattr(worker, "_require_unchanged", Mock(side_effect=EOFError))
    with pytest.raises(EOFError):
        worker.train(Assignment(tuple(runs(LARGE, 1)), str(tmp_path), eager=True))
    assert not devices._capturing
