"""What one run produces. Training fills it in, the store keeps it, and reports read it."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

Status = Literal["ok", "diverged", "error"]
FINISHED = "all steps were taken"  # `stopped`, for a run that nothing cut short


@dataclass
class Result:
    """The figures that tables need. `None` means that there is nothing to measure."""

    status: Status
    engine: str = ""
    device: str = ""
    weights: int = 0
    seconds: float = 0.0
    stack: int = 1  # runs that were trained together, and share the time equally
    steps: int = 0  # steps taken over all stages; for a diverged run, the step where it did
    stopped: str = ""  # why training ended, in words; for an error, its one-line cause
    loss: float | None = None  # with the problem's own term weights, whatever the balancing
    residual: float | None = None
    rel_l2: float | None = None
    field_errors: dict[str, float] = field(default_factory=dict)
    absolute: list[str] = field(default_factory=list)  # fields whose reference is zero
    reference_accuracy: float | None = None
    unknowns: dict[str, float] = field(default_factory=dict)
    unknown_errors: dict[str, float] = field(default_factory=dict)
    nll: float | None = None
    accuracy: float | None = None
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
