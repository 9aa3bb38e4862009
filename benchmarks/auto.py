"""How far `optimizer=auto shape=4x20 init=glorot` gets on each problem, with nothing else set.

Problems that are not built in are read from the folders that are given.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from benchmarks.measure import ROOT, heading, pinnsweep, table

NETWORK = ("optimizer=auto", "shape=4x20", "init=glorot")
CLOSED_FORMS = """advection heat helmholtz_wang klein_gordon kovasznay poisson poisson2d reaction
    wave clamped_beam find_dispersion l_shape long_span plucked_string ring_advection rotation
    thin_tissue"""
TARGETS = {
    **{"burgers": 2e-6, "allen_cahn": 1e-4, "kdv": 3e-5, "schroedinger": 1e-3, "helmholtz": 1e-5},
    **dict.fromkeys(CLOSED_FORMS.split(), 1e-6),
    **{"seir": 1e-6, "predator_prey": 1e-6, "rabi": 1e-4, "fin": 1e-4, "globe": 1e-3},
    **{"four_holes": 5e-4, "screened_holes": 5e-4, "lid_cavity": 2e-2, "two_modes": 2e-5},
    **{"poisson_5d": 3e-6, "heat_5d": 3e-6, "flame_front": 0.1},
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="of problem files and their tables")
    parser.add_argument("--problems", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--seeds", default="0", help="as for a sweep: 0,1,2")
    options = parser.parse_args(arguments)
    heading("optimizer=auto")
    with tempfile.TemporaryDirectory() as folder:
        problems = Path(folder, "conf/pde")
        for source in (ROOT / "conf/pde", ROOT / "tests/problem/problems", *options.folders):
            shutil.copytree(source, problems, copy_function=shutil.copyfile, dirs_exist_ok=True)
        names = [name for name in options.problems if (problems / f"{name}.yaml").exists()]
        words = [*NETWORK, f"seed={options.seeds}"]
        _, runs = pinnsweep(f"pde={','.join(names)}", *words, folder=Path(folder))
    table([_row(name, [run for run in runs if run["pde"] == name]) for name in names])
    if missing := [name for name in options.problems if name not in names]:
        print(f"Not found in the folders given: {', '.join(missing)}")


def _row(name: str, runs: list[dict[str, str]]) -> dict[str, str]:
    worst = max(float(run["rel_l2"] or "inf") for run in runs)
    return {
        "problem": name,
        "worst error": f"{worst:.1e}",
        "target": f"{TARGETS[name]:.0e}" + " MISSED" * (worst > TARGETS[name]),
        "windows": " ".join(run["windows"] for run in runs),
        "processor seconds": " ".join(f"{float(run['cpu_seconds']):.0f}" for run in runs),
    }


if __name__ == "__main__":
    main()
