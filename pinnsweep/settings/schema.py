"""Every setting, declared once. Hydra's defaults, validation, help, hashes and labels read this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple

from pinnsweep.settings.declare import (
    NONNEGATIVE,
    POSITIVE,
    SHARE,
    SWITCH,
    declared,
    matching,
    number,
    off,
    one_of,
    setting,
    whole,
)

MAX_WIDTH = 65_536
MAX_WEIGHTS = 50_000_000
MAX_WINDOWS = 1000
MAX_POINTS = 10_000_000  # in one place

LOCAL = "pinnsweep.nets.local.Local"

_AUTO = {"auto": None}
_STEPS = whole(0, 10**12)


@dataclass(frozen=True)
class NetSettings:
    """Everything that decides a network, apart from the problem's inputs and outputs."""

    name: str = "mlp"
    target: str = "pinnsweep.nets.mlp.MLP"
    options: dict[str, Any] = field(default_factory=dict, hash=False)  # for the constructor
    width: int = setting(
        32,
        whole(1, MAX_WIDTH),
        "neurons in a hidden layer",
        elsewhere=("neurons", "units", "hidden", "hidden_size"),
    )
    depth: int = setting(
        3, whole(1, 500), "hidden layers", elsewhere=("layers", "num_layers", "n_layers")
    )
    widths: tuple[int, ...] | None = None  # uneven layers, from shape=40-40-20
    budget: int | None = setting(None, whole(1, MAX_WEIGHTS), "weights, in place of a width")
    activation: str = setting(
        "tanh",
        one_of(
            *("tanh", "sigmoid", "sin", "softplus", "silu", "gelu", "elu", "selu"),
            *("relu", "leaky_relu", "prelu", "maxout"),
        ),
        "the activation function",
        words={"swish": "silu"},
    )
    init: str = setting(
        "torch", one_of("torch", "glorot", "he", "lecun", "orthogonal", "siren"), "starting weights"
    )
    embedding: str = setting(
        "none", one_of("none", "fourier"), "fixed features of the inputs", words=off("none")
    )
    fourier_scale: float = setting(
        2.0, POSITIVE, "deviation of the embedding's frequencies", only_if=("embedding", "fourier")
    )
    factorize: bool = setting(False, SWITCH, "random weight factorisation")
    adaptive: bool = setting(False, SWITCH, "a trained slope for each layer's activation")
    layer_norm: bool = setting(False, SWITCH, "layer normalisation")
    dropout: float = setting(0.0, SHARE, "the share of units dropped", words=off(0.0))
    subdomains: str = setting(
        "auto",
        matching(
            r"auto|[1-9][0-9]{0,3}(x[1-9][0-9]{0,3}){0,2}",
            "Give auto, or a grid such as 8x2.",
            "auto",
        ),
        "auto refines them, and 8x2 fixes a grid",
        only_if=("net", "local"),
    )

    @property
    def is_local(self) -> bool:
        """Return whether it is a network on each subdomain. Its `width` is 0 until it is chosen."""
        return self.target == LOCAL


@dataclass(frozen=True)
class Stage:
    """One optimiser and its budget. A run goes through its stages in order."""

    optimizer: str = "adam"
    steps: int = setting(
        5000, _STEPS, "optimiser steps", elsewhere=("epochs", "iterations", "iters", "max_iter")
    )
    lr: float | None = setting(1e-3, POSITIVE, "learning rate", elsewhere=("learning_rate", "rate"))
    schedule: str = setting(
        "none", one_of("none", "exponential", "cosine"), "how the rate falls", words=off("none")
    )
    warmup: int = setting(0, _STEPS, "steps over which the rate rises", words=off(0))
    decay_rate: float = setting(
        0.9,
        number(lambda value: 0 < value <= 1, "a number above 0 and at most 1"),
        "what the rate is multiplied by over decay_steps",
        only_if=("schedule", "exponential"),
    )
    decay_steps: int = setting(
        1000, whole(1), "steps of one exponential decay", only_if=("schedule", "exponential")
    )
    clip: float = setting(0.0, NONNEGATIVE, "the largest norm of the gradient", words=off(0.0))
    weight_decay: float = setting(0.0, NONNEGATIVE, "decay of the weights", words=off(0.0))
    options: dict[str, Any] = field(default_factory=dict)  # the fields of the optimiser's class


