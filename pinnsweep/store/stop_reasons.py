"""Why training ends. Records store these words, so changing one changes the stored format."""

from collections.abc import Iterable
from enum import StrEnum


class StopReason(StrEnum):
    # These end the whole run.
    FINISHED = "all steps were taken"
    OUT_OF_TIME = "max_seconds was reached"
    TOLERANCE = "the residual on fresh points reached the tolerance"
    NO_GAIN = "more work no longer paid"
    DIVERGED = "the loss stopped being finite"
    SETTLED = "the constants stopped moving as the physics was given more weight"
    SATURATED = "more weight on the physics no longer lowered its residual"
    # These end the refinement of subdomains.
    ERROR_TOLERANCE = "the estimated error reached the tolerance"
    WEIGHT_BUDGET = "the budget of weights was reached"
    OUT_OF_MEMORY = "more weights would not fit in memory"
    FIXED_GRID = "the fixed subdomains were fitted"
    NO_CONVERGENCE = "Gauss-Newton did not converge, even in the smallest steps"
    STALLED = "windows and subdomains shrank without end"
    # These end one optimiser's stage.
    PATIENCE = "the loss on fresh points or held-out data stopped falling"
    CONVERGED = "converged: the loss no longer falls, even at the least damping"
    PLATEAU = "the loss no longer falls, even at the least damping"  # CONVERGED, if overfit
    NO_DAMPING = "no damping lowers the loss any further"
    LINE_SEARCH = "the line search found no lower loss, even after a restart"
    ZERO_GRADIENT = "the gradient is zero"
    BAD_GRADIENT = "the gradient is not finite"
    BAD_JACOBIAN = "the Jacobian is not finite"
    # After these, training starts again.
    RESCALED = "the scales were measured again"
    NOISE_FLOOR = "the readings are noisy"
    # These follow another reason.
    SINGLE_PRECISION = "dtype=float64 goes further"
    OVERFITTING = "overfitting: the residual on fresh points is far above the loss"


Ending = tuple[str, StopReason]  # the optimiser whose stage ended, or "" for the run; and why


def worded(endings: Iterable[Ending], overfits: bool = False) -> str:
    """Return the column `stopped`. A run that overfits is never said to have converged."""
    endings = list(endings) or [("", StopReason.FINISHED)]
    if overfits:
        endings = [(o, StopReason.PLATEAU if r == StopReason.CONVERGED else r) for o, r in endings]
        endings.append(("", StopReason.OVERFITTING))
    return "; ".join(f"{optimizer}: " * bool(optimizer) + reason for optimizer, reason in endings)


def reasons_in(stopped: str | None) -> set[StopReason]:
    """Return the reasons in a stored `stopped`. This undoes `worded`."""
    known = {reason.value: reason for reason in StopReason}
    parts = (stopped or "").split("; ")
    texts = (part if part in known else part.partition(": ")[2] for part in parts)
    return {known[text] for text in texts if text in known}
