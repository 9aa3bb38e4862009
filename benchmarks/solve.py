"""`pinnsweep solve` on each problem: its time, its error, and whether its estimate holds."""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measure import ROOT, heading, table

# The errors to reach in a minute on two cores. Any other problem need only be judged honestly.
TARGETS = {
    **{"burgers": 2e-5, "allen_cahn": 1e-3, "kdv": 3e-4, "schroedinger": 1e-2, "helmholtz": 1e-4},
    **dict.fromkeys(("advection", "heat", "helmholtz_wang", "klein_gordon", "kovasznay"), 1e-5),
    **dict.fromkeys(("poisson", "poisson2d", "reaction", "wave", "seir", "predator_prey"), 1e-5),
    **dict.fromkeys(("clamped_beam", "find_dispersion", "l_shape", "long_span"), 1e-5),
    **dict.fromkeys(("plucked_string", "ring_advection", "rotation", "thin_tissue"), 1e-5),
    **{"rabi": 1e-3, "fin": 1e-3, "globe": 1e-2, "four_holes": 5e-3, "screened_holes": 5e-3},
    **{"lid_cavity": 0.2, "two_modes": 2e-4, "poisson_5d": 3e-5, "heat_5d": 3e-5},
    **dict.fromkeys(("cantilever", "perforated", "heat_sink", "echo", "cylinder"), 1e-4),
    **{"clay_layer": 1e-4, "heart_fibre": 1e-3, "flame_front": 1e-3, "fast_lid": 3e-3},
    **{"girder": 1e-2, "striped_heat": 1e-3},
}
UNDERESTIMATE, OVERESTIMATE = 3, 10  # times, between the true error and the estimate
OVERTIME = 1.1  # times the limit


def problem_names(folders: list[Path]) -> list[str]:
    """Return the built-in problems that have targets, and all those in the folders."""
    built_in = [file.stem for file in sorted(ROOT.glob("conf/pde/*.yaml")) if file.stem in TARGETS]
    extra = [file.stem for folder in folders for file in sorted(folder.glob("*.yaml"))]
    return [*dict.fromkeys([*built_in, *extra])]


def link_problems(folders: list[Path], work: Path) -> None:
    """Give an empty folder the problems of these folders."""
    problems = work / "conf/pde"
    problems.mkdir(parents=True)
    for file in {file.name: file for folder in folders for file in folder.iterdir()}.values():
        (problems / file.name).symlink_to(file.resolve())


def solved(name: str, work: Path, limit: float = 60) -> subprocess.CompletedProcess[str]:
    words = ["solve", f"pde={name}", f"time_limit={limit:g}", "name=timed"]
    command = [sys.executable, "-P", "-m", "pinnsweep", *words]
    return subprocess.run(command, cwd=work, capture_output=True, text=True)


def solve(name: str, folders: list[Path], limit: float, verbose: bool) -> dict[str, str]:
    """Return the row of one problem."""
    with tempfile.TemporaryDirectory() as work:
        link_problems(folders, Path(work))
        began = time.perf_counter()
        done = solved(name, Path(work), limit)
        seconds = time.perf_counter() - began
        results = Path(work, "outputs/sweeps/timed/results.csv")
        if verbose or not results.exists():
            print(done.stderr, done.stdout, flush=True)
        if not results.exists():
            return {"problem": name, "missed": f"exit {done.returncode}"}
        with results.open(encoding="utf-8-sig") as rows:
            best = next(csv.DictReader(rows))
    error, estimate = (float(best[key] or "nan") for key in ("centered_l2", "error_estimate"))
    missed = {
        "time": seconds > OVERTIME * limit,
        "target": name in TARGETS and not error <= TARGETS[name],
        "estimate": error > UNDERESTIMATE * estimate,
        "pessimistic": estimate > OVERESTIMATE * error,
    }
    return {
        "problem": name,
        "network": "local"
        if best["net"] == "local"
        else f"{best['net']} {best['depth']}x{best['width']} {best['activation']}",
        "seconds": f"{seconds:.0f}",
        "exit": str(done.returncode),
        "estimate": f"{estimate:.1e}".replace("nan", "-"),
        "true error": f"{error:.1e}".replace("nan", "-"),
        "missed": ", ".join(key for key, is_missed in missed.items() if is_missed),
    }


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="folders of further problem files")
    parser.add_argument("--problem", action="append", help="only this one; may be repeated")
    parser.add_argument("--time-limit", type=float, default=60)
    parser.add_argument("--verbose", action="store_true", help="print each command's output")
    options = parser.parse_args(arguments)
    heading(f"pinnsweep solve, in {options.time_limit:g} s")
    names = options.problem or problem_names(options.folders)
    table([solve(name, options.folders, options.time_limit, options.verbose) for name in names])


if __name__ == "__main__":
    main()
