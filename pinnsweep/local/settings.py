"""Checks the settings of a run of local networks, and makes its solver."""

from dataclasses import replace
from math import inf, prod

from pinnsweep.local.equations import Formulation, obstacle
from pinnsweep.local.features import ACTIVATIONS, Features, width_of
from pinnsweep.local.marching import Marching
from pinnsweep.local.mesh import Mesher
from pinnsweep.local.solver import Limits, LocalSolver
from pinnsweep.local.steady import Steady
from pinnsweep.problem import windows
from pinnsweep.problem.problem import Problem
from pinnsweep.problem.readings import Readings
from pinnsweep.quantities.reading import quantities_of
from pinnsweep.settings.schema import Resolution, Settings
from pinnsweep.support.errors import InputError

DEGREES = {1: 12, 2: 10, 3: 7}  # the features' default degree, by the number of coordinates
STEADY_PLANE = 12  # where nothing is marched, a higher one saves more boxes than it costs
HIGHEST_DEGREE = {1: 40, 2: 24, 3: 14}
MOST_SUBDOMAINS = 20_000  # of a fixed grid
TOLERANCE = 1e-6
# Without a `budget` or `max_seconds`, a run ends at so many weights: about a minute's work.
STEADY_BUDGET, MARCHING_BUDGET = 150_000, 2_000_000
USUAL_SECONDS, USUAL_BYTES = 10.0, 2**30


def resolve_local(settings: Settings, problem: Problem) -> Resolution:
    """Check a run of local networks, and choose its width and its tolerance."""
    net, inputs = settings.net, len(problem.coordinates)
    if cause := obstacle(problem):
        raise InputError(
            f"net={net.name} cannot take pde={settings.pde}, which {cause}. Use net=mlp."
        )
    if settings.start_from:
        raise InputError(f"net={net.name} finds its own start. Leave start_from out.")
    if net.activation not in ACTIVATIONS:
        raise InputError(
            f"net={net.name} needs a smooth activation, which {net.activation} is not. "
            f"Choose from: {', '.join(ACTIVATIONS)}."
        )
    order = max(sum(d.orders) for group in problem.groups for d in group.derivatives.values())
    # A higher order needs more continuity across faces, and so more features.
    degree = DEGREES[inputs] + max(order - 2, 0) * (4 - inputs)
    if inputs == 2 and windows.obstacle(problem.model):
        degree = max(degree, STEADY_PLANE)
    width = net.width or width_of(degree, inputs)
    least, most = width_of(max(2 * order, 3), inputs), width_of(HIGHEST_DEGREE[inputs], inputs)
    if not least <= width <= most:
        raise InputError(
            f"net={net.name} takes a width from {least} to {most} for pde={settings.pde}, and "
            f"width={width} is outside that. Leave width out."
        )
    if (grid := grid_of(settings)) and (len(grid) != inputs or prod(grid) > MOST_SUBDOMAINS):
        raise InputError(
            f"subdomains={net.subdomains} does not fit pde={settings.pde}. Give a number for each "
            f"of {', '.join(problem.coordinates)}, as in subdomains={'x'.join('4' * inputs)}, and "
            f"at most {MOST_SUBDOMAINS:,} in all."
        )
    has_bars = settings.uncertainty != "none" and Readings(problem).names
    uncertainty = "laplace" if has_bars else "none"
    settings = replace(settings, net=replace(net, width=width), uncertainty=uncertainty)
    settings = replace(settings, tolerance=settings.tolerance or TOLERANCE)
    seconds = min(settings.max_seconds or inf, USUAL_SECONDS)
    unused = () if quantities_of(problem) else problem.unused
    return Resolution(settings, problem.warnings, 0, seconds, USUAL_BYTES, unused)


def grid_of(settings: Settings) -> tuple[int, ...] | None:
    typed = settings.net.subdomains
    return None if typed == "auto" else tuple(map(int, typed.split("x")))


def solver_of(settings: Settings, problem: Problem, limits: Limits) -> LocalSolver:
    """Return the solver of resolved settings. `limits` gives the clock and the memory."""
    equations, net, grid = Formulation(problem), settings.net, grid_of(settings)
    features = Features(equations.inputs, net.width, net.activation, settings.seed)
    marches = not (grid or windows.obstacle(problem.model))
    mesher = Mesher(equations, features, marches)
    usual = inf if settings.max_seconds else MARCHING_BUDGET if marches else STEADY_BUDGET
    limits = replace(limits, tolerance=settings.tolerance, budget=net.budget or usual, grid=grid)
    return (Marching if marches else Steady)(mesher, limits)
