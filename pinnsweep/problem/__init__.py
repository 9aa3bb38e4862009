"""A problem file, from mathematics in the user's units to terms and points for an engine.

`outline` checks the file's structure. `reading` parses it into a `model`, using `formulas`,
`geometry` and `tables`. `checks` looks for mistakes in the model, and `scales` measures it.
`lowering` turns it into the engines' `terms`. The class in `problem` offers those, with `sampling`,
`validation` and `readout`. `features` puts the columns of a table in place of coordinates.

Importing this package does not import SymPy. Loading a problem does.
"""

from __future__ import annotations

import json
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pinnsweep.problem.outline import find_table, section, table_entry
from pinnsweep.support.errors import about

if TYPE_CHECKING:
    from pinnsweep.problem.problem import Problem


def load_problem(content: dict[str, Any], file: str) -> Problem:
    """Parse and check a problem, once per process. `file` is for messages and relative paths."""
    tables = ((path, path.stat()) for path in input_files(content, file).values())
    versions = tuple((path, stat.st_mtime_ns, stat.st_size) for path, stat in tables)
    return _load(json.dumps(content, default=str), file, versions)


@lru_cache(maxsize=32)
def _load(content: str, file: str, versions: tuple[object, ...]) -> Problem:
    from pinnsweep.problem.problem import Problem

    entries = json.loads(content)
    with about(file):
        if entries.get("features") is None:
            return Problem(entries, file)
        from pinnsweep.problem.features.fit import FeatureFit

        return FeatureFit(entries, file)


def input_files(content: dict[str, Any], file: str) -> dict[str, Path]:
    """Return the tables that the problem reads, by the entry that names each."""
    with about(file):
        entries = {f"data.{name}": value for name, value in section(content, "data").items()}
        defined = section(content, "define").items()
        entries |= {f"define.{name}": value for name, value in defined if isinstance(value, dict)}
        reference = content.get("reference")
        if reference is not None and "solver" not in table_entry(reference):
            entries["reference"] = reference
        shapes = {f"region.{name}": value for name, value in section(content, "region").items()}
        for name, value in section(content, "materials").items():
            shapes[f"materials.{name}"] = table_entry(value).get("where")
        for subject, value in shapes.items():
            entries |= {subject + label: name for label, name in _shape_files(value).items()}
        paths = {}
        for subject, value in entries.items():
            with about(subject):
                paths[subject] = find_table(table_entry(value).get("file"), file)
        return paths


def _shape_files(entry: Any) -> dict[str, Any]:
    from pinnsweep.geometry.shapes.kinds import kind_of  # most problems can do without its imports

    return kind.files(entry) if (kind := kind_of(entry)) else {}
