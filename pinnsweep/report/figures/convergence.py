"""The configurations of a problem in one picture of their training, by step and by time."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pinnsweep.report.comparison import Comparison, Row
from pinnsweep.report.figures import style
from pinnsweep.report.figures.overview import row_name
from pinnsweep.report.figures.style import Legend, drawable
from pinnsweep.report.runs import Run

Trace = tuple[Run, dict[str, np.ndarray]]  # a run with its history
MOST_SEEDS = 100
UNEQUAL = 8  # runs that differ in length by this factor get a logarithmic axis
DASHES = ("-", "--", "-.", ":")  # these keep the rows apart in grey print


def draw(comparison: Comparison) -> Figure | None:
    """Draw the error where every row recorded it, and otherwise the training loss."""
    ended = [row for row in comparison.rows if row.ended]
    rows = [(row, traces) for row in ended[: len(style.PALETTE)] if (traces := _traces(row))]
    if not rows:
        return None
    has_error = all(any("rel_l2" in history for _, history in traces) for _, traces in rows)
    key = "rel_l2" if has_error and comparison.measure.column == "rel_l2" else "loss"
    figure, (by_step, by_time) = style.panels(2, 3.6, sharey=True)
    log = not any((h.get(key, np.zeros(0)) < 0).any() for _, traces in rows for _, h in traces)
    stepped = [summary(traces, "step", key, log) for _, traces in rows]
    timed = [
        summary([t for t in traces if t[0].hardware == comparison.hardware], "seconds", key, log)
        for _, traces in rows
    ]
    lines = _curves(by_step, stepped, log)
    _curves(by_time, timed, log)
    if log:
        style.log_scale(by_step, "y", np.concatenate([curve[1:].ravel() for curve in stepped]))
    for axes, spent in ((by_step, "step"), (by_time, "seconds of training")):
        axes.set(
            xlabel=spent, ylabel="training loss" if key == "loss" else comparison.measure.title
        )
        axes.tick_params(labelleft=True)
    if len(ended) > len(rows):
        by_step.set_title(f"The best {len(rows)} of {len(ended):,} configurations")
    names = [row_name(comparison, row, 44) for row, _ in rows]
    entries: Legend = list(zip(lines, names, strict=True))
    style.legend(figure, entries, loc="outside upper left", ncols=4, handlelength=2.6)
    return figure


def _traces(row: Row) -> list[Trace]:
    records = [(run, run.record()) for run in row.ended[:MOST_SEEDS]]
    traces = [(run, record.artifacts("history").history) for run, record in records if record]
    return [(run, history) for run, history in traces if len(history.get("step", ()))]


def summary(traces: Sequence[Trace], spent: str, key: str, log: bool) -> np.ndarray:
    """Return four rows: positions along `spent`, and the seeds' median and quartiles there.

    A run that has ended keeps its last value, and one that has diverged counts as the worst.
    """
    curves = []
    for run, history in traces:
        if spent in history and key in history:
            values = drawable(history[key], log)
            if (known := ~np.isnan(values)).any():
                after = math.inf if run.status == "diverged" else None
                curves.append((history[spent][known], values[known], after))
    if not curves:
        return np.empty((4, 0))
    places = max((x for x, _, _ in curves), key=lambda x: x[-1])
    seeds = np.array([np.interp(places, x, values, right=after) for x, values, after in curves])
    low = np.quantile(seeds, 0.25, axis=0, method="lower")
    high = np.quantile(seeds, 0.75, axis=0, method="higher")
    return np.array([places, np.median(seeds, axis=0), low, high])


def _curves(axes: Axes, curves: Sequence[np.ndarray], log: bool) -> list[object]:
    ends = [curve[0, -1] for curve in curves if curve.size and curve[0, -1] > 0]
    is_unequal = bool(ends) and max(ends) > UNEQUAL * min(ends)
    lines: list[object] = []
    for number, curve in enumerate(curves):
        places, (median, low, high) = drawable(curve[0], is_unequal), drawable(curve[1:], log)
        colour, dashes = style.colour(number), DASHES[number % len(DASHES)]
        axes.fill_between(places, low, high, color=colour, alpha=0.14, lw=0)
        lines += axes.plot(places, median, dashes, c=colour, zorder=3 - number / 100)
    if is_unequal:
        style.log_scale(axes, "x", np.concatenate([curve[0] for curve in curves]))
    else:
        axes.locator_params("x", nbins=5)
    return lines
