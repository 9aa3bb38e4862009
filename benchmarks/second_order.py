"""The targets of second-order training, side by side. It takes about five minutes.

The first is held against a checkout of commit 3cfa858, made by `git worktree add FOLDER 3cfa858`.
"""

import argparse
import os
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks import depth_width
from benchmarks.cases import LM_CASES
from benchmarks.measure import heading, pinnsweep, python, table, verdict
from benchmarks.rivals import rival

STEERED = ("pde=burgers", "optimizer=auto", "shape=4x20", "init=glorot", "tolerance=1e-5")
CASE = "burgers_lm"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="the folder of that checkout")
    parser.add_argument("--seeds", type=int, default=3, help="for Burgers, whose medians count")
    parser.add_argument("--share", type=float, default=1, help="of all steps, to try the script")
    options = parser.parse_args(arguments)
    burgers(options.release.resolve(), options.seeds, options.share)
    one_step(options.share)
    depth_width.main([f"--steps={round(5000 * options.share)}", "--plain-share=0.04"])


def burgers(release: Path, seeds: int, share: float = 1) -> None:
    heading("Burgers to 2e-6: a lone run with all the cores")
    contestants = {
        "optimizer=auto": (STEERED, {}),
        "commit 3cfa858": (
            ("experiment=burgers_precise",),
            {"checkout": release, "folder": release},
        ),
    }
    fewer = [f"steps={round(80 * share)}"] if share < 1 else []
    rows, seconds, errors = [], {}, {}
    for name, (overrides, where) in contestants.items():
        # Compilation is off the clock of `seconds`, so no run is needed to fill the cache.
        runs = [pinnsweep(*overrides, *fewer, f"seed={n}", **where)[1][0] for n in range(seeds)]
        seconds[name] = median(float(run["seconds"]) for run in runs)
        errors[name] = median(float(run["rel_l2"]) for run in runs)
        rows.append({"run": name, "s": f"{seconds[name]:.1f}", "error": f"{errors[name]:.1e}"})
    table(rows)
    verdict("The error of optimizer=auto", errors["optimizer=auto"], at_most=2e-6)
    verdict("Times faster", seconds["commit 3cfa858"] / seconds["optimizer=auto"], at_least=4)


def one_step(share: float = 1) -> None:
    case, cores = LM_CASES[CASE], len(os.sched_getaffinity(0))
    case = replace(case, steps=max(round(case.steps * share), 1))
    heading(f"A step of lm: 4x20 on Burgers with 4,000 residuals, mean of {case.steps}", "jax")
    overrides = (*case.overrides, f"steps={case.steps}")
    alone, spread = (pinnsweep(*overrides, one_core=one)[1][0] for one in (True, False))
    with tempfile.TemporaryDirectory() as folder:
        python("-m", "benchmarks.starts", folder, CASE, one_core=True)
        jax = rival("jax_lm", case, Path(folder, f"{CASE}.npz")).timing

    def row(name: str, seconds: float, error: float, note: str) -> dict[str, str]:
        pace = f"{1e3 * seconds / case.steps:.0f}"
        return {"contestant": name, "ms a step": pace, "error": f"{error:.3e}", "note": note}

    ours = {"pinnsweep, one core": alone, f"pinnsweep, {cores} cores": spread}
    rows = [
        row(name, float(run["seconds"]), float(run["rel_l2"]), f"loss {float(run['loss']):.3e}")
        for name, run in ours.items()
    ]
    table([*rows, row("JAX, one core", jax.seconds, jax.error, jax.note)])
    one, every = float(alone["seconds"]), float(spread["seconds"])
    print(f"- JAX compiled for {jax.compilation:.1f} s first")
    verdict(f"Times faster on {cores} cores than on one", one / every, at_least=1.6)
    verdict("Times faster than JAX on one core", jax.seconds / one, at_least=2)
    changed = sum(alone[key] != spread[key] for key in ("loss", "rel_l2"))
    verdict("Figures that the cores change", changed, at_most=0)


if __name__ == "__main__":
    main()