@dataclass(frozen=True)
class Settings:
    """One run. `None` in a key about points leaves the choice to the problem."""

    pde: str
    problem: dict[str, Any]  # the problem file, with overrides and interpolations applied
    problem_file: str = ""  # for messages and relative paths; not part of the hash
    net: NetSettings = field(default_factory=NetSettings)
    optimizer: str = "adam"  # the name of the file in conf/optimizer/
    stages: tuple[Stage, ...] = (Stage(),)
    dtype: str = setting("float32", one_of("float32", "float64"), "precision", inherited=True)
    max_seconds: float = setting(0.0, NONNEGATIVE, "stop after this much training", words=off(0.0))
    patience: int = setting(0, whole(), "stop after this many steps without gain", words=off(0))
    keep: str = setting("last", one_of("last", "best"), "the weights to keep")
    tolerance: float = setting(
        0.0, NONNEGATIVE, "stop at this residual on fresh points", words=off(0.0), inherited=True
    )
    windows: int | str = setting(
        1,
        whole(1, MAX_WINDOWS),
        "time windows, each with its own network, or auto",
        words={"auto": "auto"} | off(1),
        inherited=True,
    )
    points: int | str | None = setting(
        None,
        whole(1, MAX_POINTS),
        "points inside, or auto to follow the residual",
        words={"auto": "auto"},
        inherited=True,
    )
    boundary_points: int | None = setting(
        None, whole(1, MAX_POINTS), "points for each condition", words=_AUTO
    )
    sampler: str | None = setting(
        None,
        one_of("sobol", "random", "lhs", "grid", "adaptive", "torch"),
        "how points are drawn",
        words=_AUTO,
    )
    resample: int | None = setting(
        None, whole(0, MAX_POINTS), "steps between redraws", words=_AUTO | off(0)
    )
    batch: int | None = setting(
        None, whole(0, MAX_POINTS), "data rows in a minibatch", words=_AUTO | off(0)
    )
    balance: str = setting(
        "none", one_of("none", "annealing", "grad_norm", "ntk"), "loss balancing", words=off("none")
    )
    causal: float = setting(0.0, NONNEGATIVE, "the causal weights' eps", words=off(0.0))
    uncertainty: str = setting(
        "none",
        one_of("none", "laplace"),
        "error bars on constants and fields",
        words={"auto": "auto"} | off("none"),
        inherited=True,
    )
    seed: int = setting(0, whole(0, 2**32 - 1), "drives the starting weights and the points")
    engine: str = setting("auto", one_of("auto", "native", "fused", "torch"), "the back end")
    device: str = setting(
        "auto",
        matching(r"auto|cpu|cuda(:[0-9]+)?", "Choose from: auto, cpu, cuda, cuda:N."),
        "auto, cpu, cuda or cuda:N",
        elsewhere=("gpu",),
    )
    tf32: bool = setting(False, SWITCH, "allow TF32 products on a GPU")
    start_from: str | None = setting(
        None,
        matching("(?s).+", "Give a run's hash, a sweep's name or best."),
        "a run whose weights this one starts from",
        words=off(None),
        elsewhere=("resume", "restore", "checkpoint", "warm_start"),
    )
    parent_weights: str = ""  # a digest of that run's weights, which training it again may change
    parent_folder: str = ""  # where they are; not part of the hash
    steered: bool = False  # `optimizer=auto` was asked for, whichever optimiser it has chosen

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "net": vars(self.net), "stages": [vars(s) for s in self.stages]}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Settings":
        """Return a record's settings. Keys that an older release lacked take their defaults."""
        widths = content["net"].get("widths")
        net = NetSettings(**{**content["net"], "widths": tuple(widths) if widths else None})
        stages = tuple(Stage(**stage) for stage in content["stages"])
        return cls(**{**content, "net": net, "stages": stages})


