"""Which runs may train as one stack. The planner asks this without importing torch."""

import json
from dataclasses import replace

from pinnsweep.backends.traits import BACKENDS
from pinnsweep.optimizers.names import optimizer_class
from pinnsweep.settings.schema import Settings

LARGEST = 64  # runs in one task; the device's memory may split it further


def stack_key(settings: Settings) -> str | None:
    """Equal for resolved runs that differ only in seed and learning rate; None to train alone."""
    adam_only = all(optimizer_class(stage.optimizer).stacks for stage in settings.stages)
    if (
        not (BACKENDS[settings.engine].stacks and adam_only)
        or settings.max_seconds
        or settings.net.dropout
    ):
        return None
    stages = tuple(replace(stage, lr=None) for stage in settings.stages)
    return json.dumps(replace(settings, seed=0, stages=stages).to_json(), sort_keys=True)
