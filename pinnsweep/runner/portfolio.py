"""The portfolio of `solve`: a file of networks, each crossed with the keys that the user gives."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from pinnsweep.report.labels import written
from pinnsweep.runner.calls import Survey
from pinnsweep.settings import sources
from pinnsweep.settings.compose import WHOLE_SWEEP, expand_shape
from pinnsweep.settings.declare import POSITIVE, Setting, read
from pinnsweep.settings.overrides import Argument, split, value
from pinnsweep.settings.schema import KEYS, LOCAL_KEYS
from pinnsweep.settings.yaml_file import read_yaml
from pinnsweep.support.errors import InputError, about, suggest

LOCAL = "net=local"
_SECTIONS = ("shared", "networks", "one_coordinate")
_FREQUENCIES = "frequencies"
# Each key that a user may give, with the keys of a member that would contradict it.
_OVERRULED = {"shape": ("depth", "width", "budget"), "width": ("budget",), "budget": ("width",)}
# A user who gives one of these keys wants ordinary networks, so local ones are left out.
_OF_OTHERS = {"net", "shape", "depth", "width", "activation", "optimizer", "start_from"}

Member = dict[str, Any]


class Portfolio:
    def __init__(self, name: str) -> None:
        file = sources.find(f"field/{sources.choose('field', name)}")
        assert file is not None
        content = read_yaml(file)[1]
        with about(str(file)):
            for key in content.keys() - _SECTIONS:
                raise InputError(f"A portfolio has no key '{key}'. {suggest(key, _SECTIONS)}")
            shared = {"optimizer": "auto"} | _member(content.get("shared") or {})
            self._usual = [shared | one for one in _members(content, "networks")]
            has_own = content.get("one_coordinate") is not None
            on_a_line = _members(content, "one_coordinate" if has_own else "networks")
            self._on_a_line = [shared | one for one in on_a_line]

    def words(
        self,
        grid: Sequence[Sequence[str]],
        held: Collection[str],
        survey: Survey,
    ) -> list[tuple[str, ...]]:
        """Return the overrides of each member, combined with each of the user's `grid`.

        A member's key is dropped if the user gives it too, or if it is among those `held`.
        """
        members = self._on_a_line if survey.coordinates == 1 else self._usual
        local = [one for one in members if one.get("net") == "local"]

        def is_wanted(member: Member, typed: Sequence[str]) -> bool:
            if LOCAL in typed:
                return member is members[0] if not local else member in local
            given = {*held, *(split(word).key.partition(".")[0] for word in typed)}
            suits = survey.suits_local and not given & _OF_OTHERS
            return member not in local or suits or local == members

        found = (
            (*typed, *_words(member, list(map(split, typed)), held, survey.wavenumbers))
            for member in members
            for typed in grid
            if is_wanted(member, typed)
        )
        return list(dict.fromkeys(found))


def _members(content: dict[str, Any], section: str) -> list[Member]:
    if not content.get(section) or not isinstance(content[section], list):
        raise InputError(f"Give '{section}:' a list, such as '- {{shape: 3x16, activation: sin}}'.")
    return [_member(entry) for entry in content[section]]


def _member(entry: Any) -> Member:
    """Return a checked entry, with a shape as the keys that it stands for."""
    if not isinstance(entry, dict):
        raise InputError(f"'{entry}' is no network. Write one as in {{shape: 3x16, init: he}}.")
    for key, given in entry.items():
        head = key.partition(".")[0]
        if head in ("pde", *WHOLE_SWEEP):
            raise InputError(f"{key} is no setting of a network. Give it on the command line.")
        if key != _FREQUENCIES:
            sources.check_key(head)
        if isinstance(given, list | dict) or "," in str(given):
            raise InputError(f"{key} has several values. Give each network an entry of its own.")
    read(entry, KEYS | {_FREQUENCIES: Setting(POSITIVE)})
    member = {key: given for key, given in entry.items() if given is not None}
    net, sizes = expand_shape(member.get("shape"))
    if sizes and not sizes.get("widths"):
        member = {key: given for key, given in member.items() if key != "shape"}
        member |= {"depth": sizes["depth"], "width": sizes["width"]} | ({"net": net} if net else {})
    return member


def _words(
    member: Member,
    typed: Sequence[Argument],
    held: Collection[str],
    wavenumbers: Mapping[str, float],
) -> Iterator[str]:
    given = {*held, *(argument.key for argument in typed)}
    if any(one.key == "shape" and expand_shape(value(one))[0] for one in typed):
        given.add("net")
    if given & {"depth", "width", "budget"}:
        member = {key: setting for key, setting in member.items() if key != "shape"}
    given |= {other for key in given for other in _OVERRULED.get(key, ())}
    if "net" in given:
        given |= {key for key in member if key.startswith("net.")}
    own = {key: setting for key, setting in member.items() if key not in given}
    if member.get("net") == "local":
        own = {key: setting for key, setting in own.items() if key in ("net", *LOCAL_KEYS)}
    if {"depth", "width"} <= own.keys():
        own["shape"] = f"{own.pop('depth')}x{own.pop('width')}"
    factor = own.pop(_FREQUENCIES, None)
    yield from (f"{key}={written(setting)}" for key, setting in own.items())
    for name, wavenumber in wavenumbers.items() if factor else ():
        yield f"pde.scaling.{name}={written(float(f'{1 / (factor * wavenumber):.2g}'))}"