class Resolution(NamedTuple):
    """A configuration with its automatic choices made.

    `training/resolve.py` gives the fields up to `filling`, and the runner adds the rest.
    """

    settings: Settings  # without `auto` or `budget`, and without what does not apply: hash this
    notices: Sequence[str]  # lines for standard error; equal ones need showing only once
    weights: int
    seconds: float  # a rough cost on one core or one whole GPU, for ordering and placing runs
    memory: int  # bytes that training needs beyond the imports
    unused: Sequence[str] = ()  # constants and definitions that no term uses
    latency: float = 0.0  # the least seconds that it takes, however many cores are free
    filling: int = 1  # the number of such runs that a stack needs to fill its GPU
    sources: Mapping[str, str] | None = None  # the files of a user's network, by module
    inputs: str = ""  # a digest of the user's files, as the run's hash saw them
    problem: str = ""  # a digest of the problem that its runs are scored on
    ignored: Sequence[str] = ()  # keys that the network does not take

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "settings": self.settings.to_json()}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Resolution":
        return cls(**content)._replace(settings=Settings.from_json(content["settings"]))


@dataclass(frozen=True)
class Options:
    """The settings of a sweep as a whole. None of them is part of a run's hash."""

    workers: int | None = setting(
        None,
        whole(1, 1024),
        "worker processes on the CPU",
        words=_AUTO,
        elsewhere=("jobs", "n_jobs", "threads", "cores"),
    )
    stack: int | None = setting(
        None, whole(1, 1024), "the most runs in one stack", words=_AUTO | off(1)
    )
    reference: str | None = setting(
        None,
        matching("auto", "Give auto or off. A table goes in pde.reference=FILE.", "auto"),
        "compute a reference for a problem that has none",
        words=off("off"),
    )
    cache: bool = setting(True, SWITCH, "false trains stored runs again")
    checkpoint_seconds: float = setting(60.0, POSITIVE, "time between a run's checkpoints")
    time_limit: float | None = setting(
        None,
        POSITIVE,
        "seconds for the whole command; 60 for solve",
        words=off(inf),
        elsewhere=("timeout",),
    )
    log: str | None = setting(
        None, one_of("tensorboard"), "also write curves and settings", words=off(None)
    )
    field: str = setting("default", matching(".+", "Give a name."), "the networks that solve tries")
    name: str | None = setting(
        None,
        matching(
            r"[^./\\\0-\x1f][^/\\\0-\x1f]{0,99}",
            "Give a folder's name: up to 100 characters, no '/', no '.' in front.",
        ),
        "the sweep's name",
    )
    outputs: str = setting("outputs", matching("(?s).+", "Give a folder."), "the root of the store")


KEYS = declared(NetSettings, Stage, Settings, Options)

# The top level of the config, before any file or override. Null leaves a key to the optimiser.
DEFAULTS: dict[str, Any] = {
    "shape": None,
    **{key: None if one.inherited else one.default for key, one in KEYS.items()},
    **dict.fromkeys(declared(Stage)),
    "expect": {},
}

# The only keys of a run that apply to local networks.
LOCAL_KEYS = (
    *("width", "activation", "subdomains", "budget", "tolerance", "max_seconds"),
    *("uncertainty", "seed", "start_from"),
)
SAMPLING_KEYS = ("points", "boundary_points", "sampler", "resample", "batch")
# The keys of a problem file that hold `name: value` entries, each with an example of one.
PROBLEM_SECTIONS = {
    "constants": "c: 2",
    "domain": "x: [0, 1]",
    "parameters": "k: [0.5, 5]",
    "region": "hole: x^2 + y^2 >= 0.01",
    "materials": "core: {where: x < 0.5, k: 2}",
    "depends": "a: [x]",
    "unknowns": "D: 0.5",
    "define": "u: psi_y",
    "equations": "wave: u_tt = u_xx",
    "conditions": "ends: u = 0 on boundary",
    "data": "probes: probes.csv",
    "ansatz": "u: x*(1 - x)*net",
    "quantities": "peak: max(u)",
    "exact": "u: sin(pi*x)",
    "loss_weights": "ends: 10",
}
PROBLEM_KEYS = (
    *PROBLEM_SECTIONS,
    *("fields", "complex", "frame", "features", "score", "reference", "scaling"),
    *SAMPLING_KEYS,
)
SCORING_KEYS = ("exact", "reference", "score")  # training never reads these
