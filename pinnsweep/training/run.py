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

from pinnsweep.backends.objective import AdamCall
from pinnsweep.nets.piecewise import restored
from pinnsweep.optimizers.base import State
from pinnsweep.optimizers.names import optimizer_class
from pinnsweep.problem import load_problem
from pinnsweep.settings.schema import Settings
from pinnsweep.store.result import MODES, Artifacts, Result
from pinnsweep.store.stop_reasons import StopReason
from pinnsweep.training.checkpoint import Checkpoint, Interrupted
from pinnsweep.training.hook import Finish, OnPause, RunProgress, part_of, prefixed
from pinnsweep.training.pinn import Pinn
from pinnsweep.training.resolve import ports_of
from pinnsweep.training.steering.driver import Driver
from pinnsweep.training.time_slice import TimeSlice
from pinnsweep.training.trainer import Trainer
from pinnsweep.training.uncertainty.posterior import band, typical_deviations, with_error_bars

Training = Generator[AdamCall, np.ndarray | None, tuple[Result, Artifacts]]


def train(
    settings: Settings,
    checkpoint: Checkpoint | None = None,
    threads: int = 1,
    time_slice: TimeSlice | None = None,
    on_pause: OnPause | None = None,
    clock: Callable[[], float] = perf_counter,
) -> tuple[Result, Artifacts]:
    """Train and score a run, going on from `checkpoint` if that holds anything.

    `threads` spreads the native engine's blocks of points and changes no result. Divergence is a
    result; `Interrupted` is raised after `checkpoint.request_stop()`. A time slice may end it.
    """
    running = run(settings, checkpoint, threads, clock, time_slice, on_pause)
    losses = None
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
    time_slice: TimeSlice | None = None,
    on_pause: OnPause | None = None,
) -> Training:
    """Do as `train`, but yield each stretch of Adam steps. Drive it inside `one_thread`."""
    for stage in settings.stages:
        optimizer_class(stage.optimizer)
    if settings.net.is_local:
        import scipy.spatial  # noqa: F401 (geometry would import it on the run's clock)

        from pinnsweep.training.local_run import LocalRun

    _blas().limit(limits=1, user_api="blas")  # those imports may have loaded SciPy's own
    if settings.net.is_local:
        run = LocalRun(settings, checkpoint, time_slice, on_pause, clock, threads)
        return _scored(*run.train())
    driver = Driver(settings, threads)
    if saved := checkpoint.load() if checkpoint else None:
        driver.restore(part_of("driver", saved))

    def save(snapshot: Callable[[], State]) -> None:
        if on_pause:
            on_pause(lambda: _standing(driver, trainer))
        is_over = time_slice is not None and time_slice.is_over()
        if checkpoint and (checkpoint.due or is_over):
            if not (time_slice and time_slice.cut):
                checkpoint.save(snapshot() | prefixed("driver", driver.snapshot()))
            if checkpoint.stopping:
                raise Interrupted
        if time_slice and is_over:
            time_slice.cut = True
            raise Finish(StopReason.OUT_OF_TIME)

    while True:
        if time_slice:
            time_slice.begin(driver.controller)
        trainer, hooks, seconds = driver.next_trainer()
        yield from trainer.run(hooks, seconds, save, saved, clock)
        if driver.conclude():
            result, modes = driver.result, None
            has_bars = {"laplace": True, "auto": trainer.is_noisy}.get(settings.uncertainty)
            if has_bars and result.status == "ok":
                result, modes = with_error_bars(result, trainer)
            return _scored(*driver.solution(), result, driver.history, modes)
        saved = None


def _standing(driver: Driver, trainer: Trainer) -> RunProgress | None:
    """Return the run's progress: its share of the steps, or of `max_seconds` if that is more."""
    at, controller, settings, cost = trainer.at, driver.controller, driver.settings, trainer.cost()
    if at.loss is None:
        return None
    costs = [cost.step_seconds(stage) * stage.steps for stage in settings.stages]
    done = sum(costs[: at.stage]) + cost.step_seconds(settings.stages[at.stage]) * at.done
    share = controller.start + (controller.end - controller.start) * done / (sum(costs) or 1)
    if settings.max_seconds:
        share = max(share, (driver.result.seconds + at.seconds) / settings.max_seconds)
    return RunProgress(
        driver.result.steps + at.step,
        at.loss,
        None if controller.is_whole else (driver.result.windows or 0) + 1,
        min(share, 1.0),
        bool(settings.steered or settings.tolerance or settings.patience),
    )


def rescore(settings: Settings, result: Result, stored: Artifacts) -> tuple[Result, Artifacts]:
    """Score a stored run's weights on the problem in `settings`. Its error curve is dropped."""
    with one_thread():
        ports = ports_of(load_problem(settings.problem, settings.problem_file))
        module = restored(settings, ports, stored.state, stored.model.get("pieces"))
        if stored.model.get("pieces") or settings.net.is_local:
            pinn = Pinn.around(module, settings)
        else:  # on its own engine, which gives the very bits that training would have
            pinn = Pinn(replace(settings, device="cpu"), module=module)
        w = pinn.layout.pack(module, stored.state["unknowns"].tolist(), "float64")
        history = {key: array for key, array in stored.history.items() if key != "rel_l2"}
        rescored, artifacts = _scored(pinn, w, result, history, stored.state.get(MODES))
    return rescored, replace(artifacts, state=stored.state)


def _scored(
    pinn: Pinn, w: np.ndarray, result: Result, history: State, modes: np.ndarray | None
) -> tuple[Result, Artifacts]:
    trained = result.status == "ok"
    result = pinn.scored(result, w) if trained else result
    deviations = {} if modes is None else band(pinn, w, modes)
    functions = pinn.function_pictures(w, modes) if trained else {}
    artifacts = pinn.artifacts(w, history, trained)
    artifacts.solution |= deviations | functions
    result = replace(result, field_deviations=typical_deviations(deviations))
    artifacts.state |= {} if modes is None else {MODES: modes}
    return result, artifacts


@contextmanager
def one_thread() -> Iterator[None]:
    """Use one thread in BLAS and torch, which fixes the order of sums, and ignore overflow."""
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
    """Return the loaded BLAS libraries. Finding them takes longer than setting up a small run."""
    return ThreadpoolController()
