"""A step of Levenberg-Marquardt on one core and on all, beside the same method in JAX."""

import argparse
import os
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.cases import LM_CASES
from benchmarks.measure import heading, pinnsweep, python, table, verdict
from benchmarks.rivals import rival

CASE = "burgers_lm"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1, help="of all steps, to try the script")
    share = parser.parse_args(arguments).share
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
