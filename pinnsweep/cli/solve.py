"""`pinnsweep solve KEY=VALUE ...`: the best solution in the time given, and how far to trust it."""

from pinnsweep.cli import sweep
from pinnsweep.runner.pool import Pool


def run(words: list[str], pool: Pool) -> int:
    return sweep.run(words, pool, "solve")
