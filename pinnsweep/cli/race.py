"""`pinnsweep race KEY=VALUE ...`: a sweep that spends its seeds on the contenders."""

from pinnsweep.cli import sweep
from pinnsweep.runner.pool import Pool


def run(words: list[str], pool: Pool) -> int:
    return sweep.run(words, pool, "race")
