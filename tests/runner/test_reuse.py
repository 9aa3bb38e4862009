"""Which stored runs are used again, and which typed keys are reported as ignored."""

from dataclasses import replace

import pytest

from pinnsweep.store.result import Result
from pinnsweep.store.stop_reasons import StopReason, reasons_in, worded

LOCAL = ("net=local", "subdomains=2")


@pytest.mark.parametrize("optimizer", ["", "lm"])
@pytest.mark.parametrize("reason", StopReason)
def test_stop_reasons_are_read_back_exactly(reason, optimizer):
    stopped = worded([(optimizer, reason), ("", StopReason.SINGLE_PRECISION)])
    assert reasons_in(stopped) == {reason, StopReason.SINGLE_PRECISION}


def test_a_sentence_that_only_contains_a_reason_is_not_that_reason():
    fitted = Result("ok", subdomains=2, stopped=StopReason.FIXED_GRID.value)
    assert not fitted.fails()
    assert replace(fitted, stopped=f"before {StopReason.FIXED_GRID}").fails()


def test_a_run_that_ran_out_of_free_memory_is_trained_again(sweep):
    first = sweep(*LOCAL).sweep
    (job,), store = first.jobs, first.store
    assert sweep(*LOCAL).sweep.jobs[0].cached

    record = store.get(job.run)
    cut = replace(record.result, stopped=StopReason.OUT_OF_MEMORY.value)
    store.put(job.run, record.settings, cut, record.artifacts(), record.environment, record.problem)
    assert store.ended(job.run)
    assert not sweep(*LOCAL).sweep.jobs[0].cached
    assert store.get(job.run).result.ended_by(StopReason.FIXED_GRID)
    assert store.get(job.run).store.root == store.root


@pytest.mark.parametrize(
    ("words", "ignored"),
    [
        ((*LOCAL, "depth=4"), True),
        ((*LOCAL, "shape=3x24"), True),
        ((*LOCAL, "shape=1x24"), False),
        (("net=local,mlp", "subdomains=2", "depth=2"), False),
    ],
)
def test_a_size_that_local_networks_do_not_take_is_reported(sweep, capsys, words, ignored):
    sweep(*words)
    key = words[-1].partition("=")[0]
    assert (f"{key} applies to none of these runs" in capsys.readouterr().err) == ignored
