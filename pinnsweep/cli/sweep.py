"""`pinnsweep KEY=VALUE ...`: train every combination, then print the table."""

import signal

from pinnsweep.cli import signals
from pinnsweep.report.commands import finish
from pinnsweep.runner.command import Command
from pinnsweep.runner.pool import Pool
from pinnsweep.runner.session import Session


def run(words: list[str], pool: Pool, kind: str = "sweep") -> int:
    session = Session(Command(words, kind), pool)
    if signal.getsignal(signal.SIGTERM) is signals.leave_at_once:
        signals.handle(signals.unwind)  # so that the pool can wait for checkpoints
    session.run()
    pool.stop()
    finish(session.sweep)
    return 1 if session.failed or any(answer.cause for answer in session.sweep.answers) else 0
