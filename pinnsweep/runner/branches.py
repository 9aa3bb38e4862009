"""Further solutions of a nonlinear problem, found by changing the offsets where training starts."""

from collections.abc import Sequence

import numpy as np

from pinnsweep.report.conclusion import key_of
from pinnsweep.runner.calls import Survey
from pinnsweep.scoring.verdict import TRUSTED, distances
from pinnsweep.store.records import Record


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


def differ(one: Record, other: Record) -> bool:
    """Return whether two runs are too far apart to be trusted copies of one solution."""
    return max(distances(_fields(one), _fields(other)).values(), default=0) > 3 * TRUSTED


def other_solutions(best: Record, found: Sequence[Record]) -> dict[str, str]:
    """Describe the runs that differ from the best one, and from each other."""
    known, others = [best], dict[str, str]()
    for record in found:
        if all(differ(record, other) for other in known):
            known.append(record)
            ours, theirs = _fields(record), _fields(best)
            apart = distances(ours, theirs)
            name = max(apart, key=apart.__getitem__)
            extreme = ours[name][abs(ours[name] - theirs[name]).argmax()]
            others[record.run] = f"in which {name} reaches about {extreme:.3g}"
    return others


def _fields(record: Record) -> dict[str, np.ndarray]:
    return {name: np.array(values) for name, values in record.result.fingerprint.items()}
