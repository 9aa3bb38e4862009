"""The time that each contestant takes to reach an error: 3x32 on `poisson`, on one core.

All start from the same weights and points. Each is trained afresh for twice as many steps each
time, and the first run that ends at or below an error counts. Compilation is left out.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.cases import CASES, LM_CASES, Case, Timing
from benchmarks.measure import heading, pinnsweep, python, table
from benchmarks.rivals import rival

ERRORS = (1e-1, 1e-2, 1e-4, 1e-6)
ADAM, LM = "3x32", "3x32_lm"
FEWEST_STEPS = {ADAM: 1000, LM: 25}
CONTESTANTS = {  # the case, and the loop of a rival
    "pinnsweep-lm": (LM, None),
    "jax-lm": (LM, "jax_lm"),
    "pinnsweep-adam": (ADAM, None),
    "jax-adam": (ADAM, "jax"),
    "plain-adam": (ADAM, "plain"),
    "deepxde-adam": (ADAM, "deepxde"),
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contestants", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    parser.add_argument("--doublings", type=int, default=3)
    options = parser.parse_args(arguments)
    heading("Seconds to reach an error, with the steps taken")

    rows = []
    with tempfile.TemporaryDirectory() as folder:
        python("-m", "benchmarks.starts", folder, ADAM, LM, one_core=True)
        for contestant in options.contestants:
            name, loop = CONTESTANTS[contestant]
            row = {"contestant": contestant}
            for doubling in range(options.doublings + 1):
                case = replace((CASES | LM_CASES)[name], steps=FEWEST_STEPS[name] << doubling)
                timing = _train(case, loop, Path(folder, f"{name}.npz"))
                for error in (error for error in ERRORS if timing.error <= error):
                    row.setdefault(f"{error:.0e}", f"{timing.seconds:.3g} ({case.steps:,})")
            missed = {f"{error:.0e}": "not reached" for error in ERRORS}
            last = f"{timing.error:.1e} in {timing.seconds:.3g} ({case.steps:,})"
            rows.append({"contestant": contestant, **missed, **row, "the longest run": last})
    table(rows)


def _train(case: Case, loop: str | None, start: Path) -> Timing:
    if loop:
        return rival(loop, case, start).timing
    _, (run,) = pinnsweep(*case.overrides, f"steps={case.steps}", one_core=True)
    return Timing(float(run["seconds"]), float(run["rel_l2"] or "inf"))


if __name__ == "__main__":
    main()
