"""`make gpu-check`: the `gpu` tests, then `lm`, 1,000 small runs and `solve` against the CPU.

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

from benchmarks.measure import machine, pinnsweep, python

SECONDS = 450  # a stopped command takes up to 20 s more to save its checkpoints
TESTS_SECONDS = 200
RUNS_A_CORE = 64  # the CPU trains at most so many
TORCH_RUNS = 250  # one stack of the slower engine
TESTS = ("tests/backends",)  # where the `gpu` marker is used
NEEDED = ("torch", "hydra", "numba", "scipy", "sympy", "pandas", "pytest", "hypothesis")
PARTS = ("tests", "large_run", "many_runs", "solve")
_GPU = """
import torch
from pinnsweep.backends.cuda.cards import probe
for card in probe():
    print(card.failure or f"{card.name} ({card.memory / 1e9:.0f} GB, CUDA {torch.version.cuda})")
"""


class Sizes(NamedTuple):
    lm: tuple[str, ...]
    runs: int
    steps: int
    solve: tuple[str, ...]


FULL = Sizes(
    ("pde=burgers", "shape=4x40", "points=12000", "steps=10"),
    1000,
    5000,
    ("pde=burgers", "net=mlp", "time_limit=20"),
)
MINIATURE = Sizes(("shape=2x8", "steps=3"), 3, 5, ("shape=1x8", "steps=3", "time_limit=600"))


class Check:
    """Each part returns whether it passed, and leaves its figures in `lines`."""

    def __init__(self, rehearsal: bool) -> None:
        self.sizes, self.rehearsal = MINIATURE if rehearsal else FULL, rehearsal
        self.cores, self.deadline = len(os.sched_getaffinity(0)), time.monotonic() + SECONDS
        self.lines: list[str] = []

    def note(self, line: str) -> None:
        self.lines.append(line)
        print(f"- {line}", flush=True)

    def left(self, most: float = SECONDS) -> float | None:
        """Return a command's seconds. A rehearsal has no limit, since its machine may be busy."""
        return None if self.rehearsal else min(max(self.deadline - time.monotonic(), 1), most)

    def train(self, device: str, *words: str) -> tuple:
        """Return the command's measurements and its runs. `solve` may end with exit code 1."""
        engine = ["engine=torch"] * (
            self.rehearsal and device == "cuda" and "engine=torch" not in words
        )
        device = "cpu" if self.rehearsal else device
        codes = (0, 1) if "solve" in words else (0,)
        return pinnsweep(*words, *engine, device=device, limit=self.left(), codes=codes)

    def tests(self) -> bool:
        """Without a GPU, the tests that need one are collected and skipped."""
        options = ("-q", "-m", "gpu", "-p", "no:cacheprovider", "--tb=short")
        options += ("-n", "8") if find_spec("xdist") and self.cores >= 8 else ()
        output = python("-m", "pytest", *options, *TESTS, limit=self.left(TESTS_SECONDS)).output
        self.note(f"tests: {output.splitlines()[-1]}")
        return self.rehearsal or "skipped" not in output.splitlines()[-1]

    def large_run(self) -> bool:
        words = ("optimizer=lm", *self.sizes.lm)
        runs = [self.train(device, *words)[1][0] for device in ("cuda", "cpu")]
        losses = [float(run["loss"]) for run in runs]
        gpu, cpu = (float(run["seconds"]) / int(run["steps_taken"]) for run in runs)
        self.note(f"{' '.join(words)}: a step takes {gpu:.3g} s on the GPU, {cpu:.3g} s on the CPU")
        return self.agree(losses, 1e-2, "its losses")

    def many_runs(self) -> bool:
        runs, words = self.sizes.runs, ("shape=3x32", f"steps={self.sizes.steps}")

        def sweep(name: str, device: str, count: int, *engine: str) -> list[dict[str, str]]:
            if not self.rehearsal and device != "auto":
                self.train(device, "shape=3x32", "steps=1", *engine)  # fills the kernel caches
            whole, rows = self.train(device, *words, f"seed=range({count})", *engine)
            moved = sum(run["device"] != "cpu" for run in rows)
            largest = max(int(run.get("stack") or 1) for run in rows)
            self.note(
                f"{count:,} runs of {' '.join(words)} on {name}: {whole.seconds:.1f} s in all; "
                f"{moved} on a GPU, in stacks of up to {largest}"
            )
            return rows

        def agrees(name: str, rows: list[dict[str, str]]) -> bool:
            errors = [_median_error(some, min(len(rows), len(native))) for some in (rows, native)]
            return self.agree(errors, 0.5, f"the median errors of {name} and the CPU")

        native = sweep("the CPU", "cpu", min(runs, RUNS_A_CORE * self.cores))
        passed = agrees("torch", sweep("torch", "cuda", min(runs, TORCH_RUNS), "engine=torch"))
        parts = python("-m", "benchmarks.gpu_stack", "--runs", runs, limit=self.left()).output
        self.note("; ".join(parts.splitlines()))
        if self.rehearsal:  # the rest needs a GPU
            return passed
        sweep("device=auto", "auto", len(native))
        return agrees("fused", sweep("fused", "cuda", runs, "engine=fused")) and passed

    def solve(self) -> bool:
        found = []
        for device, name in (("cuda", "GPU"), ("cpu", "CPU")):
            whole, runs = self.train(device, "solve", *self.sizes.solve)
            best = min(runs, key=lambda run: float(run["residual"] or "inf"))
            error = float(best["rel_l2"] or "inf")
            found.append(f"an error of {error:.1e} in {whole.seconds:.0f} s on the {name}")
            if any(run["status"] == "error" for run in runs) or not best["residual"]:
                raise SystemExit(f"solve failed on the {name}:\n{whole.output}")
        self.note(f"solve {' '.join(self.sizes.solve)}: {', '.join(found)}")
        return True

    def agree(self, pair: list[float], tolerance: float, subject: str) -> bool:
        agree = abs(pair[0] - pair[1]) <= tolerance * pair[1]
        verb = "agree" if agree else "DO NOT agree"
        self.note(f"{subject}, {pair[0]:.3e} and {pair[1]:.3e}, {verb} within {tolerance:.0%}")
        return agree


def _median_error(runs: list[dict[str, str]], seeds: int) -> float:
    return median(float(run["rel_l2"] or "inf") for run in runs if int(run["seed"]) < seeds)


def _gpus() -> str:
    if names := python("-c", _GPU, limit=120).output.splitlines():
        return "; ".join(f"{names.count(name)} x {name}" for name in dict.fromkeys(names))
    sys.exit(
        f"The torch of {sys.executable} finds no GPU. Give make another PYTHON, or --rehearse."
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args(arguments)
    check = Check(options.rehearse)
    if missing := [name for name in NEEDED if not find_spec(name)]:
        sys.exit(f"{sys.executable} lacks {', '.join(missing)}. Run pip install '.[dev]' there.")
    check.note("a rehearsal on the CPU" if check.rehearsal else _gpus())
    check.note(machine())
    failed = []
    for part in options.parts:
        try:
            in_time = check.rehearsal or time.monotonic() < check.deadline
            passed = in_time and getattr(check, part)()
        except (TimeoutError, SystemExit) as cause:  # the other parts may still tell something
            print(f"- {part}: {cause}", flush=True)
            passed = False
        failed += [part] * (not passed)
    verdict = f"failed, or had no time left: {', '.join(failed)}" if failed else "all parts passed"
    print("\nTo tell us how your GPU does, send these lines:\n")
    print(*check.lines, verdict, sep="\n")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
