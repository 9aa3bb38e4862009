"""Finds the corners that keep a rough solution from getting better."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from pinnsweep.formulas.tape import Points, count
from pinnsweep.geometry.places import Place
from pinnsweep.problem.corners import Corner, find_corners, points_near
from pinnsweep.problem.lowering import Bundle
from pinnsweep.settings.schema import Stage
from pinnsweep.store.stop_reasons import StopReason
from pinnsweep.training.hook import Finish, Hook, Position
from pinnsweep.training.pinn import Pinn

LOOKS = (30, 45, 60)  # the steps at which the corners are looked at
STUCK = 0.02  # a residual; below it, there is little to gain by blunting a corner
# The equations' residual near a corner, over their median one: for it to be singular, and for it
# to be suspected once another is.
SINGULAR, SUSPECT = 200, 10
MOST_CORNERS = 32


def is_stuck(residual: float | None) -> bool:
    return (residual or 0) > STUCK


class Singularities(Hook):
    """Ends the attempt if a large residual gathers at corners that are not yet blunted.

    It then leaves the new `corners`.
    """

    def __init__(self, pinn: Pinn) -> None:
        super().__init__()
        self.pinn, self.known = pinn, pinn.problem.corners
        self.corners: list[Corner] = []

    def wait(self, at: Position, stage: Stage) -> int:
        return min((look - at.step for look in LOOKS if look >= at.step), default=stage.steps)

    def act(self, at: Position, w: np.ndarray) -> None:
        room, problem = MOST_CORNERS - len(self.known), self.pinn.problem
        if not room or not is_stuck(self.pinn.residual(w)):
            return
        new = [each for each in self._candidates if each not in self.known]
        peaks = np.zeros(len(new))
        for bundle in problem.bundles if new else ():
            if isinstance(place := bundle.source, Place) and place.has_volume:
                peaks = np.fmax(peaks, list(self._peaks(bundle, place, new, w)))
        if peaks.max(initial=0) > SINGULAR:
            self.corners = [new[i] for i in np.argsort(-peaks)[:room] if peaks[i] > SUSPECT]
            raise Finish(StopReason.SINGULAR_CORNER)

    def last_resort(self, residual: float | None) -> None:
        """Leave the mixed corners if a steady problem has ended unsolved.

        A slender beam is then so far from its solution that no corner stands out.
        """
        model = self.pinn.problem.model
        is_steady = model.domain.time is None and all(rule.kind != "data" for rule in model.rules)
        if is_steady and not (self.known or self.corners) and is_stuck(residual):
            self.corners = find_corners(model, mixed=True)[:MOST_CORNERS]

    @cached_property
    def _candidates(self) -> list[Corner]:
        return find_corners(self.pinn.problem.model)

    def _peaks(
        self, bundle: Bundle, place: Place, corners: list[Corner], w: np.ndarray
    ) -> Iterator[float]:
        objective = self.pinn.in_double([bundle.group])

        def squares(points: Points) -> np.ndarray:
            objective.load([bundle.sample(points)])
            return np.square(objective.values(w.astype(float))).sum(axis=0)

        usual = np.median(squares(place.survey)) or np.inf
        for corner in corners:
            points = points_near(place, corner)
            yield np.sqrt(squares(points).mean() / usual) if count(points) else 0.0
