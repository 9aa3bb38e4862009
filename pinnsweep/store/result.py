"""What one run produces. Training fills it in, the store keeps it, and reports read it."""

from dataclasses import KW_ONLY, dataclass, field
from math import inf
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np

Status = Literal["ok", "diverged", "error"]
FINISHED = "all steps were taken"  # `stopped`, for a run that nothing cut short


class Listed(NamedTuple):
    """Makes an attribute of `Result` a column of results.csv, and says how reports treat it."""

    meaning: str
    name: str = ""  # if not the attribute's; a dict gives a column for each key: "error.<name>"
    always: bool = False  # otherwise it is left out while it has its default value
    of_run: bool = False  # the report's `Run` has the attribute, for runs without a result too
    worst: float | None = None  # what a diverged run counts as in a median; None leaves it out
    checked: bool = False  # `expect:` may give it a band
    summary: bool = False  # its median goes in the summary CSV and JSON
    table: Literal["percent", "scientific", "decimal", None] = None  # and in the table, as this


def _score(meaning: str, name: str = "", worst: float | None = inf, **traits: Any) -> Listed:
    return Listed(meaning, name, worst=worst, checked=True, **traits)


@dataclass
class Result:
    """The figures that tables need, in the order of results.csv. `None` means "not measured".

    A `ClassVar` is a column that the report computes, and that is not stored.
    """

    status: Annotated[Status, Listed("how the run ended", always=True, of_run=True)]
    _: KW_ONLY
    rel_l2: Annotated[float | None, _score("the worst field's error", always=True)] = None
    weights: Annotated[int, _score("trained weights", always=True)] = 0
    seconds: Annotated[float, _score("training time", always=True)] = 0.0
    loss: Annotated[float | None, _score("the final loss, before balancing", always=True)] = None
    residual: Annotated[float | None, _score("the RMS on fresh points", always=True)] = None
    engine: Annotated[str, Listed("the engine that trained it", always=True)] = ""
    device: Annotated[str, Listed("the device that trained it", always=True)] = ""
    cached: ClassVar[Annotated[bool, Listed("it was already stored", always=True, of_run=True)]]
    steps: Annotated[int, Listed("steps over all stages", "steps_taken", always=True)] = 0
    stopped: Annotated[str, Listed("why training ended", always=True, of_run=True)] = ""
    nll: Annotated[float | None, _score("the negative log-likelihood of the data")] = None
    accuracy: Annotated[
        float | None, _score("the share of right classes", worst=0.0, summary=True, table="percent")
    ] = None
    stack: Annotated[int, Listed("runs trained together, which share the time equally")] = 1
    absolute: Annotated[list[str], Listed("fields with reference 0")] = field(default_factory=list)
    field_errors: Annotated[
        dict[str, float], _score("each field's error", "rel_l2.<field>", summary=True)
    ] = field(default_factory=dict)
    unknowns: Annotated[
        dict[str, float],
        _score("a recovered constant", "unknown.<name>", None, summary=True, table="decimal"),
    ] = field(default_factory=dict)
    unknown_errors: Annotated[
        dict[str, float], _score("its error", "error.<name>", summary=True, table="scientific")
    ] = field(default_factory=dict)
    reference_accuracy: float | None = None
    # Each field at a few dozen points that all runs of a problem share: do the seeds agree?
    fingerprint: dict[str, list[float]] = field(default_factory=dict)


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
