"""What a sweep of 3x32 runs costs the GPU, and what it costs the host, each without the other.

The host's part is timed with the launches left out, so it needs no GPU.
"""

import argparse
import gc
from dataclasses import replace
from time import perf_counter, process_time
from unittest.mock import patch

import numpy as np
import torch

from pinnsweep.backends import choose
from pinnsweep.backends.cuda import driver
from pinnsweep.backends.objective import AdamCall, AdamSteps
from pinnsweep.backends.torch.stack import TorchStack
from pinnsweep.backends.traits import Card
from pinnsweep.problem import load_problem
from pinnsweep.settings.schema import Settings
from pinnsweep.settings.yaml_file import shipped
from pinnsweep.training.resolve import resolve
from pinnsweep.training.stack import train_stack
from pinnsweep.training.trainer import Trainer


def host_seconds(settings: Settings, runs: int) -> float:
    """Return a stacked run's processor time, from building its network to scoring it."""
    seeds = [replace(settings, seed=seed, device="cpu") for seed in range(runs)]
    with (
        patch.object(driver, "load", lambda *_: lambda *_: None),
        patch.object(driver, "shared_bytes", lambda _: Card().shared_bytes),
        patch.object(torch.Tensor, "new_empty", torch.Tensor.new_ones),  # the losses
        patch.object(TorchStack, "_step", lambda stack: None),
        patch.object(choose, "compiles", lambda _: True),  # as on a GPU
    ):
        list(train_stack(seeds[:2]))
        gc.freeze()  # as the fork server does with its imports
        start = process_time()
        assert all(result.steps == 5000 for _, result, _ in train_stack(seeds))
    return (process_time() - start) / runs


def gpu_seconds(settings: Settings, runs: int) -> float:
    """Return the time for all the steps of these runs as one stack, with the copies to and fro."""
    problem, stage = load_problem(settings.problem, settings.problem_file), settings.stages[0]
    steps = AdamSteps(0, np.full(stage.steps, stage.lr), np.zeros(stage.steps, int))
    trainers = (Trainer(replace(settings, seed=seed), problem) for seed in range(runs))
    calls = [AdamCall(one.pinn.objective, one.w, 0 * one.w, 0 * one.w, steps) for one in trainers]
    stack = calls[0].objective.stack(calls)
    start = perf_counter()
    losses = stack.adam(calls)
    seconds = perf_counter() - start
    assert all(len(own) == stage.steps and own.min() < own[0] for own in losses)
    return seconds


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--engine", default="fused")
    runs, engine = vars(parser.parse_args(arguments)).values()
    wanted = Settings("poisson", shipped("pde/poisson"), engine=engine, device="cuda")
    settings = resolve(wanted, [Card()]).settings
    seconds = host_seconds(settings, min(runs, 128))
    print(f"engine={settings.engine}, the host's part of a run: {1e3 * seconds:.1f} ms")
    if torch.cuda.is_available():
        print(f"the GPU's part of {runs:,} runs: {gpu_seconds(settings, runs):.2f} s")


if __name__ == "__main__":
    main()
