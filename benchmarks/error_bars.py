"""How often the 95% intervals of recovered constants hold the truth, over seeded draws of noise.

Each draw is `optimizer=auto shape=2x6` on u_t = -k u with k and u(0) unknown, from 20 readings.
SciPy fits the closed form to the same readings.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scipy.optimize import curve_fit

from benchmarks.measure import heading, pinnsweep, table

PROBLEM = """
domain: {{t: [0, 2]}}
unknowns: {{k: 1, u0: 1}}
equations: {{decay: u_t = -k*u}}
conditions: {{start: u = u0 at t = 0}}
data: {{readings: {{file: {name}.csv, error: sigma}}}}
"""
TRUTH = {"k": 1.5, "u0": 2.0}
TIMES = np.linspace(0.1, 2, 20)
SIGMA = np.resize([0.02, 0.1], len(TIMES))
DEVIATIONS = 1.96  # on each side of a 95% interval


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("keys", nargs="*", help="further settings, such as workers=1")
    options = parser.parse_args(arguments)
    heading("Coverage of error bars")
    with tempfile.TemporaryDirectory() as folder:
        problems = Path(folder, "conf/pde")
        problems.mkdir(parents=True)
        fits = {f"draw{i}": _draw(problems, f"draw{i}", i) for i in range(options.draws)}
        words = [f"pde={','.join(fits)}", "optimizer=auto", "shape=2x6", *options.keys]
        _, runs = pinnsweep(*words, folder=Path(folder))
    rows = []
    for i, (name, truth) in enumerate(TRUTH.items()):
        ours, spread = (
            np.array([float(run[f"{column}.{name}"]) for run in runs])
            for column in ("unknown", "std")
        )
        theirs, their_spread = np.array([fits[run["pde"]][:, i] for run in runs]).T
        ratios = spread / their_spread
        rows.append(
            {
                "constant": name,
                "covered": f"{(abs(ours - truth) < DEVIATIONS * spread).sum()} of {len(runs)}",
                "undetermined": str(np.isinf(spread).sum()),
                "SciPy covered": str((abs(theirs - truth) < DEVIATIONS * their_spread).sum()),
                "most deviations off": f"{(abs(ours - theirs) / their_spread).max():.3f}",
                "deviation over SciPy's": f"{ratios.min():.2f} to {ratios.max():.2f}",
            }
        )
    table(rows)


def _decay(t: np.ndarray, k: float, u0: float) -> np.ndarray:
    return u0 * np.exp(-k * t)


def _draw(folder: Path, name: str, seed: int) -> np.ndarray:
    """Write a problem with its readings, and return SciPy's constants above their deviations."""
    readings = np.random.default_rng(seed).normal(_decay(TIMES, **TRUTH), SIGMA)
    rows = np.column_stack([TIMES, readings, SIGMA])
    np.savetxt(folder / f"{name}.csv", rows, delimiter=",", header="t,u,sigma", comments="")
    (folder / f"{name}.yaml").write_text(PROBLEM.format(name=name), encoding="utf-8")
    best, covariance = curve_fit(_decay, TIMES, readings, sigma=SIGMA, absolute_sigma=True)
    return np.stack([best, np.sqrt(np.diag(covariance))])


if __name__ == "__main__":
    main()
