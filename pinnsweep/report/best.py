"""Finds a sweep's best run, which is the run that the sweep's name refers to."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pinnsweep.report.contents import Report
from pinnsweep.report.labels import label
from pinnsweep.report.wording import scientific


class Best(NamedTuple):
    """The best run of one problem."""

    run: str
    problem: str  # the title of its table
    label: str
    score: str  # as in "error 1.2e-3"
    caveat: str

    def __str__(self) -> str:
        return f"{self.run} ({self.label}, {self.score}{f'; {self.caveat}' if self.caveat else ''})"


def best_runs(report: Report) -> Iterator[Best]:
    """Yield, for each problem of one sweep, the best seed of the first row that has a network.

    A solve's best run is its answer, which was chosen without the true error.
    """
    (sweep,) = report.sweeps
    answers = {answer.problem: answer for answer in sweep.answers}
    for comparison in report.comparisons:
        pairs = ((row, i) for row in comparison.rows for i in np.argsort(row.scores, kind="stable"))
        runs = [row.ended[i] for row, i in pairs if row.ended[i].status == "ok"]
        answer = answers.get(comparison.runs[0].job.problem)
        if sweep.kind == "solve":
            runs = [run for run in runs if answer and run.job.run == answer.run]
        if not runs:
            continue
        if answer:
            caveat = "solve cannot vouch for it" * bool(answer.cause)
        elif runs[0].failed:
            caveat = "it counts as failed"
        else:
            caveat = "the sweep is unfinished" * any(not run.result for run in comparison.runs)
        keys = [key for key in comparison.naming if key != "max_seconds" or not answer]
        job, measure = runs[0].job, comparison.measure
        figure = getattr(runs[0].result, measure.column)
        score = f"{measure.noun} {measure.write(np.nan if figure is None else figure)}"
        if answer and answer.error_estimate is not None:
            score = f"estimate {scientific(answer.error_estimate)}"
        yield Best(str(job.run), comparison.title, label(job.keys, [*keys, "seed"]), score, caveat)
