"""One run, from its resolved settings to its result."""

import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from time import perf_counter

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from pinnsweep.backends.objective import AdamCall, Objective
from pinnsweep.nets.build import seeded
from pinnsweep.optimizers.names import create
from pinnsweep.settings.schema import Settings
from pinnsweep.store.result import Artifacts, Result
from pinnsweep.support.digest import digest
from pinnsweep.training.balance import BALANCES
from pinnsweep.training.causal import Causal
from pinnsweep.training.checkpoint import Checkpoint
from pinnsweep.training.collocation import Collocation
from pinnsweep.training.cost import Cost
from pinnsweep.training.history import Curves, Probes
from pinnsweep.training.hook import Hook
from pinnsweep.training.loop import Loop
from pinnsweep.training.pinn import Pinn
from pinnsweep.training.watch import Watch

BRIEF_SECONDS = 0.005  # a few probes would take longer than such a run
PAUSE_SECONDS = 0.2  # about how long a request to stop may wait for compiled steps

Training = Generator[AdamCall, np.ndarray | None, tuple[Result, Artifacts]]


def train(
    settings: Settings, checkpoint: Checkpoint | None = None, threads: int = 1
) -> tuple[Result, Artifacts]:
    """Train and score a run, going on from `checkpoint` if that holds anything.

    `threads` spreads the native engine's blocks of points and changes no result. Divergence is a
    result; `Interrupted` is raised after `checkpoint.request_stop()`.
    """
    running, losses = run(settings, checkpoint, threads), None
    with one_thread():
        try:
            while True:
                objective, w, mean, square, steps = running.send(losses)
                losses = objective.adam(w, mean, square, steps)
        except StopIteration as end:
            return end.value


def run(
    settings: Settings,
    checkpoint: Checkpoint | None = None,
    threads: int = 1,
    clock: Callable[[], float] = perf_counter,
) -> Training:
    """`train` as a generator that yields its stretches of Adam. Drive it inside `one_thread`."""
    optimizers = [create(stage) for stage in settings.stages]
    _blas().limit(limits=1, user_api="blas")  # creating them may have loaded SciPy's own
    with seeded(settings.seed):
        model = Pinn(settings, threads)
        points = Collocation(settings, model.problem, model.objective)
    objective, w = model.objective, model.start()
    cost = Cost.of(settings, len(w), objective.groups, model.problem.counts(points.sampling))
    curves = Curves(objective, model.error, digest(settings.problem))
    probes = Probes(
        objective,
        lambda w: model.units(w, points.current()[0].inputs),
        sum(stage.steps for stage in settings.stages),
        brief=cost.seconds < BRIEF_SECONDS,
    )
    hooks: list[Hook] = [curves, probes, *_weighting(settings, objective, points)]
    if watch := _watch(settings, model, points, w):
        hooks.append(watch)
    longest = max(1, int(PAUSE_SECONDS / min(map(cost.step_seconds, settings.stages))))
    loop = Loop(
        objective, w, optimizers, points, hooks, longest, settings.max_seconds, checkpoint, clock
    )

    yield from loop.run()

    at = loop.at
    curves.act(at, w)
    probes.act(at, w)
    history = curves.arrays() | probes.arrays()
    at.diverged |= not np.isfinite(history["loss"][-1])
    result = Result(
        "diverged" if at.diverged else "ok",
        engine=settings.engine,
        device=settings.device,
        weights=objective.layout.weights,
        seconds=at.seconds,
        steps=at.step,
        stopped=loop.stopped,
    )
    if at.diverged:
        return result, model.artifacts(w, history, picture=False)
    if watch and settings.keep == "best":
        w = watch.best(w)
    result.loss = float(curves.given @ objective.term_losses(w))
    return model.scored(result, w), model.artifacts(w, history)


def rescore(settings: Settings, result: Result, stored: Artifacts) -> tuple[Result, Artifacts]:
    """Score a stored run's weights on the problem in `settings`. Its error curve is dropped."""
    with one_thread():
        with seeded(settings.seed):
            model = Pinn(replace(settings, device="cpu"))
        w, trained = model.load(stored.state), result.status == "ok"
        history = {key: array for key, array in stored.history.items() if key != "rel_l2"}
        return model.scored(result, w) if trained else result, model.artifacts(w, history, trained)


@contextmanager
def one_thread() -> Iterator[None]:
    """Fix the order of summation in BLAS and torch. Overflow is silent, as it is a result."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with _blas().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
            yield
    finally:
        torch.set_num_threads(before)


def _blas() -> ThreadpoolController:
    return _libraries(with_scipy="scipy.linalg" in sys.modules)


@cache
def _libraries(with_scipy: bool) -> ThreadpoolController:
    """Finding the loaded libraries takes longer than setting up a small run."""
    return ThreadpoolController()


def _weighting(settings: Settings, objective: Objective, points: Collocation) -> Iterator[Hook]:
    if settings.causal and (time := points.problem.time) is not None:
        yield Causal(objective, points, time, settings.causal)
    if settings.balance in BALANCES:
        yield BALANCES[settings.balance](objective, points)


def _watch(settings: Settings, model: Pinn, points: Collocation, w: np.ndarray) -> Watch | None:
    """`keep=best` alone watches the training loss, unless that is a moving target."""
    if not (settings.patience or settings.keep == "best"):
        return None
    reweighed = settings.causal or settings.balance in BALANCES
    moving = points.sampling.every or reweighed or settings.net.dropout
    fresh = settings.patience or moving
    return Watch(model.fresh_loss() if fresh else model.objective.loss, w, settings.patience)
