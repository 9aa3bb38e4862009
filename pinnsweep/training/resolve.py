"""Everything that is decided and checked before a run is trained."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pinnsweep.backends.choose import is_noisy
from pinnsweep.backends.traits import Card
from pinnsweep.nets import size
from pinnsweep.nets.names import Ports
from pinnsweep.optimizers.names import check, optimizer_class
from pinnsweep.problem import load_problem, windows
from pinnsweep.problem.problem import Problem
from pinnsweep.scoring import scorer_of
from pinnsweep.settings.declare import validated
from pinnsweep.settings.schema import SAMPLING_KEYS, Resolution, Settings, Stage
from pinnsweep.settings.yaml_file import shipped
from pinnsweep.support.errors import InputError
from pinnsweep.training.balance import BALANCES
from pinnsweep.training.collocation import sampling_of
from pinnsweep.training.cost import Cost
from pinnsweep.training.devices import with_device
from pinnsweep.training.inheritance import Parent
from pinnsweep.training.stopping import interval
from pinnsweep.training.uncertainty.limits import with_uncertainty

STEERED_SHARE = 0.1  # the share of its steps that `optimizer=auto` usually takes
PATIENCE = 100  # steps of L-BFGS without a gain on fresh points


def resolve(settings: Settings, cards: Sequence[Card] = ()) -> Resolution:
    """Check a run, and make its automatic choices. None of them depends on the seed.

    `cards` are the GPUs that it may use. Raises `InputError`. It imports torch and builds the
    network, but compiles nothing.
    """
    problem = load_problem(settings.problem, settings.problem_file)
    scorer_of(problem)  # a bad reference is refused before training
    if settings.net.is_local:
        from pinnsweep.local.settings import resolve_local  # imports SciPy

        return resolve_local(settings, problem)
    ports, notices = ports_of(problem), list(problem.warnings)
    settings = validated(replace(settings, stages=tuple(map(check, settings.stages))))
    for key, off, why in _inapplicable(settings, problem):
        if getattr(settings, key) != off:
            notices.append(f"{key} does not apply to pde={settings.pde}, which {why}.")
            settings = replace(settings, **{key: off})
    settings = replace(settings, net=size.sized(settings.net, ports))
    if settings.start_from:
        notices += (parent := Parent(settings)).check()
        settings = replace(settings, net=parent.record.settings.net, windows=1)
    if any(optimizer_class(stage.optimizer).steered for stage in settings.stages):
        settings = _steered(settings, problem, notices)
    settings = _with_sampling(settings, problem)
    settings = _with_windows(settings, problem)
    _check_loss(settings, problem)
    counts = _counts(settings, problem)
    weights = size.count(settings.net, ports)
    cost = Cost.of(settings, weights + len(problem.start), problem.groups, counts)
    settings = with_uncertainty(settings, problem, cost.grown(), notices)
    cost, remarks = with_device(replace(cost, settings=settings), ports, problem.groups, cards)
    settings = cost.settings
    if cost.seconds < settings.max_seconds / 3 and not settings.steered:
        notices.append(
            "The steps will probably run out before max_seconds does. "
            "To compare at equal time, add steps=1e9."
        )
    steps = sum(stage.steps for stage in settings.stages)
    if (
        settings.sampler == "adaptive"
        and settings.points != "auto"
        and steps <= (settings.resample or 0)
    ):
        notices.append(
            f"sampler=adaptive first moves its points at step {settings.resample}, and "
            f"optimizer={settings.optimizer} ends by then. Lower resample, or add steps."
        )
    usual = STEERED_SHARE if settings.steered else 1
    seconds = min(usual * cost.seconds, settings.max_seconds or cost.seconds)
    busy = seconds * cost.occupancy()
    figures = weights, busy, cost.grown().memory(), problem.unused
    pace = seconds / cost.threads(), max(round(1 / cost.occupancy()), 1)
    return Resolution(settings, notices + remarks, *figures, *pace)


def ports_of(problem: Problem) -> Ports:
    return Ports(len(problem.coordinates), problem.outputs, problem.periods, problem.reads)


def _inapplicable(settings: Settings, problem: Problem) -> Iterator[tuple[str, Any, str]]:
    """Yield each key that has no effect on this problem, its value when off, and the reason."""
    kinds = [term.kind for group in problem.groups for term in group.terms]
    if problem.time is None:
        yield "causal", 0.0, "has no coordinate t"
    if "equation" not in kinds:
        yield "causal", 0.0, "has no equation"
    if len(kinds) == 1 and settings.balance in BALANCES:
        yield "balance", "none", "has only one term"
    elif settings.balance == "annealing" and ("equation" not in kinds or len(set(kinds)) == 1):
        yield "balance", "none", "has no conditions or data to anneal against an equation"


def _with_windows(settings: Settings, problem: Problem) -> Settings:
    if settings.windows == 1 or not (cause := windows.obstacle(problem.model)):
        return settings
    if settings.windows != "auto":
        raise InputError(
            f"windows={settings.windows} cuts time into windows, but pde={settings.pde} {cause}, "
            "so it cannot be marched. Leave windows out."
        )
    return replace(settings, windows=1)


def _check_loss(settings: Settings, problem: Problem) -> None:
    comparing = [
        s.optimizer for s in settings.stages if optimizer_class(s.optimizer).compares_losses
    ]
    if comparing and is_noisy(settings.net, ports_of(problem)):
        raise InputError(
            f"{comparing[0]} compares losses, but with dropout or other noise in "
            f"net={settings.net.name} they change at random. Use optimizer=adam, or dropout=0."
        )
    if problem.least_squares:
        return
    cause = f"needs a sum of squares, and pde={settings.pde} has a likelihood that is not one"
    for stage in settings.stages:
        if optimizer_class(stage.optimizer).least_squares:
            raise InputError(f"{stage.optimizer} {cause}. Use optimizer=lbfgs or ssbroyden.")
    if settings.balance == "ntk":
        raise InputError(f"balance=ntk {cause}. Use balance=grad_norm.")


def _steered(settings: Settings, problem: Problem, notices: list[str]) -> Settings:
    """Return the settings of `optimizer=auto`, with another optimiser where need be."""
    settings, ports = replace(settings, steered=True, keep="best"), ports_of(problem)
    weights = size.count(settings.net, ports)
    cost = Cost.of(
        settings, weights, problem.groups, _counts(_with_sampling(settings, problem), problem)
    )
    *earlier, last = settings.stages
    if is_noisy(settings.net, ports):
        name, cause = "soap", "the network has dropout or other noise"
    elif last.options["fallback"] and cost.is_too_large(last):
        name = "soap"
        cause = f"a Jacobian of {cost.residuals:,} residuals by {weights:,} weights is too large"
    elif not problem.least_squares:
        name, cause = "lbfgs", "the loss is no sum of squares"
    else:
        return settings
    notices.append(f"optimizer=auto takes {name} for pde={settings.pde}, since {cause}.")
    (usual,) = shipped(f"optimizer/{name}")["stages"]
    own_steps = last.steps != shipped("optimizer/auto")["stages"][0]["steps"]
    stage = check(Stage(**usual | ({"steps": last.steps} if own_steps else {})))
    patience = settings.patience or PATIENCE * (name == "lbfgs")
    windows = 1 if settings.windows == "auto" else settings.windows
    return replace(settings, stages=(*earlier, stage), patience=patience, windows=windows)


def _counts(settings: Settings, problem: Problem) -> Sequence[int]:
    return problem.counts(sampling_of(settings, problem))


def _with_sampling(settings: Settings, problem: Problem) -> Settings:
    """Return the settings with the sampling keys filled in.

    A problem's default minibatches are dropped for optimisers that compare losses between steps.
    """
    kinds = (optimizer_class(stage.optimizer) for stage in settings.stages)
    if settings.batch is None and any(kind.compares_losses for kind in kinds):
        settings = replace(settings, batch=0)
    if settings.points == "auto" and any(problem.drawn):
        every = settings.resample or interval(settings.stages[-1])
        settings = replace(settings, resample=every, batch=settings.batch or 0)
    chosen = sampling_of(settings, problem)
    settings = replace(settings, **{key: getattr(chosen, key) for key in SAMPLING_KEYS})
    return replace(settings, points="auto") if chosen.refined else settings
