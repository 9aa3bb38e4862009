"""`pinnsweep KEY=VALUE ...`: train every combination, then print the table."""

import os
import signal
from contextlib import closing
from pathlib import Path

from pinnsweep.cli import signals
from pinnsweep.cli.arguments import answered_flags
from pinnsweep.runner.pool import Pool


def run(words: list[str]) -> int:
    if answered_flags(words):
        return 0
    with closing(Pool()) as pool:
        pool.start(eager=_will_train(words))  # on another core, while Hydra has this one
        from pinnsweep.report.commands import finish
        from pinnsweep.runner.command import Command
        from pinnsweep.runner.session import Session

        session = Session(Command(words), pool)
        if signal.getsignal(signal.SIGTERM) is signals.leave_at_once:
            signals.handle(signals.unwind)  # so that the pool can wait for checkpoints
        session.run()
        pool.stop()
        finish(session.sweep)
    return 1 if session.failed else 0


def _will_train(words: list[str]) -> bool:
    """Return whether the words make training certain. A stored sweep must not import torch."""
    typed = dict(word.lstrip("+").partition("=")[::2] for word in words)
    outputs = typed.get("outputs", "outputs").strip("'\"")
    own_experiment = "experiment" in typed and Path("conf/experiment").exists()
    unknown = "$" in outputs or (own_experiment and "outputs" not in typed)
    fresh = not unknown and not os.path.exists(os.path.expanduser(f"{outputs}/runs"))  # noqa: PTH110, PTH111
    return fresh or typed.get("cache", "").lower() == "false"
