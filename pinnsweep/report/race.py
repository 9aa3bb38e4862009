"""A stored race, replayed: who dropped out when, and what the fresh seeds say of the finalists."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np

from pinnsweep.report import racing
from pinnsweep.report.comparison import Comparison, Row, compare
from pinnsweep.report.runs import identity, read_runs
from pinnsweep.store.sweeps import CONFIRM, SCREEN, Sweep


@dataclass(kw_only=True)
class RaceRow(Row):
    """A row of a race. Its figures come from its fresh seeds if it has any, else from screening."""

    screening_seeds: int
    fresh_seeds: int
    dropped_out: str  # "round 2" or "final"; empty while it is in

    @property
    def interval(self) -> tuple[float, float] | None:
        return super().interval if self.fresh_seeds else None


@dataclass(kw_only=True)
class Race(Comparison):
    """One problem of a race. Those still in come first, and then the last to drop out."""

    rows: list[RaceRow]  # type: ignore[assignment]
    sweep: Sweep
    standing: racing.Standing

    @property
    def contenders(self) -> list[RaceRow]:
        return [row for row in self.rows if not row.dropped_out]


def race_figures(race: Comparison, row: RaceRow) -> dict[str, Any]:
    """Return what a race adds to a row of CSV or JSON. Only finalists are ever tested."""
    return {
        "tied": row.tied if race.tested and row.fresh_seeds else None,
        "screening_seeds": row.screening_seeds,
        "fresh_seeds": row.fresh_seeds,
        "dropped_out": row.dropped_out or None,
    }


def standings(sweep: Sweep) -> list[racing.Standing]:
    """Return how far each problem's race has come, in the order of the manifest."""
    return [_replay(_as_entered(one, sweep)) for one in compare(read_runs([sweep]), ())]


def races(sweep: Sweep, chosen: Sequence[str]) -> list[Race]:
    """Return the race of each problem. `chosen`, the typed keys, decide the columns."""
    runs = read_runs([sweep])
    finalists = {identity(run.job) for run in runs if run.job.phase == CONFIRM and run.ended}
    unbiased = [r for r in runs if r.job.phase == CONFIRM or identity(r.job) not in finalists]
    pairs = zip(compare(runs, chosen), compare(unbiased, chosen), strict=True)
    return [_race(sweep, _as_entered(whole, sweep), shown) for whole, shown in pairs]


def _identity(row: Row) -> tuple[str, str]:
    return identity(row.runs[0].job)


def _as_entered(comparison: Comparison, sweep: Sweep) -> list[Row]:
    """Return the rows in the order of the manifest, which breaks ties."""
    positions = {job.run: position for position, job in enumerate(sweep.jobs)}
    return sorted(comparison.rows, key=lambda row: positions[row.runs[0].job.run])


def _scores(row: Row, phase: str) -> np.ndarray:
    """Return the scores of a phase by seed, up to the first run that has no result."""
    scores = dict(zip(map(id, row.ended), row.scores, strict=True))
    runs = (run for run in row.runs if run.job.phase == phase)
    return np.array([scores[id(run)] for run in takewhile(lambda run: run.ended, runs)])


def _replay(rows: Sequence[Row]) -> racing.Standing:
    return racing.standing(*([_scores(row, phase) for row in rows] for phase in (SCREEN, CONFIRM)))


def _race(sweep: Sweep, entered: Sequence[Row], shown: Comparison) -> Race:
    standing, figures = _replay(entered), {_identity(row): row for row in shown.rows}
    dropped_out = {i: f"round {number}" for i, number in standing.screened_out.items()}
    dropped_out |= dict.fromkeys(standing.beaten, "final")
    rows = []
    for position, whole in enumerate(entered):
        phases = [run.job.phase for run in whole.ended]
        rows.append(
            RaceRow(
                **vars(replace(figures[_identity(whole)], tied=False, pareto=False)),
                screening_seeds=phases.count(SCREEN),
                fresh_seeds=phases.count(CONFIRM),
                dropped_out=dropped_out.get(position, ""),
            )
        )
    is_over = not standing.wanted
    ranks = {i: row.median if row.ended else np.inf for i, row in enumerate(rows)}
    if is_over:
        finalists = [rows[i].scores for i in standing.contenders]
        ranks |= zip(standing.contenders, racing.mean_ranks(finalists), strict=True)
    # A finalist's seed count exceeds any round number.
    lasted = standing.screened_out | standing.beaten
    ranked = [rows[i] for i in sorted(ranks, key=lambda i: (-lasted.get(i, np.inf), ranks[i]))]
    for row in ranked[1 : len(standing.contenders)]:
        row.tied = is_over
    content = vars(replace(shown, rows=list(ranked), tested=is_over))
    return Race(**content, sweep=sweep, standing=standing)
