"""How often 95% intervals hold the truth, over seeded draws of the noise.

white     k and u(0) of u_t = -k u from 20 readings. SciPy fits the closed form to the same ones.
drifting  The same from 200 readings whose noise is correlated over ten of them, and is not stated.
function  The source of -u_xx = q(x), a bump on a slope, from 25 readings, at nine values of x.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.linalg import toeplitz
from scipy.optimize import curve_fit
from scipy.special import erf

from benchmarks.measure import heading, pinnsweep, table
from pinnsweep.store.records import find_run

DECAY = """
domain: {t: [0, 2]}
unknowns: {k: 1, u0: 1}
equations: {decay: u_t = -k*u}
conditions: {start: u = u0 at t = 0}
"""
SOURCE = """
domain: {x: [0, 1]}
unknowns: {q: {of: [x]}}
equations: {heat: -u_xx = q}
conditions: {ends: u = 0 on boundary}
"""
TRUTH = {"k": 1.5, "u0": 2.0}
PLACES = np.linspace(0.1, 0.9, 9)
DEVIATIONS = 1.96  # on each side of a 95% interval


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--only", choices=STUDIES)
    parser.add_argument("keys", nargs="*", help="further settings, such as workers=1")
    options = parser.parse_args(arguments)
    heading("Coverage of error bars")
    for name in [options.only] if options.only else STUDIES:
        with tempfile.TemporaryDirectory() as folder:
            table(list(STUDIES[name](Path(folder), options.draws, options.keys)))


def _white(folder: Path, draws: int, keys: list[str]) -> Iterator[dict[str, str]]:
    t, sigma = np.linspace(0.1, 2, 20), np.resize([0.02, 0.1], 20)
    readings = [np.random.default_rng(i).normal(_decay(t, **TRUTH), sigma) for i in range(draws)]
    runs = _trained(folder, DECAY, [{"t": t, "u": u, "sigma": sigma} for u in readings], keys)
    fits = [curve_fit(_decay, t, u, sigma=sigma, absolute_sigma=True) for u in readings]
    return _constants("white", runs, fits)


def _drifting(folder: Path, draws: int, keys: list[str]) -> Iterator[dict[str, str]]:
    """SciPy takes the noise as white, which shows what ignoring the correlation costs."""
    t, root = np.linspace(0, 2, 200), np.linalg.cholesky(toeplitz(np.exp(-np.arange(200) / 10)))
    noises = (0.02 * root @ np.random.default_rng(i).normal(size=200) for i in range(draws))
    readings = [_decay(t, **TRUTH) + noise for noise in noises]
    runs = _trained(folder, DECAY, [{"t": t, "u": u} for u in readings], keys)
    return _constants("drifting", runs, [curve_fit(_decay, t, u) for u in readings])


def _function(folder: Path, draws: int, keys: list[str]) -> Iterator[dict[str, str]]:
    def source(x: np.ndarray) -> np.ndarray:
        return 1 + x + 4 * np.exp(-(((x - 0.6) / 0.15) ** 2))

    def twice_integrated(x: np.ndarray) -> np.ndarray:
        z = (x - 0.6) / 0.15
        return x**2 / 2 + x**3 / 6 + 2 * 0.15**2 * (np.sqrt(np.pi) * z * erf(z) + np.exp(-(z**2)))

    x, sigma = np.linspace(0, 1, 27)[1:-1], np.full(25, 0.002)
    u = np.interp(x, [0, 1], twice_integrated(np.array([0, 1]))) - twice_integrated(x)
    readings = (np.random.default_rng(i).normal(u, sigma) for i in range(draws))
    runs = _trained(
        folder, SOURCE, [{"x": x, "u": each, "sigma": sigma} for each in readings], keys
    )
    pictures = [find_run(r["run"], folder / "store").artifacts("solution").solution for r in runs]
    values, spread = (
        np.array([np.interp(PLACES, each["axis.x"], each[key]) for each in pictures])
        for key in ("field.q", "std.q")
    )
    errors = values - source(PLACES)
    for place, error, own in zip(PLACES, errors.T, spread.T, strict=True):
        yield {
            "function": f"q({place:.1f})",
            "covered": f"{(abs(error) < DEVIATIONS * own).sum()} of {draws}",
            "median deviation over RMS error": f"{np.median(own) / np.sqrt(np.mean(error**2)):.2f}",
        }


def _decay(t: np.ndarray, k: float, u0: float) -> np.ndarray:
    return u0 * np.exp(-k * t)


def _trained(
    folder: Path, problem: str, tables: list[dict[str, np.ndarray]], keys: list[str]
) -> list[dict[str, str]]:
    """Return the row of results.csv for the problem with each table of readings, in order."""
    (problems := folder / "conf/pde").mkdir(parents=True)
    names = [f"draw{i}" for i in range(len(tables))]
    for name, columns in zip(names, tables, strict=True):
        rows, header = np.column_stack(list(columns.values())), ",".join(columns)
        np.savetxt(problems / f"{name}.csv", rows, delimiter=",", header=header, comments="")
        data = f"data: {{readings: {{file: {name}.csv{', error: sigma' * ('sigma' in columns)}}}}}"
        (problems / f"{name}.yaml").write_text(problem + data, encoding="utf-8")
    words = [f"pde={','.join(names)}", "optimizer=auto", f"shape={SHAPES[problem]}", *keys]
    _, runs = pinnsweep(*words, folder=folder, store=folder / "store")
    return sorted(runs, key=lambda run: names.index(run["pde"]))


def _constants(
    noise: str, runs: list[dict[str, str]], fits: list[tuple[np.ndarray, np.ndarray]]
) -> Iterator[dict[str, str]]:
    for i, (name, truth) in enumerate(TRUTH.items()):
        ours, spread = (
            np.array([float(run[f"{column}.{name}"]) for run in runs])
            for column in ("unknown", "std")
        )
        theirs, their_spread = np.array([(best[i], cov[i, i] ** 0.5) for best, cov in fits]).T
        ratios = spread / their_spread
        yield {
            "constant": f"{name}, {noise}",
            "covered": f"{(abs(ours - truth) < DEVIATIONS * spread).sum()} of {len(runs)}",
            "undetermined": str(np.isinf(spread).sum()),
            "SciPy covered": str((abs(theirs - truth) < DEVIATIONS * their_spread).sum()),
            "most deviations off": f"{(abs(ours - theirs) / their_spread).max():.3f}",
            "deviation over SciPy's": f"{ratios.min():.2f} to {ratios.max():.2f}",
            "median": f"{np.median(ratios):.2f}",
        }


SHAPES = {DECAY: "2x6", SOURCE: "2x16"}
STUDIES = {"white": _white, "drifting": _drifting, "function": _function}

if __name__ == "__main__":
    main()
