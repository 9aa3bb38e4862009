"""Time per run on one core: pinnsweep, JAX, the plain PyTorch loop and DeepXDE.

All start from the same weights and points and minimise the same loss, so their errors after equal
steps should agree until rounding drives them apart. The two eager rivals take a tenth of the
steps, and so does a second run of pinnsweep, whose error theirs can be held against.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.cases import CASES, REPEATS, SHAPES, Case, Start, Timing
from benchmarks.measure import heading, pinnsweep, python, table, verdict

RIVALS, EAGER = ("jax", "plain", "deepxde"), ("plain", "deepxde")


class Entry(NamedTuple):
    contestant: str
    steps: int
    timing: Timing
    megabytes: float

    @property
    def pace(self) -> float:
        return self.timing.seconds / self.steps


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rivals", nargs="*", choices=RIVALS, default=RIVALS)
    parser.add_argument("--share", type=float, default=1, help="of each case's steps, for all")
    parser.add_argument("--eager-share", type=float, default=0.1, help="of those, for eager rivals")
    options = parser.parse_args(arguments)
    heading("Time per run on one core", *(rival for rival in options.rivals if rival != "plain"))

    rows, leads, shares = [], {}, {}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        prepared = python("-m", "benchmarks.starts", folder, *options.cases, one_core=True)
        peaks = json.loads(prepared.output)
        for name in options.cases:
            case, start = _shortened(CASES[name], options.share), folder / f"{name}.npz"
            short = _shortened(case, options.eager_share)
            entries = _race(case, short, options.rivals, start, folder / "cache")
            ours, operations = entries[0], case.operations(len(Start.load(start).edges))
            least = operations / peaks[case.dtype]
            rows += [_row(name, entry, ours, least) for entry in entries]
            shares[name] = least / ours.pace
            if "jax" in options.rivals:
                leads[name] = entries[1].pace / ours.pace
            paces = ", ".join(f"{entry.contestant} {1e6 * entry.pace:.0f}" for entry in entries)
            print(f"{name}, µs a step: {paces}", file=sys.stderr)

    table(rows)
    print("- Peak:", ", ".join(f"{peak / 1e9:.0f} GFLOP/s in {t}" for t, peak in peaks.items()))
    if SHAPES.keys() <= leads.keys():
        lead = geometric_mean(leads[shape] for shape in SHAPES)
        verdict("Times faster than JAX, geometric mean of the six shapes", lead, at_least=2.5)
    if leads:
        worst = min(leads, key=leads.get)
        verdict(f"Times faster than JAX in the worst case, {worst}", leads[worst], at_least=1)
    if "3x32" in shares:
        verdict("Matrix products on 3x32, % of peak", 100 * shares["3x32"], at_least=60)


def rival(name: str, case: Case, start: Path) -> Entry:
    """Train the case with a loop of `benchmarks.loops`, on one core."""
    whole = python("-m", "benchmarks.loops", name, json.dumps(asdict(case)), start, one_core=True)
    timing = Timing(*json.loads(whole.output.splitlines()[-1]))
    return Entry(name, case.steps, timing, whole.megabytes)


def _shortened(case: Case, share: float) -> Case:
    return replace(case, steps=max(round(case.steps * share), min(case.steps, 3)))


def _race(case: Case, short: Case, rivals: list[str], start: Path, cache: Path) -> list[Entry]:
    """pinnsweep comes first, then JAX. Our compilation is what this case adds to those before."""

    def ours(case: Case) -> tuple[Entry, float]:
        overrides = (*case.overrides, f"steps={case.steps}", f"seed=range({REPEATS})")
        whole, runs = pinnsweep(*overrides, "engine=native", one_core=True, cache=cache)
        seconds = [float(run["seconds"]) for run in runs]
        error = next(float(run["rel_l2"]) for run in runs if run["seed"] == "0")
        entry = Entry("pinnsweep", case.steps, Timing(min(seconds), error), whole.megabytes)
        return entry, whole.seconds - sum(seconds)

    (brief, cold), (full, warm) = ours(short), ours(case)
    full = full._replace(timing=full.timing._replace(compilation=max(cold - warm, 0)))
    compiled = [rival(name, case, start) for name in rivals if name not in EAGER]
    eager = [rival(name, short, start) for name in rivals if name in EAGER]
    return [full, *compiled, *([brief] if eager and short != case else []), *eager]


def _row(case: str, entry: Entry, ours: Entry, least: float) -> dict[str, str]:
    """`least` is the time that a step's matrix products would take at the core's peak."""
    seconds, error, compilation, note = entry.timing
    return {
        "case": case,
        "contestant": entry.contestant,
        "steps": str(entry.steps),
        "seconds": f"{seconds:.3f}",
        "µs a step": f"{1e6 * entry.pace:,.0f}",
        "over ours": f"{entry.pace / ours.pace:.2f}",
        "error": f"{error:.3e}",
        "compilation, s": f"{compilation:.1f}" if compilation else "",
        "peak MB": f"{entry.megabytes:.0f}",
        "% of peak": f"{100 * least / entry.pace:.0f}",
        "note": note,
    }


if __name__ == "__main__":
    main()
