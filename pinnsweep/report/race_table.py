"""A race's table: the usual one, with each row's seeds and a verdict from the fresh ones alone."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pinnsweep.report import racing, remarks
from pinnsweep.report.conclusion import Conclusion, commands
from pinnsweep.report.race import Race, RaceRow
from pinnsweep.report.table import Column, Table, tables
from pinnsweep.report.wording import MISSING, counted, decimal, listed


def race_table(race: Race) -> Table:
    (table,) = tables([race], [race.sweep])
    runs = sum(row.screening_seeds + row.fresh_seeds for row in race.rows)
    columns = [
        *(column for column in table.columns if column.header not in ("95% interval", "done")),
        Column("seeds", [_seeds(row) for row in race.rows]),
        Column("dropped out", [row.dropped_out or MISSING for row in race.rows]),
    ]
    notes = [note for note in table.notes if not note.startswith(remarks.TIED)]
    return replace(
        table,
        subtitle=f"a race of {counted(len(race.rows), 'configuration')}, {counted(runs, 'run')}",
        columns=columns,
        verdict=_verdict(race, table.verdict),
        notes=[*_notes(race), *notes],
        p_values=[],  # those of a single look do not hold for a race's several
    )


def _seeds(row: RaceRow) -> str:
    return " + ".join(str(n) for n in (row.screening_seeds, row.fresh_seeds) if n) or "0"


def _notes(race: Race) -> Iterator[str]:
    if any(row.tied for row in race.rows):
        yield f"{remarks.TIED} cannot be told from the leader (rank tests at 5% over all looks)"
    if any(row.screening_seeds and row.fresh_seeds for row in race.rows):
        yield "Seeds are screening + fresh ones. A finalist's figures use the fresh ones alone."
    if race.standing.screened_out:
        yield "Rows that dropped out in a round ranked lower on a few seeds, and were not tested."


def _verdict(race: Race, usual: Conclusion) -> Conclusion:
    if race.standing.wanted:
        return _unfinished(race)
    if math.isinf(race.best.median) or not race.measure.is_evidence:
        return usual
    if len(race.at_reference_limit) > 1:
        return usual
    return Conclusion(_win(race) if race.winner else _tie(race))


def _unfinished(race: Race) -> Conclusion:
    standing = race.standing
    how = "reached its time_limit" if race.sweep.timed_out else "is unfinished"
    when = (
        "the final"
        if standing.confirming
        else f"round {racing.SCREENING.index(standing.wanted) + 1}"
    )
    return Conclusion(
        f"The race {how} in {when}, with {counted(len(standing.contenders), 'configuration')} "
        "still in, so it names no winner.",
        "To finish it, keeping the finished runs:",
        commands([race.sweep]),
    )


def _win(race: Race) -> str:
    best, measure = race.best, race.measure
    rivals = [row.label for row in race.rows[1:] if row.fresh_seeds]
    return (
        f"{best.label} wins, with a median {measure.noun} of {measure.write(best.median)} on "
        f"{len(best.scores)} fresh seeds. It beats the other "
        f"{'finalist' if len(rivals) == 1 else 'finalists'}, {listed(rivals)}."
    )


def _tie(race: Race) -> str:
    rows, measure = race.contenders, race.measure
    with np.errstate(divide="ignore"):
        samples = [np.log(row.scores) if measure.has_ratios else row.scores for row in rows]
    gap = racing.widest_gap(samples)
    if math.isinf(gap):
        bound = "Too many of their runs diverged to say how far apart they can be."
    else:
        size = f"{_up(math.exp(gap))} times" if measure.has_ratios else _up(gap)
        bound = f"With 95% confidence, their typical {measure.noun}s are at most {size} apart."
    return (
        f"No winner: {len(rows[0].scores)} fresh seeds cannot tell "
        f"{listed([row.label for row in rows])} apart. {bound}"
    )


def _up(bound: float) -> str:
    """Return a bound in two digits, rounded so that it still holds."""
    unit = 10.0 ** (math.floor(math.log10(bound)) - 1) if bound > 0 else 1.0
    return decimal(math.ceil(round(bound / unit, 6)) * unit, 2)
