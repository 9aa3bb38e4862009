"""Measures the fields of a rough solution, since the automatic scales are only a guess."""

import numpy as np

from pinnsweep.problem.restatement import Extents
from pinnsweep.settings.schema import Stage
from pinnsweep.store.stop_reasons import StopReason
from pinnsweep.training.hook import Finish, Hook, Position
from pinnsweep.training.pinn import Pinn

LOOKS = (15, 30, 60)  # the steps at which a solution is measured
MISMATCH = 6  # training starts again if a scale is off by this factor
SIGNIFICANT = 3  # a field that varies by less than so many times the residual may be undertrained


class Rescaling(Hook):
    """Ends the attempt once a field is far from its scale. `extents` then has the new scales."""

    def __init__(self, pinn: Pinn, may_shrink: bool) -> None:
        super().__init__()
        self.pinn, self.may_shrink = pinn, may_shrink
        self.extents: Extents = {}

    def wait(self, at: Position, stage: Stage) -> int:
        return min((look - at.step for look in LOOKS if look >= at.step), default=stage.steps)

    def act(self, at: Position, w: np.ndarray) -> None:
        scales, noise = self.pinn.problem.scales, SIGNIFICANT * (self.pinn.residual(w) or 0)
        extents, wrong = {}, False
        for field, values in self.pinn.landmarks(w).items():
            if field in self.pinn.problem.model.functions:  # its prior adapts to its size
                continue
            middle, half = (values.max() + values.min()) / 2, np.ptp(values) / 2
            offset, size = scales.offsets.get(field, 0.0), scales.sizes[field]
            reach = abs(values - offset).max() / size
            if reach > MISMATCH or (
                self.may_shrink and noise < reach and max(half / size, noise) < 1 / (3 * MISMATCH)
            ):
                wrong = True
            extents[field] = (float(middle), float(max(half, min(noise, 1) * size, 1e-3 * size)))
        if wrong and np.isfinite(list(extents.values())).all():
            self.extents = extents
            raise Finish(StopReason.RESCALED)
