"""A task that dies loses only its own runs, and they are submitted again."""

import os
import signal
from pathlib import Path

import pytest

from pinnsweep.runner import via
from pinnsweep.runner.via_batches import train_batch

pytest.importorskip("hydra_plugins.hydra_submitit_launcher")


@pytest.mark.long
def test_one_dead_task_disturbs_no_other(sweep, monkeypatch, tmp_path, capfd):
    from submitit import Job

    def die_once(folder, workers, gpus, config):
        if config.batch_number == 0 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        train_batch(folder, workers, gpus, config)

    monkeypatch.setattr(via, "train_batch", die_once)
    monkeypatch.setattr(Job, "_results_timeout_s", 0)  # submitit raises while task 1 is starting
    session = sweep("width=4", "seed=range(4)", "via=local", "via.tasks=2", "name=there")
    notices = capfd.readouterr().err
    assert not session.failed
    assert "2 runs did not finish: a task died" in notices
    assert notices.count("Handing") == 2
    assert "Handing 2 runs to" in notices
    assert all(len(session.sweep.store.attempts(job.run)) == 1 for job in session.sweep.jobs)


@pytest.mark.parametrize(
    ("error", "submissions", "cause"), [("", 3, "lost it"), ("no GPU\nhere", 1, "no GPU\n")]
)
def test_a_death_is_tried_twice_more_and_an_error_is_not(
    sweep, monkeypatch, capfd, error, submissions, cause
):
    class Failing:
        def __init__(self, submission):
            self.note = Path(submission.logs, "0.error")

        def launch(self, jobs, initial_job_idx):
            if error:
                self.note.write_text(error)
            raise RuntimeError("lost it")

    monkeypatch.setattr(via.Submission, "_launcher", lambda submission, *_: Failing(submission))
    assert sweep("width=4", "via=local").failed == 1
    notices = capfd.readouterr().err
    assert notices.count("Handing 1 run") == submissions
    assert f"1 run did not finish: {cause}" in notices
    assert "Repeat the command" in notices
