"""Estimates a solution's wavenumbers from the spectra of the conditions and sources."""

import numpy as np

from pinnsweep.formulas.tape import evaluate
from pinnsweep.problem.model import Model
from pinnsweep.problem.scales.measure import Scales
from pinnsweep.problem.scales.scaler import RuleScaler

LINES, SAMPLES = 8, 2048  # lines across the box, and points on each
POWER = 0.9  # the share of a forcing's power that lies below its highest wavenumber
SLOW = 3  # half waves across the box, which any network makes without help


def wavenumbers(model: Model, scales: Scales) -> dict[str, float]:
    """Return the highest wavenumber along each coordinate that has more than a few half waves.

    Periodic coordinates are left out, since their scale does not reach the network.
    """
    domain, found = model.domain, {}
    rest = scales.offsets | model.starts
    scalers = [RuleScaler(rule, model, rest) for rule in model.rules if rule.kind != "data"]
    for axis, (name, (low, high)) in enumerate(domain.bounds.items()):
        along = (scaler for scaler in scalers if np.ptp(scaler.points[name]) > 0)
        waves = max((_half_waves(scaler, name, low, high) for scaler in along), default=0)
        if waves > SLOW and axis not in domain.periodic:
            found[name] = float(np.pi * waves / (high - low))
    return found


def _half_waves(scaler: RuleScaler, name: str, low: float, high: float) -> int:
    """Return the highest significant mode in the cosine series of a rule's forcing."""
    state = {key: np.repeat(values[:LINES], SAMPLES) for key, values in scaler.state({}).items()}
    line = low + (high - low) * (np.arange(SAMPLES) + 0.5) / SAMPLES
    state[name] = np.resize(line, len(state[name]))
    forcing = np.broadcast_to(evaluate(scaler.rule.residual, state), state[name].shape)
    forcing = np.where(np.isfinite(forcing), forcing, 0).reshape(-1, SAMPLES)
    forcing = forcing / (abs(forcing).max() or 1)
    power = (abs(np.fft.rfft(np.hstack([forcing, forcing[:, ::-1]]))) ** 2).sum(axis=0)
    below = np.cumsum(power[1:])
    is_flat = below[-1] <= 1e-20 * power[0]
    return 0 if is_flat else 1 + int(np.searchsorted(below, POWER * below[-1]))
