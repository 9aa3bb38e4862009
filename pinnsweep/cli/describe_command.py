"""`pinnsweep describe`, which starts the workers before it imports what `describe.py` needs."""

from contextlib import closing

from pinnsweep.cli.arguments import answered_flags
from pinnsweep.runner.pool import Pool


def run(words: list[str]) -> int:
    if not answered_flags(words):
        with closing(Pool()) as pool:
            pool.start()
            from pinnsweep.cli.describe import describe
            from pinnsweep.runner.command import Command

            describe(Command(words), pool)
    return 0
