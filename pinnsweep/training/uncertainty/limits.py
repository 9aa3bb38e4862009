"""Decides before training whether a run gets error bars, and refuses what cannot have them."""

from dataclasses import replace

from pinnsweep.optimizers.names import optimizer_class
from pinnsweep.problem.problem import Problem
from pinnsweep.problem.readings import Readings
from pinnsweep.settings.schema import Settings
from pinnsweep.support.errors import InputError
from pinnsweep.support.machine import free_memory
from pinnsweep.training.cost import MOST_BYTES, Cost

MOST_WEIGHTS = 10_000


def with_uncertainty(
    settings: Settings, problem: Problem, cost: Cost, notices: list[str]
) -> Settings:
    """Return the settings with `uncertainty` as `none` or `laplace`.

    It stays `auto` for data and physics without unknowns, which get error bars if they are noisy.
    """
    if settings.uncertainty == "none":
        return settings
    readings, is_asked = Readings(problem), settings.uncertainty == "laplace"
    if not (readings.names and (is_asked or readings.is_inverse or readings.has_physics)):
        if is_asked:
            notices.append(f"uncertainty does not apply to pde={settings.pde}, which has no data.")
        return replace(settings, uncertainty="none")
    residuals = cost.residuals + int(readings.rows.sum())
    needed = 8 * cost.weights * (4 * residuals + 4 * cost.weights)
    obstacle = _obstacle(problem, cost.weights)
    is_cheap = optimizer_class(settings.stages[-1].optimizer).steered and needed <= MOST_BYTES
    if not (obstacle or is_asked or is_cheap):
        obstacle = "is slow for this network. Ask for it by name"
    if not (is_asked or readings.is_inverse):
        return replace(settings, uncertainty="none" if obstacle else "auto")
    if not obstacle and needed > (free := free_memory()):
        raise InputError(
            f"uncertainty=laplace needs {needed / 1e9:,.1f} GB for {cost.weights:,} weights and "
            f"{residuals:,} residuals, and {free / 1e9:,.1f} GB are free. Use a smaller network, "
            "fewer rows, or uncertainty=none."
        )
    if obstacle and is_asked:
        raise InputError(f"uncertainty=laplace {obstacle}, or leave uncertainty out.")
    if obstacle:
        notices.append(f"pde={settings.pde} gets no error bars: uncertainty=laplace {obstacle}.")
    return replace(settings, uncertainty="none" if obstacle else "laplace")


def _obstacle(problem: Problem, weights: int) -> str | None:
    if not problem.least_squares:
        return "needs a sum of squares, which classes and `noise` are not. Use `error` for noise"
    if weights > MOST_WEIGHTS:
        return f"takes up to {MOST_WEIGHTS:,} weights, not {weights:,}. Use a smaller network"
    return None
