"""Stacks on a GPU against the native engine on one core, from small runs to large ones.

`--device cpu --engine torch` tries the script on a machine without a GPU.
"""

import argparse
from statistics import median

from benchmarks.cases import CASES
from benchmarks.measure import heading, pinnsweep, table

NAMES = ("3x32", "helmholtz", "burgers", "4x256")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--engine", default="auto")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=NAMES)
    parser.add_argument("--stacks", nargs="+", type=int, default=[1, 16, 64])
    parser.add_argument("--steps", type=int, default=500)
    options = parser.parse_args(arguments)
    heading(f"Stacks on {options.device}: {options.steps} Adam steps, compiling included")

    rows = []
    for name in options.cases:
        overrides = [*CASES[name].overrides, f"steps={options.steps}"]
        contestants = {"native, one core": pinnsweep(*overrides, one_core=True)[1]}
        for size in options.stacks:
            stack = (f"engine={options.engine}", f"seed=range({size})", f"stack={size}")
            contestants[f"stack of {size}"] = pinnsweep(*overrides, *stack, device=options.device)[
                1
            ]
        seconds = {k: median(float(r["seconds"]) for r in runs) for k, runs in contestants.items()}
        rows += [
            {
                "case": name,
                "trained by": key,
                "ms a run and step": f"{1e3 * seconds[key] / options.steps:.3g}",
                "times faster": f"{seconds['native, one core'] / seconds[key]:.2f}",
                "loss of seed 0": next(f"{float(r['loss']):.3e}" for r in runs if r["seed"] == "0"),
            }
            for key, runs in contestants.items()
        ]
    table(rows)


if __name__ == "__main__":
    main()
