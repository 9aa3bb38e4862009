"""Shares the runs of `device=auto` between the cores and the GPUs, so that all end together.

The split depends only on cost estimates, the number of cores and the GPUs' specifications, and
never on their current load.
"""

from collections.abc import Sequence
from itertools import accumulate

from pinnsweep.backends.traits import BACKENDS
from pinnsweep.settings.schema import Resolution

START_SECONDS = 3.0  # for a worker to make its context on a GPU, and load or compile its kernels
GPU_WORKERS = 8  # for each GPU, since a fused run takes its core about 8 times as long as the GPU

Choice = tuple[Resolution, Resolution]  # one run on the CPU, and on a GPU


def seconds_on_cores(runs: Sequence[Resolution], cores: int) -> float:
    return max([sum(run.seconds for run in runs) / cores, *(run.latency for run in runs)])


def for_gpus(
    choices: Sequence[Choice], fixed: Sequence[Resolution], cores: int, gpus: int
) -> set[int]:
    """Return the positions of the choices that should train on a GPU.

    The runs that gain most move first, for as long as that ends the sweep sooner. `fixed` runs have
    their device already. Runs with `max_seconds` all move, so that their times stay comparable.
    """
    timed = {i for i, (cpu, _) in enumerate(choices) if cpu.settings.max_seconds}
    fixed = [*fixed, *(choices[i][1] for i in timed)]
    free = (i for i in range(len(choices)) if i not in timed)
    order = sorted(free, key=lambda i: _gpu_seconds(choices[i][1]) / choices[i][0].seconds)
    staying = [run for run in fixed if run.settings.device == "cpu"]
    moved = [run for run in fixed if run.settings.device != "cpu"]
    on_gpu = _loads(
        [(_gpu_seconds(r), r.latency) for r in (*moved, *(choices[i][1] for i in order))]
    )
    on_cpu = _loads(
        [(r.seconds, r.latency) for r in (*staying, *(choices[i][0] for i in order[::-1]))]
    )

    def end(count: int) -> float:
        """Return the sweep's seconds if `count` runs move. Each busy GPU occupies a core."""
        runs = len(moved) + count
        (work, longest), busy = on_gpu[runs], min(gpus, runs)
        theirs = START_SECONDS + max(work / busy, longest) if runs else 0.0
        work, longest = on_cpu[len(staying) + len(order) - count]
        return max(theirs, work / max(cores - busy, 1), longest)

    return timed | set(order[: min(range(len(order) + 1), key=end)])


def _gpu_seconds(run: Resolution) -> float:
    """Return a run's share of a GPU and of its workers, which set up runs side by side."""
    backend = BACKENDS[run.settings.engine]
    return run.seconds - backend.in_blocks * backend.setup_seconds * (1 - 1 / GPU_WORKERS)


def _loads(runs: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Return the total seconds and the longest latency of the first 0, 1, 2, ... runs."""
    return list(accumulate(runs, lambda a, b: (a[0] + b[0], max(a[1], b[1])), initial=(0.0, 0.0)))
