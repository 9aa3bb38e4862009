"""The typed settings of one run."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class NetSettings:
    """Everything that decides a network, apart from the problem's inputs and outputs."""

    name: str = "mlp"
    target: str = "pinnsweep.nets.mlp.MLP"
    options: dict[str, Any] = field(default_factory=dict, hash=False)  # for the constructor
    width: int = 32
    depth: int = 3
    widths: tuple[int, ...] | None = None  # uneven layers, from shape=40-40-20
    budget: int | None = None  # replaced by a width before training
    activation: str = "tanh"
    init: str = "torch"
    embedding: str = "none"
    fourier_scale: float = 2.0
    factorize: bool = False
    layer_norm: bool = False
    dropout: float = 0.0


@dataclass(frozen=True)
class Stage:
    """One optimiser and its budget. A run goes through its stages in order."""

    optimizer: str = "adam"
    steps: int = 5000
    lr: float | None = 1e-3  # None where the optimiser has no learning rate
    schedule: str = "none"
    warmup: int = 0
    decay_rate: float = 0.9  # `exponential` multiplies lr by this over each `decay_steps`
    decay_steps: int = 1000
    clip: float = 0.0
    weight_decay: float = 0.0
    options: dict[str, Any] = field(default_factory=dict)  # the optimiser's own, such as momentum


@dataclass(frozen=True)
class Settings:
    """One run. `None` in the sampling keys leaves the choice to the problem."""

    pde: str
    problem: dict[str, Any]  # the problem file, with overrides and interpolations applied
    problem_file: str = ""  # for messages and relative paths; not part of the hash
    net: NetSettings = field(default_factory=NetSettings)
    optimizer: str = "adam"  # the name of the file in conf/optimizer/
    stages: tuple[Stage, ...] = (Stage(),)
    dtype: str = "float32"
    max_seconds: float = 0.0
    patience: int = 0
    keep: str = "last"
    points: int | None = None
    boundary_points: int | None = None
    sampler: str | None = None
    resample: int | None = None
    batch: int | None = None
    balance: str = "none"
    causal: float = 0.0
    seed: int = 0
    engine: str = "auto"
    device: str = "auto"
    tf32: bool = False

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "net": vars(self.net), "stages": [vars(s) for s in self.stages]}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Settings":
        widths = content["net"].get("widths")
        net = NetSettings(**{**content["net"], "widths": tuple(widths) if widths else None})
        stages = tuple(Stage(**stage) for stage in content["stages"])
        return cls(**{**content, "net": net, "stages": stages})
