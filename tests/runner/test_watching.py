"""What a run shows of itself on the way: heartbeats, curves and event files."""

from itertools import count

import numpy as np
import pytest

from pinnsweep.runner import events
from pinnsweep.runner.calls import Pending
from pinnsweep.runner.heartbeat import Heartbeat, Monitor
from pinnsweep.runner.progress import Countdown, ProgressBar
from pinnsweep.support.errors import InputError
from pinnsweep.training.history import RECORDS
from pinnsweep.training.resolve import resolve
from pinnsweep.training.run import train

SMALL = ("shape=2x8", "points=64")


def test_heartbeats_follow_steps_and_windows_and_change_nothing(compose):
    (settings,) = compose("pde=heat", *SMALL, "windows=2", "steps=100")
    resolution, beats = resolve(settings), []
    monitor = Monitor(Pending("a", 0, resolution), beats.append, count().__next__)
    _, watched = train(resolution.settings, on_pause=monitor)
    _, alone = train(resolution.settings)
    np.testing.assert_array_equal(watched.history["loss"], alone.history["loss"])
    assert [beat.window for beat in beats] == [1 + (beat.step > 100) for beat in beats]
    assert [beat.spent / resolution.seconds for beat in beats] == pytest.approx(
        [beat.step / 200 for beat in beats]
    )
    # The optimiser saw its last loss just before the step.
    losses = dict(zip(alone.history["step"], alone.history["loss"], strict=True))
    assert beats[1].loss == pytest.approx(losses[beats[1].step - 1], rel=1e-4)
    assert beats[-1].step > 190
    assert 0 < beats[-1].left < 2


def test_the_status_shows_step_loss_window_and_time_left():
    beat = Heartbeat("a", 1200, 1.2e-3, 2, spent=0.5, left=95.0, may_end_early=False)
    line = ProgressBar(1, 1.0).status([beat])
    assert line.endswith("about 01:35 left: window 2, step 1,200, loss 1.2e-3")
    assert "up to 01:35" in ProgressBar(1, 1.0).status([beat._replace(may_end_early=True)])


def test_a_countdown_shows_the_time_left_and_the_lowest_loss(monkeypatch):
    monkeypatch.setattr("time.monotonic", count(step=20).__next__)
    beat = Heartbeat("a", 30, 1.2e-3, None, spent=0.5, left=900.0, may_end_early=True)
    line = Countdown(2, 95.0).status([beat, beat._replace(step=25, loss=4e-6)])
    assert line == "Up to 01:15 left: step 25, loss 4.0e-6"


def test_a_run_that_the_clock_ends_has_curves_as_fine_as_others(compose):
    (settings,) = compose(*SMALL, "steps=1e9", "max_seconds=0.3")
    result, artifacts = train(resolve(settings).settings)
    steps = artifacts.history["step"]
    assert len(steps) >= min(RECORDS, result.steps)
    assert np.diff(steps).max() <= max(result.steps / 8, 1)


def test_tensorboard_reads_back_curves_and_settings_of_stored_runs(sweep):
    from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
    from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data
    from tensorboard.util.tensor_util import make_ndarray

    sweep(*SMALL)
    logged = sweep(*SMALL, "log=tensorboard").sweep
    (job,) = logged.jobs
    assert job.cached
    events.write_heartbeat(logged, Heartbeat(job.run, 7, 0.5, None, 0.0, None, False))
    reader = EventAccumulator(str(events.folder(logged) / job.run), {"tensors": 0}).Reload()

    def curve(tag):
        return [(one.step, float(make_ndarray(one.tensor_proto))) for one in reader.Tensors(tag)]

    history = logged.store.get(job.run).artifacts().history
    for name in ("loss", "rel_l2"):
        np.testing.assert_allclose(curve(name), np.c_[history["step"], history[name]], rtol=1e-6)
    assert curve("live_loss") == [(7, 0.5)]
    (content,) = reader.PluginTagToContent("hparams").values()
    assert parse_session_start_info_plugin_data(content).hparams["width"].number_value == 8


def test_a_missing_tensorboard_is_named_before_training(sweep, monkeypatch):
    monkeypatch.setattr("pinnsweep.support.extras.find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"pinnsweep\[tensorboard\]"):
        sweep("log=tensorboard")
