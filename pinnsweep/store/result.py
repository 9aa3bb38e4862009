"""What one run produces. Training fills it in, the store keeps it, and reports read it."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field
from math import inf
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, get_args, get_origin

import numpy as np

Status = Literal["ok", "diverged", "error"]
FINISHED = "all steps were taken"  # `stopped`, for a run that nothing cut short


class Listed(NamedTuple):
    """Makes an attribute of `Result` a column of results.csv, and says how reports treat it."""

    name: str = ""  # if not the attribute's; a dict gives a column for each key: "error.<name>"
    always: bool = False  # otherwise it is left out while it has its default value
    of_run: bool = False  # the report's `Run` has the attribute, for runs without a result too
    worst: float | None = None  # what a diverged run counts as in a median; None leaves it out
    checked: bool = False  # `expect:` may give it a band
    summary: bool = False  # its median goes in the summary CSV and JSON
    table: Literal["percent", "scientific", "decimal", None] = None  # and in the table, as this


def _score(name: str = "", worst: float | None = inf, **traits: Any) -> Listed:
    return Listed(name, worst=worst, checked=True, **traits)


@dataclass
class Result:
    """The figures that tables need, in the order of results.csv. `None` means "not measured".

    A `ClassVar` is a column that the report computes, and that is not stored.
    """

    status: Annotated[Status, Listed(always=True, of_run=True)]
    _: KW_ONLY
    rel_l2: Annotated[float | None, _score(always=True)] = None  # of the worst field
    weights: Annotated[int, _score(always=True)] = 0  # that are trained
    seconds: Annotated[float, _score(always=True)] = 0.0  # of training
    loss: Annotated[float | None, _score(always=True)] = None  # at the end, before balancing
    residual: Annotated[float | None, _score(always=True)] = None  # the RMS on fresh points
    engine: Annotated[str, Listed(always=True)] = ""
    device: Annotated[str, Listed(always=True)] = ""
    cached: ClassVar[Annotated[bool, Listed(always=True, of_run=True)]]  # it was already stored
    steps: Annotated[int, Listed("steps_taken", always=True)] = 0  # over all stages
    stopped: Annotated[str, Listed(always=True, of_run=True)] = ""  # why training ended
    nll: Annotated[float | None, _score()] = None  # the negative log-likelihood of the data
    accuracy: Annotated[float | None, _score(worst=0.0, summary=True, table="percent")] = None
    stack: Annotated[int, Listed()] = 1  # runs trained together, which share the time equally
    absolute: Annotated[list[str], Listed()] = field(default_factory=list)  # whose reference is 0
    field_errors: Annotated[dict[str, float], _score("rel_l2.<field>", summary=True)] = field(
        default_factory=dict
    )
    unknowns: Annotated[
        dict[str, float], _score("unknown.<name>", None, summary=True, table="decimal")
    ] = field(default_factory=dict)
    unknown_errors: Annotated[
        dict[str, float], _score("error.<name>", summary=True, table="scientific")
    ] = field(default_factory=dict)
    reference_accuracy: float | None = None
    # Each field at a few dozen points that all runs of a problem share: do the seeds agree?
    fingerprint: dict[str, list[float]] = field(default_factory=dict)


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


@dataclass
class Artifacts:
    """The bulky part, which only pictures and predictions read. Arrays hold no objects.

    history:  `step`, `seconds`, `loss`, `term.<name>` and, with a reference, `rel_l2`, all
              [records]; `layers.step` [probes]; `layers.name` [layers] and `layers.gradient`
              [probes, layers]; `units.name` [activations] and `units.saturated`, `units.dead`
              [probes, activations].
    solution: a picture's worth of the solution on a grid over one or two coordinates, the others
              held at mid-range: `axes` (their names), `axis.<name>`, `held` (text such as
              "z = 0.5"), `field.<name>` and, where known, `reference.<name>`; NaN outside the
              region.
    state:    the model's `state_dict`, and `unknowns` (the tail of the weight vector).
    model:    JSON. `ports` are the network's inputs, outputs and periods; `readout` turns outputs
              into fields; `layers` lists, for a diagram, each layer's `name`, `kind`, `width`,
              `weights` and the names that it reads, `inputs`.
    """

    history: dict[str, np.ndarray] = field(default_factory=dict)
    solution: dict[str, np.ndarray] = field(default_factory=dict)
    state: dict[str, np.ndarray] = field(default_factory=dict)
    model: dict[str, Any] = field(default_factory=dict)
