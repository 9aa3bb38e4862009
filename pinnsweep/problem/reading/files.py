"""The tables that a problem names, and what a stored run must remember of them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from pinnsweep.formulas.tape import Points
from pinnsweep.formulas.tokens import spelling
from pinnsweep.geometry.shapes.kinds import kind_of
from pinnsweep.problem.outline import find_table, names, section, table_entry
from pinnsweep.problem.reading.entries import member
from pinnsweep.support.digest import digest
from pinnsweep.support.errors import InputError, about
from pinnsweep.tables import TABLE_OPTIONS, read_table
from pinnsweep.tables.meshes import MESH_FILES, mesh_unit

TABLE_KEYS = ("file", *TABLE_OPTIONS, "unit")
Entry = Mapping[str, Any]


class TableFiles:
    """Reads the tables of the problem in `file`. Given a run's `kept` and `dates`, it uses those.

    kept    the columns of known functions and outlines, without which formulas cannot be rebuilt
    dates   for each column of dates, its day 0 in ISO form
    """

    def __init__(
        self,
        content: Entry,
        file: str,
        kept: Mapping[str, np.ndarray] | None = None,
        dates: Mapping[str, str] | None = None,
    ) -> None:
        self._content, self._file = content, file
        self.kept, self.dates = dict(kept or {}), dict(dates or {})

    def path(self, entry: Entry) -> Path:
        return find_table(entry.get("file"), self._file)

    def read(self, entry: Entry, required: Sequence[str], names: Sequence[str]) -> Points:
        """Return the columns that the entry's table has for these names; some are required."""
        titles = column_titles(entry.get("columns") or {}, names)
        owners = {title: name for name, title in titles.items()}
        return self._read(
            entry, titles, required, origin=lambda title, first: self.origin(owners[title], first)
        )

    def keep(self, entry: Entry, required: Sequence[str], names: Sequence[str]) -> Points:
        """Return what `read` does, and keep it."""
        keys = {name: f"{digest(dict(entry))}.{name}" for name in names}
        if not keys.values() & self.kept.keys():
            self.kept |= {keys[k]: v for k, v in self.read(entry, required, names).items()}
        return {name: self.kept[key] for name, key in keys.items() if key in self.kept}

    def keep_arrays(self, key: str, file: str, read: Callable[[Path], Points]) -> Points:
        """Return what `read` makes of the file that stands under this key, and keep it."""
        prefix = f"{digest({key: file})}."
        if not any(name.startswith(prefix) for name in self.kept):
            arrays = read(self.path({"file": file}))
            self.kept |= {prefix + name: array for name, array in arrays.items()}
        return {k.removeprefix(prefix): v for k, v in self.kept.items() if k.startswith(prefix)}

    def unit(self, entry: Entry) -> float:
        """Return what multiplies the positions in a mesh file: by default, the region's `unit`."""
        if "unit" in entry and Path(str(entry.get("file"))).suffix.lower() not in MESH_FILES:
            raise InputError("`unit` applies only to mesh files. Remove it.")
        return mesh_unit(entry if "unit" in entry else self._mesh_shape or {})

    @property
    def positions(self) -> list[str]:
        """Return the names of a mesh file's coordinates, as the region's mesh has them."""
        if self._mesh_shape is None:
            return []
        space = [x for x in section(self._content, "domain") if x != "t"]
        typed = self._mesh_shape.get("coordinates")
        return [spelling(str(x)) for x in (space if typed is None else names(typed))]

    @property
    def _mesh_shape(self) -> Entry | None:
        entries = section(self._content, "region").values()
        return next((each for each in entries if (kind := kind_of(each)) and kind.is_mesh), None)

    def origin(self, name: str, earliest: datetime) -> datetime:
        """Return day 0 of a column: its earliest date in any table that the problem trains on.

        If none of those has dates, it is `earliest`.
        """
        if name not in self.dates:
            found = self._earliest_dates(name) or [earliest]
            self.dates[name] = min(found, key=datetime.timestamp).isoformat()
        return datetime.fromisoformat(self.dates[name])

    def _earliest_dates(self, name: str) -> list[datetime]:
        found: list[datetime] = []

        def note(_: str, earliest: datetime) -> datetime:
            found.append(earliest)
            return earliest

        entries = [*map(table_entry, section(self._content, "data").values())]
        entries += [e for e in section(self._content, "define").values() if isinstance(e, dict)]
        for entry in entries:
            self.path(entry)  # a missing file would shift the dates, so it is refused
            renamed = entry["columns"] if isinstance(entry.get("columns"), Mapping) else {}
            title = next((str(v) for k, v in renamed.items() if spelling(str(k)) == name), name)
            with suppress(InputError):  # it has no such column, or a fault that `read` will name
                self._read(entry, {name: title}, (), origin=note, quiet=True)
        return found

    def _read(
        self, entry: Entry, titles: Mapping[str, str], required: Sequence[str], **options: Any
    ) -> Points:
        axes = entry.get("axes")
        table = read_table(
            self.path(entry),
            [titles[name] for name in required],
            [title for name, title in titles.items() if name not in required],
            [titles.get(axis, axis) for axis in map(str, axes)] if isinstance(axes, list) else axes,
            decimal=entry.get("decimal"),
            header=entry.get("header"),
            sheet=entry.get("sheet"),
            unit=self.unit(entry),
            positions=self.positions,
            **options,
        )
        return {name: table[title] for name, title in titles.items() if title in table}


def column_titles(renamed: object, names: Sequence[str]) -> dict[str, str]:
    """Return each name's column title. A title assigned to one name cannot match another."""
    with about("columns"):
        if not isinstance(renamed, Mapping):
            raise InputError("it maps our names to the file's. Write it as in {u: velocity}.")
        given = {member(k, names, "a coordinate or a field"): str(v) for k, v in renamed.items()}
        if len(set(given.values())) < len(given):
            raise InputError("two names have the same column. Give each its own.")
    return {name: f"({name})" if name in given.values() else name for name in names} | given
