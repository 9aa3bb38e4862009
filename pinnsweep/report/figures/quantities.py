"""Each quantity against a swept constant, with a line for each value of any others."""

import math

import numpy as np
from matplotlib.figure import Figure

from pinnsweep.report import labels
from pinnsweep.report.figures import style
from pinnsweep.report.figures.style import drawable, short
from pinnsweep.report.quantities import UNBOUNDED, QuantityValue, Study, names_in
from pinnsweep.report.runs import grouped

MOST_QUANTITIES = 12
WIDE = 30  # the ratio of a constant's ends from which its axis is logarithmic


def draw(study: Study) -> Figure:
    names = names_in(study.rows)[:MOST_QUANTITIES]
    key = max(study.keys, key=lambda key: len({labels.value(r.keys, key) for r in study.rows}))
    others = [other for other in study.keys if other != key]
    is_numeric = all(type(row.keys.get(key)) in (int, float) for row in study.rows)
    rows = sorted(study.rows, key=lambda row: row.keys[key]) if is_numeric else study.rows
    lines = grouped(rows, lambda row: labels.label(row.keys, others))
    across = min(len(names), max(1, int(style.room() / 3)))
    down = math.ceil(len(names) / across)
    figure = style.canvas(0.2 + 2.7 * down, min(style.PAGE_WIDTH, 4.5 * across))
    entries = {}
    for number, name in enumerate(names, 1):
        axes = figure.add_subplot(down, across, number)
        readings = {id(row): QuantityValue.of(row.results, name) for row in rows}
        for colour, line in enumerate(lines):
            x = [
                row.keys[key] if is_numeric else short(labels.value(row.keys, key)) for row in line
            ]
            own = [readings[id(row)] for row in line]
            gaps = [one.is_unbounded or row.failed for one, row in zip(own, line, strict=True)]
            values = drawable(np.where(gaps, np.nan, [one.value for one in own]).tolist())
            errors = drawable([one.estimate or 0 for one in own])
            marks = axes.errorbar(x, values, errors, marker="o", ms=4, color=style.colour(colour))
            label = labels.label(line[0].keys, others)
            entries[label.replace("pde.constants.", "")] = marks
        missing = sum(reading.is_unbounded for reading in readings.values())
        remark = f" ({UNBOUNDED} in {missing} of {len(rows)})" * bool(missing)
        axes.set(title=short(name) + remark, xlabel=short(study.constants[study.keys.index(key)]))
        if is_numeric and 0 < WIDE * rows[0].keys[key] < rows[-1].keys[key]:
            style.log_scale(axes, "x", [row.keys[key] for row in rows])
    shown = [(marks, label) for label, marks in entries.items() if label]
    style.legend(figure, shown, loc="outside upper right", ncols=5)
    return figure
