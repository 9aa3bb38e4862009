"""Everything that is decided and checked before a run is trained."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pinnsweep.backends.choose import choose, is_noisy
from pinnsweep.nets import size
from pinnsweep.nets.names import Ports
from pinnsweep.optimizers.names import check, optimizer_class
from pinnsweep.problem import load_problem
from pinnsweep.problem.problem import Problem
from pinnsweep.settings.declare import validated
from pinnsweep.settings.schema import SAMPLING_KEYS, Resolution, Settings
from pinnsweep.support.errors import InputError
from pinnsweep.training.balance import BALANCES
from pinnsweep.training.collocation import sampling_of
from pinnsweep.training.cost import Cost


def resolve(settings: Settings) -> Resolution:
    """Check a run, and make its automatic choices. None of them depends on the seed.

    Raises `InputError`. It imports torch and builds the network, but compiles nothing.
    """
    problem = load_problem(settings.problem, settings.problem_file)
    ports, notices = ports_of(problem), list(problem.warnings)
    settings = validated(replace(settings, stages=tuple(map(check, settings.stages))))
    for key, off, why in _idle_settings(settings, problem):
        if getattr(settings, key) != off:
            notices.append(f"{key} does not apply to pde={settings.pde}, which {why}.")
            settings = replace(settings, **{key: off})
    settings = _with_sampling(replace(settings, net=size.sized(settings.net, ports)), problem)
    _check_loss(settings, problem)
    counts = problem.counts(sampling_of(settings, problem))
    settings, remarks = choose(settings, ports, problem.groups, sum(counts))
    weights = size.count(settings.net, ports)
    cost = Cost.of(settings, weights + len(problem.start), problem.groups, counts)
    if cost.seconds < settings.max_seconds / 3:
        notices.append(
            "The steps will probably run out before max_seconds does. "
            "To compare at equal time, add steps=1e9."
        )
    steps = sum(stage.steps for stage in settings.stages)
    if settings.sampler == "adaptive" and steps <= (settings.resample or 0):
        notices.append(
            f"sampler=adaptive first moves its points at step {settings.resample}, and "
            f"optimizer={settings.optimizer} ends by then. Lower resample, or add steps."
        )
    seconds = min(cost.seconds, settings.max_seconds or cost.seconds)
    return Resolution(settings, notices + remarks, weights, seconds, cost.memory(), problem.unused)


def ports_of(problem: Problem) -> Ports:
    return Ports(len(problem.coordinates), problem.outputs, problem.periods, problem.reads)


def _idle_settings(settings: Settings, problem: Problem) -> Iterator[tuple[str, Any, str]]:
    """Each key that could change nothing here, its value when off, and the reason."""
    kinds = [term.kind for group in problem.groups for term in group.terms]
    if problem.time is None:
        yield "causal", 0.0, "has no coordinate t"
    if "equation" not in kinds:
        yield "causal", 0.0, "has no equation"
    if len(kinds) == 1 and settings.balance in BALANCES:
        yield "balance", "none", "has only one term"
    elif settings.balance == "annealing" and ("equation" not in kinds or len(set(kinds)) == 1):
        yield "balance", "none", "has no conditions or data to anneal against an equation"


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


def _with_sampling(settings: Settings, problem: Problem) -> Settings:
    """A problem's own minibatches are for the methods that can bear their noise."""
    kinds = (optimizer_class(stage.optimizer) for stage in settings.stages)
    if settings.batch is None and any(kind.compares_losses for kind in kinds):
        settings = replace(settings, batch=0)
    chosen = sampling_of(settings, problem)
    return replace(settings, **{key: getattr(chosen, key) for key in SAMPLING_KEYS})
