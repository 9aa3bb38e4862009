"""A fit to features, as a `Problem`.

Its model has one coordinate, the row's place in the table, so geometry and SymPy never see the
features. They enter where points become the network's inputs.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from tabulate import tabulate

from pinnsweep.formulas.scope import Scope
from pinnsweep.formulas.tape import Points, count
from pinnsweep.problem.features.encoding import Encoding, FeatureMatrix
from pinnsweep.problem.features.reading import FeatureReader
from pinnsweep.problem.features.validation import ROW, FeatureValidation, row_numbers
from pinnsweep.problem.lowering import Lowering
from pinnsweep.problem.model import Model, Rows
from pinnsweep.problem.outline import check_keys, section
from pinnsweep.problem.problem import Problem
from pinnsweep.problem.reading.content import read_model
from pinnsweep.problem.sampling import Sampling
from pinnsweep.problem.scales.measure import Scales
from pinnsweep.problem.terms import Group
from pinnsweep.settings.schema import PROBLEM_KEYS
from pinnsweep.support.errors import InputError

BATCH = 64
REACH = 2  # `predict` warns of a value this many times as far out as any in training
_KEYS = ("features", "fields", "data", "constants", "loss_weights", "batch")


class FeatureLowering(Lowering):
    def __init__(
        self, model: Model, scales: Scales, matrix: FeatureMatrix, training: np.ndarray
    ) -> None:
        super().__init__(model, scales)
        self.matrix = matrix
        self.centre, self.scale, self.reach = matrix.statistics(training)

    def inputs(self, points: Points) -> np.ndarray:
        inputs = self.matrix[row_numbers(points, len(self.matrix))]
        inputs -= self.centre
        inputs /= self.scale
        return inputs


class FeatureFit(Problem):
    encoding: Encoding

    def __init__(self, content: Mapping[str, Any], file: str) -> None:
        _check(content)
        self._reader = reader = FeatureReader(content["features"])
        batch = BATCH if content.get("batch") is None else content["batch"]
        super().__init__({**content, "domain": {ROW: [0, 1]}, "batch": batch}, file)
        self.warnings = tuple(f"{file}: {warning}" for warning in self._warnings())

        training = np.unique(np.concatenate([self._rows(rows) for rows in self._sources()]))
        self.encoding, matrix = Encoding.fit(reader.cases, reader.texts, training)
        self.files.dates |= reader.dates
        reader.cases.words.clear()
        lowering = FeatureLowering(self.model, self.scales, matrix, training)
        self.bundles = tuple(
            replace(bundle, group=_widened(bundle.group, matrix.width))
            for bundle in lowering.bundles(self.weights)
        )
        self.groups = tuple(bundle.group for bundle in self.bundles)
        by_row = lowering.readout()
        self.validation = FeatureValidation(
            matrix, reader.classes, lowering, self.bundles, by_row, self.automatic
        )
        self.validation.probe = _widened(self.validation.probe, matrix.width)

        self.coordinates = self.encoding.inputs
        self.reads = (tuple(range(matrix.width)),) * self.outputs
        centre, reach = lowering.centre.astype(float), REACH * lowering.reach.astype(float)
        words = {
            f"{field}.{code}": f"{field}.{word}"
            for field, classes in reader.classes.items()
            for code, word in enumerate(classes)
        }
        self.readout = replace(
            by_row,
            coordinates=self.coordinates,
            bounds=tuple(zip((centre - reach).tolist(), (centre + reach).tolist(), strict=True)),
            lengths=tuple(lowering.scale.tolist()),
            reads=self.reads,
            names=tuple(words.get(name, name) for name in by_row.names),
        )
        self.fixes_sizes = True

    def _read(self, content: Mapping[str, Any]) -> tuple[Model, Scope]:
        def columns(
            entry: Mapping[str, Any], files: Any, domain: Any, jets: Any, fields: Any, *_: Any
        ) -> tuple[Points, Points]:
            values = self._reader.read(entry, files.path(entry), list(fields))
            return {ROW: (np.arange(count(values)) + 0.5) / count(values)}, values

        return read_model(content, self.files, columns)

    def _sources(self) -> list[Rows]:
        return [rule.source for rule in self.model.rules if isinstance(rule.source, Rows)]

    def _rows(self, rows: Rows) -> np.ndarray:
        return row_numbers(rows.training, len(self._reader.cases.matrix))

    def _warnings(self) -> list[str]:
        matrix, names = self._reader.cases.matrix, self._reader.cases.names
        counting = np.flatnonzero((np.diff(matrix[:50].astype(float), axis=0) == 1).all(axis=0))
        found = [
            f"features: '{names[column]}' counts the rows, so the network can learn their order. "
            "If it is only an index, list the other columns under `features`."
            for column in counting[: 3 * (self._reader.rest and len(matrix) > 10)]
        ]
        if not any(rows.held for rows in self._sources()):
            found.append(
                "no rows are held out, so the scores cannot show overfitting. Add 'holdout: 0.2'."
            )
        return found

    def describe(self, sampling: Sampling, scored: str = "") -> str:
        names, lines = self.encoding.names, []
        if names:
            shown = names if len(names) <= 12 else [*names[:8], "...", names[-1]]
            lines.append(("features", f"{len(names):,}", f"standardised: {', '.join(shown)}"))
        for name, words in self.encoding.vocabularies.items():
            lines.append(("text", name, f"{len(words):,} words, from {', '.join(words[:5])}"))
        for rule, rows in zip(self.model.rules, self._sources(), strict=True):
            name, held = rule.likelihood.quantity, count(rows.held) if rows.held else 0
            lines.append(("data", rule.name, f"{rule.text}, {count(rows.training):,} rows"))
            lines.append(("", "", f"{held:,} more are held out"))
            chances = (n for n in self.readout.names if n.startswith(f"{name}."))
            if classes := [chance.removeprefix(f"{name}.") for chance in chances]:
                lines.append(("classes", name, ", ".join(classes)))
        batches = f"minibatches of {sampling.batch} rows" if sampling.batch else "all rows"
        lines.append(("steps", "", f"each takes {batches}"))
        return tabulate(lines, tablefmt="plain", disable_numparse=True)


def _check(content: Mapping[str, Any]) -> None:
    check_keys(content, PROBLEM_KEYS)
    for key, value in content.items():
        if key not in _KEYS and value not in (None, {}, []):
            raise InputError(
                f"`{key}` does not go with `features`, which make a fit with no coordinates or "
                "equations. Remove one of the two."
            )
    if len(section(content, "data")) != 1:
        raise InputError(
            "`features` are the columns of one table. Give it under `data`, as in "
            "'rows: {file: rows.csv, holdout: 0.2}'."
        )
    if content.get("fields") is None:
        raise InputError("`features` need the column to predict. Name it, as in 'fields: [label]'.")


def _widened(group: Group, inputs: int) -> Group:
    """Return the group for a network with so many inputs. It needs no derivatives by them."""
    orders = (0,) * inputs
    derivatives = {s: d._replace(orders=orders) for s, d in group.derivatives.items()}
    return replace(group, derivatives=derivatives)
