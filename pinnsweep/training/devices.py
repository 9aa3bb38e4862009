"""Chooses a run's device, among the GPUs that the caller offers and the CPU."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from pinnsweep.backends.choose import choose, is_noisy, is_traced
from pinnsweep.backends.traits import Card, candidates, trains_alone, weakest
from pinnsweep.nets.names import Ports
from pinnsweep.optimizers.names import optimizer_class
from pinnsweep.problem.terms import Group
from pinnsweep.support import machine
from pinnsweep.support.errors import InputError
from pinnsweep.training.cost import Cost


def with_device(
    cost: Cost, ports: Ports, groups: Sequence[Group], cards: Sequence[Card]
) -> tuple[Cost, list[str]]:
    """Return the cost with an engine and a device in its settings, and notices.

    `device=auto` takes an offered GPU if the run would be slower on one core. A run with
    `max_seconds` occupies the GPU for all that time, so there the GPU must beat all the cores
    together.
    """
    settings = cost.settings
    adam_only = all(optimizer_class(stage.optimizer).stacks for stage in settings.stages)

    def on(card: Card | None, device: str) -> tuple[Cost, list[str]]:
        chosen, notices = choose(replace(settings, device=device), ports, groups, card, adam_only)
        if card is None:
            return replace(cost, settings=chosen), notices
        stacked = adam_only and not trains_alone(settings) and is_traced(settings.net, ports)
        return replace(cost, settings=chosen, card=card, stacked=stacked), notices

    device, may_use_gpu = settings.device, candidates(settings.engine, on_gpu=True)
    if device == "auto" and not candidates(settings.engine, on_gpu=False):
        device = "cuda"
    if device.startswith("cuda"):
        found = on(_named(device, cards) if may_use_gpu else Card(), device)
        if shortage := _memory_shortage(found[0]):
            raise InputError(
                f"device={device} cannot be used, as {shortage}. Use a smaller network, fewer "
                "points, or device=cpu."
            )
        return found
    on_cpu, notices = on(None, "cpu")
    # A GPU draws other masks for dropout, and such a run can be neither stacked nor replayed.
    if device == "cpu" or not (cards and may_use_gpu) or is_noisy(settings.net, ports):
        return on_cpu, notices
    if not (usable := [card for card in cards if not card.failure]):
        return on_cpu, [*notices, f"device=auto leaves the GPU alone, as {cards[0].failure}"]
    on_gpu, remarks = on(weakest(usable), "cuda")
    rivals = machine.cores() if settings.max_seconds else 1
    if on_gpu.seconds * on_gpu.occupancy() * rivals >= on_cpu.seconds:
        return on_cpu, notices
    if shortage := _memory_shortage(on_gpu):
        return on_cpu, [*notices, f"device=auto keeps some runs on the CPU, as {shortage}."]
    return on_gpu, remarks


def _named(device: str, cards: Sequence[Card]) -> Card:
    """Return the card that `cuda:N` names, or for `cuda` the weakest of those that work."""
    if not cards:
        cause = "none is visible" if torch.version.cuda else "this build of torch has no CUDA"
        raise InputError(f"device={device} needs a GPU, but {cause}. Use device=cpu.")
    if number := device.partition(":")[2]:
        if int(number) >= len(cards):
            last = f"cuda:{len(cards) - 1}"
            raise InputError(f"device={device} does not exist: the last GPU is {last}.")
        cards = [cards[int(number)]]
    if not (usable := [card for card in cards if not card.failure]):
        raise InputError(
            f"device={device} cannot be used, as {cards[0].failure}\nOr use device=cpu."
        )
    return weakest(usable)


def _memory_shortage(cost: Cost) -> str | None:
    if (need := cost.grown().gpu_memory()) > (room := cost.card.memory):
        return f"a run needs {need / 1e9:,.1f} GB of the GPU's {room / 1e9:,.1f}"
    return None
