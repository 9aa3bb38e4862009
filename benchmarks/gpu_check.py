"""`make gpu-check`: the `gpu` tests, then a large `lm` run and 1,000 small runs against the CPU.

It installs nothing, needs no network, and gives up on what is left after seven and a half minutes.
`--rehearse` goes through all of it in miniature, with the torch engine on the CPU for a GPU.
"""

import argparse
import os
import sys
import time
from importlib.util import find_spec
from statistics import median
from typing import NamedTuple

from benchmarks.measure import heading, pinnsweep, python, table

SECONDS = 450  # a stopped command takes up to 20 s more to save its checkpoints
TESTS_SECONDS = 150
RUNS_A_CORE = 30  # the CPU trains at most so many, and its time is scaled to all the runs
TESTS = ("tests/backends",)  # where the `gpu` marker is used
NEEDED = ("torch", "hydra", "numba", "scipy", "sympy", "pandas", "pytest", "hypothesis")


class Sizes(NamedTuple):
    lm: tuple[str, ...]
    runs: int
    steps: int


FULL = Sizes(("pde=burgers", "shape=4x40", "points=12000", "steps=10"), 1000, 5000)
MINIATURE = Sizes(("shape=2x8", "steps=3"), 3, 5)
NATIVE = {"engine": "native", "device": "cpu"}


class Check:
    def __init__(self, rehearsal: bool) -> None:
        self.sizes, self.rehearsal = MINIATURE if rehearsal else FULL, rehearsal
        self.gpu = {"engine": "torch", "device": "cpu" if rehearsal else "cuda:0"}
        self.cores, self.deadline = len(os.sched_getaffinity(0)), time.monotonic() + SECONDS
        self.names = ("CPU tensors" if rehearsal else "GPU", f"CPU, {self.cores} cores")

    def left(self, most: float = SECONDS) -> float | None:
        """Return a command's seconds. A rehearsal has no limit, since its machine may be busy."""
        return None if self.rehearsal else min(max(self.deadline - time.monotonic(), 1), most)

    def tests(self) -> bool:
        """Without a GPU, the tests that need one are collected and skipped."""
        options = ("-q", "-m", "gpu", "-p", "no:cacheprovider", "--tb=short")
        output = python("-m", "pytest", *options, *TESTS, limit=self.left(TESTS_SECONDS)).output
        print(f"- The gpu tests: {output.splitlines()[-1]}", flush=True)
        return self.rehearsal or "skipped" not in output.splitlines()[-1]

    def train(self, on: dict[str, str], *overrides: str) -> tuple:
        engine, device = f"engine={on['engine']}", on["device"]
        return pinnsweep(*overrides, engine, device=device, limit=self.left())

    def large_run(self) -> bool:
        overrides = ("optimizer=lm", *self.sizes.lm)
        runs = [self.train(on, *overrides)[1][0] for on in (self.gpu, NATIVE)]
        losses = [float(run["loss"]) for run in runs]
        paces = [float(run["seconds"]) / int(run["steps_taken"]) for run in runs]
        print(f"\n`{' '.join(overrides)}`, with {int(runs[0]['weights']):,} weights:")
        table(
            [
                {"on": name, "s a step": f"{pace:.3g}", "loss": f"{loss:.6e}"}
                for name, pace, loss in zip(self.names, paces, losses, strict=True)
            ]
        )
        print(f"- Times faster for the large lm run: {paces[1] / paces[0]:.3g}", flush=True)
        return _agree(losses, 1e-2, "The losses of the lm runs")

    def many_runs(self) -> bool:
        runs, steps = self.sizes.runs, f"steps={self.sizes.steps}"
        if not self.rehearsal:
            self.train(NATIVE, "shape=3x32", "steps=1")  # fills the kernel cache
        few = min(runs, RUNS_A_CORE * self.cores)
        whole, native = self.train(NATIVE, "shape=3x32", steps, f"seed=range({few})")
        training = sum(float(run["seconds"]) for run in native) / self.cores
        on_cpu = whole.seconds + training * (runs / few - 1)
        whole, stacked = self.train(self.gpu, "shape=3x32", steps, f"seed=range({runs})")
        errors = [_median_error(rows, few) for rows in (stacked, native)]
        print(f"\n{runs:,} runs of `shape=3x32 {steps}`, start-up included:")
        rows = zip(self.names, (whole.seconds, on_cpu), (runs, few), errors, strict=True)
        table(
            [
                {"on": name, "s": f"{s:.1f}", "runs timed": str(n), "median error": f"{error:.2e}"}
                for name, s, n, error in rows
            ]
        )
        print(f"- The largest stack held {max(int(run['stack']) for run in stacked)} runs")
        print(f"- Times faster for the {runs:,} runs: {on_cpu / whole.seconds:.3g}", flush=True)
        return _agree(errors, 0.5, "The median errors")


def _median_error(runs: list[dict[str, str]], seeds: int) -> float:
    return median(float(run["rel_l2"] or "inf") for run in runs if int(run["seed"]) < seeds)


def _agree(pair: list[float], tolerance: float, subject: str) -> bool:
    agree = abs(pair[0] - pair[1]) <= tolerance * pair[1]
    print(f"- {subject} {'agree' if agree else 'DO NOT agree'} within {tolerance:.0%}", flush=True)
    return agree


def _gpu_name() -> str:
    probe = "import torch; print(torch.cuda.get_device_name() if torch.cuda.is_available() else '')"
    if name := python("-c", probe, limit=60).output.strip():
        return name
    sys.exit(
        f"The torch of {sys.executable} finds no GPU. Give make another PYTHON, or --rehearse."
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true")
    check = Check(parser.parse_args(arguments).rehearse)
    if missing := [name for name in NEEDED if not find_spec(name)]:
        sys.exit(f"{sys.executable} lacks {', '.join(missing)}. Run pip install '.[dev]' there.")
    heading("A rehearsal on the CPU" if check.rehearsal else f"{_gpu_name()} against the CPU")
    failed = []
    for part in (check.tests, check.large_run, check.many_runs):
        try:
            passed = (check.rehearsal or time.monotonic() < check.deadline) and part()
        except (TimeoutError, SystemExit) as cause:  # the other parts may still tell something
            print(f"- {part.__name__}: {cause}", flush=True)
            passed = False
        failed += [part.__name__] * (not passed)
    if failed:
        sys.exit(f"These parts failed, or had no time left: {', '.join(failed)}.")
    print("\nAll parts passed.")


if __name__ == "__main__":
    main()
