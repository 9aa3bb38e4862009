"""Further solutions of a nonlinear problem. A network starts at its fields' offsets."""

from collections.abc import Sequence

import numpy as np

from pinnsweep.report.conclusion import key_of
from pinnsweep.runner.calls import Survey
from pinnsweep.scoring.verdict import TRUSTED, distances
from pinnsweep.store.records import Store
from pinnsweep.store.sweeps import Answer


def other_starts(words: Sequence[str], survey: Survey) -> list[tuple[str, ...]]:
    """Return the words of a run, once for each of the survey's starts."""
    found = []
    for start in survey.starts:
        scales = {
            f"pde.scaling.{name}": f"{{offset: {offset:.6g}, size: {size:.2g}}}"
            for name, (offset, size) in start.items()
        }
        kept = (word for word in words if key_of(word) not in scales)
        found.append((*kept, *(f"{key}={value}" for key, value in scales.items())))
    return found


def other_solutions(answer: Answer, found: Sequence[Answer], store: Store) -> dict[str, str]:
    """Describe the runs that are vouched for, and differ from the answer and from each other."""
    known, others = [], {}
    for one in (answer, *sorted(found, key=lambda one: one.error)):
        if one.cause or not (record := store.get(one.run)):
            continue
        fields = {name: np.array(values) for name, values in record.result.fingerprint.items()}
        apart = [distances(fields, other) for other in known]
        if all(max(each.values()) > 3 * TRUSTED for each in apart):
            known.append(fields)
            if apart:
                name = max(apart[0], key=apart[0].__getitem__)
                extreme = fields[name][abs(fields[name] - known[0][name]).argmax()]
                others[one.run] = f"in which {name} reaches about {extreme:.3g}"
    return others
