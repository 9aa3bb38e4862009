"""The table of result columns, collected from the declarations on `Result`."""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, get_args, get_origin

from pinnsweep.store.result import Listed, Result

_DEFAULTS = vars(Result("ok"))


class ResultColumn(NamedTuple):
    name: str  # a family of columns goes by its prefix, such as "error."
    attribute: str
    is_float: bool
    traits: Listed

    def cells(self, source: object) -> dict[str, Any]:
        """Return its values by column name, read from a result, a run or None."""
        value = getattr(source, self.attribute) if source else None
        if isinstance(value, dict):
            return {self.name + key: each for key, each in value.items()}
        if not self.traits.always and value in (None, _DEFAULTS.get(self.attribute)):
            return {}
        return {self.name: " ".join(value) if isinstance(value, list) else value}


def _declared() -> Iterator[ResultColumn]:
    for attribute, hint in Result.__annotations__.items():
        match get_args(get_args(hint)[0] if get_origin(hint) is ClassVar else hint):
            case (kind, Listed() as traits):
                name = traits.name.partition("<")[0] or attribute
                yield ResultColumn(name, attribute, kind in (float, float | None), traits)


COLUMNS = {column.name: column for column in _declared()}


def column_named(name: str) -> ResultColumn | None:
    """Return the column of this name, or the family that a name such as `error.k` belongs to."""
    return COLUMNS.get("".join(name.partition(".")[:2]))
