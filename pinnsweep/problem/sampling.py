"""How many points each term gets, how they are drawn, and when they are drawn again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from pinnsweep.formulas.tape import Points, count, select
from pinnsweep.geometry import samplers
from pinnsweep.geometry.places import Place
from pinnsweep.problem.lowering import Bundle
from pinnsweep.problem.model import Rows
from pinnsweep.problem.terms import Sample
from pinnsweep.settings.declare import read
from pinnsweep.settings.schema import KEYS, MAX_POINTS
from pinnsweep.support.errors import InputError

SAMPLERS: dict[str, samplers.Sampler | None] = {
    "sobol": samplers.sobol,
    "random": samplers.uniform,
    "lhs": samplers.latin_hypercube,
    "grid": None,
    "adaptive": samplers.sobol,
    "torch": samplers.torch_stream,
}
# Points inside and for each condition, by the number of coordinates; the last serves for more.
DEFAULT_POINTS = ((128, 32), (512, 128), (2048, 512), (4096, 1024))
FIRST_RESIDUALS = (128, 1024)  # under points=auto: points on a line, and residuals elsewhere
ADAPTIVE_STEPS = 250
TRIES = 10 * MAX_POINTS  # candidates for one draw, where most are rejected
CANDIDATES = 8  # for each point that `adaptive` keeps


@dataclass(frozen=True)
class Sampling:
    """The sampling keys, resolved. What does not apply to the problem is None or 0."""

    points: int | None
    boundary_points: int | None
    sampler: str
    resample: int
    batch: int
    refined: bool = False  # `points=auto`: the numbers are those of the first draw

    @property
    def every(self) -> int:
        """Return the steps between draws, or 0 if the first draw serves the whole run."""
        return 1 if self.batch else self.resample

    @property
    def adaptive(self) -> bool:
        return self.sampler == "adaptive" or self.refined

    def wanted(self, bundle: Bundle) -> int:
        """Return the number of points for a group. Any on a face or a slice counts as boundary."""
        return (self.points if is_inside(bundle) else self.boundary_points) or 0


def is_inside(bundle: Bundle) -> bool:
    return bundle.rules[0].volume is not None


def is_drawn(bundle: Bundle) -> bool:
    return isinstance(bundle.source, Place) and bundle.source.dimensions > 0


def choose_sampling(
    given: Mapping[str, Any], bundles: Sequence[Bundle], coordinates: int
) -> Sampling:
    """Resolve the sampling keys that were set on the command line or in the problem's file."""
    inside, outside = DEFAULT_POINTS[min(coordinates, len(DEFAULT_POINTS)) - 1]
    given = read(given, KEYS)
    if refined := given.get("points") == "auto":
        equations = sum(len(bundle.rules) for bundle in bundles if is_inside(bundle))
        inside = FIRST_RESIDUALS[coordinates > 1] // min(
            max(equations, 1), 2 + 6 * (coordinates > 1)
        )
        edges = sum(is_drawn(bundle) and not is_inside(bundle) for bundle in bundles)
        outside = max(FIRST_RESIDUALS[1] // max(8, 2 * edges), 32)
        given = given | {"points": inside, "sampler": "adaptive"}
    sampler, batch = given.get("sampler", "sobol"), given.get("batch", 0)
    points, boundary = given.get("points", inside), given.get("boundary_points", outside)
    resample = given.get("resample", ADAPTIVE_STEPS * (sampler == "adaptive"))

    drawn = list(filter(is_drawn, bundles))
    rows = max((count(b.source.training) for b in bundles if isinstance(b.source, Rows)), default=0)
    batch = batch if batch < rows else 0
    if sampler == "adaptive" and drawn and (batch or not resample):
        raise InputError(
            "sampler=adaptive redraws every `resample` steps, and takes all data at each step. "
            f"Set resample={ADAPTIVE_STEPS} and batch=0, or choose another sampler."
        )
    sampling = Sampling(
        points if any(map(is_inside, drawn)) else None,
        None if all(map(is_inside, drawn)) else boundary,
        sampler if drawn else "sobol",
        resample if drawn and SAMPLERS[sampler] else 0,
        batch,
        refined and bool(drawn),
    )
    for bundle in drawn:
        if (
            isinstance(bundle.source, Place)
            and sampling.wanted(bundle) > TRIES * bundle.source.acceptance
        ):
            raise InputError(
                f"the place of {bundle.rules[0].subject} is too thin to draw "
                f"{sampling.wanted(bundle):,} points from. Ask for fewer."
            )
    return sampling


def points_in_draw(bundle: Bundle, sampling: Sampling) -> int:
    source = bundle.source
    if isinstance(source, Rows):
        return min(count(source.training), sampling.batch or count(source.training))
    if source.dimensions and SAMPLERS[sampling.sampler]:
        return sampling.wanted(bundle)
    return count(source.grid(sampling.wanted(bundle)))


def draw(bundle: Bundle, sampling: Sampling, key: samplers.Key, draws: range) -> Sample:
    if isinstance(bundle.source, Rows):
        return bundle.sample(_minibatches(bundle.source.training, sampling.batch, key, draws))
    # With minibatches every step is a draw, but points inside change only when they are due.
    steps = np.array(draws) * sampling.every
    turns = steps // sampling.resample if sampling.resample else 0 * steps
    distinct = range(turns[0], turns[-1] + 1)
    if sampler := SAMPLERS[sampling.sampler]:
        sample = bundle.sample(bundle.source.draw(sampler, key, distinct, sampling.wanted(bundle)))
    else:
        sample = bundle.sample(bundle.source.grid(sampling.wanted(bundle)))
    if len(distinct) == len(draws):
        return sample
    size = len(sample.inputs) // len(distinct)
    rows = ((turns - turns[0])[:, None] * size + np.arange(size)).ravel()
    return Sample(sample.inputs[rows], sample.columns[rows])


def _minibatches(table: Points, batch: int, key: samplers.Key, draws: range) -> Points:
    """Return a batch for each draw. Each epoch is shuffled, and drops its incomplete batch."""
    rows = count(table)
    if not 0 < batch < rows:
        return select(table, np.tile(np.arange(rows), len(draws)))
    per_pass = rows // batch
    passes = range(draws.start // per_pass, (draws.stop - 1) // per_pass + 1)
    batches = _shuffles(key, passes, rows)[:, : per_pass * batch].reshape(-1, batch)
    return select(table, batches[draws.start % per_pass :][: len(draws)].ravel())


@lru_cache(maxsize=8)  # one epoch of a wide table is loaded in many parts
def _shuffles(key: samplers.Key, passes: range, rows: int) -> np.ndarray:
    return samplers.uniform(key, passes, rows, 1)[..., 0].argsort(axis=1)
