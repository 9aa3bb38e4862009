"""`pinnsweep race` on the six benchmark shapes at four learning rates, and in simulations."""

import argparse
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.cases import Case
from benchmarks.measure import heading, pinnsweep, python, table, verdict
from pinnsweep.report import racing

GRID_SEEDS = 30
# The benchmark's medians at 60 seeds. Its seeds scatter about them by a factor of about e.
MEDIANS = (1.9e-3, 3.7e-3, 4.9e-3, 4.1e-2, 5.4e-2, 6.1e-2)
FIELDS = {  # the medians of 24 configurations, of which the first is the best
    "the six shapes, and copies 2, 4 and 8 times worse": np.outer([1, 2, 4, 8], MEDIANS).ravel(),
    "each 1.3 times worse than the last": 1.3 ** np.arange(24),
    "one twice as good as 23 equal ones": np.array([1] + [2] * 23),
    "two equal ones, and 22 ten times worse": np.array([1, 1] + [10] * 22),
    "all equal": np.ones(24),
}


def play(scores: np.ndarray) -> tuple[list[int], int]:
    """Race on `[configurations, seeds]`. Return the last contenders, leader first, and the runs."""
    phases = np.split(scores, [racing.SCREENING[-1]], axis=1)
    taken = np.zeros((2, len(scores)), int)
    while True:
        screening, fresh = (
            [row[:n] for row, n in zip(*p, strict=True)] for p in zip(phases, taken, strict=True)
        )
        race = racing.standing(screening, fresh)
        if not race.wanted:
            ranks = racing.mean_ranks([fresh[i] for i in race.contenders])
            return [race.contenders[i] for i in np.argsort(ranks)], int(taken.sum())
        taken[int(race.confirming), race.contenders] = race.wanted


def simulate(medians: Sequence[float] | np.ndarray, races: int) -> dict[str, float]:
    """Return the mean runs, and the share of races with each outcome, for log-normal errors."""
    random, outcomes = np.random.default_rng(0), []
    seeds = racing.SCREENING[-1] + max(racing.LOOKS)
    for _ in range(races):
        scores = np.array(medians)[:, None] * random.lognormal(size=(len(medians), seeds))
        left, runs = play(scores)
        on_grid = np.median(scores[:, :GRID_SEEDS], axis=1).argmin()
        found, found_on_grid = (medians[i] == medians[0] for i in (left[0], on_grid))
        won = len(left) == 1
        wrongly = won and not (found and medians[0] < medians[1])
        outcomes.append((runs, found, found_on_grid, won, wrongly))
    names = ("runs", "best first", "best first on the grid", "a winner", "a false winner")
    return dict(zip(names, np.mean(outcomes, axis=0), strict=True))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=Case.steps)
    parser.add_argument("--races", type=int, default=1000, help="simulated, for each field")
    options = parser.parse_args(arguments)
    heading(f"A race of 24 configurations, against a grid of {GRID_SEEDS} seeds")

    rows = []
    for name, medians in FIELDS.items():
        shares = simulate(medians, options.races)
        runs = f"{shares.pop('runs'):.0f}"
        rows.append({"field": name, "runs": runs, **{k: f"{v:.1%}" for k, v in shares.items()}})
    table(rows)

    with tempfile.TemporaryDirectory() as store:
        words = ("experiment=depth_width", "lr=1e-3,1e-4,1e-5,1e-6", f"steps={options.steps}")
        measured, trained = pinnsweep("race", *words, store=Path(store))
        report = python("-m", "pinnsweep", "report", "--format", "json", "--outputs", store)
    print(measured.output)
    (problem,) = json.loads(report.output)["problems"]
    left = [row["settings"] for row in problem["rows"] if not row["dropped_out"]]
    modified = sum(keys["net"] == "modified" and keys["lr"] == 1e-3 for keys in left)
    print(f"- The whole command: {measured.seconds:.0f} s")
    verdict("Runs", len(trained), at_most=24 * GRID_SEEDS / 3)
    verdict("Modified MLPs at lr=1e-3 among the last finalists", modified, at_least=1)


if __name__ == "__main__":
    main()
