"""Adam's inner loop in Numba. It computes the same update as `optimizers/adam.py`."""

import math
from typing import Any

import numpy as np

from pinnsweep.backends.cpu.intrinsics import call, compiled, entry_point, view
from pinnsweep.backends.cpu.target import Target
from pinnsweep.compiler import abi

_integers, _doubles, _job, _adam = view("int64"), view("float64"), view(abi.JOB), view(abi.ADAM)


def build(target: Target) -> tuple[str, str]:
    reals, real = view(target.dtype), np.dtype(target.dtype).type

    @compiled
    def add_shards(job: Any) -> None:
        total = reals(job.gradients)
        for shard in range(1, job.shards):
            part = reals(job.gradients + shard * job.gradient_step)
            for i in range(job.size):
                total[i] += part[i]

    @compiled
    def clip(g: Any, size: int, limit: float) -> None:
        square = 0.0
        for i in range(size):
            square += np.float64(g[i]) * g[i]
        if square > limit * limit:
            factor = real(limit / math.sqrt(square))
            for i in range(size):
                g[i] *= factor

    @compiled
    def decay(adam: Any, w: Any, g: Any, rate: float) -> None:
        if adam.decoupled:
            factor = real(1 - rate * adam.weight_decay)
            for i in range(adam.decayed):
                w[i] *= factor
        else:
            factor = real(adam.weight_decay)
            for i in range(adam.decayed):
                g[i] += factor * w[i]

    @compiled
    def update(adam: Any, w: Any, g: Any, size: int, rate: float, number: float) -> None:
        mean, square = reals(adam.mean), reals(adam.square)
        pull, keep, gain = real(1 - adam.beta1), real(adam.beta2), real(1 - adam.beta2)
        length, eps = real(rate / (1 - adam.beta1**number)), real(adam.eps)
        unbias = real(1 / math.sqrt(1 - adam.beta2**number))
        for i in range(size):
            m = mean[i] + pull * (g[i] - mean[i])
            v = keep * square[i] + gain * g[i] * g[i]
            mean[i], square[i] = m, v
            w[i] -= length * m / (math.sqrt(v) * unbias + eps)

    def take_steps(job_address: int, scratch: int, adam_address: int, run_shards: int) -> int:
        """Return the number of losses recorded. If `run_shards` is 0, the gradients are given."""
        job, adam = _job(job_address), _adam(adam_address)
        w, g, size = reals(job.weights), reals(job.gradients), job.size - 1
        for step in range(adam.count):
            if run_shards:
                job.draw = _integers(adam.draws)[step]
                call(run_shards, job_address, scratch, 0, job.shards)
            add_shards(job)
            _doubles(adam.losses)[step] = g[size]
            if not math.isfinite(g[size]):
                return step + 1
            rate = _doubles(adam.rates)[step]
            if adam.clip > 0:
                clip(g, size, adam.clip)
            if adam.weight_decay:
                decay(adam, w, g, rate)
            update(adam, w, g, size, rate, float(adam.done + step + 1))
        return adam.count

    return entry_point(take_steps)
