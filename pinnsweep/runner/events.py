"""`log=tensorboard`: event files under a sweep's folder, with a subfolder for each run.

The command writes them from heartbeats and from the store, so training knows nothing of them.
"""

import io
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from pinnsweep.report.runs import Run, read_runs
from pinnsweep.runner.heartbeat import Heartbeat
from pinnsweep.store.files import writing
from pinnsweep.store.sweeps import Sweep
from pinnsweep.support.files import replace_file

_Summaries = Iterable[tuple[Any, int, float]]  # each with its step and its time


def folder(sweep: Sweep) -> Path:
    return sweep.folder / "tensorboard"


def write_heartbeat(sweep: Sweep, beat: Heartbeat) -> None:
    """Add a point to a listed run's `live_loss`. A failed write must not end the training."""
    from tensorboard.plugins.scalar.summary_v2 import scalar_pb

    if any(job.run == beat.run for job in sweep.jobs):
        file = folder(sweep) / beat.run / "events.out.tfevents.0.live"
        with suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("ab") as stream:
                stream.write(
                    _encoded([(scalar_pb("live_loss", beat.loss), beat.step, time.time())])
                )


def write_records(sweep: Sweep) -> None:
    """Write the settings, curves and final figures of each run that has ended."""
    for run in read_runs([sweep]):
        if run.ended:
            file = folder(sweep) / str(run.job.run) / "events.out.tfevents.1.record"
            with writing(sweep.store.root):
                replace_file(file, _encoded(_summaries(run)))


def _summaries(run: Run) -> Iterator[tuple[Any, int, float]]:
    from tensorboard.plugins.hparams.summary_v2 import hparams_pb
    from tensorboard.plugins.scalar.summary_v2 import scalar_pb

    record = run.record()
    assert record is not None
    history, end = (
        record.artifacts("history").history,
        (record.folder / "model.json").stat().st_mtime,
    )
    start = end - record.result.seconds
    keys = {key: value for key, value in run.job.keys.items() if value is not None}
    yield hparams_pb(keys, record.run, start), 0, start
    for name, curve in history.items():
        if name not in ("step", "seconds") and not name.startswith(("layers.", "units.")):
            for step, seconds, value in zip(
                history["step"], history["seconds"], curve, strict=True
            ):
                if np.isfinite(value):
                    yield scalar_pb(name.replace(".", "/", 1), value), int(step), start + seconds
    for name, value in run.figures().items():
        if isinstance(value, float):
            yield scalar_pb(f"final/{name}", value), record.result.steps, end


def _encoded(summaries: _Summaries) -> bytes:
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    writer = RecordWriter(stream := io.BytesIO())
    for summary, step, when in summaries:
        writer.write(Event(summary=summary, step=step, wall_time=when).SerializeToString())
    return stream.getvalue()
